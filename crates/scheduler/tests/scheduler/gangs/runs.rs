//! Runs that reuse a name, and the waves of one Job.

use bayplan_scheduler::Membership;

use super::*;

/// A member of the gang `a`, of three, that a Job of its own has made.
fn of_job(uid: Option<&str>) -> Membership {
    let mut member = gang("a", 3);
    member.controller = uid.map(Into::into);
    member
}

#[test]
fn runs_that_are_told_apart_never_count_toward_each_other() {
    let [first, second] = ["1", "2"].map(|run| {
        let mut member = gang("a", 2);
        member.gang.run = run.into();
        member
    });
    let mut cluster = new_cluster(3, plain());
    assert_eq!(
        cluster.submit_members(&first, "a0", CPU).submit_members(&second, "b0", CPU).settle().affected(),
        ""
    );
    assert_eq!(cluster.submit_members(&first, "a1", CPU).settle().affected(), "a0 a1");
    assert_eq!(cluster.submit_members(&second, "b1", CPU).settle().affected(), "");
    assert_eq!(cluster.finish("a0", true).settle().affected(), "b0 b1");
}

#[test]
fn the_successes_of_an_earlier_run_do_not_count() {
    for (old, new) in [(Some("old"), Some("new")), (None, None)] {
        let mut cluster = new_cluster(3, plain());
        cluster.submit_members(&of_job(old), "a0 a1 a2", CPU).settle();
        cluster.finish("a0 a1", true).settle();
        assert_eq!(
            cluster.finish("a2", true).submit_members(&of_job(new), "b0 b1", CPU).settle().affected(),
            ""
        );
        assert_eq!(cluster.restart().settle().affected(), "");
        assert_eq!(cluster.submit_members(&of_job(new), "b2", CPU).settle().affected(), "b0 b1 b2");
    }
}

#[test]
fn the_room_held_for_an_earlier_run_does_not_count() {
    let mut cluster = new_cluster(6, plain());
    cluster.submit_members(&of_job(Some("old")), "a0 a1 a2", CPU).settle();
    cluster.delete("a0").settle();
    assert_eq!(
        cluster.terminate("a1 a2").submit_members(&of_job(Some("new")), "b0 b1", CPU).settle().affected(),
        ""
    );
    assert_eq!(cluster.held_nodes(), [""; 0]);
}

#[test]
fn a_jobs_last_wave_starts_though_it_is_short() {
    let (mut cluster, job) = (new_cluster(3, plain()), of_job(Some("job")));
    cluster.submit_members(&job, "a0 a1 a2", CPU).settle();
    cluster.finish("a0 a1 a2", true).settle();
    assert_eq!(cluster.submit_members(&job, "a3", CPU).settle().affected(), "a3");
    assert_eq!(
        cluster.finish("a3", false).submit_members(&job, "a4", CPU).restart().settle().affected(),
        "a4"
    );
}

#[test]
fn failures_count_toward_nothing() {
    let (mut cluster, job) = (new_cluster(3, plain()), of_job(Some("job")));
    cluster.submit_members(&job, "a0 a1 a2", CPU).settle();
    assert_eq!(cluster.finish("a0 a1 a2", false).submit_members(&job, "a3 a4", CPU).settle().affected(), "");
}

#[test]
fn a_bare_member_that_succeeded_counts_while_the_others_run() {
    let mut cluster = new_cluster(3, plain());
    cluster.submit_members(&of_job(None), "a0 a1 a2", CPU).settle();
    cluster.finish("a0", true).finish("a1", false).run(60);
    assert_eq!(cluster.submit_members(&of_job(None), "a3", CPU).settle().affected(), "a3");
}

#[test]
fn a_later_wave_is_evicted_whole() {
    let (mut cluster, job) = (new_cluster(3, plain()), of_job(Some("job")));
    cluster.submit_members(&job, "a0 a1 a2", CPU).settle();
    assert_eq!(
        cluster.finish("a0 a1 a2", true).submit_members(&job, "a3 a4 a5", CPU).settle().affected(),
        "a3 a4 a5"
    );
    cluster.submit(bayplan_framework::testing::pod("high", CPU).priority(9)).settle();
    assert_eq!(cluster.server.evictions.len(), 3);
}

#[test]
fn a_gang_is_called_by_its_name_and_its_run_but_not_by_a_uid() {
    use bayplan_scheduler::{GangKey, GangKind};

    let shown = |kind, run: &str| {
        let mut key = GangKey::new("team", kind, "train");
        key.run = run.into();
        key.to_string()
    };
    assert_eq!(shown(GangKind::Controller, "5f0c"), "team/train");
    assert_eq!(shown(GangKind::Controller, "5f0c,2"), "team/train[2]");
    assert_eq!(shown(GangKind::Labels, "2,a"), "team/train[2,a]");
}
