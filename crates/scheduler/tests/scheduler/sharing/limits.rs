//! Maxima, application caps, and the limits of users and groups.

use std::num::NonZeroU32;

use super::*;

fn small(name: &str, queue: &str) -> Job {
    job(name, "cpu=1").queue(queue)
}

fn roomy(tree: &[&str]) -> Site {
    Site::of("cpu=99, nvidia.com/gpu=9", queues(tree))
}

#[test]
fn a_maximum_covers_all_below_it_and_the_reason_gives_the_numbers() {
    let mut site = roomy(&["p: max cpu=3", "p.a: max cpu=2", "p.b"]);
    assert_eq!(site.many(3, &small("a", "p.a")).settle(), "a0 a1");
    assert_eq!(
        site.why("a2"),
        "QuotaExceeded: queue root.p.a is limited to cpu=2: 2 in use, and this pod asks for 1"
    );
    assert_eq!(site.many(2, &small("b", "p.b")).settle(), "b0");
    assert_eq!(
        site.why("b1"),
        "QuotaExceeded: queue root.p is limited to cpu=3: 3 in use, and this pod asks for 1"
    );
    assert_eq!(site.end("b1").end("a0").settle(), "a2");
}

#[test]
fn a_resource_that_is_left_out_is_unlimited_and_zero_forbids() {
    let mut site = roomy(&["q: max nvidia.com/gpu=0, memory=1E"]);
    site.submit(job("gpu", "nvidia.com/gpu=1").queue("q")).submit(job("cpus", "cpu=90").queue("q"));
    assert_eq!(site.settle(), "cpus");
}

#[test]
fn quota_comes_back_however_a_pod_ends() {
    let mut site = roomy(&["q: max cpu=2"]);
    site.many(5, &job("p", "cpu=2").queue("q"));
    assert_eq!(site.settle(), "p0");
    assert_eq!(site.end("p0").stage.settle(), "p1 -> n");
    assert_eq!(site.end("p1").stage.settle(), "p2 -> n");
    let refused = site.stage.bindings.pop().unwrap();
    site.refuse(refused);
    assert_eq!(site.settle(), "p1 p3");
    assert_eq!(site.change("p3", |_| job("p3", "cpu=0").on("n")).settle(), "p4");
}

#[test]
fn an_application_cap_counts_those_with_a_pod_on_a_node() {
    let mut site = roomy(&["p: applications 2", "p.a: applications 1", "p.b"]);
    site.submit(small("a1", "p.a").app("a1")).submit(small("a2", "p.a").app("a2"));
    assert_eq!(
        site.submit(small("b1", "p.b").app("b1")).submit(small("b2", "p.b").app("b2")).settle(),
        "a1 b1"
    );
    assert_eq!(
        site.why("b2"),
        "QuotaExceeded: queue root.p is limited to 2 running application(s): 2 running, and this pod would start another"
    );
    assert_eq!(site.submit(small("more", "p.a").app("a1")).end("b2").settle(), "more");
    assert_eq!(site.end("a1").end("b1").settle(), "");
    assert_eq!(site.end("more").settle(), "a2");
}

#[test]
fn an_application_that_was_started_by_other_hands_is_no_longer_held_by_the_cap() {
    let mut site = roomy(&["q: applications 1"]);
    assert_eq!(site.submit(small("a", "q").app("a")).submit(small("b", "q").app("b")).settle(), "a");
    assert_eq!(site.submit(small("pinned", "q").app("b").on("n")).settle(), "b");
}

#[test]
fn each_user_gets_a_copy_of_the_star_limit_unless_named() {
    let mut site = roomy(&["q: user ada cpu=3; user * cpu=1"]);
    for user in ["ada", "bob", "eve"] {
        site.many(4, &small(user, "q").user(user));
    }
    assert_eq!(site.settle(), "ada0 ada1 ada2 bob0 eve0");
    assert!(site.why("bob1").starts_with("QuotaExceeded: user bob in queue root.q is limited to cpu=1"));
    assert_eq!(site.end("eve0").settle(), "eve1");
}

