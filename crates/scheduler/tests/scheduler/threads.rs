//! The loop on its thread, with senders and readers beside it and deadlock detection on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::model::Pod;
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Action, Channel, Event, Host, Inbox, Reconfiguration, Scheduler, SendError, Stats};
use crossbeam_channel::{Sender, unbounded};

use crate::harness::{HANG_TIMEOUT, profile, settings};

/// Passes the loop's actions on. Its clock moves a microsecond each time it is read.
struct Relay(Sender<Action>, SystemTime);

impl Host for Relay {
    fn now(&mut self) -> SystemTime {
        self.1 += Duration::from_micros(1);
        self.1
    }

    fn act(&mut self, actions: Vec<Action>) {
        for action in actions {
            _ = self.0.send(action);
        }
    }
}

fn send(inbox: &Inbox, mut event: Event) {
    while let Err(error) = inbox.send(event) {
        let SendError::Full(again) = error else { panic!("{error}") };
        event = again;
        std::thread::yield_now();
    }
}

#[test]
fn a_full_channel_hands_the_event_back_and_leaves_the_others_open() {
    let (inbox, feed) = Inbox::bounded(1);
    inbox.send(Event::PodGone("a".into())).unwrap();
    assert!(
        matches!(inbox.send(Event::PodGone("b".into())), Err(SendError::Full(Event::PodGone(uid))) if uid == "b")
    );
    inbox.send(Event::NodeGone("n".into())).unwrap();
    drop(feed);
    assert!(matches!(inbox.send(Event::Recheck), Err(SendError::Stopped)));
}

#[test]
fn every_pod_is_placed_while_others_send_and_read() {
    let mut scheduler = Scheduler::new(&bayplan_plugins::registry(), settings(profile())).unwrap();
    let (cluster, is_done) = (Arc::clone(scheduler.cluster()), AtomicBool::new(false));
    let ((inbox, feed), (outlet, actions)) = (Inbox::bounded(8), unbounded());
    std::thread::scope(|scope| {
        scope.spawn(|| scheduler.run(&feed, &mut Relay(outlet, SystemTime::UNIX_EPOCH)));
        let (nodes, pods) = (inbox.clone(), inbox.clone());
        scope.spawn(move || {
            (0..50).for_each(|i| send(&nodes, node(&format!("n{i}"), "cpu=10").build().into()));
        });
        scope.spawn(move || {
            (0..500).for_each(|i| {
                send(&pods, pod(&format!("p{i}"), "cpu=1").namespace(&format!("ns{}", i % 7)).build().into());
            });
        });
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let partition = cluster.default_partition();
                assert!(
                    partition.queue_tree()[0].totals.allocated.pods <= 500 && partition.nodes().len() <= 50
                );
                // On a busy machine, the loop needs the core more than this reader does.
                std::thread::yield_now();
            }
        });
        for channel in Channel::ALL {
            send(&inbox, Event::Synced(channel));
        }
        let mut placed = 0;
        while placed < 500 {
            match actions.recv_timeout(HANG_TIMEOUT) {
                Ok(Action::Bind(binding)) => send(&inbox, binding.finish(Ok(()))),
                Ok(Action::Scheduled { pod, node, .. }) => {
                    let mut bound = Pod::clone(&pod);
                    bound.node = Some(node);
                    send(&inbox, Arc::new(bound).into());
                    placed += 1;
                }
                Ok(_) => {}
                Err(_) => break,
            }
        }
        is_done.store(true, Relaxed);
        drop(inbox);
    });
    assert!(scheduler.snapshot().nodes().all(|node| node.pods().len() == 10));
    assert_eq!((scheduler.stats().placed, cluster.recount()), (500, Vec::new()));
}

/// Signals each turn of the loop.
struct Turns(Sender<()>);

impl Host for Turns {
    fn now(&mut self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn act(&mut self, _: Vec<Action>) {}

    fn turned(&mut self, _: &Stats) {
        _ = self.0.send(());
    }
}

#[test]
fn an_idle_loop_sleeps_after_its_plugins_have_been_replaced() {
    let registry = bayplan_plugins::registry();
    let mut scheduler = Scheduler::new(&registry, settings(profile())).unwrap();
    let ((inbox, feed), (outlet, turns)) = (Inbox::bounded(8), unbounded());
    let others = settings(ProfileSpec::new("another"));
    send(&inbox, Event::Reconfigure(Reconfiguration::new(&registry, others).unwrap()));
    let began = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| scheduler.run(&feed, &mut Turns(outlet)));
        assert_eq!((0..3).map_while(|_| turns.recv_timeout(HANG_TIMEOUT).ok()).count(), 3);
        drop(inbox);
    });
    // It turns once a second, and a slow machine only makes that longer.
    assert!(began.elapsed() >= Duration::from_secs(1));
}
