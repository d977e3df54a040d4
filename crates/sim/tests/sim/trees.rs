//! Gangs with parts, from other systems' manifests and from snapshots of them.

use bayplan_framework::plugin::Needs;
use bayplan_scheduler::WaitReason;
use bayplan_sim::{Report, Trimmer};
use serde_json::{Value, json};

use crate::{finish, places, simulation, why};

const KAI: &str = "scheduling.run.ai/v2alpha2";
const NATIVE: &str = "scheduling.k8s.io/v1alpha3";

fn object(version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Nodes of one CPU, named and labelled by their rack: `a0`, `b0`, `b1` and so on.
fn racks(sizes: &[usize]) -> Vec<Value> {
    let node = |rack: char, number| {
        let metadata = json!({"name": format!("{rack}{number}"), "labels": {"rack": rack}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": {"cpu": 1, "pods": 9}}})
    };
    sizes
        .iter()
        .zip('a'..='z')
        .flat_map(|(size, rack)| (0..*size).map(move |number| node(rack, number)))
        .collect()
}

fn pod(name: &str, labels: &Value, annotations: &Value) -> Value {
    let mut pod =
        object("v1", "Pod", name, &json!({"containers": [{"resources": {"requests": {"cpu": 1}}}]}));
    pod["metadata"] = json!({"name": name, "labels": labels, "annotations": annotations});
    pod
}

fn run(objects: &[Value]) -> Report {
    finish(simulation(), json!({"kind": "List", "items": objects}).to_string()).unwrap()
}

/// The first letter of each pod's node, which must be the same in a snapshot of the objects.
fn racks_taken(sizes: &[usize], objects: &[Value]) -> String {
    let objects = [&racks(sizes), objects].concat();
    let trimmer = Trimmer::new(&Needs::default());
    let save = |object: &Value| {
        let version = object["apiVersion"].as_str().unwrap();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        let kind =
            trimmer.kinds().iter().find(|kind| kind.group == group && object["kind"] == kind.kind).unwrap();
        kind.trim(version, object).unwrap()
    };
    let report = run(&objects);
    assert!(report.skipped.is_empty(), "{report}");
    assert_eq!(places(&run(&objects.iter().map(save).collect::<Vec<_>>())), places(&report));
    first_letters(&report)
}

fn first_letters(report: &Report) -> String {
    report.pods.iter().map(|pod| &pod.node.as_deref().unwrap_or("-")[..1]).collect()
}

#[track_caller]
fn assert_pairs(taken: &str) {
    assert!(["bbcc", "ccbb"].contains(&taken), "{taken}");
}

#[test]
fn an_indexed_jobs_segments_have_a_rack_each_and_another_jobs_pods_say_what_they_lack() {
    let under = |mode: &str| {
        let annotations = json!({"bayplan.io/min-members": "4", "bayplan.io/segment-size": "2", "bayplan.io/segment-topology": "rack"});
        let template = json!({"metadata": {"annotations": annotations}, "spec": pod("", &json!({}), &json!({}))["spec"]});
        let spec = json!({"parallelism": 4, "completions": 4, "completionMode": mode, "template": template});
        run(&[racks(&[1, 2, 3]), vec![object("batch/v1", "Job", "j", &spec)]].concat())
    };
    let report = under("NonIndexed");
    assert_eq!(report.pods[0].reason, Some(WaitReason::Unsupported));
    assert!(why(&report, "j-00001").contains("completionMode: Indexed"), "{report}");
    assert_pairs(&first_letters(&under("Indexed")));
}

#[test]
fn kueues_slices_follow_the_label_that_the_pods_name() {
    let annotations = json!({
        "kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/pod-group-total-count": "4",
        "kueue.x-k8s.io/pod-group-pod-index-label": "number", "kueue.x-k8s.io/pod-index-offset": "1",
        "kueue.x-k8s.io/podset-slice-size": "2", "kueue.x-k8s.io/podset-slice-required-topology": "rack",
    });
    let pods = ["1", "2", "3", "4"]
        .map(|number| pod(&format!("p{number}"), &json!({"number": number}), &annotations));
    assert_pairs(&racks_taken(&[1, 2, 3], &pods));
    assert_eq!(racks_taken(&[1, 1, 3], &pods), "----");
}

#[test]
fn volcanos_subgroups_keep_to_hyper_nodes() {
    let leaf = |rack: &str, selector: Value| {
        let spec =
            json!({"tier": 1, "tierName": "leaf", "members": [{"type": "Node", "selector": selector}]});
        object("topology.volcano.sh/v1alpha1", "HyperNode", rack, &spec)
    };
    let policy = json!({"name": "p", "subGroupSize": 2, "matchLabelKeys": ["shard"], "networkTopology": {"highestTierName": "leaf"}});
    let mut objects = vec![
        leaf("a", json!({"exactMatch": {"name": "a0"}})),
        leaf("b", json!({"regexMatch": {"pattern": "^b"}})),
        leaf("c", json!({"labelMatch": {"matchLabels": {"rack": "c"}}})),
        object(
            "scheduling.volcano.sh/v1beta1",
            "PodGroup",
            "g",
            &json!({"minMember": 4, "subGroupPolicy": [policy]}),
        ),
    ];
    let group = json!({"scheduling.k8s.io/group-name": "g"});
    objects.extend(["w0", "w1", "x0", "x1"].map(|name| pod(name, &json!({"shard": name[..1]}), &group)));
    assert_pairs(&racks_taken(&[1, 2, 3], &objects));
    assert_eq!(racks_taken(&[1, 1, 3], &objects), "----");
}

#[test]
fn kais_group_starts_with_as_many_whole_subgroups_as_it_needs() {
    let with = |spec: Value| {
        let member = |name: &str| {
            pod(name, &json!({"kai.scheduler/subgroup-name": name[..1]}), &json!({"pod-group-name": "g"}))
        };
        [["w0", "w1", "x0", "x1"].map(member).to_vec(), vec![object(KAI, "PodGroup", "g", &spec)]].concat()
    };
    let subgroups = ["w", "x"].map(
        |name| json!({"name": name, "minMember": 2, "topologyConstraint": {"requiredTopologyLevel": "rack"}}),
    );
    assert_pairs(&racks_taken(&[1, 2, 3], &with(json!({"subGroups": subgroups}))));
    assert_eq!(racks_taken(&[1, 3], &with(json!({"subGroups": subgroups}))), "----");
    let one = racks_taken(&[1, 3], &with(json!({"minSubGroup": 1, "subGroups": subgroups})));
    assert!(["bb--", "--bb"].contains(&one.as_str()), "{one}");

    let report = run(&[racks(&[4]), with(json!({"subGroups": [{"name": "w", "parent": "w"}]}))].concat());
    assert!(
        why(&report, "w0").starts_with("in the PodGroup g, spec.subGroups[0].parent leads into a cycle"),
        "{report}"
    );
}

#[test]
fn the_groups_in_a_composite_one_start_together() {
    let with = |top: Value| {
        let child = json!({
            "schedulingPolicy": {"gang": {"minCount": 2}}, "parentCompositePodGroupName": "top",
            "schedulingConstraints": {"topology": [{"key": "rack"}]},
        });
        let mut objects = ["w", "x"].map(|name| object(NATIVE, "PodGroup", name, &child)).to_vec();
        objects.push(object(NATIVE, "CompositePodGroup", "top", &top));
        for name in ["w0", "w1", "x0", "x1"] {
            let mut member = pod(name, &json!({}), &json!({}));
            member["spec"]["schedulingGroup"] = json!({"podGroupName": name[..1]});
            objects.push(member);
        }
        objects
    };
    let both = with(json!({"schedulingPolicy": {"gang": {"minGroupCount": 2}}}));
    assert_pairs(&racks_taken(&[1, 2, 3], &both));
    assert_eq!(racks_taken(&[1, 3], &both), "----");
    let one = racks_taken(&[1, 3], &with(json!({"schedulingPolicy": {"basic": {}}})));
    assert!(["bb--", "--bb"].contains(&one.as_str()), "{one}");
    let cyclic = with(json!({"schedulingPolicy": {"basic": {}}, "parentCompositePodGroupName": "top"}));
    assert_eq!(racks_taken(&[4], &cyclic), "----");
}
