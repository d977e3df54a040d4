//! The pods of other schedulers, under the files of systems that evict only their own.

use bayplan_framework::engine::Path;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::{node, pod, with};

const VOLCANO: &str = "actions: allocate, preempt\ntiers: [{plugins: [{name: priority}, {name: gang}]}]";
const YUNIKORN: &str = "partitions: [{name: default, placementrules: [{name: tag, value: namespace, create: true}], \
                        queues: [{name: root, submitacl: '*'}]}]";

/// Whom `preemptor` evicts from a node that one pod of Bayplan's and one of another scheduler fill.
fn victims(config: &str, preemptor: Value) -> Vec<String> {
    let running = |name| with(pod(name, "2"), "spec.nodeName", "n");
    // Of the two, this one would go first.
    let foreign = with(with(running("foreign"), "spec.schedulerName", "other"), "spec.priority", -1);
    let mut harness = Harness::configured(config, Path::Fast, [node("n"), running("batch"), foreign]);
    harness.add([preemptor]).wait(60);
    harness.evicted.sort();
    harness.evicted
}

fn urgent(cpu: &str) -> Value {
    with(pod("urgent", cpu), "spec.priority", 100)
}

#[test]
fn preemption_takes_them_natively_but_not_under_volcanos_file() {
    assert_eq!(victims("", urgent("2")), ["foreign"]);
    for config in [VOLCANO, "[preemption]\nforeign-victims = false"] {
        assert_eq!(victims(config, urgent("2")), ["batch"]);
        assert_eq!(victims(config, urgent("4")), [""; 0]);
    }
}

#[test]
fn a_daemon_sets_pod_does_not_take_them_under_yunikorns_file() {
    let agent = |cpu| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": true});
        with(pod("agent", cpu), "metadata.ownerReferences", json!([owner]))
    };
    assert_eq!(victims(YUNIKORN, agent("1")), ["batch"]);
    assert_eq!(victims(YUNIKORN, agent("4")), [""; 0]);
}
