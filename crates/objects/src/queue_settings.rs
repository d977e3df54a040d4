//! What an operator can say about a queue.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    time::Duration,
};

use bayplan_resources::{Amount, Limit};

use crate::{Acl, UserLimit};

/// A queue's settings. One that is *inherited* takes its parent's value where it is `None`; a queue that is
/// made on demand under a template inherits nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct QueueSettings {
    /// What it is entitled to, whatever the others want.
    pub guaranteed: Amount,
    /// The most that it and the queues below it may have on nodes.
    pub max: Limit,
    /// What is guaranteed to it and never lent. Its guarantee is at least this.
    pub reserved: Amount,
    /// Its guarantee and limit on the nodes of each flavor, by the flavor's name. Its own guarantee is at least the
    /// sum of these.
    pub flavors: BTreeMap<String, FlavorSettings>,
    /// Raises its entitlement to this many parts of what its parent has to give.
    pub weight: Option<u32>,
    /// The most applications in and below it that may have pods on nodes.
    pub max_applications: Option<NonZeroU32>,
    /// What single users and groups may use in and below it.
    pub limits: Vec<UserLimit>,

    /// Added to the priority of its work when that is compared with its siblings'.
    pub priority_offset: i32,
    /// Whether priorities count only within it, so that its siblings see the offset alone.
    pub priority_fence: bool,
    /// How its applications take turns. Inherited; [`ApplicationOrder::Fifo`] by default.
    pub order: Option<ApplicationOrder>,
    /// Whether priority comes before shares and age among its children. Inherited; true by default.
    pub priority_first: Option<bool>,
    /// The longest that its pods run, for those that declare no limit of their own. Inherited; none by default.
    pub max_runtime: Option<Duration>,

    /// Who may submit to it and all below it. Lists on one path add up; a path with none is open to all.
    pub submit: Option<Acl>,
    /// The only namespaces that may use it and all below it.
    pub namespaces: Option<BTreeSet<String>>,
    /// Whether it is a parent, and so takes no pods, even while it has no children.
    pub is_parent: bool,
    /// Whether it and all below it start nothing more. What runs there stays.
    pub is_closed: bool,
    /// The settings of the leaves that are made on demand below it. The nearest template applies.
    pub template: Option<Box<Self>>,

    /// Whether other queues may take back what it holds above its entitlement. Inherited. By default a
    /// configured queue is reclaimable, and one made on demand is not.
    pub reclaimable: Option<bool>,
    /// If false, its pods are evicted for nothing but a system-critical pod. Inherited; true by default.
    pub preemptable: Option<bool>,
    /// Whether its pods may be evicted to run on other nodes, unless they say otherwise. Inherited; false by default.
    pub movable: Option<bool>,
    /// Whether its work may evict only pods within it.
    pub preemption_fence: bool,
    /// How long its work waits before it reclaims. Inherited; none by default.
    pub preemption_delay: Option<Duration>,
    /// How long its pods run before they may be evicted. Inherited; none by default.
    pub min_runtime: Option<Duration>,
    /// Once it has been above its `max` for this long, pods are evicted until it fits. Inherited; off by default.
    pub quota_preemption_delay: Option<Duration>,

    /// Free text for other tools. Nothing here reads it.
    pub properties: BTreeMap<String, String>,
}

/// What a queue is promised, and may have, on the nodes of one flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlavorSettings {
    /// What it is entitled to there, whatever it has elsewhere.
    pub guaranteed: Amount,
    /// The most that it and the queues below it may have there.
    pub max: Limit,
}

/// How the applications of a leaf queue take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApplicationOrder {
    /// The oldest first. What cannot run is passed over.
    #[default]
    Fifo,
    /// The oldest first. While it cannot run, later applications wait.
    StrictFifo,
    /// The one with the lowest dominant share first.
    Fair,
    /// The one that has waited longest for what it costs, in size and run time, first.
    ResponseRatio,
}
