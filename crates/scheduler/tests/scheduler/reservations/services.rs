//! Services and node agents come before holds.

use super::{TestCluster, half_held, queues, settings};

/// Two nodes that are held for a gang. Each has half free, beside a pod of `web` that asks for `size`.
fn held_beside(size: &str) -> TestCluster {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4, example.com/gpu=4");
    cluster.create_many(2, "web", &format!("{size}; service web v1; on n#"));
    cluster.create_many(2, "big", "cpu=4, example.com/gpu=4; gang big 2").run(40);
    assert_eq!(cluster.reservations(), 1);
    cluster
}

const GPU: &str = "cpu=1, example.com/gpu=1";

#[test]
fn a_service_that_runs_rolls_out_and_grows_and_a_new_one_waits() {
    let mut cluster = held_beside("cpu=1");
    cluster.create("new", "cpu=1; service api").create("surge", "cpu=1; service web v2");
    assert_eq!(cluster.create("more", "cpu=1; service web v1").settle().affected(), "more surge");
    assert!(cluster.why("new").contains("is held for gang default/big"), "{}", cluster.why("new"));
}

#[test]
fn a_service_does_not_pass_a_hold_of_higher_priority() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=4");
    cluster
        .create("web0", "cpu=1; service web; on n0")
        .create("big", "cpu=4; priority 1; never-preempts")
        .run(40);
    assert_eq!(cluster.create("web1", "cpu=1; service web").run(60).affected(), "");
}

#[test]
fn with_accelerators_only_replacements_and_surge_pass() {
    let mut cluster = held_beside(GPU);
    assert_eq!(cluster.create_many(3, "more", &format!("{GPU}; service web v1")).run(5).affected(), "");
    assert_eq!(
        cluster.delete("web0").create("next", &format!("{GPU}; service web v1")).run(5).affected(),
        "more0"
    );
    assert_eq!(
        cluster
            .delete("more1 more2 next")
            .create("surge", &format!("{GPU}; service web v2"))
            .run(5)
            .affected(),
        "surge"
    );
}

#[test]
fn the_only_pod_of_a_service_is_replaced_but_a_scale_down_is_soon_forgotten() {
    for (pause, expected) in [(5, "next"), (1000, "")] {
        let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=4, example.com/gpu=4");
        cluster.create("job", "cpu=1; on n0").create("db", &format!("{GPU}; service db; on n0"));
        cluster.create("big", "cpu=4, example.com/gpu=4").run(40);
        cluster.delete("db").run(pause);
        assert_eq!(cluster.create("next", &format!("{GPU}; service db")).run(5).affected(), expected);
    }
}

#[test]
fn a_reclaimed_service_does_not_take_back_the_room_that_it_left() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_nodes(1, "cpu=4");
    (cluster.server.recreates_victims, cluster.server.grace_periods) = (true, vec![5, 20]);
    cluster.create_many(4, "web", "cpu=1; service web; queue a; on n0").create("owed", "cpu=2; queue b");
    assert_eq!(cluster.run(60).binds(), "owed");
}

#[test]
fn a_pod_that_only_held_room_keeps_out_names_the_holder() {
    let mut cluster = half_held("", settings(|_| ()));
    cluster.create("small", "cpu=1").create("large", "cpu=3").settle();
    assert!(cluster.why("small").ends_with("It would fit, but the room on n0 is held for pod default/big."));
    assert!(!cluster.why("large").contains("held"), "{}", cluster.why("large"));
}

#[test]
fn a_nodes_own_pod_goes_before_an_older_backlog() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=2");
    cluster.create_many(2, "old", "cpu=1; on n0").create_many(3, "backlog", "cpu=1").run(5);
    cluster.create("agent", "cpu=1; agent").run(5);
    assert_eq!(cluster.delete("old0").run(5).timeline(), "10s: agent -> n0");
}

#[test]
fn a_nodes_own_pod_passes_the_room_that_is_kept_for_a_lost_member() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=2");
    cluster.create_many(2, "g", "cpu=2; gang g 2; on n#").run(1);
    assert_eq!(cluster.delete("g0").create("other", "cpu=1").run(1).timeline(), "");
    assert!(cluster.create("agent", "cpu=1; agent").run(1).timeline().starts_with("2s: agent -> n0"));
}
