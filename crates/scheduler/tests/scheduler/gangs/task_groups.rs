//! Gangs that start before all their members exist.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::Labels;
use bayplan_scheduler::{GangTimeout, Membership, Parts};

use bayplan_scheduler::Template;

use super::*;

/// One driver and two executors of one CPU each, which time out after a minute.
pub(super) fn spark(name: &str, style: GangTimeout) -> Membership {
    let mut member = with_roles(name, 3, &[("driver", 1), ("executor", 2)]);
    let spec = Arc::make_mut(member.spec.as_mut().unwrap());
    spec.timeout = Some((Duration::from_mins(1), style));
    add_templates(&mut member);
    member
}

fn add_templates(member: &mut Membership) {
    let Parts::Named(roles) = &mut Arc::make_mut(member.spec.as_mut().unwrap()).root.parts else {
        unreachable!()
    };
    for role in roles.values_mut() {
        role.template = Some(Template::new(pod("", CPU).build().shape.clone(), Labels::default()));
    }
}

fn executor(name: &str) -> Membership {
    let mut member = in_role(&gang(name, 0), "executor");
    member.spec = None;
    member
}

/// The driver `d` of the gang `a` has been submitted.
fn submitted(nodes: usize, style: GangTimeout) -> TestCluster {
    let mut cluster = new_cluster(nodes, plain());
    cluster.submit_members(&in_role(&spark("a", style), "driver"), "d", CPU);
    cluster
}

#[test]
fn a_driver_starts_only_with_room_for_its_executors_who_then_take_it() {
    let mut cluster = submitted(2, GangTimeout::Soft);
    assert_eq!(cluster.settle().affected(), "");
    assert_eq!((cluster.reasons("d").as_str(), cluster.held_nodes().len()), ("Unschedulable", 0));
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "d");
    assert_eq!(cluster.submit_singles("x", CPU).run(3600).affected(), "");
    assert_eq!(cluster.submit_members(&executor("a"), "e0", CPU).settle().affected(), "e0");
    assert_eq!(cluster.submit_members(&executor("a"), "e1 e2", CPU).settle().affected(), "e1");
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn unused_room_is_held_until_the_last_pod_ends() {
    let mut cluster = submitted(3, GangTimeout::Soft);
    cluster.settle();
    assert_eq!(
        cluster.submit_singles("x y z", CPU).submit_members(&executor("a"), "e0", CPU).settle().affected(),
        "e0"
    );
    assert_eq!(cluster.finish("d", true).settle().affected(), "x");
    assert_eq!(cluster.finish("e0", true).settle().affected(), "y z");
}

#[test]
fn held_room_counts_against_a_limit() {
    let mut cluster = submitted(9, GangTimeout::Soft);
    cluster.reload(limited("cpu=4")).submit_members(
        &in_role(&spark("b", GangTimeout::Hard), "driver"),
        "d2",
        CPU,
    );
    assert_eq!(cluster.run(3600).affected(), "d");
    assert_eq!(cluster.reasons("d2"), "QuotaExceeded");
    assert_eq!(cluster.submit_members(&executor("a"), "e0 e1", CPU).settle().affected(), "e0 e1");
    assert_eq!(cluster.delete("d e0 e1").settle().affected(), "d2");
}

#[test]
fn an_executor_larger_than_its_template_overfills_no_node() {
    let mut cluster = submitted(3, GangTimeout::Soft);
    cluster.settle();
    assert_eq!(cluster.submit_members(&executor("a"), "e0", "cpu=2").run(1).affected(), "");
    assert_eq!((cluster.reasons("e0").as_str(), cluster.held_nodes().len()), ("Unschedulable", 1));
}

#[test]
fn no_room_is_held_for_a_driver_outside_the_groups_that_cannot_start() {
    let mut cluster = new_cluster(3, plain());
    assert_eq!(cluster.submit_members(&spark("a", GangTimeout::Soft), "d", CPU).settle().affected(), "");
    assert_eq!(cluster.held_nodes(), [""; 0]);
    assert_eq!(cluster.add_nodes(1, CPU).settle().affected(), "d");
}

