//! What a simulation needs to decide as this scheduler does.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The configuration in force, and the flags that say which pods and nodes are the scheduler's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulerSettings {
    /// As native TOML. Extenders, the connection to the cluster and the arguments of added plugins are left out.
    pub config: String,
    /// The scheduler names that it answers to.
    pub scheduler_names: Vec<String>,
    /// Its `--node-selector`, as `KEY:VALUE`.
    pub node_selector: Vec<String>,
    /// What bears on its decisions and is not in `config`, in words.
    pub left_out: Vec<String>,
}
