//! The queue tree and the applications in its leaves.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use bayplan_locking::Token;

use super::{Partition, clean_up::idle_deadline};
use crate::{Application, ApplicationId, PlacementError, Queue, QueueKind, QueuePath, Totals};

/// A queue at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueReport {
    /// Its path, which also gives its depth and parent.
    pub path: QueuePath,
    /// Whether it holds queues or applications.
    pub kind: QueueKind,
    /// What is allocated and pending in it and below.
    pub totals: Totals,
    /// How many applications it holds itself.
    pub applications: usize,
}

/// Which queues and applications exist. It reads only their fixed fields, and so takes no lock.
pub(super) struct Tree(BTreeMap<QueuePath, Branch>);

struct Branch {
    queue: Arc<Queue>,
    children: usize,
    applications: BTreeMap<ApplicationId, Arc<Application>>,
}

impl Branch {
    fn new(queue: &Arc<Queue>) -> Self {
        Self { queue: Arc::clone(queue), children: 0, applications: BTreeMap::new() }
    }

    fn is_empty(&self) -> bool {
        self.children == 0 && self.applications.is_empty()
    }
}

impl Tree {
    pub(super) fn new(root: &Arc<Queue>) -> Self {
        Self(BTreeMap::from([(root.path().clone(), Branch::new(root))]))
    }

    fn application(&self, queue: &QueuePath, id: &str) -> Option<&Arc<Application>> {
        self.0.get(queue)?.applications.get(id)
    }

    /// Finds or makes a leaf and its ancestors.
    fn leaf(&mut self, path: &QueuePath) -> Result<&mut Branch, PlacementError> {
        match self.branch(path, QueueKind::Leaf) {
            Ok(branch) if branch.queue.kind() == QueueKind::Leaf => Ok(branch),
            Ok(_) => Err(PlacementError::NotALeaf { queue: path.clone() }),
            Err(leaf) => Err(PlacementError::UnderLeaf { queue: path.clone(), leaf }),
        }
    }

    /// Finds a queue, or makes it of `kind`. Fails, having made nothing, with the leaf that is in the way.
    fn branch(&mut self, path: &QueuePath, kind: QueueKind) -> Result<&mut Branch, QueuePath> {
        let mut parent = None;
        if !self.0.contains_key(path)
            && let Some(above) = path.parent()
        {
            let branch = self.branch(&above, QueueKind::Parent)?;
            if branch.queue.kind() == QueueKind::Leaf {
                return Err(above);
            }
            branch.children += 1;
            parent = Some(Arc::clone(&branch.queue));
        }
        Ok(self.0.entry(path.clone()).or_insert_with(|| Branch::new(&Queue::new(path.clone(), kind, parent))))
    }

    pub(super) fn remove_application(&mut self, application: &Application) {
        if let Some(branch) = self.0.get_mut(application.queue().path()) {
            branch.applications.remove(application.id());
        }
    }

    /// Removes `leaf` if it is empty, then each ancestor but `root` that this empties. Returns those removed.
    pub(super) fn prune(&mut self, leaf: &Arc<Queue>) -> Vec<Arc<Queue>> {
        let mut removed = Vec::new();
        let mut queue = leaf;
        while let Some(parent) = queue.parent()
            && self.0.get(queue.path()).is_some_and(Branch::is_empty)
        {
            self.0.remove(queue.path());
            if let Some(branch) = self.0.get_mut(parent.path()) {
                branch.children -= 1;
            }
            removed.push(Arc::clone(queue));
            queue = parent;
        }
        removed
    }
}

impl Partition {
    /// The application `id` in the leaf queue at `path`; both are made if need be. The handle serves until
    /// [`clean_up`](Self::clean_up) returns it.
    pub fn application(
        &self,
        path: &QueuePath,
        id: &ApplicationId,
        now: SystemTime,
    ) -> Result<Arc<Application>, PlacementError> {
        if let Some(application) = self.find_application(path, id.as_str()) {
            return Ok(application);
        }
        let mut token = Token::root();
        let mut data = self.data.write(&mut token);
        let expires = idle_deadline(now);
        let branch = data.tree.leaf(path)?;
        let application = Application::new(id.clone(), Arc::clone(&branch.queue), now, expires);
        branch.applications.insert(id.clone(), Arc::clone(&application));
        data.timers.set(expires, Arc::clone(&application));
        Ok(application)
    }

    /// The application `id` in the queue at `path`, if there is one.
    pub fn find_application(&self, path: &QueuePath, id: &str) -> Option<Arc<Application>> {
        self.data.read(&mut Token::root()).tree.application(path, id).cloned()
    }

    /// The queue tree, depth first from `root`, with siblings in name order.
    pub fn queue_tree(&self) -> Vec<QueueReport> {
        let queues: Vec<_> = (self.data.read(&mut Token::root()).tree.0.values())
            .map(|branch| (Arc::clone(&branch.queue), branch.applications.len()))
            .collect();
        let report = |(queue, applications): (Arc<Queue>, usize)| QueueReport {
            path: queue.path().clone(),
            kind: queue.kind(),
            totals: queue.totals(),
            applications,
        };
        queues.into_iter().map(report).collect()
    }

    /// Every application, by queue and then id.
    pub fn applications(&self) -> Vec<Arc<Application>> {
        let mut token = Token::root();
        let data = self.data.read(&mut token);
        data.tree.0.values().flat_map(|branch| branch.applications.values().cloned()).collect()
    }
}
