//! Whether a plan would leave its victims' queue owed the very room that it frees, so that the queues evicted in turns.
//!
//! The last victim may take a queue far below its entitlement. Some of the victims may then be owed room when they come
//! back, and so may work that waits there already. Either is a *rival* of the work.

use crate::state::Shield;
use std::sync::Arc;

use bayplan_framework::engine::Failure;
use bayplan_framework::model::PreemptionPolicy;
use bayplan_framework::snapshot::{NodeId, NodeView, PlacedId};
use bayplan_resources::{Amount, ResourceName};

use super::Aim;
use super::planner::{PODS_PER_FILTER_RUN, Planner};
use super::victim_sets::{VictimSet, size_of};
use crate::api::EvictionCause;
use crate::decide::arrange::lacking;
use crate::decide::fit::try_start;
use crate::decide::victims::{Evictor, ReclaimDepth, VictimReason, may_evict};
use crate::state::{Claim, Claimant, Claims, Freed, QueueId, QueueInfo, State, Work, is_device};

/// So many nodes are looked at for other pods that a victim could take the place of.
const NODES_TRIED: usize = 64;

impl Planner<'_> {
    /// The entitlement by which a rival would take the room back from the work. The members have to be on their nodes.
    pub(super) fn claim_of_a_rival(&mut self, work: &Work) -> Option<Shield> {
        let state = &*self.txn;
        let is_safe = work.is_critical()
            || !state.ledger().queues[work.queue].can_lose_pods()
            || work.members.iter().any(|id| state.pending()[*id].entry.is_protected());
        if is_safe || !matches!(self.aim, Aim::Evict(allowed) if allowed.depth == ReclaimDepth::LastVictim) {
            return None;
        }
        self.claim_of_victims(work).or_else(|| self.claim_of_waiting_work(work))
    }

    fn claim_of_victims(&mut self, work: &Work) -> Option<Shield> {
        let owed: Vec<_> =
            self.reclaimed().filter_map(|set| Some((set.clone(), self.claim_of(set, work)?))).collect();
        let has_no_choice =
            |(set, _): &(VictimSet, _)| self.is_limited(work) || !self.has_other_room(set, work);
        owed.into_iter().find(has_no_choice).map(|(_, shield)| shield)
    }

    fn claim_of(&self, set: &VictimSet, work: &Work) -> Option<Shield> {
        let victims = set.least_to_come_back(&self.txn);
        let (queue, size) = (set.loads.first()?.queue, size_of(victims));
        // If that is all that its side loses, it comes back to where it was.
        let is_all = self.totals.loads.get(&(self.top_of_side(queue, work)?, None)) == Some(&size);
        if is_all
            || victims.iter().any(|victim| victim.pod.shape.preemption_policy == PreemptionPolicy::Never)
        {
            return None;
        }
        let short = self.claimant.short.clone();
        let rival = Claimant { extra: size.clone(), size, short, ..Claimant::default() };
        self.winning_claim(queue, &rival, victims[0].pod.shape.requests.actual(), work)
    }

    fn claim_of_waiting_work(&mut self, work: &Work) -> Option<Shield> {
        let loads = self.reclaimed().flat_map(|set| &set.loads);
        let mut sides: Vec<_> = loads.filter_map(|load| self.top_of_side(load.queue, work)).collect();
        sides.sort_unstable();
        sides.dedup();
        let (state, mut rivals) = (&*self.txn, Vec::new());
        for top in sides {
            let waiting = self.findings.waiting_below.entry(top).or_insert_with(|| {
                state.kinds_of_waiting_work(|queue, _| state.ledger().queues.is_within(queue, top)).collect()
            });
            rivals.extend(waiting.iter().filter(|rival| state.may_preempt(rival)).cloned());
        }
        rivals.into_iter().find_map(|rival| {
            let largest = self.txn.pending()[rival.members[0]].pod().shape.requests.actual();
            let shield = self.winning_claim(rival.queue, &self.txn.claimant(&rival), largest, work)?;
            self.fits_only_in_place_of(&rival, work).then_some(shield)
        })
    }

    fn fits_only_in_place_of(&mut self, rival: &Work, work: &Work) -> bool {
        let (is_limited, txn) = (self.is_limited(work), &mut self.txn.what_if());
        self.sets.iter().flat_map(|set| &*set.victims).for_each(|victim| txn.end_pod(&victim.pod.uid));
        txn.lift_holds_of(rival);
        if !is_limited && try_start(&mut txn.checkpoint(), rival, self.findings).is_ok() {
            return false;
        }
        for (.., placed) in &self.spots {
            txn.remove(*placed);
        }
        try_start(txn, rival, self.findings).is_ok()
    }

    /// The entitlement by which a rival in `queue`, with a pod of size `largest`, could evict the work once that ran.
    fn winning_claim(
        &self,
        queue: QueueId,
        rival: &Claimant,
        largest: &Amount,
        work: &Work,
    ) -> Option<Shield> {
        let (queues, freed) = (&self.txn.ledger().queues, Some(&self.totals.loads));
        let (taking, giving) = (queues.side(work.queue, queue), queues.side(queue, work.queue));
        let of_rival = Claims { claimant: rival, levels: &giving, freed };
        let of_work = Claims { claimant: &self.claimant, levels: &taking, freed };
        let mut lack = self.lack_beside_members(&rival.size, largest, work);
        queues.check_owed(of_rival, |name| lack.get(name) > 0).ok()?;
        lack.retain(|name| self.claimant.size.get(name) > 0);

        // A guarantee, and the CPU that goes with one, take no notice of the work's weighted share.
        let may_take = |(name, _): (&ResourceName, u128)| {
            let floor = match queues.claim_to(of_rival, name) {
                Claim::Guarantee => GUARANTEE,
                Claim::Unentitled if !is_device(name) => GUARANTEE,
                Claim::Unentitled | Claim::WeightedShare => ENTITLEMENT,
            };
            taking.iter().all(|level| queues.used_with(of_work, *level, name) > floor(&queues[*level], name))
        };
        if !(queues.is_within_fence(queue, Some(work.queue)) && lack.iter().all(may_take)) {
            return None;
        }
        lack.iter().find_map(|(name, _)| match queues.claim_to(of_rival, name) {
            Claim::Guarantee => Some(Shield::Entitlement(*giving.last()?, name.clone(), None)),
            // No guarantee of something else shields a device.
            Claim::WeightedShare if is_device(name) => Some(Shield::Unowed(work.queue, name.clone())),
            Claim::WeightedShare | Claim::Unentitled => None,
        })
    }

    /// What other work of `size`, with a pod of size `largest`, would lack on the members' nodes or under their limits.
    fn lack_beside_members(&self, size: &Amount, largest: &Amount, work: &Work) -> Amount {
        let mut nodes: Vec<_> = self.spots.iter().map(|(_, node, _)| *node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let (mut lack, mut allocatable, mut requested) = (Amount::new(), Amount::new(), Amount::new());
        for node in nodes.into_iter().filter_map(|node| self.txn.snapshot().node(node)) {
            lack = lack.max_each(&lacking(largest, &node.allocatable, node.requested()));
            allocatable += &node.allocatable;
            requested += node.requested();
        }
        if self.is_limited(work) {
            lack = self.sets.iter().fold(lack, |lack, set| lack.max_each(&set.lack.amount.min_each(size)));
        }
        lack.max_each(&lacking(size, &allocatable, &requested))
    }

    /// Whether the work needs what the victims free under a limit.
    fn is_limited(&self, work: &Work) -> bool {
        self.txn.breached_limit(work).is_some()
    }

    fn reclaimed(&self) -> impl Iterator<Item = &VictimSet> {
        let sets = self.sets.iter().map(|set| &**set);
        sets.filter(|set| set.reason == VictimReason::Evicted(EvictionCause::Reclaim))
    }

    /// The highest queue that has `queue` in it, and not the work.
    fn top_of_side(&self, queue: QueueId, work: &Work) -> Option<QueueId> {
        self.txn.ledger().queues.side(queue, work.queue).last().copied()
    }

    /// Whether a set could start again and leave the work alone: in free room, or in that of pods that reclaim takes first.
    fn has_other_room(&mut self, set: &VictimSet, work: &Work) -> bool {
        let (claimant, mut freed) = (&*self.claimant, self.totals.loads.clone());
        let returning = Returning { queue: set.loads[0].queue, lack: &set.lack.amount, work, claimant };
        let (victims, txn) = (set.least_to_come_back(&self.txn), &mut self.txn.checkpoint());
        victims.iter().all(|victim| {
            let Some(mut cycle) = txn.cycle_of_replacement(&victim.pod.uid) else { return false };
            let nodes = match txn.feasible_ids(&mut cycle) {
                Ok(free) => {
                    return free.iter().next().map(|node| txn.place(Arc::clone(&victim.pod), node)).is_some();
                }
                Err(Failure::Rejected(rejection)) => rejection.resolvable().clone(),
                Err(Failure::Error(_)) => return false,
            };
            nodes.iter().take(NODES_TRIED).any(|node| {
                self.looked_at += PODS_PER_FILTER_RUN;
                let (mut trial, mut with_node) = (txn.checkpoint(), freed.clone());
                for placed in returning.victims_on(&trial, node, &mut with_node) {
                    trial.remove(placed);
                }
                let cycle = trial.cycle_of_replacement(&victim.pod.uid);
                let fits = cycle.is_some_and(|mut cycle| trial.admits(&mut cycle, node));
                if fits {
                    trial.place(Arc::clone(&victim.pod), node);
                    trial.keep();
                    freed = with_node;
                }
                fits
            })
        })
    }
}

