//! The shared objects, through the public interface.

#![allow(clippy::unwrap_used)]

mod applications;
mod clean_up;
mod meter;
mod nodes;
mod pods;
mod queues;
mod quotas;
mod readers;
mod sequences;
mod states;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_objects::{
    Allocation, Application, Cluster, NodeName, Partition, Pod, Queue, QueueKind, QueueOrigin, QueuePath,
    QueueSettings, Usage, User, UserLimit,
};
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
    Pod::new(key.into(), amount(size), 0, at(0))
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

/// `ada:staff,ops` is `ada`, in two groups.
fn user(text: &str) -> Arc<User> {
    let mut names = text.split([':', ',']);
    Arc::new(User::new(names.next().unwrap().into(), names.map(Into::into).collect()))
}

fn run(partition: &Partition, application: &Arc<Application>, size: &str) -> Arc<Allocation> {
    partition.add_bound(application, pod("p", size), &NodeName::from("n"), at(0)).unwrap()
}

/// A limit for a user or, after `@`, for a group.
fn limit(whom: &str, max: &str) -> UserLimit {
    let mut limit = UserLimit::default();
    match whom.strip_prefix('@') {
        Some(group) => limit.groups.push(group.into()),
        None => limit.users.push(whom.into()),
    }
    limit.max = max.parse().unwrap();
    limit
}

fn define(
    partition: &Partition,
    queue: &str,
    origin: QueueOrigin,
    edit: impl FnOnce(&mut QueueSettings),
) -> Arc<Queue> {
    let mut settings = QueueSettings::default();
    edit(&mut settings);
    partition.define_queue(&path(queue), QueueKind::Leaf, origin, Arc::new(settings))
}

fn configure(partition: &Partition, queue: &str, limits: Vec<UserLimit>) {
    define(partition, queue, QueueOrigin::Configured, |settings| settings.limits = limits);
}
