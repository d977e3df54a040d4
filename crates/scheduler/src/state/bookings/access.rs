//! Which pods may go to booked nodes, and which are in a booking's way.

use std::time::{Duration, SystemTime};

use bayplan_framework::engine::Cycle;
use bayplan_framework::internal::CycleExt;
use bayplan_framework::model::Name;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView, PartitionId};

use super::Booked;
use crate::api::{Booking, Consent, Submission, timestamp};
use crate::state::State;
use crate::state::ledger::Entry;
use crate::state::node_classes::suits_node;
use crate::state::pods::{Pending, PodId, PodOnNode};
use crate::state::queues::QueueId;
use crate::state::work::{SYSTEM_CRITICAL, Work};

/// What a booking's nodes are to a waiting pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    /// They are booked for its queue, now.
    Own,
    Open,
    /// It may still be there at the start, so it goes there only if it has nowhere else to go.
    LastResort,
    Closed,
}

impl State {
    fn access(&self, booked: &Booked, id: PodId) -> Access {
        let Pending { submission, entry, .. } = &self.pods.pending[id];
        if self.is_exempt_from(booked, submission, entry) {
            return if booked.is_active() && !submission.is_node_agent { Access::Own } else { Access::Open };
        }
        // The cluster cannot do without such a pod, whatever is booked.
        if submission.pod.shape.priority >= SYSTEM_CRITICAL {
            return Access::LastResort;
        }
        let is_protected = entry.is_protected() || submission.consent == Consent::Refused;
        match self.declared_runtime(id) {
            _ if booked.is_active() => Access::Closed,
            Some(runtime) if self.now + runtime <= booked.booking.from => Access::Open,
            Some(_) => Access::Closed,
            None if is_protected && !self.sustains_service(id) => Access::Closed,
            None => Access::LastResort,
        }
    }

    /// Whether a pod may stay through a booking: it is its node's agent, or of the queue that has booked.
    pub(super) fn is_exempt_from(&self, booked: &Booked, submission: &Submission, entry: &Entry) -> bool {
        submission.is_node_agent
            || entry.application().is_some_and(|id| self.is_for(booked, self.ledger[id].queue))
    }

    fn is_for(&self, booked: &Booked, queue: QueueId) -> bool {
        let queues = &self.ledger.queues;
        let is_under = |path| queues.lineage(queue).any(|level| queues[level].path() == path);
        booked.booking.queue.as_ref().is_some_and(is_under)
    }

    /// Whether any booking is for this queue, so that its pods may go where others may not.
    pub(crate) fn has_booking(&self, queue: QueueId) -> bool {
        self.bookings.pending().any(|booked| self.is_for(booked, queue))
    }

    /// The nodes of the bookings that `is_wanted` accepts. `None` if there is none.
    fn booked_nodes(&self, is_wanted: impl Fn(&Booked) -> bool) -> Option<NodeSet> {
        let wanted = self.bookings.pending().filter(|booked| !booked.nodes.is_empty() && is_wanted(booked));
        wanted.map(|booked| booked.nodes.clone()).reduce(|mut all, nodes| {
            all.union_with(&nodes);
            all
        })
    }

    /// The nodes that are booked, now or later, and that a pod could not stay on.
    pub(in crate::state) fn nodes_booked_against(&self, submission: &Submission, entry: &Entry) -> NodeSet {
        self.booked_nodes(|booked| !self.is_exempt_from(booked, submission, entry)).unwrap_or_default()
    }

    fn partition_without(&self, partition_id: PartitionId, booked: &NodeSet) -> Option<NodeSet> {
        let all = self.snapshot.partition_nodes(partition_id);
        all.intersects(booked).then(|| {
            let mut rest = all.clone();
            rest.subtract(booked);
            rest
        })
    }

    /// The nodes of its partition that no booking closes to a pod. `None` if that is all of them.
    pub(in crate::state) fn nodes_not_booked(&self, id: PodId, partition_id: PartitionId) -> Option<NodeSet> {
        let closed = self.booked_nodes(|booked| self.access(booked, id) == Access::Closed);
        let open = closed.and_then(|closed| self.partition_without(partition_id, &closed));
        open.into_iter().chain(self.bookings.confined_to.clone()).reduce(|mut open, confined| {
            open.intersect_with(&confined);
            open
        })
    }

    /// How many bookings a pod that runs for `runtime` from now on would be in the way of.
    pub(crate) fn bookings_overrun_by(&self, runtime: Duration) -> u32 {
        self.bookings.pending().map(|booked| u32::from(self.now + runtime > booked.booking.from)).sum()
    }

