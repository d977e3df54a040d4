//! The flags that every command which runs the scheduling loop shares.

use std::path::PathBuf;

use bayplan_config::Config;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{NodeLabel, Settings};

use crate::{Failure, configure};

#[derive(Debug, clap::Args)]
pub(crate) struct EngineArgs {
    /// A configuration file; may be repeated
    #[arg(long, value_name = "FILE", visible_alias = "scheduler-conf")]
    pub(crate) config: Vec<PathBuf>,

    /// Use only the nodes that have one of these labels; may be repeated, or list several with commas
    #[arg(long, value_name = "KEY:VALUE", value_delimiter = ',')]
    pub(crate) node_selector: Vec<NodeLabel>,
}

impl EngineArgs {
    /// Reads the files and logs their warnings.
    pub(crate) fn config(&self, registry: &Registry) -> Result<Config, Failure> {
        let loaded = configure::load(&self.config, registry)?;
        for warning in &loaded.warnings {
            tracing::warn!("{warning}");
        }
        Ok(loaded.config)
    }

    /// The loop's part of `config`, with the flags applied. It names no extender.
    pub(crate) fn settings(&self, config: &Config) -> Settings {
        let mut settings = config.settings();
        settings.node_selector.clone_from(&self.node_selector);
        settings
    }
}
