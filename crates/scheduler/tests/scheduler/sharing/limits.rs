//! Maxima, application caps, and the limits of users and groups.

use std::num::NonZeroU32;

use super::*;

fn small(name: &str, queue: &str) -> TestPod {
    job(name, "cpu=1").queue(queue)
}

fn roomy(tree: &[&str]) -> TestCluster {
    TestCluster::new(queues(tree)).with_node("cpu=99, nvidia.com/gpu=9")
}

#[test]
fn a_maximum_covers_all_below_it_and_the_reason_gives_the_numbers() {
    let mut cluster = roomy(&["p: max cpu=3", "p.a: max cpu=2", "p.b"]);
    assert_eq!(cluster.submit_many(3, &small("a", "p.a")).settle().binds(), "a0 a1");
    assert_eq!(
        cluster.why("a2"),
        "QuotaExceeded: queue root.p.a is limited to cpu=2: 2 in use, and this pod asks for 1"
    );
    assert_eq!(cluster.submit_many(2, &small("b", "p.b")).settle().binds(), "b0");
    assert_eq!(
        cluster.why("b1"),
        "QuotaExceeded: queue root.p is limited to cpu=3: 3 in use, and this pod asks for 1"
    );
    assert_eq!(cluster.delete("b1").delete("a0").settle().binds(), "a2");
}

#[test]
fn a_resource_that_is_left_out_is_unlimited_and_zero_forbids() {
    let mut cluster = roomy(&["q: max nvidia.com/gpu=0, memory=1E"]);
    cluster.submit(job("gpu", "nvidia.com/gpu=1").queue("q")).submit(job("cpus", "cpu=90").queue("q"));
    assert_eq!(cluster.settle().binds(), "cpus");
}

#[test]
fn quota_comes_back_however_a_pod_ends() {
    let mut cluster = roomy(&["q: max cpu=2"]);
    cluster.submit_many(5, &job("p", "cpu=2").queue("q"));
    assert_eq!(cluster.settle().binds(), "p0");
    assert_eq!(cluster.delete("p0").step().actions(), "p1 -> n");
    assert_eq!(cluster.delete("p1").step().actions(), "p2 -> n");
    let refused = cluster.bindings.pop().unwrap();
    cluster.refuse(refused);
    assert_eq!(cluster.settle().binds(), "p1 p3");
    assert_eq!(cluster.edit_pod("p3", |_| job("p3", "cpu=0").on("n")).settle().binds(), "p4");
}

#[test]
fn an_application_cap_counts_those_with_a_pod_on_a_node() {
    let mut cluster = roomy(&["p: applications 2", "p.a: applications 1", "p.b"]);
    cluster.submit(small("a1", "p.a").application("a1")).submit(small("a2", "p.a").application("a2"));
    assert_eq!(
        cluster
            .submit(small("b1", "p.b").application("b1"))
            .submit(small("b2", "p.b").application("b2"))
            .settle()
            .binds(),
        "a1 b1"
    );
    assert_eq!(
        cluster.why("b2"),
        "QuotaExceeded: queue root.p is limited to 2 running application(s): 2 running, and this pod would start another"
    );
    assert_eq!(cluster.submit(small("more", "p.a").application("a1")).delete("b2").settle().binds(), "more");
    assert_eq!(cluster.delete("a1").delete("b1").settle().binds(), "");
    assert_eq!(cluster.delete("more").settle().binds(), "a2");
}

#[test]
fn an_application_that_was_started_by_a_pinned_pod_is_no_longer_held_by_the_cap() {
    let mut cluster = roomy(&["q: applications 1"]);
    assert_eq!(
        cluster
            .submit(small("a", "q").application("a"))
            .submit(small("b", "q").application("b"))
            .settle()
            .binds(),
        "a"
    );
    assert_eq!(cluster.submit(small("pinned", "q").application("b").on("n")).settle().binds(), "b");
}

#[test]
fn each_user_gets_a_copy_of_the_star_limit_unless_named() {
    let mut cluster = roomy(&["q: user ada cpu=3; user * cpu=1"]);
    for user in ["ada", "bob", "eve"] {
        cluster.submit_many(4, &small(user, "q").user(user));
    }
    assert_eq!(cluster.settle().binds(), "ada0 ada1 ada2 bob0 eve0");
    assert!(cluster.why("bob1").starts_with("QuotaExceeded: user bob in queue root.q is limited to cpu=1"));
    assert_eq!(cluster.delete("eve0").settle().binds(), "eve1");
}

