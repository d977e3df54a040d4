//! `NodeDeclaredFeatures`: keeps a pod to the nodes whose kubelets can run what its spec asks for.

use bayplan_framework::model::{Extracted, Node};
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::NodeView;

use crate::wire::{self, Text};

const MISMATCH: &str = "node(s) didn't match Pod's required features";

bitflags::bitflags! {
    /// The features that a pod can need in order to start. Kubelets declare others too, for resizing and the like.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Features: u8 {
        const RESTART_ALL_CONTAINERS = 1;
        const HOST_NETWORK_IN_USER_NAMESPACE = 1 << 1;
        const BIND_MOUNT_OPTIONS = 1 << 2;
    }
}

impl Features {
    /// Those among a node's `status.declaredFeatures`.
    pub(crate) fn named(names: &[Text]) -> Self {
        let feature = |name: &Text| match name.as_str() {
            "RestartAllContainersOnContainerExits" => Self::RESTART_ALL_CONTAINERS,
            "UserNamespacesHostNetworkSupport" => Self::HOST_NETWORK_IN_USER_NAMESPACE,
            "VolumeBindMountOptions" => Self::BIND_MOUNT_OPTIONS,
            _ => Self::empty(),
        };
        names.iter().map(feature).collect()
    }

    pub(crate) fn needed_by(spec: &wire::PodSpec) -> Self {
        let containers = || spec.containers.iter().chain(&spec.init_containers);
        let mut rules = containers().flat_map(|container| &container.restart_policy_rules);
        let mut mounts = containers().flat_map(|container| &container.volume_mounts);
        let mut needed = Self::empty();
        needed.set(Self::RESTART_ALL_CONTAINERS, rules.any(|rule| rule.action == "RestartAllContainers"));
        needed.set(Self::HOST_NETWORK_IN_USER_NAMESPACE, spec.host_network && spec.host_users == Some(false));
        needed.set(Self::BIND_MOUNT_OPTIONS, mounts.any(|mount| !mount.bind_mount_options.is_empty()));
        needed
    }

    /// An empty set is left off, so that the plugin does not run for a pod that needs nothing.
    pub(crate) fn attach_to(self, extracted: &mut Extracted) {
        if !self.is_empty() {
            extracted.attach(self);
        }
    }

    fn attached_to(extracted: &Extracted) -> Self {
        extracted.attached().copied().unwrap_or_default()
    }

    fn are_declared_by(self, node: &Node) -> bool {
        Self::attached_to(&node.extracted).contains(self)
    }
}

#[derive(Default)]
pub(crate) struct NodeDeclaredFeatures;

impl Plugin for NodeDeclaredFeatures {
    const NAME: &'static str = "NodeDeclaredFeatures";
    type State = Features;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().only_with::<Features>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_OTHER
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let passes = |node: &Node| Features::attached_to(&cx.pod.shape.extracted).are_declared_by(node);
        matches!(change, Change::Node { old, new: Some(new) } if passes(new) && !old.as_deref().is_some_and(passes))
    }
}

impl PreFilter for NodeDeclaredFeatures {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, needed: &mut Features) -> Result<Candidates, Status> {
        *needed = Features::attached_to(&cx.pod.shape.extracted);
        Ok(Candidates::All)
    }
}

impl Filter for NodeDeclaredFeatures {
    fn filter(&self, _: &Context<'_>, needed: &Features, node: NodeView<'_>) -> Verdict {
        if needed.are_declared_by(&node) { Ok(()) } else { Err(Status::unresolvable(MISMATCH)) }
    }

    fn filter_column(&self, _: &Context<'_>, needed: &Features, sieve: &mut Sieve<'_>) -> Verdict {
        sieve.reject_nodes(Code::Unresolvable, MISMATCH, |node| !needed.are_declared_by(&node));
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, _: &Features) -> Dependency {
        Dependency::node_facts()
    }
}
