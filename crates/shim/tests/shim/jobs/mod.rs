//! Evictions of a Job's pods, under faults. The Job controller counts a pod's end if and only if it is tracked.

mod cluster;
mod server;

use std::time::Duration;

use bayplan_scheduler::{EvictionMode, Settings};
use bayplan_shim::steps::Role;
use serde_json::{Value, json};

use self::cluster::Cluster;
use self::server::{FINALIZER, Fault, Store};

const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

/// A running pod of the Job `job`, which takes one core.
fn job_pod(name: &str, annotations: Value) -> Value {
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": true});
    let containers = json!([{"resources": {"requests": {"cpu": 1}}}]);
    let mut pod = json!({
        "metadata": {
            "namespace": "team", "name": name, "uid": name, "ownerReferences": [job],
            "finalizers": [FINALIZER, "example.com/other"],
        },
        "spec": {"schedulerName": "bayplan", "nodeName": "node", "containers": containers},
        "status": {"phase": "Running", "conditions": []},
    });
    pod["metadata"]["annotations"] = annotations;
    pod
}

fn single() -> Cluster {
    Cluster::new([job_pod("a", json!({}))])
}

/// Its members are `m0`, `m1` and so on.
fn gang(size: usize) -> Cluster {
    let member = |index| job_pod(&format!("m{index}"), json!({"bayplan.io/min-members": size.to_string()}));
    Cluster::new((0..size).map(member))
}

/// A script that acts before the first write that starts with `write`.
fn once(
    write: &'static str,
    act: impl FnOnce(&mut Store) -> Option<Fault>,
) -> impl FnMut(&str, &mut Store) -> Option<Fault> {
    let mut act = Some(act);
    move |seen, store| act.take_if(|_| seen.starts_with(write))?(store)
}

fn ends(pod: &'static str, phase: &'static str) -> impl FnOnce(&mut Store) -> Option<Fault> {
    move |store| {
        store.set_phase(pod, phase);
        None
    }
}

fn count(writes: &str, verb: &str) -> usize {
    writes.split(", ").filter(|write| write.starts_with(verb)).count()
}

/// The process has died after untracking its victims, and their preemptor has gone too.
fn crash_before_deleting(cluster: &mut Cluster) {
    cluster.misbehave(|write, _| (!write.starts_with("untrack")).then_some(Fault::Late));
    assert_eq!(count(&cluster.preempt(), "delete"), 0);
    cluster.misbehave(|_, _| None);
    cluster.withdraw_preemptor();
}

#[test]
fn a_victim_loses_its_jobs_finalizer_and_no_other_before_it_is_deleted() {
    let mut cluster = single();
    assert_eq!(cluster.preempt(), "untrack a, delete a");
    let pod = cluster.pod("a");
    assert_eq!(pod["metadata"]["finalizers"], json!(["example.com/other"]));
    assert_eq!(pod["status"]["conditions"][0]["reason"], "PreemptionByScheduler");
    assert_eq!(cluster.wait(10), "");
}

#[test]
fn a_pod_that_asks_for_it_or_is_no_batch_jobs_keeps_its_finalizer() {
    let mut volcanos = job_pod("a", json!({}));
    volcanos["metadata"]["ownerReferences"][0]["apiVersion"] = "batch.volcano.sh/v1alpha1".into();
    for pod in [volcanos, job_pod("a", json!({"bayplan.io/evictions-count": "true"}))] {
        assert_eq!(Cluster::new([pod]).preempt(), "mark a, delete a");
    }
}

#[test]
fn no_member_is_deleted_until_all_are_untracked() {
    let writes = gang(40).preempt();
    let (before, after) = writes.split_at(writes.find("delete").unwrap());
    assert_eq!((count(before, "untrack"), count(after, "delete")), (40, 40), "{writes}");
}

#[test]
fn a_member_that_cannot_be_untracked_holds_up_no_other_and_follows_them() {
    let mut cluster = gang(3);
    cluster.misbehave(|write, _| (write == "untrack m1").then_some(Fault::Refused(503)));
    assert_eq!(count(&cluster.preempt(), "delete"), 2);
    cluster.misbehave(|_, _| None);
    assert_eq!(cluster.wait(20), "untrack m1, delete m1");
}

