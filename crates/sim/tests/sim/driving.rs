//! The clock, evictions and plugins' own objects.

use std::time::Duration;

use bayplan_framework::model::{Name, Object, ObjectKey, Watch};
use bayplan_framework::plugin::{
    Assignment, Context, ContextMut, Extensions, Filter, Needs, Permission, Permit, Plugin, PreBind, Status,
    Verdict,
};
use bayplan_framework::snapshot::NodeView;
use bayplan_scheduler::{Settings, WaitReason};
use bayplan_sim::{DEMO, DEMO_CONFIG, ManifestError, Report, SavedKind, Simulation, Trimmer};

use crate::{configured, finish, node, places, pod, registry, run};

/// Holds the pod `slow` at Permit, fails the pod `doomed` at PreBind, and heeds `Freeze` objects.
#[derive(Default)]
struct Awkward;

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Freeze {
    active: bool,
}

impl Object for Freeze {}

impl Plugin for Awkward {
    const NAME: &'static str = "Awkward";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().permit().pre_bind().watches(Watch::new::<Freeze>("example.com/v1", "Freeze"));
    }
}

impl Filter for Awkward {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        match cx.snapshot.object::<Freeze>(&ObjectKey::global(node.facts().name.clone())) {
            Some(Freeze { active: true }) => Err(Status::unschedulable("node(s) were frozen")),
            _ => Ok(()),
        }
    }
}

impl Permit for Awkward {
    fn permit(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &Name) -> Result<Permission, Status> {
        Ok(if cx.pod.name == "slow" { Permission::Wait(Duration::from_mins(10)) } else { Permission::Allow })
    }
}

impl PreBind for Awkward {
    async fn pre_bind(&self, assignment: &Assignment, (): &()) -> Verdict {
        if assignment.pod.name == "doomed" { Err(Status::error("out of luck")) } else { Ok(()) }
    }
}

fn awkward(documents: &[&str]) -> Result<Report, ManifestError> {
    let mut registry = registry();
    registry.register::<Awkward>().enable_by_default::<Awkward>(0);
    finish(Simulation::new(&registry, Settings::default()).unwrap(), documents.join("\n---\n"))
}

#[test]
fn room_held_at_permit_goes_to_another_pod_when_the_wait_times_out() {
    let report = awkward(&[&node("a", ""), &pod("slow", "4", ""), &pod("next", "4", "")]).unwrap();
    assert_eq!(places(&report), "slow@- next@a");
}

#[test]
fn a_pod_that_always_fails_does_not_keep_the_simulation_running() {
    let report = awkward(&[&node("a", ""), &pod("doomed", "1", "")]).unwrap();
    assert!(report.pods[0].message.as_ref().unwrap().contains("out of luck"), "{report}");
}

#[test]
fn a_plugin_gets_the_objects_that_it_watches() {
    let freeze = |active: &str| {
        format!("{{apiVersion: example.com/v1, kind: Freeze, metadata: {{name: a}}, active: {active}}}")
    };
    let with = |active: &str| awkward(&[&node("a", ""), &pod("p", "1", ""), &freeze(active)]);
    assert_eq!(places(&with("true").unwrap()), "p@-");
    assert_eq!(places(&with("false").unwrap()), "p@a");
    assert!(with("7").unwrap_err().to_string().starts_with("in.yaml:5: Freeze.example.com a: active: "));
}

#[test]
fn a_message_describes_the_cluster_as_it_ends() {
    let port = "initContainers: [{restartPolicy: Always, ports: [{hostPort: 80}]}]";
    let report = run(&[&node("a", ""), &pod("huge", "5", port), &pod("small", "1", port)]);
    assert!(report.pods[0].message.as_ref().unwrap().contains("free ports"), "{report}");
}

