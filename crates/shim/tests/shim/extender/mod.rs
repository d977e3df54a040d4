mod fixture;
mod tls;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::StatusCode;
use bayplan_config::ExtenderSettings;
use bayplan_framework::model::{Taint, TaintEffect};
use bayplan_framework::testing::{NodeBuilder, node, pod};
use bayplan_kubernetes::api::Offline;
use bayplan_shim::extender::Extenders;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use self::fixture::{Extender, Fixture, Reply, whole_node};

const FILTER: &str = "filter = 'verb'\nnode-cache-capable = true\n";

type Answer = fn(&Value) -> Reply;

/// The plugins prefer `a`.
fn nodes() -> [NodeBuilder; 2] {
    [node("a", "cpu=16"), node("b", "cpu=2")]
}

#[test]
fn only_an_extender_whose_settings_changed_is_made_anew() {
    let [a, b] = ["a", "b"].map(|path| ExtenderSettings::new(format!("http://127.0.0.1/{path}")));
    let before = Extenders::new(&[a.clone(), b.clone()], Arc::new(Offline)).unwrap();
    let mut changed = a;
    changed.weight += 1;
    let (after, before) = (before.reconfigured(&[b, changed]).unwrap().to_vec(), before.to_vec());
    assert!(Arc::ptr_eq(&after[0], &before[1]) && !Arc::ptr_eq(&after[1], &before[0]));
}

#[tokio::test]
async fn a_filter_gets_the_whole_pod_and_the_names_of_the_feasible_nodes() {
    for reply in [
        json!({"Nodes": null, "NodeNames": ["b"], "FailedNodes": null, "Error": ""}),
        json!({"nodenames": ["b"], "failedNodes": {"a": null}, "error": null, "extra": 1}),
        json!({"nodes": {"items": [whole_node("b")]}}),
    ] {
        let mut extender = Extender::answering(reply).await;
        let mut fixture =
            Fixture::new(&extender.url, FILTER, nodes().into_iter().chain([node("small", "cpu=100m")]));
        assert_eq!(fixture.schedule(pod("p", "cpu=1")).await, "on b");
        let request = extender.request().await;
        assert_eq!((&request["NodeNames"], &request["Nodes"]), (&json!(["a", "b"]), &Value::Null));
        assert_eq!(request["Pod"]["spec"]["hostname"], "h");
    }
}

#[tokio::test]
async fn a_filters_reasons_reach_the_pod() {
    let reply = json!({"FailedNodes": {"a": "no slot"}, "FailedAndUnresolvableNodes": {"b": "wrong\nboard"}});
    let extender = Extender::answering(reply).await;
    let outcome = Fixture::new(&extender.url, FILTER, nodes()).schedule(pod("p", "cpu=1")).await;
    assert!(
        outcome.starts_with("Unschedulable: 0/2 nodes are available: 1 no slot, 1 wrong board."),
        "{outcome}"
    );
}

#[tokio::test]
async fn whole_nodes_are_listed_once_and_fetched_again_only_when_they_change() {
    let last = |request: &Value| Reply::Json(json!({"Nodes": {"items": [request["Nodes"]["items"][19]]}}));
    let mut extender = Extender::start(last).await;
    let mut fixture =
        Fixture::new(&extender.url, "filter = 'verb'", (10..30).map(|n| node(&format!("n{n}"), "cpu=8")));
    fixture.send([pod("first", "cpu=1").build().into()]);
    assert_eq!(fixture.schedule(pod("second", "cpu=1")).await, "on n29");
    assert_eq!(extender.request().await["Nodes"]["items"][0], whole_node("n10"));
    assert_eq!((fixture.cluster.node_lists.load(Relaxed), fixture.cluster.node_gets.load(Relaxed)), (1, 0));

    fixture.send([node("n11", "cpu=8").label("new", "label").build().into()]);
    assert_eq!(fixture.schedule(pod("third", "cpu=1")).await, "on n29");
    assert_eq!((fixture.cluster.node_lists.load(Relaxed), fixture.cluster.node_gets.load(Relaxed)), (1, 1));
}

#[tokio::test]
async fn a_score_counts_ten_times_its_weight() {
    // A preferred taint costs `b` 300 points, and nothing else tells the two apart.
    let nodes = || {
        let taint = Taint::new("k", "", TaintEffect::PreferNoSchedule);
        [node("a", "cpu=4"), node("b", "cpu=4").taint(taint)]
    };
    let extender = Extender::answering(json!([{"Host": "a", "Score": 0}, {"host": "b", "score": 1}])).await;
    for (weight, expected) in [(29, "on a"), (31, "on b")] {
        let mut fixture =
            Fixture::new(&extender.url, &format!("prioritize = 'verb'\nweight = {weight}"), nodes());
        assert_eq!(fixture.schedule(pod("p", "cpu=1")).await, expected);
    }
}