#[test]
fn a_member_that_fails_because_another_was_deleted_is_not_counted() {
    let mut cluster = gang(2);
    cluster.misbehave(once("delete", |store| {
        store.set_phase("m0", "Failed");
        store.set_phase("m1", "Failed");
        None
    }));
    cluster.preempt();
    assert_eq!(cluster.wait(10), "");
    assert!(!cluster.is_tracked("m0") && !cluster.is_tracked("m1"));
}

#[test]
fn a_pod_that_ends_by_itself_is_counted_whenever_it_does() {
    for phase in ["Succeeded", "Failed"] {
        for (before, writes) in [("untrack", ""), ("delete", "untrack a, retrack a")] {
            let mut cluster = single();
            cluster.misbehave(once(before, ends("a", phase)));
            assert_eq!(cluster.preempt(), writes, "{phase} before {before}");
            assert!(cluster.is_tracked("a"));
            assert_eq!(cluster.pod("a")["status"]["conditions"], json!([]));
        }
    }
}

#[test]
fn a_member_that_succeeds_while_its_gang_is_evicted_is_counted_once() {
    let mut cluster = gang(2);
    cluster.misbehave(once("delete", ends("m1", "Succeeded")));
    assert!(cluster.preempt().ends_with("delete m0, retrack m1"));

    // The Job controller has counted it.
    let mut counted = cluster.pod("m1");
    counted["metadata"]["finalizers"] = json!([]);
    cluster.server.with(|store| store.put(counted));
    cluster.restart(Role::Leader);
    assert_eq!(cluster.wait(10), "");
}

#[test]
fn a_pod_whose_deletion_is_refused_is_tracked_again() {
    let mut cluster = single();
    cluster.misbehave(|write, _| (write == "delete a").then_some(Fault::Refused(403)));
    assert_eq!(cluster.preempt(), "untrack a, retrack a");
    assert!(cluster.is_tracked("a"));
}

#[test]
fn a_finalizer_that_may_not_be_removed_blocks_no_eviction() {
    for code in [400, 403, 422] {
        let mut cluster = single();
        cluster.misbehave(move |write, _| (write == "untrack a").then_some(Fault::Refused(code)));
        assert_eq!(cluster.preempt(), "mark a, delete a", "{code}");
    }
}

#[test]
fn a_pod_that_keeps_changing_is_evicted_all_the_same() {
    for (busy_at, writes) in [("untrack a", "mark a, delete a"), ("delete a", "untrack a, mark a, delete a")]
    {
        let mut cluster = single();
        cluster.misbehave(move |write, store| {
            if write == busy_at {
                store.set_phase("a", "Running");
            }
            None
        });
        assert_eq!(cluster.preempt(), writes);
    }
}

#[test]
fn one_conflict_or_lost_answer_makes_no_eviction_count() {
    for write in ["untrack", "delete"] {
        for fault in [Fault::Refused(409), Fault::Refused(500), Fault::Unanswered] {
            let mut cluster = single();
            cluster.misbehave(once(write, move |_| Some(fault)));
            let writes = cluster.preempt();
            assert!(writes.ends_with("delete a") && !cluster.is_tracked("a"), "{writes}");
        }
    }
}

#[test]
fn a_pod_that_another_process_tracks_again_is_untracked_again() {
    let mut cluster = single();
    cluster.misbehave(once("delete", |store| {
        store.put(job_pod("a", json!({})));
        None
    }));
    assert_eq!(cluster.preempt(), "untrack a, untrack a, delete a");
}

#[test]
fn a_later_pod_of_the_same_name_is_left_alone() {
    for write in ["untrack", "delete"] {
        let mut cluster = single();
        cluster.misbehave(once(write, |store| {
            let mut namesake = job_pod("a", json!({}));
            (namesake["metadata"]["uid"], namesake["spec"]["priority"]) = ("later".into(), 100.into());
            store.put(namesake);
            None
        }));
        assert_eq!(count(&cluster.preempt(), "delete"), 0);
        assert!(cluster.is_tracked("a"));
    }
}

