//! `NodeDeclaredFeatures`: keeps a pod to the nodes whose kubelets can run what its spec asks for.

use bayplan_framework::model::Node;
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::NodeView;
use bayplan_scheduler::NodeFeatures;

use crate::wire::{self, Text};

const MISMATCH: &str = "node(s) didn't match Pod's required features";

/// Whether a pod uses some feature.
type IsUsed = fn(&wire::PodSpec) -> bool;

/// The features that a pod can need in order to start. Kubelets declare others too, for resizing and the like.
const FEATURES: [(&str, IsUsed); 3] = [
    ("RestartAllContainersOnContainerExits", |spec| {
        let mut rules = containers(spec).flat_map(|container| &container.restart_policy_rules);
        rules.any(|rule| rule.action == "RestartAllContainers")
    }),
    ("UserNamespacesHostNetworkSupport", |spec| spec.host_network && spec.host_users == Some(false)),
    ("VolumeBindMountOptions", |spec| {
        let mut mounts = containers(spec).flat_map(|container| &container.volume_mounts);
        mounts.any(|mount| !mount.bind_mount_options.is_empty())
    }),
];

fn containers(spec: &wire::PodSpec) -> impl Iterator<Item = &wire::Container> {
    spec.containers.iter().chain(&spec.init_containers)
}

/// Those among a node's `status.declaredFeatures`.
pub(crate) fn features_named(names: &[Text]) -> NodeFeatures {
    NodeFeatures::from_flags(FEATURES.map(|(feature, _)| names.iter().any(|name| name.as_str() == feature)))
}

pub(crate) fn features_needed_by(spec: &wire::PodSpec) -> NodeFeatures {
    NodeFeatures::from_flags(FEATURES.map(|(_, is_used)| is_used(spec)))
}

#[derive(Default)]
pub(crate) struct NodeDeclaredFeatures;

impl Plugin for NodeDeclaredFeatures {
    const NAME: &'static str = "NodeDeclaredFeatures";
    type State = NodeFeatures;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().only_with::<NodeFeatures>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_OTHER
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let passes = |node: &Node| NodeFeatures::attached_to(&cx.pod.shape.extracted).are_declared_by(node);
        matches!(change, Change::Node { old, new: Some(new) } if passes(new) && !old.as_deref().is_some_and(passes))
    }
}

impl PreFilter for NodeDeclaredFeatures {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, needed: &mut NodeFeatures) -> Result<Candidates, Status> {
        *needed = NodeFeatures::attached_to(&cx.pod.shape.extracted);
        Ok(Candidates::All)
    }
}

impl Filter for NodeDeclaredFeatures {
    fn filter(&self, _: &Context<'_>, needed: &NodeFeatures, node: NodeView<'_>) -> Verdict {
        if needed.are_declared_by(&node) { Ok(()) } else { Err(Status::unresolvable(MISMATCH)) }
    }

    fn filter_column(&self, _: &Context<'_>, needed: &NodeFeatures, sieve: &mut Sieve<'_>) -> Verdict {
        sieve.reject_nodes(Code::Unresolvable, MISMATCH, |node| !needed.are_declared_by(&node));
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, _: &NodeFeatures) -> Dependency {
        Dependency::node_facts()
    }
}
