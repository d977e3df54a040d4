//! The queue tree and the applications in it.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use bayplan_locking::Token;

use super::{Partition, clean_up::idle_deadline};
use crate::{
    Application, ApplicationId, Queue, QueueKind, QueueOrigin, QueuePath, QueueReport, QueueSettings, User,
};

/// Which queues and applications exist. It reads only their fixed fields, and so takes no lock.
pub(super) struct Tree(BTreeMap<QueuePath, QueueEntry>);

struct QueueEntry {
    queue: Arc<Queue>,
    is_configured: bool,
    children: usize,
    applications: BTreeMap<ApplicationId, Arc<Application>>,
}

impl QueueEntry {
    fn new(queue: Arc<Queue>) -> Self {
        Self { queue, is_configured: false, children: 0, applications: BTreeMap::new() }
    }

    fn is_unused(&self) -> bool {
        !self.is_configured && self.children == 0 && self.applications.is_empty()
    }
}

impl Tree {
    pub(super) fn new(root: &Arc<Queue>) -> Self {
        Self(BTreeMap::from([(root.path().clone(), QueueEntry::new(Arc::clone(root)))]))
    }

    pub(super) fn has_only_empty_root(&self) -> bool {
        self.0.values().all(|entry| entry.children == 0 && entry.applications.is_empty())
    }

    /// Finds a queue, or makes it of `kind`, with its ancestors.
    fn find_or_add(&mut self, path: &QueuePath, kind: QueueKind) -> &mut QueueEntry {
        let parent = (!self.0.contains_key(path)).then(|| path.parent()).flatten().map(|above| {
            let entry = self.find_or_add(&above, QueueKind::Parent);
            entry.children += 1;
            Arc::clone(&entry.queue)
        });
        self.0.entry(path.clone()).or_insert_with(|| QueueEntry::new(Queue::new(path.clone(), kind, parent)))
    }

    pub(super) fn remove_application(&mut self, application: &Arc<Application>) {
        if let Some(entry) = self.0.get_mut(application.queue().path())
            && entry.applications.get(application.id()).is_some_and(|listed| Arc::ptr_eq(listed, application))
        {
            entry.applications.remove(application.id());
        }
    }

    /// Removes `leaf` if it is unused, then each ancestor but `root` that this leaves so. Returns those removed.
    pub(super) fn prune(&mut self, leaf: &Arc<Queue>) -> Vec<Arc<Queue>> {
        let mut removed = Vec::new();
        let mut queue = leaf;
        while let Some(parent) = queue.parent()
            && self
                .0
                .get(queue.path())
                .is_some_and(|entry| Arc::ptr_eq(&entry.queue, queue) && entry.is_unused())
        {
            self.0.remove(queue.path());
            if let Some(entry) = self.0.get_mut(parent.path()) {
                entry.children -= 1;
            }
            removed.push(Arc::clone(queue));
            queue = parent;
        }
        removed
    }
}

impl Partition {
    /// Makes the queue at `path`, with any ancestors that it lacks, or changes it in place. If a user or group
    /// limit has changed, call [`update_groups`](Self::update_groups) once all queues are defined.
    ///
    /// Unless it is configured it goes with its last application, so give it one or [retire](Self::retire_queue) it.
    pub fn define_queue(
        &self,
        path: &QueuePath,
        kind: QueueKind,
        origin: QueueOrigin,
        settings: Arc<QueueSettings>,
    ) -> Arc<Queue> {
        let token = &mut Token::root();
        let queue = {
            let mut data = self.data.write(token);
            let entry = data.tree.find_or_add(path, kind);
            entry.is_configured = origin == QueueOrigin::Configured;
            Arc::clone(&entry.queue)
        };
        queue.define(kind, origin, settings, token);
        queue
    }

    /// Removes `queue` now if it is neither configured nor in use, and then its ancestors likewise.
    pub fn retire_queue(&self, queue: &Arc<Queue>) {
        let token = &mut Token::root();
        let removed = self.data.write(token).tree.prune(queue);
        for queue in removed {
            queue.mark_removed(token);
        }
    }

    /// The application `id` in the queue at `path`; both are made if need be, the application for `user`. The
    /// handle serves until [`clean_up`](Self::clean_up) returns it. An empty application that is
    /// failing, or is another user's, finishes at once and leaves its id to a new one.
    pub fn application(
        &self,
        path: &QueuePath,
        id: &ApplicationId,
        user: &Arc<User>,
        now: SystemTime,
    ) -> Arc<Application> {
        let former = match self.find_application(path, id.as_str()) {
            Some(known) if !known.is_replaced_for(user) => {
                // Its queue may have been given other limits while it was empty.
                self.update_group(&known);
                return known;
            }
            former => former,
        };
        let application = {
            let mut token = Token::root();
            let mut data = self.data.write(&mut token);
            let (entry, expires) = (data.tree.find_or_add(path, QueueKind::Leaf), idle_deadline(now));
            let application =
                Application::new(id.clone(), Arc::clone(&entry.queue), Arc::clone(user), now, expires);
            entry.applications.insert(id.clone(), Arc::clone(&application));
            data.timers.set(expires, Arc::clone(&application));
            application
        };
        self.track(&application);
        if let Some(former) = former {
            former.finish(now, &mut Token::root());
            former.queue().count_end(former.state());
            self.move_to_archive(&former, now);
        }
        application
    }

    /// The application `id` in the queue at `path`, if there is one.
    pub(crate) fn find_application(&self, path: &QueuePath, id: &str) -> Option<Arc<Application>> {
        self.data.read(&mut Token::root()).tree.0.get(path)?.applications.get(id).cloned()
    }

    /// The queue tree, depth first from `root`, with siblings in name order.
    pub fn queue_tree(&self) -> Vec<QueueReport> {
        let token = &mut Token::root();
        let queues: Vec<_> = (self.data.read(token).tree.0.values())
            .map(|entry| (Arc::clone(&entry.queue), entry.applications.len()))
            .collect();
        queues.into_iter().map(|(queue, applications)| queue.report(applications, token)).collect()
    }

    /// Every application that is in a queue, by queue and then id.
    pub fn applications(&self) -> Vec<Arc<Application>> {
        let mut token = Token::root();
        let data = self.data.read(&mut token);
        data.tree.0.values().flat_map(|entry| entry.applications.values().cloned()).collect()
    }
}
