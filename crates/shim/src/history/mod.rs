//! Keeps the fairness history in a ConfigMap. Losing it is harmless, so no failure here ends anything.

mod format;

use std::fmt;
use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::{Meta, TextMap, null_as_default};
use bayplan_kubernetes::writes;
use bayplan_scheduler::History;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use self::format::Unreadable;
use crate::server::Server;
use crate::{Election, backoff};

const KEY: &str = "history.json";
const SUFFIX: &str = "-fairness";
const LONGEST_NAME: usize = 253;
/// Decisions wait this long for the history, and then go on without it.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Meta,
    #[serde(default, deserialize_with = "null_as_default")]
    data: TextMap,
}

impl ConfigMap {
    fn history(&self) -> Result<Option<History>, Unreadable> {
        self.data.get(&KEY).map(|text| format::decode(text)).transpose()
    }
}

/// Where the history is kept.
#[derive(Clone, Debug)]
pub(crate) struct Archive {
    namespace: String,
    name: String,
}

impl Archive {
    pub(crate) fn beside(lease: &Election, default_namespace: &str) -> Self {
        let stem = &lease.name[..lease.name.floor_char_boundary(LONGEST_NAME - SUFFIX.len())];
        Self {
            namespace: lease.namespace.as_deref().unwrap_or(default_namespace).to_owned(),
            name: [stem.trim_end_matches('.'), SUFFIX].concat(),
        }
    }

    /// What was last stored. If there is something that cannot be had, this logs why.
    pub(crate) async fn recall(&self, server: &Server) -> Option<History> {
        let cause = match timeout(PATIENCE, self.fetch_until_answered(server)).await {
            Ok(Ok(found)) => match found?.history() {
                Ok(history) => {
                    return history.inspect(|history| {
                        tracing::info!(queues = history.queues.len(), "read the fairness history in {self}");
                    });
                }
                Err(unreadable) => unreadable.to_string(),
            },
            Ok(Err(refusal)) => refusal.to_string(),
            Err(_) => format!("the API server did not give it within {PATIENCE:?}"),
        };
        tracing::warn!("ignoring the fairness history in {self}: {cause}");
        None
    }

    /// Replaces what is there, unless a later release wrote it. It looks first each time, because replicas
    /// of two releases take turns during an upgrade.
    pub(crate) async fn store(&self, server: &Server, history: &History) -> Result<(), ApiError> {
        let found = self.fetch(server).await?;
        if let Some(Err(newer @ Unreadable::Newer(_))) = found.as_ref().map(ConfigMap::history) {
            return Err(ApiError::NotSent(format!("{newer}; delete it to start afresh")));
        }
        let text = format::encode(history).map_err(|error| ApiError::NotSent(error.to_string()))?;
        let version = found.as_ref().map(|map| map.metadata.resource_version.as_str());
        server.write(writes::config_map_entry(&self.namespace, &self.name, version, (KEY, &text))).await
    }

    async fn fetch_until_answered(&self, server: &Server) -> Result<Option<ConfigMap>, ApiError> {
        let mut failures = 0;
        loop {
            match self.fetch(server).await {
                Err(error) if backoff::may_pass(&error) => failures += 1,
                answer => return answer,
            }
            sleep(backoff::after(failures)).await;
        }
    }

    async fn fetch(&self, server: &Server) -> Result<Option<ConfigMap>, ApiError> {
        match server.get(writes::config_map_path(&self.namespace, &self.name)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ConfigMap {}/{}", self.namespace, self.name)
    }
}
