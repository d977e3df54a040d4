//! Whole or not at all, and what the members say until then.

use bayplan_framework::model::{LabelSelector, PodAffinityTerm, Requirement};
use bayplan_framework::testing::{HOSTNAME, PodBuilder};

use super::*;

fn beside(app: &str, key: &str) -> PodAffinityTerm {
    let selector: LabelSelector = [Requirement::equals("app", app)].into_iter().collect();
    PodAffinityTerm::new(selector, vec!["default".into()], key)
}

fn drawn_to(pod: PodBuilder, app: &str, key: &str) -> PodBuilder {
    pod.spec(|spec| spec.pod_affinity.required = vec![beside(app, key)])
}

#[test]
fn a_gang_holds_nothing_until_every_member_exists_and_fits() {
    let (mut cluster, a) = (new_cluster(2, plain()), gang("a", 3));
    assert_eq!(cluster.submit_members(&a, "a0 a1", CPU).settle().affected(), "");
    assert_eq!(
        cluster.why("a0"),
        "WaitingForGang: gang default/a has 2 of the 3 members that it needs to start"
    );

    assert_eq!(cluster.submit_members(&a, "a2", CPU).run(1).affected(), "");
    assert_eq!(cluster.reasons("a0 a1 a2"), "Unschedulable");
    assert_eq!(
        cluster.why("a2"),
        "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu. Gang default/a needs 3 more member(s) to \
         start, and there is room for 2."
    );
    assert_eq!(cluster.submit_singles("x y", CPU).settle().affected(), "x y");
    assert_eq!(cluster.delete("x y").add_nodes(1, CPU).settle().affected(), "a0 a1 a2");
}

