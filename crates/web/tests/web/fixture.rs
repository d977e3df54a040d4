//! A monitor, the objects that it reads, and a link that a test plays by hand.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_objects::{Allocation, Cluster, Partition, Pod, User};
use bayplan_web::{Format, Link, Monitor, RequestCount, Role, WatchHealth};
use tokio::sync::watch;

pub(crate) const NOW: SystemTime = SystemTime::UNIX_EPOCH;

pub(crate) struct Fixture {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partition: Arc<Partition>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) link: FakeLink,
}

/// A role, and the resources whose watches are stale.
#[derive(Clone, Debug)]
pub(crate) struct FakeLink(watch::Sender<(Role, &'static [&'static str])>);

impl FakeLink {
    pub(crate) fn set(&self, role: Role, stale: &'static [&'static str]) {
        self.0.send_replace((role, stale));
    }
}

impl Link for FakeLink {
    fn role(&self) -> Role {
        self.0.borrow().0
    }

    fn lease(&self) -> Option<String> {
        Some("bayplan".into())
    }

    fn watches(&self) -> Vec<WatchHealth> {
        let stale = self.0.borrow().1;
        ["pods", "nodes", "services"]
            .map(|resource| WatchHealth::new(resource, Some(NOW), stale.contains(&resource)))
            .into()
    }

    fn requests(&self) -> Vec<RequestCount> {
        vec![RequestCount::new("POST", Some(201), 7), RequestCount::new("GET", None, 2)]
    }
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::around(Arc::default())
    }

    pub(crate) fn around(cluster: Arc<Cluster>) -> Self {
        let link = FakeLink(watch::Sender::new((Role::Leader, &[])));
        let monitor = Monitor::new(Arc::clone(&cluster), ["a\"b\n".into()]).with_link(link.clone());
        Self { partition: cluster.default_partition(), cluster, monitor: Arc::new(monitor), link }
    }

    /// A waiting pod of `root.team`, in an application of its own.
    pub(crate) fn submit(&self, name: &str, size: &str) -> Arc<Allocation> {
        self.submit_to("team", pod(name, size))
    }

    pub(crate) fn submit_to(&self, queue: &str, pod: Pod) -> Arc<Allocation> {
        let (user, id) = (Arc::new(User::nobody()), pod.key.as_str().into());
        let application = self.partition.application(&queue.parse().unwrap(), &id, &user, NOW);
        self.partition.add_pending(&application, pod, NOW).unwrap()
    }

    pub(crate) fn scrape(&self) -> String {
        self.monitor.metrics(Format::Prometheus)
    }

    pub(crate) fn value(&self, series: &str) -> Option<f64> {
        value(&self.scrape(), series)
    }

    pub(crate) fn in_partition(&self, metric: &str, labels: &str) -> Option<f64> {
        self.value(&format!(r#"bayplan_{metric}{{partition="default",{labels}}}"#))
    }

    pub(crate) fn team(&self, metric: &str, resource: &str) -> Option<f64> {
        self.in_partition(&format!("queue_{metric}"), &format!(r#"queue="root.team",resource="{resource}""#))
    }

    pub(crate) fn refusals(&self, cause: &str) -> Option<f64> {
        self.value(&format!(r#"bayplan_http_refusals_total{{cause="{cause}"}}"#))
    }
}

pub(crate) fn value(scrape: &str, series: &str) -> Option<f64> {
    scrape.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

pub(crate) fn pod(name: &str, size: &str) -> Pod {
    Pod::new(name.into(), Arc::new(size.parse().unwrap()), 0, NOW)
}
