//! The placeholder pods that another scheduler has left on nodes. They are evicted, and their gang takes the room.

use std::collections::BTreeSet;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};

use crate::ledger::AppId;
use crate::pacing::Chore;
use crate::work::Work;
use crate::{EvictionCause, Scheduler, Submission};

#[derive(Debug, Default)]
pub(crate) struct Placeholders {
    on_nodes: BTreeSet<Uid>,
    pub(crate) release: Chore,
}

impl Placeholders {
    pub(crate) fn note(&mut self, submission: &Submission, now: SystemTime) {
        if submission.is_placeholder {
            self.on_nodes.insert(submission.pod.uid.clone());
            self.doubt(now);
        }
    }

    pub(crate) fn forget(&mut self, pod: &Uid) {
        self.on_nodes.remove(pod);
    }

    /// Notes that some that were left alone may now have to go.
    pub(crate) fn doubt(&mut self, now: SystemTime) {
        if !self.on_nodes.is_empty() {
            self.release.ask(now);
        }
    }
}

impl Scheduler {
    pub(crate) fn release_placeholders(&mut self) {
        if !self.placeholders.release.begin(self.now, self.settings.initial_backoff) {
            return;
        }
        let is_ours = |uid: &&Uid| {
            let pod = self.submission_of(uid).map(|own| &own.pod);
            pod.is_some_and(|pod| self.profile_for(&pod.shape.scheduler_name).is_some())
        };
        let message =
            Name::from("Released, because this scheduler holds a gang's room without placeholder pods");
        for uid in self.placeholders.on_nodes.iter().filter(is_ours).cloned().collect::<Vec<_>>() {
            self.evict(&uid, None, EvictionCause::Placeholder, message.clone());
        }
    }

    /// Whether placeholders of the work's own application are on nodes.
    pub(crate) fn has_placeholders(&self, work: &Work) -> bool {
        let application = self.pending[work.head].entry.application();
        work.gang.is_some() && application.is_some_and(|own| self.has_placeholders_of(own))
    }

    pub(super) fn has_placeholders_of(&self, application: AppId) -> bool {
        let mut entries = self.placeholders.on_nodes.iter().filter_map(|uid| self.entry_of(uid));
        entries.any(|entry| entry.application() == Some(application))
    }
}
