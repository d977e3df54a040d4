//! Which pods may be moved and where to, and the moved pods whose replacements are yet to come.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::Cycle;
use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{CycleExt, DeviceRequests, ExtenderSet, interested_extenders};
use bayplan_framework::model::{ControllerKind, ControllerRef, Lifecycle, Name, Pod, Uid};
use bayplan_framework::snapshot::{NodeSet, NodeView, PartitionId};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::State;
use super::gangs::StandIn;
use super::holds::Hold;
use super::ledger::{AppId, LimitRequest};
use super::pods::{PodId, PodOnNode, WorkloadKey};
use super::work::{SYSTEM_CRITICAL, Work};
use crate::api::Submission;

/// The moves whose pods have not been replaced yet, by workload.
#[derive(Debug, Default)]
pub(crate) struct Moves(HashMap<WorkloadKey, Vec<Move>>);

#[derive(Debug)]
struct Move {
    victim: Arc<Pod>,
    /// Holds the next place until the replacement comes.
    stand_in: PodId,
}

/// For some waiting work: when each workload first had a pod moved for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct EarlierMoves(HashMap<WorkloadKey, SystemTime>);

/// What is free in a partition.
#[derive(Debug, Default)]
pub(crate) struct FreeRoom {
    total: Amount,
    /// Of each resource, the most that one node has free.
    largest: Amount,
    offered: Amount,
}

impl FreeRoom {
    /// Whether `size` would fit if the room were in one piece.
    pub(crate) fn has_in_total(&self, size: &Amount) -> bool {
        self.covers(size, &self.total)
    }

    /// Whether some node could have room for `size`.
    pub(crate) fn may_have_in_one_piece(&self, size: &Amount) -> bool {
        self.covers(size, &self.largest)
    }

    /// The filters may ignore a resource that no node offers.
    fn covers(&self, size: &Amount, room: &Amount) -> bool {
        size.iter().all(|(name, units)| units <= room.get(name) || self.offered.get(name) == 0)
    }
}

impl Moves {
    pub(super) fn forget(&mut self, stand_in: PodId, submission: &Submission) {
        let Some(key) = WorkloadKey::of(submission) else { return };
        let Some(moves) = self.0.get_mut(&key) else { return };
        moves.retain(|other| other.stand_in != stand_in);
        if moves.is_empty() {
            self.0.remove(&key);
        }
    }

    fn of(&self, submission: &Submission) -> &[Move] {
        let key = (!self.0.is_empty()).then(|| WorkloadKey::of(submission)).flatten();
        key.and_then(|key| self.0.get(&key)).map_or(&[], Vec::as_slice)
    }
}

impl State {
    /// Whether any pod on a node has agreed to be moved.
    pub(crate) fn has_movable_pods(&self) -> bool {
        self.ledger.movable_pods() > 0
    }

    /// The free room of a partition, as the transaction has it. Held room is part of it only if it `ignores_holds`.
    pub(crate) fn free_room(&self, partition_id: PartitionId, ignores_holds: bool) -> FreeRoom {
        let mut room = FreeRoom::default();
        for node in self.snapshot.nodes_in(self.snapshot.partition_nodes(partition_id)) {
            let free = if ignores_holds && self.holds.on(&node.name).next().is_some() {
                let pods = node.pods().filter(|pod| pod.lifecycle != Lifecycle::Expected);
                node.allocatable.saturating_sub(&pods.map(|pod| &**pod.pod().shape.requests.actual()).sum())
            } else {
                node.allocatable.saturating_sub(node.requested())
            };
            room.offered += &node.allocatable;
            room.total += &free;
            if !free.fits_in(&room.largest) {
                room.largest = room.largest.max_each(&free);
            }
        }
        room
    }

