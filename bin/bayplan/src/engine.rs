//! The configuration and the flags of every command that runs the scheduling loop.

use std::path::PathBuf;

use anyhow::anyhow;
use bayplan_config::{Config, ConfigError, Loaded, Source};
use bayplan_framework::profile::{ProfileSpec, Registry};
use bayplan_scheduler::{NodeLabel, Settings};

use crate::Failure;

#[derive(Debug, clap::Args)]
pub(crate) struct EngineArgs {
    /// A configuration file; may be repeated
    #[arg(long, value_name = "FILE", visible_alias = "scheduler-conf")]
    pub(crate) config: Vec<PathBuf>,

    /// Use only the nodes that have one of these labels; may be repeated, list several with commas, or be KEY=VALUE
    #[arg(long, value_name = "KEY:VALUE", value_delimiter = ',')]
    pub(crate) node_selector: Vec<NodeLabel>,
}

impl EngineArgs {
    /// Reads the files and logs their warnings.
    pub(crate) fn config(&self, registry: &Registry) -> Result<Config, Failure> {
        Ok(self.loaded(registry)?.config)
    }

    /// The same, with all that is known of the files.
    pub(crate) fn loaded(&self, registry: &Registry) -> Result<Loaded, Failure> {
        let loaded = load(&self.config, registry)?;
        for warning in &loaded.warnings {
            tracing::warn!("{warning}");
        }
        Ok(loaded)
    }

    /// The loop's part of `config`, with the flags applied. It names no extender.
    pub(crate) fn settings(&self, config: &Config) -> Settings {
        let mut settings = config.settings();
        settings.node_selector.clone_from(&self.node_selector);
        settings
    }
}

/// The profiles of these scheduler names, in their order, and then the other configured ones.
pub(crate) fn profiles(config: &Config, names: &[String]) -> Vec<ProfileSpec> {
    let mut profiles = Vec::<ProfileSpec>::new();
    let configured = config.profiles.iter().map(|profile| profile.name.as_str());
    for name in names.iter().map(String::as_str).chain(configured) {
        if profiles.iter().all(|profile| profile.name != name) {
            profiles.push(config.profile(name));
        }
    }
    profiles
}

/// Reads `files` as one configuration.
pub(crate) fn load(files: &[PathBuf], registry: &Registry) -> Result<Loaded, Failure> {
    Config::load(files, registry).map_err(|error: ConfigError| match error.diagnostics().len() {
        1 => Failure::input(error),
        count @ ..=200 => Failure::input(anyhow!("the configuration has {count} mistakes\n{error}")),
        _ => Failure::input(anyhow!("the configuration has many mistakes\n{error}")),
    })
}

/// Says what is wrong with the text of one file.
pub(crate) fn validator(registry: Registry) -> impl Fn(&[u8]) -> Result<(), String> {
    move |text| {
        Config::from_sources(&[Source::new("the request", text)], &registry)
            .map(drop)
            .map_err(|error| error.to_string())
    }
}