    /// When work whose room on these nodes is free at `time` could start, which is later if it would run into a booking.
    pub(crate) fn start_despite_bookings(
        &self,
        spots: &[(PodId, NodeId)],
        mut time: SystemTime,
    ) -> SystemTime {
        let closes = |booked: &&Booked, time: SystemTime| {
            let runs_into_it = |(id, node): &(PodId, NodeId)| {
                let Pending { submission, entry, .. } = &self.pods.pending[*id];
                let end = time + self.declared_runtime(*id).unwrap_or(Duration::from_secs(1));
                booked.nodes.contains(*node)
                    && end > booked.booking.from
                    && !self.is_exempt_from(booked, submission, entry)
            };
            time < booked.booking.until && spots.iter().any(runs_into_it)
        };
        while let Some(booked) = self.bookings.pending().find(|booked| closes(booked, time)) {
            time = booked.booking.until;
        }
        time
    }

    /// The nodes that bookings have some work try first: those that its queue has now, or else those that it would not
    /// be evicted from.
    pub(crate) fn nodes_preferred_by_bookings(&self, work: &Work) -> Option<NodeSet> {
        let has = |booked: &Booked, access| work.members.iter().any(|id| self.access(booked, *id) == access);
        self.booked_nodes(|booked| has(booked, Access::Own)).or_else(|| {
            let risky = self.booked_nodes(|booked| has(booked, Access::LastResort))?;
            self.partition_without(work.partition_id, &risky)
        })
    }

    /// A sentence on each booking that keeps the work off nodes that would suit it.
    pub(crate) fn bookings_in_words(&self, work: &Work) -> String {
        let describe = |booked: &Booked| {
            let id = *work.members.iter().find(|id| self.access(booked, **id) == Access::Closed)?;
            let suits = |node: &NodeView<'_>| {
                node.partition() == work.partition_id && suits_node(&self.pods.pending[id].pod().shape, node)
            };
            let count = self.snapshot.nodes_in(&booked.nodes).filter(suits).count();
            let Booking { name, from, until, queue, .. } = &booked.booking;
            let purpose =
                queue.as_ref().map_or_else(|| "empty".to_owned(), |queue| format!("for queue {queue}"));
            let (from, until) = (timestamp(*from), timestamp(*until));
            let cause = match self.declared_runtime(id) {
                _ if booked.is_active() => "",
                Some(_) => ", and its max-runtime would not end before that",
                None => ", and it may not be evicted and declares no max-runtime",
            };
            (count > 0).then(|| {
                format!(" Booking {name} keeps {count} node(s) {purpose} from {from} until {until}{cause}.")
            })
        };
        self.bookings.pending().filter_map(describe).collect()
    }

    /// Records, here and on the pod, which bookings were known when it was given `node`.
    pub(crate) fn mark_if_booked(&mut self, id: PodId, cycle: &mut Cycle, node: &Name) {
        let Pending { submission, entry, .. } = &self.pods.pending[id];
        let booked = self.bookings.pending().filter(|booked| booked.names.contains(node));
        let marks: Vec<_> = booked.map(|booked| booked.mark.as_str()).collect();
        let Some(application) =
            entry.application().filter(|_| !marks.is_empty() && !submission.is_node_agent)
        else {
            return self.bookings.forget_pod(&submission.pod.uid);
        };
        let (key, marks) = (Name::from(Booking::MARK_KEY), Name::from(marks.join(",")));
        let charge = &self.ledger.queues[self.ledger[application].queue].annotations;
        cycle.annotate(
            charge.iter().chain([(&key, &marks)]).map(|(key, value)| (key.clone(), value.clone())).collect(),
        );
        self.bookings.marks.insert(submission.pod.uid.clone(), marks);
    }

    /// Whether a pod was given its node when the booking was known to have that.
    pub(crate) fn was_placed_under(&self, booked: &Booked, placed_pod: &PodOnNode<'_>) -> bool {
        let Submission { pod, bookings, .. } = placed_pod.submission;
        let marks = self.bookings.marks.get(&pod.uid).or(bookings.as_ref());
        marks.is_some_and(|marks| marks.split(',').any(|mark| booked.mark == mark))
    }

    /// The pods on a booking's nodes that are not leaving, and have not said that they end before it.
    pub(crate) fn pods_in_the_way<'a>(&'a self, booked: &'a Booked) -> impl Iterator<Item = PodOnNode<'a>> {
        let pods = self.snapshot.nodes_in(&booked.nodes).flat_map(NodeView::pods);
        pods.filter_map(|pod| self.on_node(&pod.uid)).filter(move |pod| {
            let ends_in_time =
                self.declared_end(pod).is_some_and(|end| end > self.now && end <= booked.booking.from);
            !(ends_in_time
                || pod.submission.pod.is_terminating()
                || self.is_exempt_from(booked, pod.submission, pod.entry))
        })
    }
}
