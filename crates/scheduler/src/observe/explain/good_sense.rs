//! Changes that would let a pod start, and that nobody would make. No trial can tell these from good advice.

use bayplan_framework::internal::is_node_condition;
use bayplan_framework::model::{LabelSelector, Node, NodeAffinity, Pod, Taint};

/// These keep all ordinary work off a node: it runs the control plane, or is about to be removed.
const TAINTS_TO_RESPECT: [&str; 8] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "CriticalAddonsOnly",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
];

/// An image is built for one value of each.
const PLATFORM_LABELS: [&str; 2] = ["kubernetes.io/os", "kubernetes.io/arch"];

/// A request or a minimum is cut to no less than its size divided by this.
const DEEPEST_CUT: u128 = 4;

pub(super) fn may_tolerate(pod: &Pod, node: &Node, taint: &Taint) -> bool {
    // A taint that is named after a resource keeps the node for the pods that ask for that.
    let mut resources = node.allocatable.iter().map(|(name, _)| name);
    let is_for_others = resources
        .any(|name| name.as_str() == taint.key.as_str() && pod.shape.requests.actual().get(name) == 0);
    !is_for_others && !is_node_condition(taint) && !TAINTS_TO_RESPECT.contains(&taint.key.as_str())
}

/// Whether the node has the operating system and the architecture that a pod with this affinity asks for.
pub(super) fn has_the_platform(node: &Node, affinity: &NodeAffinity) -> bool {
    let agrees = |selector: &LabelSelector| {
        let mut requirements = selector.requirements().iter();
        requirements
            .all(|asked| !PLATFORM_LABELS.contains(&asked.key.as_str()) || asked.matches(&node.labels))
    };
    agrees(&affinity.selector)
        && affinity.required.as_ref().is_none_or(|terms| terms.iter().any(|term| agrees(&term.labels)))
}

/// Whether it is still the same work with only `left` of what it has `asked` for.
pub(super) fn may_cut(asked: u128, left: u128) -> bool {
    left > 0 && left.saturating_mul(DEEPEST_CUT) >= asked
}
