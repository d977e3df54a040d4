//! Tells from the queues' totals that reclaim cannot make room, without a look at any possible victim.
//!
//! In a full cluster the free room is in small pieces, so some queue is always a little below its share while none is above.

use crate::state::Shield;
use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::ResourceName;

use crate::decide::victims::AllowedCauses;
use crate::state::{State, Work};

/// On up to so many nodes the search is made all the same, since it can say whose pods are in the way.
pub(super) const ALWAYS_SEARCHED: usize = 64;

/// Reclaim can give the work none of a resource, and too little of that is free where victims could give it anything else.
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
    let needed =
        work.members.iter().take_while(|id| state.pending()[**id].pod().shape == member.shape).count();
    let (name, largest) =
        unreclaimable.into_iter().filter(|(name, _)| size.get(name) > 0).find(|(name, _)| {
            // With unlike members, the victims may be for the others.
            let (mut slots, mut has_victims) = (0, needed < work.members.len());
            !snapshot.nodes_in(snapshot.partition_nodes(work.partition_id)).any(|node| {
                let free = will_be_free(node, name);
                if free >= size.get(name) {
                    let here = free.saturating_sub(nominated(state, node, member, name)) / size.get(name);
                    slots = here.saturating_add(slots);
                    has_victims |= here > 0 && state.has_possible_victim(node);
                }
                has_victims && slots >= needed as u128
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
