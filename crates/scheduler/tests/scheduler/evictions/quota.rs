//! A queue that is above its maximum is trimmed.

use super::{Yard, queues};

fn full() -> Yard {
    let mut yard = Yard::new(1, "cpu=8", queues(&["a: max cpu=4"]));
    yard.recreates = true;
    yard.pods(4, "a", "cpu=1; queue a; priority #; on n0").run(100);
    yard
}

#[test]
fn a_lowered_max_evicts_nobody_by_default() {
    assert_eq!(full().reload(queues(&["a: max cpu=2"])).run(3600), "");
}

#[test]
fn after_the_delay_the_least_important_go_until_it_fits() {
    let mut yard = full();
    assert_eq!(yard.reload(queues(&["a: max cpu=2; trim-after 60"])).run(3600), "160s: evict a1, evict a0");
    assert_eq!(yard.notice("a0"), "quota: Evicted because queue root.a is above its maximum of cpu=2");
}

#[test]
fn coming_back_within_the_max_stops_the_clock() {
    let mut yard = full();
    assert_eq!(yard.reload(queues(&["a: max cpu=3; trim-after 60"])).run(30), "");
    assert_eq!(yard.end("a3").run(10), "");
    assert_eq!(yard.reload(queues(&["a: max cpu=2; trim-after 60"])).run(600), "200s: evict a0");
}

#[test]
fn what_a_child_gives_up_counts_for_its_parent() {
    let mut yard = Yard::new(1, "cpu=8", queues(&["p: max cpu=3; trim-after 10", "p.x: max cpu=1", "p.y"]));
    yard.pods(2, "x", "cpu=1; queue p.x; priority 1#; on n0").pods(2, "y", "cpu=1; queue p.y; on n0");
    assert_eq!(yard.run(600), "10s: evict x0");
}

#[test]
fn a_parent_is_trimmed_where_its_children_are_above_their_guarantees() {
    let tree = ["p: max cpu=3; trim-after 10", "p.x: guaranteed cpu=2", "p.y: guaranteed cpu=1"];
    let mut yard = Yard::new(1, "cpu=8", queues(&tree));
    yard.recreates = true;
    yard.pods(2, "x", "cpu=1; queue p.x; on n0").pods(2, "y", "cpu=1; queue p.y; priority 1#; on n0");
    assert_eq!(yard.run(600), "10s: evict y0");
}

#[test]
fn trimming_heeds_opt_outs_budgets_and_the_minimum_run_time() {
    let mut yard = Yard::new(1, "cpu=8", queues(&["a: max cpu=0; trim-after 10; min-runtime 50"]));
    yard.pod("plain", "cpu=1; queue a; on n0").pod("db", "cpu=1; queue a; app db; on n0").budget("db", 0);
    yard.pod("firm", "cpu=1; queue a; refuses; on n0").pod("dns", "cpu=1; queue a; critical; on n0");
    assert_eq!(yard.run(100), "50s: evict plain");
    assert_eq!(yard.budget("db", 1).run(100), "100s: evict db");
}
