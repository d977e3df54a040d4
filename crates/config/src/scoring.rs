//! The Score plugins that every profile starts from.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_framework::profile::{Disabled, Enabled, Point, ProfileSpec};
use serde_json::Value;

/// The built-in plugin that stands in for YuniKorn's node sort policies and Volcano's `binpack`.
pub(crate) const NODE_USAGE: &str = "NodeUsage";

/// The Score plugins of every profile, in place of those that it would inherit. A profile's own choices for
/// the Score point, and its own arguments, apply on top.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scoring {
    /// The plugins, with their weights.
    pub plugins: Vec<Enabled>,
    /// Their arguments.
    pub arguments: BTreeMap<Name, Value>,
}

impl Scoring {
    pub(crate) fn of(mut spec: ProfileSpec) -> Self {
        let plugins = spec.points.remove(&Point::Score).unwrap_or_default().enabled;
        Self { plugins, arguments: spec.arguments }
    }

    pub(crate) fn apply_to(&self, spec: &mut ProfileSpec) {
        let score = spec.points.entry(Point::Score).or_default();
        if let Disabled::Named(disabled) = std::mem::replace(&mut score.disabled, Disabled::All) {
            let is_overruled = |name: &Name| {
                disabled.contains(name) || score.enabled.iter().any(|enabled| enabled.name == *name)
            };
            let kept: Vec<_> =
                self.plugins.iter().filter(|plugin| !is_overruled(&plugin.name)).cloned().collect();
            score.enabled.splice(..0, kept);
        }
        // The plugins that score still prepare. The others need not.
        spec.points.entry(Point::PreScore).or_default().disabled = Disabled::All;

        for (plugin, shared) in &self.arguments {
            let arguments = spec.arguments.entry(plugin.clone()).or_default();
            let fields = [shared, arguments].into_iter().filter_map(Value::as_object).flatten();
            *arguments = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
        }
    }
}
