//! Where a claim that members share goes. The first of them to be placed settles that, and the others must follow.

use bayplan_framework::model::Uid;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::Search;
use crate::state::{PodId, State, Txn, Work};

/// For each claim that several members name, those members. Claims of the same members count as one.
pub(super) fn sharers(state: &State, work: &Work) -> Vec<Vec<PodId>> {
    let mut by_claim = HashMap::<_, Vec<PodId>>::default();
    for id in &work.members {
        for claim in state.pending()[*id].pod().claims.iter().filter(|claim| claim.name.is_some()) {
            let members = by_claim.entry((claim.kind, &claim.name)).or_default();
            members.extend((members.last() != Some(id)).then_some(*id));
        }
    }
    let mut sharers: Vec<_> = by_claim.into_values().filter(|members| members.len() > 1).collect();
    sharers.sort_unstable();
    sharers.dedup();
    sharers
}

/// What comes of a claim's first user going to one node.
enum Effect {
    /// The other users lose no other node by it: the claim is in its place already, or reaches everywhere.
    None,
    /// All users are left with these nodes.
    Confines(NodeSet),
    /// The first cannot go there after all.
    Refused,
}

impl Search<'_> {
    /// Tries the gang with one of the claims of `sharers` in each of its places: one of the member that has `failed`,
    /// if it has any that makes a difference. Returns whether the gang is assigned.
    pub(super) fn place_claims(&mut self, txn: &mut Txn<'_>, sharers: &[Vec<PodId>], failed: &Uid) -> bool {
        let failed = self.member(txn, failed);
        let mut left = sharers.to_vec();
        left.sort_by_key(|members| failed.is_some_and(|id| members.contains(&id)));
        while let Some(members) = left.pop() {
            if let Some(has_started) = self.place_claim(txn, &members, &left) {
                return has_started;
            }
        }
        false
    }

    /// `None` if it makes no difference where the claim of `members` goes.
    fn place_claim(&mut self, txn: &mut Txn<'_>, members: &[PodId], others: &[Vec<PodId>]) -> Option<bool> {
        let (first, rest) = members.split_first()?;
        let mut unlike = rest.to_vec();
        unlike.dedup_by_key(|id| txn.pending()[*id].pod().shape.clone());
        let mut probe = txn.what_if();
        let candidates = self.open_nodes(&mut probe, *first);
        let before: Vec<_> = unlike.iter().map(|id| (*id, self.open_nodes(&mut probe, *id))).collect();
        drop(probe);

        let total: Amount =
            members.iter().map(|id| &**txn.pending()[*id].pod().shape.requests.actual()).sum();
        let mut nodes: Vec<_> =
            txn.snapshot().nodes_in(&candidates).map(|node| (!has_room(node, &total), node.id())).collect();
        nodes.sort_unstable();
        let mut tried = NodeSet::new();
        for (is_too_small, node) in nodes {
            if tried.contains(node) {
                continue;
            }
            if !self.spend(1) {
                break;
            }
            let reach = match self.effect_of(txn, *first, node, &before) {
                Effect::None if tried.is_empty() => return None,
                Effect::Confines(reach) => reach,
                Effect::None | Effect::Refused => continue,
            };
            tried.union_with(&reach);
            if is_too_small && reach.len() == 1 {
                continue;
            }
            let mut trial = txn.checkpoint();
            for id in members {
                trial.confine_pod_to(*id, reach.clone());
            }
            if self.try_start(&mut trial, others) {
                trial.keep_assignments();
                return Some(true);
            }
        }
        Some(false)
    }

    /// `before` has another user of each shape, with the nodes that are open to it while the claim has no place.
    fn effect_of(
        &mut self,
        txn: &mut Txn<'_>,
        first: PodId,
        node: NodeId,
        before: &[(PodId, NodeSet)],
    ) -> Effect {
        let (probe, only) = (&mut txn.what_if(), NodeSet::from_iter([node]));
        let Ok(mut cycle) = probe.cycle_in(first, &Some(only.clone())) else { return Effect::Refused };
        if probe.choose(&mut cycle).and_then(|node| probe.assign(first, cycle, node)).is_err() {
            return Effect::Refused;
        }
        let (mut reach, mut lost) = (only, NodeSet::new());
        for (id, open) in before {
            let (left, mut closed) = (self.open_nodes(probe, *id), open.clone());
            closed.subtract(&left);
            lost.union_with(&closed);
            reach.union_with(&left);
        }
        lost.remove(node);
        if lost.is_empty() { Effect::None } else { Effect::Confines(reach) }
    }
}

/// A node may have none of a resource that the filters ignore.
fn has_room(node: NodeView<'_>, size: &Amount) -> bool {
    let mut lacks = size.saturating_sub(&node.allocatable.saturating_sub(node.requested()));
    lacks.retain(|name| node.allocatable.get(name) > 0);
    lacks.is_zero()
}