#[test]
fn a_user_is_held_by_the_tightest_limit_at_any_level() {
    let mut site = roomy(&["root: user * cpu=4", "p: user ada cpu=3", "p.a: user ada cpu=1", "p.b", "c"]);
    let mut start = |name, queue| site.many(3, &small(name, queue).user("ada")).settle();
    assert_eq!([start("a", "p.a"), start("b", "p.b"), start("c", "c")], ["a0", "b0 b1", "c0"]);
    for (pod, queue) in [("a1", "root.p.a"), ("b2", "root.p"), ("c1", "root")] {
        assert!(site.why(pod).contains(&format!("user ada in queue {queue} is")), "{}", site.why(pod));
    }
}

#[test]
fn a_groups_members_share_its_limit_and_the_star_group_is_one_pool() {
    let mut site = roomy(&["root: user ada cpu=9; group staff cpu=3; group * cpu=2", "a", "b"]);
    let mut start = |name, queue, user| site.many(2, &small(name, queue).user(user)).settle();
    assert_eq!([start("bob", "a", "bob:staff"), start("ada", "b", "ada:ops,staff")], ["bob0 bob1", "ada0"]);
    assert_eq!([start("eve", "a", "eve"), start("sam", "b", "sam:ops")], ["eve0 eve1", ""]);
    assert!(site.why("ada1").contains("group staff in queue root is"), "{}", site.why("ada1"));
    assert_eq!(site.end("eve0").settle(), "sam0");
}

#[test]
fn users_and_groups_can_be_limited_in_applications() {
    let mut site = roomy(&["q: user * 1; group staff 2"]);
    for (name, user) in [("a1", "ada:staff"), ("a2", "ada:staff"), ("b", "bob:staff"), ("e", "eve:staff")] {
        site.submit(small(name, "q").app(name).user(user));
    }
    assert_eq!(site.settle(), "a1 b");
    assert_eq!(site.end("b").settle(), "e");
}

#[test]
fn a_new_group_limit_counts_what_already_runs() {
    let mut site = roomy(&["q"]);
    site.many(2, &small("a", "q").user("ada:staff")).settle();
    site.reload(queues(&["q: group staff cpu=3"])).many(2, &small("b", "q").user("bob:staff"));
    assert_eq!(site.settle(), "b0");
    assert_eq!(site.reload(queues(&["q"])).settle(), "b1");
}

#[test]
fn a_namespaces_quota_takes_the_place_of_the_templates_for_as_long_as_it_is_there() {
    let mut site = roomy(&["root: template max cpu=4"]);
    let max = |cpus: u32| format!("cpu={cpus}").parse().ok();
    site.tenant("blue", |own| (own.max, own.guaranteed) = (max(1), "cpu=1".parse().ok()));
    assert_eq!(site.many(9, &job("p", "cpu=1").namespace("blue")).settle(), "p0");
    assert_eq!(site.entitled("cpu"), "blue=1");
    assert_eq!(site.tenant("blue", |own| own.max = max(2)).settle(), "p1");
    assert_eq!((site.tenant("blue", |_| {}).settle().as_str(), site.entitled("cpu").as_str()), ("p2 p3", ""));
    assert_eq!(site.tenant("blue", |own| own.max = max(1)).end("p0").settle(), "");
    assert_eq!(site.restart().settle(), "");
}

#[test]
fn a_namespaces_quota_applies_with_no_queues_but_never_to_a_configured_one() {
    for (tree, started) in [(&[][..], "a"), (&["default"], "a b")] {
        let mut site = roomy(tree);
        site.tenant("default", |own| own.max_applications = NonZeroU32::new(1));
        assert_eq!(
            site.submit(job("a", "cpu=1").app("a")).submit(job("b", "cpu=1").app("b")).settle(),
            started
        );
    }
}

#[test]
fn an_application_that_comes_back_is_under_the_group_limits_of_the_new_template() {
    let mut site = roomy(&[]);
    site.submit(job("old", "cpu=1").user("ada:staff")).settle();
    site.end("old").reload(queues(&["root: template group staff cpu=1"])).wait(1);
    assert_eq!(site.many(2, &job("p", "cpu=1").user("ada:staff")).settle(), "p0");
}
