//! Other threads that read while one writes.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};

use super::sequences::{Driver, NODES, QUEUES, call, config};
use super::*;

fn read_everything(cluster: &Cluster) {
    let partition = cluster.partition("default").unwrap();
    let usage_is_whole = |usage: &Usage| assert!(usage.pods > 0 || usage.amount.is_zero());

    let tree = partition.queue_tree();
    for queue in &tree {
        usage_is_whole(&queue.totals.allocated);
        assert!(queue.running_applications <= queue.totals.allocated.pods);
        assert!(queue.path.parent().is_none_or(|parent| tree.iter().any(|queue| queue.path == parent)));
    }
    for node in partition.nodes() {
        usage_is_whole(&node.report().allocated);
    }
    for app in partition.applications() {
        usage_is_whole(&app.totals().pending);
        assert!(app.allocations().iter().all(|pod| Arc::ptr_eq(pod.application().unwrap(), &app)));
        assert!(app.state_log().len() <= 16);
        for quota in app.quotas() {
            assert!(app.queue().path().as_str().starts_with(quota.queue().as_str()));
            assert!(quota.used().1 <= 2 * QUEUES.len());
        }
    }
    for tracker in partition.trackers() {
        usage_is_whole(&tracker.allocated);
        assert!(tracker.running_applications <= tracker.allocated.pods);
    }
    assert!(partition.finished_applications().iter().all(|app| app.allocations().is_empty()));
    let totals = partition.node_totals();
    assert!(totals.schedulable <= totals.present && totals.present + totals.absent <= NODES.len());
    assert!(partition.applications().len() <= 2 * QUEUES.len());
    assert!(cluster.next_clean_up().is_none_or(|next| next >= at(30)));
}

#[test]
fn readers_beside_the_writer_see_whole_values_and_break_no_lock_rule() {
    assert!(bayplan_locking::detector::settings().enabled);
    let calls =
        prop::collection::vec(call(), 5000).new_tree(&mut TestRunner::new(config())).unwrap().current();
    let cluster = Cluster::new();
    let mut driver = Driver::new(cluster.default_partition());
    let (started, done) = (Barrier::new(3), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                started.wait();
                while !done.load(Ordering::Relaxed) {
                    read_everything(&cluster);
                }
            });
        }
        let writer = scope.spawn(|| {
            started.wait();
            for call in &calls {
                driver.apply(call);
            }
        });
        let result = writer.join();
        done.store(true, Ordering::Relaxed);
        result.unwrap();
    });
    driver.check();
    driver.wind_down_to_zero();
}
