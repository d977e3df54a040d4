//! Why a pod waits, or where it would go.

mod convert;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Resources;

/// Why a pod waits, or where it would go. If its gang has yet to start, that goes for all the members that must.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// The pod's namespace.
    pub namespace: String,
    /// Its name. For a gang or a workload it is the first that waits.
    pub pod: String,
    /// The pods of the gang or workload that was asked about.
    pub siblings: Option<Siblings>,
    /// The name of its gang.
    pub gang: Option<String>,
    /// Its partition.
    pub partition: Option<String>,
    /// Its queue, if any takes it.
    pub queue: Option<String>,
    /// Its priority.
    pub priority: i32,
    /// What it requests.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub requests: Resources,
    /// When it was created.
    pub created: String,
    /// When this was said.
    pub time: String,
    /// The one thing that holds it, if any does.
    pub cause: WaitCause,
    /// The same in words.
    pub message: String,
    /// While it waits, the reason in its `PodScheduled` condition.
    pub reason: Option<String>,
    /// Its eviction, or that of the pod which it replaces.
    pub eviction: Option<Eviction>,
    /// The node that it has, or would get.
    pub node: Option<String>,
    /// How many waiting pods of its own line are tried before it.
    pub ahead: usize,
    /// The limit that has no room for it.
    pub limit: Option<LimitStanding>,
    /// Its queue's use and entitlement, on all nodes and then on those of each flavor. Empty if no queue is configured.
    #[serde(default)]
    pub shares: Vec<ShareStanding>,
    /// How many nodes its partition has.
    pub nodes: usize,
    /// If no node would take it, which filter is the first to rule out how many.
    pub filters: Vec<Filter>,
    /// The node that comes closest.
    pub nearest_miss: Option<NearMiss>,
    /// Why evictions have not made room.
    pub preemption: Vec<String>,
    /// When it should start, where run times tell.
    pub estimated_start: Option<String>,
    /// Whether that rests on run times that were learnt, and not declared.
    #[serde(default)]
    pub estimate_is_learnt: bool,
    /// The changes that a trial has shown to let it start, the smallest first.
    pub remedies: Vec<Suggestion>,
    /// The best nodes for it, best first. A pod that runs is taken off its own for this.
    pub ranking: Vec<ScoredNode>,
    /// Whether the search for remedies was cut short.
    pub partial: bool,
}

/// An eviction that has been ordered.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Eviction {
    /// When.
    pub time: String,
    /// The name of the pod that was evicted.
    pub pod: String,
    /// The node that it was on.
    pub node: String,
    /// The pod that took its place, as `namespace/name`.
    pub preemptor: Option<String>,
    /// The cause, as in `bayplan_evictions_total`.
    pub cause: String,
    /// Who took its place and why, in words.
    pub message: String,
}

/// The pods of a gang or a workload.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Siblings {
    /// How many wait.
    pub waiting: usize,
    /// How many have a node.
    pub running: usize,
}

/// What holds a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[schema(as = Cause)]
pub enum WaitCause {
    /// Nothing: it is on a node.
    Running,
    /// Nothing: it has been evicted, and is leaving or gone.
    Evicted,
    /// Nothing: it has a node, and is being bound.
    Starting,
    /// Nothing: it is next, and a node would take it.
    Placeable,
    /// Other work goes first.
    PlaceInLine,
    /// A scheduling gate, or another PreEnqueue plugin.
    Gate,
    /// It asks for something that cannot be honoured.
    Unsupported,
    /// Its queue is missing, closed, paused or not open to it.
    Queue,
    /// Its gang lacks members, or has yet to be declared or admitted.
    Gang,
    /// A limit of its queue, user or group.
    Limit,
    /// The room that it would fit in is held for other work.
    HeldRoom,
    /// Other pods are leaving for it.
    Evictions,
    /// The filters rule out every node.
    Nodes,
    /// A plugin, an extender or a bind has failed or turned it down.
    Setback,
    /// It names another scheduler.
    OtherScheduler,
    /// The scheduler is a standby, or is still reading the cluster.
    NotDeciding,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// A limit, and what counts against it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LimitStanding {
    /// The queue that it covers.
    pub queue: String,
    /// The user, if it is a user's.
    pub user: Option<String>,
    /// The group, if it is a group's.
    pub group: Option<String>,
    /// What it limits; null for running applications.
    pub resource: Option<String>,
    /// The most that it allows.
    pub limit: f64,
    /// What is on nodes.
    pub used: f64,
    /// What is held for other work.
    pub held: f64,
    /// What the pod, or its gang, asks for.
    pub requested: f64,
}

