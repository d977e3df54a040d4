//! `pack-gpus`: pods that take GPUs go to the nodes whose GPUs are fullest.

use std::num::NonZeroUsize;

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::profile::{Disabled, PluginChoice, Point, ProfileSpec, Registry};
use serde_json::{Map, Value, json};

use crate::preset::GPUS;

const FIT: &str = "NodeResourcesFit";
const BALANCED: &str = "NodeResourcesBalancedAllocation";
/// The argument that both take.
const PACKED: &str = "packed";

/// Has a profile pack GPUs, unless it says for itself how nodes are scored by their resources.
pub(crate) fn apply_to(spec: &mut ProfileSpec) {
    let given = |key| spec.arguments.get(FIT)?.get(key);
    if !scores_with_fit(spec) || given("scoringStrategy").is_some() {
        return;
    }
    let packed = given(PACKED).cloned().unwrap_or_else(|| json!({"resources": GPUS, "gpuClasses": true}));
    for plugin in [FIT, BALANCED] {
        if let Value::Object(arguments) =
            spec.arguments.entry(plugin.into()).or_insert_with(|| Map::new().into())
        {
            arguments.entry(PACKED).or_insert_with(|| packed.clone());
        }
    }
}

/// Whether both plugins are there and take the argument. A program may have left one out, or replaced it.
pub(crate) fn is_supported_by(registry: &Registry) -> bool {
    let mut spec = ProfileSpec::new("packing");
    apply_to(&mut spec);
    // Arguments are checked even so, and no other plugin is created.
    spec.multi_point.disabled = Disabled::All;
    let mut options = Options::default();
    options.parallelism = NonZeroUsize::MIN;
    let errors = Engine::new(registry, &[spec], options).err().map(|errors| errors.0).unwrap_or_default();
    !errors.iter().filter_map(|error| error.plugin.as_deref()).any(|plugin| [FIT, BALANCED].contains(&plugin))
}

fn scores_with_fit(spec: &ProfileSpec) -> bool {
    let after = |is_on: bool, choice: &PluginChoice| {
        let is_kept =
            matches!(&choice.disabled, Disabled::Named(names) if names.iter().all(|name| *name != FIT));
        (is_on && is_kept) || choice.enabled.iter().any(|enabled| enabled.name == FIT)
    };
    [&spec.multi_point].into_iter().chain(spec.points.get(&Point::Score)).fold(true, after)
}
