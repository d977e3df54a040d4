//! Keeps failures that recur from flooding the log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use bayplan_kubernetes::api::ApiError;

/// Failures that concern single objects are logged at most this often.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct FailureLog {
    last: Option<Instant>,
    history_store: String,
    is_history_failing: bool,
}

impl FailureLog {
    pub(super) fn new(history_store: String) -> Self {
        Self { last: None, history_store, is_history_failing: false }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.last.is_none_or(|last| now >= last + INTERVAL)
    }

    /// Logs `failure`, unless another has just been logged.
    pub(super) fn warn(&mut self, now: Instant, failure: impl Display) {
        if self.is_due(now) {
            tracing::warn!("{failure}");
            self.last = Some(now);
        }
    }

    /// Logs when storing the history starts and stops failing.
    pub(super) fn stored_history(&mut self, outcome: &Result<(), ApiError>) {
        let history_store = &self.history_store;
        match (std::mem::replace(&mut self.is_history_failing, outcome.is_err()), outcome) {
            (false, Err(error)) => {
                tracing::warn!(
                    "cannot store the fairness history in {history_store}, so a restart loses it: {error}"
                );
            }
            (true, Ok(())) => tracing::info!("the fairness history is stored again"),
            _ => {}
        }
    }
}
