//! Keeps the configuration that the leader runs on in a ConfigMap, for a start with broken files.

mod format;

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bayplan_config::Loaded;
use bayplan_kubernetes::api::ApiError;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::config_map::Address;
use crate::leadership::Leadership;
use crate::server::Server;
use crate::{Election, backoff};

const KEY: &str = "last-good.json";
/// Someone who has made a mistake in a file is waiting to hear of it.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);
/// So that a ConfigMap which was deleted, or a right which was granted, is noticed.
const CHECK_EVERY: Duration = Duration::from_mins(1);

/// Why there is no configuration to fall back on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// None has been stored.
    #[error("none is stored")]
    Absent,
    /// The API server did not give it.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The leader ran on one that could not be stored, for this reason.
    #[error("it was not stored, because {0}")]
    Omitted(String),
    /// It belongs to this other installation.
    #[error("it was stored under other flags: {0:?}")]
    Foreign(String),
    /// Another release stored it, in this version of the format.
    #[error("it has version {0} of the format, which this release does not know")]
    Version(u64),
    /// It cannot be decoded.
    #[error("it is damaged: {0}")]
    Damaged(String),
}

/// The last good configuration of one installation. It displays as the place where it is kept.
#[derive(Clone, Debug)]
pub struct LastGood {
    server: Arc<Server>,
    address: Address,
    installation: String,
    /// The text that should be stored.
    offered: watch::Sender<Option<Arc<str>>>,
}

impl LastGood {
    pub(crate) fn new(server: Arc<Server>, lease: &Election, namespace: &str, installation: String) -> Self {
        let address = Address::beside(lease, "-config", namespace);
        Self { server, address, installation, offered: watch::Sender::new(None) }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// What was last stored, as native TOML. It asks once, and waits for at most 5 seconds.
    pub async fn load(&self) -> Result<String, LoadError> {
        format::decode(&self.fetch().await?, &self.installation)
    }

    /// The files that had settings when it was stored, under whatever flags; `None` if that was not recorded. It asks
    /// until the API server gives an answer.
    pub async fn load_files(&self) -> Result<Option<Vec<PathBuf>>, LoadError> {
        let mut failures = 0_u32;
        loop {
            match self.fetch().await {
                Err(LoadError::Api(error)) if backoff::is_transient(&error) => {
                    if failures == 0 {
                        tracing::warn!(
                            "waiting to read {self}, which says whether a file has been emptied: {error}"
                        );
                    }
                    failures = failures.saturating_add(1);
                    sleep(backoff::after(failures)).await;
                }
                text => return format::files(&text?),
            }
        }
    }

    async fn fetch(&self) -> Result<String, LoadError> {
        let late = |_| ApiError::Unanswered(format!("timed out after {LOAD_TIMEOUT:?}"));
        let found = timeout(LOAD_TIMEOUT, self.address.fetch(&self.server)).await.map_err(late)??;
        found.as_ref().and_then(|map| map.data.get(&KEY)).map(ToString::to_string).ok_or(LoadError::Absent)
    }

    /// Has [`keep`](Self::keep) store a configuration. One that is too large or holds a private key is not stored;
    /// this logs why, and what was stored before is withdrawn.
    pub fn offer(&self, loaded: &Loaded) {
        let (text, omitted) = format::encode(loaded, &self.installation);
        if let Some(cause) = omitted {
            tracing::warn!("a restart cannot fall back on this configuration, because {cause}");
        }
        self.offered.send_replace(Some(text.into()));
    }

    /// Stores what was last offered, whenever this process may write. A failure is logged once.
    pub async fn keep(self) -> Infallible {
        let (mut offers, mut leadership) = (self.offered.subscribe(), self.server.leadership.subscribe());
        let mut failures = 0_u32;
        loop {
            _ = leadership.wait_for(|leadership| *leadership != Leadership::None).await;
            let offer = offers.borrow_and_update().clone();
            let outcome = if let Some(text) = offer { self.store(&text).await } else { Ok(()) };
            match (&outcome, failures) {
                (Err(error), 0) => tracing::warn!(
                    "cannot store the configuration in {self}, so a restart cannot fall back on it: {error}"
                ),
                (Ok(()), 1..) => tracing::info!("the configuration is stored in {self} now"),
                _ => {}
            }
            failures = if outcome.is_ok() { 0 } else { failures.saturating_add(1) };
            let pause = match outcome {
                Err(ApiError::NotSent(_)) => CHECK_EVERY,
                Err(error) if backoff::is_transient(&error) || error.code() == Some(409) => {
                    backoff::after(failures)
                }
                _ => CHECK_EVERY,
            };
            _ = timeout(backoff::jittered(pause), offers.changed()).await;
        }
    }

    /// Another release's format is replaced too: what runs now is the last good configuration.
    async fn store(&self, text: &str) -> Result<(), ApiError> {
        let found = self.address.fetch(&self.server).await?;
        if let Some(map) = &found {
            match map.data.get(&KEY) {
                Some(stored) if stored == text => return Ok(()),
                // The name is a likely one for the ConfigMap from which the files are mounted.
                None if map.data.iter().next().is_some() => {
                    return Err(ApiError::NotSent("it holds something else; rename that one".to_owned()));
                }
                _ => {}
            }
        }
        self.address.store(&self.server, found.as_ref(), (KEY, text)).await
    }
}

impl fmt::Display for LastGood {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