#[test]
fn interleaved_gangs_take_turns_past_one_that_never_fits() {
    let (mut cluster, [a, b, c]) = (new_cluster(4, plain()), [gang("a", 3), gang("b", 3), gang("c", 5)]);
    cluster.submit_members(&c, "c0 c1 c2 c3 c4", CPU);
    for (member, name) in [(&a, "a0"), (&b, "b0"), (&a, "a1"), (&b, "b1")] {
        assert_eq!(cluster.submit_members(member, name, CPU).settle().affected(), "");
    }
    assert_eq!(
        cluster.submit_members(&b, "b2", CPU).submit_members(&a, "a2", CPU).settle().affected(),
        "a0 a1 a2"
    );
    assert_eq!(cluster.finish("a0 a1 a2", true).settle().affected(), "b0 b1 b2");
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn a_gang_that_can_never_fit_reserves_nothing() {
    let mut cluster = new_cluster(4, settings(profile()));
    assert_eq!(
        cluster
            .submit_singles("x", CPU)
            .submit_members(&gang("c", 5), "c0 c1 c2 c3 c4", CPU)
            .run(600)
            .affected(),
        "x"
    );
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn a_stream_of_small_pods_does_not_starve_a_gang() {
    let mut settings = plain();
    (settings.reservations.enabled, settings.reservations.after) = (true, Some(Duration::from_secs(30)));
    let mut cluster = new_cluster(4, settings);
    cluster.submit_singles("s0 s1 s2 s3", CPU).settle();
    cluster.submit_members(&gang("big", 4), "b0 b1 b2 b3", CPU).run(31);
    for turn in 0..3 {
        assert_eq!(
            cluster.delete(&format!("s{turn}")).submit_singles(&format!("t{turn}"), CPU).run(20).affected(),
            ""
        );
    }
    assert_eq!(cluster.delete("s3").submit_singles("t3", CPU).run(1).affected(), "b0 b1 b2 b3");
}

#[test]
fn every_member_is_unschedulable_with_no_nodes_at_all() {
    let mut cluster = new_cluster(0, limited("cpu=100"));
    let names: Vec<_> = (10..22).map(|number| format!("a{number}")).collect();
    let names = names.join(" ");
    cluster.submit_members(&gang("a", 10), &names, CPU).settle();
    assert_eq!(cluster.reasons(&names), "Unschedulable");
    assert_eq!(cluster.add_nodes(9, CPU).run(10).affected(), "");
    assert_eq!(cluster.add_nodes(3, CPU).run(10).affected(), names);
}

#[test]
fn a_limit_counts_each_gang_whole() {
    let mut cluster = new_cluster(0, limited("cpu=4"));
    cluster
        .submit_members(&gang("a", 3), "a0 a1 a2", CPU)
        .submit_members(&gang("b", 3), "b0 b1 b2", CPU)
        .submit_singles("x", CPU)
        .run(1);
    assert_eq!(cluster.reasons("a0 a1 a2 x"), "Unschedulable");
    assert_eq!(cluster.reasons("b0 b1 b2"), "QuotaExceeded");

    assert_eq!(cluster.add_nodes(8, CPU).run(1).affected(), "a0 a1 a2 x");
    assert_eq!(cluster.finish("a0", true).run(1).affected(), "");
    assert_eq!(cluster.reasons("b0 b1 b2"), "QuotaExceeded");
    assert_eq!(cluster.finish("a1 a2", true).run(1).affected(), "b0 b1 b2");
}

#[test]
fn workers_do_not_stand_for_their_launcher() {
    let (mut cluster, job) = (new_cluster(4, plain()), with_roles("a", 3, &[("launcher", 1), ("worker", 2)]));
    assert_eq!(cluster.submit_members(&in_role(&job, "worker"), "w0 w1 w2 w3", CPU).settle().affected(), "");
    assert!(cluster.why("w0").contains("has 0 of the 1 members of the role launcher"));
    assert_eq!(
        cluster.submit_members(&in_role(&job, "launcher"), "l", CPU).settle().affected(),
        "l w0 w1 w2"
    );
    assert_eq!(cluster.reasons("w3"), "Unschedulable");
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "w3");
}

#[test]
fn a_particular_member_gets_the_only_node_that_suits_it() {
    let (mut cluster, a) = (new_cluster(0, plain()), gang("a", 2));
    cluster.node(node("small", "cpu=2")).node(node("special", "cpu=2500m").label("disk", "ssd"));
    cluster
        .submit_members(&a, "worker", "cpu=2")
        .submit_member(&a, pod("launcher", CPU).selects("disk", "ssd"));
    assert_eq!(cluster.settle().affected(), "launcher worker");
    assert_eq!(cluster.node_of("launcher"), "special");
}

#[test]
fn a_spare_member_that_fits_nowhere_does_not_hold_up_the_rest() {
    let (mut cluster, a) = (new_cluster(3, plain()), gang("a", 2));
    cluster.submit_member(&a, pod("odd", CPU).selects("disk", "ssd")).submit_members(&a, "a0 a1", CPU);
    assert_eq!(cluster.settle().affected(), "a0 a1");
    assert_eq!(cluster.reasons("odd"), "Unschedulable");
}

#[test]
fn workers_that_are_drawn_to_their_launcher_follow_it() {
    let (mut cluster, a) = (new_cluster(0, plain()), gang("a", 3));
    cluster.node(node("n", "cpu=5"));
    for name in ["w0", "w1"] {
        cluster.submit_member(&a, drawn_to(pod(name, "cpu=2"), "launcher", HOSTNAME));
    }
    assert_eq!(
        cluster.submit_member(&a, pod("l", CPU).label("app", "launcher")).settle().affected(),
        "l w0 w1"
    );
}

#[test]
fn members_that_are_drawn_to_one_another_find_the_zone_that_holds_them_all() {
    let (mut cluster, a) = (new_cluster(0, plain()), gang("a", 3));
    // The first member by itself would choose the emptiest node.
    cluster.node(node("lure", "cpu=2").label("zone", "small"));
    for name in ["n0", "n1", "n2"] {
        cluster.node(node(name, CPU).label("zone", "large"));
    }
    for name in ["a0", "a1", "a2"] {
        cluster.submit_member(&a, drawn_to(pod(name, CPU).label("app", "a"), "a", "zone"));
    }
    assert_eq!(cluster.settle().affected(), "a0 a1 a2");
    assert_eq!(cluster.domains("a0 a1 a2", "zone"), "large");
}

#[test]
fn members_that_avoid_one_another_need_a_node_each() {
    let (mut cluster, a) = (new_cluster(0, plain()), gang("a", 2));
    cluster.node(node("large", "cpu=8"));
    for name in ["a0", "a1"] {
        let member = pod(name, CPU).label("app", "a");
        cluster.submit_member(
            &a,
            member.spec(|spec| spec.pod_anti_affinity.required = vec![beside("a", HOSTNAME)]),
        );
    }
    assert_eq!(cluster.settle().affected(), "");
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "a0 a1");
}

#[test]
fn the_highest_minimum_that_a_member_states_holds() {
    let mut cluster = new_cluster(3, plain());
    assert_eq!(cluster.submit_members(&gang("a", 2), "a0 a1", CPU).settle().affected(), "a0 a1");
    assert_eq!(cluster.submit_members(&gang("a", 4), "a2 a3", CPU).settle().affected(), "");
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "a2 a3");
}

#[test]
fn a_waiting_gang_stays_whole_across_a_reload_and_a_restart() {
    let mut cluster = new_cluster(3, limited("cpu=2"));
    assert_eq!(cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).settle().affected(), "");
    assert_eq!(cluster.restart().settle().affected(), "");
    assert_eq!(cluster.reasons("a0 a1 a2"), "QuotaExceeded");
    assert_eq!(cluster.reload(limited("cpu=3")).settle().affected(), "a0 a1 a2");
}