#[test]
fn an_untracking_that_lands_after_it_was_given_up_is_undone() {
    let mut cluster = single();
    cluster.misbehave(|write, _| (write == "untrack a").then_some(Fault::Late));
    assert_eq!(cluster.preempt(), "");
    cluster.withdraw_preemptor();
    cluster.server.with(|store| store.apply(&store.late[0].clone())).unwrap();
    assert_eq!(cluster.wait(5), "untrack a, retrack a");
}

#[test]
fn the_next_leader_undoes_half_an_eviction_and_the_last_ones_deletion_comes_too_late() {
    for phase in ["Running", "Succeeded", "Failed"] {
        let mut cluster = single();
        crash_before_deleting(&mut cluster);
        cluster.server.with(|store| store.set_phase("a", phase));
        cluster.restart(Role::Leader);
        assert_eq!(cluster.wait(5), "retrack a", "{phase}");
        let deletion = cluster.server.with(|store| store.apply(&store.late[0].clone()));
        assert_eq!(deletion.unwrap_err().code(), Some(409));
    }
}

#[test]
fn a_shadow_and_a_standby_undo_nothing() {
    for role in [Role::Shadow, Role::Standby] {
        let mut cluster = single();
        crash_before_deleting(&mut cluster);
        cluster.restart(role);
        assert_eq!(cluster.preempt() + &cluster.wait(70), "", "{role:?}");
    }
}

#[test]
fn another_schedulers_pod_is_left_for_a_while_to_whoever_is_evicting_it() {
    let mut foreign = job_pod("a", json!({}));
    foreign["spec"]["schedulerName"] = "other".into();
    let mut cluster = Cluster::new([foreign]);
    crash_before_deleting(&mut cluster);
    cluster.restart(Role::Leader);
    assert_eq!([cluster.wait(50), cluster.wait(20)], ["", "retrack a"]);
}

#[test]
fn a_dry_run_takes_back_what_it_interrupts_and_writes_nothing_more() {
    let mut cluster = gang(40);
    cluster.submit_preemptor();
    while cluster.server.with(|store| store.writes.is_empty()) {
        assert!(cluster.turn());
    }
    let mut settings = Settings::default();
    settings.brakes.evictions = EvictionMode::DryRun;
    cluster.reload(settings);
    let writes = cluster.wait(0);
    assert_eq!((count(&writes, "retrack"), count(&writes, "delete")), (count(&writes, "untrack"), 0));
    assert!((0..40).all(|index| cluster.is_tracked(&format!("m{index}"))));
    assert_eq!(cluster.wait(30), "");
}

#[test]
fn a_gang_that_has_timed_out_counts_as_failed() {
    let mut cluster = gang(2);
    let mut settings = Settings::default();
    settings.gangs.below_minimum_timeout = Some(Duration::from_secs(10));
    cluster.reload(settings);
    assert_eq!(cluster.wait(1), "");
    cluster.server.with(|store| store.set_phase("m0", "Failed"));
    assert_eq!(cluster.wait(50), "mark m1, delete m1");
}

#[test]
fn the_failures_of_a_victims_index_pass_to_its_replacement_even_across_a_restart() {
    let indexed = |name, index, failures| {
        job_pod(name, json!({"batch.kubernetes.io/job-completion-index": index, INDEX_FAILURES: failures}))
    };
    let mut cluster = Cluster::new([indexed("a", "0", "2"), indexed("b", "1", "0")]);
    assert_eq!(count(&cluster.preempt(), "delete"), 2);
    cluster.withdraw_preemptor();
    cluster.restart(Role::Leader);
    for replacement in [indexed("next-a", "0", "0"), indexed("next-b", "1", "0")] {
        cluster.server.with(|store| store.put(replacement));
    }
    assert_eq!(cluster.wait(5), "annotate next-a");
    assert_eq!(cluster.pod("next-a")["metadata"]["annotations"][INDEX_FAILURES], "2");
}
