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
    let (mut yard, a) = (Yard::new(2, plain()), gang("a", 3));
    assert_eq!(yard.join(&a, "a0 a1", CPU).settle(), "");
    assert_eq!(
        yard.why("a0"),
        "WaitingForGang: gang default/a has 2 of the 3 members that it needs to start"
    );

    assert_eq!(yard.join(&a, "a2", CPU).pass(1), "");
    assert_eq!(yard.reasons("a0 a1 a2"), "Unschedulable");
    assert_eq!(
        yard.why("a2"),
        "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu. Gang default/a needs 3 more member(s) to \
         start, and there is room for 2."
    );
    assert_eq!(yard.singles("x y", CPU).settle(), "x y");
    assert_eq!(yard.delete("x y").grow(1).settle(), "a0 a1 a2");
}

#[test]
fn interleaved_gangs_take_turns_past_one_that_never_fits() {
    let (mut yard, [a, b, c]) = (Yard::new(4, plain()), [gang("a", 3), gang("b", 3), gang("c", 5)]);
    yard.join(&c, "c0 c1 c2 c3 c4", CPU);
    for (member, name) in [(&a, "a0"), (&b, "b0"), (&a, "a1"), (&b, "b1")] {
        assert_eq!(yard.join(member, name, CPU).settle(), "");
    }
    assert_eq!(yard.join(&b, "b2", CPU).join(&a, "a2", CPU).settle(), "a0 a1 a2");
    assert_eq!(yard.finish("a0 a1 a2", true).settle(), "b0 b1 b2");
    assert_eq!(yard.held(), [""; 0]);
}

#[test]
fn a_gang_that_can_never_fit_reserves_nothing() {
    let mut yard = Yard::new(4, crate::stage::settings(crate::stage::profile()));
    assert_eq!(yard.singles("x", CPU).join(&gang("c", 5), "c0 c1 c2 c3 c4", CPU).pass(600), "x");
    assert_eq!(yard.held(), [""; 0]);
}

#[test]
fn a_stream_of_small_pods_does_not_starve_a_gang() {
    let mut settings = plain();
    settings.reservations.enabled = true;
    let mut yard = Yard::new(4, settings);
    yard.singles("s0 s1 s2 s3", CPU).settle();
    yard.join(&gang("big", 4), "b0 b1 b2 b3", CPU).pass(31);
    for turn in 0..3 {
        assert_eq!(yard.delete(&format!("s{turn}")).singles(&format!("t{turn}"), CPU).pass(20), "");
    }
    assert_eq!(yard.delete("s3").singles("t3", CPU).pass(1), "b0 b1 b2 b3");
}

#[test]
fn every_member_is_unschedulable_with_no_nodes_at_all() {
    let mut yard = Yard::new(0, limited("cpu=100"));
    let names: Vec<_> = (10..22).map(|number| format!("a{number}")).collect();
    let names = names.join(" ");
    yard.join(&gang("a", 10), &names, CPU).settle();
    assert_eq!(yard.reasons(&names), "Unschedulable");
    assert_eq!(yard.grow(9).pass(10), "");
    assert_eq!(yard.grow(3).pass(10), names);
}

#[test]
fn a_limit_counts_each_gang_whole() {
    let mut yard = Yard::new(0, limited("cpu=4"));
    yard.join(&gang("a", 3), "a0 a1 a2", CPU).join(&gang("b", 3), "b0 b1 b2", CPU).singles("x", CPU).pass(1);
    assert_eq!(yard.reasons("a0 a1 a2 x"), "Unschedulable");
    assert_eq!(yard.reasons("b0 b1 b2"), "QuotaExceeded");

    assert_eq!(yard.grow(8).pass(1), "a0 a1 a2 x");
    assert_eq!(yard.finish("a0", true).pass(1), "");
    assert_eq!(yard.reasons("b0 b1 b2"), "QuotaExceeded");
    assert_eq!(yard.finish("a1 a2", true).pass(1), "b0 b1 b2");
}

