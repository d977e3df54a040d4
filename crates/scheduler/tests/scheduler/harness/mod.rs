//! A scheduler with a fake API server and a fake clock.
//!
//! A test builds a [`TestCluster`], changes its objects, lets the scheduler run, and looks at what happened.

mod binds;
mod clock;
mod evictions;
mod inspect;
mod objects;
mod output;
mod pod;
mod scenario;
mod server;
mod settings;
mod transcript;

use std::time::{Duration, SystemTime};

use bayplan_framework::profile::Registry;
use bayplan_framework::testing::node;
use bayplan_scheduler::{Binding, Channel, Event, Reconfiguration, Scheduler, Settings};

use binds::Plugins;
use output::Output;
use server::ApiServer;
use transcript::Transcript;

pub(crate) use pod::TestPod;
pub(crate) use scenario::{NODE_CAPACITY, Scenario, for_seeds, seeds};
pub(crate) use settings::{MODELS, partition, profile, queues, queues_with_flavors, rule, settings};

/// How long a test waits for another thread, in real time. Only a hang takes this long, even on a busy machine.
pub(crate) const HANG_TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) struct TestCluster {
    pub(crate) scheduler: Box<Scheduler>,
    pub(crate) server: ApiServer,
    pub(crate) output: Output,
    pub(crate) now: SystemTime,
    /// When the scheduler wants its next step.
    pub(crate) deadline: Option<SystemTime>,
    /// The events for the next step.
    pub(crate) inbox: Vec<Event>,
    /// The binds that have not been answered yet.
    pub(crate) bindings: Vec<Binding>,
    settings: Settings,
    plugins: Plugins,
    transcript: Transcript,
}

impl Default for TestCluster {
    fn default() -> Self {
        Self::new(settings(profile()))
    }
}

impl TestCluster {
    pub(crate) fn new(settings: Settings) -> Self {
        Self::with_registry(bayplan_plugins::registry(), settings)
    }

    pub(crate) fn with_registry(registry: Registry, settings: Settings) -> Self {
        Self::start(Plugins::new(registry), settings, ApiServer::default(), SystemTime::UNIX_EPOCH)
    }

    fn start(plugins: Plugins, settings: Settings, server: ApiServer, now: SystemTime) -> Self {
        Self {
            scheduler: Box::new(Scheduler::new(plugins.registry(), Plugins::with_binder(&settings)).unwrap()),
            inbox: server.list().chain(Channel::ALL.map(Event::Synced)).collect(),
            server,
            output: Output::default(),
            now,
            deadline: None,
            bindings: Vec::new(),
            settings,
            plugins,
            transcript: Transcript::default(),
        }
    }

    /// Adds a node called `n`.
    pub(crate) fn with_node(mut self, capacity: &str) -> Self {
        self.node(node("n", capacity));
        self
    }

    /// Adds nodes called `n0`, `n1` and so on.
    pub(crate) fn with_nodes(mut self, count: usize, capacity: &str) -> Self {
        self.add_nodes(count, capacity);
        self
    }

    /// Leaves each bind in `bindings`, for the test to answer.
    pub(crate) fn holding_binds(mut self) -> Self {
        self.server.holds_binds = true;
        self
    }

    /// Leaves each evicted pod as it is, for the test to delete.
    pub(crate) fn holding_evictions(mut self) -> Self {
        self.server.holds_evictions = true;
        self
    }

    /// A copy of the cluster, with a new scheduler that knows only what the API server has stored.
    pub(crate) fn restarted(&self) -> Self {
        Self::start(self.plugins.clone(), self.settings.clone(), self.server.clone(), self.now)
    }

    pub(crate) fn restart(&mut self) -> &mut Self {
        *self = self.restarted();
        self
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn reload(&mut self, settings: Settings) -> &mut Self {
        let reload = Reconfiguration::new(self.plugins.registry(), Plugins::with_binder(&settings)).unwrap();
        self.settings = settings;
        self.send(Event::Reconfigure(reload))
    }

    pub(crate) fn edit_settings(&mut self, edit: impl FnOnce(&mut Settings)) -> &mut Self {
        let mut settings = self.settings.clone();
        edit(&mut settings);
        self.reload(settings)
    }

    /// Sends the scheduler an event, which the API server does not store.
    pub(crate) fn send(&mut self, event: Event) -> &mut Self {
        self.inbox.push(event);
        self
    }
}
