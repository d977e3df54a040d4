//! What the untidy cases are made of.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::{Object, node, sized};

pub(super) const GPU: &str = "nvidia.com/gpu";
pub(super) const GPUS_PER_NODE: usize = 8;
pub(super) const RACK: &str = "example.com/rack";
/// When a replay begins. Any time would do.
const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// Edits, for chaining.
pub(super) trait Untidy: Object {
    fn annotate(self, key: &str, value: &str) -> Self;

    fn created_after(self, seconds: f64) -> Self {
        self.with(
            "metadata.creationTimestamp",
            (START + Duration::from_secs_f64(seconds.round())).to_string(),
        )
    }

    fn in_queue(self, queue: &str) -> Self {
        self.label("bayplan.io/queue", queue)
    }

    fn in_gang(self, gang: &str, members: usize) -> Self {
        self.label("bayplan.io/gang", gang).annotate("bayplan.io/min-members", &members.to_string())
    }

    fn running_for(self, seconds: f64) -> Self {
        self.annotate("bayplan.io/runtime", &format!("{seconds:.0}s"))
    }
}

impl Untidy for Value {
    fn annotate(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["annotations"][key] = value.into();
        self
    }
}

fn node_with(number: usize, size: Value) -> Value {
    node(number).with("status.capacity", size.clone()).with("status.allocatable", size)
}

pub(super) fn cpu_node(number: usize) -> Value {
    node_with(number, json!({"cpu": 32, "memory": "256Gi"}))
}

/// In racks of 16.
pub(super) fn gpu_node(number: usize) -> Value {
    node_with(number, json!({"cpu": 112, "memory": "1Ti", GPU: GPUS_PER_NODE}))
        .label(RACK, &format!("r{}", number / 16))
}

/// With 1 GiB.
pub(super) fn cpu_pod(number: usize, millicores: usize) -> Value {
    sized(number, millicores, 1 << 20)
}

pub(super) fn gpu_pod(number: usize, gpus: usize, cpus_for_each: usize) -> Value {
    let mut pod = cpu_pod(number, 1000 * cpus_for_each * gpus);
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: gpus});
    pod
}

pub(super) fn team(number: usize) -> String {
    format!("team{number}")
}

/// The configuration of so many teams of equal weight.
pub(super) fn teams(count: usize) -> String {
    (0..count).fold(String::new(), |mut text, number| {
        _ = writeln!(text, "queues.{}.weight = 1", team(number));
        text
    })
}
