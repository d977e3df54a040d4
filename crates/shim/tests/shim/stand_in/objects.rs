//! Objects that a real server would refuse, or does not serve.

use serde_json::{Value, json};

use super::leader::Leader;
use super::{StandIn, pod};

/// Creates a native group with `minimum`, and two members.
fn create_pair(server: &StandIn, name: &str, minimum: impl Into<Value>) {
    let spec = json!({"schedulingPolicy": {"gang": {"minCount": minimum.into()}}});
    server.create(
        "podgroups",
        json!({"metadata": {"namespace": "n", "name": name, "uid": name}, "spec": spec}),
    );
    for member in ["a", "b"] {
        server.create(
            "pods",
            pod(&format!("{name}-{member}"), 0, json!({"schedulingGroup": {"podGroupName": name}})),
        );
    }
}

#[tokio::test]
async fn a_pod_that_does_not_decode_keeps_its_room_or_says_why_it_waits() {
    let server = StandIn::start().await;
    server.create(
        "pods",
        pod("bound", 2, json!({"nodeName": "a", "priority": [], "tolerations": [7, {"key": 7}]})),
    );
    server.create("pods", pod("odd", 0, json!({"nodeSelector": {"zone": 7}})));
    server.create("pods", pod("plain", 1, json!({})));
    let leader = Leader::start(&server, |_| {}).await;
    let statuses = server.receives(2, "status").await;
    leader.stop().await;
    let message = |uid| {
        let status = statuses.iter().find(|status| status.body["metadata"]["uid"] == uid).unwrap();
        status.body["status"]["conditions"][0]["message"].as_str().unwrap()
    };
    assert!(message("odd").starts_with("spec.nodeSelector.zone: invalid type"), "{statuses:?}");
    assert!(message("plain").starts_with("0/1 nodes are available: 1 Insufficient cpu."), "{statuses:?}");
    assert!(server.writes("binding").is_empty());
}

#[tokio::test]
async fn a_native_group_is_found_in_the_version_that_is_served_and_told_of_its_start() {
    let server = StandIn::start().await;
    create_pair(&server, "pair", 2);
    let leader = Leader::start(&server, |_| {}).await;
    server.receives(1, "status").await;
    leader.stop().await;
    let [status] = &server.writes("status")[..] else { panic!("{:?}", server.writes("status")) };
    let condition = &status.body["status"]["conditions"][0];
    assert_eq!(status.body["metadata"]["uid"], "pair");
    assert_eq!([&condition["type"], &condition["status"]], ["PodGroupScheduled", "True"]);
    assert_eq!(server.writes("binding").len(), 2);
}

#[tokio::test]
async fn a_group_that_does_not_decode_stops_neither_a_list_nor_a_watch() {
    let server = StandIn::start().await;
    create_pair(&server, "bad-listed", -2);
    (0..10).for_each(|index| create_pair(&server, &format!("good-{index}"), 2));
    let leader = Leader::start(&server, |_| {}).await;
    server.receives(20, "binding").await;
    create_pair(&server, "bad-watched", "two");
    create_pair(&server, "good-late", 2);
    server.receives(22, "binding").await;
    leader.stop().await;

    let is_good = |name: &Value| name.as_str().unwrap().starts_with("good");
    assert!(server.writes("binding").iter().all(|bind| is_good(&bind.body["metadata"]["name"])));
    let lists = server.requests(|request| request.target == "podgroups" && !request.is_watch);
    assert_eq!(lists.len(), 1);
}