#[tokio::test]
async fn a_failed_prioritize_call_adds_nothing() {
    for reply in [Value::Null, json!({}), json!([{"Host": "b", "Score": 10}, {"Host": "c", "Score": 1}])] {
        let extender = Extender::answering(reply).await;
        let mut fixture = Fixture::new(&extender.url, "prioritize = 'verb'\nweight = 100", nodes());
        assert_eq!(fixture.schedule(pod("p", "cpu=1")).await, "on a");
    }
}

#[tokio::test]
async fn a_failed_filter_stops_the_pod_unless_the_extender_is_ignorable() {
    let cases: [(Answer, &str); 6] = [
        (|_| Reply::Json(json!({"NodeNames": ["b"], "error": "out of order"})), "out of order"),
        (|_| Reply::Json(json!({"NodeNames": ["c"]})), "names the node \"c\", which it was not offered"),
        (|_| Reply::Json(json!({"NodeNames": 7})), "NodeNames in its reply cannot be read"),
        (|_| Reply::Raw(StatusCode::OK, "<html>".into()), "its reply cannot be read"),
        (|_| Reply::Raw(StatusCode::ACCEPTED, "{}".into()), "it answered 202"),
        (|_| Reply::Raw(StatusCode::OK, " ".repeat(17 << 20)), "longer than 16 MiB"),
    ];
    for (answer, cause) in cases {
        let extender = Extender::start(answer).await;
        let outcome = Fixture::new(&extender.url, FILTER, nodes()).schedule(pod("p", "cpu=1")).await;
        assert!(outcome.starts_with("SchedulerError") && outcome.contains(&extender.url), "{outcome}");
        assert!(outcome.contains(cause), "{outcome}");

        let mut fixture = Fixture::new(&extender.url, &format!("{FILTER}ignorable = true"), nodes());
        assert_eq!(fixture.schedule(pod("p", "cpu=1")).await, "on a");
    }
}

#[tokio::test]
async fn a_call_ends_at_its_timeout() {
    let extender = Extender::start(|_| Reply::Never).await;
    let mut fixture = Fixture::new(&extender.url, &format!("{FILTER}timeout = '200ms'"), nodes());
    let outcome = fixture.schedule(pod("p", "cpu=1")).await;
    assert!(outcome.contains("no answer within 200ms"), "{outcome}");
}

#[tokio::test]
async fn a_slow_extender_delays_only_the_pods_that_need_it() {
    let mut extender = Extender::start(|_| Reply::Never).await;
    let managed =
        "timeout = '1h'\nmanaged-resources = [{ name = 'example.com/fpga', ignored-by-scheduler = true }]";
    let mut fixture = Fixture::new(&extender.url, &format!("{FILTER}{managed}"), nodes());
    fixture.send(
        (0..300).map(|n| pod(&format!("needy-{n}"), "cpu=1,example.com/fpga=1").priority(9).build().into()),
    );
    extender.request().await;
    assert_eq!(fixture.schedule(pod("plain", "cpu=16")).await, "on a");
    assert_eq!(fixture.outcome("needy-0"), None);
}

#[tokio::test]
async fn a_dead_extender_fails_only_the_pods_that_need_it() {
    // Bound but not listening, so the port is this test's own and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    for verb in [FILTER, "bind = 'verb'\n"] {
        let toml = format!("{verb}managed-resources = ['example.com/fpga']");
        let mut fixture = Fixture::new(&url, &toml, [node("a", "cpu=1,example.com/fpga=1")]);
        let outcome = fixture.schedule(pod("needy", "cpu=1,example.com/fpga=1")).await;
        assert!(outcome.starts_with("SchedulerError") && outcome.contains("cannot connect"), "{outcome}");
        assert_eq!(fixture.schedule(pod("plain", "cpu=1")).await, "on a");
    }
}

#[tokio::test]
async fn a_binder_takes_the_place_of_the_bind_plugins_for_its_own_pods() {
    let mut extender = Extender::answering(json!({"Error": ""})).await;
    let toml = "bind = 'verb'\nmanaged-resources = ['example.com/fpga']";
    let mut fixture = Fixture::new(&extender.url, toml, [node("a", "cpu=4,example.com/fpga=1")]);
    assert_eq!(fixture.schedule(pod("plain", "cpu=1")).await, "on a");
    assert!(extender.is_undisturbed());

    let needy = || pod("needy", "example.com/fpga=1").namespace("lab");
    assert_eq!(fixture.schedule(needy()).await, "on a");
    let expected =
        json!({"PodName": "needy", "PodNamespace": "lab", "PodUID": needy().build().uid, "Node": "a"});
    assert_eq!(extender.request().await, expected);
    assert_eq!(fixture.cluster.binds.load(Relaxed), 1);
}