    /// Whether a pod would come back after an eviction and could start at once, and no other pod would be lost with it.
    /// Its consent is not looked at.
    pub(crate) fn can_be_moved(&self, placed_pod: &PodOnNode<'_>, work: &Work) -> bool {
        let (submission, pod, queues) =
            (placed_pod.submission, &placed_pod.submission.pod, &self.ledger.queues);
        let Some(account) = placed_pod.entry.account.as_ref() else { return false };
        let queue = self.ledger[account.application].queue;
        let is_replaced = submission.workload.is_some() && pod.node.is_some();
        let is_tied = submission.is_node_agent
            || submission.is_placeholder
            || pod.shape.priority >= SYSTEM_CRITICAL
            || self.goes_last(pod);
        // The claims of its replacement do not exist yet, so no filter can say where they would be served.
        let claims_devices = pod.shape.extracted.attached::<DeviceRequests>().is_some();
        // Its next place is chosen without regard to the rest of a gang.
        let is_free_of_gang = self
            .gangs
            .of(submission)
            .is_none_or(|gang| Some(gang) != work.gang && !self.gangs[gang].keeps_to_domains());
        let is_queue_open = || {
            queues[queue].partition_id == work.partition_id
                && !account.is_provisional
                && !self.ledger.is_left_over(account.application)
                && queues.lineage(queue).all(|level| !queues[level].settings.is_closed)
                && queues.obstacle(queue).is_none()
                && self.pause_reason(queue).is_none()
        };
        // An extender could refuse the node that is held.
        let needs_no_extender = || {
            self.profile_for(&pod.shape.scheduler_name).is_some_and(|profile| {
                interested_extenders(profile, pod, Verbs::FILTER | Verbs::PRIORITIZE) == ExtenderSet::NONE
            })
        };
        is_replaced
            && !is_tied
            && !claims_devices
            && is_free_of_gang
            && submission.obstacle.is_none()
            && is_queue_open()
            && needs_no_extender()
            && self.would_be_within_limits(account.application, &account.size)
    }

    /// Whether a pod's limits would take it back. One that has been lowered below what runs would not.
    fn would_be_within_limits(&self, application: AppId, size: &Arc<Amount>) -> bool {
        if self.ledger[application].quotas.is_empty() {
            return true;
        }
        let mut request = LimitRequest::default();
        request.wants.add(application, size);
        request.credit.add(application, size);
        // A pod that has a place held passes reservations.
        self.holds.reservations.iter().for_each(|id| request.credit.merge(&self.holds.all[id].promises));
        self.ledger.breach(&request).is_none()
    }

    /// Starts the cycle that the replacement of a bound pod would have, on the nodes that it may be moved to.
    pub(crate) fn cycle_for_move(&self, uid: &Uid, closed: &NodeSet) -> Option<Cycle> {
        let (bound, mut cycle) = (self.pods.bound.get(uid)?, self.cycle_of_replacement(uid)?);
        let partition_id = cycle.partition();
        let mut open = self
            .unavoided_nodes(partition_id)
            .unwrap_or_else(|| self.snapshot.partition_nodes(partition_id).clone());
        open.subtract(closed);
        open.subtract(&self.nodes_booked_against(&bound.submission, &bound.entry));
        self.keep_to_like_nodes(&mut open, self.snapshot.node_named(&bound.node)?);
        cycle.restrict(open, "node(s) were closed to a pod that is moved");
        Some(cycle)
    }

    /// Keeps the nodes on which a pod counts as it does on `node`, under flavors' limits and against reserved room.
    fn keep_to_like_nodes(&self, nodes: &mut NodeSet, node: NodeView<'_>) {
        let (queues, partition) = (&self.ledger.queues, &self.ledger.queues[node.partition()]);
        match queues.flavor_of(node.facts()) {
            Some(flavor) => nodes.intersect_with(&queues.nodes_of(flavor, &self.snapshot)),
            None => {
                queues
                    .flavors()
                    .for_each(|(flavor, _)| nodes.subtract(&queues.nodes_of(flavor, &self.snapshot)));
            }
        }
        if !partition.reserving.is_empty()
            && let Some(class) = self.ledger.class_of(node.partition(), &node.name)
        {
            nodes.intersect_with(&partition.node_classes.nodes_of(class.alone()));
        }
    }

    /// The moves that have been made for the work, whichever of its pods was tried then.
    pub(crate) fn earlier_moves(&self, work: &Work) -> Option<Arc<EarlierMoves>> {
        let mut pods = work.members.iter().chain([&work.head]);
        pods.find_map(|id| self.pods.pending[*id].attempts.moves.clone())
    }

