//! The kinds of `PodGroup`.

use std::sync::Arc;

use bayplan_kubernetes::wire::{CoschedulingPodGroup, KaiPodGroup, NativePodGroup, VolcanoPodGroup};
use bayplan_kubernetes::{Convert, Converter};
use bayplan_scheduler::{DeclaredGang, Event};
use serde_json::{Value, json};

use crate::convert::convert;
use crate::gangs::{marked, member, part};

pub(crate) fn group(spec: Value) -> Value {
    let mut group = json!({"metadata": {"namespace": "team", "name": "g"}});
    group["spec"] = spec;
    group
}

pub(crate) fn declared<T: Convert>(group: &Value) -> Arc<DeclaredGang> {
    let Event::Gang(_, Some(gang)) = convert::<T>(group).event else { panic!("{group}") };
    gang
}

#[test]
fn a_group_its_removal_and_its_pods_name_one_gang() {
    fn check<T: Convert>(pod: &Value) {
        let given = group(json!({}));
        let removal = Converter::removal::<T>(serde_json::from_value::<T>(given.clone()).unwrap().meta());
        let (Event::Gang(added, Some(_)), Event::Gang(removed, None)) = (convert::<T>(&given).event, removal)
        else {
            panic!()
        };
        assert_eq!([&added, &removed], [&member(pod).gang; 2]);
    }
    check::<VolcanoPodGroup>(&marked(json!({}), json!({"scheduling.k8s.io/group-name": "g"})));
    check::<CoschedulingPodGroup>(&marked(json!({"scheduling.x-k8s.io/pod-group": "g"}), json!({})));
    check::<KaiPodGroup>(&marked(json!({}), json!({"pod-group-name": "g"})));
    check::<NativePodGroup>(&group(json!({"schedulingGroup": {"podGroupName": "g"}})));
}

#[test]
fn a_volcano_group_gives_its_minimums_queue_and_admission() {
    let counted = json!({"count/pods": 3, "pods": 3, "cpu": 6, "requests.cpu": 6, "limits.cpu": 9, "requests.a.io/gpu": 2, "a.io/gpu": 2});
    let mut given = group(json!({
        "minMember": 3, "minTaskMember": {"ps": 1, "worker": 2}, "minResources": counted, "queue": "research",
        "networkTopology": {"mode": "soft"},
    }));
    let gang = declared::<VolcanoPodGroup>(&given);
    assert_eq!((gang.spec.root.min_members, part(&gang.spec, "worker").min_members), (3, 2));
    assert_eq!(gang.min_resources, "cpu=6, pods=3, a.io/gpu=2".parse().unwrap());
    assert_eq!((gang.queue.as_deref(), gang.scheduler_name.as_deref()), (Some("research"), Some("volcano")));
    assert!(!gang.is_admitted && gang.obstacle.is_none());

    (given["spec"]["minMember"], given["spec"]["queue"]) = (2.into(), "default".into());
    given["status"] = json!({"phase": "Inqueue"});
    let gang = declared::<VolcanoPodGroup>(&given);
    assert!(gang.spec.root.named_parts().next().is_none() && gang.queue.is_none() && gang.is_admitted);
}

#[test]
fn a_native_group_is_a_gang_or_asks_for_no_minimum() {
    let gang = declared::<NativePodGroup>(&group(json!({
        "schedulingPolicy": {"gang": {"minCount": 4}}, "schedulingConstraints": {"topology": [{"key": "rack"}]},
        "disruptionMode": {"all": {}},
    })));
    assert_eq!((gang.spec.root.min_members, &gang.spec.root.topology.required), (4, &Some("rack".into())));
    let basic = declared::<NativePodGroup>(&group(
        json!({"schedulingPolicy": {"basic": {}}, "disruptionMode": "Pod"}),
    ));
    assert_eq!((basic.spec.root.min_members, &basic.obstacle), (0, &None));
}

#[test]
fn what_a_group_asks_for_and_cannot_have_is_an_obstacle() {
    let volcano = |spec| declared::<VolcanoPodGroup>(&group(spec));
    let native = |spec| declared::<NativePodGroup>(&group(spec));
    for (gang, expected) in [
        (volcano(json!({"minMember": 100_001})), "spec.minMember is 100001, but must be from 0 to 100000"),
        (volcano(json!({"minResources": {"cpu": "lots"}})), "spec.minResources.cpu is not valid"),
        (declared::<CoschedulingPodGroup>(&group(json!({"minMember": -1}))), "spec.minMember is -1"),
        (native(json!({})), "exactly one of basic and gang"),
    ] {
        let obstacle = gang.obstacle.as_deref().unwrap_or_default();
        assert!(obstacle.starts_with("in the PodGroup g, ") && obstacle.contains(expected), "{obstacle}");
    }
}