#[test]
fn workers_do_not_stand_for_their_launcher() {
    let (mut yard, job) = (Yard::new(4, plain()), with_roles("a", 3, &[("launcher", 1), ("worker", 2)]));
    assert_eq!(yard.join(&in_role(&job, "worker"), "w0 w1 w2 w3", CPU).settle(), "");
    assert!(yard.why("w0").contains("has 0 of the 1 members of the role launcher"));
    assert_eq!(yard.join(&in_role(&job, "launcher"), "l", CPU).settle(), "l w0 w1 w2");
    assert_eq!(yard.reasons("w3"), "Unschedulable");
    assert_eq!(yard.grow(1).settle(), "w3");
}

#[test]
fn a_particular_member_gets_the_only_node_that_suits_it() {
    let (mut yard, a) = (Yard::new(0, plain()), gang("a", 2));
    yard.node(node("small", "cpu=2")).node(node("special", "cpu=2500m").label("disk", "ssd"));
    yard.join(&a, "worker", "cpu=2").add(Some(&a), pod("launcher", CPU).selects("disk", "ssd"));
    assert_eq!(yard.settle(), "launcher worker");
    assert_eq!(yard.node_of("launcher"), "special");
}

#[test]
fn a_spare_member_that_fits_nowhere_does_not_hold_up_the_rest() {
    let (mut yard, a) = (Yard::new(3, plain()), gang("a", 2));
    yard.add(Some(&a), pod("odd", CPU).selects("disk", "ssd")).join(&a, "a0 a1", CPU);
    assert_eq!(yard.settle(), "a0 a1");
    assert_eq!(yard.reasons("odd"), "Unschedulable");
}

#[test]
fn workers_that_are_drawn_to_their_launcher_follow_it() {
    let (mut yard, a) = (Yard::new(0, plain()), gang("a", 3));
    yard.node(node("n", "cpu=5"));
    for name in ["w0", "w1"] {
        yard.add(Some(&a), drawn_to(pod(name, "cpu=2"), "launcher", HOSTNAME));
    }
    assert_eq!(yard.add(Some(&a), pod("l", CPU).label("app", "launcher")).settle(), "l w0 w1");
}

#[test]
fn members_that_are_drawn_to_one_another_find_the_zone_that_holds_them_all() {
    let (mut yard, a) = (Yard::new(0, plain()), gang("a", 3));
    // The first member by itself would choose the emptiest node.
    yard.node(node("lure", "cpu=2").label("zone", "small"));
    for name in ["n0", "n1", "n2"] {
        yard.node(node(name, CPU).label("zone", "large"));
    }
    for name in ["a0", "a1", "a2"] {
        yard.add(Some(&a), drawn_to(pod(name, CPU).label("app", "a"), "a", "zone"));
    }
    assert_eq!(yard.settle(), "a0 a1 a2");
    assert_eq!(yard.domains("a0 a1 a2", "zone"), "large");
}

#[test]
fn members_that_shun_one_another_need_a_node_each() {
    let (mut yard, a) = (Yard::new(0, plain()), gang("a", 2));
    yard.node(node("large", "cpu=8"));
    for name in ["a0", "a1"] {
        let member = pod(name, CPU).label("app", "a");
        yard.add(Some(&a), member.spec(|spec| spec.pod_anti_affinity.required = vec![beside("a", HOSTNAME)]));
    }
    assert_eq!(yard.settle(), "");
    assert_eq!(yard.grow(1).settle(), "a0 a1");
}

#[test]
fn the_highest_minimum_that_a_member_states_holds() {
    let mut yard = Yard::new(3, plain());
    assert_eq!(yard.join(&gang("a", 2), "a0 a1", CPU).settle(), "a0 a1");
    assert_eq!(yard.join(&gang("a", 4), "a2 a3", CPU).settle(), "");
    assert_eq!(yard.grow(1).settle(), "a2 a3");
}

#[test]
fn a_waiting_gang_stays_whole_across_a_reload_and_a_restart() {
    let mut yard = Yard::new(3, limited("cpu=2"));
    assert_eq!(yard.join(&gang("a", 3), "a0 a1 a2", CPU).settle(), "");
    assert_eq!(yard.restart().settle(), "");
    assert_eq!(yard.reasons("a0 a1 a2"), "QuotaExceeded");
    assert_eq!(yard.reload(limited("cpu=3")).settle(), "a0 a1 a2");
}