#[test]
fn every_scheduler_name_is_adopted_but_gates_and_obstacles_hold() {
    let report = run(&[
        &node("a", ""),
        &pod("other", "1", "schedulerName: other"),
        &pod("gated", "1", "schedulingGates: [{name: later}]"),
        &pod("claim", "1", "resourceClaims: [{name: gpu}]"),
    ]);
    assert_eq!(places(&report), "other@a gated@- claim@-");
    assert!(report.pods[1].message.as_ref().unwrap().contains("later"), "{report}");
    assert!(report.pods[2].message.as_ref().unwrap().contains("resourceClaims"), "{report}");
}

#[test]
fn the_demo_shows_spread_a_preemption_and_pods_that_wait() {
    let report = finish(configured(DEMO_CONFIG), DEMO).unwrap();
    let on = |prefix: &str, node: Option<&str>| {
        report.pods.iter().filter(|pod| pod.name.starts_with(prefix) && pod.node.as_deref() == node).count()
    };
    assert_eq!([on("web", Some("cpu-a")), on("web", Some("cpu-b"))], [3, 3], "{report}");
    assert_eq!(
        [on("inference", Some("gpu-a")), on("finetune", None), on("tests", None)],
        [1, 1, 1],
        "{report}"
    );
    let reasons: Vec<_> = report.pods.iter().filter_map(|pod| pod.reason).collect();
    assert_eq!(reasons, [&[WaitReason::Unschedulable; 4][..], &[WaitReason::QuotaExceeded]].concat());
    assert_eq!(on("prepare", None), 3, "{report}");
    assert_eq!(report.evicted.iter().map(|pod| pod.name.as_str()).collect::<Vec<_>>(), ["notebook"]);
}

#[test]
fn a_snapshot_keeps_whole_what_a_plugin_watches_unless_it_has_environments() {
    let mut needs = Needs::default();
    needs.watches =
        ["Freeze", "Service", "Pod", "Deployment"].map(|kind| Watch::new::<Freeze>("v1", kind)).into();
    let object =
        serde_json::json!({"metadata": {"name": "x", "annotations": {"note": "kept"}}, "active": true});
    let trimmer = Trimmer::new(&needs);
    let is_whole = |kind: &&SavedKind| {
        let kept = kind.trim("v1", &object).unwrap_or_default();
        (&kept["metadata"], &kept["active"]) == (&object["metadata"], &object["active"])
    };
    let whole: Vec<_> = trimmer.kinds().iter().filter(is_whole).map(|saved| saved.kind.as_str()).collect();
    assert_eq!(whole, ["Service", "Freeze"]);

    let env =
        serde_json::json!({"containers": [{"name": "main", "env": [{"name": "KEY", "value": "secret"}]}]});
    let annotations = serde_json::json!({"kubectl.kubernetes.io/last-applied-configuration": "secret"});
    for (kind, spec) in
        [("Deployment", serde_json::json!({"template": {"spec": env}})), ("Freeze", serde_json::json!({}))]
    {
        let kind = trimmer.kinds().iter().find(|saved| saved.kind == kind).unwrap();
        let kept =
            kind.trim("v1", &serde_json::json!({"metadata": {"annotations": annotations}, "spec": spec}));
        assert!(!kept.unwrap().to_string().contains("secret"));
    }
}

#[test]
fn a_snapshot_keeps_every_label_and_annotation_that_says_how_to_schedule() {
    let trimmer = Trimmer::new(&Needs::default());
    let pods = trimmer.kinds().iter().find(|saved| saved.kind == "Pod").unwrap();
    for key in bayplan_kubernetes::KNOWN_KEYS.iter().flat_map(|(_, rows)| *rows).flat_map(|(_, keys)| *keys) {
        let words = key.to_string();
        let (place, name) = words["the ".len()..].split_once(' ').unwrap();
        let metadata = serde_json::json!({format!("{place}s"): {name: "[]"}});
        assert_eq!(
            pods.trim("v1", &serde_json::json!({"metadata": metadata})).unwrap()["metadata"],
            metadata
        );
    }
}
