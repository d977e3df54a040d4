//! The writes that are made only in place of Volcano's scheduler.

use bayplan_framework::model::Pod;
use bayplan_resources::{Amount, Quantity};
use serde_json::{Map, Value, json};

use super::{Request, Verb, path_of, pod_path};
use crate::wire::{Quantities, Queue, Resource};

/// The scheduling gate that Volcano's webhook adds, and leaves to the scheduler to remove.
pub const QUEUE_GATE: &str = "scheduling.volcano.sh/queue-allocation-gate";

/// Removes [`QUEUE_GATE`] from `pod`, and no other gate.
pub fn gate_removal(pod: &Pod) -> Request {
    let gates = json!([{"name": QUEUE_GATE, "$patch": "delete"}]);
    let body = json!({"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": gates}});
    Request::new(Verb::Patch, pod_path(pod), &body)
}

/// The path of a queue.
pub fn queue_path(name: &str) -> String {
    path_of::<Queue>("", name)
}

/// Creates a queue of weight 1.
pub fn queue(name: &str, is_reclaimable: bool) -> Request {
    let api_version = format!("{}/{}", Queue::GROUP, Queue::VERSION);
    let body = json!({
        "apiVersion": api_version,
        "kind": Queue::KIND,
        "metadata": {"name": name},
        "spec": {"weight": 1, "reclaimable": is_reclaimable},
    });
    Request::new(Verb::Create, format!("/apis/{api_version}/{}", Queue::PLURAL), &body)
}

/// Has the queue `name` say that it has `allocated`, and none of the rest that it had `published`.
pub fn queue_usage(name: &str, allocated: &Amount, published: &Quantities) -> Request {
    let mut changes: Map<_, _> = published.iter().map(|(name, _)| (name.to_string(), Value::Null)).collect();
    for (name, units) in allocated.iter() {
        changes.insert(name.to_string(), Quantity::from_units(name, units).to_string().into());
    }
    Request::new(Verb::Merge, queue_path(name) + "/status", &json!({"status": {"allocated": changes}}))
}
