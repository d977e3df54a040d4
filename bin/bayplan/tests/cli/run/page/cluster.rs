//! An untidy cluster: unlike and cordoned nodes, idle device plugins, long names, and two partitions.

use serde_json::{Value, json};
use xtask::ready_node;

use crate::run::fixture::{Daemon, Fixture, eventually};

pub(super) const LONG_RACK: &str = "row-seventeen-of-the-eastern-hall-beside-the-loading-dock-r0003";
pub(super) const IDLE_QUEUE: &str = "department_of_computational_fluid_dynamics_and_turbulence";
pub(super) const PREEMPTOR: &str =
    "urgent-evaluation-of-the-large-multilingual-model-for-the-release-on-friday";
/// So many pods wait in `root.backlog`, which leaves room for only a few more on a page.
pub(super) const BACKLOG: usize = 45;

const CONFIG: &str = "
gangs.topology-levels = ['example.com/rack']
flavors.small.node-selector = ['example.com/gpus=1']
flavors.large.node-selector = ['example.com/gpus=8', 'example.com/gpus=16']
partitions.edge = { node-selector = ['example.com/site=edge'], queues.cameras = {} }
queues.vision.guaranteed = { 'nvidia.com/gpu' = 2 }
queues.backlog = {}
";

/// | Rack | GPUs in use |
/// |---|---|
/// | `r1` | 1 of 1 on three nodes, and 0 of 8 |
/// | `r2` | 4 of 8 on a cordoned node, and 0 of 8 |
/// | [`LONG_RACK`] | 0 of 16 |
/// | `spare-0` to `spare-23` | They have none |
///
/// In the partition `edge`, [`PREEMPTOR`] has evicted the gang `training-run`, and waits for that to leave.
pub(super) fn start(fixture: &Fixture) -> Daemon {
    for (name, rack, gpus) in [
        ("small-1", "r1", 1),
        ("small-2", "r1", 1),
        ("small-3", "r1", 1),
        ("large-1", "r1", 8),
        ("large-2", "r2", 8),
        ("cordoned", "r2", 8),
        ("huge", LONG_RACK, 16),
    ] {
        let mut node = node(name, rack, gpus);
        node["spec"] = json!({"unschedulable": name == "cordoned"});
        fixture.api.create(&node).unwrap();
    }
    for number in 0..48 {
        let mut spare = node(&format!("spare-{number}"), &format!("spare-{}", number / 2), 0);
        // More labels than six are coarser than the racks.
        (0..7).for_each(|label| spare["metadata"]["labels"][format!("coarse-{label}")] = "yes".into());
        fixture.api.create(&spare).unwrap();
    }
    let mut edge = node("edge", "outside", 0);
    edge["metadata"]["labels"]["example.com/site"] = "edge".into();
    fixture.api.create(&edge).unwrap();

    for (node, gpus) in [("small-1", 1), ("small-2", 1), ("small-3", 1), ("cordoned", 4)] {
        let resources = json!({"limits": {"cpu": 1, "memory": "4Gi", "nvidia.com/gpu": gpus}});
        let containers = json!([{"name": "main", "image": "none", "resources": resources}]);
        let labels = json!({"bayplan.io/queue": "vision"});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": fixture.name, "name": format!("on-{node}"), "labels": labels},
            "spec": {"schedulerName": fixture.name, "nodeName": node, "containers": containers},
        });
        fixture.api.create(&pod).unwrap();
    }
    (0..BACKLOG).for_each(|number| fixture.enqueue(&format!("giant-{number:02}"), "100", "backlog"));

    let config =
        fixture.configure(&format!("{CONFIG}queues.{IDLE_QUEUE}.guaranteed = {{ 'nvidia.com/gpu' = 4 }}"));
    let daemon = fixture.start(&[&config, "--node-selector=example.com/pool:page", "--leader-elect=false"]);
    evict_a_gang(fixture);
    daemon
}

fn node(name: &str, rack: &str, gpus: u32) -> Value {
    let mut offered = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    for plugin in ["fuse", "kvm", "tun"] {
        offered[format!("devices.example.com/{plugin}")] = "100".into();
    }
    if gpus > 0 {
        offered["nvidia.com/gpu"] = gpus.into();
    }
    let mut node = ready_node(name, &offered);
    for (key, value) in [("pool", "page"), ("rack", rack), ("gpus", &gpus.to_string())] {
        node["metadata"]["labels"][format!("example.com/{key}")] = value.into();
    }
    node
}

fn evict_a_gang(fixture: &Fixture) {
    let in_edge = json!({"labels": {"bayplan.io/partition": "edge", "bayplan.io/queue": "cameras"}});
    let mut member = in_edge.clone();
    member["labels"]["bayplan.io/gang"] = "training-run".into();
    member["annotations"] = json!({"bayplan.io/min-members": "2"});
    for name in ["first", "second"] {
        fixture.submit_with(name, "4", member.clone(), json!({}));
    }
    for name in ["first", "second"] {
        fixture.event(name, "Scheduled");
    }
    fixture.submit_with(PREEMPTOR, "8", in_edge, fixture.high_priority());
    eventually("the eviction", || fixture.pod("first")["metadata"].get("deletionTimestamp").cloned());
}
