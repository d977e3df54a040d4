//! Lost members, failed binds and the time-outs.

use std::time::Duration;

use bayplan_scheduler::{EvictionCause, Settings};

use super::*;

/// The gang `a` fills three nodes.
fn running(settings: Settings) -> TestCluster {
    let mut cluster = new_cluster(3, settings);
    assert_eq!(cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).settle().affected(), "a0 a1 a2");
    cluster
}

fn with_below_minimum_timeout() -> Settings {
    let mut settings = plain();
    settings.gangs.below_minimum_timeout = Some(Duration::from_mins(10));
    settings
}

#[test]
fn a_lost_members_room_is_held_for_its_replacement() {
    let mut cluster = running(plain());
    let node = cluster.node_of("a1");
    assert_eq!(cluster.submit_singles("x", CPU).finish("a1", false).run(20).affected(), "");
    assert_eq!(cluster.held_nodes(), [node]);
    assert_eq!(cluster.reload(limited("cpu=10")).run(5).affected(), "");
    assert_eq!(cluster.submit_members(&gang("a", 3), "a3", CPU).settle().affected(), "a3");
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn a_late_replacement_has_lost_its_room_but_still_goes_first() {
    let mut cluster = running(plain());
    assert_eq!(cluster.submit_singles("x", CPU).delete("a1").run(29).affected(), "");
    assert_eq!(cluster.run(1).affected(), "x");
    cluster.submit(pod("y", CPU).namespace("other")).submit_members(&gang("a", 3), "a3", CPU).settle();
    assert_eq!(cluster.delete("x").settle().affected(), "a3");
}

#[test]
fn a_replacement_that_comes_early_takes_the_room_as_it_frees() {
    let mut cluster = running(plain());
    assert_eq!(
        cluster
            .submit_singles("x", CPU)
            .terminate("a1")
            .submit_members(&gang("a", 3), "a3", CPU)
            .settle()
            .affected(),
        ""
    );
    assert_eq!(cluster.delete("a1").settle().affected(), "a3");
}

#[test]
fn nothing_is_held_for_a_member_that_succeeded_or_was_spare() {
    let mut cluster = running(plain());
    assert_eq!(cluster.add_nodes(1, CPU).submit_members(&gang("a", 3), "a3", CPU).settle().affected(), "a3");
    assert_eq!(cluster.submit_singles("x y", CPU).delete("a0").settle().affected(), "x");
    assert_eq!(cluster.finish("a1", true).settle().affected(), "y");
}

#[test]
fn held_room_goes_with_the_gangs_last_pod() {
    let mut cluster = running(plain());
    assert_eq!(cluster.submit_singles("x y z", CPU).delete("a0").settle().affected(), "");
    assert_eq!(cluster.delete("a1").settle().affected(), "");
    assert_eq!(cluster.delete("a2").settle().affected(), "x y z");
}

#[test]
fn two_replacements_with_no_room_of_their_own_start_together() {
    let mut cluster = running(plain());
    let [first, second] = ["a0", "a1"].map(|name| cluster.node_of(name));
    cluster.remove_node(&first).remove_node(&second).delete("a0 a1").settle();
    assert_eq!(
        cluster.submit_members(&gang("a", 3), "a3 a4", CPU).node(node("p", CPU)).settle().affected(),
        ""
    );
    assert_eq!(cluster.node(node("q", CPU)).settle().affected(), "a3 a4");
}

#[test]
fn a_member_whose_bind_fails_keeps_its_room_and_backs_off() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.insert("a2".into());
    assert_eq!(
        cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).submit_singles("x", CPU).run(4).affected(),
        "a0 a1"
    );
    assert_eq!((cluster.server.refused_binds, cluster.reasons("a2").as_str()), (3, "SchedulerError"));
    cluster.server.unbindable.clear();
    assert_eq!(cluster.run(3600).affected(), "a2");
}

