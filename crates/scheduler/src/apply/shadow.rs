//! What a shadow does with work that could start: it leaves that to the other scheduler.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::Name;

use super::Applier;
use crate::api::{Action, Agreement, Comparison};
use crate::queue::{Backoff, SubQueue};
use crate::state::{PodId, Work};

/// How long the other scheduler has to start work that could start.
const HEAD_START: Duration = Duration::from_secs(5);

impl Applier<'_> {
    /// Backs off work that could start on these nodes. It is reported as a difference only after the head start.
    pub(super) fn leave_to_other_scheduler(&mut self, work: &Work, spots: Vec<(PodId, Name)>) {
        let now = self.state.now();
        let reservation_backoff = &mut self.state.attempts_mut(work.head).reservation_backoff;
        let due = *reservation_backoff.fits_since.get_or_insert(now) + HEAD_START;
        if due <= now && !std::mem::replace(&mut reservation_backoff.has_reported_difference, true) {
            for (id, node) in spots.into_iter().filter(|(id, _)| self.state.pending()[*id].stand_in.is_none())
            {
                self.outbox.actions.push(Action::Compared(Comparison {
                    pod: Arc::clone(self.state.pending()[id].pod()),
                    agreement: Agreement::WouldStart,
                    actual: None,
                    message: format!("would have started it on {node}, and it still waits").into(),
                    preferred: Some(node),
                }));
            }
        }
        let until =
            if due > self.state.now() { due } else { self.state.now() + self.state.settings().sweep_after };
        let class = self.class_to_wait_in(work.head, true);
        self.scheduling_queue.move_to(class, SubQueue::Backoff(Backoff { until, is_strict: true }));
    }
}
