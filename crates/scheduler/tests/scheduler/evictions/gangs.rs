//! Gangs that evict, and gangs that are evicted.

use bayplan_framework::testing::node;

use crate::harness::{TestCluster, queues};

fn new_cluster(nodes: usize, capacity: &str) -> TestCluster {
    TestCluster::new(queues(&["a", "b: guaranteed gpu=99"])).with_nodes(nodes, capacity)
}

#[test]
fn a_gang_evicts_nobody_unless_all_of_it_would_start() {
    for preemptor in ["queue b", "queue a; priority 9"] {
        let mut cluster = new_cluster(3, "gpu=1");
        cluster
            .create_many(2, "low", "gpu=1; queue a; on n#")
            .create("firm", "gpu=1; queue a; refuses; on n2");
        assert_eq!(
            cluster.create_many(3, "g", &format!("gpu=1; gang g 3; {preemptor}")).run(100).timeline(),
            ""
        );
        cluster.delete("firm").run(100);
        assert_eq!(
            (cluster.victims().as_str(), cluster.server.starts.len()),
            ("low0 low1", 3),
            "{preemptor}"
        );
    }
}

#[test]
fn a_gang_at_its_minimum_goes_whole() {
    let mut cluster = new_cluster(8, "gpu=1");
    cluster.server.recreates_victims = true;
    cluster.create_many(8, "low", "gpu=1; queue a; gang low 8").run(10);
    cluster.create_many(8, "high", "gpu=1; queue a; gang high 8; priority 9").run(600);
    assert_eq!(cluster.server.evictions.len(), 8);
    assert_eq!(cluster.running().filter(|running| running.pod.name.starts_with("high")).count(), 8);
    assert_eq!(
        cluster.why_evicted("low0"),
        "priority: Preempted with the rest of its gang by gang default/high, which has a higher priority"
    );
}

#[test]
fn gangs_of_one_are_reclaimed_like_any_pod() {
    let mut cluster = new_cluster(8, "gpu=1");
    cluster.create_many(8, "low", "gpu=1; queue a; gang low# 1").run(10);
    cluster.create_many(3, "g", "gpu=1; queue b; gang g 3").run(60);
    assert_eq!(cluster.running_per_queue(), "a=5 b=3");
}

#[test]
fn spare_members_go_first_and_then_the_rest_together() {
    for preemptor in ["gpu=1; queue b", "gpu=1; queue a; priority 9"] {
        let mut cluster = new_cluster(5, "gpu=1");
        cluster.create_many(5, "low", "gpu=1; queue a; gang low 3").run(10);
        cluster.create_many(2, "p", preemptor).run(10);
        assert_eq!(cluster.server.evictions.len(), 2, "{preemptor}");
        cluster.create("last", preemptor).run(10);
        assert_eq!((cluster.server.evictions.len(), cluster.server.starts["last"]), (5, 25), "{preemptor}");
    }
}

#[test]
fn a_single_pod_is_taken_before_a_whole_gang() {
    let mut cluster = new_cluster(1, "gpu=4");
    cluster.create("single", "gpu=1; queue a").run(10);
    cluster.create_many(3, "low", "gpu=1; queue a; gang low 3").run(10);
    assert_eq!(cluster.create("b", "gpu=1; queue b").run(10).timeline(), "20s: evict single; 25s: b -> n0");
}

#[test]
fn a_gang_with_spares_fits_a_budget_that_allows_all_of_it() {
    let mut cluster = new_cluster(1, "gpu=3");
    cluster.create_many(3, "low", "gpu=1; queue a; app db; gang low 2").budget("db", 3).run(10);
    assert!(cluster.create("b", "gpu=2; queue b").run(10).timeline().ends_with("15s: b -> n0"));
}

#[test]
fn one_member_that_refuses_keeps_its_gang() {
    let mut cluster = new_cluster(2, "gpu=1");
    cluster
        .create("m0", "gpu=1; queue a; gang low 2")
        .create("m1", "gpu=1; queue a; gang low 2; refuses")
        .run(10);
    assert_eq!(cluster.create("b", "gpu=1; queue b").run(600).timeline(), "");
}