/// Victims that wait again, within their guarantee, once the work runs.
struct Returning<'a> {
    queue: QueueId,
    lack: &'a Amount,
    work: &'a Work,
    claimant: &'a Claimant,
}

impl Returning<'_> {
    /// The single pods on a node that they would take before the work, since that cuts less deeply. It adds those to `freed`.
    fn victims_on(&self, state: &State, node: NodeId, freed: &mut Freed) -> Vec<PlacedId> {
        let (queues, work) = (&state.ledger().queues, self.work);
        let keeps = |queue: QueueId, size: &Amount, freed: &Freed, floor: Floor| {
            let has_work = Claims { claimant: self.claimant, levels: &[], freed: Some(freed) };
            let others = Claims { claimant: &Claimant::default(), ..has_work };
            queues.side(queue, self.queue).into_iter().all(|level| {
                let claims = if queues.is_within(work.queue, level) { has_work } else { others };
                self.lack.iter().all(|(name, _)| {
                    size.get(name) == 0
                        || queues.used_with(claims, level, name)
                            >= floor(&queues[level], name) + size.get(name)
                })
            })
        };
        let floor =
            if keeps(work.queue, &self.claimant.size, freed, GUARANTEE) { ENTITLEMENT } else { GUARANTEE };
        let pods = state.snapshot().node(node).into_iter().flat_map(NodeView::pods);
        let taken = pods.filter_map(|pod| {
            let placed_pod = state.on_node(&pod.uid).filter(|placed_pod| placed_pod.placed == pod.id())?;
            let (queue, submission) = (state.queue_of_pod(&placed_pod)?, placed_pod.submission);
            let size = submission.pod.shape.requests.charged();
            let may_go = queue != self.queue
                && queues[queue].can_lose_pods()
                && submission.gang.is_none()
                && may_evict(state, Evictor::Quota, &placed_pod).evicts()
                && keeps(queue, size, freed, floor);
            may_go.then(|| {
                queues.lineage(queue).for_each(|level| *freed.entry((level, None)).or_default() += &**size);
                pod.id()
            })
        });
        taken.collect()
    }
}

/// What a queue is to keep of a resource.
type Floor = fn(&QueueInfo, &ResourceName) -> u128;

const GUARANTEE: Floor = |queue, name| queue.settings.guaranteed.get(name);
const ENTITLEMENT: Floor = |queue, name| queue.shares.shielded(name).unwrap_or(0);
