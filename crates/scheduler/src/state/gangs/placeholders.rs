//! The placeholder pods that another scheduler has left on nodes. They are evicted, and their gang takes the room.

use std::collections::BTreeSet;
use std::time::SystemTime;

use bayplan_framework::model::Uid;

use crate::api::Submission;
use crate::state::State;
use crate::state::ledger::AppId;
use crate::state::pacing::PeriodicTask;
use crate::state::work::Work;

/// The placeholders on nodes, and when to evict them.
#[derive(Debug, Default)]
pub(crate) struct Placeholders {
    on_nodes: BTreeSet<Uid>,
    release: PeriodicTask,
}

impl Placeholders {
    /// Remembers a bound pod, if it is a placeholder.
    pub(crate) fn note(&mut self, submission: &Submission, now: SystemTime) {
        if submission.is_placeholder {
            self.on_nodes.insert(submission.pod.uid.clone());
            self.request_release(now);
        }
    }

    pub(in crate::state) fn forget(&mut self, pod: &Uid) {
        self.on_nodes.remove(pod);
    }

    /// Notes that placeholders that were left alone may have to be evicted now.
    pub(in crate::state) fn request_release(&mut self, now: SystemTime) {
        if !self.on_nodes.is_empty() {
            self.release.request(now);
        }
    }
}

impl State {
    /// Whether placeholders of the work's own application are on nodes.
    pub(crate) fn has_placeholders(&self, work: &Work) -> bool {
        let application = self.pods.pending[work.head].entry.application();
        work.gang.is_some() && application.is_some_and(|application| self.has_placeholders_of(application))
    }

    pub(super) fn has_placeholders_of(&self, application: AppId) -> bool {
        let mut entries = self.gangs.placeholders.on_nodes.iter().filter_map(|uid| self.entry_of(uid));
        entries.any(|entry| entry.application() == Some(application))
    }

    pub(crate) fn next_placeholder_release(&self) -> Option<SystemTime> {
        self.gangs.placeholders.release.due()
    }

    /// The placeholders of the loop's own profiles, if their release is due.
    pub(crate) fn take_due_placeholders(&mut self) -> Vec<Uid> {
        if !self.gangs.placeholders.release.begin(self.now, self.settings.initial_backoff) {
            return Vec::new();
        }
        let is_ours = |uid: &&Uid| {
            self.submission_of(uid)
                .is_some_and(|placeholder| self.profile_for(&placeholder.pod.shape.scheduler_name).is_some())
        };
        self.gangs.placeholders.on_nodes.iter().filter(is_ours).cloned().collect()
    }
}
