//! What the clerk does because of the loop's settings, and when they change.

use bayplan_scheduler::{Channel, Event, Reconfiguration};

use super::{Clerk, Job, Role};
use crate::Duties;
use crate::clock::Now;

/// How far the reading of the fairness history has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recall {
    /// Fairness over time is off.
    Unneeded,
    /// Decisions wait for it.
    Due,
    /// It is read again only if fairness is turned off and on: a process that loses the lease ends.
    Begun,
}

impl Clerk {
    /// Every watch has started afresh, and those from `index` on have given way to one for each of `channels`.
    /// This goes before the [reload](Self::reload) that asks for it, so that the new plugins never decide on
    /// what was read for the old.
    pub fn replace_watches(&mut self, index: usize, channels: impl IntoIterator<Item = Channel>) {
        tracing::info!("reading the cluster again, because the plugins need other parts of it");
        self.mirror.replace_from(index, channels, &mut self.for_loop);
    }

    /// Takes new settings.
    pub fn reload(&mut self, now: Now, reconfiguration: Reconfiguration, duties: &Duties) {
        self.take_on(now, duties);
        self.for_loop.push(Event::Reconfigure(reconfiguration));
        self.heed_brake();
    }

    /// Whoever turns evictions off wants no more of a plan that is under way either. Nor is a plan worth
    /// anything while another scheduler decides.
    pub(super) fn heed_brake(&mut self) {
        let cause = if !self.may_evict {
            "evictions have been turned off"
        } else if self.conflicts.stands_by_until().is_some() {
            "another scheduler is binding these pods"
        } else {
            return;
        };
        let unsent = self.outbox.take_evictions().map(|eviction| eviction.victim.uid.clone());
        self.for_loop.extend(unsent.map(|victim| Event::eviction_failed(victim, cause.to_owned())));
    }

    pub(super) fn take_on(&mut self, now: Now, duties: &Duties) {
        self.may_evict = duties.may_evict;
        self.conflicts.configure(duties);
        let replaces_volcano = duties.replaces_volcano() && self.role != Role::Shadow;
        self.outbox.chores.publish_usage(now.instant, replaces_volcano);
        self.outbox.chores.remove_gates_for(now.instant, if replaces_volcano { &duties.names } else { &[] });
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
    pub(super) fn recall_if_due(&mut self) -> Option<Job> {
        (self.recall == Recall::Due && self.mirror.is_complete()).then(|| {
            self.recall = Recall::Begun;
            Job::Recall
        })
    }
}
