//! What the coordinator does because of the loop's settings, and when they change.

use bayplan_scheduler::{Channel, Event, Reconfiguration};

use super::{Coordinator, Job, Role};
use crate::Duties;
use crate::clock::Now;

/// How far the reading of the fairness history has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoadHistory {
    /// Fairness over time is off.
    Unneeded,
    /// Decisions wait for it.
    Due,
    /// It is read again only if fairness is turned off and on: a process that loses the lease ends.
    Begun,
}

impl Coordinator {
    /// Every watch has started afresh, and those from `index` on have given way to one for each of `channels`.
    /// This goes before the [reload](Self::reload) that asks for it, so that the new plugins never decide on
    /// what was read for the old.
    pub fn replace_watches(&mut self, index: usize, channels: impl IntoIterator<Item = Channel>) {
        tracing::info!("reading the cluster again, because the plugins need other parts of it");
        self.mirror.replace_from(index, channels, &mut self.for_loop);
    }

    /// Takes new settings.
    pub fn reload(&mut self, now: Now, reconfiguration: Reconfiguration, duties: &Duties) {
        self.apply_duties(now, duties);
        self.for_loop.push(Event::Reconfigure(reconfiguration));
        self.apply_brake(now);
    }

    /// Cancels the evictions that have not been sent, if evictions are off or another scheduler is deciding.
    pub(super) fn apply_brake(&mut self, now: Now) {
        let cause = if !self.may_evict {
            "evictions have been turned off"
        } else if self.conflicts.stands_by_until().is_some() {
            "another scheduler is binding these pods"
        } else {
            return;
        };
        let unsent = self.outbox.take_evictions(now.instant).into_iter();
        self.for_loop.extend(unsent.map(|victim| Event::eviction_failed(victim, cause.to_owned())));
    }

    pub(super) fn apply_duties(&mut self, now: Now, duties: &Duties) {
        self.may_evict = duties.may_evict;
        self.conflicts.configure(duties);
        if let Some(candidates) = &mut self.marker_candidates {
            candidates.answer_to(&duties.names);
        }
        self.outbox.job_repairs.answer_to(&duties.names);
        let replaces_volcano = duties.replaces_volcano() && self.role != Role::Shadow;
        self.outbox.background.publish_usage(now.instant, replaces_volcano);
        self.outbox
            .background
            .remove_gates_for(now.instant, if replaces_volcano { &duties.names } else { &[] });
        match (self.history_load, duties.keeps_history) {
            (LoadHistory::Unneeded, true) => {
                self.history_load = LoadHistory::Due;
                self.mirror.await_history(&mut self.for_loop);
            }
            (LoadHistory::Due, false) => {
                self.history_load = LoadHistory::Unneeded;
                self.mirror.history_loaded(None, &mut self.for_loop);
            }
            (LoadHistory::Begun, false) => self.history_load = LoadHistory::Unneeded,
            _ => {}
        }
    }

    /// Loading waits for the lease, so that the last leader has finished storing, and for the lists, which show
    /// that the API server is up.
    pub(super) fn load_history_if_due(&mut self) -> Option<Job> {
        (self.history_load == LoadHistory::Due && self.mirror.is_complete()).then(|| {
            self.history_load = LoadHistory::Begun;
            Job::LoadHistory
        })
    }
}
