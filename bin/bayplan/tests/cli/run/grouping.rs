//! In a cluster where Volcano's controller may group the pods for `volcano`.

use serde_json::json;
use xtask::ControlPlane;

use super::gangs::{Group, VOLCANO};
use super::stage::{Stage, eventually};

const AWAITS_GROUP: &str = "waits for the controller of volcano";
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podgroups.scheduling.volcano.sh";
const CLASSES: &str = "priorityclasses";

#[test]
fn awaits_volcanos_groups_and_reads_their_classes_while_those_are_served() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let stage = Stage::new(&plane, "volcano");
    let config = stage.configure("[gangs]\ncontroller-wait = '1h'");
    let daemon = stage.start(&[&config]);
    stage.submit("early", "2", json!({}));
    stage.binds("early");
    let follows_classes = |metrics: Option<String>| metrics.map(|text| text.contains(CLASSES));
    assert_eq!(follows_classes(daemon.get("/metrics")), Some(false));

    stage.define(VOLCANO, "PodGroup", "Namespaced");
    daemon.logs("podgroups.scheduling.volcano.sh can be read now");
    for pod in ["a", "b"] {
        stage.submit(pod, "1", json!({}));
        assert_eq!(stage.waits(pod, AWAITS_GROUP), "WaitingForGang");
    }
    assert_eq!(follows_classes(daemon.get("/metrics")), Some(true));

    // The standby lists everything again as it takes over.
    let standby = stage.start(&[&config]);
    daemon.stop();
    stage.submit("bare", "0", json!({}));
    stage.waits("bare", AWAITS_GROUP);

    // Only the group's class makes room for these two.
    let mut spec = stage.high_priority();
    spec["minMember"] = 2.into();
    Group::create(&stage, VOLCANO, "job", spec);
    for pod in ["a", "b"] {
        let annotations = json!({"scheduling.k8s.io/group-name": "job"});
        stage.api.patch(&stage.path(pod), &json!({"metadata": {"annotations": annotations}})).unwrap();
    }
    stage.event("early", "Preempted");
    stage.api.reap().unwrap();
    stage.binds("a");
    stage.binds("b");
    assert!(stage.pod("bare")["spec"]["nodeName"].is_null());

    stage.api.delete_now(DEFINITION).unwrap();
    stage.binds("bare");
    eventually("the end of the watch", || {
        follows_classes(standby.get("/metrics")).filter(|follows| !follows)
    });
}
