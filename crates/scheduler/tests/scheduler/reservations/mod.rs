//! Room that is held for work that has waited, and lent in the meantime.

mod backfill;
mod firmness;
mod forecast;
mod holding;
mod properties;
mod release;
mod restarts;
mod services;

use std::time::{Duration, SystemTime};

use bayplan_resources::ResourceName;
use bayplan_scheduler::{ReservationSettings, Settings};

use crate::harness::{self, TestCluster};

/// With these queues, and room that is held firmly after 30 seconds.
fn queues(tree: &[&str]) -> Settings {
    let mut settings = harness::queues(tree);
    settings.reservations.after = Some(Duration::from_secs(30));
    settings
}

fn settings(edit: impl FnOnce(&mut ReservationSettings)) -> Settings {
    let mut settings = queues(&[]);
    edit(&mut settings.reservations);
    settings
}

/// A node of four CPUs, half of it taken by `old`, and held since the 30th second for `big`. It is now the 40th.
fn half_held(old: &str, settings: Settings) -> TestCluster {
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=4");
    assert_eq!(
        cluster.create("old", &format!("cpu=2; on n0; {old}")).create("big", "cpu=4").run(40).timeline(),
        ""
    );
    cluster
}

/// The CPUs that are kept idle for reservations.
fn held(cluster: &TestCluster) -> u128 {
    let held = cluster.scheduler.cluster().partition("default").unwrap().held();
    held.get(&ResourceName::CPU) / 1000
}

fn estimate(cluster: &TestCluster, pod: &str) -> Option<u64> {
    let start = cluster.last_report(pod).estimated_start?;
    Some(start.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs())
}
