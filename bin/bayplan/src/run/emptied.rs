//! Keeps a restart from taking the emptied file that a reload has refused.

use std::path::PathBuf;

use bayplan_config::{Config, Loaded, Source};
use bayplan_framework::profile::Registry;
use bayplan_shim::{LastGood, LoadError};

use crate::Failure;

/// Refuses the empty files of `loaded` that had settings in the last good configuration.
pub(super) async fn refuse(
    loaded: &Loaded,
    last_good: &LastGood,
    registry: &Registry,
) -> Result<(), Failure> {
    let had_settings = match last_good.load_files().await {
        Ok(Some(files)) => files,
        // With no record of the files, only limits that have gone show that one was emptied.
        Ok(None) if lifts_limits(&loaded.config, last_good, registry).await => loaded.empty_files.clone(),
        Ok(None) | Err(LoadError::Absent) => Vec::new(),
        Err(cause) => {
            tracing::warn!(
                "a file is empty, and {last_good} cannot tell whether it had limits before: {cause}"
            );
            Vec::new()
        }
    };
    loaded.refuse_emptied(&had_settings).map_err(Failure::input)
}

async fn lifts_limits(config: &Config, last_good: &LastGood, registry: &Registry) -> bool {
    let Ok(toml) = last_good.load().await else { return false };
    Config::from_sources(&[Source::new(last_good.to_string(), toml)], registry)
        .is_ok_and(|stored| !config.limits_removed_since(&stored.config).is_empty())
}

/// The files that the last good configuration was made from. With no record, any of `files` may be one.
pub(super) async fn files_behind(last_good: &LastGood, files: &[PathBuf]) -> Vec<PathBuf> {
    last_good.load_files().await.ok().flatten().unwrap_or_else(|| files.to_vec())
}
