//! What the loop's settings ask of the shim, at start and after a reload.

use bayplan_framework::model::Name;
use bayplan_framework::plugin::Needs;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{EvictionMode, NodeLabel, Reconfiguration, Settings, SettingsError};
use tokio::sync::mpsc;

/// The name of Volcano's scheduler.
pub(crate) const VOLCANO: &str = "volcano";

/// What a loop needs its shim to read and to write.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a duty apart from the others")]
pub struct Duties {
    pub(crate) needs: Needs,
    /// The scheduler names that the loop answers to.
    pub(crate) names: Vec<Name>,
    pub(crate) node_selector: Vec<NodeLabel>,
    pub(crate) has_extenders: bool,
    pub(crate) infers_gangs: bool,
    pub(crate) keeps_history: bool,
    pub(crate) may_evict: bool,
}

impl Duties {
    /// For a loop that has these `settings`, and whose plugins have these `needs`.
    pub fn new(settings: &Settings, needs: &Needs) -> Self {
        Self {
            needs: needs.clone(),
            names: settings.profiles.iter().map(|profile| profile.name.clone()).collect(),
            node_selector: settings.node_selector.clone(),
            has_extenders: !settings.engine.extenders.is_empty(),
            infers_gangs: settings.infers_gangs(),
            keeps_history: settings.fairness_half_life.is_some(),
            may_evict: settings.brakes.evictions == EvictionMode::On,
        }
    }

    /// Volcano may be running too, so its scheduler's work is done only under its name.
    pub(crate) fn replaces_volcano(&self) -> bool {
        self.names.iter().any(|name| *name == VOLCANO)
    }
}

pub(crate) type Reload = (Reconfiguration, Duties);

/// Takes new settings to a running loop by way of its shim, from any thread.
#[derive(Clone, Debug)]
pub struct Reloader(pub(crate) mpsc::UnboundedSender<Reload>);

impl Reloader {
    /// Creates the plugins on this thread, and changes nothing if that fails. If they need more or less of
    /// the cluster than the last ones, decisions pause until the shim has read it again.
    pub fn reload(&self, registry: &Registry, settings: Settings) -> Result<(), SettingsError> {
        let mut duties = Duties::new(&settings, &Needs::default());
        let reconfiguration = Reconfiguration::new(registry, settings)?;
        duties.needs.clone_from(reconfiguration.needs());
        // A shim that has ended has no loop to tell.
        _ = self.0.send((reconfiguration, duties));
        Ok(())
    }
}
