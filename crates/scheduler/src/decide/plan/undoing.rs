//! Whether a plan would leave its victims' queue owed the very room that it frees, so that the queues evicted in turns.
//!
//! The last victim may take a queue far below its entitlement. Some of the victims may then be owed room when they come
//! back, and so may work that waits there already.

use std::sync::Arc;

use bayplan_framework::engine::Failure;
use bayplan_framework::model::PreemptionPolicy;
use bayplan_framework::snapshot::{NodeId, NodeView, PlacedId};
use bayplan_resources::{Amount, ResourceName};

use super::Plan;
use super::planner::{PODS_PER_FILTER_RUN, Planner, VictimTotals};
use super::victim_sets::{VictimSet, size_of};
use crate::api::EvictionCause;
use crate::decide::decision::{Findings, Shield};
use crate::decide::fit::try_start;
use crate::decide::victims::{Evictor, VictimReason, may_evict};
use crate::state::{Claim, Claimant, Claims, Freed, QueueId, QueueInfo, State, Txn, Work, is_device};

/// So many nodes are looked at for other pods that a victim could take the place of.
const NODES_TRIED: usize = 64;

impl Planner<'_> {
    /// The entitlement by which some victims would take their room back from the work, having no other to go to. The
    /// members have to be on their nodes.
    pub(super) fn claim_of_victims(&mut self, work: &Work) -> Option<Shield> {
        if !self.txn.ledger().queues[work.queue].can_lose_pods() {
            return None;
        }
        let reclaimed =
            self.sets.iter().filter(|set| set.reason == VictimReason::Evicted(EvictionCause::Reclaim));
        let owed = reclaimed.filter_map(|set| Some((set.clone(), self.claim_of(set, work)?)));
        let owed: Vec<_> = owed.collect();
        // What the victims have freed under a limit is the work's.
        let is_limited = !owed.is_empty() && self.txn.breached_limit(work).is_some();
        let (_, shield) = owed.into_iter().find(|(set, _)| is_limited || !self.has_other_room(set, work))?;
        Some(shield)
    }

    /// The entitlement by which a set would win its room back.
    fn claim_of(&self, set: &VictimSet, work: &Work) -> Option<Shield> {
        let victims = set.least_to_come_back(&self.txn);
        let (queue, freed, size) = (set.loads.first()?.queue, &self.totals.loads, size_of(victims));
        // If that is all that its side loses, it comes back to where it was.
        let is_all = lost_by_side(&self.txn, freed, queue, work) == Some(&size);
        if is_all
            || victims.iter().any(|victim| victim.pod.shape.preemption_policy == PreemptionPolicy::Never)
        {
            return None;
        }
        let returning = Claimant { extra: size.clone(), size, short: self.claimant.short.clone() };
        winning_claim(&self.txn, (queue, &returning), (work.queue, &self.claimant), freed, &set.lack.amount)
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

/// Whether the plan would bring waiting work of its victims' queues within an entitlement, and that would take the room.
pub(super) fn would_go_to_waiting_work(
    txn: &mut Txn<'_>,
    work: &Work,
    plan: &Plan,
    findings: &mut Findings,
) -> bool {
    if !txn.ledger().queues[work.queue].can_lose_pods() {
        return false;
    }
    let (mut totals, mut lack, claimant) = (VictimTotals::default(), Amount::new(), txn.claimant(work));
    for set in &plan.sets {
        totals.count(txn, set, true);
        lack += &set.lack.amount;
    }
    let rivals =
        txn.kinds_of_waiting_work(|queue, _| lost_by_side(txn, &totals.loads, queue, work).is_some());
    let owed = rivals.filter(|rival| txn.may_preempt(rival)).filter_map(|rival| {
        let (ours, theirs) = ((work.queue, &claimant), (rival.queue, &txn.claimant(&rival)));
        Some((winning_claim(txn, theirs, ours, &totals.loads, &lack)?, rival))
    });
    let owed: Vec<_> = owed.collect();
    if owed.is_empty() {
        return false;
    }
    let (is_limited, txn) = (txn.breached_limit(work).is_some(), &mut txn.what_if());
    plan.victims().for_each(|pod| txn.end_pod(&pod.uid));
    let winner = owed.into_iter().find(|(_, rival)| {
        let mut fits = |txn: &mut Txn<'_>| try_start(&mut txn.checkpoint(), rival, findings).is_ok();
        fits(txn) && (is_limited || !fits(&mut with_members(txn, plan)))
    });
    winner.map(|(shield, _)| findings.shield = Some(shield)).is_some()
}

fn with_members<'a>(txn: &'a mut Txn<'_>, plan: &Plan) -> Txn<'a> {
    let mut txn = txn.checkpoint();
    for (id, node) in &plan.spots {
        if let Some(node) = txn.snapshot().node_named(node).map(NodeView::id) {
            txn.place(Arc::clone(txn.pending()[*id].pod()), node);
        }
    }
    txn
}

/// What victims free below the highest queue that has `queue` in it, and not the work.
fn lost_by_side<'a>(state: &State, freed: &'a Freed, queue: QueueId, work: &Work) -> Option<&'a Amount> {
    freed.get(&(*state.ledger().queues.side(queue, work.queue).last()?, None))
}

/// The entitlement by which a rival could evict the work, once that ran and its victims had gone.
fn winning_claim(
    state: &State,
    (rivals_queue, rival): (QueueId, &Claimant),
    (queue, work): (QueueId, &Claimant),
    freed: &Freed,
    lack: &Amount,
) -> Option<Shield> {
    let queues = &state.ledger().queues;
    let (taking, giving) = (queues.side(queue, rivals_queue), queues.side(rivals_queue, queue));
    let of_rival = Claims { claimant: rival, levels: &giving, freed: Some(freed) };
    let of_work = Claims { claimant: work, levels: &taking, freed: Some(freed) };
    queues.check_owed(of_rival, |name| lack.get(name) > 0).ok()?;
    let is_above = |name: &ResourceName, floor: Floor| {
        taking.iter().all(|level| queues.used_with(of_work, *level, name) > floor(&queues[*level], name))
    };
    let mut contested = work.size.iter().map(|(name, _)| name).filter(|name| rival.size.get(name) > 0);
    contested.find_map(|name| match queues.claim_to(of_rival, name) {
        Claim::Guarantee if lack.get(name) > 0 && is_above(name, GUARANTEE) => {
            Some(Shield::Entitlement(*giving.last()?, name.clone(), None))
        }
        // No guarantee of something else shields a device.
        Claim::Guarantee | Claim::WeightedShare
            if is_device(name) && rival.short.contains(name) && is_above(name, ENTITLEMENT) =>
        {
            Some(Shield::Unowed(queue, name.clone()))
        }
        _ => None,
    })
}