#[test]
fn a_soft_gang_goes_on_singly_after_its_time() {
    let mut cluster = submitted(2, GangTimeout::Soft);
    assert_eq!(cluster.run(59).affected(), "");
    assert_eq!(cluster.run(1).affected(), "d");
    assert_eq!(cluster.submit_members(&executor("a"), "e0 e1", CPU).settle().affected(), "e0");
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn a_hard_gang_is_failed_once_and_its_name_can_be_used_again() {
    let mut cluster = submitted(2, GangTimeout::Hard);
    assert_eq!(cluster.run(59).affected(), "");
    assert_eq!(cluster.run(1).affected(), "fail:d");
    assert_eq!(cluster.add_nodes(1, CPU).run(600).affected(), "");
    cluster.finish("d", false).settle();
    assert_eq!(
        cluster
            .submit_members(&in_role(&spark("a", GangTimeout::Hard), "driver"), "d2", CPU)
            .settle()
            .affected(),
        "d2"
    );
}

#[test]
fn the_clock_starts_once_some_of_the_gang_would_fit() {
    let mut cluster = submitted(0, GangTimeout::Hard);
    assert_eq!(cluster.run(3600).affected(), "");
    assert_eq!(cluster.add_nodes(1, CPU).run(59).affected(), "");
    assert_eq!(cluster.run(1).affected(), "fail:d");
}

#[test]
fn a_standby_fails_no_pod() {
    let mut cluster = submitted(2, GangTimeout::Hard);
    cluster.run(30);
    assert_eq!(cluster.send(Event::Unsynced(Channel::Nodes)).run(3600).affected(), "");
    assert_eq!(cluster.send(Event::Synced(Channel::Nodes)).settle().affected(), "fail:d");
}

#[test]
fn the_room_is_held_again_after_a_restart_before_others_take_it() {
    let mut cluster = submitted(3, GangTimeout::Hard);
    cluster.settle();
    cluster.submit_members(&executor("a"), "e0", CPU).submit(pod("x", CPU).namespace("other")).settle();
    assert_eq!(cluster.restart().run(600).affected(), "");
    assert_eq!(cluster.reload(limited("cpu=9")).settle().affected(), "");
    assert_eq!(cluster.submit_members(&executor("a"), "e1", CPU).settle().affected(), "e1");
}

#[test]
fn room_that_is_lost_with_its_node_is_found_again_first() {
    let mut cluster = submitted(3, GangTimeout::Hard);
    cluster.settle();
    let lost = cluster.held_nodes()[0].clone();
    assert_eq!(cluster.submit(pod("x", CPU).namespace("other")).remove_node(&lost).run(600).affected(), "");
    assert_eq!(cluster.node(node("new", CPU)).settle().affected(), "");
    assert_eq!(cluster.submit_members(&executor("a"), "e0 e1", CPU).settle().affected(), "e0 e1");
}

/// As YuniKorn leaves a gang whose driver runs: placeholders on `n1` and `n2`, and a pod `x` that wants a node.
fn left_by_yunikorn(settings: bayplan_scheduler::Settings) -> TestCluster {
    let mut cluster = new_cluster(3, settings);
    cluster
        .submit_singles("x", CPU)
        .submit_member(&in_role(&spark("a", GangTimeout::Hard), "driver"), pod("d", CPU).on("n0"));
    cluster.submit(pod("tg1", CPU).on("n1")).submit(pod("tg2", CPU).on("n2"));
    for (name, submission) in cluster.server.pods.iter_mut().filter(|(name, _)| **name != "x") {
        (submission.application, submission.is_placeholder) = (Some("a".into()), name.starts_with("tg"));
    }
    cluster.restart();
    cluster
}

fn victims(cluster: &TestCluster) -> Vec<String> {
    cluster
        .server
        .evictions
        .iter()
        .map(|eviction| format!("{} {}", eviction.victim.name, eviction.cause.as_str()))
        .collect()
}

#[test]
fn leftover_placeholders_are_released_and_their_room_stays_with_the_gang() {
    let mut cluster = left_by_yunikorn(plain());
    cluster.settle();
    assert_eq!(victims(&cluster), ["tg1 placeholder", "tg2 placeholder"]);
    assert_eq!(cluster.delete("tg1").run(5).affected(), "");
    assert_eq!(cluster.delete("tg2").run(3600).affected(), "");
    assert_eq!(cluster.submit_members(&executor("a"), "e0 e1", CPU).settle().affected(), "e0 e1");
    assert_eq!(cluster.server.evictions.len(), 2);
}

#[test]
fn placeholders_stay_while_evictions_are_off_or_they_are_another_schedulers() {
    let (mut evictions_off, mut other_scheduler) = (plain(), plain());
    evictions_off.brakes.evictions = bayplan_scheduler::EvictionMode::Off;
    other_scheduler.profiles[0].name = "other".into();
    for settings in [evictions_off, other_scheduler] {
        let mut cluster = left_by_yunikorn(settings);
        cluster.run(3600);
        assert_eq!(victims(&cluster), [""; 0]);
        cluster.reload(plain()).run(5);
        assert_eq!(cluster.server.evictions.len(), 2);
    }
}

#[test]
fn a_hard_gang_is_not_failed_for_the_room_that_its_own_placeholders_keep() {
    let mut dry_run = plain();
    dry_run.brakes.evictions = bayplan_scheduler::EvictionMode::DryRun;
    let mut cluster = new_cluster(3, dry_run);
    cluster.submit_member(&in_role(&spark("a", GangTimeout::Hard), "driver"), pod("d", CPU));
    cluster.submit(pod("tg1", CPU).on("n1")).submit(pod("tg2", CPU).on("n2"));
    for (name, submission) in &mut cluster.server.pods {
        (submission.application, submission.is_placeholder) = (Some("a".into()), name.starts_with("tg"));
    }
    assert_eq!(cluster.restart().run(3600).affected(), "");
    cluster.reload(plain()).run(5);
    assert_eq!(cluster.delete("tg1").delete("tg2").run(5).affected(), "d");
}

#[test]
fn templates_that_stand_for_too_many_members_are_refused() {
    let mut member = with_roles("g", 1, &[("worker", u32::MAX)]);
    add_templates(&mut member);
    let mut cluster = new_cluster(1, plain());
    assert_eq!(cluster.submit_members(&in_role(&member, "worker"), "w", CPU).settle().affected(), "");
    assert!(
        cluster
            .why("w")
            .starts_with("Unsupported: gang default/g has templates that stand for more than 10000")
    );
}
