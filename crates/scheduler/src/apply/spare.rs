//! Takes back the evictions that a later decision has made needless, as long as they have not left the loop.

use crate::state::{Claimant, QueueId};
use std::cell::LazyCell;
use std::collections::BTreeSet;

use bayplan_framework::model::{Lifecycle, Name, Uid};
use bayplan_objects::Quota;
use foldhash::HashSet;

use super::Applier;
use crate::api::{Action, EvictionCause};
use crate::decide::{EvictionUnit, NewSpots, OtherVictims, PlannedEviction, overtaking_work, room_without};
use crate::state::{HoldId, HoldPurpose, PodId, State, Unowed, Work};

/// So many of the latest evictions are looked at again.
const MOST_RECONSIDERED: usize = 16;

/// What can still be taken back of the decisions whose actions are in the outbox.
#[derive(Debug, Default)]
pub(super) struct Unsent {
    /// The latest evictions.
    evictions: Vec<UnsentEviction>,
    /// Whether work may have lost the room that those were for, or could do with what later victims leave over.
    needs_review: bool,
    /// The pods for which reclaim has planned.
    planned: BTreeSet<PodId>,
    /// The pods whose plan, and those whose start, has been taken back. Each is done only once, so that a step ends.
    lost_plan: BTreeSet<PodId>,
    lost_start: BTreeSet<PodId>,
    /// The same for the pods whose eviction has been.
    spared: HashSet<Uid>,
}

/// Pods that were evicted together.
#[derive(Debug)]
struct UnsentEviction {
    victims: Vec<Uid>,
    unit: EvictionUnit,
}

impl Unsent {
    pub(super) fn note_decision(&mut self, work: &Work) {
        self.needs_review |= !work.passed.is_empty();
    }

    pub(super) fn note_plan(&mut self, pods: impl Iterator<Item = PodId>) {
        self.planned.extend(pods);
    }

    /// Whether these pods' start may be taken back. If so, it may not be again.
    pub(super) fn may_take_back_start(&mut self, pods: &[PodId]) -> bool {
        let is_first = !pods.iter().any(|id| self.lost_start.contains(id));
        self.lost_start.extend(pods.iter().filter(|_| is_first));
        is_first
    }

    /// The holds of the plans that can be taken back with all their victims, oldest first.
    fn plans(&self, state: &State) -> Vec<HoldId> {
        let is_unsent = |uid| self.evictions.iter().any(|unsent| unsent.victims.contains(uid));
        let holds = self.planned.iter().filter_map(|id| Some(state.pending().get(*id)?.hold?.0));
        let holds = holds.collect::<BTreeSet<_>>().into_iter().filter(|id| {
            let hold = &state.holds().all[id];
            matches!(&hold.purpose, HoldPurpose::Preemption(awaited, _) if awaited.iter().all(is_unsent))
                && !hold.spots().any(|(pod, _)| self.lost_plan.contains(&pod))
        });
        holds.collect()
    }
}

