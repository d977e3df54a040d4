//! Volcano's scheduler file.

use bayplan_framework::profile::Point;
use bayplan_scheduler::DeclaredShares;
use serde_json::json;

use crate::{assert_converts, assert_errors, assert_warnings, config, plugins_at};

pub(crate) const TUNED: &str = r#"actions: "enqueue, allocate, gangpreempt, gangreclaim, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
    enableJobReady: true
  - name: pdb
- plugins:
  - name: drf
    enablePreemptable: false
  - name: capacity
    enableHierarchy: true
  - name: nodeorder
    arguments:
      mostrequested.weight: 4
      podaffinity.weight: 0
      podtopologyspread.weight: "0"
      balancedresource.weight: 0
  - name: binpack
    arguments:
      binpack.weight: 10
      binpack.cpu: 5
      binpack.resources: nvidia.com/gpu, example.com/fpga
      binpack.resources.nvidia.com/gpu: 200
"#;

#[test]
fn actions_and_plugins_are_restated_in_native_settings() {
    assert_warnings(TUNED, &[]);
    assert_converts(
        TUNED,
        r#"
declared-shares = "deserved"
default-queue = "default"

[preemption]
priority-heeds-budgets = true
foreign-victims = false
priority-crosses-queues = false
spared-namespaces = ["kube-system"]

[queues.root]
order = "fair"

[gangs]
from-owners = false

[scoring]
plugins = [
    { name = "TaintToleration", weight = 3 },
    { name = "NodeAffinity", weight = 2 },
    { name = "ImageLocality", weight = 1 },
    { name = "NodeResourcesFit", weight = 3 },
    { name = "NodeUsage", weight = 10 },
]

[scoring.arguments.NodeResourcesFit]
scoringStrategy.type = "MostAllocated"

[scoring.arguments.NodeUsage]
prefer = "MostUsed"
resources = [
    { name = "cpu", weight = 5 },
    { name = "memory", weight = 1 },
    { name = "nvidia.com/gpu", weight = 200 },
    { name = "example.com/fpga", weight = 1 },
]
withPod = true
"#,
    );
    let data = json!({"volcano-scheduler.conf": TUNED});
    assert_eq!(config(json!({"kind": "ConfigMap", "data": data}).to_string()), config(TUNED));
}

#[test]
fn what_is_not_listed_or_is_switched_off_is_off() {
    let config = config(
        "actions: allocate\ntiers: [{plugins: [{name: proportion}, {name: drf, enableJobOrder: false}, \
         {name: nodeorder, enableNodeOrder: false}, {name: binpack, arguments: {binpack.weight: 0}}]}]",
    );
    let (partition, preemption) = (&config.partitions[0], &config.partitions[0].preemption);
    assert!(!preemption.reclaim && !preemption.priority && !preemption.reclaim_heeds_budgets);
    assert!(partition.queues.is_empty() && partition.placement.is_empty());
    assert_eq!(config.declared_shares, Some(DeclaredShares::Weight));
    assert_eq!(plugins_at(&config, Point::Score), []);
}

#[test]
fn each_action_plugin_and_argument_with_no_equivalent_gets_one_warning() {
    assert_warnings(
        "actions: shuffle, relcaim
tiers:
- plugins:
  - {name: overcommit, arguments: {overcommit-factor: 2}}
  - {name: gang, enableJobReady: false}
  - {name: drf, enableHierarchy: true}
  - {name: predicates, arguments: {predicate.GPUSharingEnable: true}}
  - {name: binpack}
  - {name: binpack, arguments: {binpack.cpu: -1}}
  - {name: tdm}
configurations:
- {name: enqueue, arguments: {overcommit-factor: 1.5}}
metrics: {type: prometheus}",
        &[
            "f:1: actions: pods are placed even though allocate is not among the actions",
            "f:1: actions: the action relcaim has no equivalent here, and no effect; did you mean reclaim?",
            "f:1: actions: the action shuffle has no equivalent",
            "f:4: tiers[0].plugins[0]: the plugin overcommit has no effect: only a queue's limits",
            "f:5: tiers[0].plugins[1].enableJobReady: this has no equivalent",
            "f:6: tiers[0].plugins[2].enableHierarchy: this has no equivalent",
            r#"f:7: tiers[0].plugins[3].arguments."predicate.GPUSharingEnable": this has no equivalent"#,
            "f:8: tiers[0].plugins[4]: this has no effect: the plugin is listed again",
            r#"f:9: tiers[0].plugins[5].arguments."binpack.cpu": expected a whole number from 0 to 1000000; it counts as 1"#,
            "f:10: tiers[0].plugins[6]: the plugin tdm has no equivalent",
            "f:12: configurations[0].arguments.overcommit-factor: this has no equivalent",
            "f:13: metrics: this has no effect",
        ],
    );
}

#[test]
fn what_volcano_passes_over_is_a_warning_and_changes_nothing() {
    let odd = "logLevel: 4
actions: enqueue
actions: allocate, allocate
tiers:
-
- plugin: []
- plugins:
  - name: proportion
  - name: capacity
  - {name: gang, argument: {}, disableJobOrder: true, enableNew: [1], enableJobReady: }
  - {enableJobOrder: true}
  - {name: 7}
  -
  - {name: drf, enableJobOrder: n}
  - {name: binpack, arguments: {binpack.cpu: [2], binpack.weight: 0x10, binpack.resources: {a: 1}}}
configurations: [{extra: 1}]";
    assert_warnings(
        odd,
        &[
            "f:1: logLevel: unknown key, which has no effect",
            "f:3: actions: the action allocate is listed again",
            "f:3: actions: this key is given twice, first on line 2, where it has no effect",
            "f:6: tiers[1].plugin: unknown key, which has no effect; did you mean plugins?",
            "f:9: tiers[2].plugins[1]: this has no effect: of proportion and capacity, the first",
            "f:10: tiers[2].plugins[2].argument: unknown key, which has no effect; did you mean arguments?",
            "f:10: tiers[2].plugins[2].disableJobOrder: unknown key, which has no effect",
            "f:10: tiers[2].plugins[2].enableNew: this has no equivalent",
            "f:11: tiers[2].plugins[3]: this has no effect: it has no name",
            "f:12: tiers[2].plugins[4]: the plugin 7 has no equivalent",
            r#"f:15: tiers[2].plugins[7].arguments."binpack.cpu": expected a whole number"#,
            r#"f:15: tiers[2].plugins[7].arguments."binpack.resources": expected text"#,
            "f:16: configurations[0].extra: unknown key, which has no effect",
        ],
    );
    let clean = "actions: allocate\ntiers: [{plugins: [{name: proportion}, {name: gang}, \
                 {name: drf, enableJobOrder: false}, {name: binpack, arguments: {binpack.weight: 16}}]}]";
    assert_eq!(config(odd), config(clean));
}

#[test]
fn what_volcano_refuses_is_refused() {
    assert_errors(
        "actions: [allocate]\ntiers:\n- plugins:\n  - gang\n  - {name: drf, enableJobOrder: 'false'}\n- plugins: 1",
        &[
            "f:1: actions: expected text, found a list",
            "f:4: tiers[0].plugins[0]: expected a table of keys",
            "f:5: tiers[0].plugins[1].enableJobOrder: expected true or false",
            "f:6: tiers[1].plugins: expected a list",
        ],
    );
}
