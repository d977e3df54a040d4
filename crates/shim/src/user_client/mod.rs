//! Reads a cluster for a command that a user runs with their own rights.

mod daemon;
mod leader;
mod proxy;

use std::path::Path;
use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bytes::Bytes;
use http::Request;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::daemon::{Daemon, Verification};
pub use self::leader::LeaderError;
use crate::ConnectError;
use crate::client::{Connector, decode, exchange, locate};
use crate::health::HealthRecorder;
use crate::throttle::Gate;

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
const PAGE_SIZE: u32 = 500;

/// A client of one cluster, with a user's own credentials.
#[derive(Clone)]
pub struct UserClient {
    client: kube::Client,
    /// Whether nobody on the network can read what it sends.
    is_private: bool,
}

#[derive(Deserialize)]
struct Served {
    resources: Vec<ServedResource>,
}

#[derive(Deserialize)]
struct ServedResource {
    name: String,
    kind: String,
}

#[derive(Deserialize)]
struct Listed {
    metadata: kube::core::ListMeta,
    items: Option<Vec<Value>>,
}

impl UserClient {
    /// Reads `kubeconfig`, or else looks where `kubectl` does. With no `context` it takes the current one.
    pub async fn new(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        Self::with(locate(kubeconfig, context).await?)
    }

    fn with(config: kube::Config) -> Result<Self, ConnectError> {
        let connector = Connector::with(config, HealthRecorder::default())?;
        Ok(Self { client: connector.client()?, is_private: connector.is_private() })
    }

    /// The namespace of the context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Hands `take` every object of a kind, with its API version, a page at a time. It reads the first of `versions`
    /// that is served, and nothing if none is.
    pub async fn list<E: From<ApiError>>(
        &self,
        (group, versions, kind): (&str, &[String], &str),
        mut take: impl FnMut(&str, Value) -> Result<(), E>,
    ) -> Result<(), E> {
        for version in versions {
            let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
            let root = format!("/{}/{api_version}", if group.is_empty() { "api" } else { "apis" });
            let served = match self.get::<Served>(&root).await {
                Err(error) if error.code() == Some(404) => continue,
                served => served?.resources,
            };
            let Some(resource) =
                served.iter().find(|resource| resource.kind == kind && !resource.name.contains('/'))
            else {
                continue;
            };
            let (collection, mut page) = (
                kube::core::Request::new(format!("{root}/{}", resource.name)),
                ListParams::default().limit(PAGE_SIZE),
            );
            loop {
                let request = collection.list(&page).map_err(|error| ApiError::NotSent(error.to_string()))?;
                let Listed { metadata, items } = self.get(&request.uri().to_string()).await?;
                items.into_iter().flatten().try_for_each(|item| take(&api_version, item))?;
                page.continue_token = metadata.continue_.filter(|token| !token.is_empty());
                if page.continue_token.is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        decode(&self.send(Request::get(path).body(Bytes::new())).await?)
    }

    async fn send(&self, request: http::Result<Request<Bytes>>) -> Result<Bytes, ApiError> {
        let request = request.map_err(|error| ApiError::NotSent(error.to_string()))?;
        exchange(&self.client, request, REQUEST_TIMEOUT, &Gate::default()).await
    }
}

impl std::fmt::Debug for UserClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Visit")
    }
}
