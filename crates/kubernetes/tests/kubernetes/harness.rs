//! A loop with its plugins, joined to the model server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use bayplan_config::{Config, Source};
use bayplan_framework::engine::Path;
use bayplan_framework::model::Name;
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::wire::{self, Resource};
use bayplan_kubernetes::{Converter, register};
use bayplan_scheduler::{Action, Channel, Event, Scheduler};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::server::Server;

pub(super) struct Harness {
    pub(super) server: Arc<Server>,
    pub(super) scheduler: Scheduler,
    pub(super) now: SystemTime,
    pub(super) evicted: Vec<String>,
    /// Every reason that a pod has been given, in order.
    pub(super) said: BTreeMap<String, Vec<String>>,
    /// The node that each pod was last reported with.
    pub(super) nominated: BTreeMap<String, Option<Name>>,
    settings: (String, Path),
    converter: Converter,
    tasks: Vec<BoxFuture<'static, Event>>,
    events: Vec<Event>,
}

fn scheduler(server: &Arc<Server>, (config, path): &(String, Path)) -> Scheduler {
    let mut registry = bayplan_plugins::registry();
    register(&mut registry, Arc::clone(server) as _);
    let mut settings =
        Config::from_sources(&[Source::new("config", config.as_str())], &registry).unwrap().config.settings();
    settings.engine.path = *path;
    Scheduler::new(&registry, settings).unwrap()
}

impl Harness {
    pub(super) fn new(objects: impl IntoIterator<Item = Value>) -> Self {
        Self::configured("", Path::Fast, objects)
    }

    pub(super) fn configured(config: &str, path: Path, objects: impl IntoIterator<Item = Value>) -> Self {
        let (server, settings) = (Arc::new(Server::new()), (config.to_owned(), path));
        objects.into_iter().for_each(|object| _ = server.put(object));
        let mut harness = Self {
            scheduler: scheduler(&server, &settings),
            server,
            now: SystemTime::UNIX_EPOCH,
            evicted: Vec::new(),
            said: BTreeMap::new(),
            nominated: BTreeMap::new(),
            settings,
            converter: Converter::new(&Needs::default()),
            tasks: Vec::new(),
            events: Vec::new(),
        };
        harness.restart();
        harness
    }

    /// Forgets everything, what is under way included, and lists the cluster again.
    pub(super) fn restart(&mut self) {
        self.stand_by();
        self.take_over();
    }

    /// Restarts as a standby, which follows the cluster and decides nothing.
    pub(super) fn stand_by(&mut self) {
        self.scheduler = scheduler(&self.server, &self.settings);
        self.tasks.clear();
        self.server.watch.1.try_iter().for_each(drop);
        self.events = self.server.all(None).into_iter().map(|object| self.event(object, true)).collect();
    }

    pub(super) fn take_over(&mut self) {
        self.events.extend(Channel::ALL.map(Event::Synced));
    }

    pub(super) fn add(&mut self, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        objects.into_iter().for_each(|object| _ = self.server.put(object));
        self.settle()
    }

    /// Gives the loop an event that no object stands for.
    pub(super) fn tell(&mut self, event: Event) -> &mut Self {
        self.events.push(event);
        self.settle()
    }

    /// Passes on so many of the watch's changes, steps the loop, and takes each task one call further.
    pub(super) fn turn(&mut self, changes: usize) {
        let seen: Vec<_> = self
            .server
            .watch
            .1
            .try_iter()
            .take(changes)
            .map(|(object, exists)| self.event(object, exists))
            .collect();
        let mut actions = Vec::new();
        self.scheduler.step(self.now, self.events.drain(..).chain(seen), &mut actions);
        for action in actions {
            match action {
                Action::Bind(binding) => self.tasks.push(Box::pin(binding.run())),
                Action::Evict(eviction) => {
                    self.server.delete("Pod", &eviction.victim.name);
                    self.evicted.push(eviction.victim.name.to_string());
                }
                Action::Report(report) => {
                    self.nominated.insert(report.pod.name.to_string(), report.pod.nominated_node.clone());
                    let said = format!("{}: {}", report.reason.as_str(), report.message);
                    self.said.entry(report.pod.name.to_string()).or_default().push(said);
                }
                Action::Warn(warning) => panic!("{warning}"),
                _ => {}
            }
        }
        self.tasks.retain_mut(|task| match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(event) => {
                self.events.push(event);
                false
            }
            Poll::Pending => true,
        });
    }

    pub(super) fn settle(&mut self) -> &mut Self {
        (0..60).for_each(|_| self.turn(usize::MAX));
        self
    }

    pub(super) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self.settle()
    }

    /// Such as `a@n1 b@-`, where `-` stands for waiting.
    pub(super) fn places(&self) -> String {
        let place = |pod: &Value| {
            format!("{}@{}", text(&pod["metadata"]["name"]), pod["spec"]["nodeName"].as_str().unwrap_or("-"))
        };
        self.server.all(Some("Pod")).iter().map(place).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn why(&self, pod: &str) -> &str {
        self.said.get(pod).and_then(|said| said.last()).map_or("", String::as_str)
    }

    /// Such as `n1/gpu0 for a`; empty if the claim has no devices.
    pub(super) fn allocation(&self, claim: &str) -> String {
        let status = &self.server.find("ResourceClaim", claim)["status"];
        let devices = list(&status["allocation"]["devices"]["results"])
            .iter()
            .map(|result| format!("{}/{}", text(&result["pool"]), text(&result["device"])));
        let users = list(&status["reservedFor"]).iter().map(|user| format!("for {}", text(&user["name"])));
        devices.chain(users).collect::<Vec<_>>().join(" ")
    }

    /// Does what the controller does for a volume that has been kept for a claim.
    pub(super) fn bind_volumes(&mut self) -> &mut Self {
        for volume in self.server.all(Some("PersistentVolume")) {
            let Some(claim) = volume["spec"]["claimRef"]["name"].as_str() else { continue };
            if self.server.find("PersistentVolumeClaim", claim)["spec"]["volumeName"].is_null() {
                let annotations = json!({wire::PersistentVolumeClaim::BIND_COMPLETED: "yes"});
                let bound = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume["metadata"]["name"]}});
                self.server.patch("PersistentVolumeClaim", claim, &bound);
            }
        }
        self
    }

    fn event(&self, object: Value, exists: bool) -> Event {
        // Several groups have a kind called `PodGroup`.
        let is_of = |group| object["apiVersion"].as_str().is_none_or(|version| version.starts_with(group));
        macro_rules! convert {
            ($($kind:ident)*) => {$(
                if object["kind"] == wire::$kind::KIND && is_of(wire::$kind::GROUP) {
                    let object: wire::$kind = serde_json::from_value(object).unwrap();
                    return if exists { self.converter.convert(&object, None).event } else { Converter::removal::<wire::$kind>(object.meta()) };
                }
            )*};
        }
        convert!(Pod Node PersistentVolume PersistentVolumeClaim StorageClass CsiNode CsiDriver CsiStorageCapacity);
        convert!(VolumeAttachment DeviceClass ResourceSlice ResourceClaim DeviceTaintRule);
        convert!(Namespace PriorityClass VolcanoPodGroup NativePodGroup CompositePodGroup);
        panic!("{object} is of no known kind")
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
