//! What keeps a pod from being evicted, or puts it last.

use super::{Yard, queues};

/// A claimant for each kind of eviction: reclaim, priority for one pod, and priority for a gang.
const CLAIMANTS: [&str; 3] =
    ["cpu=1; queue b", "cpu=1; queue a; priority 9", "cpu=1; queue a; priority 9; gang g 1"];

fn yard(nodes: usize, a: &str) -> Yard {
    Yard::new(nodes, "cpu=1", queues(&[&format!("a: {a}"), "b: guaranteed cpu=9"]))
}

#[test]
fn a_pod_that_refuses_stays() {
    for claimant in CLAIMANTS {
        let mut yard = yard(1, "");
        assert_eq!(yard.pod("a", "cpu=1; queue a; refuses; on n0").pod("p", claimant).run(600), "");
    }
}

#[test]
fn a_reluctant_pod_goes_last() {
    for claimant in CLAIMANTS {
        let mut yard = yard(2, "");
        yard.pod("loath", "cpu=1; queue a; reluctant; on n0")
            .pod("plain", "cpu=1; queue a; priority 1; on n1");
        assert_eq!(yard.pod("p", claimant).run(10), "0s: evict plain; 5s: p -> n1", "{claimant}");
        let second = claimant.replace("gang g", "gang h");
        assert_eq!(yard.pod("q", &second).run(10), "10s: evict loath; 15s: q -> n0", "{claimant}");
    }
}

#[test]
fn a_claimant_wakes_when_the_minimum_run_time_is_over() {
    for claimant in CLAIMANTS {
        let mut yard = yard(1, "min-runtime 300");
        yard.pod("a", "cpu=1; queue a; on n0").run(100);
        assert_eq!(yard.pod("p", claimant).run(600), "300s: evict a; 305s: p -> n0", "{claimant}");
    }
}

#[test]
fn among_equals_the_least_work_is_lost() {
    for claimant in CLAIMANTS {
        let mut yard = yard(3, "");
        for node in ["n2", "n0", "n1"] {
            yard.pod(&format!("on-{node}"), &format!("cpu=1; queue a; on {node}")).run(100);
        }
        assert_eq!(yard.pod("p", claimant).run(10), "300s: evict on-n1; 305s: p -> n1", "{claimant}");
    }
}

#[test]
fn a_pod_that_never_preempts_does_not_reclaim_either() {
    assert_eq!(yard(1, "").pod("a", "cpu=1; queue a; on n0").pod("p", "cpu=1; queue b; meek").run(600), "");
}

#[test]
fn a_fence_keeps_its_own_work_in_and_nobody_out() {
    let tree = ["p: fence", "p.x: guaranteed cpu=1", "p.y", "q", "r: guaranteed cpu=1"];
    let mut yard = Yard::new(3, "cpu=1", queues(&tree));
    yard.pods(2, "y", "cpu=1; queue p.y; priority 1#; on n#").pod("q", "cpu=1; queue q; priority 50; on n2");
    assert_eq!(yard.pod("r", "cpu=1; queue r").run(10), "0s: evict y0; 5s: r -> n0");
    assert_eq!(yard.pods(2, "x", "cpu=1; queue p.x; priority 99").run(600), "10s: evict y1; 15s: x0 -> n1");
}

#[test]
fn reclaim_waits_for_the_claimants_delay() {
    let mut yard = Yard::new(1, "cpu=1", queues(&["a", "b: guaranteed cpu=1; delay 45"]));
    yard.pod("a", "cpu=1; queue a; on n0");
    assert_eq!(yard.pod("b", "cpu=1; queue b").run(600), "45s: evict a; 50s: b -> n0");
}

#[test]
fn priority_can_be_made_a_shield() {
    let mut settings = queues(&["a", "b: guaranteed cpu=2"]);
    settings.partitions[0].preemption.priority_shields = true;
    let mut yard = Yard::new(2, "cpu=1", settings);
    yard.pods(2, "a", "cpu=1; queue a; priority #; on n#");
    assert_eq!(yard.pods(2, "b", "cpu=1; queue b").run(600), "0s: evict a0; 5s: b0 -> n0");
}

#[test]
fn reclaim_spends_a_budget_across_plans_and_goes_on_when_it_recovers() {
    let mut yard = yard(2, "");
    yard.pods(2, "db", "cpu=1; queue a; app db; priority #; on n#").budget("db", 1);
    assert_eq!(yard.pods(2, "b", "cpu=1; queue b").run(100), "0s: evict db0; 5s: b0 -> n0");
    assert_eq!(yard.budget("db", 1).run(100), "100s: evict db1; 105s: b1 -> n1");
}

#[test]
fn reclaim_can_be_let_break_budgets() {
    let mut settings = queues(&["a", "b: guaranteed cpu=1"]);
    settings.partitions[0].preemption.reclaim_heeds_budgets = false;
    let mut yard = Yard::new(1, "cpu=1", settings);
    yard.pod("db", "cpu=1; queue a; app db; on n0").budget("db", 0);
    assert_eq!(yard.pod("b", "cpu=1; queue b").run(10), "0s: evict db; 5s: b -> n0");
}

#[test]
fn priority_breaks_a_budget_unless_it_is_strict() {
    for gang in ["", "gang g# 1"] {
        for (is_strict, evictions) in [(false, 2), (true, 1)] {
            let mut settings = queues(&["a"]);
            settings.partitions[0].preemption.priority_heeds_budgets = is_strict;
            let mut yard = Yard::new(2, "cpu=1", settings);
            yard.pods(2, "db", "cpu=1; queue a; app db; on n#").budget("db", 1);
            yard.pods(2, "high", &format!("cpu=1; queue a; priority 9; {gang}")).run(100);
            assert_eq!((yard.evictions.len(), yard.starts.len()), (evictions, evictions), "{gang}");
            yard.budget("db", 1).run(100);
            assert_eq!(yard.starts.len(), 2, "{gang}");
        }
    }
}