/// What a queue uses, is entitled to and may have.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShareStanding {
    /// The flavor that the figures are for; null for all nodes.
    pub flavor: Option<String>,
    /// What counts toward its share.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// What it is entitled to now.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub entitled: Resources,
    /// What it is guaranteed.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub guaranteed: Resources,
    /// The part of that which is never lent. A flavor has none.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub reserved: Resources,
    /// The most that it may have. It is not limited in other resources.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub max: Resources,
}

/// The nodes that one filter is the first to rule out.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Filter {
    /// The plugin; null where the scheduler itself rules them out.
    pub plugin: Option<String>,
    /// How many.
    pub nodes: usize,
    /// What it says. It may say several things of one node.
    pub reasons: Vec<ReasonCount>,
}

/// A reason, and how often it is given.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReasonCount {
    /// The reason.
    pub reason: String,
    /// For how many nodes or pods.
    pub count: usize,
}

/// The node that lacks the least.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NearMiss {
    /// Its name.
    pub node: String,
    /// All that rules it out.
    pub objections: Vec<Objection>,
    /// How much more would have to be free on it.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub lacks: Resources,
}

/// What one plugin has against a node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Objection {
    /// The plugin.
    pub plugin: String,
    /// Its words.
    pub reason: String,
}

/// Changes that together have let a pod, or its gang, start in a trial.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[schema(as = Remedy)]
pub struct Suggestion {
    /// All of these are needed.
    pub changes: Vec<SuggestedChange>,
    /// The node that a single pod then gets, where that can be told.
    pub node: Option<String>,
    /// How many waiting pods start before it, for which the changes make room too.
    pub after: usize,
    /// Whether other waiting work may take the room first. If not, it starts.
    pub contested: bool,
}

/// One change. One to a pod goes for all the members that start with it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[schema(as = Change)]
pub struct SuggestedChange {
    /// What kind of change.
    pub kind: ChangeKind,
    /// The instruction in words.
    pub text: String,
    /// The gates, label keys, taint, queue, node or pods that it concerns.
    pub names: Vec<String>,
    /// The resource that it concerns.
    pub resource: Option<String>,
    /// The new request, limit, priority or minimum, or the number of nodes.
    pub value: Option<f64>,
}

/// The kinds of change.
#[expect(missing_docs, reason = "a change's text says what it is")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ChangeKind {
    RemoveGates,
    LowerRequest,
    Tolerate,
    DropNodeSelector,
    DropNodeAffinity,
    DropHostPorts,
    DropPodAffinity,
    DropPodAntiAffinity,
    SoftenSpread,
    RaisePriority,
    LowerMinimum,
    DropTopology,
    RaiseLimit,
    LowerReserved,
    ResumeQueue,
    RelaxOrder,
    Uncordon,
    MovePods,
    EndPods,
    AddNodes,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// A node that passes the filters.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScoredNode {
    /// Its name.
    pub node: String,
    /// The sum of its scores.
    pub total: u32,
    /// Its scores, in the profile's order.
    pub scores: Vec<Score>,
}

/// What one plugin gives a node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Score {
    /// The plugin.
    pub plugin: String,
    /// Its points, times its weight.
    pub points: u32,
}
