//! Who took an evicted pod's place, and why.

use std::time::Duration;

use bayplan_scheduler::{EvictionCause, Explanation, Subject, WaitCause};

use crate::harness::{TestCluster, queues};

fn after_a_preemption(victim: &str) -> TestCluster {
    let mut cluster = TestCluster::new(queues(&["a:"])).with_nodes(1, "cpu=4");
    cluster.scheduler.open_desk(Duration::MAX);
    cluster.create("victim", &format!("cpu=4; queue a; {victim}")).run(60);
    cluster.create("urgent", "cpu=4; queue a; priority 5").run(1);
    cluster
}

#[track_caller]
fn assert_names_the_preemptor(answer: &Explanation) {
    let eviction = &answer.eviction.as_ref().unwrap().eviction;
    assert_eq!((eviction.victim.name.as_str(), eviction.cause), ("victim", EvictionCause::Priority));
    assert_eq!(eviction.preemptor.as_ref().unwrap().name, "urgent");
}

#[test]
fn while_it_leaves_and_once_it_is_gone() {
    let mut cluster = after_a_preemption("job train");
    for (seconds, words) in [(0, "It is leaving node n0."), (60, "It has left node n0.")] {
        cluster.run(seconds);
        for name in ["victim", "train"] {
            let answer = cluster.explain(name);
            assert_eq!((answer.cause, answer.message.as_str()), (WaitCause::Evicted, words));
            assert_names_the_preemptor(&answer);
        }
    }
    assert!(cluster.explain("urgent").eviction.is_none());
}

#[test]
fn its_replacement_says_so_and_a_much_later_pod_does_not() {
    let mut cluster = after_a_preemption("job train");
    cluster.run(60);
    cluster.create("replacement", "cpu=4; queue a; job train").create("stranger", "cpu=4; queue a").run(3600);
    cluster.create("later", "cpu=4; queue a; job train").run(0);
    let answer = cluster.explain("replacement");
    assert_eq!(answer.cause, WaitCause::Nodes);
    assert_names_the_preemptor(&answer);
    assert!(["stranger", "later"].iter().all(|name| cluster.explain(name).eviction.is_none()));
}

#[test]
fn an_eviction_that_failed_is_not_told_of() {
    let mut cluster = after_a_preemption("failing-evictions 1000");
    let answer = cluster.scheduler.explain(&Subject::new("default", "victim")).unwrap();
    assert_eq!((answer.cause, answer.eviction), (WaitCause::Running, None));
}
