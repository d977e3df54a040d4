//! What pods ask of other schedulers: a condition keeps the pod waiting, and a preference does not.

use bayplan_framework::model::Extractor;
use bayplan_framework::plugin::{Extensions, Plugin};
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::{Event, Scheduler, Settings};
use serde_json::{Value, json};

use crate::convert::{convert, pod, submission};

fn asking(annotations: &Value, requests: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"resources": {"requests": requests}}]}})
}

/// Checks that the pod waits with a message that names `cause`, and that it would be left alone on a node.
#[track_caller]
fn assert_waits(mut given: Value, cause: &str, unless_extended: bool) {
    let waiting = pod(&given);
    let [always, device] = [waiting.obstacle, waiting.obstacle_without_extender.map(|obstacle| *obstacle)];
    let (obstacle, other) = if unless_extended { (device, always) } else { (always, device) };
    assert!(
        obstacle.is_some_and(|text| text.contains(cause) && text.contains("; ")) && other.is_none(),
        "{given}"
    );
    given["spec"]["nodeName"] = "n".into();
    assert_free(&given);
}

#[track_caller]
fn assert_free(given: &Value) {
    let pod = pod(given);
    assert_eq!((pod.obstacle, pod.obstacle_without_extender), (None, None), "{given}");
}

#[test]
fn a_condition_keeps_the_pod_waiting_and_a_preference_under_the_same_key_does_not() {
    let gather = |strategy| json!({"gatherStrategy": [{"layer": "Spine", "strategy": strategy}]}).to_string();
    let (must, prefer) = (gather("MustGather"), gather("PreferGather"));
    for (key, condition, preference) in [
        ("volcano.sh/numa-topology-policy", "single-numa-node", "best-effort"),
        ("gang.scheduling.koordinator.sh/groups", r#"["a/b", "a/c"]"#, r#"["a/b"]"#),
        ("gang.scheduling.koordinator.sh/network-topology-spec", &must, &prefer),
        ("gang.scheduling.koordinator.sh/network-topology-spec", "{", "{}"),
        ("scheduling.koordinator.sh/reservation-affinity", r#"{"name": "r"}"#, ""),
        (
            "scheduling.koordinator.sh/numa-topology-spec",
            r#"{"numaTopologyPolicy": "Restricted"}"#,
            r#"{"numaTopologyPolicy": "BestEffort"}"#,
        ),
        (
            "scheduling.koordinator.sh/resource-spec",
            r#"{"requiredCPUBindPolicy": "FullPCPUs"}"#,
            r#"{"preferredCPUBindPolicy": "FullPCPUs"}"#,
        ),
        (
            "scheduling.koordinator.sh/device-joint-allocate",
            r#"{"requiredScope": "SamePCIe"}"#,
            r#"{"deviceTypes": ["gpu"]}"#,
        ),
        (
            "scheduling.koordinator.sh/device-allocate-hint",
            r#"{"rdma": {"vfSelector": {}}}"#,
            r#"{"rdma": {}}"#,
        ),
        ("scheduling.koordinator.sh/gpu-partition-spec", r#"{"allocatePolicy": "Restricted"}"#, "[1]"),
    ] {
        assert_waits(asking(&json!({key: condition}), &json!({})), key, false);
        assert_free(&asking(&json!({key: preference}), &json!({})));
    }
    let pool = |name| json!({"metadata": {"labels": {"kai.scheduler/node-pool": name}}});
    assert_waits(pool("a100"), "kai.scheduler/node-pool", false);
    assert_free(&pool("default"));
}

#[test]
fn hints_and_conditions_that_are_met_already_strand_no_pod() {
    for annotations in [
        json!({"volcano.sh/network-topology-mode": "soft", "volcano.sh/network-topology-highest-tier": "2"}),
        json!({"kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/workload": "w"}),
        json!({"kai.scheduler/segment-topology-preferred-placement": "rack", "kai.scheduler/segment-size": "2"}),
        json!({"hami.io/node-scheduler-policy": "binpack", "volcano.sh/task-topology-affinity": "ps,worker"}),
    ] {
        assert_free(&asking(&annotations, &json!({"nvidia.com/gpu": 1})));
    }
}

#[test]
fn a_device_that_a_scheduler_must_pick_needs_an_extender() {
    let (nothing, gpu) = (json!({}), json!({"nvidia.com/gpu": 1}));
    for resource in [
        "volcano.sh/vgpu-number",
        "volcano.sh/gpu-memory",
        "nvidia.com/gpumem",
        "koordinator.sh/gpu-core",
        "huawei.com/Ascend310P-memory",
    ] {
        assert_waits(asking(&nothing, &json!({resource: 1})), resource, true);
        assert_free(&asking(&nothing, &json!({resource: 0})));
    }
    for whole in ["nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb", "huawei.com/Ascend910"] {
        assert_free(&asking(&nothing, &json!({whole: 1})));
    }
    for (key, value, matters_with, not_with) in [
        ("gpu-fraction", "0.5", &nothing, &gpu),
        ("gpu-memory", "2000", &nothing, &gpu),
        ("nvidia.com/use-gputype", "A100", &gpu, &nothing),
        ("nvidia.com/numa-bind", "true", &gpu, &nothing),
    ] {
        assert_waits(asking(&json!({key: value}), matters_with), key, true);
        assert_free(&asking(&json!({key: value}), not_with));
    }
    assert_free(&asking(&json!({"gpu-fraction": "0"}), &nothing));
}

#[test]
fn a_coscheduling_group_that_must_start_with_another_says_so() {
    let annotations = json!({"gang.scheduling.koordinator.sh/groups": r#"["a/g", "a/h"]"#});
    let group = json!({"metadata": {"name": "g", "annotations": annotations}});
    let Event::Gang(_, Some(gang)) = convert::<wire::CoschedulingPodGroup>(&group).event else { panic!() };
    assert!(gang.obstacle.as_ref().unwrap().starts_with("in the PodGroup g, the annotation gang.scheduling"));
}

#[derive(Default)]
struct GpuMemory;

impl Plugin for GpuMemory {
    const NAME: &'static str = "GpuMemory";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.reads_pod(&Extractor::<u32>::annotation("gpu-memory"));
    }
}

#[test]
fn a_key_that_a_plugin_reads_is_left_to_it() {
    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, std::sync::Arc::new(bayplan_kubernetes::api::Offline));
    registry.register::<GpuMemory>().enable_by_default::<GpuMemory>(0);
    let converter = Converter::new(Scheduler::new(&registry, Settings::default()).unwrap().needs());
    let waits = |key: &str| {
        let given: wire::Pod = serde_json::from_value(asking(&json!({key: "1"}), &json!({}))).unwrap();
        submission(converter.convert(&given, None)).obstacle_without_extender.is_some()
    };
    assert_eq!(["gpu-memory", "gpu-fraction"].map(waits), [false, true]);
}
