//! The gang that a pod declares.

use std::sync::Arc;

use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::{Event, GangKey, GangKind, GangSpec, Membership, Part};
use serde_json::{Value, json};

use crate::convert::{convert, pod, submission};

const GANG: &str = "bayplan.io/gang";
const MIN: &str = "bayplan.io/min-members";
const ROLES: &str = "bayplan.io/min-role-members";
const BY: &str = "bayplan.io/gang-by";
const REQUIRED: &str = "bayplan.io/topology-required";
const PREFERRED: &str = "bayplan.io/topology-preferred";
const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const KUEUE_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
const KAI_MIN: &str = "kai.scheduler/batch-min-member";

/// The pod `team/p`, of the Job `job`.
pub(crate) fn marked(labels: Value, annotations: Value) -> Value {
    let owner = json!({"kind": "Job", "name": "job", "uid": "j", "controller": true});
    let mut pod =
        json!({"metadata": {"namespace": "team", "name": "p", "uid": "u", "ownerReferences": [owner]}});
    (pod["metadata"]["labels"], pod["metadata"]["annotations"]) = (labels, annotations);
    pod
}

fn bare(annotations: Value) -> Value {
    let mut pod = marked(json!({}), annotations);
    pod["metadata"]["ownerReferences"].take();
    pod
}

#[track_caller]
pub(crate) fn member(given: &Value) -> Arc<Membership> {
    let pod = pod(given);
    assert_eq!(pod.obstacle, None);
    pod.gang.unwrap()
}

/// The gang's kind, its whole key with any UID, and the minimum that the pod gives it.
#[track_caller]
fn summary(given: &Value) -> (GangKind, String, Option<u32>) {
    let member = member(given);
    let GangKey { kind, namespace, name, run, .. } = &member.gang;
    let key =
        if run.is_empty() { format!("{namespace}/{name}") } else { format!("{namespace}/{name}[{run}]") };
    (*kind, key, member.spec.as_ref().map(|spec| spec.root.min_members))
}

#[test]
fn each_way_to_declare_a_gang_is_read() {
    use GangKind::{Controller, Coscheduling, Kai, Kueue, Labels, Native, Volcano};
    let mut native = marked(json!({}), json!({}));
    native["spec"] = json!({"schedulingGroup": {"podGroupName": "g"}});
    let volcano = "scheduling.k8s.io/group-name";
    let early = json!({
        "pod-group.scheduling.sigs.k8s.io/name": "g", "pod-group.scheduling.sigs.k8s.io/min-available": "3",
    });
    let koordinator = json!({"gang.scheduling.koordinator.sh/name": "g", "gang.scheduling.koordinator.sh/min-available": "3"});
    for (given, kind, name, minimum) in [
        (marked(json!({KUEUE_GROUP: "g"}), json!({KUEUE_COUNT: "3"})), Kueue, "team/g", Some(3)),
        (bare(json!({KUEUE_GROUP: "g", KUEUE_COUNT: "3"})), Kueue, "team/g", Some(3)),
        (marked(json!({}), json!({KAI_MIN: "3", "pod-group-name": "g"})), Kai, "team/g", Some(3)),
        (marked(json!({}), json!({"pod-group-name": "g"})), Kai, "team/g", None),
        (marked(json!({}), json!({KAI_MIN: "3"})), Controller, "team/job[j]", Some(3)),
        (bare(json!({MIN: "1", "pod-group-name": "g"})), Controller, "team/p[u]", Some(1)),
        (bare(koordinator), Coscheduling, "team/g", Some(3)),
        (marked(json!({GANG: "g"}), json!({MIN: "4"})), Labels, "team/g", Some(4)),
        (marked(json!({GANG: "g"}), json!({ROLES: "a=1, b=4"})), Labels, "team/g", Some(5)),
        (marked(json!({GANG: "g"}), json!({REQUIRED: "rack"})), Labels, "team/g", Some(1)),
        (marked(json!({GANG: "g"}), json!({MIN: "2", volcano: "auto"})), Labels, "team/g", Some(2)),
        (marked(json!({}), json!({MIN: "4"})), Controller, "team/job[j]", Some(4)),
        (marked(json!({}), json!({PREFERRED: "rack"})), Controller, "team/job[j]", Some(1)),
        (bare(json!({REQUIRED: "rack"})), Controller, "team/p[u]", Some(1)),
        (marked(json!({}), json!({volcano: "g", REQUIRED: "rack"})), Volcano, "team/g", None),
        (
            marked(json!({}), json!({"scheduling.volcano.sh/group-min-member": "3"})),
            Controller,
            "team/job[j]",
            Some(3),
        ),
        (marked(json!({"scheduling.x-k8s.io/pod-group": "g"}), json!({})), Coscheduling, "team/g", None),
        (marked(early, json!({})), Coscheduling, "team/g", Some(3)),
        (native, Native, "team/g", None),
    ] {
        assert_eq!(summary(&given), (kind, name.to_owned(), minimum), "{given}");
    }
    assert_eq!(pod(&marked(json!({GANG: "", "bayplan.io/role": "a"}), json!({}))).gang, None);
}

