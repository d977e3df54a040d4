//! A pod's rank, and the segments that it is in.

use bayplan_scheduler::{GangKind, Level, Rank, Topology};
use serde_json::{Value, json};

use crate::convert::pod;
use crate::gangs::{marked, member};

const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const SET_INDEX: &str = "apps.kubernetes.io/pod-index";
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
const OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
const SIZE: &str = "bayplan.io/segment-size";
const LEVEL: &str = "bayplan.io/segment-topology";
const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
const SLICE_LEVEL: &str = "kueue.x-k8s.io/podset-slice-required-topology";
const LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
const KAI_SIZE: &str = "kai.scheduler/segment-size";
const KAI_REQUIRED: &str = "kai.scheduler/segment-topology-required-placement";
const KAI_PREFERRED: &str = "kai.scheduler/segment-topology-preferred-placement";

fn rank(labels: Value, mut annotations: Value) -> Option<Rank> {
    annotations["bayplan.io/min-members"] = "2".into();
    member(&marked(labels, annotations)).rank.clone()
}

fn segments(annotations: Value) -> Vec<(u32, Topology)> {
    let member = member(&marked(json!({JOB_INDEX: "5"}), annotations));
    member.segments.iter().map(|segment| (segment.size.get(), segment.topology.clone())).collect()
}

#[test]
fn each_controllers_index_is_a_rank_among_the_pods_that_it_numbers_together() {
    let leader = json!({
        WORKER_INDEX: "3", SET_INDEX: "7",
        "leaderworkerset.sigs.k8s.io/name": "s", "leaderworkerset.sigs.k8s.io/group-index": "7",
    });
    let kubeflow = json!({
        "training.kubeflow.org/replica-index": "3", "training.kubeflow.org/job-name": "t",
        "training.kubeflow.org/replica-type": "worker",
    });
    let ray = json!({"ray.io/cluster": "c", "ray.io/group": "g", "ray.io/worker-group-replica-index": "3"});
    let mut host = ray.clone();
    host["ray.io/replica-host-index"] = "3".into();
    let volcano =
        json!({"volcano.sh/task-index": "3", "volcano.sh/job-name": "v", "volcano.sh/task-spec": "ps"});
    let none = json!({});
    for (labels, annotations, series) in [
        (json!({JOB_INDEX: "3"}), none.clone(), "job"),
        (none.clone(), json!({JOB_INDEX: "3"}), "job"),
        (json!({SET_INDEX: "3"}), none.clone(), "job"),
        (leader, none.clone(), "s/7"),
        (kubeflow, none.clone(), "t/worker"),
        (ray, none.clone(), "c/g"),
        (host, none.clone(), "c/g/3"),
        (volcano, none.clone(), "v/ps"),
        (json!({"kueue.x-k8s.io/pod-group-pod-index": "3", "kueue.x-k8s.io/pod-group-name": "k"}), none, "k"),
        (json!({"mine": "3", JOB_INDEX: "9"}), json!({INDEX_LABEL: "mine"}), "job"),
        (json!({JOB_INDEX: "4"}), json!({OFFSET: "1"}), "job+1"),
        (json!({JOB_INDEX: "3"}), json!({OFFSET: "4"}), "job"),
    ] {
        assert_eq!(rank(labels.clone(), annotations), Some(Rank::new(series, 3)), "{labels}");
    }
}

#[test]
fn an_index_alone_makes_no_gang_and_a_bad_one_strands_no_member() {
    assert_eq!(pod(&marked(json!({JOB_INDEX: "3"}), json!({}))).gang, None);
    assert_eq!(rank(json!({JOB_INDEX: "-1"}), json!({})), None);
    assert_eq!(rank(json!({}), json!({INDEX_LABEL: "absent"})), None);
}

#[test]
fn each_way_to_ask_for_segments_is_read() {
    let racks = [(4, Topology::required("rack"))];
    assert_eq!(segments(json!({SIZE: "4", LEVEL: "rack"})), racks);
    assert_eq!(segments(json!({SLICE_SIZE: "4", SLICE_LEVEL: "rack"})), racks);
    assert_eq!(segments(json!({KAI_SIZE: "4", KAI_REQUIRED: "rack"})), racks);
    assert_eq!(segments(json!({KAI_SIZE: "4", KAI_PREFERRED: "rack"})), [(4, Topology::preferred("rack"))]);
    let layers = json!([{"topology": "block", "size": 16}, {"topology": "rack", "size": 4}]).to_string();
    assert_eq!(segments(json!({LAYERS: layers})), [(16, Topology::required("block")), racks[0].clone()]);
}