    /// Whether a pod may be the replacement of one of the `earlier` moves.
    pub(crate) fn may_have_been_moved(&self, uid: &Uid, earlier: &EarlierMoves) -> bool {
        self.pods.bound.get(uid).is_some_and(|bound| {
            let moved_at = WorkloadKey::of(&bound.submission).and_then(|key| earlier.0.get(&key));
            moved_at.is_some_and(|time| bound.is_placed_since(*time))
        })
    }

    /// Has the work remember that `victims` are moved for it.
    pub(crate) fn note_moves<'a>(&mut self, work: &Work, victims: impl Iterator<Item = &'a Uid>) {
        let mut moves = self.earlier_moves(work).map(Arc::unwrap_or_clone).unwrap_or_default();
        for key in victims.filter_map(|uid| WorkloadKey::of(self.submission_of(uid)?)) {
            moves.0.entry(key).or_insert(self.now);
        }
        let moves = Arc::new(moves);
        for id in work.members.iter().chain([&work.head]) {
            self.pods.pending[*id].attempts.moves = Some(Arc::clone(&moves));
        }
    }

    /// Adds a stand-in for the replacement of a bound pod, charged where that pod is.
    pub(crate) fn add_move(&mut self, victim: &Uid) -> Option<PodId> {
        let bound = self.pods.bound.get(victim)?;
        let (key, application) = (WorkloadKey::of(&bound.submission)?, bound.entry.application()?);
        let (victim, model) =
            (Arc::clone(&bound.submission.pod), Submission { gang: None, ..bound.submission.clone() });
        let stand_in = self.add_stand_in(model, StandIn::Move)?;
        let pending = &mut self.pods.pending[stand_in];
        self.ledger.admit_to(application, &mut pending.entry, &pending.submission.pod);
        self.note_needs(stand_in);
        self.moves.0.entry(key).or_default().push(Move { victim, stand_in });
        Some(stand_in)
    }

    /// The stand-in that holds the next place of a pod that is being moved.
    pub(crate) fn stand_in_for_moved(&self, victim: &Uid) -> Option<PodId> {
        let submission = (!self.moves.0.is_empty()).then(|| self.submission_of(victim)).flatten()?;
        self.moves.of(submission).iter().find(|known| known.victim.uid == *victim).map(|known| known.stand_in)
    }

    /// The pod whose next place a hold is, as long as no replacement has come.
    pub(crate) fn pod_moved_to(&self, hold: &Hold) -> Option<&Arc<Pod>> {
        let moves = self.moves.of(&self.pods.pending[hold.first_pod()].submission);
        moves.iter().find(|known| known.stand_in == hold.first_pod()).map(|known| &known.victim)
    }

    /// The stand-in that a waiting pod takes the place of, with its node and the pod that was moved.
    pub(crate) fn move_completed_by(&self, id: PodId) -> Option<(PodId, Name, Uid)> {
        let pending = &self.pods.pending[id];
        let (submission, pod) = (&pending.submission, pending.pod());
        let moves = Some(self.moves.of(submission))
            .filter(|moves| !moves.is_empty() && pending.hold.is_none() && pending.stand_in.is_none())?;
        let partition_id = self.ledger.queues[self.ledger[pending.entry.application()?].queue].partition_id;
        // The pods of a StatefulSet have volumes of their own, and so cannot take one another's places.
        let is_named = pod.controller
            == Some(ControllerRef::new(ControllerKind::StatefulSet, submission.workload.as_ref()?));
        let places = moves.iter().filter_map(|known| {
            let stand_in = &self.pods.pending[known.stand_in];
            let (node, _) = self.holds.spot_of(stand_in)?;
            let is_for_it = stand_in.first_seen <= pending.first_seen
                && self.holds.of(stand_in)?.partition_id == partition_id
                && pod.shape.requests.actual().fits_in(known.victim.shape.requests.actual())
                && (!is_named || pod.name == known.victim.name);
            is_for_it.then_some((known, node))
        });
        let (known, node) = places
            .min_by_key(|(known, _)| (known.victim.name != pod.name, known.victim.shape != pod.shape))?;
        Some((known.stand_in, node.clone(), known.victim.uid.clone()))
    }
}
