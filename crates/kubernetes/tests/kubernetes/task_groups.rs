//! YuniKorn's task groups.

use std::time::Duration;

use bayplan_scheduler::{GangKind, GangTimeout};
use serde_json::{Value, json};

use crate::convert::pod;
use crate::gangs::{marked, member, part};

const GROUPS: &str = "yunikorn.apache.org/task-groups";
const NAME: &str = "yunikorn.apache.org/task-group-name";

fn group(changes: &Value) -> Value {
    let mut group = json!({"name": "a", "minMember": 1, "minResource": {"cpu": 1}});
    group.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    group
}

fn declaring(groups: &Value) -> Value {
    marked(json!({"applicationId": "app"}), json!({GROUPS: groups.to_string(), NAME: "a"}))
}

#[test]
fn a_template_has_the_shape_of_the_pod_that_it_stands_for() {
    let term = json!({"topologyKey": "host", "labelSelector": {"matchLabels": {"k": "v"}}});
    let mut spec = json!({
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
    });
    let mut executors = spec.clone();
    for (key, value) in [
        ("Name", json!("b")),
        ("minmember", json!(4)),
        ("MINRESOURCE", json!({"vcore": "500m", "nvidia.com/gpu": 1})),
        ("labels", json!({"k": "v"})),
        ("unknown", json!(true)),
    ] {
        executors[key] = value;
    }
    let mut driver = declaring(&json!([group(&json!({"affinity": null})), executors]));
    driver["spec"] = json!({"schedulerName": "yunikorn", "priority": 7, "preemptionPolicy": "Never"});
    let member = member(&driver);
    assert_eq!((member.gang.kind, member.gang.to_string()), (GangKind::TaskGroups, "team/app".to_owned()));
    let gang = member.spec.as_ref().unwrap();
    assert_eq!(
        (gang.root.min_members, part(gang, "b").min_members, member.role.as_deref()),
        (5, 4, Some("a"))
    );

    spec.as_object_mut().unwrap().extend(driver["spec"].as_object().unwrap().clone());
    spec["containers"] = json!([{"resources": {"requests": {"cpu": "500m", "nvidia.com/gpu": 1}}}]);
    let executor = pod(&json!({"metadata": {"namespace": "team", "labels": {"k": "v"}}, "spec": spec})).pod;
    let mut expected = (*executor.shape).clone();
    expected.images.clear();
    assert_eq!(
        part(gang, "b").template,
        Some(bayplan_scheduler::Template::new(expected.into(), executor.labels.clone()))
    );
}

#[test]
fn a_pod_with_only_a_groups_name_joins_its_applications_gang() {
    let named = member(&marked(json!({"spark-app-selector": "app"}), json!({NAME: "b"})));
    assert_eq!((&named.gang, &named.spec), (&member(&declaring(&json!([group(&json!({}))]))).gang, &None));
    assert_eq!(member(&marked(json!({}), json!({NAME: "b"}))).gang.name, "yunikorn-team-autogen");
    assert_eq!(pod(&marked(json!({"applicationId": "app"}), json!({}))).gang, None);
    assert_eq!(pod(&declaring(&json!([]))).gang, None);
}

#[test]
fn a_group_of_zero_asks_for_nothing() {
    let idle = json!({"name": "workers", "minMember": 0});
    for (groups, minimum) in [(json!([group(&json!({})), idle]), 1), (json!([idle]), 0)] {
        let member = member(&declaring(&groups));
        let spec = member.spec.as_ref().unwrap();
        assert_eq!((spec.root.min_members, spec.timeout.is_some()), (minimum, minimum > 0));
        assert_eq!((part(spec, "workers").min_members, &part(spec, "workers").template), (0, &None));
    }
}

#[test]
fn a_policy_that_cannot_be_read_is_the_default() {
    for (policy, seconds, style) in [
        ("", 900, GangTimeout::Soft),
        ("placeholderTimeoutInSeconds=30 gangSchedulingStyle=Hard", 30, GangTimeout::Hard),
        ("placeholderTimeoutInSeconds=-1 gangSchedulingStyle=hard junk", 900, GangTimeout::Soft),
    ] {
        let mut given = declaring(&json!([group(&json!({}))]));
        given["metadata"]["annotations"]["yunikorn.apache.org/schedulingPolicyParameters"] = policy.into();
        assert_eq!(
            member(&given).spec.as_ref().unwrap().timeout,
            Some((Duration::from_secs(seconds), style))
        );
    }
}

#[test]
fn malformed_groups_keep_the_pod_waiting_and_name_the_field() {
    let with = |changes: Value| json!([group(&json!({"name": "first"})), group(&changes)]);
    for (groups, expected) in [
        (json!({"name": "a"}), "write a JSON list of groups"),
        (with(json!({"name": null})), "[1].name: is missing"),
        (with(json!({"name": "first"})), "[1].name: is that of an earlier group"),
        (with(json!({"minMember": null})), "[1].minMember: is missing"),
        (with(json!({"minMember": "2"})), "[1].minMember: invalid type"),
        (with(json!({"minMember": 10_000})), "more than 10000 members in all"),
        (with(json!({"minResource": null})), "[1].minResource: is missing"),
        (with(json!({"minResource": {"cpu": "-1"}})), "[1].minResource.cpu: is -1"),
        (with(json!({"minResource": {"cpu": 1, "vcore": 1}})), "both cpu and vcore"),
        (with(json!({"minResource": {"pods": 1}})), "[1].minResource.pods: is not a resource"),
        (with(json!({"tolerations": [{"operator": "Like"}]})), "[1].tolerations[0].operator: "),
    ] {
        let obstacle = pod(&declaring(&groups)).obstacle.unwrap_or_default();
        assert!(obstacle.contains(GROUPS) && obstacle.contains(expected), "{obstacle}");
    }
}