#[test]
fn segments_that_kueue_or_kai_has_seen_to_are_not_made_again() {
    let admitted = json!({SLICE_SIZE: "4", SLICE_LEVEL: "rack", "kueue.x-k8s.io/workload": "w"});
    assert_eq!(pod(&marked(json!({JOB_INDEX: "1"}), admitted)).gang, None);
    let grouped = member(&marked(
        json!({JOB_INDEX: "1", "kai.scheduler/subgroup-name": "worker-0"}),
        json!({KAI_SIZE: "4", KAI_REQUIRED: "rack", "pod-group-name": "g"}),
    ));
    assert_eq!((grouped.gang.kind, grouped.role.as_deref()), (GangKind::Kai, Some("worker-0")));
    assert!(grouped.segments.is_empty());
}

#[test]
fn a_leader_joins_kais_first_segment_where_the_workers_fill_theirs() {
    let ranks = |pods: &str| {
        let annotations =
            json!({KAI_SIZE: "2", KAI_REQUIRED: "rack", "leaderworkerset.sigs.k8s.io/size": pods});
        ["0", "1", "2", "3"]
            .map(|index| rank(json!({WORKER_INDEX: index}), annotations.clone()).unwrap().index / 2)
    };
    assert_eq!([ranks("4"), ranks("5")], [[0, 0, 1, 1], [0, 0, 0, 1]]);
}

#[test]
fn segments_that_cannot_be_honoured_keep_the_pod_waiting() {
    let layers = |sizes: &[u32]| {
        let layers: Value = sizes.iter().map(|size| json!({"topology": "rack", "size": size})).collect();
        json!({LAYERS: layers.to_string()})
    };
    for (index, annotations, expected) in [
        ("", json!({SIZE: "4", LEVEL: "rack"}), "the pod has no index label; use a controller"),
        ("x", json!({SIZE: "4", LEVEL: "rack"}), r#"job-completion-index is not valid: it has "x""#),
        ("1", json!({SIZE: "4", LEVEL: "rack", OFFSET: "-1"}), "pod-index-offset is not valid"),
        (
            "1",
            json!({SIZE: "4", LEVEL: "rack", INDEX_LABEL: "absent"}),
            "write the key of a label of the pod",
        ),
        ("1", json!({SIZE: "4"}), "add the annotation bayplan.io/segment-topology"),
        ("1", json!({LEVEL: "rack"}), "add the annotation bayplan.io/segment-size"),
        ("1", json!({SIZE: "0", LEVEL: "rack"}), "from 1 to 100000"),
        ("1", json!({SIZE: "4", LEVEL: "a b"}), "write a node label's key"),
        ("1", json!({SLICE_LEVEL: "rack"}), "add the annotation kueue.x-k8s.io/podset-slice-size"),
        ("1", json!({KAI_REQUIRED: "rack"}), "add the annotation kai.scheduler/segment-size"),
        ("1", layers(&[0]), "write a JSON list"),
        ("1", layers(&[]), "it has 0 layers; write from 1 to 8"),
        ("1", layers(&[1; 9]), "it has 9 layers"),
        ("1", layers(&[4, 16]), "the size 16 does not divide 4"),
        ("1", json!({"volcano.sh/network-topology-highest-tier": "top"}), "write a tier"),
    ] {
        let obstacle = pod(&marked(json!({JOB_INDEX: index}), annotations)).obstacle.unwrap_or_default();
        assert!(obstacle.contains(expected), "{expected}: {obstacle}");
    }
}

#[test]
fn volcanos_annotations_ask_for_a_tier() {
    let asking = |mode: &str, tier: &str| {
        marked(
            json!({}),
            json!({"volcano.sh/network-topology-mode": mode, "volcano.sh/network-topology-highest-tier": tier}),
        )
    };
    for (mode, tier, expected) in [
        ("hard", "2", Topology::required(Level::Tier(2))),
        ("", "2", Topology::required(Level::Tier(2))),
        ("Soft", "2", Topology::preferred(Level::Tier(2))),
        ("hard", "", Topology::preferred(Level::Tier(1))),
    ] {
        assert_eq!(member(&asking(mode, tier)).topology, expected);
    }
    let mut for_volcano = asking("soft", "2");
    for_volcano["spec"] = json!({"schedulerName": "volcano"});
    assert_eq!(pod(&for_volcano).gang, None, "it still waits for Volcano's controller");
}
