//! Where work should start so that the shares can be met with no eviction later.

use bayplan_framework::snapshot::NodeSet;

use super::State;
use super::node_classes::ClassSet;
use super::queues::Side;
use super::work::Work;

impl State {
    /// The nodes to try first, if those are only some that the work could use: the flavors in which it is guaranteed, or
    /// else the nodes that less flexible work does not need. A pod that prefers some nodes itself is left to its scores.
    pub(crate) fn preferred_nodes(&self, work: &Work) -> Option<NodeSet> {
        let (queues, tree) = (&self.ledger.queues, &self.ledger.queues[work.partition_id]);
        let head = self.pods.pending[work.head].pod();
        let is_free_to_choose = work.holds.is_empty()
            && head.nominated_node.is_none()
            && head.shape.node_affinity.preferred.is_empty();
        if !is_free_to_choose || (tree.contested.is_empty() && queues.flavors().next().is_none()) {
            return None;
        }
        let usable = self.classes_for(work);
        if usable.len() < 2 {
            return None;
        }
        let (claimant, levels) =
            (self.claimant_short_of_nothing(work), queues.lineage(work.queue).collect::<Side>());
        let guaranteed = queues
            .flavors()
            .filter(|(flavor, _)| queues.is_within_flavor_guarantee(claimant.against(&levels), *flavor));
        let guaranteed = guaranteed
            .fold(ClassSet::EMPTY, |all, (flavor, _)| all | tree.capacity.classes_of(flavor))
            .within(usable);
        let contested = tree
            .contested
            .iter()
            .filter(|(classes, name)| claimant.size.get(name) > 0 && !usable.is_within(*classes));
        let uncontested = contested.fold(usable, |rest, (classes, _)| rest.without(*classes));
        let preferred = if guaranteed.is_empty() { uncontested } else { guaranteed };
        (!preferred.is_empty() && preferred != usable).then(|| tree.node_classes.nodes_of(preferred))
    }
}
