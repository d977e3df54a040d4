//! Plays the waiting work forward against the expected ends of what runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Pod, PodSpec, Shape};
use bayplan_framework::snapshot::{NodeId, NodeSet, PartitionId, PlacedPod};
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::RunTimeSource;
use super::census::End;
use super::timeline::Timeline;
use crate::decide::{Findings, domains_to_clear};
use crate::queue::SchedulingQueue;
use crate::state::{Domain, PodId, QueueId, State, Txn, Work};

/// Nodes, each with a time before which it has no room for one shape.
type NodesBySoonestRoom = BinaryHeap<Reverse<(SystemTime, NodeId)>>;

/// Where each member of some work would go, and when the last has room.
#[derive(Debug)]
struct Draft {
    start: SystemTime,
    spots: Vec<(PodId, NodeId)>,
    taken: HashMap<NodeId, Amount>,
}

/// What a forecast has worked out so far.
#[derive(Debug, Default)]
pub(super) struct Timelines {
    nodes: HashMap<NodeId, Timeline>,
    limits: HashMap<QuotaId, Timeline>,
    queues: HashMap<QueueId, Timeline>,
    /// The nodes that would take a shape if they had room.
    suitable: HashMap<(PartitionId, Shape), NodeSet>,
    soonest_nodes: HashMap<(PartitionId, Shape), NodesBySoonestRoom>,
}

impl Timelines {
    pub(super) fn new(limits: HashMap<QuotaId, Timeline>, queues: HashMap<QueueId, Timeline>) -> Self {
        Self { limits, queues, ..Self::default() }
    }
}

/// One slice of a forecast.
pub(super) struct Projection<'a> {
    pub(super) txn: Txn<'a>,
    pub(super) scheduling_queue: &'a SchedulingQueue,
    source: RunTimeSource,
    known: &'a mut Timelines,
    /// How many nodes and limits have been looked at.
    pub(super) effort: usize,
}

impl<'a> Projection<'a> {
    pub(super) fn new(
        txn: Txn<'a>,
        scheduling_queue: &'a SchedulingQueue,
        source: RunTimeSource,
        known: &'a mut Timelines,
    ) -> Self {
        Self { txn, scheduling_queue, source, known, effort: 0 }
    }

    /// Enters the work where its room comes soonest, from `earliest` on, and returns when that is.
    pub(super) fn book(&mut self, work: &Work, earliest: SystemTime) -> Option<SystemTime> {
        let Draft { start, spots, .. } = self.best_draft(work, earliest)?;
        for (id, node) in spots {
            let pending = &self.txn.pending()[id];
            let size = pending.pod().shape.requests.actual();
            let end = self.source.runtime_of(&self.txn, id).map(|runtime| start + runtime);
            self.known.nodes.entry(node).and_modify(|timeline| timeline.book(size, start, end));
            for queue in self.txn.ledger().queues.lineage(work.queue) {
                self.known
                    .queues
                    .entry(queue)
                    .or_insert_with(|| Timeline::unused(start))
                    .book(size, start, end);
            }
            for quota in pending.entry.application().iter().flat_map(|id| &self.txn.ledger()[*id].quotas) {
                self.known.limits.entry(quota.id()).and_modify(|timeline| timeline.book(size, start, end));
            }
        }
        Some(start)
    }

    /// When the work would start, if it went next.
    pub(super) fn soonest(&mut self, work: &Work) -> Option<SystemTime> {
        Some(self.best_draft(work, self.txn.now())?.start)
    }

    /// How much of its entitlement a queue will be using at `time`, at each level from the top. Lower goes first.
    pub(super) fn entitlement_ratios(&self, leaf: Option<QueueId>, time: SystemTime) -> Vec<f64> {
        let queues = &self.txn.ledger().queues;
        let ratio = |id: QueueId| {
            let used = self.known.queues.get(&id).map(|timeline| timeline.used_at(time)).unwrap_or_default();
            let ratios = queues[id].shares.entitled.shares(&used).map(|(_, share)| share.to_f64());
            ratios.reduce(f64::max).unwrap_or(f64::INFINITY)
        };
        let Some(leaf) = leaf else { return vec![f64::INFINITY] };
        let mut ratios: Vec<_> =
            queues.lineage(leaf).filter(|id| queues[*id].parent.is_some()).map(ratio).collect();
        ratios.reverse();
        ratios
    }

    fn best_draft(&mut self, work: &Work, earliest: SystemTime) -> Option<Draft> {
        let earliest = earliest.max(self.room_under_limits(work)?);
        let domains = domains_to_clear(&self.txn, work, &mut Findings::default());
        let drafts = domains.iter().filter_map(|domain| self.draft(work, domain, earliest));
        let soonest = drafts.min_by_key(|draft| draft.start)?;
        let start = self.txn.start_despite_bookings(&soonest.spots, soonest.start);
        // Work that could start now is kept waiting by something that is not known here.
        (start > self.txn.now()).then_some(Draft { start, ..soonest })
    }

