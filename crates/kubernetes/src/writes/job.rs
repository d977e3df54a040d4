//! The writes that keep an eviction from counting against the victim's Job.
//!
//! The Job controller counts the end of a pod only if that has its finalizer, and removes the finalizer itself from
//! the pods that it deletes. A pod without one is replaced at once, with no back-off. Here the finalizer is traded
//! for a condition in one write, so that anyone can tell later that the pod has not been counted. Both are written
//! by way of the pod's status, which a scheduler may patch already.

use std::fmt;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod, Uid};
use serde_json::{Value, json};

use super::{
    DISRUPTION_TARGET, PREEMPTION_REASON, Preemption, Request, Verb, disruption_condition, path_of, timestamp,
};
use crate::convert::do_evictions_count;
use crate::wire::{self, Phase, Text};

const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// Under `backoffLimitPerIndex`, how often the earlier pods of this index have failed.
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

/// The condition of a pod whose finalizer has been removed, and its two reasons.
const UNTRACKED: &str = "bayplan.io/JobTrackingRemoved";
const ALONE: &str = "Evicted";
const WITH_GANG: &str = "EvictedWithGang";

/// One version of a pod that its Job has yet to count.
#[derive(Clone, Debug)]
pub struct JobPod {
    namespace: Text,
    name: Text,
    uid: Uid,
    version: Text,
    scheduler_name: Text,
    tracking: Tracking,
    stage: Stage,
    do_evictions_count: bool,
    /// Whether its `DisruptionTarget` is a scheduler's, and not its kubelet's.
    is_preempted: bool,
    index_failures: Option<(JobIndex, u32)>,
}

/// One completion index of one Job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobIndex {
    job: Text,
    index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tracking {
    Tracked,
    Removed,
    RemovedWithGang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Active,
    Succeeded,
    Failed,
    Deleted,
}

impl JobPod {
    /// `None` for a pod that no Job controls, or that its Job is done with.
    pub fn of(pod: &wire::Pod) -> Option<Self> {
        let meta = &pod.metadata;
        let job = meta.controller().filter(|owner| owner.kind == "Job" && owner.api_version == "batch/v1")?;
        let tracking = if meta.finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
            Tracking::Tracked
        } else if pod.condition(UNTRACKED)?.reason == WITH_GANG {
            Tracking::RemovedWithGang
        } else {
            Tracking::Removed
        };
        let stage = match pod.status.phase {
            _ if meta.deletion_timestamp.is_some() => Stage::Deleted,
            Phase::Succeeded => Stage::Succeeded,
            Phase::Failed => Stage::Failed,
            _ => Stage::Active,
        };
        let number = |key| meta.annotations.get(&key)?.parse::<u32>().ok();
        let index = number(INDEX).map(|index| JobIndex { job: job.uid.clone(), index });
        Some(Self {
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.as_str().into(),
            version: meta.resource_version.clone(),
            scheduler_name: pod.spec.scheduler_name.clone(),
            tracking,
            stage,
            do_evictions_count: do_evictions_count(meta),
            is_preempted: pod.condition(DISRUPTION_TARGET).is_some_and(|it| it.reason == PREEMPTION_REASON),
            index_failures: index.zip(number(INDEX_FAILURES)),
        })
    }

    /// Its identity.
    pub fn uid(&self) -> &Uid {
        &self.uid
    }

    /// Where to read it again.
    pub fn path(&self) -> String {
        path_of::<wire::Pod>(&self.namespace, &self.name)
    }

    /// Whether its scheduler has one of these names.
    pub fn is_scheduled_by(&self, names: &[Name]) -> bool {
        names.iter().any(|name| name.as_str() == self.scheduler_name.as_str())
    }

    /// Whether it has neither finished nor been deleted.
    pub fn is_active(&self) -> bool {
        self.stage == Stage::Active
    }

    /// Whether its owner wants an eviction to count as a failure.
    pub fn do_evictions_count(&self) -> bool {
        self.do_evictions_count
    }

    /// Whether it has its Job's finalizer.
    pub fn is_tracked(&self) -> bool {
        self.tracking == Tracking::Tracked
    }

    /// Whether it lost the finalizer to be evicted with other members of its gang.
    pub fn is_evicted_with_gang(&self) -> bool {
        self.tracking == Tracking::RemovedWithGang
    }

    /// Whether it is owed its finalizer, unless it is about to be deleted. A member that fails while its gang is
    /// evicted is not: it has most likely failed because the others have gone.
    pub fn needs_retracking(&self) -> bool {
        !matches!(
            (self.tracking, self.stage),
            (Tracking::Tracked, _) | (_, Stage::Deleted) | (Tracking::RemovedWithGang, Stage::Failed)
        )
    }

    /// Its index and how often that has failed before, if its Job limits the failures of each.
    pub fn index_failures(&self) -> Option<(&JobIndex, u32)> {
        self.index_failures.as_ref().map(|(index, failures)| (index, *failures))
    }

    /// Does what [`disruption_target`](super::disruption_target) does for `victim`, which is this pod, and removes
    /// the finalizer. It holds only at this version, so it never hides an end that has come already.
    pub fn untracking(
        &self,
        victim: &Pod,
        preemption: &Preemption,
        is_with_gang: bool,
        now: SystemTime,
    ) -> Request {
        let untracked = json!({
            "type": UNTRACKED,
            "status": "True",
            "reason": if is_with_gang { WITH_GANG } else { ALONE },
            "message": "Its Job does not count this eviction as a failure",
            "lastTransitionTime": format!("{:.0}", timestamp(now)),
        });
        let conditions = [disruption_condition(victim, preemption, now), untracked];
        self.change_finalizer("$deleteFromPrimitiveList/finalizers", &conditions)
    }

    /// Deletes it with its own grace period, if it is still at this version and so has not finished.
    pub fn deletion(&self) -> Request {
        let body =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": self.preconditions()});
        Request::new(Verb::Delete, self.path(), &body)
    }

    /// Undoes [`untracking`](Self::untracking). It holds only at this version, so no pod is counted twice.
    pub fn retracking(&self) -> Request {
        // A pod failure policy would take a later failure for a disruption.
        let types = std::iter::once(UNTRACKED).chain(self.is_preempted.then_some(DISRUPTION_TARGET));
        let removals: Vec<_> = types.map(|r#type| json!({"type": r#type, "$patch": "delete"})).collect();
        self.change_finalizer("finalizers", &removals)
    }

    /// Has it say that its index has failed so often before.
    pub fn index_failures_update(&self, failures: u32) -> Request {
        let annotations = json!({INDEX_FAILURES: failures.to_string()});
        let body = json!({"metadata": {"uid": self.uid, "annotations": annotations}});
        Request::new(Verb::Patch, self.path() + "/status", &body)
    }

    fn change_finalizer(&self, directive: &str, conditions: &[Value]) -> Request {
        let mut metadata = self.preconditions();
        metadata[directive] = json!([FINALIZER]);
        let body = json!({"metadata": metadata, "status": {"conditions": conditions}});
        Request::new(Verb::Patch, self.path() + "/status", &body)
    }

    fn preconditions(&self) -> Value {
        json!({"uid": self.uid, "resourceVersion": self.version.as_str()})
    }
}

/// Shows `namespace/name`.
impl fmt::Display for JobPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