#[test]
fn binds_that_fail_at_once_are_not_each_taken_for_the_spare_one() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.extend(["a1".into(), "a2".into()]);
    assert_eq!(
        cluster.submit_members(&gang("a", 2), "a0 a1 a2", CPU).submit_singles("x y", CPU).settle().affected(),
        "a0 x"
    );
    assert_eq!(cluster.held_nodes().len(), 1);
}

#[test]
fn a_gang_whose_binds_keep_failing_is_ended() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.insert("a2".into());
    assert_eq!(
        cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).submit_singles("x", CPU).run(299).affected(),
        "a0 a1"
    );
    assert_eq!(cluster.run(1).affected(), "evict:a0 evict:a1 x");
    assert_eq!(cluster.server.evictions[0].cause, EvictionCause::GangTimeout);
    assert_eq!(cluster.delete("a0 a1").run(60).affected(), "");
    assert_eq!((cluster.reasons("a2").as_str(), cluster.held_nodes().len()), ("WaitingForGang", 0));
}

#[test]
fn spare_workers_do_not_make_up_for_a_launcher_that_cannot_be_bound() {
    let (mut cluster, job) = (new_cluster(3, plain()), with_roles("a", 2, &[("launcher", 1), ("worker", 1)]));
    cluster.server.unbindable.insert("l".into());
    cluster
        .submit_members(&in_role(&job, "launcher"), "l", CPU)
        .submit_members(&in_role(&job, "worker"), "w0 w1", CPU)
        .settle();
    assert_eq!(cluster.run(300).affected(), "evict:w0 evict:w1");
}

#[test]
fn a_spare_member_that_cannot_be_bound_ends_nothing() {
    let mut cluster = running(plain());
    cluster.server.unbindable.insert("a3".into());
    assert_eq!(cluster.add_nodes(1, CPU).submit_members(&gang("a", 3), "a3", CPU).run(3600).affected(), "");
}

#[test]
fn a_failed_bind_is_forgotten_with_its_pod() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.insert("a2".into());
    assert_eq!(cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).settle().affected(), "a0 a1");
    assert_eq!(cluster.delete("a2").run(3600).affected(), "");
}

#[test]
fn a_gang_below_its_minimum_is_ended_only_where_that_is_asked_for() {
    assert_eq!(running(plain()).delete("a0").run(86_400).affected(), "");

    let mut cluster = running(with_below_minimum_timeout());
    assert_eq!(cluster.delete("a0").run(629).affected(), "");
    assert_eq!(cluster.run(1).affected(), "evict:a1 evict:a2");
}

#[test]
fn neither_a_gang_with_a_replacement_nor_one_that_is_finishing_is_below_its_minimum() {
    let mut cluster = running(with_below_minimum_timeout());
    cluster.delete("a0").run(500);
    assert_eq!(cluster.submit_members(&gang("a", 3), "a3", CPU).run(3600).affected(), "a3");
    assert_eq!(cluster.finish("a1 a2", true).run(3600).affected(), "");
    assert_eq!(cluster.restart().run(3600).affected(), "");
}

#[test]
fn a_standby_ends_no_gang() {
    let mut cluster = running(with_below_minimum_timeout());
    cluster.delete("a0").restart().send(Event::Unsynced(Channel::Nodes));
    assert_eq!(cluster.run(3600).affected(), "");
    assert_eq!(cluster.send(Event::Synced(Channel::Nodes)).run(599).affected(), "");
    assert_eq!(cluster.run(1).affected(), "evict:a1 evict:a2");
}

#[test]
fn a_gang_that_was_half_bound_at_a_restart_is_completed_first() {
    let mut cluster = new_cluster(3, plain());
    cluster.server.unbindable.extend(["a1".into(), "a2".into()]);
    cluster.submit_members(&gang("a", 3), "a0 a1 a2", CPU).settle();
    cluster.server.unbindable.clear();
    assert_eq!(cluster.submit(pod("x", CPU).namespace("other")).restart().settle().affected(), "a1 a2");
}
