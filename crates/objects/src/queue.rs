//! A queue: one level of the tree that pods are charged to.

use std::{iter, sync::Arc};

use bayplan_locking::{Root, RwLock, Token, rank};
use bayplan_resources::{Amount, Limit};

use crate::{ApplicationState, QueueCounters, QueuePath, QueueSettings, Totals, usage::ChargeChange};

/// Whether a queue is meant for queues or for applications. Pods that run stay where they are charged, so
/// a leaf that is made a parent holds both for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// It holds queues.
    Parent,
    /// It holds applications.
    Leaf,
}

/// Why a queue exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueOrigin {
    /// The configuration has it. It stays while it is empty.
    Configured,
    /// It was made for a pod, and goes with its last application.
    OnDemand,
    /// Nothing calls for it but the pods that are charged to it.
    Leftover,
}

/// Where a queue is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// It takes work.
    Active,
    /// It is closed: it starts nothing, and stays.
    Stopped,
    /// It starts nothing, and goes once it is empty.
    Draining,
    /// It was empty and has left the tree. Its path may be used again, by a new queue.
    Removed,
}

#[derive(Clone, Copy)]
enum QueueEvent {
    Start,
    Stop,
    Drain,
    Emptied,
}

impl QueueState {
    fn after(self, event: QueueEvent) -> Self {
        match (self, event) {
            (Self::Removed, _) | (_, QueueEvent::Emptied) => Self::Removed,
            (_, QueueEvent::Start) => Self::Active,
            (_, QueueEvent::Stop) => Self::Stopped,
            (_, QueueEvent::Drain) => Self::Draining,
        }
    }
}

/// A queue, with the totals of all that lies below it.
#[derive(Debug)]
pub struct Queue {
    path: QueuePath,
    parent: Option<Arc<Self>>,
    data: RwLock<rank::Queue, QueueData>,
}

struct QueueData {
    state: QueueState,
    kind: QueueKind,
    origin: QueueOrigin,
    settings: Arc<QueueSettings>,
    entitled: Limit,
    flavors: Vec<FlavorReport>,
    totals: Totals,
    running: usize,
    counters: QueueCounters,
}

/// A queue at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueReport {
    /// Its path, which also gives its depth and parent.
    pub path: QueuePath,
    /// Its state.
    pub state: QueueState,
    /// Whether it is meant for queues or for applications.
    pub kind: QueueKind,
    /// Why it exists.
    pub origin: QueueOrigin,
    /// Its settings, with what it inherits filled in.
    pub settings: Arc<QueueSettings>,
    /// What it is entitled to now, in the resources in which it has an entitlement. For `root` that is the
    /// partition's usable capacity.
    pub entitled: Limit,
    /// Its use and entitlement in each configured flavor, in the order of the settings.
    pub flavors: Vec<FlavorReport>,
    /// What is allocated and pending in it and below.
    pub totals: Totals,
    /// How many applications it holds itself.
    pub applications: usize,
    /// How many applications in it and below have a pod on a node.
    pub running_applications: usize,
    /// What has come and gone in it and below.
    pub counters: QueueCounters,
}

/// A queue's use and entitlement on the nodes of one flavor. Its guarantee and limit there are in its
/// [settings](QueueSettings::flavors).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlavorReport {
    /// The flavor's name.
    pub name: Arc<str>,
    /// What counts toward the queue's share there.
    pub used: Amount,
    /// Its guarantee there, raised to the part of its weighted share that falls on those nodes. For `root` it is
    /// their usable capacity.
    pub entitled: Limit,
}

impl FlavorReport {
    /// A report on the flavor called `name`.
    pub fn new(name: Arc<str>, used: Amount, entitled: Limit) -> Self {
        Self { name, used, entitled }
    }
}

