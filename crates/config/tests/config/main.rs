//! Configuration files, as their authors meet them.

#![allow(clippy::unwrap_used)]

mod batch;
mod bookings;
mod brakes;
mod client;
mod files;
mod flavors;
mod kube_scheduler;
mod limits;
mod manual;
mod native;
mod packing;
mod queues;
mod reloads;
mod round_trip;
mod victims;
mod volcano;
mod yunikorn;
mod yunikorn_config_map;
mod yunikorn_rules;

use bayplan_config::{Config, ConfigError, Loaded, Source};
use bayplan_framework::engine::Engine;
use bayplan_framework::plugin::{Assignment, Bind, BindError, Bound, Extensions, Plugin};
use bayplan_framework::profile::{Point, Registry};

const HEADER: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

#[derive(Default)]
struct DefaultBinder;

impl Plugin for DefaultBinder {
    const NAME: &'static str = "DefaultBinder";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.bind();
    }
}

impl Bind for DefaultBinder {
    async fn bind(&self, _: &Assignment, (): &()) -> Result<Bound, BindError> {
        Ok(Bound::Yes)
    }
}

/// A plugin that takes any arguments.
struct Opaque;

impl Plugin for Opaque {
    const NAME: &'static str = "Opaque";
    type State = ();

    fn register(&self, _: &mut Extensions<Self>) {}
}

fn registry() -> Registry {
    let mut registry = bayplan_plugins::registry();
    registry.register::<DefaultBinder>().enable_by_default::<DefaultBinder>(0);
    registry.register_with(|_: serde_json::Value, _| Ok(Opaque));
    registry
}

/// Reads a file named `f`.
fn read(bytes: impl Into<Vec<u8>>) -> Result<Loaded, ConfigError> {
    Config::from_sources(&[Source::new("f", bytes)], &registry())
}

#[track_caller]
fn config(bytes: impl Into<Vec<u8>>) -> Config {
    read(bytes).unwrap_or_else(|error| panic!("{error}")).config
}

fn warnings(text: &str) -> Vec<String> {
    read(text).unwrap().warnings.iter().map(ToString::to_string).collect()
}

/// Each of `expected` is the start of one warning, and there are no others.
#[track_caller]
fn assert_warnings(text: &str, expected: &[&str]) {
    let warnings = warnings(text);
    let is_as_expected = warnings.iter().zip(expected).all(|(warning, start)| warning.starts_with(start));
    assert!(is_as_expected && warnings.len() == expected.len(), "\n{}", warnings.join("\n"));
}

/// `imported` converts to `native`, as it is written, and that loads to the same.
#[track_caller]
fn assert_converts(imported: &str, native: &str) {
    let imported = config(imported);
    let converted = imported.to_toml();
    assert!(converted == native.trim_start(), "\n{converted}");
    assert_eq!(config(native), imported);
}

/// Each of `expected` is the start of one error, and there are no others.
#[track_caller]
fn assert_errors(bytes: impl Into<Vec<u8>>, expected: &[&str]) {
    let error = read(bytes).unwrap_err();
    let is_as_expected = error
        .diagnostics()
        .iter()
        .zip(expected)
        .all(|(diagnostic, start)| diagnostic.to_string().starts_with(start));
    assert!(is_as_expected && error.diagnostics().len() == expected.len(), "\n{error}");
}

/// A kube-scheduler file whose `body` starts on line 3.
fn imported(body: &str) -> String {
    format!("{HEADER}{}", body.trim_start_matches('\n'))
}

/// What the first profile runs at `point`.
fn plugins_at(config: &Config, point: Point) -> Vec<(&'static str, u32)> {
    let settings = config.settings();
    let (engine, _) = Engine::new(&registry(), &settings.profiles, settings.engine).unwrap();
    engine.profiles()[0].plugins_at(point).collect()
}
