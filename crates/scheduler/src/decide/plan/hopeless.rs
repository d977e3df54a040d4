//! Tells from the queues' totals that reclaim cannot make room, without a look at any possible victim.
//!
//! In a full cluster the free room is in small pieces, so some queue is always a little below its share while none is above.

use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::ResourceName;

use crate::decide::decision::Shield;
use crate::decide::victims::AllowedCauses;
use crate::state::{State, Work};

/// On up to so many nodes the search is made all the same, since it can say whose pods are in the way.
pub(super) const ALWAYS_SEARCHED: usize = 64;

/// Reclaim can give the work none of a resource that it lacks on every node.
pub(super) struct Hopeless(pub(super) Option<Shield>);

pub(super) fn hopeless(state: &State, work: &Work, allowed: AllowedCauses) -> Option<Hopeless> {
    let is_for_nodes_alone = allowed == AllowedCauses { reclaim: true, ..AllowedCauses::default() }
        && state.gang_with_spares(work).is_none()
        && state.breached_limit(work).is_none()
        && state.room_limits(work).is_empty();
    is_for_nodes_alone.then_some(())?;
    let unreclaimable =
        state.ledger().queues.unreclaimable(work.queue, &state.claimant_short_of_nothing(work).extra);
    let member = state.pending()[work.members[0]].pod();
    let (size, snapshot) = (member.shape.requests.actual(), state.snapshot());
    let (name, largest) = unreclaimable.into_iter().find(|(name, _)| {
        let mut nodes = snapshot.nodes_in(snapshot.partition_nodes(work.partition_id));
        !nodes.any(|node| {
            let spare = will_be_free(node, name).checked_sub(size.get(name));
            spare.is_some_and(|spare| spare >= nominated(state, node, member, name))
        })
    })?;
    Some(Hopeless(largest.map(|queue| Shield::Entitlement(queue, name, None))))
}

/// What a node has of a resource once the pods that are leaving have gone.
fn will_be_free(node: NodeView<'_>, name: &ResourceName) -> u128 {
    let leaving =
        node.pods().filter(|pod| pod.is_terminating()).map(|pod| pod.shape.requests.actual().get(name));
    node.allocatable.get(name).saturating_sub(node.requested().get(name).saturating_sub(leaving.sum()))
}

/// What the pods that are nominated to a node take of a resource there, as far as `pod` has to leave it to them.
fn nominated(state: &State, node: NodeView<'_>, pod: &Pod, name: &ResourceName) -> u128 {
    let nominees = state.snapshot().nominees(&node.name).iter();
    let before =
        nominees.filter(|nominee| nominee.uid != pod.uid && nominee.shape.priority >= pod.shape.priority);
    before.map(|nominee| nominee.shape.requests.actual().get(name)).sum()
}
