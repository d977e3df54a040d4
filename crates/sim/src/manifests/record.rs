//! What a snapshot says of itself, as the first object of its list.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decode::decode;
use crate::error::Refusal;

const API_VERSION: &str = "bayplan.io/v1";
const KIND: &str = "Snapshot";

/// When a snapshot was taken, and how its cluster was scheduled.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct SnapshotRecord {
    /// When.
    pub time: Timestamp,
    /// The daemon's settings, if they could be read.
    pub settings: Option<SavedSettings>,
    /// Why they could not.
    pub missing: Option<String>,
}

/// A daemon's settings.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedSettings {
    /// Its configuration, as native TOML.
    pub config: String,
    /// The scheduler names that it answers to.
    pub scheduler_names: Vec<String>,
    /// Its `--node-selector`.
    pub node_selector: Vec<String>,
    /// What bears on its decisions and is not in `config`, in words.
    #[serde(default)]
    pub left_out: Vec<String>,
}

impl SnapshotRecord {
    /// It has the form of a Kubernetes object, so that any tool can read the list.
    pub fn to_object(&self) -> serde_json::Result<Value> {
        let spec = serde_json::to_value(self)?;
        Ok(json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "cluster"}, "spec": spec}))
    }

    /// `None` for any other object.
    pub(super) fn read(object: &Value) -> Option<Result<Self, Refusal>> {
        (object["apiVersion"] == API_VERSION && object["kind"] == KIND)
            .then(|| decode(&object["spec"]).map_err(|refusal| refusal.under("spec")))
    }
}
