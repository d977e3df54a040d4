//! Wakes the parked work that moves may make room for. Room that is freed on any node counts for that, whatever its size.

use std::time::SystemTime;

use bayplan_framework::snapshot::PartitionId;
use foldhash::HashMap;

use crate::queue::{ClassId, SchedulingQueue, SubQueue};
use crate::state::{FreeRoom, PeriodicTask, PodId, State, pause_after_checking};

/// To try a class again costs about as much as to look at so many nodes.
const NODES_PER_WAKE_UP: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct MoveCheck {
    task: PeriodicTask,
    /// The scheduling queue's progress at the last check.
    checked_at: u64,
}

impl SchedulingQueue {
    pub(crate) fn next_move_check(&self) -> Option<SystemTime> {
        self.move_check.task.due()
    }

    /// Notes that room has come free, or that a pod has become movable.
    pub(super) fn request_move_check(&mut self, state: &State) {
        if state.has_movable_pods() && self.counts.unschedulable > 0 {
            self.move_check.task.request(state.now());
        }
    }

    /// Wakes the work that lacks no room in total, if a check is due.
    pub(crate) fn wake_for_moves(&mut self, state: &State) {
        let (now, progress) = (state.now(), self.progress());
        if !self.move_check.task.begin(now, <_>::default())
            || std::mem::replace(&mut self.move_check.checked_at, progress) == progress
        {
            return;
        }
        let parked =
            self.classes.iter().filter(|(_, class)| matches!(class.sub_queue, SubQueue::Unschedulable(_)));
        let mut rooms = HashMap::default();
        let hopeful: Vec<_> = parked
            .filter_map(|(id, class)| Some((ClassId(id), class.head()?.id)))
            .filter(|(class, head)| !self.is_just_parked(*class) && may_move_pods(state, *head, &mut rooms))
            .collect();
        let cost = state.snapshot().node_count() + self.classes.len() + NODES_PER_WAKE_UP * hopeful.len();
        self.move_check.task.pause_until(Some(now + pause_after_checking(cost)));
        for (class, head) in hopeful {
            let pause = state.pending()[head].attempts.reservation_backoff.paused_until;
            match pause.filter(|until| *until > now) {
                Some(until) => self.retry_by(class, Some(until)),
                None => self.wake_now(state, head),
            }
        }
    }
}

/// Whether the work that a pod stands for may evict, has no victims yet, and would fit if the free room were in one piece.
fn may_move_pods(state: &State, head: PodId, rooms: &mut HashMap<PartitionId, FreeRoom>) -> bool {
    let Some(work) = state.single_pod_work(head) else { return false };
    let pending = &state.pending()[head];
    let minimum = state
        .gangs()
        .forming(&pending.submission)
        .map(|forming| state.gangs()[forming.gang].size_of_minimum(forming.part));
    let room = rooms.entry(work.partition_id).or_insert_with(|| state.free_room(work.partition_id, true));
    room.has_in_total(minimum.as_ref().unwrap_or(pending.pod().shape.requests.actual()))
        && state.may_preempt(&work)
        && state.awaited_victim(&work).is_none()
}
