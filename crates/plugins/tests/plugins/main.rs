//! The built-in plugins, through the framework's public API. Every case runs on both of its paths.
#![allow(clippy::unwrap_used)]

mod affinity;
mod arguments;
mod ceilings;
mod churn;
mod definition;
mod nodes;
mod packed;
mod resources;
mod spread;
mod topics;

use bayplan_framework::model::{LabelSelector, PodAffinityTerm, Requirement};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::testing::Bench;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";

fn alone(plugin: &str) -> Bench {
    with_arguments(plugin, Value::Null)
}

fn with_arguments(plugin: &str, arguments: Value) -> Bench {
    Bench::for_plugin(&bayplan_plugins::registry(), plugin, arguments)
}

/// The default plugins, with GPUs packed.
fn packing_gpus() -> ProfileSpec {
    let packed = json!({"packed": {"resources": ["nvidia.com/gpu", "amd.com/gpu"], "gpuClasses": true}});
    ProfileSpec::new("gpus")
        .with_arguments("NodeResourcesFit", packed.clone())
        .with_arguments("NodeResourcesBalancedAllocation", packed)
}

fn app(name: &str) -> LabelSelector {
    [Requirement::equals("app", name)].into_iter().collect()
}

fn term(name: &str, key: &str) -> PodAffinityTerm {
    PodAffinityTerm::new(app(name), vec!["default".into()], key)
}
