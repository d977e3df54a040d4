//! The calls that make up an eviction, and those that take one back.
//!
//! Each write to a Job's pod holds only at the version that it was made for. So a pod that finishes by itself is
//! noticed, and a write that lands late does nothing.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire;
use bayplan_kubernetes::writes::{self, JobPod};
use serde_json::Value;

use super::TaskApi;
use crate::backoff::is_transient;
use crate::outbox::Eviction;

/// A pod that changes more often than this is evicted regardless, or it could put its eviction off for ever.
const MOST_CONFLICTS: u32 = 8;
/// Each may take a whole time-out, and the victim's gang waits meanwhile.
const MOST_UNCLEAR_ANSWERS: u32 = 1;

/// The failures of one write that have been followed by another try.
#[derive(Default)]
struct Retries {
    conflicts: u32,
    unclear_answers: u32,
}

impl Retries {
    fn allow(&mut self, error: &ApiError) -> bool {
        if is_conflict(error) {
            self.conflicts += 1;
            self.conflicts <= MOST_CONFLICTS
        } else {
            self.unclear_answers += 1;
            is_transient(error) && self.unclear_answers <= MOST_UNCLEAR_ANSWERS
        }
    }
}

/// Marks a Job's pod as a victim that its Job is not to count, and returns it as it then is. With `None` that
/// cannot be done, and it is to be evicted like any other pod.
pub(super) async fn untrack(
    api: &impl TaskApi,
    Eviction { victim, preemption, .. }: &Eviction,
    mut pod: Arc<JobPod>,
    is_with_gang: bool,
    now: SystemTime,
) -> Result<Option<Arc<JobPod>>, ApiError> {
    let mut retries = Retries::default();
    loop {
        let error = match api.change(pod.untracking(victim, preemption, is_with_gang, now)).await {
            Ok(written) => return Ok(JobPod::of(&decode(&written)?).map(Arc::new)),
            Err(error) => error,
        };
        let is_retried = retries.allow(&error);
        if !is_retried && is_transient(&error) {
            return Err(error);
        }
        let Some(current) = read_victim(api, &pod).await? else { return Ok(None) };
        if !is_retried {
            tracing::warn!(
                "the eviction of {victim} will count as a failure of its Job, because the Job's finalizer cannot \
                 be removed by way of pods/status: {error}"
            );
            return Ok(None);
        }
        pod = current;
    }
}

/// Deletes the victim, and marks it first unless [`untrack`] has.
pub(super) async fn evict(api: &impl TaskApi, eviction: &Eviction, now: SystemTime) -> Result<(), ApiError> {
    let Eviction { victim, node, preemption, .. } = eviction;
    if !delete_untracked(api, eviction, now).await? {
        match api.write(writes::disruption_target(victim, preemption, now)).await {
            // This is how a patch with another pod's UID is refused. The deletion's answer is unambiguous.
            Err(error) if matches!(error.code(), Some(409 | 422)) => {}
            outcome => outcome?,
        }
        api.write(writes::deletion(victim)).await?;
    }
    tracing::info!("evicted {victim} from {node}: {}", preemption.message);
    Ok(())
}

/// Gives a pod its Job's finalizer back, if it is owed that.
pub(super) async fn retrack(api: &impl TaskApi, pod: &JobPod) -> Result<(), ApiError> {
    let current = JobPod::of(&decode(&api.read(pod.path()).await?)?);
    if let Some(pod) = current.filter(|current| current.uid() == pod.uid() && current.needs_retracking()) {
        api.write(pod.retracking()).await?;
        tracing::info!("{pod} was not evicted after all, so its Job tracks it again");
    }
    Ok(())
}

/// Returns whether the victim has been deleted.
async fn delete_untracked(
    api: &impl TaskApi,
    eviction: &Eviction,
    now: SystemTime,
) -> Result<bool, ApiError> {
    let Some(mut pod) = eviction.job_pod.clone() else { return Ok(false) };
    let (mut retries, is_with_gang) = (Retries::default(), pod.is_evicted_with_gang());
    loop {
        let Err(error) = api.write(pod.deletion()).await else { return Ok(true) };
        let is_retried = retries.allow(&error);
        if !is_retried && !is_conflict(&error) {
            return Err(error);
        }
        let current = match read_victim(api, &pod).await? {
            // Another process has taken this eviction for one that was given up.
            Some(current) if current.is_tracked() => {
                untrack(api, eviction, current, is_with_gang, now).await?
            }
            current => current,
        };
        let Some(current) = current.filter(|_| is_retried) else { return Ok(false) };
        pod = current;
    }
}

/// The pod as it is now, or `None` if it is being deleted or is no longer a Job's. It is a conflict if the pod has
/// finished or been replaced: its room is free, and nothing is left to evict.
async fn read_victim(api: &impl TaskApi, pod: &JobPod) -> Result<Option<Arc<JobPod>>, ApiError> {
    let current = decode(&api.read(pod.path()).await?)?;
    let is_deleted = current.metadata.deletion_timestamp.is_some();
    if current.metadata.uid != pod.uid().as_str() || (current.is_finished() && !is_deleted) {
        return Err(ApiError::Status { code: 409, message: format!("{pod} has ended by itself") });
    }
    Ok(JobPod::of(&current).filter(JobPod::is_active).map(Arc::new))
}

fn decode(pod: &Value) -> Result<wire::Pod, ApiError> {
    wire::tree::from_value(pod)
        .map_err(|error| ApiError::Unanswered(format!("the pod cannot be read: {error}")))
}

fn is_conflict(error: &ApiError) -> bool {
    error.code() == Some(409)
}