#[test]
fn a_kueue_group_whose_pods_may_come_one_by_one_is_no_gang() {
    for (key, value) in [("pod-group-fast-admission", "true"), ("pod-suspending-parent", "statefulset")] {
        let annotations = json!({KUEUE_COUNT: "3", format!("kueue.x-k8s.io/{key}"): value});
        let pod = pod(&marked(json!({KUEUE_GROUP: "g"}), annotations));
        assert_eq!((pod.gang, pod.obstacle), (None, None));
    }
}

#[test]
fn a_group_that_kueue_has_placed_is_not_forced_into_one_domain() {
    let mut given =
        bare(json!({KUEUE_GROUP: "g", KUEUE_COUNT: "3", "kueue.x-k8s.io/podset-required-topology": "rack"}));
    assert_eq!(member(&given).topology.required, Some("rack".into()));
    given["metadata"]["annotations"]["kueue.x-k8s.io/workload"] = "g".into();
    assert_eq!(member(&given).topology.required, None);
}

#[test]
fn a_member_has_its_role_and_its_controller() {
    let native =
        member(&marked(json!({GANG: "g", "bayplan.io/role": "a"}), json!({MIN: "9", ROLES: "a=1,b=4"})));
    assert_eq!((native.role.as_deref(), native.controller.as_deref()), (Some("a"), Some("j")));
    let spec = native.spec.as_ref().unwrap();
    assert_eq!((spec.root.min_members, part(spec, "b").min_members), (9, 4));

    let task =
        marked(json!({"volcano.sh/task-spec": "worker"}), json!({"scheduling.k8s.io/group-name": "g"}));
    assert_eq!(member(&task).role.as_deref(), Some("worker"));
}

#[test]
fn the_values_of_the_listed_labels_tell_runs_apart() {
    let run = |labels| summary(&marked(labels, json!({MIN: "2", BY: "a, b"}))).1;
    assert_eq!(run(json!({GANG: "g", "a": "1", "b": "2"})), "team/g[1,2]");
    assert_eq!(run(json!({"a": "1", "b": "2"})), "team/job[j,1,2]");
    assert_ne!(run(json!({GANG: "g", "a": "", "b": "2"})), run(json!({GANG: "g", "a": "2", "b": ""})));
}

#[test]
fn kueues_and_kais_topology_is_read_like_bayplans() {
    for [required, preferred] in [
        [REQUIRED, PREFERRED],
        ["kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology"],
        ["kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement"],
    ] {
        let member = member(&bare(json!({required: "a.io/zone", preferred: "rack, block"})));
        assert_eq!(member.topology.required, Some("a.io/zone".into()));
        assert_eq!(member.topology.preferred, ["rack".into(), "block".into()]);
    }
}

