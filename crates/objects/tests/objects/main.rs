//! The shared objects, through the public interface.

#![allow(clippy::unwrap_used)]

mod clean_up;
mod nodes;
mod pods;
mod queues;
mod sequences;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_objects::{Application, Cluster, Partition, Pod, QueuePath, Usage, User};
use bayplan_resources::Amount;

fn partition() -> Arc<Partition> {
    Cluster::new().default_partition()
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn amount(text: &str) -> Arc<Amount> {
    Arc::new(text.parse().unwrap())
}

fn path(text: &str) -> QueuePath {
    text.parse().unwrap()
}

fn pod(key: &str, size: &str) -> Pod {
    Pod { key: key.into(), size: amount(size), priority: 0, created: at(0) }
}

fn application(partition: &Partition, queue: &str) -> Arc<Application> {
    partition.application(&path(queue), &"app".into(), &Arc::new(User::nobody()), at(0))
}

fn show(usage: &Usage) -> String {
    format!("{}: {}", usage.pods, usage.amount)
}

fn queue_paths(partition: &Partition) -> Vec<String> {
    partition.queue_tree().iter().map(|queue| queue.path.to_string()).collect()
}
