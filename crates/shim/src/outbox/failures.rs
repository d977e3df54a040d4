//! Fails the waiting pods of a gang that has timed out.

use std::sync::Arc;
use std::time::Instant;

use bayplan_framework::model::{Name, Pod};
use bayplan_kubernetes::api::ApiError;

use super::{Outbox, Published, Write};
use crate::backoff::is_worth_repeating;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) pod: Arc<Pod>,
    pub(crate) message: Name,
}

impl Outbox {
    /// The failure replaces any status that is queued for the pod.
    pub(crate) fn fail(&mut self, now: Instant, failure: Failure) {
        let uid = failure.pod.uid.clone();
        if self.unbound.contains_key(&uid) {
            self.cancel_status(&uid);
            self.failures.put(now, uid, failure);
        }
    }

    pub(super) fn next_failure(&mut self, now: Instant) -> Option<Write> {
        loop {
            let (uid, failure) = self.failures.take(now)?;
            match self.unbound.get(&uid) {
                Some(Published { version, .. }) => {
                    return Some(Write::Failure { failure, version: version.clone() });
                }
                None => self.failures.finish(now, uid, None),
            }
        }
    }

    pub(super) fn finish_failure(&mut self, now: Instant, failure: Failure, outcome: &Result<(), ApiError>) {
        let is_retried = outcome.as_ref().is_err_and(is_worth_repeating);
        self.failures.finish(now, failure.pod.uid.clone(), is_retried.then_some(failure));
    }
}
