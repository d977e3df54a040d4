//! All of a pod but its size.

use bayplan_framework::model::{LabelSelector, Labels, Lifecycle, Node};
use bayplan_kubernetes::wire;
use bayplan_resources::Amount;
use bayplan_scheduler::Event;
use serde_json::{Value, json};

use crate::convert::{convert, pod};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn node_terms(terms: &Value) -> Value {
    json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
}

#[test]
fn nulls_and_unknown_fields_read_like_missing_ones() {
    let noisy = json!({
        "metadata": {"labels": null, "creationTimestamp": null, "managedFields": [{}]},
        "spec": {"containers": [{"resources": null, "env": [1]}], "affinity": null, "future": true},
        "status": null,
    });
    assert_eq!(pod(&noisy), pod(&json!({"spec": {"containers": [{}]}})));
}

#[test]
fn a_finished_pod_is_gone() {
    for phase in ["Succeeded", "Failed"] {
        let event =
            convert::<wire::Pod>(&json!({"metadata": {"uid": "u"}, "status": {"phase": phase}})).event;
        assert!(matches!(event, Event::PodGone(uid) if uid == "u"));
    }
}

#[test]
fn only_a_deleted_pod_is_on_its_way_out() {
    let time = json!("2026-01-01T00:00:00Z");
    for (deleted, reason, expected) in [
        (&Value::Null, "PreemptionByScheduler", Lifecycle::Active),
        (&time, "EvictionByEvictionAPI", Lifecycle::Terminating),
        (&time, "PreemptionByScheduler", Lifecycle::Preempted),
    ] {
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason});
        let given =
            json!({"metadata": {"deletionTimestamp": deleted}, "status": {"conditions": [condition]}});
        assert_eq!(pod(&given).pod.lifecycle, expected);
    }
}

#[test]
fn the_bound_pods_of_a_daemon_set_share_a_shape() {
    let daemon = |node: &str, bound_to: &str| {
        let pin = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let volume = json!({"name": format!("kube-api-access-{node}"), "projected": {}});
        let spec = json!({"nodeName": bound_to, "affinity": node_terms(&pin), "volumes": [volume]});
        pod(&json!({"metadata": {"name": node, "labels": {"on": node}}, "spec": spec})).pod.shape.clone()
    };
    assert_eq!(daemon("a", "a"), daemon("b", "b"));
    assert!(!daemon("a", "").node_affinity.admits(&Node::new("b", Amount::new())));
}

#[test]
fn a_node_term_that_cannot_be_read_matches_nothing_and_leaves_the_others() {
    let node = Node::new("n", Amount::new());
    let absent = json!({"key": "k", "operator": "DoesNotExist"});
    for odd in
        [json!({"key": "k", "operator": "Near"}), json!({"key": "k", "operator": "Gt", "values": ["x"]})]
    {
        let odd = json!({"matchExpressions": [absent, odd]});
        let alone = pod(&json!({"spec": {"affinity": node_terms(&json!([odd]))}}));
        assert!(!alone.pod.shape.node_affinity.admits(&node));
        let either =
            pod(&json!({"spec": {"affinity": node_terms(&json!([odd, {"matchExpressions": [absent]}]))}}));
        assert!(either.pod.shape.node_affinity.admits(&node) && either.obstacle.is_none());
    }
}

#[test]
fn images_get_a_tag_and_only_lasting_host_ports_count() {
    let with =
        |image: &str, port: u16| json!({"image": image, "ports": [{"hostPort": port, "hostIP": "0.0.0.0"}]});
    let mut sidecar = with("b:1", 2);
    sidecar["restartPolicy"] = "Always".into();
    let spec = json!({"initContainers": [with("a", 1), sidecar], "containers": [with("r:5000/c", 3), with("d@sha256:0", 0)]});
    let shape = pod(&json!({"spec": spec})).pod.shape.clone();
    assert_eq!(shape.images, ["a:latest", "b:1", "r:5000/c:latest", "d@sha256:0"]);
    assert_eq!(
        shape.host_ports.iter().map(|p| (p.port, p.address.clone())).collect::<Vec<_>>(),
        [(2, None), (3, None)]
    );
}

#[test]
fn pod_terms_and_spread_get_what_their_owner_implies() {
    let shape = pod(&json!({
        "metadata": {"namespace": "own", "labels": {"rev": "2"}},
        "spec": {
            "affinity": {"podAffinity": {REQUIRED: [
                {"topologyKey": "zone"},
                {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {}},
            ]}},
            "topologySpreadConstraints": [{
                "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {}, "matchLabelKeys": ["rev", "absent"],
            }],
        },
    }))
    .pod
    .shape
    .clone();
    let [bare, open] = shape.pod_affinity.required.as_slice() else { panic!() };
    assert_eq!((&bare.selector, &bare.namespaces), (&LabelSelector::nothing(), &vec!["own".into()]));
    assert!(
        open.selector.is_empty()
            && open.namespaces.is_empty()
            && open.covers(&"other".into(), Labels::default)
    );
    assert_eq!(shape.spread[0].selector, LabelSelector::equals(&[("rev", "2")].into_iter().collect()));
}

#[test]
fn labels_name_the_queue_and_the_partition() {
    let queued =
        pod(&json!({"metadata": {"labels": {"bayplan.io/queue": "q", "bayplan.io/partition": "p"}}}));
    assert_eq!((queued.queue, queued.partition, queued.obstacle), (Some("q".into()), Some("p".into()), None));
}

#[test]
fn what_cannot_be_honoured_is_named() {
    let volume = |source: &str| json!({"spec": {"volumes": [{"name": "v", source: {}}]}});
    let marked = |map: &str, key: &str| json!({"metadata": {map: {key: "x"}}});
    for (given, expected) in [
        (
            marked("annotations", "kai.scheduler/segment-topology-required-placement"),
            "segments of unknown size",
        ),
        (json!({"spec": {"workloadRef": {"name": "w"}}}), "spec.workloadRef"),
        (json!({"spec": {"overhead": {"cpu": "-1"}}}), "spec.overhead.cpu is not valid"),
        (json!({"spec": {"tolerations": [{"operator": "Like"}]}}), "\"Like\" is not one of Equal, Exists"),
    ] {
        let obstacle = pod(&given).obstacle.unwrap_or_default();
        assert!(obstacle.contains(expected), "{given}: {obstacle}");
    }
    for source in
        ["emptyDir", "configMap", "hostPath", "nfs", "csi", "ephemeral", "iscsi", "awsElasticBlockStore"]
    {
        assert_eq!(pod(&volume(source)).obstacle, None);
    }
}
