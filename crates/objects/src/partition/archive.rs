//! The applications that have finished or were rejected.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_locking::Token;

use super::Partition;
use crate::{Application, ApplicationId, ApplicationState, User};

/// How long an application that has finished is remembered.
const RETENTION: Duration = Duration::from_hours(72);
/// Beyond so many, the oldest expire early.
const MOST_KEPT: usize = 10_000;

#[derive(Default)]
pub(super) struct Archive {
    /// With the time at which each expires, the oldest first.
    kept: VecDeque<(SystemTime, Arc<Application>)>,
    rejected: BTreeSet<ApplicationId>,
}

impl Archive {
    pub(super) fn keep(&mut self, application: Arc<Application>, now: SystemTime) {
        self.kept.push_back((now.checked_add(RETENTION).unwrap_or(now), application));
    }

    pub(super) fn next_expiry(&self) -> Option<SystemTime> {
        self.kept.front().map(|(expires, _)| *expires)
    }

    fn pop_expired(&mut self, now: SystemTime) -> Option<Arc<Application>> {
        let is_full = self.kept.len() > MOST_KEPT;
        let (_, application) = self.kept.pop_front_if(|(expires, _)| is_full || *expires <= now)?;
        if application.queue().parent().is_none() {
            self.rejected.remove(application.id());
        }
        Some(application)
    }
}

impl Partition {
    /// Records that no queue would take the application `id`. Returns false if that was already on record.
    pub fn reject_application(
        &self,
        id: &ApplicationId,
        user: &Arc<User>,
        cause: &str,
        now: SystemTime,
    ) -> bool {
        if !self.data.write(&mut Token::root()).archive.rejected.insert(id.clone()) {
            return false;
        }
        let application = Application::new(id.clone(), Arc::clone(&self.root), Arc::clone(user), now, now);
        application.reject(cause.to_owned(), now);
        self.data.write(&mut Token::root()).archive.keep(application, now);
        self.expire_archive(now);
        self.root.count_end(ApplicationState::Rejected);
        true
    }

    /// The applications that completed, failed or were rejected in the last 72 hours, the oldest first.
    /// At most 10,000 are kept.
    pub fn finished_applications(&self) -> Vec<Arc<Application>> {
        self.data
            .read(&mut Token::root())
            .archive
            .kept
            .iter()
            .map(|(_, application)| Arc::clone(application))
            .collect()
    }

    pub(super) fn expire_archive(&self, now: SystemTime) {
        let token = &mut Token::root();
        loop {
            let Some(application) = self.data.write(token).archive.pop_expired(now) else { return };
            application.forget(now, token);
        }
    }
}
