//! How the API server answers binds.

use bayplan_framework::model::Name;
use bayplan_framework::plugin::{Assignment, Bind, BindError, Bound, Extensions, Plugin};
use bayplan_framework::profile::{NoArguments, Registry};
use bayplan_scheduler::{Binding, Booking, Charge, Settings};
use crossbeam_channel::{Receiver, Sender, unbounded};
use futures::executor::block_on;

use super::transcript::Entry;
use super::{TestCluster, TestPod};

/// The last Bind plugin of every profile. It passes the node and the annotations to the fake API server.
struct TestBinder(Sender<Assignment>);

impl Plugin for TestBinder {
    const NAME: &'static str = "TestBinder";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.bind();
    }
}

impl Bind for TestBinder {
    async fn bind(&self, assignment: &Assignment, (): &()) -> Result<Bound, BindError> {
        self.0.send(assignment.clone()).unwrap();
        Ok(Bound::Yes)
    }
}

/// A test's plugins, and [`TestBinder`].
#[derive(Clone)]
pub(super) struct Plugins {
    registry: Registry,
    assignments: Receiver<Assignment>,
}

impl Plugins {
    pub(super) fn new(mut registry: Registry) -> Self {
        let (sender, assignments) = unbounded();
        registry.register_with(move |_: NoArguments, _| Ok(TestBinder(sender.clone())));
        Self { registry, assignments }
    }

    pub(super) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(super) fn with_binder(settings: &Settings) -> Settings {
        let mut settings = settings.clone();
        settings.profiles =
            settings.profiles.into_iter().map(|profile| profile.enable(TestBinder::NAME, 1)).collect();
        settings
    }
}

impl TestCluster {
    /// Runs a binding's plugins and stores the bind, unless the pod is gone, terminating, bound or unbindable.
    pub(crate) fn accept(&mut self, binding: Binding) {
        let name = binding.pod().name.clone();
        if !self.is_bindable(&name) {
            self.record(&name, Entry::BindRefused);
            return self.refuse(binding);
        }
        self.send(block_on(binding.run()));
        // There is none after PreBind, or if another binder came first.
        if let Ok(Assignment { node, annotations, .. }) = self.plugins.assignments.try_recv() {
            let partition = annotations.get(Charge::PARTITION_KEY).map_or("default", Name::as_str);
            let queue = annotations.get(Charge::QUEUE_KEY).unwrap();
            let mut pod = self.stored_pod(&name).charged(partition, queue);
            pod.submission.bookings = annotations.get(Booking::MARK_KEY).cloned();
            self.store_bind(pod, &node);
        }
    }

    pub(crate) fn refuse(&mut self, binding: Binding) {
        self.server.refused_binds += 1;
        self.send(binding.finish(Err(BindError::Refused("no".into()))));
    }

    /// Stores a bind that an extender or a test's plugin has made in place of [`TestBinder`].
    pub(super) fn store_external_bind(&mut self, name: &str, node: &str) {
        if !self.server.holds_binds && self.is_bindable(name) {
            self.store_bind(self.stored_pod(name), node);
        }
    }

    fn is_bindable(&self, name: &str) -> bool {
        let pod = self.server.pods.get(name).map(|submission| &submission.pod);
        pod.is_some_and(|pod| pod.node.is_none() && !pod.is_terminating())
            && !self.server.unbindable.contains(name)
    }

    fn store_bind(&mut self, pod: TestPod, node: &str) {
        let name = pod.submission.pod.name.clone();
        self.record(&name, Entry::BindStored);
        self.server.starts.insert(name, self.second());
        self.pod(pod.on(node).started(self.now));
    }
}
