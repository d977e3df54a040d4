//! The ConfigMaps that an installation keeps beside its lease.

use std::fmt;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::{Meta, TextMap, null_as_default};
use bayplan_kubernetes::writes;
use serde::Deserialize;

use crate::Election;
use crate::server::Server;

const LONGEST_NAME: usize = 253;

#[derive(Deserialize)]
pub(crate) struct ConfigMap {
    pub(crate) metadata: Meta,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) data: TextMap,
}

/// Where one is.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Address {
    pub(crate) fn beside(lease: &Election, suffix: &str, default_namespace: &str) -> Self {
        let stem = &lease.name[..lease.name.floor_char_boundary(LONGEST_NAME - suffix.len())];
        Self {
            namespace: lease.namespace.as_deref().unwrap_or(default_namespace).to_owned(),
            name: [stem.trim_end_matches('.'), suffix].concat(),
        }
    }

    pub(crate) async fn fetch(&self, server: &Server) -> Result<Option<ConfigMap>, ApiError> {
        match server.get(writes::config_map_path(&self.namespace, &self.name)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Sets one key of what was `found`, unless that has changed since.
    pub(crate) async fn store(
        &self,
        server: &Server,
        found: Option<&ConfigMap>,
        entry: (&str, &str),
    ) -> Result<(), ApiError> {
        let version = found.map(|map| map.metadata.resource_version.as_str());
        server.write(writes::config_map_entry(&self.namespace, &self.name, version, entry)).await
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ConfigMap {}/{}", self.namespace, self.name)
    }
}
