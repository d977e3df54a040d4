//! Which other groups are sure to fail where some work has.

use std::time::Duration;

use bayplan_framework::engine::Rejection;

use super::Work;
use crate::Scheduler;
use crate::line::{Cause, GroupId};

impl Scheduler {
    /// The herd for the group of a single pod that no node would take.
    pub(super) fn herd_cause(&self, work: &Work, group: GroupId, rejection: &Rejection) -> Cause {
        let (pod, mut terms) = (self.pending[work.head].pod(), self.line.terms(group));
        // Run times differ from job to job, and make a difference only while there is room to borrow.
        if terms.max_runtime.is_some() && !self.has_room_to_lend(work) {
            terms.max_runtime = Some(Duration::ZERO);
        }
        if rejection.holds_for_shape() {
            Cause::Shape(pod.shape.clone(), work.pool, terms)
        } else {
            Cause::Likeness(pod.likeness(), work.pool, terms)
        }
    }
}
