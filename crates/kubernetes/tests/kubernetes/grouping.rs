//! What a Volcano group does for pods that exist before it, or before its priority class.

use bayplan_framework::engine::Path;
use bayplan_scheduler::{Event, Subject};
use serde_json::{Value, json};

use crate::objects::{node, object, pod, with};
use crate::site::Site;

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
fn site(config: &str) -> Site {
    let mut site = Site::configured(&format!("{PROFILES}{config}"), Path::Fast, [node("n")]);
    site.tell(Event::GangController("volcano".into(), true));
    site
}

/// The priority that the loop gives a pod.
fn priority(site: &mut Site, pod: &str) -> i32 {
    site.scheduler.explain(&Subject::new("default", pod)).unwrap().pod.shape.priority
}

#[test]
fn a_bare_pod_for_volcano_waits_for_its_group_and_then_starts_with_it() {
    let (mut site, names) = (site(""), ["a", "b", "c"]);
    site.add(names.map(|name| for_volcano(name, "2"))).wait(59);
    assert_eq!(site.places(), "a@- b@- c@-");
    assert!(site.why("a").starts_with(AWAITS_GROUP) && site.why("a").contains("60s"), "{}", site.why("a"));

    // The controller does not reach all of them at once.
    site.add([group("g", 3, ""), in_group(for_volcano("a", "2"), "g")]);
    assert!(site.why("a").contains("has 1 of the 3 members"), "{}", site.why("a"));
    site.add(["b", "c"].map(|name| in_group(for_volcano(name, "2"), "g"))).wait(600);
    assert_eq!(site.places(), "a@- b@- c@-");
    assert!(!site.add([node("m")]).wait(10).places().contains("@-"), "{}", site.places());
}

#[test]
fn it_goes_on_alone_once_no_controller_has_come() {
    let mut site = site("[gangs]\ncontroller-wait = '10s'");
    site.add([for_volcano("a", "1")]).wait(9);
    assert_eq!(site.add([for_volcano("b", "1")]).places(), "a@- b@-");
    assert_eq!(site.wait(1).places(), "a@n b@-");
    assert_eq!(site.wait(9).places(), "a@n b@n");
}

#[test]
fn nothing_waits_for_a_controller_that_is_not_expected() {
    assert_eq!(site("[gangs]\ncontroller-wait = '0s'").add([for_volcano("a", "1")]).places(), "a@n");

    let mut site = site("");
    let declared =
        with(for_volcano("gang", "1"), "metadata.annotations", json!({"bayplan.io/min-members": "1"}));
    assert_eq!(
        site.add([for_volcano("bare", "1"), declared, pod("other", "1")]).places(),
        "bare@- gang@n other@n"
    );
    assert_eq!(site.tell(Event::GangController("volcano".into(), false)).places(), "bare@n gang@n other@n");
}

#[test]
fn members_follow_their_groups_class_whenever_either_arrives_changes_or_goes() {
    let mut site = site("");
    let member = |name, cpu| with(in_group(for_volcano(name, cpu), "g"), "spec.priority", 5);
    let expect = |site: &mut Site, expected: i32| {
        assert_eq!(["running", "waiting"].map(|pod| priority(site, pod)), [expected; 2]);
    };
    expect(site.add([with(member("running", "1"), "spec.nodeName", "n"), member("waiting", "9")]), 5);
    expect(site.add([group("g", 1, "high")]), 5);
    expect(site.add([class("high", 1000), class("low", 1)]), 1000);
    // The cluster's copy of a pod still has its own.
    expect(site.add([with(member("running", "1"), "spec.nodeName", "n"), member("waiting", "9")]), 1000);
    expect(site.add([class("high", 900)]), 900);
    expect(site.add([group("g", 1, "low")]), 1);
    site.restart();
    expect(site.settle(), 1);
    site.server.delete("PriorityClass", "low");
    expect(site.settle(), 5);
    expect(site.add([group("g", 1, "high")]), 900);
    site.server.delete("PodGroup", "g");
    expect(site.settle(), 5);
}

#[test]
fn a_class_that_arrives_late_shields_a_running_member_and_lets_a_waiting_one_preempt() {
    let mut site = site("");
    site.add([group("spark", 1, "high"), in_group(for_volcano("driver", "4"), "spark")]);
    site.add([class("high", 1000), with(pod("minor", "4"), "spec.priority", 10)]).wait(10);
    site.add([group("urgent", 1, "higher"), in_group(for_volcano("urgent", "4"), "urgent")]).wait(10);
    assert_eq!(site.places(), "driver@n minor@- urgent@-");
    assert_eq!(site.add([class("higher", 2000)]).wait(10).places(), "minor@- urgent@n");
    assert_eq!(site.evicted, ["driver"]);
}

#[test]
fn a_class_counts_for_nothing_if_that_is_turned_off_and_never_as_the_systems() {
    let objects = || {
        let critical = "system-node-critical";
        [class(critical, 2_000_001_000), group("g", 1, critical), in_group(for_volcano("a", "1"), "g")]
    };
    assert_eq!(priority(site("").add(objects()), "a"), 1_000_000_000);
    assert_eq!(priority(site("[gangs]\npriority-classes = false").add(objects()), "a"), 0);
}
