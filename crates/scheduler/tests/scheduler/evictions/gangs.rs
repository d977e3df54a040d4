//! Gangs that evict, and gangs that are evicted.

use bayplan_framework::testing::node;

use super::{Yard, queues};

fn yard(nodes: usize, capacity: &str) -> Yard {
    Yard::new(nodes, capacity, queues(&["a", "b: guaranteed gpu=99"]))
}

#[test]
fn a_gang_evicts_nobody_unless_all_of_it_would_start() {
    for claimant in ["queue b", "queue a; priority 9"] {
        let mut yard = yard(3, "gpu=1");
        yard.pods(2, "low", "gpu=1; queue a; on n#").pod("firm", "gpu=1; queue a; refuses; on n2");
        assert_eq!(yard.pods(3, "g", &format!("gpu=1; gang g 3; {claimant}")).run(100), "");
        yard.end("firm").run(100);
        assert_eq!((yard.victims().as_str(), yard.starts.len()), ("low0 low1", 3), "{claimant}");
    }
}

#[test]
fn a_gang_at_its_minimum_goes_whole() {
    let mut yard = yard(8, "gpu=1");
    yard.recreates = true;
    yard.pods(8, "low", "gpu=1; queue a; gang low 8").run(10);
    yard.pods(8, "high", "gpu=1; queue a; gang high 8; priority 9").run(600);
    assert_eq!(yard.evictions.len(), 8);
    assert_eq!(yard.running().filter(|own| own.pod.name.starts_with("high")).count(), 8);
    assert_eq!(
        yard.notice("low0"),
        "priority: Preempted with the rest of its gang by gang default/high, which has a higher priority"
    );
}

#[test]
fn gangs_of_one_are_reclaimed_like_any_pod() {
    let mut yard = yard(8, "gpu=1");
    yard.pods(8, "low", "gpu=1; queue a; gang low# 1").run(10);
    yard.pods(3, "g", "gpu=1; queue b; gang g 3").run(60);
    assert_eq!(yard.census(), "a=5 b=3");
}

#[test]
fn spare_members_go_first_and_then_the_rest_together() {
    for claimant in ["gpu=1; queue b", "gpu=1; queue a; priority 9"] {
        let mut yard = yard(5, "gpu=1");
        yard.pods(5, "low", "gpu=1; queue a; gang low 3").run(10);
        yard.pods(2, "p", claimant).run(10);
        assert_eq!(yard.evictions.len(), 2, "{claimant}");
        yard.pod("last", claimant).run(10);
        assert_eq!((yard.evictions.len(), yard.starts["last"]), (5, 25), "{claimant}");
    }
}

#[test]
fn a_single_pod_is_taken_before_a_whole_gang() {
    let mut yard = yard(1, "gpu=4");
    yard.pod("single", "gpu=1; queue a").run(10);
    yard.pods(3, "low", "gpu=1; queue a; gang low 3").run(10);
    assert_eq!(yard.pod("b", "gpu=1; queue b").run(10), "20s: evict single; 25s: b -> n0");
}

#[test]
fn a_gang_with_spares_fits_a_budget_that_allows_all_of_it() {
    let mut yard = yard(1, "gpu=3");
    yard.pods(3, "low", "gpu=1; queue a; app db; gang low 2").budget("db", 3).run(10);
    assert!(yard.pod("b", "gpu=2; queue b").run(10).ends_with("15s: b -> n0"));
}

#[test]
fn one_member_that_refuses_keeps_its_gang() {
    let mut yard = yard(2, "gpu=1");
    yard.pod("m0", "gpu=1; queue a; gang low 2").pod("m1", "gpu=1; queue a; gang low 2; refuses").run(10);
    assert_eq!(yard.pod("b", "gpu=1; queue b").run(600), "");
}

#[test]
fn a_gang_makes_room_under_its_queues_max() {
    let mut yard = Yard::new(2, "gpu=8", queues(&["a: max gpu=4"]));
    yard.recreates = true;
    yard.pods(4, "low", "gpu=1; queue a; priority #").run(10);
    yard.pods(3, "g", "gpu=1; queue a; priority 9; gang g 3").run(600);
    assert_eq!((yard.victims().as_str(), yard.starts["g2"]), ("low0 low1 low2", 15));
}

#[test]
fn one_domain_is_cleared_though_cheaper_victims_are_scattered() {
    let mut yard = yard(0, "");
    for (number, (rack, priority)) in [("x", 0), ("x", 7), ("y", 1), ("y", 5), ("z", 0)].iter().enumerate() {
        yard.node(node(&format!("n{number}"), "gpu=1").label("rack", rack));
        yard.pod(&format!("{rack}{priority}"), &format!("gpu=1; queue a; priority {priority}; on n{number}"));
    }
    yard.pods(2, "g", "gpu=1; queue b; gang g 2 rack").run(60);
    assert_eq!((yard.victims().as_str(), yard.census().as_str()), ("y1 y5", "a=3 b=2"));
}

#[test]
fn a_preferred_domain_is_cleared_if_one_can_be() {
    for (last, victims) in [("priority 5", "y0 y1"), ("refuses", "x0 y0")] {
        let mut yard = yard(0, "");
        for (name, clause) in [("x0", "priority 0"), ("x1", "refuses"), ("y0", "priority 1"), ("y1", last)] {
            yard.node(node(name, "gpu=1").label("rack", &name[..1]));
            yard.pod(name, &format!("gpu=1; queue a; {clause}; on {name}"));
        }
        yard.pods(2, "g", "gpu=1; queue a; priority 9; gang g 2; prefers rack").run(60);
        assert_eq!((yard.victims().as_str(), yard.starts.len()), (victims, 2));
    }
}

#[test]
fn a_particular_member_gets_its_node_though_a_larger_one_is_planned_first() {
    for pinned in ["n0", "n1"] {
        let (mut yard, member) = (yard(2, "gpu=2"), "queue a; priority 9; gang g 2");
        yard.pods(2, "low", "gpu=2; queue a; on n#").pod("worker", &format!("gpu=2; {member}"));
        yard.pod("launcher", &format!("gpu=1; {member}; only {pinned}")).run(60);
        assert_eq!((yard.victims().as_str(), yard.starts.len()), ("low0 low1", 2), "{pinned}");
    }
}

#[test]
fn spare_members_evict_in_place_of_those_that_fit_nowhere() {
    for misfits in [1, 2] {
        let (mut yard, member) = (yard(4, "gpu=1"), "gpu=1; queue a; priority 9; gang g 2");
        yard.pods(4, "low", "gpu=1; queue a; on n#");
        yard.pods(misfits, "a", &format!("{member}; only nowhere")).pods(2, "b", member).run(60);
        assert_eq!(yard.evictions.len(), 2, "{misfits}");
        assert_eq!([yard.starts["b0"], yard.starts["b1"]], [5; 2], "{misfits}");
    }
}

#[test]
fn a_gang_preempts_a_lower_pod_that_came_after_it_had_begun_to_wait() {
    let mut settings = queues(&[""; 0]);
    settings.reservations.enabled = false;
    let mut yard = Yard::new(2, "cpu=4", settings);
    yard.pod("a", "cpu=2; priority 9; runs 100; on n0").pod("b", "cpu=2; priority 9; runs 200; on n0");
    yard.pod("c", "cpu=4; priority 9; runs 300; on n1").pods(2, "g", "cpu=4; priority 5; gang g 2").run(150);
    assert_eq!(
        yard.pod("low", "cpu=2").run(600),
        "150s: low -> n0; 300s: evict low; 305s: g0 -> n1, g1 -> n0"
    );
}
