//! In a cluster where Volcano's controller may group the pods for `volcano`.

use serde_json::json;
use xtask::ControlPlane;

use super::fixture::{Fixture, eventually};
use super::gangs::{Group, VOLCANO};

const AWAITS_GROUP: &str = "waits for the controller of volcano";
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podgroups.scheduling.volcano.sh";
const CLASSES: &str = "priorityclasses";

#[test]
fn awaits_volcanos_groups_and_reads_their_classes_while_those_are_served() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let fixture = Fixture::new(&plane, "volcano");
    let config = fixture.configure("[gangs]\ncontroller-wait = '1h'");
    let daemon = fixture.start(&[&config]);
    fixture.submit("early", "2", json!({}));
    fixture.binds("early");
    let follows_classes = |metrics: Option<String>| metrics.map(|text| text.contains(CLASSES));
    assert_eq!(follows_classes(daemon.get("/metrics")), Some(false));

    fixture.define(VOLCANO, "PodGroup", "Namespaced");
    daemon.logs("podgroups.scheduling.volcano.sh can be read now");
    for pod in ["a", "b"] {
        fixture.submit(pod, "1", json!({}));
        assert_eq!(fixture.waits(pod, AWAITS_GROUP), "WaitingForGang");
    }
    assert_eq!(follows_classes(daemon.get("/metrics")), Some(true));

    // The standby lists everything again as it takes over.
    let standby = fixture.start(&[&config]);
    daemon.stop();
    fixture.submit("bare", "0", json!({}));
    fixture.waits("bare", AWAITS_GROUP);

    // Only the group's class makes room for these two.
    let mut spec = fixture.high_priority();
    spec["minMember"] = 2.into();
    Group::create(&fixture, VOLCANO, "job", spec);
    for pod in ["a", "b"] {
        let annotations = json!({"scheduling.k8s.io/group-name": "job"});
        fixture.api.patch(&fixture.path(pod), &json!({"metadata": {"annotations": annotations}})).unwrap();
    }
    fixture.event("early", "Preempted");
    fixture.api.reap().unwrap();
    fixture.binds("a");
    fixture.binds("b");
    assert!(fixture.pod("bare")["spec"]["nodeName"].is_null());

    fixture.api.delete_now(DEFINITION).unwrap();
    fixture.binds("bare");
    eventually("the end of the watch", || {
        follows_classes(standby.get("/metrics")).filter(|follows| !follows)
    });
}
