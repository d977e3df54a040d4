//! `nodeorder` and `binpack` as Score plugins.

use bayplan_framework::profile::Enabled;
use serde_json::{Value, json};

use super::plugin::Plugin;
use crate::field::Field;
use crate::profiles::ProfileDraft;
use crate::scoring::NODE_USAGE;

/// The plugins that `nodeorder` runs with no arguments, each with the key of its weight and the default.
const PLAIN: [(&str, &str, u32); 5] = [
    ("TaintToleration", "tainttoleration.weight", 3),
    ("NodeAffinity", "nodeaffinity.weight", 2),
    ("PodTopologySpread", "podtopologyspread.weight", 2),
    ("InterPodAffinity", "podaffinity.weight", 2),
    ("ImageLocality", "imagelocality.weight", 1),
];

/// Each plugin with its arguments. A weight of zero turns one off.
#[derive(Default)]
pub(super) struct Scorers(Vec<(Enabled, Option<Value>)>);

impl Scorers {
    pub(super) fn node_order(&mut self, plugin: &mut Plugin<'_>) {
        let mut scorers: Vec<_> =
            PLAIN.map(|(name, key, default)| (Enabled::new(name, plugin.weight(key, default)), None)).into();

        // The two scores add up to a constant, so only the difference of their weights ranks nodes.
        let (least, most) =
            (plugin.weight("leastrequested.weight", 1), plugin.weight("mostrequested.weight", 0));
        let packing = (most > least).then(|| json!({ "scoringStrategy": { "type": "MostAllocated" } }));
        scorers.push((Enabled::new("NodeResourcesFit", least.abs_diff(most)), packing));

        let balanced =
            Enabled::new("NodeResourcesBalancedAllocation", plugin.weight("balancedresource.weight", 1));
        let resources = ["cpu", "memory", "nvidia.com/gpu"].map(|name| json!({ "name": name }));
        scorers.push((balanced, Some(json!({ "resources": resources }))));

        if plugin.switch("enableNodeOrder") {
            self.0.extend(scorers);
        }
    }

    pub(super) fn binpack(&mut self, plugin: &mut Plugin<'_>) {
        let mut weights =
            vec![("cpu", plugin.weight("binpack.cpu", 1)), ("memory", plugin.weight("binpack.memory", 1))];
        for name in plugin.text("binpack.resources").split(',').map(str::trim) {
            if !name.is_empty() && weights.iter().all(|(listed, _)| *listed != name) {
                weights.push((name, plugin.weight(&format!("binpack.resources.{name}"), 1)));
            }
        }
        let resources: Value =
            weights.iter().map(|(name, weight)| json!({ "name": name, "weight": weight })).collect();
        let arguments = json!({ "prefer": "MostUsed", "withPod": true, "resources": resources });
        let scorer = Enabled::new(NODE_USAGE, plugin.weight("binpack.weight", 1));
        if plugin.switch("enableNodeOrder") {
            self.0.push((scorer, Some(arguments)));
        }
    }

    pub(super) fn finish<'a>(self, field: &Field<'a>) -> ProfileDraft<'a> {
        let mut scoring = ProfileDraft::scoring(field);
        for (plugin, arguments) in self.0.into_iter().filter(|(plugin, _)| plugin.weight > 0) {
            scoring.score_with(plugin, arguments);
        }
        scoring
    }
}
