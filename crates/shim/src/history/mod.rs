//! Keeps the fairness history in a ConfigMap. Losing it is harmless, so no failure here ends anything.

mod format;

use std::fmt;
use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::History;
use tokio::time::{sleep, timeout};

use self::format::Unreadable;
use crate::config_map::{Address, ConfigMap};
use crate::server::Server;
use crate::{Election, backoff};

const KEY: &str = "history.json";
/// Decisions wait this long for the history, and then go on without it.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);

fn history_in(map: &ConfigMap) -> Result<Option<History>, Unreadable> {
    map.data.get(&KEY).map(|text| format::decode(text)).transpose()
}

/// Where the history is kept.
#[derive(Clone, Debug)]
pub(crate) struct HistoryStore(Address);

impl HistoryStore {
    pub(crate) fn beside(lease: &Election, default_namespace: &str) -> Self {
        Self(Address::beside(lease, "-fairness", default_namespace))
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0
    }

    /// What was last stored. If there is something that cannot be had, this logs why.
    pub(crate) async fn load(&self, server: &Server) -> Option<History> {
        let cause = match timeout(LOAD_TIMEOUT, self.fetch_until_answered(server)).await {
            Ok(Ok(found)) => match history_in(&found?) {
                Ok(history) => {
                    return history.inspect(|history| {
                        tracing::info!(queues = history.queues.len(), "read the fairness history in {self}");
                    });
                }
                Err(unreadable) => unreadable.to_string(),
            },
            Ok(Err(refusal)) => refusal.to_string(),
            Err(_) => format!("the API server did not give it within {LOAD_TIMEOUT:?}"),
        };
        tracing::warn!("ignoring the fairness history in {self}: {cause}");
        None
    }

    /// Replaces what is there, unless a later release wrote it. It looks first each time, because replicas
    /// of two releases take turns during an upgrade.
    pub(crate) async fn store(&self, server: &Server, history: &History) -> Result<(), ApiError> {
        let found = self.0.fetch(server).await?;
        if let Some(Err(newer @ Unreadable::Newer(_))) = found.as_ref().map(history_in) {
            return Err(ApiError::NotSent(format!("{newer}; delete it to start afresh")));
        }
        let text = format::encode(history).map_err(|error| ApiError::NotSent(error.to_string()))?;
        self.0.store(server, found.as_ref(), (KEY, &text)).await
    }

    async fn fetch_until_answered(&self, server: &Server) -> Result<Option<ConfigMap>, ApiError> {
        let mut failures = 0;
        loop {
            match self.0.fetch(server).await {
                Err(error) if backoff::is_transient(&error) => failures += 1,
                answer => return answer,
            }
            sleep(backoff::jittered(backoff::after(failures))).await;
        }
    }
}

impl fmt::Display for HistoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
