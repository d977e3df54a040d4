//! The settings of a partition, and who may evict whom in it.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, QueueSettings};

use super::node_label::NodeLabel;
use super::placement::PlacementRule;

/// A set of nodes with its own queue tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionSettings {
    /// Its name.
    pub name: Name,
    /// It takes the nodes that match any of these; with none, no node. `default` takes the rest.
    pub node_selector: Vec<NodeLabel>,
    /// The configured queues, `root` among them if it has settings. An ancestor that is not listed has none.
    pub queues: BTreeMap<QueuePath, QueueSettings>,
    /// How a pod finds its queue: by the first rule that gives one that it may use. With no rules it goes to
    /// the queue that it names, else to `root.<namespace>`.
    pub placement: Vec<PlacementRule>,
    /// The queue that is provided for a pod when neither it nor its namespace names one. It is made on demand.
    pub default_queue: Option<Name>,
    /// Who may evict whom.
    pub preemption: PreemptionSettings,
}

impl PartitionSettings {
    /// The name of the partition that always exists.
    pub const DEFAULT_NAME: &str = "default";

    /// A partition with no selector, queues or rules.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            node_selector: Vec::new(),
            queues: BTreeMap::new(),
            placement: Vec::new(),
            default_queue: None,
            preemption: PreemptionSettings::default(),
        }
    }
}

/// The kinds of eviction that a partition allows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct PreemptionSettings {
    /// Whether a queue may take back its entitlement from those above theirs. On by default.
    pub reclaim: bool,
    /// Whether a pod may evict those of lower priority. On by default.
    pub priority: bool,
    /// Whether reclaim takes only pods whose priority, seen across offsets and fences, is no higher than the
    /// preemptor's, as YuniKorn does. Off by default.
    pub priority_shields: bool,
    /// Whether a [node's own pod](crate::Submission::is_node_agent) may evict any of this scheduler's pods there whose
    /// priority is no higher, whatever the queues say, as in YuniKorn. Off by default.
    pub required_node: bool,
    /// Whether reclaim leaves every disruption budget whole. On by default.
    pub reclaim_heeds_budgets: bool,
    /// Whether preemption by priority does so too. Off by default: as in kube-scheduler, it only tries to.
    pub priority_heeds_budgets: bool,
    /// Whether the pods of other schedulers may be victims, as in kube-scheduler. On by default.
    pub foreign_victims: bool,
    /// Whether preemption by priority may take the pods of another queue. On by default.
    pub priority_crosses_queues: bool,
    /// The pods of these namespaces are never victims. None by default.
    pub spared_namespaces: Vec<Name>,
    /// Which gangs reclaim may end; any by default.
    pub reclaim_ends_gangs: EndedGangs,
    /// Which gangs preemption by priority may end; any by default.
    pub priority_ends_gangs: EndedGangs,
}

/// Which gangs may be taken below their minimum, and so go whole. Spare members may always be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndedGangs {
    /// Any gang.
    #[default]
    Any,
    /// Only a gang whose minimum is one pod.
    SinglePods,
    /// None.
    None,
}

impl Default for PreemptionSettings {
    fn default() -> Self {
        Self {
            reclaim: true,
            priority: true,
            priority_shields: false,
            required_node: false,
            reclaim_heeds_budgets: true,
            priority_heeds_budgets: false,
            foreign_victims: true,
            priority_crosses_queues: true,
            spared_namespaces: Vec::new(),
            reclaim_ends_gangs: EndedGangs::Any,
            priority_ends_gangs: EndedGangs::Any,
        }
    }
}
