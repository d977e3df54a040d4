//! Which profiles pack GPUs.

use bayplan_config::{Config, Source};
use bayplan_framework::plugin::{Extensions, Plugin};
use bayplan_framework::testing::{Bench, node, pod};
use bayplan_scheduler::Scheduler;

use crate::{HEADER, assert_errors, assert_warnings, config, registry};

/// Whether, under these files and under their conversion, a pod that takes `resource` joins another that does.
fn packs(files: &[&str], profile: &str, resource: &str) -> bool {
    let sources: Vec<_> = files.iter().map(|text| Source::new("f", *text)).collect();
    let loaded = Config::from_sources(&sources, &registry()).unwrap().config;
    assert_eq!(config(loaded.to_toml()), loaded);
    let mut bench = Bench::for_profile(&registry(), &loaded.profile(profile));
    for name in ["unused", "used"] {
        bench.node(node(name, &format!("cpu=96, memory=1Ti, {resource}=8")));
    }
    let size = format!("cpu=40, memory=16Gi, {resource}=1");
    bench.place(pod("first", &size), "used");
    bench.choose(&pod("second", &size).build()).unwrap() == "used"
}

fn packs_gpus(files: &[&str], profile: &str) -> bool {
    packs(files, profile, "nvidia.com/gpu")
}

#[test]
fn every_profile_but_kube_schedulers_packs_by_default() {
    for resource in ["nvidia.com/gpu", "amd.com/gpu", "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"] {
        assert!(packs(&[], "bayplan", resource), "{resource}");
    }
    assert!(!packs(&[], "bayplan", "example.com/fpga"));
    assert!(packs_gpus(
        &["profiles.batch.arguments.NodeResourcesFit.ignoredResources = ['a.io/b']"],
        "batch"
    ));
    assert!(!packs_gpus(&[], "default-scheduler"));
    assert_eq!(Config::default().settings().profiles, [Config::default().profile("bayplan")]);
}

#[test]
fn one_key_turns_it_off_or_on() {
    assert!(!packs_gpus(&["pack-gpus = false"], "bayplan"));
    assert!(packs_gpus(&["pack-gpus = true"], "default-scheduler"));
    assert!(packs_gpus(&[HEADER, "pack-gpus = true"], "default-scheduler"));
}

#[test]
fn an_imported_file_keeps_its_systems_scores() {
    for file in [
        HEADER,
        "partitions: [{queues: [{name: root}]}]",
        "partitions: [{name: other, queues: [{name: root}]}]",
        "actions: allocate\ntiers: [{plugins: [{name: nodeorder}]}]",
    ] {
        assert!(!packs_gpus(&[file], "bayplan"), "{file}");
    }
}

#[test]
fn scores_that_a_file_chooses_stand() {
    let scoring = "scoring.plugins = ['NodeResourcesFit']";
    for file in [
        scoring,
        "profiles.a.arguments.NodeResourcesFit.scoringStrategy.type = 'LeastAllocated'",
        "profiles.a.arguments.NodeResourcesFit.packed = {}",
        "profiles.a.score.disable = ['NodeResourcesFit']",
    ] {
        assert!(!packs_gpus(&[file], "a"), "{file}");
    }
    assert_warnings(
        &format!("{scoring}\npack-gpus = true"),
        &["f:2: pack-gpus: this has no effect, since the scores are chosen at f:1"],
    );
}

#[test]
fn a_profile_may_name_what_it_packs() {
    let file = |resource| format!("profiles.a.arguments.NodeResourcesFit.packed.resources = ['{resource}']");
    assert!(packs(&[&file("example.com/fpga")], "a", "example.com/fpga"));
    assert!(!packs_gpus(&[&file("example.com/fpga")], "a"));
    assert_errors(file("cpu"), &["f:1: profiles.a.arguments.NodeResourcesFit.packed.resources[0]: "]);
}

#[test]
fn a_program_that_replaces_the_plugin_still_starts() {
    #[derive(Default)]
    struct OwnFit;

    impl Plugin for OwnFit {
        const NAME: &'static str = "NodeResourcesFit";
        type State = ();

        fn register(&self, _: &mut Extensions<Self>) {}
    }

    let mut registry = registry();
    registry.register::<OwnFit>();
    let settings = Config::from_sources(&[], &registry).unwrap().config.settings();
    assert!(Scheduler::new(&registry, settings).is_ok());
    let refusal = Config::from_sources(&[Source::new("f", "pack-gpus = true")], &registry).unwrap_err();
    assert!(refusal.to_string().starts_with("f:1: pack-gpus: this needs the built-in plugins"));
}
