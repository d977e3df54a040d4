//! What the driver does because of the loop's settings, and when they change.

use std::time::Instant;

use bayplan_scheduler::Event;

use super::{Driver, Finished, Role};
use crate::Duties;
use crate::duties::Reload;

/// How far the reading of the fairness history has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recall {
    /// Fairness over time is off.
    Unneeded,
    /// Decisions wait for it.
    Due,
    /// Once is enough: a process that loses the lease ends, so it leads only once.
    Begun,
}

impl Driver {
    pub(super) fn reload(&mut self, (reconfiguration, duties): Reload) {
        // Any pause goes first, so that the new plugins never decide on what was read for the old.
        if !self.watches.meet(&duties.needs) {
            tracing::info!("reading the cluster again, because the plugins need other parts of it");
            let kept = self.watches.restart_with(&duties.needs);
            self.mirror.replace_from(kept, self.watches.channels().skip(kept), &mut self.for_loop);
        }
        self.take_on(&duties);
        self.for_loop.push(Event::Reconfigure(reconfiguration));
    }

    pub(super) fn take_on(&mut self, duties: &Duties) {
        self.outbox.chores.publish_usage(Instant::now(), duties.publishes_usage);
        match (self.recall, duties.keeps_history) {
            (Recall::Unneeded, true) => {
                self.recall = Recall::Due;
                self.mirror.await_history(&mut self.for_loop);
            }
            (Recall::Due, false) => {
                self.recall = Recall::Unneeded;
                self.mirror.recalled(None, &mut self.for_loop);
            }
            (Recall::Begun, false) => self.recall = Recall::Unneeded,
            _ => {}
        }
    }

    /// It waits for the lease, so that the last leader has had its say, and for the lists, which show that
    /// the API server is up.
    pub(super) fn recall_if_due(&mut self) {
        if self.recall == Recall::Due && self.role != Role::Standby && self.mirror.is_complete() {
            self.recall = Recall::Begun;
            let courier = self.courier.clone();
            self.tasks.spawn(async move { Finished::Recall(courier.archive.recall(&courier.server).await) });
        }
    }
}
