//! A real loop and the shim's step functions, on one node and a clock that moves only when it is told to.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::plugin::Needs;
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::{Channel, Reconfiguration, Scheduler, Settings};
use bayplan_shim::Duties;
use bayplan_shim::steps::{Command, Coordinator, Now, Role, Status, WatchEvent};
use futures::FutureExt;
use serde_json::{Value, json};

use super::server::{FINALIZER, Fault, Server, Store};

const PODS: usize = 0;
const NODES: usize = 1;

pub(super) struct Cluster {
    pub(super) server: Server,
    cores: usize,
    now: Now,
    converter: Converter,
    scheduler: Scheduler,
    coordinator: Coordinator,
}

fn registry() -> Registry {
    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    registry
}

fn start(now: Now, role: Role, settings: Settings) -> (Scheduler, Coordinator) {
    let duties = Duties::new(&settings, &Needs::default());
    let coordinator = Coordinator::new(now, role, &duties, [Channel::Pods, Channel::Nodes], String::new());
    (Scheduler::new(&registry(), settings).unwrap(), coordinator)
}

impl Cluster {
    /// The node has a core for each of `pods`.
    pub(super) fn new(pods: impl IntoIterator<Item = Value>) -> Self {
        let server = Server::default();
        for pod in pods {
            server.with(|store| store.put(pod));
        }
        let cores = server.with(|store| store.pods.len());
        let now = Now { instant: Instant::now(), wall: SystemTime::now() };
        let (scheduler, coordinator) = start(now, Role::Leader, Settings::default());
        let converter = Converter::new(scheduler.needs());
        let mut cluster = Self { server, cores, now, converter, scheduler, coordinator };
        cluster.list();
        cluster
    }

    /// Another process takes over, which knows only what the server stores.
    pub(super) fn restart(&mut self, role: Role) {
        (self.scheduler, self.coordinator) = start(self.now, role, Settings::default());
        self.list();
    }

    pub(super) fn reload(&mut self, settings: Settings) {
        let duties = Duties::new(&settings, self.scheduler.needs());
        self.coordinator.reload(self.now, Reconfiguration::new(&registry(), settings).unwrap(), &duties);
    }

    pub(super) fn misbehave(
        &self,
        script: impl FnMut(&str, &mut Store) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.server.with(|store| store.script = Some(Box::new(script)));
    }

    /// Creates a pod of high priority that needs the whole node.
    pub(super) fn submit_preemptor(&self) {
        let containers = json!([{"resources": {"requests": {"cpu": self.cores}}}]);
        let spec = json!({"schedulerName": "bayplan", "priority": 100, "containers": containers});
        let metadata = json!({"namespace": "team", "name": "urgent", "uid": "urgent"});
        self.server.with(|store| store.put(json!({"metadata": metadata, "spec": spec})));
    }

    /// Has every pod evicted, as far as that goes with no time passing, and returns the writes.
    pub(super) fn preempt(&mut self) -> String {
        self.submit_preemptor();
        self.wait(0)
    }

    /// The preemptor is gone, so that no eviction is tried again.
    pub(super) fn withdraw_preemptor(&self) {
        self.server.with(|store| store.set_phase("urgent", "Failed"));
    }

    /// Lets time pass, and returns the writes since the last call.
    pub(super) fn wait(&mut self, seconds: u32) -> String {
        while self.turn() {}
        for _ in 0..seconds {
            self.now.instant += Duration::from_secs(1);
            self.now.wall += Duration::from_secs(1);
            while self.turn() {}
        }
        self.server.with(|store| std::mem::take(&mut store.writes)).join(", ")
    }

    /// Passes on the watch's news, steps the loop, and runs the tasks that may start together. Returns whether
    /// anything happened.
    pub(super) fn turn(&mut self) -> bool {
        for pod in self.server.with(|store| std::mem::take(&mut store.changes)) {
            self.see(pod);
        }
        let (events, mut actions) = (std::mem::take(self.coordinator.events(self.now)), Vec::new());
        let has_news = !events.is_empty();
        self.scheduler.step(self.now.wall, events, &mut actions);
        self.coordinator.act(self.now, actions);
        let commands: Vec<_> = std::iter::from_fn(|| self.coordinator.poll(self.now)).collect();
        let has_commands = !commands.is_empty();
        for command in commands {
            if let Command::Run(task) = command {
                self.coordinator.finish(self.now, task.run(&self.server).now_or_never().unwrap());
            }
        }
        has_news || has_commands
    }

    pub(super) fn pod(&self, name: &str) -> Value {
        self.server.with(|store| store.pods[name].clone())
    }

    /// Whether the Job controller would count the pod's end.
    pub(super) fn is_tracked(&self, name: &str) -> bool {
        self.pod(name)["metadata"]["finalizers"].as_array().unwrap().contains(&FINALIZER.into())
    }

    fn list(&mut self) {
        let status = json!({
            "allocatable": {"cpu": self.cores, "pods": 100}, "conditions": [{"type": "Ready", "status": "True"}],
        });
        let node: wire::Node =
            serde_json::from_value(json!({"metadata": {"name": "node"}, "status": status})).unwrap();
        self.coordinator.see(
            self.now,
            NODES,
            WatchEvent::Object(self.converter.convert(&node, None).event),
            None,
        );
        let pods = self.server.with(|store| {
            store.changes.clear();
            store.pods.clone()
        });
        for pod in pods.into_values() {
            self.see(pod);
        }
        for index in [PODS, NODES] {
            self.coordinator.see(self.now, index, WatchEvent::Listed, None);
        }
    }

    fn see(&mut self, pod: Value) {
        let pod: wire::Pod = serde_json::from_value(pod).unwrap();
        let event = WatchEvent::Object(self.converter.convert(&pod, None).event);
        self.coordinator.see(self.now, PODS, event, Status::of_pod(&pod));
    }
}