impl Queue {
    pub(crate) fn new(path: QueuePath, kind: QueueKind, parent: Option<Arc<Self>>) -> Arc<Self> {
        let data = RwLock::new(QueueData {
            state: QueueState::Active,
            kind,
            origin: if parent.is_some() { QueueOrigin::OnDemand } else { QueueOrigin::Configured },
            settings: Arc::default(),
            entitled: Limit::NONE,
            flavors: Vec::new(),
            totals: Totals::default(),
            running: 0,
            counters: QueueCounters::default(),
        });
        Arc::new(Self { path, parent, data })
    }

    /// The full path.
    pub fn path(&self) -> &QueuePath {
        &self.path
    }

    /// The queue above; `root` has none.
    pub fn parent(&self) -> Option<&Arc<Self>> {
        self.parent.as_ref()
    }

    /// The present state.
    pub fn state(&self) -> QueueState {
        self.data.read(&mut Token::root()).state
    }

    /// Its settings.
    pub fn settings(&self) -> Arc<QueueSettings> {
        Arc::clone(&self.data.read(&mut Token::root()).settings)
    }

    /// What is allocated and pending in this queue and below.
    pub fn totals(&self) -> Totals {
        self.data.read(&mut Token::root()).totals.clone()
    }

    /// What it is [entitled](QueueReport::entitled) to now.
    pub fn entitled(&self) -> Limit {
        self.data.read(&mut Token::root()).entitled.clone()
    }

    /// Records what it is [entitled](QueueReport::entitled) to, for readers.
    pub fn set_entitled(&self, entitled: Limit) {
        self.data.write(&mut Token::root()).entitled = entitled;
    }

    /// Records its use and entitlement [by flavor](QueueReport::flavors), for readers.
    pub fn set_flavors(&self, flavors: Vec<FlavorReport>) {
        self.data.write(&mut Token::root()).flavors = flavors;
    }

    /// This queue, then each ancestor up to `root`.
    pub(crate) fn self_and_ancestors(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        iter::successors(Some(self), |queue| queue.parent.as_ref())
    }

    pub(crate) fn report(&self, applications: usize, token: &mut Token<Root>) -> QueueReport {
        let data = self.data.read(token);
        QueueReport {
            path: self.path.clone(),
            state: data.state,
            kind: data.kind,
            origin: data.origin,
            settings: Arc::clone(&data.settings),
            entitled: data.entitled.clone(),
            flavors: data.flavors.clone(),
            totals: data.totals.clone(),
            applications,
            running_applications: data.running,
            counters: data.counters,
        }
    }

    /// Reads the totals and the number of running applications under one lock.
    pub(crate) fn read_usage<T>(&self, read: impl FnOnce(&Totals, usize) -> T) -> T {
        let mut token = Token::root();
        let data = self.data.read(&mut token);
        read(&data.totals, data.running)
    }

    /// Replaces a pod's charge at every level, locking one queue at a time.
    pub(crate) fn replace_charge(
        self: &Arc<Self>,
        change: ChargeChange<'_>,
        token: &mut Token<rank::Application>,
    ) {
        for queue in self.self_and_ancestors() {
            let mut data = queue.data.write(token);
            data.totals.replace(change.old, change.new);
            data.running = data.running.saturating_add_signed(change.running);
            data.counters.count(change);
        }
    }

    pub(crate) fn count_end(self: &Arc<Self>, state: ApplicationState) {
        for queue in self.self_and_ancestors() {
            queue.data.write(&mut Token::root()).counters.count_end(state);
        }
    }

    pub(crate) fn define(
        &self,
        kind: QueueKind,
        origin: QueueOrigin,
        settings: Arc<QueueSettings>,
        token: &mut Token<Root>,
    ) {
        let event = match origin {
            QueueOrigin::Leftover => QueueEvent::Drain,
            _ if settings.is_closed => QueueEvent::Stop,
            _ => QueueEvent::Start,
        };
        let mut data = self.data.write(token);
        (data.state, data.kind, data.origin, data.settings) =
            (data.state.after(event), kind, origin, settings);
    }

    pub(crate) fn mark_removed(&self, token: &mut Token<Root>) {
        let mut data = self.data.write(token);
        data.state = data.state.after(QueueEvent::Emptied);
    }
}