#[test]
fn a_malformed_declaration_keeps_the_pod_waiting_and_says_how_to_mend_it() {
    let named = |annotations| marked(json!({GANG: "g"}), annotations);
    for (mut given, expected) in [
        (bare(json!({KUEUE_GROUP: "g"})), "add the annotation kueue.x-k8s.io/pod-group-total-count"),
        (bare(json!({KUEUE_GROUP: "g", KUEUE_COUNT: "-1"})), "pod-group-total-count is not valid"),
        (bare(json!({KAI_MIN: "2"})), "batch-min-member asks for 2 pods, but the pod has no controller"),
        (marked(json!({"kai.scheduler/subgroup-name": "a"}), json!({})), "add the annotation pod-group-name"),
        (named(json!({})), "has no minimum; add the annotation bayplan.io/min-members"),
        (
            named(json!({MIN: "four"})),
            r#"min-members is not valid: it has "four"; write a whole number from 1 to 100000"#,
        ),
        (named(json!({MIN: "0"})), "from 1 to 100000"),
        (named(json!({MIN: "100001"})), "from 1 to 100000"),
        (named(json!({MIN: "9".repeat(9999)})), r#"99"...; write"#),
        (named(json!({ROLES: "a=1,b"})), r#"it has "b"; write roles and counts, such as launcher=1"#),
        (named(json!({ROLES: "a=1,a=2"})), "each role once"),
        (named(json!({ROLES: "a=4294967295,b=2"})), "add up to between 1 and 100000"),
        (
            named(json!({MIN: "2", BY: "run"})),
            r#"gang-by is not valid: it has "run"; write only the keys of labels"#,
        ),
        (named(json!({REQUIRED: "zone,rack"})), "topology-required is not valid"),
        (
            bare(json!({MIN: "2"})),
            "has no controller and names no gang; give all of them the label bayplan.io/gang",
        ),
    ] {
        let converted = convert::<wire::Pod>(&given);
        assert!(converted.invalid.is_empty(), "the API server takes such a pod");
        let obstacle = submission(converted).obstacle.unwrap_or_default();
        assert!(obstacle.contains(expected), "{obstacle}");

        given["spec"] = json!({"nodeName": "n"});
        assert_eq!((pod(&given).obstacle, pod(&given).gang), (None, None));
    }
}

#[test]
fn members_share_one_spec_and_old_ones_are_let_go() {
    let converter = Converter::new(&Needs::default());
    let spec = |least: u32| {
        let given = marked(json!({GANG: "g"}), json!({ROLES: format!("a={least}")}));
        let given: wire::Pod = serde_json::from_value(given).unwrap();
        submission(converter.convert(&given, None)).gang.unwrap().spec.clone().unwrap()
    };
    let first = spec(1);
    assert!(Arc::ptr_eq(&first, &spec(1)));
    assert!((2..1000).all(|least| spec(least).root.min_members == least));
    assert_eq!(Arc::strong_count(&first), 1);
}

#[test]
fn a_finished_member_is_remembered_unless_it_was_being_deleted() {
    let mut given = marked(json!({GANG: "g"}), json!({MIN: "2"}));
    for (phase, expected) in [("Succeeded", true), ("Failed", false)] {
        given["status"] = json!({"phase": phase});
        let Event::MemberEnded { pod, membership, has_succeeded, .. } = convert::<wire::Pod>(&given).event
        else {
            panic!("{given}")
        };
        assert_eq!((pod.as_str(), membership.gang.name.as_str(), has_succeeded), ("u", "g", expected));
    }
    given["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(matches!(convert::<wire::Pod>(&given).event, Event::PodGone(_)));
}

pub(crate) fn part<'a>(spec: &'a GangSpec, name: &str) -> &'a Part {
    spec.root.named_parts().find(|(known, _)| known.as_str() == name).unwrap().1
}