#[tokio::test]
async fn a_refused_bind_gives_its_room_back_and_one_that_may_have_happened_does_not() {
    let cases: [(Answer, &str); 2] = [
        (|_| Reply::Json(json!({"error": "no"})), "on a"),
        (|_| Reply::Raw(StatusCode::BAD_GATEWAY, String::new()), "Unschedulable"),
    ];
    for (first_reply, expected) in cases {
        let answer = move |request: &Value| {
            if request["PodName"] == "first" { first_reply(request) } else { Reply::Json(json!({})) }
        };
        let extender = Extender::start(answer).await;
        let mut fixture = Fixture::new(&extender.url, "bind = 'verb'", [node("a", "cpu=1")]);
        fixture.send([pod("first", "cpu=1").build().into()]);
        while fixture.finish_a_task().await {}
        let outcome = fixture.schedule(pod("second", "cpu=1")).await;
        assert!(outcome.starts_with(expected), "{outcome}");
    }
}

/// Two full nodes. Left alone, preemption would take `on-a`.
async fn preempt_with(extender: &Extender, toml: &str) -> Fixture {
    let mut fixture = Fixture::new(
        &extender.url,
        &format!("preempt = 'verb'\n{toml}"),
        [node("a", "cpu=1"), node("b", "cpu=1")],
    );
    let victims = [pod("on-a", "cpu=1").on("a"), pod("on-b", "cpu=1").on("b").priority(1)];
    fixture.send(victims.map(|victim| victim.build().into()));
    fixture.schedule(pod("urgent", "cpu=1").priority(9)).await;
    fixture
}

#[tokio::test]
async fn a_preempt_call_narrows_the_candidates() {
    let uid = &pod("on-b", "cpu=1").build().uid;
    let reply = json!({"nodeNameToMetaVictims": {"a": null, "b": {"pods": [{"uid": uid}]}}});
    let mut extender = Extender::answering(reply).await;

    let fixture = preempt_with(&extender, "node-cache-capable = true").await;
    assert_eq!((fixture.outcome("on-a"), fixture.outcome("on-b")), (None, Some("evicted")));
    let offered = json!({"Pods": [{"UID": uid}], "NumPDBViolations": 0});
    assert_eq!(extender.request().await["NodeNameToMetaVictims"]["b"], offered);

    let fixture = preempt_with(&extender, "").await;
    assert_eq!((fixture.outcome("on-a"), fixture.outcome("on-b")), (None, Some("evicted")));
    assert_eq!(extender.request().await["NodeNameToVictims"]["b"]["Pods"][0]["spec"]["hostname"], "h");
}

#[tokio::test]
async fn a_victim_that_was_not_offered_on_that_node_is_never_evicted() {
    let uid = &pod("on-b", "cpu=1").build().uid;
    let extender =
        Extender::answering(json!({"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": uid}]}}})).await;

    let fixture = preempt_with(&extender, "").await;
    assert_eq!((fixture.outcome("on-a"), fixture.outcome("on-b")), (None, None));
    assert!(fixture.outcome("urgent").unwrap().contains("names the victim"));

    let fixture = preempt_with(&extender, "ignorable = true").await;
    assert_eq!((fixture.outcome("on-a"), fixture.outcome("on-b")), (Some("evicted"), None));
}

#[tokio::test]
async fn a_pod_preempts_when_the_extender_refuses_the_only_node_with_room() {
    let victim = pod("low", "cpu=1").on("full").build();
    let reply = json!({
        "NodeNames": [],
        "FailedAndUnresolvableNodes": {"empty": "no licence"},
        "NodeNameToMetaVictims": {"full": {"Pods": [{"UID": victim.uid}]}},
    });
    let extender = Extender::answering(reply).await;
    let verbs = "filter = 'verb'\npreempt = 'verb'\nnode-cache-capable = true";
    let mut fixture = Fixture::new(&extender.url, verbs, [node("empty", "cpu=1"), node("full", "cpu=1")]);
    fixture.send([victim.into()]);
    fixture.schedule(pod("urgent", "cpu=1").priority(9)).await;
    assert_eq!(fixture.outcome("low"), Some("evicted"));
}
