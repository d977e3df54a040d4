//! Questions from other threads, and the journal.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use bayplan_scheduler::{AskError, Subject, WaitCause};

use crate::harness::{HANG_TIMEOUT, TestCluster, profile, queues, settings};

const DAY: Duration = Duration::from_hours(24);

#[test]
fn questions_from_many_threads_are_all_answered() {
    let mut cluster = TestCluster::new(queues(&["a"])).with_nodes(1, "cpu=1");
    let desk = cluster.scheduler.open_desk(DAY);
    cluster.create_many(2, "p", "cpu=1; queue a").run(0);
    thread::scope(|scope| {
        for desk in vec![desk; 4] {
            scope.spawn(move || {
                for (name, cause) in [("p0", WaitCause::Running), ("p1", WaitCause::Nodes)].repeat(20) {
                    let (reply, answer) = mpsc::channel();
                    desk.explain(Subject::new("default", name), move |explanation| {
                        reply.send(explanation).unwrap();
                    })
                    .unwrap();
                    assert_eq!(answer.recv_timeout(HANG_TIMEOUT).unwrap().unwrap().cause, cause);
                    assert!(!desk.journal().records(None, 10).records.is_empty());
                }
            });
        }
        cluster.scheduler.attend_desk();
    });
}

#[test]
fn questions_do_not_pile_up_without_end() {
    let mut cluster = TestCluster::new(queues(&["a"])).with_nodes(1, "cpu=1");
    let desk = cluster.scheduler.open_desk(DAY);
    assert_eq!((0..1000).find_map(|_| desk.survey(drop).err()), Some(AskError::Busy));
    drop(cluster);
    assert_eq!(desk.survey(drop), Err(AskError::Stopped));
}

#[test]
fn an_explained_start_names_the_node_that_the_pod_gets_when_nodes_are_sampled() {
    let mut profile = profile();
    profile.percentage_of_nodes_to_score = Some(10);
    let mut cluster = TestCluster::new(settings(profile)).with_nodes(300, "cpu=1");
    cluster.scheduler.explain_start(Subject::new("default", "p"));
    cluster.create("p", "cpu=1").run(0);
    assert_eq!(cluster.scheduler.explained_start().unwrap().node, Some(cluster.node_of("p")));
}

#[test]
fn a_long_history_is_thinned_and_loses_no_start() {
    let mut cluster = TestCluster::new(queues(&["a"])).with_nodes(1, "cpu=1");
    let desk = cluster.scheduler.open_desk(DAY);
    for number in 0..2000 {
        cluster.create(&format!("p{number}"), "cpu=1; queue a; runs 5").run(10);
    }
    cluster.run(100);
    let samples = desk.journal().samples();
    assert!((500..=1500).contains(&samples.len()), "{}", samples.len());
    assert_eq!(samples.iter().map(|sample| sample.starts).sum::<u32>(), 2000);
    let by_queue =
        samples.iter().flat_map(|sample| sample.waits.values()).flat_map(|waits| waits.queues.values());
    assert_eq!(by_queue.map(|waits| waits.starts).sum::<u32>(), 2000);
}

#[test]
fn a_sample_keeps_the_twelve_queues_whose_pods_have_waited_longest() {
    let names: Vec<_> = (0..14).rev().map(|number| format!("q{number:02}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut cluster = TestCluster::new(queues(&names)).with_nodes(1, "cpu=1");
    let desk = cluster.scheduler.open_desk(DAY);
    for name in &names {
        cluster.create(name, &format!("cpu=2; queue {name}")).run(10);
    }
    let last = desk.journal().samples().pop().unwrap();
    let waits = last.waits.values().next().unwrap();
    assert!(
        waits.queues.keys().rev().map(|path| &path.as_str()["root.".len()..]).eq(names[..12].iter().copied())
    );
    assert_eq!(Some(&waits.all), waits.queues.values().last());
    assert!(waits.all.longest_unfinished(last.time).is_some_and(|wait| wait.as_secs() >= 120));
}
