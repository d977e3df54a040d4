//! Waits until the drivers say that a claim's devices are ready, as one does that has to attach a device first.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::ObjectKey;

use super::commit::take_back;
use super::grant::Release;
use super::model::{Allocated, Allocation};
use crate::api::Store;
use crate::converge::{WriteError, fetch};
use crate::wire::{Condition, ResourceClaim};

/// The pause between two reads of the claim doubles from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum NotReady {
    #[error("{0}")]
    Unknown(#[from] WriteError),
    #[error("{0}")]
    Failed(String),
    #[error("{0} within the bindingTimeout; see the claim's status and the driver's log")]
    Late(String),
}

/// A claim that has been written with `allocation`.
pub(super) struct Awaited<'a> {
    pub(super) claim: &'a ObjectKey,
    pub(super) allocation: &'a Arc<Allocation>,
    /// Whether another pod is known to run with it.
    pub(super) has_bound_pod: bool,
}

impl Awaited<'_> {
    /// Takes the time that it waits from `time_left`. Devices that fail or are late are given back, so that the next
    /// attempt can pick others.
    pub(super) async fn wait(&self, store: &dyn Store, time_left: &mut Duration) -> Result<(), NotReady> {
        if !self.allocation.must_be_awaited() {
            return Ok(());
        }
        let mut pause = SHORTEST_PAUSE;
        loop {
            match fetch::<ResourceClaim>(store, &self.claim.namespace, &self.claim.name).await {
                Ok(claim) => match self.judge(&claim) {
                    Err(NotReady::Late(_)) if !time_left.is_zero() => {}
                    Err(failure @ (NotReady::Late(_) | NotReady::Failed(_))) => {
                        self.give_back(store, &claim).await;
                        return Err(failure);
                    }
                    outcome => return outcome,
                },
                // A wait of minutes must outlast a restart of the API server.
                Err(WriteError::Api(error))
                    if !time_left.is_zero() && error.code().is_none_or(|code| code == 429 || code >= 500) => {
                }
                Err(error) => return Err(error.into()),
            }
            store.sleep(pause.min(*time_left)).await;
            *time_left = time_left.saturating_sub(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn judge(&self, claim: &ResourceClaim) -> Result<(), NotReady> {
        if !claim.status.allocation.as_ref().is_some_and(|stored| self.allocation.is(stored)) {
            return Err(WriteError::Superseded("its devices have been taken back").into());
        }
        let mut outcome = Ok(());
        for allocated @ Allocated { device, conditions, .. } in &self.allocation.devices {
            let find = |name: &str| true_condition(claim, allocated, name);
            if let Some(Condition { r#type, reason, message, .. }) =
                conditions.failed.iter().find_map(|name| find(name))
            {
                let cause = if message.is_empty() { reason } else { message };
                return Err(NotReady::Failed(format!("device {device} reports {type}: {cause}")));
            }
            if let Some(missing) = conditions.ready.iter().find(|name| find(name).is_none()) {
                outcome = Err(NotReady::Late(format!("device {device} did not report {missing}")));
            }
        }
        outcome
    }

    /// If this fails, the next attempt finds the same devices and tries again.
    async fn give_back(&self, store: &dyn Store, claim: &ResourceClaim) {
        let release = Release {
            claim: self.claim.clone(),
            version: claim.metadata.resource_version.as_str().into(),
            allocation: Arc::clone(self.allocation),
        };
        if !self.has_bound_pod
            && let Err(error) = take_back(store, &release).await
        {
            tracing::debug!(
                "resourceclaim {}/{} keeps its devices: {error}",
                self.claim.namespace,
                self.claim.name
            );
        }
    }
}

fn true_condition<'a>(claim: &'a ResourceClaim, allocated: &Allocated, name: &str) -> Option<&'a Condition> {
    let Allocated { pool, device, share, .. } = allocated;
    // A driver may report on a shared device as a whole.
    let reports = claim.status.devices.iter().filter(|status| {
        [&*status.driver, &status.pool, &status.device] == [&*pool.driver, &pool.name, device]
            && (status.share_id.is_empty() || share.as_deref() == Some(&status.share_id))
    });
    reports
        .flat_map(|status| &status.conditions)
        .find(|condition| condition.r#type == name && condition.is_true())
}
