//! Asks a profile's own PostFilter policy whom it would evict, so that plans keep to it as single pods do.

use std::sync::Arc;

use bayplan_framework::internal::has_custom_policy;
use bayplan_framework::model::Uid;
use bayplan_framework::preemption::Candidate;
use bayplan_framework::snapshot::NodeView;
use foldhash::HashSet;

use crate::state::{PodId, Txn, Work};

/// Each question looks at every pod, so only so many members that differ in shape or labels are asked about.
const MOST_ASKED: usize = 8;

/// The pods that the policy would evict for the work. A what-if asks nothing, since a plugin may act on a question.
pub(super) fn expendable_pods(txn: &mut Txn<'_>, work: &Work) -> HashSet<Uid> {
    if txn.is_what_if() || !has_custom_policy(&txn.pending()[work.head].profile) {
        return HashSet::default();
    }
    let mut kinds = HashSet::default();
    let is_new_kind =
        |id: &PodId| kinds.insert((&txn.pending()[*id].pod().shape, &txn.pending()[*id].pod().labels));
    let asked: Vec<_> = work.members.iter().copied().filter(is_new_kind).take(MOST_ASKED).collect();
    let mut agreed: Option<HashSet<Uid>> = None;
    for id in asked {
        let Ok(mut cycle) = txn.start_cycle(id) else { return HashSet::default() };
        // A member for which the policy names nobody may be one that it leaves to wait.
        let expendable = txn.survey_victims(&mut cycle).expendable.unwrap_or_default();
        agreed = Some(agreed.map_or_else(|| expendable.clone(), |agreed| &agreed & &expendable));
    }
    agreed.filter(|agreed| !agreed.is_empty()).unwrap_or_else(|| victims_member_by_member(txn, work))
}

/// For a plugin that searches by itself: the victims of all its candidates, as each member takes the best in turn.
fn victims_member_by_member(txn: &mut Txn<'_>, work: &Work) -> HashSet<Uid> {
    let (txn, mut victims) = (&mut txn.checkpoint(), HashSet::default());
    for id in &work.members {
        let Ok(mut cycle) = txn.start_cycle(*id) else { break };
        let node = txn.choose(&mut cycle).ok().or_else(|| {
            let candidates = txn.survey_victims(&mut txn.start_cycle(*id).ok()?).candidates;
            victims.extend(
                candidates.iter().flat_map(|candidate| &candidate.victims).map(|victim| victim.uid.clone()),
            );
            let best = candidates.into_iter().min_by_key(Candidate::harm)?;
            for victim in &best.victims {
                txn.remove(txn.on_node(&victim.uid)?.placed);
            }
            txn.snapshot().node_named(&best.node).map(NodeView::id)
        });
        let Some(node) = node else { break };
        txn.place(Arc::clone(txn.pending()[*id].pod()), node);
    }
    victims
}
