//! Whose pods may be evicted, in native files and in those of other systems.

use std::time::Duration;

use bayplan_config::{Config, Source};
use bayplan_scheduler::EndedGangs::{self, Any, SinglePods};
use bayplan_scheduler::PreemptionSettings;

use crate::{assert_converts, assert_errors, assert_warnings, config, registry, warnings};

const YUNIKORN: &str = "partitions: [{name: default, queues: [{name: root}]}]";

/// Each of `tiers` lists its plugins.
fn volcano(actions: &str, tiers: &[&str]) -> String {
    let tiers: Vec<_> = tiers.iter().map(|plugins| format!("{{plugins: [{plugins}]}}")).collect();
    format!("actions: allocate, {actions}\ntiers: [{}]", tiers.join(", "))
}

/// The settings of each partition.
fn beside(imported: &str, native: &str) -> Vec<PreemptionSettings> {
    let mut sources = [Source::new("imported", imported), Source::new("native", native)];
    let both = Config::from_sources(&sources, &registry()).unwrap().config;
    sources.reverse();
    assert_eq!(Config::from_sources(&sources, &registry()).unwrap().config, both);
    assert_eq!(config(both.to_toml()), both);
    both.partitions.into_iter().map(|partition| partition.preemption).collect()
}

#[test]
fn each_key_reaches_the_loop_and_is_printed_back() {
    let text = r#"
[preemption]
foreign-victims = false
spared-namespaces = ["kube-system", "ingress"]
reclaim-ends-gangs = "single-pods"
priority-ends-gangs = "none"

[gangs]
controller-wait = "0s"
priority-classes = false
"#;
    assert_converts(text, text);
    let settings = config(text).settings();
    let preemption = &settings.partitions[0].preemption;
    assert!(!preemption.foreign_victims && preemption.spared_namespaces == ["kube-system", "ingress"]);
    assert_eq!(
        (preemption.reclaim_ends_gangs, preemption.priority_ends_gangs),
        (SinglePods, EndedGangs::None)
    );
    assert_eq!((settings.gangs.controller_wait, settings.gangs.priority_classes), (Duration::ZERO, false));
}

#[test]
fn a_bad_value_is_named() {
    assert_errors(
        "[preemption]\nspared-namespaces = ['kube-*']\nreclaim-ends-gangs = 'all'",
        &[
            "f:2: preemption.spared-namespaces[0]: expected the name of a namespace",
            "f:3: preemption.reclaim-ends-gangs: unknown value",
        ],
    );
}

#[test]
fn volcanos_actions_and_tiers_say_which_gangs_may_be_ended() {
    use EndedGangs::None;
    let (gang, priority, proportion) = ("{name: gang}", "{name: priority}", "{name: proportion}");
    for (tiers, expected) in [
        (&["{name: priority}, {name: gang}, {name: proportion}"][..], (None, None)),
        (&[gang, "{name: predicates}"], (None, None)),
        (&[gang, proportion], (SinglePods, None)),
        (&[gang, "{name: drf}"], (None, SinglePods)),
        (&[gang, "{name: drf, enablePreemptable: false, enableHierarchy: true}"], (SinglePods, None)),
        (&[gang, "{name: extender, arguments: {extender.preemptableVerb: v}}"], (None, SinglePods)),
        // An earlier tier that offers victims is not overruled.
        (&[priority, gang], (None, SinglePods)),
        (&["{name: conformance}, {name: gang, enablePreemptable: false}"], (None, SinglePods)),
        (&["{name: conformance}, {name: gang, enableReclaimable: n}"], (SinglePods, None)),
        (&[priority, proportion], (SinglePods, SinglePods)),
    ] {
        let ended = |actions| {
            let preemption = config(volcano(actions, tiers)).partitions.remove(0).preemption;
            assert!(!preemption.foreign_victims && preemption.spared_namespaces == ["kube-system"]);
            (preemption.reclaim_ends_gangs, preemption.priority_ends_gangs)
        };
        assert_eq!(ended("reclaim, preempt"), expected, "{tiers:?}");
        assert_eq!(ended("gangreclaim, preempt"), (Any, expected.1), "{tiers:?}");
        assert_eq!(ended("reclaim, preempt, gangpreempt"), (expected.0, Any), "{tiers:?}");
    }
}

#[test]
fn a_listed_action_by_which_volcano_would_break_a_gang_gets_a_warning() {
    let tiers = ["{name: priority}, {name: gang, enablePreemptable: false}", "{name: proportion}"];
    assert_warnings(&volcano("backfill", &tiers), &[]);
    assert_warnings(&volcano("reclaim, gangreclaim, gangpreempt", &tiers), &[]);
    assert_warnings(&volcano("reclaim, preempt", &["{name: gang}, {name: drf}"]), &[]);
    for action in ["reclaim", "preempt"] {
        let [warning] = &warnings(&volcano(action, &tiers))[..] else { panic!("{action}") };
        assert!(warning.contains(&format!("Volcano's {action} would take single members")), "{warning}");
        assert!(warning.contains(&format!("add the action gang{action}")), "{warning}");
    }
}

#[test]
fn a_partition_that_a_native_file_adds_spares_whom_the_import_does() {
    let added = "[partitions.edge]\nnode-selector = ['pool=edge']";
    for imported in [YUNIKORN, &volcano("preempt", &["{name: gang}", "{name: proportion}"])] {
        let rules = beside(imported, added).into_iter().map(|preemption| {
            assert!(!preemption.foreign_victims);
            (preemption.spared_namespaces, preemption.reclaim_ends_gangs, preemption.priority_ends_gangs)
        });
        let rules: Vec<_> = rules.collect();
        assert_eq!(rules[0], rules[1]);
    }
}

#[test]
fn a_native_file_may_say_otherwise_for_one_partition() {
    let native = "[preemption]\nforeign-victims = true\nspared-namespaces = []\npriority-ends-gangs = 'any'\n\
                  [partitions.edge]\nnode-selector = ['pool=edge']";
    let [default, edge] = &beside(&volcano("preempt", &["{name: gang}"]), native)[..] else { panic!() };
    assert!(default.foreign_victims && default.spared_namespaces.is_empty());
    assert_eq!((default.reclaim_ends_gangs, default.priority_ends_gangs), (EndedGangs::None, Any));
    assert!(!edge.foreign_victims && edge.priority_ends_gangs == EndedGangs::None);
}