#[test]
fn a_user_is_held_by_the_tightest_limit_at_any_level() {
    let mut cluster = roomy(&["root: user * cpu=4", "p: user ada cpu=3", "p.a: user ada cpu=1", "p.b", "c"]);
    let mut start = |name, queue| cluster.submit_many(3, &small(name, queue).user("ada")).settle().binds();
    assert_eq!([start("a", "p.a"), start("b", "p.b"), start("c", "c")], ["a0", "b0 b1", "c0"]);
    for (pod, queue) in [("a1", "root.p.a"), ("b2", "root.p"), ("c1", "root")] {
        assert!(cluster.why(pod).contains(&format!("user ada in queue {queue} is")), "{}", cluster.why(pod));
    }
}

#[test]
fn a_groups_members_share_its_limit_and_the_star_group_is_one_pool() {
    let mut cluster = roomy(&["root: user ada cpu=9; group staff cpu=3; group * cpu=2", "a", "b"]);
    let mut start =
        |name, queue, user| cluster.submit_many(2, &small(name, queue).user(user)).settle().binds();
    assert_eq!([start("bob", "a", "bob:staff"), start("ada", "b", "ada:ops,staff")], ["bob0 bob1", "ada0"]);
    assert_eq!([start("eve", "a", "eve"), start("sam", "b", "sam:ops")], ["eve0 eve1", ""]);
    assert!(cluster.why("ada1").contains("group staff in queue root is"), "{}", cluster.why("ada1"));
    assert_eq!(cluster.delete("eve0").settle().binds(), "sam0");
}

#[test]
fn users_and_groups_can_be_limited_in_applications() {
    let mut cluster = roomy(&["q: user * 1; group staff 2"]);
    for (name, user) in [("a1", "ada:staff"), ("a2", "ada:staff"), ("b", "bob:staff"), ("e", "eve:staff")] {
        cluster.submit(small(name, "q").application(name).user(user));
    }
    assert_eq!(cluster.settle().binds(), "a1 b");
    assert_eq!(cluster.delete("b").settle().binds(), "e");
}

#[test]
fn a_new_group_limit_counts_what_already_runs() {
    let mut cluster = roomy(&["q"]);
    cluster.submit_many(2, &small("a", "q").user("ada:staff")).settle();
    cluster.reload(queues(&["q: group staff cpu=3"])).submit_many(2, &small("b", "q").user("bob:staff"));
    assert_eq!(cluster.settle().binds(), "b0");
    assert_eq!(cluster.reload(queues(&["q"])).settle().binds(), "b1");
}

#[test]
fn a_namespaces_quota_takes_the_place_of_the_templates_for_as_long_as_it_is_there() {
    let mut cluster = roomy(&["root: template max cpu=4"]);
    let max = |cpus: u32| format!("cpu={cpus}").parse().ok();
    cluster.tenant("blue", |tenant| (tenant.max, tenant.guaranteed) = (max(1), "cpu=1".parse().ok()));
    assert_eq!(cluster.submit_many(9, &job("p", "cpu=1").namespace("blue")).settle().binds(), "p0");
    assert_eq!(cluster.entitled("cpu"), "blue=1");
    assert_eq!(cluster.tenant("blue", |tenant| tenant.max = max(2)).settle().binds(), "p1");
    assert_eq!(
        (cluster.tenant("blue", |_| {}).settle().binds().as_str(), cluster.entitled("cpu").as_str()),
        ("p2 p3", "")
    );
    assert_eq!(cluster.tenant("blue", |tenant| tenant.max = max(1)).delete("p0").settle().binds(), "");
    assert_eq!(cluster.restarted().settle().binds(), "");
}

#[test]
fn a_namespaces_quota_applies_with_no_queues_but_never_to_a_configured_one() {
    for (tree, started) in [(&[][..], "a"), (&["default"], "a b")] {
        let mut cluster = roomy(tree);
        cluster.tenant("default", |tenant| tenant.max_applications = NonZeroU32::new(1));
        assert_eq!(
            cluster
                .submit(job("a", "cpu=1").application("a"))
                .submit(job("b", "cpu=1").application("b"))
                .settle()
                .binds(),
            started
        );
    }
}

#[test]
fn an_application_that_comes_back_is_under_the_group_limits_of_the_new_template() {
    let mut cluster = roomy(&[]);
    cluster.submit(job("old", "cpu=1").user("ada:staff")).settle();
    cluster.delete("old").reload(queues(&["root: template group staff cpu=1"])).skip(1);
    assert_eq!(cluster.submit_many(2, &job("p", "cpu=1").user("ada:staff")).settle().binds(), "p0");
}
