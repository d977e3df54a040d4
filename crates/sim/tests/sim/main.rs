//! Simulations, from manifests to reports.

#![allow(clippy::unwrap_used)]

mod brakes;
mod choices;
mod defaults;
mod devices;
mod driving;
mod extended;
mod failure_modes;
mod fuzz;
mod gangs;
mod limits;
mod live;
mod moves;
mod operators;
mod other_systems;
mod packing;
mod queues;
mod reading;
mod refusals;
mod replay;
mod selectors;
mod snapshots;
mod spelling;
mod streaming;
mod text;
mod trees;
mod victims;
mod volumes;
mod workloads;

use std::sync::Arc;

use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
use bayplan_scheduler::Settings;
use bayplan_sim::{ManifestError, Report, Simulation};

fn registry() -> Registry {
    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    registry
}

fn simulation() -> Simulation {
    Simulation::new(&registry(), Settings::default()).unwrap()
}

/// A simulation under a configuration file.
fn configured(text: &str) -> Simulation {
    let loaded = Config::from_sources(&[Source::new("config", text)], &registry()).unwrap();
    Simulation::new(&registry(), loaded.config.settings()).unwrap()
}

fn finish(mut simulation: Simulation, bytes: impl AsRef<[u8]>) -> Result<Report, ManifestError> {
    simulation.read("in.yaml", bytes.as_ref())?;
    simulation.run()
}

fn run(documents: &[&str]) -> Report {
    finish(simulation(), documents.join("\n---\n")).unwrap()
}

/// Such as `web@a db@-`, where `-` stands for waiting.
fn places(report: &Report) -> String {
    let places = report.pods.iter().map(|pod| format!("{}@{}", pod.name, pod.node.as_deref().unwrap_or("-")));
    places.collect::<Vec<_>>().join(" ")
}

/// Why the pod called `name` waits.
fn why<'a>(report: &'a Report, name: &str) -> &'a str {
    report.pods.iter().find(|pod| pod.name == name).unwrap().message.as_deref().unwrap_or("")
}

/// A node with four CPUs, and `spec` as its spec.
fn node(name: &str, spec: &str) -> String {
    format!("{{kind: Node, metadata: {{name: {name}}}, spec: {{{spec}}}, status: {{capacity: {{cpu: 4}}}}}}")
}

/// A pod with the label `app: NAME`, and `spec` added to its spec.
fn pod(name: &str, cpu: &str, spec: &str) -> String {
    format!(
        "{{kind: Pod, metadata: {{name: {name}, labels: {{app: {name}}}}}, \
         spec: {{containers: [{{resources: {{limits: {{cpu: {cpu}}}}}}}], {spec}}}}}"
    )
}
