//! What a Volcano group does for pods that exist before it, or before its priority class.

use bayplan_framework::engine::Path;
use bayplan_scheduler::{Event, Subject};
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::{node, object, pod, with};

const PROFILES: &str = "[profiles.volcano]\n[profiles.bayplan]\n";
const AWAITS_GROUP: &str = "WaitingForGang: waits for the controller of volcano to put it in a PodGroup";

fn group(name: &str, min_member: u32, class: &str) -> Value {
    let spec = json!({"minMember": min_member, "priorityClassName": class});
    with(object("PodGroup", name, json!({"spec": spec})), "metadata.namespace", "default")
}

fn class(name: &str, value: i32) -> Value {
    object("PriorityClass", name, json!({"value": value}))
}

fn for_volcano(name: &str, cpu: &str) -> Value {
    with(pod(name, cpu), "spec.schedulerName", "volcano")
}

fn in_group(pod: Value, group: &str) -> Value {
    with(pod, "metadata.annotations", json!({"scheduling.k8s.io/group-name": group}))
}

/// One node of four CPUs, in a cluster that has Volcano's controller.
fn harness(config: &str) -> Harness {
    let mut harness = Harness::configured(&format!("{PROFILES}{config}"), Path::Fast, [node("n")]);
    harness.tell(Event::GangController("volcano".into(), true));
    harness
}

/// The priority that the loop gives a pod.
fn priority(harness: &mut Harness, pod: &str) -> i32 {
    harness.scheduler.explain(&Subject::new("default", pod)).unwrap().pod.shape.priority
}

#[test]
fn a_bare_pod_for_volcano_waits_for_its_group_and_then_starts_with_it() {
    let (mut harness, names) = (harness(""), ["a", "b", "c"]);
    harness.add(names.map(|name| for_volcano(name, "2"))).wait(59);
    assert_eq!(harness.places(), "a@- b@- c@-");
    assert!(
        harness.why("a").starts_with(AWAITS_GROUP) && harness.why("a").contains("60s"),
        "{}",
        harness.why("a")
    );

    // The controller does not reach all of them at once.
    harness.add([group("g", 3, ""), in_group(for_volcano("a", "2"), "g")]);
    assert!(harness.why("a").contains("has 1 of the 3 members"), "{}", harness.why("a"));
    harness.add(["b", "c"].map(|name| in_group(for_volcano(name, "2"), "g"))).wait(600);
    assert_eq!(harness.places(), "a@- b@- c@-");
    assert!(!harness.add([node("m")]).wait(10).places().contains("@-"), "{}", harness.places());
}

#[test]
fn it_goes_on_alone_once_no_controller_has_come() {
    let mut harness = harness("[gangs]\ncontroller-wait = '10s'");
    harness.add([for_volcano("a", "1")]).wait(9);
    assert_eq!(harness.add([for_volcano("b", "1")]).places(), "a@- b@-");
    assert_eq!(harness.wait(1).places(), "a@n b@-");
    assert_eq!(harness.wait(9).places(), "a@n b@n");
}

#[test]
fn nothing_waits_for_a_controller_that_is_not_expected() {
    assert_eq!(harness("[gangs]\ncontroller-wait = '0s'").add([for_volcano("a", "1")]).places(), "a@n");

    let mut harness = harness("");
    let declared =
        with(for_volcano("gang", "1"), "metadata.annotations", json!({"bayplan.io/min-members": "1"}));
    assert_eq!(
        harness.add([for_volcano("bare", "1"), declared, pod("other", "1")]).places(),
        "bare@- gang@n other@n"
    );
    assert_eq!(
        harness.tell(Event::GangController("volcano".into(), false)).places(),
        "bare@n gang@n other@n"
    );
}

#[test]
fn members_follow_their_groups_class_whenever_either_arrives_changes_or_goes() {
    let mut harness = harness("");
    let member = |name, cpu| with(in_group(for_volcano(name, cpu), "g"), "spec.priority", 5);
    let expect = |harness: &mut Harness, expected: i32| {
        assert_eq!(["running", "waiting"].map(|pod| priority(harness, pod)), [expected; 2]);
    };
    expect(harness.add([with(member("running", "1"), "spec.nodeName", "n"), member("waiting", "9")]), 5);
    expect(harness.add([group("g", 1, "high")]), 5);
    expect(harness.add([class("high", 1000), class("low", 1)]), 1000);
    // The cluster's copy of a pod still has its own.
    expect(harness.add([with(member("running", "1"), "spec.nodeName", "n"), member("waiting", "9")]), 1000);
    expect(harness.add([class("high", 900)]), 900);
    expect(harness.add([group("g", 1, "low")]), 1);
    harness.restart();
    expect(harness.settle(), 1);
    harness.server.delete("PriorityClass", "low");
    expect(harness.settle(), 5);
    expect(harness.add([group("g", 1, "high")]), 900);
    harness.server.delete("PodGroup", "g");
    expect(harness.settle(), 5);
}

#[test]
fn a_class_that_arrives_late_shields_a_running_member_and_lets_a_waiting_one_preempt() {
    let mut harness = harness("");
    harness.add([group("spark", 1, "high"), in_group(for_volcano("driver", "4"), "spark")]);
    harness.add([class("high", 1000), with(pod("minor", "4"), "spec.priority", 10)]).wait(10);
    harness.add([group("urgent", 1, "higher"), in_group(for_volcano("urgent", "4"), "urgent")]).wait(10);
    assert_eq!(harness.places(), "driver@n minor@- urgent@-");
    assert_eq!(harness.add([class("higher", 2000)]).wait(10).places(), "minor@- urgent@n");
    assert_eq!(harness.evicted, ["driver"]);
}

#[test]
fn a_class_counts_for_nothing_if_that_is_turned_off_and_never_as_the_systems() {
    let objects = || {
        let critical = "system-node-critical";
        [class(critical, 2_000_001_000), group("g", 1, critical), in_group(for_volcano("a", "1"), "g")]
    };
    assert_eq!(priority(harness("").add(objects()), "a"), 1_000_000_000);
    assert_eq!(priority(harness("[gangs]\npriority-classes = false").add(objects()), "a"), 0);
}
