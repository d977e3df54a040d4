//! The flags that every command which runs the scheduling loop shares.

use std::path::PathBuf;

use bayplan_config::Config;
use bayplan_scheduler::{NodeLabel, Settings};

use crate::Failure;

#[derive(Debug, clap::Args)]
pub(crate) struct EngineArgs {
    /// A configuration file; may be repeated
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,

    /// Use only the nodes that have one of these labels; may be repeated, or list several with commas
    #[arg(long, value_name = "KEY:VALUE", value_delimiter = ',')]
    node_selector: Vec<NodeLabel>,
}

impl EngineArgs {
    /// Reads the files, logs their warnings and applies the flags.
    pub(crate) fn config(&self) -> Result<Config, Failure> {
        let mut config = Config::load(&self.config).map_err(Failure::input)?;
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        if !self.node_selector.is_empty() {
            config.settings.node_selector.clone_from(&self.node_selector);
        }
        Ok(config)
    }

    /// The loop's part of [`config`](Self::config).
    pub(crate) fn settings(&self) -> Result<Settings, Failure> {
        Ok(self.config()?.settings)
    }
}
