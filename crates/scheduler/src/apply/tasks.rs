//! Bounds on the binds and questions that are under way.

use std::collections::BTreeMap;

use super::Applier;
use crate::api::{TaskId, TaskLimit};

/// The most questions and binds that one set of extenders is given at a time.
const TASKS_PER_EXTENDER_SET: usize = 16;
/// Decisions resume once the binds in flight are below their cap by the cap divided by this.
const RESUME_DIVISOR: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    in_flight: BTreeMap<TaskLimit, usize>,
    /// Set at the cap on binds and cleared somewhat below it, so that decisions come in runs: long enough to warm the
    /// caches, and short enough to end within one time slice on a busy machine.
    is_throttled: bool,
    last_id: TaskId,
}

impl Tasks {
    pub(crate) fn is_throttled(&self) -> bool {
        self.is_throttled
    }

    pub(crate) fn has_room(&self, task_limit: TaskLimit) -> bool {
        self.in_flight.get(&task_limit).is_none_or(|count| *count < TASKS_PER_EXTENDER_SET)
    }
}

impl Applier<'_> {
    pub(super) fn begin_task(&mut self, task_limit: TaskLimit) -> TaskId {
        let count = self.outbox.tasks.in_flight.entry(task_limit).or_default();
        *count += 1;
        self.outbox.tasks.is_throttled |=
            task_limit == TaskLimit::Binds && *count >= self.state.settings().max_binds_in_flight.get();
        self.outbox.tasks.last_id.next()
    }

    pub(crate) fn end_task(&mut self, task_limit: TaskLimit) {
        let cap = self.state.settings().max_binds_in_flight.get();
        let count = self.outbox.tasks.in_flight.entry(task_limit).or_default();
        *count = count.saturating_sub(1);
        if task_limit == TaskLimit::Binds && *count <= cap - cap.div_ceil(RESUME_DIVISOR) {
            self.outbox.tasks.is_throttled = false;
        }
    }
}
