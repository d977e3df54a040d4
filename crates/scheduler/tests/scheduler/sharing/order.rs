//! Whose turn it is.

use super::*;

fn small(name: &str, queue: &str) -> Job {
    job(name, "cpu=1").queue(queue)
}

#[test]
fn the_queue_furthest_below_its_entitlement_goes_first() {
    let mut site = Site::of("cpu=6", queues(&["a: weight 1", "b: weight 2"]));
    assert_eq!(site.many(9, &small("a", "a")).many(9, &small("b", "b")).settle(), "a0 b0 b1 a1 b2 b3");
    assert_eq!(site.end("b0").settle(), "b4");
    assert_eq!(site.end("a0").settle(), "a2");
}

#[test]
fn a_queue_with_no_entitlement_comes_after_those_below_theirs_and_still_borrows() {
    let mut site = Site::of("cpu=4", queues(&["none", "some: guaranteed cpu=2"]));
    assert_eq!(site.many(9, &small("n", "none")).many(2, &small("s", "some")).settle(), "s0 s1 n0 n1");
}

#[test]
fn only_resources_with_an_entitlement_are_compared() {
    let tree = ["a: guaranteed nvidia.com/gpu=2", "b: guaranteed nvidia.com/gpu=2"];
    let mut site = Site::of("cpu=99, nvidia.com/gpu=2", queues(&tree));
    site.submit(job("cpus", "cpu=90").queue("a")).submit(job("gpu", "nvidia.com/gpu=1").queue("b")).settle();
    site.submit(job("b", "nvidia.com/gpu=1").queue("b")).submit(job("a", "nvidia.com/gpu=1").queue("a"));
    assert_eq!(site.settle(), "a");
}

#[test]
fn a_parent_takes_one_turn_for_all_its_children() {
    let tree = ["a: weight 1", "a.x: weight 1", "a.y: weight 1", "b: weight 1"];
    let mut site = Site::of("cpu=8", queues(&tree));
    site.many(9, &small("x", "a.x")).many(9, &small("y", "a.y")).many(9, &small("b", "b")).settle();
    assert_eq!(site.running(), "a=4 a.x=2 a.y=2 b=4");
}

#[test]
fn offsets_add_up_along_the_path_and_a_fence_hides_what_is_inside() {
    let order = |tree: &[&str]| {
        let mut site = Site::of("cpu=9", queues(tree));
        site.submit(small("b5", "b").priority(5))
            .submit(small("y0", "a.y"))
            .submit(small("x9", "a.x").priority(9));
        site.settle()
    };
    assert_eq!(order(&["a.x", "a.y", "b"]), "x9 b5 y0");
    assert_eq!(order(&["a.x", "a.y", "b: offset 5"]), "b5 x9 y0");
    assert_eq!(order(&["a: offset 3", "a.x", "a.y: offset 3", "b"]), "x9 y0 b5");
    assert_eq!(order(&["a: fence", "a.x", "a.y", "b"]), "b5 x9 y0");
    assert_eq!(order(&["a: fence; offset 6", "a.x", "a.y", "b"]), "x9 y0 b5");
    assert_eq!(order(&["a.x: fence; offset -1", "a.y", "b"]), "b5 y0 x9");
    assert_eq!(order(&["a: offset 2147483647", "a.x", "a.y", "b: offset -2147483648"]), "x9 y0 b5");
}

#[test]
fn priority_can_be_put_after_shares_and_age() {
    let order = |root| {
        let mut site = Site::of("cpu=4", queues(&[root, "a: weight 1", "b: weight 1"]));
        site.submit(small("old", "a").app("old")).many(4, &small("a", "a").priority(1));
        site.many(4, &small("b", "b")).settle()
    };
    assert_eq!(order("root"), "a0 a1 a2 a3");
    assert_eq!(order("root: priority-last"), "old b0 a0 b1");
}

#[test]
fn fifo_takes_whole_applications_by_age_and_passes_over_what_cannot_run() {
    let mut site = Site::of("cpu=3", queues(&["q"]));
    site.submit(job("huge", "cpu=9").queue("q").app("huge")).submit(small("z1", "q").app("z"));
    site.many(2, &small("a", "q").app("a")).submit(small("z2", "q").app("z"));
    assert_eq!(site.settle(), "z1 z2 a0");
}

#[test]
fn fair_takes_the_application_with_the_lowest_dominant_share() {
    let mut site = Site::of("cpu=9, memory=18Gi", queues(&["root: fair", "q"]));
    site.many(9, &job("a", "cpu=1, memory=4Gi").queue("q").app("a"));
    site.many(9, &job("b", "cpu=3, memory=1Gi").queue("q").app("b"));
    assert_eq!(site.settle(), "a0 b0 a1 b1 a2");
}

#[test]
fn strict_fifo_holds_later_applications_but_no_other_queue() {
    let mut site = Site::of("cpu=4", queues(&["q: strict", "other"]));
    site.submit(job("old", "cpu=2").queue("q").app("old")).submit(job("big", "cpu=4").queue("q").app("big"));
    assert_eq!(site.submit(small("late", "q").app("late")).settle(), "old");
    assert_eq!(
        site.why("late"),
        "WaitingInLine: queue root.q starts applications strictly in order, and an earlier one still waits"
    );
    assert_eq!(
        site.submit(small("free", "other")).submit(small("mate", "q").app("big")).settle(),
        "free mate"
    );
    assert_eq!(site.end("old").end("free").settle(), "");
    assert_eq!(site.end("big").settle(), "late");
}

#[test]
fn strict_fifo_waits_for_quota_too_but_not_for_a_gated_pod() {
    let mut site = Site::of("cpu=9", queues(&["q: strict; max cpu=3"]));
    site.submit(small("gated", "q").app("gated").spec(|spec| spec.gates.push("later".into())));
    site.submit(job("a", "cpu=2").queue("q").app("a")).submit(job("b", "cpu=2").queue("q").app("b"));
    assert_eq!(site.submit(small("c", "q").app("c")).settle(), "a");
    assert_eq!(site.end("a").settle(), "b c");
}

#[test]
fn with_no_queues_age_alone_orders_all_namespaces() {
    let mut site = Site::of("cpu=3", queues(&[]));
    site.many(3, &job("a", "cpu=1").namespace("one")).many(3, &job("b", "cpu=1").namespace("two"));
    assert_eq!(site.settle(), "a0 a1 a2");
}

#[test]
fn a_pod_that_moves_to_an_equal_sibling_is_not_lost_from_the_line() {
    let mut settings = queues(&["a", "b", "first: offset 1"]);
    settings.max_binds_in_flight = std::num::NonZeroUsize::MIN;
    let mut site = Site::of("cpu=9", settings);
    // While the one bind is out, `p` and `gone` stand in line.
    site.submit(small("x", "first")).submit(small("p", "a")).submit(small("gone", "b")).stage.settle();
    assert_eq!(site.end("gone").change("p", |job| job.queue("b")).settle(), "x p");
}
