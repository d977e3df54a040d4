//! A profile as it is configured, before any plugin is created.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::model::Name;

/// An extension point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the trait of the same name")]
pub enum Point {
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A plugin that is turned on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enabled {
    /// Its name.
    pub name: Name,
    /// What its points are multiplied by. Zero means 1, not the plugin's weight by default.
    pub weight: u32,
}

impl Enabled {
    /// The plugin `name` with `weight`.
    pub fn new(name: impl Into<Name>, weight: u32) -> Self {
        Self { name: name.into(), weight }
    }
}

/// The inherited plugins that are turned off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disabled {
    /// These. A name that is not known is accepted.
    Named(Vec<Name>),
    /// All of them.
    All,
}

impl Default for Disabled {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl Disabled {
    fn covers(&self, plugin: &Name) -> bool {
        match self {
            Self::Named(names) => names.contains(plugin),
            Self::All => true,
        }
    }
}

/// Changes to an inherited list of plugins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PluginChoice {
    /// The plugins to add, or whose weight to set.
    pub enabled: Vec<Enabled>,
    /// The plugins to drop.
    pub disabled: Disabled,
}

impl PluginChoice {
    /// As the choice for all points: a default that is listed again keeps its place, and others go last.
    pub(super) fn over_defaults(&self, defaults: &[Enabled]) -> Vec<Enabled> {
        let mut plugins: Vec<_> =
            defaults.iter().filter(|entry| !self.disabled.covers(&entry.name)).cloned().collect();
        for enabled in &self.enabled {
            match plugins.iter_mut().find(|entry| entry.name == enabled.name) {
                Some(entry) => entry.weight = enabled.weight,
                None => plugins.push(enabled.clone()),
            }
        }
        plugins
    }

    /// As the choice for one point: those that it lists again, the other inherited ones, then the rest.
    pub(super) fn over_inherited<'a>(&self, inherited: impl Iterator<Item = &'a Enabled>) -> Vec<Enabled> {
        let inherited: Vec<_> = inherited.filter(|entry| !self.disabled.covers(&entry.name)).collect();
        let (repeated, added): (Vec<_>, Vec<_>) =
            self.enabled.iter().partition(|enabled| inherited.iter().any(|entry| entry.name == enabled.name));
        let others =
            inherited.iter().copied().filter(|entry| self.enabled.iter().all(|e| e.name != entry.name));
        repeated.into_iter().chain(others).chain(added).cloned().collect()
    }
}

/// A profile's configuration, with the merge rules of kube-scheduler's `multiPoint`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "KubeSchedulerProfile")]
pub struct ProfileSpec {
    /// The scheduler name that it answers to.
    pub name: Name,
    /// Changes to the registry's default plugins, at every point that they implement.
    pub multi_point: PluginChoice,
    /// Further changes at single points.
    pub points: BTreeMap<Point, PluginChoice>,
    /// Each plugin's arguments, which only its factory understands.
    pub arguments: BTreeMap<Name, Value>,
    /// Stop filtering once this share of the nodes, and at least 100, has passed. Zero picks a share
    /// by the cluster's size, as kube-scheduler does. `None` considers every node.
    pub percentage_of_nodes_to_score: Option<u8>,
}

impl ProfileSpec {
    /// The default plugins, under the scheduler name `name`.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            multi_point: PluginChoice::default(),
            points: BTreeMap::new(),
            arguments: BTreeMap::new(),
            percentage_of_nodes_to_score: None,
        }
    }

    /// Also runs `plugin`, at every point that it implements.
    pub fn enable(mut self, plugin: impl Into<Name>, weight: u32) -> Self {
        self.multi_point.enabled.push(Enabled::new(plugin, weight));
        self
    }

    /// Gives `plugin` its arguments.
    pub fn with_arguments(mut self, plugin: impl Into<Name>, arguments: Value) -> Self {
        self.arguments.insert(plugin.into(), arguments);
        self
    }
}
