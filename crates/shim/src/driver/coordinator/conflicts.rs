//! Standing by while something else binds the loop's pods. The lease is kept: another replica would do the same.

use super::{Coordinator, Role};
use crate::Conflicts;
use crate::clock::Now;

impl Coordinator {
    /// What it has seen other schedulers do.
    pub fn conflicts(&self) -> Conflicts {
        self.conflicts.report()
    }

    pub(super) fn apply_conflicts(&mut self, now: Now) {
        if self.role != Role::Leader || self.is_shutting_down() {
            return;
        }
        if self.conflicts.awaits_lists() && self.mirror.is_complete() {
            self.conflicts.caught_up(now.instant);
        }
        self.conflicts.resume_if_quiet(now.instant);
        self.mirror.pause(self.conflicts.stands_by_until().is_some(), &mut self.for_loop);
        self.apply_brake(now);
    }

    /// Whether the outbox keeps its writes for later, so as not to undo those of whoever decides now.
    pub(super) fn holds_writes(&self) -> bool {
        self.role == Role::Standby || self.conflicts.stands_by_until().is_some()
    }
}
