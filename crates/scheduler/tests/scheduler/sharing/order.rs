//! Whose turn it is.

use super::*;

fn small(name: &str, queue: &str) -> TestPod {
    job(name, "cpu=1").queue(queue)
}

#[test]
fn the_queue_that_would_be_furthest_below_its_entitlement_goes_first() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 2"])).with_node("cpu=6");
    assert_eq!(
        cluster.submit_many(9, &small("a", "a")).submit_many(9, &small("b", "b")).settle().binds(),
        "b0 a0 b1 b2 a1 b3"
    );
    assert_eq!(cluster.delete("b0").settle().binds(), "b4");
    assert_eq!(cluster.delete("a0").settle().binds(), "a2");
}

#[test]
fn a_queue_with_no_entitlement_comes_after_those_below_theirs_and_still_borrows() {
    let mut cluster = TestCluster::new(queues(&["none", "some: guaranteed cpu=2"])).with_node("cpu=4");
    assert_eq!(
        cluster.submit_many(9, &small("n", "none")).submit_many(2, &small("s", "some")).settle().binds(),
        "s0 s1 n0 n1"
    );
}

#[test]
fn only_resources_with_an_entitlement_are_compared() {
    let tree = ["a: guaranteed nvidia.com/gpu=2", "b: guaranteed nvidia.com/gpu=2"];
    let mut cluster = TestCluster::new(queues(&tree)).with_node("cpu=99, nvidia.com/gpu=2");
    cluster
        .submit(job("cpus", "cpu=90").queue("a"))
        .submit(job("gpu", "nvidia.com/gpu=1").queue("b"))
        .settle();
    cluster.submit(job("b", "nvidia.com/gpu=1").queue("b")).submit(job("a", "nvidia.com/gpu=1").queue("a"));
    assert_eq!(cluster.settle().binds(), "a");
}

#[test]
fn a_parent_takes_one_turn_for_all_its_children() {
    let tree = ["a: weight 1", "a.x: weight 1", "a.y: weight 1", "b: weight 1"];
    let mut cluster = TestCluster::new(queues(&tree)).with_node("cpu=8");
    cluster
        .submit_many(9, &small("x", "a.x"))
        .submit_many(9, &small("y", "a.y"))
        .submit_many(9, &small("b", "b"))
        .settle();
    assert_eq!(cluster.allocated(), "a=4 a.x=2 a.y=2 b=4");
}

#[test]
fn offsets_add_up_along_the_path_and_a_fence_hides_what_is_inside() {
    let order = |tree: &[&str]| {
        let mut cluster = TestCluster::new(queues(tree)).with_node("cpu=9");
        cluster
            .submit(small("b5", "b").priority(5))
            .submit(small("y0", "a.y"))
            .submit(small("x9", "a.x").priority(9));
        cluster.settle().binds()
    };
    assert_eq!(order(&["a.x", "a.y", "b"]), "x9 b5 y0");
    assert_eq!(order(&["a.x", "a.y", "b: offset 5"]), "b5 x9 y0");
    assert_eq!(order(&["a: offset 3", "a.x", "a.y: offset 3", "b"]), "x9 y0 b5");
    assert_eq!(order(&["a: priority-fence", "a.x", "a.y", "b"]), "b5 x9 y0");
    assert_eq!(order(&["a: priority-fence; offset 6", "a.x", "a.y", "b"]), "x9 y0 b5");
    assert_eq!(order(&["a.x: priority-fence; offset -1", "a.y", "b"]), "b5 y0 x9");
    assert_eq!(order(&["a: offset 2147483647", "a.x", "a.y", "b: offset -2147483648"]), "x9 y0 b5");
}

#[test]
fn priority_can_be_put_after_shares_and_age() {
    let order = |root| {
        let mut cluster = TestCluster::new(queues(&[root, "a: weight 1", "b: weight 1"])).with_node("cpu=4");
        cluster.submit(small("old", "a").application("old")).submit_many(4, &small("a", "a").priority(1));
        cluster.submit_many(4, &small("b", "b")).settle().binds()
    };
    assert_eq!(order("root"), "a0 a1 a2 a3");
    assert_eq!(order("root: priority-last"), "old b0 a0 b1");
}

#[test]
fn fifo_takes_whole_applications_by_age_and_passes_over_what_cannot_run() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=3");
    cluster
        .submit(job("huge", "cpu=9").queue("q").application("huge"))
        .submit(small("z1", "q").application("z"));
    cluster.submit_many(2, &small("a", "q").application("a")).submit(small("z2", "q").application("z"));
    assert_eq!(cluster.settle().binds(), "z1 z2 a0");
}

#[test]
fn fair_takes_the_application_with_the_lowest_dominant_share() {
    let mut cluster = TestCluster::new(queues(&["root: fair", "q"])).with_node("cpu=9, memory=18Gi");
    cluster.submit_many(9, &job("a", "cpu=1, memory=4Gi").queue("q").application("a"));
    cluster.submit_many(9, &job("b", "cpu=3, memory=1Gi").queue("q").application("b"));
    assert_eq!(cluster.settle().binds(), "a0 b0 a1 b1 a2");
}

#[test]
fn strict_fifo_holds_later_applications_but_no_other_queue() {
    let mut cluster = TestCluster::new(queues(&["q: strict", "other"])).with_node("cpu=4");
    cluster
        .submit(job("old", "cpu=2").queue("q").application("old"))
        .submit(job("big", "cpu=4").queue("q").application("big"));
    assert_eq!(cluster.submit(small("late", "q").application("late")).settle().binds(), "old");
    assert_eq!(
        cluster.why("late"),
        "WaitingInLine: queue root.q starts applications strictly in order, and an earlier one still waits"
    );
    assert_eq!(
        cluster.submit(small("free", "other")).submit(small("mate", "q").application("big")).settle().binds(),
        "free mate"
    );
    assert_eq!(cluster.delete("old").delete("free").settle().binds(), "");
    assert_eq!(cluster.delete("big").settle().binds(), "late");
}

#[test]
fn strict_fifo_waits_for_quota_too_but_not_for_a_gated_pod() {
    let mut cluster = TestCluster::new(queues(&["q: strict; max cpu=3"])).with_node("cpu=9");
    cluster.submit(small("gated", "q").application("gated").spec(|spec| spec.gates.push("later".into())));
    cluster
        .submit(job("a", "cpu=2").queue("q").application("a"))
        .submit(job("b", "cpu=2").queue("q").application("b"));
    assert_eq!(cluster.submit(small("c", "q").application("c")).settle().binds(), "a");
    assert_eq!(cluster.delete("a").settle().binds(), "b c");
}

#[test]
fn with_no_queues_age_alone_orders_all_namespaces() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=3");
    cluster
        .submit_many(3, &job("a", "cpu=1").namespace("one"))
        .submit_many(3, &job("b", "cpu=1").namespace("two"));
    assert_eq!(cluster.settle().binds(), "a0 a1 a2");
}

#[test]
fn a_pod_that_moves_to_an_equal_sibling_is_not_lost_from_the_scheduling_queue() {
    let mut settings = queues(&["a", "b", "first: offset 1"]);
    settings.max_binds_in_flight = std::num::NonZeroUsize::MIN;
    let mut cluster = TestCluster::new(settings).with_node("cpu=9");
    // While the one bind is out, `p` and `gone` wait to be tried.
    cluster.submit(small("x", "first")).submit(small("p", "a")).submit(small("gone", "b")).step();
    assert_eq!(cluster.delete("gone").edit_pod("p", |job| job.queue("b")).settle().binds(), "x p");
}
