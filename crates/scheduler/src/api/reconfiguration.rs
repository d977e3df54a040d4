//! New settings for a loop that runs.

use bayplan_framework::engine::Engine;
use bayplan_framework::plugin::Needs;
use bayplan_framework::profile::Registry;
use bayplan_framework::snapshot::Snapshot;

use super::settings::{Settings, SettingsError};

/// Settings that are known to be good, so that [applying](crate::Event::Reconfigure) them cannot fail.
///
/// The loop keeps its plugins, and so their state, if the profiles and the engine's options are as before.
/// An extender is as before if it is the same `Arc`.
#[derive(Debug)]
pub struct Reconfiguration(Box<(Settings, Engine, Snapshot)>);

impl Reconfiguration {
    /// Creates the plugins that the profiles enable. It needs nothing of the loop, so any thread may do it.
    pub fn new(registry: &Registry, settings: Settings) -> Result<Self, SettingsError> {
        let (engine, snapshot) = settings.start_engine(registry)?;
        Ok(Self(Box::new((settings, engine, snapshot))))
    }

    /// What those plugins need from the code that reads the cluster. If that is not what it reads now, it
    /// has to send everything again.
    pub fn needs(&self) -> &Needs {
        self.0.1.needs()
    }

    pub(crate) fn into_parts(self) -> (Settings, Engine, Snapshot) {
        *self.0
    }
}
