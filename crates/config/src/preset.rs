//! Ready-made changes to every profile.

use bayplan_framework::model::Name;
use bayplan_framework::profile::{Disabled, Enabled, PluginChoice, Point, ProfileSpec};
use serde_json::json;

use crate::Scoring;
use crate::scoring::NODE_USAGE;

pub(crate) const PRESETS: [(&str, Preset); 1] = [("gpu", Preset::Gpu)];

const GPU_PACKING: &str = "GpuPacking";
/// The weight of `GpuPacking`: as much as a pod's own preferences have.
const GPU_PACKING_WEIGHT: u32 = 2;
/// The resources that are taken for GPUs unless a plugin's arguments say otherwise.
pub(crate) const GPUS: [&str; 2] = ["nvidia.com/gpu", "amd.com/gpu"];
/// The Score plugins that would work against `GpuPacking`.
const BY_RESOURCES: [&str; 3] = ["NodeResourcesFit", "NodeResourcesBalancedAllocation", NODE_USAGE];

/// Ready-made changes to every profile. What a profile itself says of a plugin stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// Score to keep GPUs usable, in place of spreading by resources.
    Gpu,
}

impl Preset {
    /// The plugin without which it cannot work.
    pub(crate) fn plugin(self) -> &'static str {
        match self {
            Self::Gpu => GPU_PACKING,
        }
    }

    /// Changes a profile, and the scoring that is yet to be applied to it.
    pub(crate) fn apply_to(self, spec: &mut ProfileSpec, scoring: Option<&mut Scoring>) {
        let plugin = self.plugin();
        let score = spec.points.get(&Point::Score).cloned().unwrap_or_default();
        if [&spec.multi_point, &score].iter().any(
            |choice| matches!(&choice.disabled, Disabled::Named(names) if names.contains(&plugin.into())),
        ) {
            return;
        }
        let enables =
            |choice: &PluginChoice, name: &str| choice.enabled.iter().any(|enabled| enabled.name == name);
        let unwanted =
            BY_RESOURCES.into_iter().filter(|name| !enables(&spec.multi_point, name)).map(Name::from);
        let unwanted: Vec<_> = unwanted.collect();
        if !enables(&spec.multi_point, plugin) {
            spec.multi_point.enabled.push(Enabled::new(plugin, GPU_PACKING_WEIGHT));
        }
        if let Some(scoring) =
            scoring.filter(|scoring| scoring.plugins.iter().all(|enabled| enabled.name != plugin))
        {
            scoring
                .plugins
                .extend(spec.multi_point.enabled.iter().find(|enabled| enabled.name == plugin).cloned());
        }
        if let Disabled::Named(names) = &mut spec.points.entry(Point::Score).or_default().disabled {
            names.extend(unwanted);
        }
        // Services stay spread. Spreading the pods that take GPUs would leave no node with all its GPUs free.
        let given = spec.arguments.get(plugin).and_then(|arguments| arguments.get("resources"));
        let exempt = json!({"resources": given.cloned().unwrap_or_else(|| json!(GPUS)), "devices": true});
        spec.arguments
            .entry("PodTopologySpread".into())
            .or_insert_with(|| json!({"exemptFromDefaults": exempt}));
    }
}
