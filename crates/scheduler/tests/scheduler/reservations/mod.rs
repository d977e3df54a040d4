//! Room that is held for work that has waited, and lent in the meantime.

mod backfill;
mod forecast;
mod holding;
mod properties;
mod release;

use std::time::SystemTime;

use bayplan_resources::ResourceName;
use bayplan_scheduler::{ReservationSettings, Settings};

use crate::evictions::{Yard, queues};

fn settings(edit: impl FnOnce(&mut ReservationSettings)) -> Settings {
    let mut settings = queues(&[""; 0]);
    settings.reservations = ReservationSettings::default();
    edit(&mut settings.reservations);
    settings
}

/// A node of four CPUs, half of it taken by `old`, and held since the 30th second for `big`. It is now the 40th.
fn half_held(old: &str, settings: Settings) -> Yard {
    let mut yard = Yard::new(1, "cpu=4", settings);
    assert_eq!(yard.pod("old", &format!("cpu=2; on n0; {old}")).pod("big", "cpu=4").run(40), "");
    yard
}

/// The CPUs that stand idle for holders.
fn held(yard: &Yard) -> u128 {
    let held = yard.stage.scheduler.cluster().partition("default").unwrap().held();
    held.get(&ResourceName::CPU) / 1000
}

fn estimate(yard: &Yard, pod: &str) -> Option<u64> {
    let start = yard.stage.last_report(pod).estimated_start?;
    Some(start.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs())
}