impl Applier<'_> {
    /// Evicts the victims of one decision, and spares earlier ones whose room is no longer needed. `later` has all the
    /// pods that the work counts on to go.
    pub(super) fn evict_and_spare(&mut self, evictions: &[PlannedEviction], work: &Work, later: &[Uid]) {
        let mut new = Vec::new();
        for eviction in evictions {
            let ordered: HashSet<_> = self.evict_planned(eviction, Some(work.head)).into_iter().collect();
            let is_for_room = matches!(eviction.cause, EvictionCause::Reclaim | EvictionCause::Priority);
            let can_stay = |uid| {
                self.state.bound().contains(uid)
                    && ordered.contains(uid)
                    && !self.outbox.unsent.spared.contains(uid)
            };
            let sets = eviction.sets().filter(|set| is_for_room && set.iter().all(can_stay));
            new.extend(sets.map(|set| UnsentEviction { victims: set.to_vec(), unit: eviction.unit }));
        }

        // A spare member cannot stay behind a gang that is ended, unless it can run alone.
        let state = &*self.state;
        let is_left_behind = |UnsentEviction { victims, unit }: &UnsentEviction| {
            let gang = state.submission_of(&victims[0]).and_then(|victim| state.gangs().of(victim));
            let ends_more = |eviction: &PlannedEviction| match (eviction.unit, unit) {
                (EvictionUnit::Gang(ended), EvictionUnit::Pod | EvictionUnit::Part(_))
                | (EvictionUnit::Part(ended), EvictionUnit::Pod) => Some(ended) == gang,
                _ => false,
            };
            gang.is_some_and(|gang| !state.gangs()[gang].needs_one_pod_at_most())
                && evictions.iter().any(ends_more)
        };
        let claim = LazyCell::new(|| (state.claimant(work), giving_queues(state, evictions)));
        let reclaims = evictions.iter().any(|eviction| eviction.cause == EvictionCause::Reclaim);
        let could_stay = |unsent: &UnsentEviction| {
            !(is_left_behind(unsent) || (reclaims && is_claim_based_on(state, work, &claim, &unsent.victims)))
        };

        let mut new: Vec<_> = new.into_iter().rev().filter(could_stay).take(MOST_RECONSIDERED).collect();
        new.reverse();
        self.outbox.unsent.evictions.retain(could_stay);
        // Work that has taken the place of a holder may need none of that one's victims.
        self.spare_needless(OtherVictims { later, elsewhere: &[] }, |state, victims| {
            !work.passed.is_empty() || frees_room_near(state, later, victims)
        });

        let Unsent { evictions: unsent, needs_review, .. } = &mut self.outbox.unsent;
        *needs_review |= !unsent.is_empty() && !new.is_empty();
        unsent.append(&mut new);
        unsent.drain(..unsent.len().saturating_sub(MOST_RECONSIDERED));
    }

    /// Once nothing is left to try, spares the victims of work that has lost its room, or that fits in what other victims
    /// leave over. Returns whether there were any.
    pub(crate) fn review_evictions(&mut self) -> bool {
        if !std::mem::take(&mut self.outbox.unsent.needs_review) {
            return false;
        }
        let all = self.outbox.unsent.evictions.iter().flat_map(|unsent| &unsent.victims);
        let all: Vec<_> = all.cloned().collect();
        let has_spared = self.spare_needless(OtherVictims { later: &[], elsewhere: &all }, |_, _| true);
        // Work that has moved may have had more victims.
        self.outbox.unsent.needs_review = has_spared;
        has_spared
    }

    /// Once nothing is left to try, takes back the plans that keep owed work out of free room, and spares their
    /// victims. Returns the first pod of that work, which has to be tried before the others plan again.
    pub(crate) fn take_back_plans(&mut self) -> Option<PodId> {
        let plans = Some(self.outbox.unsent.plans(self.state)).filter(|plans| !plans.is_empty())?;
        let Some((head, passed)) = overtaking_work(&mut self.state.begin(), self.scheduling_queue, &plans)
        else {
            self.outbox.unsent.planned.clear();
            return None;
        };
        for id in passed {
            self.outbox.unsent.lost_plan.extend(self.state.holds().all[&id].spots().map(|(pod, _)| pod));
            self.revoke(id);
        }
        self.spare_needless(OtherVictims::default(), |_, _| true);
        self.scheduling_queue.wake_now(self.state, head);
        Some(head)
    }

    /// Spares those of the victims that `is_concerned` accepts which are not needed if the `others` go. Returns
    /// whether there were any.
    fn spare_needless(
        &mut self,
        others: OtherVictims<'_>,
        is_concerned: impl Fn(&State, &[Uid]) -> bool,
    ) -> bool {
        let (mut evictions, mut has_spared) = (std::mem::take(&mut self.outbox.unsent.evictions), false);
        // Whole gangs first, since those lose the most.
        evictions.sort_by_key(|unsent| unsent.unit == EvictionUnit::Pod);
        evictions.retain_mut(|unsent| {
            if is_concerned(self.state, &unsent.victims) {
                let (staying, moves) = self.needless_part_of(unsent, others);
                for spots in moves {
                    self.move_hold(spots, others.elsewhere);
                }
                self.spare(&staying, others.later);
                unsent.victims.retain(|victim| !staying.contains(victim));
                has_spared |= !staying.is_empty();
            }
            !unsent.victims.is_empty()
        });
        self.outbox.unsent.evictions = evictions;
        has_spared
    }

    /// The victims that can stay: all, or enough of a small elastic gang to make up its minimum, or none. With them comes
    /// the work that has to move.
    fn needless_part_of(
        &mut self,
        UnsentEviction { victims, unit }: &UnsentEviction,
        others: OtherVictims<'_>,
    ) -> (Vec<Uid>, Vec<NewSpots>) {
        let whole_gang = if let EvictionUnit::Gang(gang) = unit { Some(*gang) } else { None };
        let minimum =
            whole_gang.and_then(|gang| self.state.gangs()[gang].plain_minimum()).map(|(minimum, _)| minimum);
        let txn = &mut self.state.begin();
        if let Some(moves) = room_without(txn, self.scheduling_queue, victims, others) {
            return (victims.clone(), moves);
        }
        let Some(minimum) =
            minimum.filter(|minimum| *minimum < victims.len() && victims.len() <= MOST_RECONSIDERED)
        else {
            return Default::default();
        };
        let (mut staying, mut moves, later) = (Vec::new(), Vec::new(), &[others.later, victims].concat());
        for victim in victims {
            staying.push(victim.clone());
            match room_without(txn, self.scheduling_queue, &staying, OtherVictims { later, ..others }) {
                Some(needed) => moves = needed,
                None => _ = staying.pop(),
            }
        }
        if staying.len() >= minimum { (staying, moves) } else { Default::default() }
    }

    /// Holds other nodes for a plan's work, which then also awaits those of `victims` that are there.
    fn move_hold(&mut self, NewSpots { hold, spots }: NewSpots, victims: &[Uid]) {
        let Some(hold) = self.state.holds().get(hold) else { return };
        let HoldPurpose::Preemption(awaited, cause) = &hold.purpose else { return };
        let is_there = |uid: &&Uid| {
            self.state.on_node(uid).is_some_and(|victim| spots.iter().any(|(_, node)| node == victim.node))
        };
        let awaited = awaited.iter().chain(victims.iter().filter(is_there)).cloned().collect();
        let (first, watched) = (hold.first_pod(), Vec::from_iter(hold.watched.clone()));
        let places: Vec<_> = spots.into_iter().map(|(pod, node)| (pod, Some(node))).collect();
        self.hold(HoldPurpose::Preemption(awaited, *cause), &places, &watched);
        // Its pods are told their new nodes when it is parked again.
        self.scheduling_queue.wake_now(self.state, first);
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
        self.outbox.unsent.spared.extend(victims.iter().cloned());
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

fn queue_of(state: &State, victims: &[Uid]) -> Option<QueueId> {
    state.queue_of_pod(&state.on_node(victims.first()?)?)
}

fn giving_queues(state: &State, evictions: &[PlannedEviction]) -> BTreeSet<QueueId> {
    let reclaimed = evictions.iter().filter(|eviction| eviction.cause == EvictionCause::Reclaim);
    reclaimed.filter_map(|eviction| queue_of(state, &eviction.victims)).collect()
}

/// Whether the work is owed what it reclaims from the `giving` queues only because these `victims`, its own or earlier ones, have left
/// its queues.
fn is_claim_based_on(
    state: &State,
    work: &Work,
    (claimant, giving): &(Claimant, BTreeSet<QueueId>),
    victims: &[Uid],
) -> bool {
    let (queues, Some(losing)) = (&state.ledger().queues, queue_of(state, victims)) else { return false };
    giving.iter().any(|giving| {
        let mut levels = queues.side(work.queue, *giving);
        // A weighted share has fallen with the victims' demand, and would rise again if they stayed.
        levels.retain(|level| queues.is_within(losing, *level) && queues[*level].weight().is_none());
        if levels.is_empty() {
            return false;
        }
        let mut claimant = claimant.clone();
        for victim in victims.iter().filter_map(|uid| state.submission_of(uid)) {
            claimant.extra += &**victim.pod.shape.requests.charged();
        }
        matches!(queues.check_owed(claimant.against(&levels), |_| true), Err(Unowed::Beyond(..)))
    })
}