    fn room_under_limits(&mut self, work: &Work) -> Option<SystemTime> {
        let (ledger, now) = (&self.txn.ledger(), self.txn.now());
        let Some(request) = self.txn.limit_request_of(work) else { return Some(now) };
        // Pods declare when they end, and applications do not.
        if ledger.breach(&request).is_some_and(|breach| breach.shortfall().is_none()) {
            return None;
        }
        let size = request.wants.total();
        request.wants.iter().flat_map(|(id, _)| &ledger[id].quotas).try_fold(now, |latest, quota| {
            let timeline = self.known.limits.entry(quota.id()).or_insert_with(|| Timeline::unused(now));
            Some(latest.max(timeline.first_room(|used| quota.max().first_excess(used, &size).is_none())?))
        })
    }

    fn draft(&mut self, work: &Work, domain: &Domain, earliest: SystemTime) -> Option<Draft> {
        let mut draft = Draft { start: earliest, spots: Vec::new(), taken: HashMap::default() };
        let shape = |id: &PodId| &self.txn.pending()[*id].pod().shape;
        let runs: Vec<_> = work.members.chunk_by(|a, b| shape(a) == shape(b)).collect();
        for run in runs {
            let key = (work.partition_id, self.txn.pending()[run[0]].pod().shape.clone());
            let known = domain.is_none().then(|| self.known.soonest_nodes.remove(&key)).flatten();
            let mut soonest_nodes = known.unwrap_or_else(|| self.initial_nodes(run[0], &key, domain));
            let outcome = self.place_run(run, key.1.requests.actual(), &mut soonest_nodes, &mut draft);
            if domain.is_none() {
                self.known.soonest_nodes.insert(key, soonest_nodes);
            }
            outcome?;
        }
        Some(draft)
    }

    fn initial_nodes(
        &mut self,
        id: PodId,
        key: &(PartitionId, Shape),
        domain: &Domain,
    ) -> NodesBySoonestRoom {
        let mut nodes = self
            .known
            .suitable
            .entry(key.clone())
            .or_insert_with(|| suitable_nodes(&mut self.txn, id))
            .clone();
        if let Some(domain) = domain {
            nodes.intersect_with(domain);
        }
        nodes.iter().map(|node| Reverse((self.txn.now(), node))).collect()
    }

    /// Gives members of one size the nodes that have room soonest. A booking only ever makes a node later, so
    /// `soonest_nodes` is corrected as it is used, and serves the next work too.
    fn place_run(
        &mut self,
        run: &[PodId],
        size: &Amount,
        soonest_nodes: &mut NodesBySoonestRoom,
        draft: &mut Draft,
    ) -> Option<()> {
        let (mut nearest, mut drawn) = (NodesBySoonestRoom::new(), Vec::new());
        let outcome = run.iter().try_for_each(|id| {
            while let Some(&Reverse((bound, node))) = soonest_nodes.peek()
                && nearest.peek().is_none_or(|Reverse((best, _))| bound < *best)
            {
                soonest_nodes.pop();
                match self.first_room(node, size, None) {
                    Some(exact @ Reverse((time, _))) if time > bound => soonest_nodes.push(exact),
                    Some(exact) => {
                        drawn.push(exact);
                        nearest.extend(self.first_room(node, size, draft.taken.get(&node)));
                    }
                    None => {}
                }
            }
            let Reverse((time, node)) = nearest.pop()?;
            draft.start = draft.start.max(time);
            draft.spots.push((*id, node));
            let taken = draft.taken.entry(node).or_default();
            *taken += size;
            nearest.extend(self.first_room(node, size, Some(taken)));
            Some(())
        });
        soonest_nodes.extend(drawn);
        outcome
    }

    /// When `node` has room for `size`, beside what other members have `taken`.
    fn first_room(
        &mut self,
        id: NodeId,
        size: &Amount,
        taken: Option<&Amount>,
    ) -> Option<Reverse<(SystemTime, NodeId)>> {
        self.effort += 1;
        let (state, node) = (&*self.txn, self.txn.snapshot().node(id)?);
        let timeline = self.known.nodes.entry(id).or_insert_with(|| {
            let ends = node.pods().filter_map(|pod| end_of(state, self.source, pod));
            Timeline::new(state.now(), node.requested().clone(), ends.collect())
        });
        let is_free = |used: &Amount| {
            size.iter().all(|(name, units)| {
                let others = used.get(name).saturating_add(taken.map_or(0, |taken| taken.get(name)));
                units <= node.allocatable.get(name).saturating_sub(others)
            })
        };
        Some(Reverse((timeline.first_room(is_free)?, id)))
    }
}

/// When a pod that has room on a node, or holds some, will give it up.
fn end_of(state: &State, source: RunTimeSource, pod: PlacedPod<'_>) -> Option<End> {
    match state.on_node_at(pod.id()) {
        Some(placed_pod) => source.end_of_placed(state, &placed_pod),
        None => source.end_of_pending(state, state.pending().id(&pod.uid)?),
    }
}

/// The nodes that pass the filters for a pod that is like this one, but asks for no resources.
fn suitable_nodes(txn: &mut Txn<'_>, id: PodId) -> NodeSet {
    let mut spec = PodSpec::clone(&txn.pending()[id].pod().shape);
    spec.requests = Amount::new().into();
    let mut pod = Pod::clone(txn.pending()[id].pod());
    pod.shape = spec.into();
    let cycle = txn.cycle_of(id, Arc::new(pod), &None).ok();
    cycle.and_then(|mut cycle| txn.feasible_ids(&mut cycle).ok()).unwrap_or_default()
}
