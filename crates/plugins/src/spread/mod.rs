//! `PodTopologySpread`.

mod defaults;
mod filter;
mod score;

use std::sync::Arc;

use bayplan_framework::model::{
    Controller, Enforcement, LabelSelector, Name, Node, Pod, PodAffinityTerm, Service, SpreadConstraint,
};
use bayplan_framework::plugin::{Change, Context, ContextMut, Events, Extensions, Handle, Plugin, Topics};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{ObjectChange, Snapshot};

use defaults::{Arguments, Defaults, Services};

use crate::pod_counts::{CounterRef, Grouping, NodeScope, PodCounts, Query, publish_labels};
use crate::taints::Taints;

const HOSTNAME: &str = "kubernetes.io/hostname";

pub(crate) struct PodTopologySpread {
    defaults: Defaults,
}

impl PodTopologySpread {
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        Ok(Self { defaults: Defaults::new(arguments)? })
    }
}

#[derive(Clone, Default)]
pub(crate) struct State {
    hard_constraints: Vec<filter::HardConstraint>,
    soft_constraints: Vec<score::SoftConstraint>,
    /// Whether a node that lacks the topology key of a soft constraint goes unscored.
    needs_every_label: bool,
}

/// The nodes that count toward `constraint`, given the labels that they must all have.
fn scope(pod: &Pod, constraint: &SpreadConstraint, keys: Vec<Name>) -> NodeScope {
    let mut scope = NodeScope { keys, ..NodeScope::default() };
    if constraint.honors_node_affinity {
        scope.affinity.selector.clone_from(&pod.shape.node_affinity.selector);
        scope.affinity.required.clone_from(&pod.shape.node_affinity.required);
    }
    scope.tolerations = constraint.honors_taints.then(|| pod.shape.tolerations.clone());
    scope
}

fn track(
    cx: &mut ContextMut<'_>,
    constraint: &SpreadConstraint,
    grouping: Grouping,
    nodes: NodeScope,
) -> CounterRef {
    // An empty selector counts no pod, although it matches the pod that is being placed.
    let selector =
        if constraint.selector.is_empty() { LabelSelector::nothing() } else { constraint.selector.clone() };
    let term =
        PodAffinityTerm::new(selector, vec![cx.pod.namespace.clone()], constraint.topology_key.clone());
    // Count only the pod's partition. A domain of another one would stay empty, and so cap all others at `maxSkew`
    // pods.
    let nodes = NodeScope { partition: Some(cx.partition), ..nodes };
    let query =
        Query { terms: vec![term], grouping, counts_terminating: false, counts_tentative: false, nodes };
    cx.update_index(|pod_counts: &mut PodCounts, snapshot| pod_counts.track(query, snapshot))
}

/// Whether the object has a say in the selector of the default constraints.
fn names_peers(change: &ObjectChange) -> bool {
    change.is::<Service>() || change.is::<Controller>()
}

impl Plugin for PodTopologySpread {
    const NAME: &'static str = "PodTopologySpread";
    type State = State;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().pre_score().score();
        extensions.index::<Taints>().index::<PodCounts>().index::<Services>();
    }

    fn wakes_on(&self) -> Events {
        let of_nodes = Events::NODE_ADDED | Events::NODE_REMOVED | Events::NODE_LABELS | Events::NODE_TAINTS;
        let of_pods = Events::POD_PLACED | Events::POD_REMOVED | Events::POD_LABELS | Events::POD_LIFECYCLE;
        of_nodes | of_pods | Events::OBJECT
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let constraints = || self.defaults.constraints(cx.pod, cx.snapshot, Enforcement::DoNotSchedule);
        match change {
            Change::Pod { old, new, .. } => {
                let is_peer = |pod: &&Arc<Pod>| pod.namespace == cx.pod.namespace && !pod.is_terminating();
                let [old, new] = [old, new].map(|pod| pod.as_ref().filter(is_peer));
                let counts = |constraint: &SpreadConstraint, pod: Option<&Arc<Pod>>| {
                    pod.is_some_and(|pod| constraint.selector.matches(&pod.labels))
                };
                old.or(new).is_some()
                    && constraints()
                        .iter()
                        .any(|constraint| counts(constraint, old) != counts(constraint, new))
            }
            Change::Node { old, new } => {
                let constraints = constraints();
                // What a node is to the constraints: its domains, and whether it counts toward them.
                let role = |node: &Arc<Node>| {
                    let role_in = |constraint: &SpreadConstraint| {
                        let domain = node.labels.get(&constraint.topology_key)?.clone();
                        Some((domain, scope(cx.pod, constraint, Vec::new()).admits(node)))
                    };
                    constraints.iter().map(role_in).collect::<Option<Vec<_>>>()
                };
                old.as_ref().and_then(role) != new.as_ref().and_then(role)
            }
            Change::Object(change) => {
                names_peers(change)
                    && cx.pod.shape.spread.is_empty()
                    && change.key().namespace == cx.pod.namespace
            }
            _ => true,
        }
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        for constraint in self.defaults.constraints(cx.pod, cx.snapshot, Enforcement::DoNotSchedule) {
            let term = PodAffinityTerm::new(
                constraint.selector,
                vec![cx.pod.namespace.clone()],
                constraint.topology_key,
            );
            cx.snapshot.index::<PodCounts>().subscribe_to_selected(&term, topics);
        }
        if cx.pod.shape.spread.is_empty() {
            topics.add(&cx.pod.namespace);
        }
        Events::POD_PLACED | Events::POD_REMOVED | Events::POD_LABELS | Events::POD_LIFECYCLE | Events::OBJECT
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        match change {
            Change::Pod { old, new, .. } => old.iter().chain(new).for_each(|pod| publish_labels(pod, topics)),
            Change::Object(change) if names_peers(change) => topics.add(&change.key().namespace),
            _ => {}
        }
    }
}
