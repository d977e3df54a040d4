//! Why settings are refused.

use bayplan_framework::model::Name;
use bayplan_framework::profile::ProfileErrors;

/// Why the loop cannot run with some [`Settings`](super::Settings).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The plugins of some profiles cannot be created.
    #[error(transparent)]
    Profiles(#[from] ProfileErrors),
    /// Two partitions have this name.
    #[error("there are two partitions called {0}; merge them, or rename one")]
    DuplicatePartition(Name),
}