#[test]
fn a_gang_makes_room_under_its_queues_max() {
    let mut cluster = TestCluster::new(queues(&["a: max gpu=4"])).with_nodes(2, "gpu=8");
    cluster.server.recreates_victims = true;
    cluster.create_many(4, "low", "gpu=1; queue a; priority #").run(10);
    cluster.create_many(3, "g", "gpu=1; queue a; priority 9; gang g 3").run(600);
    assert_eq!((cluster.victims().as_str(), cluster.server.starts["g2"]), ("low0 low1 low2", 15));
}

#[test]
fn one_domain_is_cleared_though_cheaper_victims_are_scattered() {
    let mut cluster = new_cluster(0, "");
    for (number, (rack, priority)) in [("x", 0), ("x", 7), ("y", 1), ("y", 5), ("z", 0)].iter().enumerate() {
        cluster.node(node(&format!("n{number}"), "gpu=1").label("rack", rack));
        cluster.create(
            &format!("{rack}{priority}"),
            &format!("gpu=1; queue a; priority {priority}; on n{number}"),
        );
    }
    cluster.create_many(2, "g", "gpu=1; queue b; gang g 2 rack").run(60);
    assert_eq!((cluster.victims().as_str(), cluster.running_per_queue().as_str()), ("y1 y5", "a=3 b=2"));
}

#[test]
fn a_preferred_domain_is_cleared_if_one_can_be() {
    for (last, victims) in [("priority 5", "y0 y1"), ("refuses", "x0 y0")] {
        let mut cluster = new_cluster(0, "");
        for (name, clause) in [("x0", "priority 0"), ("x1", "refuses"), ("y0", "priority 1"), ("y1", last)] {
            cluster.node(node(name, "gpu=1").label("rack", &name[..1]));
            cluster.create(name, &format!("gpu=1; queue a; {clause}; on {name}"));
        }
        cluster.create_many(2, "g", "gpu=1; queue a; priority 9; gang g 2; prefers rack").run(60);
        assert_eq!((cluster.victims().as_str(), cluster.server.starts.len()), (victims, 2));
    }
}

#[test]
fn a_particular_member_gets_its_node_though_a_larger_one_is_planned_first() {
    for pinned in ["n0", "n1"] {
        let (mut cluster, member) = (new_cluster(2, "gpu=2"), "queue a; priority 9; gang g 2");
        cluster.create_many(2, "low", "gpu=2; queue a; on n#").create("worker", &format!("gpu=2; {member}"));
        cluster.create("launcher", &format!("gpu=1; {member}; only {pinned}")).run(60);
        assert_eq!((cluster.victims().as_str(), cluster.server.starts.len()), ("low0 low1", 2), "{pinned}");
    }
}

#[test]
fn spare_members_evict_in_place_of_those_that_fit_nowhere() {
    for misfits in [1, 2] {
        let (mut cluster, member) = (new_cluster(4, "gpu=1"), "gpu=1; queue a; priority 9; gang g 2");
        cluster.create_many(4, "low", "gpu=1; queue a; on n#");
        cluster
            .create_many(misfits, "a", &format!("{member}; only nowhere"))
            .create_many(2, "b", member)
            .run(60);
        assert_eq!(cluster.server.evictions.len(), 2, "{misfits}");
        assert_eq!([cluster.server.starts["b0"], cluster.server.starts["b1"]], [5; 2], "{misfits}");
    }
}

#[test]
fn a_gang_preempts_a_lower_pod_that_came_after_it_had_begun_to_wait() {
    let mut settings = queues(&[]);
    settings.reservations.enabled = false;
    let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=4");
    cluster
        .create("a", "cpu=2; priority 9; runs 100; on n0")
        .create("b", "cpu=2; priority 9; runs 200; on n0");
    cluster
        .create("c", "cpu=4; priority 9; runs 300; on n1")
        .create_many(2, "g", "cpu=4; priority 5; gang g 2")
        .run(150);
    assert_eq!(
        cluster.create("low", "cpu=2").run(600).timeline(),
        "150s: low -> n0; 300s: evict low; 305s: g0 -> n1, g1 -> n0"
    );
}
