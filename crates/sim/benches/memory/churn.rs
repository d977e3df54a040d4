//! Tenants come and go without end, and the heap is measured.

use std::time::Duration;

use crate::live::Live;
use crate::wave::Wave;

/// The configuration changes this often, to one with a partition and a queue of new names.
const WAVES_PER_RELOAD: u32 = 360;

pub(crate) struct Churn {
    pub(crate) live: Live,
    pub(crate) waves: u32,
    /// The time between two waves.
    pace: Duration,
    /// How many waves there are at a time.
    stay: u32,
    /// What has been allocated on this thread since the start, and not freed.
    bytes: i64,
}

impl Churn {
    pub(crate) fn new(pace: Duration, stay: u32) -> Self {
        Self { live: Live::new(&config(0)), waves: 0, pace, stay, bytes: 0 }
    }

    /// Lets one wave in and one out, and returns the bytes in use.
    pub(crate) fn advance(&mut self) -> i64 {
        self.bytes += allocation_counter::measure(|| self.turn()).bytes_current;
        self.bytes
    }

    fn turn(&mut self) {
        let (live, waves) = (&mut self.live, self.waves);
        let aged = |age| waves.checked_sub(age).map(Wave);
        if let Some(wave) = aged(self.stay) {
            wave.leave(live);
        }
        if let Some(wave) = aged(self.stay - 1) {
            wave.end_some_pods(live);
        }
        if let Some(wave) = aged(1) {
            wave.add_late_pods(live);
        }
        Wave(waves).arrive(live);
        self.waves += 1;
        if self.waves.is_multiple_of(WAVES_PER_RELOAD) {
            live.reload(&config(self.waves)).unwrap();
        }
        live.wait(self.pace);
    }
}

fn config(serial: u32) -> String {
    format!(
        r#"
        parallelism = 1
        fairness.half-life = "24h"
        [queues.root]
        template = {{ weight = 1, reclaimable = true }}
        limits = [{{ users = ["*"], max = {{ cpu = 1000 }} }}, {{ groups = ["*"], max-applications = 1000 }}]
        [queues.q{serial:06}]
        [partitions.p{serial:06}]
        node-selector = ["pool:p{serial:06}"]
        "#
    )
}
