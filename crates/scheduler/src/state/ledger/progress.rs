//! How long a pod waits, and then for how long it is billed.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod};
use bayplan_objects::{MeteredPod, Payer};

use super::Ledger;
use super::entry::{Account, Entry};
use crate::api::Start;

/// Where a pod is between its arrival and its end, for metrics and chargeback.
#[derive(Debug, Default)]
pub(super) enum Progress {
    /// It has not been free to be tried yet.
    #[default]
    New,
    /// Boxed, since most pods are bound.
    Waiting(Box<Wait>),
    /// The API server has it on a node.
    Bound(MeteredPod),
}

/// What is measured of a pod's wait.
#[derive(Debug)]
pub(crate) struct Wait {
    since: SystemTime,
    attempts: u32,
    /// When its node was last chosen.
    assumed: SystemTime,
}

impl Progress {
    pub(super) fn begin_waiting(&mut self, now: SystemTime) {
        if matches!(self, Self::New) {
            *self = Self::Waiting(Box::new(Wait { since: now, attempts: 0, assumed: now }));
        }
    }

    pub(super) fn assume(&mut self, now: SystemTime) {
        if let Self::Waiting(wait) = self {
            wait.assumed = now;
        }
    }

    pub(super) fn end(self, now: SystemTime) {
        if let Self::Bound(metered_pod) = self {
            metered_pod.stop(now);
        }
    }
}

impl Entry {
    pub(in crate::state) fn note_attempt(&mut self) {
        if let Some(Account { progress: Progress::Waiting(wait), .. }) = &mut self.account {
            wait.attempts = wait.attempts.saturating_add(1);
        }
    }
}

impl Ledger {
    /// Adds the run of a pod that is leaving to its application's usage, if there is a journal to show it.
    pub(in crate::state) fn record_run(
        &self,
        entry: &Entry,
        node: &Name,
        since: SystemTime,
        was_evicted: bool,
    ) {
        if let Some(account) = entry.account.as_ref().filter(|_| self.queues.recorder.is_on()) {
            let kind =
                self.nodes.get(node).and_then(|node_info| node_info.chargeback_value.clone()).map(Arc::from);
            let time = self.queues.now.duration_since(since).unwrap_or_default();
            self[account.application].shared.record_run(&account.size, time, kind, was_evicted);
        }
    }

    /// Starts to bill for a bound pod as it and its node are now. That ends its wait, or its former billing.
    pub(super) fn bill(&mut self, account: &mut Account, pod: &Pod, node: &Name) {
        let (now, node_info) = (self.queues.now, self.nodes.get(node));
        let payer = Payer {
            partition: self.partition(account.application).name().clone(),
            queue: self.queues[self[account.application].queue].path().clone(),
            namespace: pod.namespace.clone().into(),
            node_label: node_info.and_then(|node_info| node_info.chargeback_value.clone()).map(Arc::from),
        };
        match std::mem::take(&mut account.progress) {
            Progress::Waiting(wait) => self.starts.push(Start {
                scheduler_name: pod.shape.scheduler_name.clone(),
                partition: payer.partition.clone(),
                queue: payer.queue.clone(),
                waited: now.duration_since(wait.since).unwrap_or_default(),
                binding: now.duration_since(wait.assumed).unwrap_or_default(),
                // The other members of a gang start in the attempt of one.
                attempts: wait.attempts.max(1),
            }),
            former => former.end(now),
        }
        let offered = node_info.map(|node_info| &*node_info.capacity);
        account.progress =
            Progress::Bound(self.queues.cluster.meter().start_pod(payer, &account.size, offered, now));
    }
}
