//! Takes back the evictions that a later decision has made needless, as long as they have not left the loop.

use bayplan_framework::model::{Lifecycle, Name, Uid};
use bayplan_objects::Quota;
use foldhash::HashSet;

use super::Applier;
use crate::api::{Action, EvictionCause};
use crate::decide::{PlannedEviction, is_needless};
use crate::state::{GangId, HoldPurpose, State, Work};

/// So many of the latest evictions are looked at again.
const MOST_RECONSIDERED: usize = 16;

/// Pods that were evicted together, and whose evictions are still in the outbox.
#[derive(Debug)]
pub(super) struct UnsentEviction {
    victims: Vec<Uid>,
    whole_gang: Option<GangId>,
}

impl Applier<'_> {
    /// Evicts the victims of one decision, and spares earlier ones whose room is no longer needed. `later` has all the
    /// pods that the work counts on to go.
    pub(super) fn evict_and_spare(&mut self, evictions: &[PlannedEviction], work: &Work, later: &[Uid]) {
        let mut earlier = std::mem::take(&mut self.outbox.unsent_evictions);
        let first_action = self.outbox.actions.len();
        for eviction in evictions {
            self.evict_planned(eviction, Some(work.head));
        }
        let ordered = self.outbox.actions.iter().skip(first_action).filter_map(|action| match action {
            Action::Evict(eviction) => Some(eviction.victim.uid.clone()),
            _ => None,
        });
        let ordered: HashSet<_> = ordered.collect();

        // A spare member cannot stay behind a gang that is ended, unless it can run alone.
        earlier.retain(|UnsentEviction { victims, .. }| {
            let gang = self.state.submission_of(&victims[0]).and_then(|victim| self.state.gangs().of(victim));
            gang.is_none_or(|gang| self.state.gangs()[gang].needs_one_pod_at_most())
                || evictions.iter().all(|eviction| eviction.whole_gang != gang)
        });
        // Whole gangs first, since those lose the most.
        earlier.sort_by_key(|unsent| unsent.whole_gang.is_none());
        earlier.retain_mut(|unsent| {
            // Work that has taken the place of a holder may need none of that one's victims.
            if !work.passed.is_empty() || frees_room_near(self.state, later, &unsent.victims) {
                let staying = self.needless_part_of(unsent, later);
                self.spare(&staying, later);
                unsent.victims.retain(|victim| !staying.contains(victim));
            }
            !unsent.victims.is_empty()
        });

        let is_for_room = |eviction: &&PlannedEviction| {
            matches!(eviction.cause, EvictionCause::Reclaim | EvictionCause::Priority)
                && eviction
                    .victims
                    .iter()
                    .all(|uid| self.state.bound().contains_key(uid) && ordered.contains(uid))
        };
        let new = evictions.iter().filter(is_for_room).filter(|eviction| !eviction.victims.is_empty());
        earlier.extend(new.flat_map(|PlannedEviction { victims, whole_gang, .. }| {
            let together = if whole_gang.is_some() { victims.len() } else { 1 };
            victims
                .chunks(together)
                .map(|victims| UnsentEviction { victims: victims.to_vec(), whole_gang: *whole_gang })
        }));
        earlier.drain(..earlier.len().saturating_sub(MOST_RECONSIDERED));
        self.outbox.unsent_evictions = earlier;
    }

    /// The victims that can stay: all, or enough of a small elastic gang to make up its minimum, or none.
    fn needless_part_of(
        &mut self,
        UnsentEviction { victims, whole_gang }: &UnsentEviction,
        later: &[Uid],
    ) -> Vec<Uid> {
        let minimum =
            whole_gang.and_then(|gang| self.state.gangs()[gang].plain_minimum()).map(|(minimum, _)| minimum);
        let txn = &mut self.state.begin();
        if is_needless(txn, victims, later) {
            return victims.clone();
        }
        let Some(minimum) =
            minimum.filter(|minimum| *minimum < victims.len() && victims.len() <= MOST_RECONSIDERED)
        else {
            return Vec::new();
        };
        let (mut staying, leaving) = (Vec::new(), [later, victims].concat());
        for victim in victims {
            staying.push(victim.clone());
            if !is_needless(txn, &staying, &leaving) {
                staying.pop();
            }
        }
        if staying.len() >= minimum { staying } else { Vec::new() }
    }

    /// The work that awaited `victims` awaits the `later` ones instead.
    fn spare(&mut self, victims: &[Uid], later: &[Uid]) {
        if victims.is_empty() {
            return;
        }
        let nodes_of = |uids: &[Uid]| -> Vec<Name> {
            uids.iter().filter_map(|uid| Some(self.state.on_node(uid)?.node.clone())).collect()
        };
        let (nodes, later_nodes) = (nodes_of(victims), nodes_of(later));
        for id in nodes.iter().flat_map(|node| self.state.holds().on(node)).collect::<Vec<_>>() {
            let Some(hold) = self.state.holds().get(id) else { continue };
            let HoldPurpose::Preemption(awaited, cause) = &hold.purpose else { continue };
            let awaited = awaited.iter().filter(|uid| !victims.contains(uid)).chain(later).cloned().collect();
            let places: Vec<_> = hold.spots().map(|(pod, node)| (pod, node.cloned())).collect();
            let watched: Vec<_> = hold.watched.iter().chain(&later_nodes).cloned().collect();
            self.hold(HoldPurpose::Preemption(awaited, *cause), &places, &watched);
        }
        self.outbox.actions.retain(
            |action| !matches!(action, Action::Evict(eviction) if victims.contains(&eviction.victim.uid)),
        );
        for victim in victims {
            if self.state.take_back_eviction(victim) {
                self.scheduling_queue.wake_for_budgets(self.state);
            }
            let change = self.state.set_lifecycle(victim, Lifecycle::Active);
            self.announce_any(change);
        }
    }
}

/// Whether any of the `later` victims shares a node or a limit with one of the `earlier`.
fn frees_room_near(state: &State, later: &[Uid], earlier: &[Uid]) -> bool {
    let place_of = |uid: &Uid| {
        let pod = state.on_node(uid)?;
        let quotas = pod.entry.application().into_iter().flat_map(|id| &state.ledger()[id].quotas);
        Some((pod.node, quotas.map(Quota::id).collect::<Vec<_>>()))
    };
    let (nodes, quotas): (HashSet<_>, Vec<_>) = later.iter().filter_map(place_of).unzip();
    let quotas: HashSet<_> = quotas.into_iter().flatten().collect();
    earlier.iter().filter_map(place_of).any(|(node, its_quotas)| {
        nodes.contains(node) || its_quotas.iter().any(|quota| quotas.contains(quota))
    })
}
