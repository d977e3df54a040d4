//! Which users and groups are tracked in which queues.

use std::{
    collections::{HashMap, hash_map::Entry},
    iter,
    sync::Arc,
};

use bayplan_locking::Token;

use super::Partition;
use crate::{Application, Principal, QueuePath, TrackerReport, quota::charged_group, tracker::Tracker};

/// Each tracker, with the number of applications that are charged to it.
#[derive(Default)]
pub(super) struct Trackers(HashMap<(Principal, QueuePath), (Arc<Tracker>, usize)>);

impl Trackers {
    fn acquire(&mut self, key: (Principal, QueuePath)) -> Arc<Tracker> {
        let (tracker, applications) = (self.0.entry(key))
            .or_insert_with_key(|(principal, queue)| (Tracker::new(principal.clone(), queue.clone()), 0));
        *applications += 1;
        Arc::clone(tracker)
    }

    fn release(&mut self, tracker: &Tracker) {
        if let Entry::Occupied(mut entry) = self.0.entry((tracker.principal.clone(), tracker.queue.clone())) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
    }
}

impl Partition {
    /// What each user and group has at each level, by user or group and then queue.
    pub fn trackers(&self) -> Vec<TrackerReport> {
        let mut trackers: Vec<_> = self
            .data
            .read(&mut Token::root())
            .trackers
            .0
            .values()
            .map(|(tracker, _)| Arc::clone(tracker))
            .collect();
        trackers.sort_by(|a, b| (&a.principal, &a.queue).cmp(&(&b.principal, &b.queue)));
        trackers.iter().map(|tracker| tracker.report()).collect()
    }

    /// Charges every application to the group that the queues' present limits call for.
    pub fn update_groups(&self) {
        for application in self.applications() {
            self.update_group(&application);
        }
    }

    pub(super) fn update_group(&self, application: &Application) {
        if charged_group(application.user(), application.queue()) != application.group() {
            self.track(application);
        }
    }

    pub(super) fn track(&self, application: &Application) {
        let group = charged_group(application.user(), application.queue()).map(Principal::Group);
        let principals = iter::once(Principal::User(application.user().name.clone())).chain(group);
        let keys = principals.flat_map(|principal| {
            application
                .queue()
                .self_and_ancestors()
                .map(move |queue| (principal.clone(), queue.path().clone()))
        });
        let trackers = {
            let mut token = Token::root();
            let mut data = self.data.write(&mut token);
            keys.map(|key| data.trackers.acquire(key)).collect()
        };
        self.replace_trackers(application, trackers);
    }

    pub(super) fn replace_trackers(&self, application: &Application, trackers: Vec<Arc<Tracker>>) {
        let token = &mut Token::root();
        let former = application.replace_trackers(trackers, token);
        let mut data = self.data.write(token);
        for tracker in &former {
            data.trackers.release(tracker);
        }
    }
}
