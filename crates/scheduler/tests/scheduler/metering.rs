//! Which pods are billed, to whom, and for how long.

use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::BindError;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Channel, Event, Settings};

use crate::harness::{TestCluster, profile, settings};

/// Each payer's core-seconds after `seconds` more, as `queue namespace label: total`.
fn bill(cluster: &mut TestCluster, seconds: u64) -> String {
    cluster.settle();
    cluster.skip(seconds).settle();
    let lines = cluster.scheduler.cluster().meter().read().into_iter().map(|reading| {
        let (payer, (_, cores)) = (reading.payer.unwrap(), reading.seconds[0].clone());
        format!("{} {} {}: {cores}", payer.queue, payer.namespace, payer.node_label.as_deref().unwrap_or("-"))
    });
    lines.collect::<Vec<_>>().join(", ")
}

fn by_label(key: &str) -> Settings {
    let mut settings = settings(profile());
    settings.chargeback_label = Some(key.into());
    settings
}

#[test]
fn a_pod_is_billed_from_its_bind_until_it_is_gone() {
    let mut cluster = TestCluster::default().holding_binds();
    cluster.node(node("n", "cpu=4")).pod(pod("p", "cpu=1500m").namespace("a")).pod(pod("big", "cpu=9"));
    cluster.pod(pod("theirs", "cpu=1").on("n").spec(|spec| spec.scheduler_name = "other".into()));
    assert_eq!(bill(&mut cluster, 10), "", "neither a bind in flight nor another scheduler's pod counts");
    let refusal = cluster.bindings.remove(0).finish(Err(BindError::Refused("no".into())));
    assert_eq!(bill(cluster.send(refusal), 10), "");

    let success = cluster.bindings.remove(0).finish(Ok(()));
    assert_eq!(bill(cluster.send(success), 10), "root.a a -: 15");
    let running = |size| pod("p", size).namespace("a").on("n");
    assert_eq!(bill(cluster.pod(running("cpu=1500m")), 10), "root.a a -: 30");
    assert_eq!(bill(cluster.pod(running("cpu=2")), 10), "root.a a -: 50");
    cluster.pod(running("cpu=2").edit(|pod| pod.lifecycle = Lifecycle::Terminating));
    assert_eq!(bill(&mut cluster, 10), "root.a a -: 70");
    assert_eq!(bill(cluster.delete("p"), 600), "root.a a -: 70");
    assert_eq!(bill(&mut cluster, 600), "");
}

#[test]
fn a_bind_that_only_the_watch_confirms_is_billed_once() {
    let mut cluster = TestCluster::default().holding_binds();
    cluster.node(node("n", "cpu=4")).pod(pod("p", "cpu=1")).settle();
    assert_eq!(bill(cluster.pod(pod("p", "cpu=1").on("n")), 10), "root.default default -: 10");
    let late = cluster.bindings.remove(0).finish(Ok(()));
    assert_eq!(bill(cluster.send(late), 10), "root.default default -: 20");
}

#[test]
fn the_bill_follows_the_nodes_label_and_the_choice_of_label() {
    let mut cluster = TestCluster::new(by_label("model"));
    let model = |model| node("n", "cpu=4").label("model", model).label("zone", "z");
    cluster.node(model("new")).pod(pod("p", "cpu=1").namespace("a"));
    assert_eq!(bill(&mut cluster, 1), "root.a a new: 1");
    assert_eq!(bill(cluster.node(model("old")), 2), "root.a a new: 1, root.a a old: 2");
    cluster.reload(by_label("zone"));
    assert_eq!(bill(&mut cluster, 3), "root.a a new: 1, root.a a old: 2, root.a a z: 3");
    cluster.send(Event::NodeGone("n".into()));
    assert_eq!(bill(&mut cluster, 4), "root.a a -: 4, root.a a new: 1, root.a a old: 2, root.a a z: 3");
}

#[test]
fn a_standby_bills_from_its_takeover_and_through_a_later_list_and_a_shadow_never_does() {
    for (is_shadow, expected) in [(false, "root.a a -: 30"), (true, "")] {
        let mut settings = settings(profile());
        settings.is_shadow = is_shadow;
        let mut cluster = TestCluster::new(settings);
        // The pods are charged to their queues meanwhile.
        cluster.inbox = [Channel::Pods, Channel::Objects].map(Event::Synced).into();
        cluster.node(node("n", "cpu=4")).pod(pod("p", "cpu=1").namespace("a").on("n"));
        assert_eq!(bill(&mut cluster, 100), "");
        bill(cluster.send(Event::Synced(Channel::Nodes)), 10);
        bill(cluster.send(Event::Unsynced(Channel::Pods)), 10);
        assert_eq!(bill(cluster.send(Event::Synced(Channel::Pods)), 10), expected);
    }
}
