//! What a YuniKorn queue file means.

use bayplan_framework::profile::Point;
use bayplan_objects::QueueSettings;

use crate::{assert_converts, assert_errors, assert_warnings, config, plugins_at};

/// A file with one queue, `a`, whose other `keys` start on line 2.
fn with_queue(keys: &str) -> String {
    format!("partitions: [{{queues: [{{name: root, submitacl: '*', queues: [{{name: a,\n  {keys}}}]}}]}}]")
}

fn queue(keys: &str) -> QueueSettings {
    config(with_queue(keys)).partitions[0].queues[&"a".parse().unwrap()].clone()
}

const A: &str = "partitions[0].queues[0].queues[0]";

#[test]
fn every_setting_is_restated_in_native_ones() {
    let file = include_str!("queues.yaml");
    assert_warnings(file, &[]);
    assert_converts(
        file,
        r#"
bare-labels = true

[preemption]
reclaim = false
priority = false
priority-shields = true
required-node = true
foreign-victims = false

[[placement]]
rule = "provided"
filter = { deny = true, users = ["ada", "bo"], groups = { matching = "^guest-" } }

[[placement]]
rule = "tag"
value = "namespace"
create = true
parent.rule = "fixed"
parent.value = "root.teams"

[[placement]]
rule = "fixed"
value = "root.default"

[queues.root]
submit = {}
preemption-delay = "30s"

[[queues.root.limits]]
users = ["*"]
max-applications = 50

[queues.root.template]
reclaimable = true
preemption-delay = "30s"

[queues.010]
order = "fifo"
priority-first = false
priority-offset = -5
priority-fence = true
submit = { users = ["*"] }
reclaimable = false
quota-preemption-delay = "1h30m"
properties.cost-centre = "1.10"

[queues."010.no"]
reclaimable = true
preemption-fence = true
preemption-delay = "5s"

[[queues."010.no".limits]]
description = "interns"
groups = ["interns", "*"]
max = { cpu = 2 }

[queues.teams]
parent = true
guaranteed = { cpu = "1500m", memory = "2Gi" }
max = { cpu = 10, "nvidia.com/gpu" = 0 }
submit = { users = ["ada", "bo"], groups = ["admins", "staff"] }

[queues.teams.template]
max = { memory = "1G" }
max-applications = 3
order = "fair"
reclaimable = true
preemption-delay = "30s"

[reservations]
after = "2s"

[gangs]
from-owners = false

[scoring]
plugins = ["NodeUsage"]

[scoring.arguments.NodeUsage]
prefer = "MostUsed"
resources = [{ name = "cpu", weight = 2.5 }, { name = "nvidia.com/gpu", weight = 4 }]
"#,
    );
}

#[test]
fn a_root_is_inserted_and_the_implied_rules_are_written_out() {
    let file = "partitions: [{queues: [{name: a, submitacl: ada}, {name: root}]}]";
    let native = r#"
        preemption = { priority = false, priority-shields = true, required-node = true, foreign-victims = false }
        reservations.after = "2s"
        gangs.from-owners = false
        bare-labels = true
        placement = [{ rule = "provided" }, { rule = "fixed", value = "root.default" }]
        scoring = { plugins = ["NodeUsage"], arguments.NodeUsage.prefer = "LeastUsed" }
        queues.root = { submit = {}, preemption-delay = "30s" }
        queues.a.submit.users = ["ada"]
        queues."root.root" = {}"#;
    assert_eq!(config(file), config(native));
    assert_eq!(plugins_at(&config(file), Point::Score), [("NodeUsage", 1)]);
}

#[test]
fn quantities_have_yunikorns_units_and_grammar() {
    let max = |map: &str| queue(&format!("resources: {{max: {map}}}")).max.to_string();
    assert_eq!(max("{vcore: 010, memory: 3 Mi, pods: 1k}"), "cpu=10, memory=3Mi, pods=1000");
    assert_eq!(max("{vcore: 0, cpu: 4}"), "cpu=0");
    for nothing in ["{vcore: 0}", "{cpu: 4}", "{}", ""] {
        assert_eq!(max(nothing), "no limit");
    }
    for bad in [
        "vcore: 1.5",
        "vcore: -1",
        "vcore: 1e3",
        "vcore: 10P",
        "memory: 5m",
        "memory: 1K",
        "memory: 8Ei",
        "memory: ",
    ] {
        let key = bad.split(':').next().unwrap();
        let file = with_queue(&format!("childtemplate: {{resources: {{max: {{{bad}}}}}}}"));
        assert_errors(file, &[&format!("f:2: {A}.childtemplate.resources.max.{key}: expected a")]);
    }
}

#[test]
fn a_bad_property_stands_for_the_default_and_not_for_the_parents_value() {
    let bad = "properties: {application.sort.policy: Fair, application.sort.priority: 1, preemption.delay: 0s, \
               preemption.policy: off, priority.offset: 3000000000, priority.policy: wall}";
    let defaults = "properties: {application.sort.policy: fifo, application.sort.priority: enabled, \
                    preemption.delay: 30s, preemption.policy: default}";
    assert_eq!(queue(bad), queue(defaults));
    let warnings = crate::warnings(&with_queue(bad));
    assert!(
        warnings.len() == 6 && warnings.iter().all(|warning| warning.contains("; it counts as ")),
        "{warnings:#?}"
    );
}

#[test]
fn what_has_no_effect_says_so() {
    for (keys, warning) in [
        ("resources: {max: {cpu: 4}}", "resources.max.cpu: this has no effect, as in YuniKorn"),
        ("resources: {max: {vcore: 0}}", "resources.max: this limits nothing"),
        ("childtemplate: {maxapplications: 1}", "childtemplate: this has no effect on a leaf"),
        ("submitacl: ' system:masters'", r#"submitacl: "system:masters" admits nobody"#),
        ("adminacl: 'ada,*'", r#"adminacl: "*" admits nobody"#),
        (
            "properties: {quota.preemption.delay: 1m}",
            r#"properties."quota.preemption.delay": this takes effect only"#,
        ),
        (
            "properties: {priority.ofset: 1}",
            r#"properties."priority.ofset": this has no effect; did you mean priority.offset?"#,
        ),
    ] {
        assert_warnings(&with_queue(keys), &[&format!("f:2: {A}.{warning}")]);
    }
    assert_eq!(queue("adminacl: 'ada,* system:masters'"), queue("submitacl: ada"));
    assert_eq!(queue("properties: {quota.preemption.delay: 1m}"), QueueSettings::default());
    assert_warnings(
        "partitions:\n- name: gpu\n  queues: []\n  nodesortpolicy: {type: fair}\n  usergroupresolver: {type: ldap}",
        &[
            "f:1: no partition is called default",
            "f:2: partitions[0]: this partition has no node-selector",
            "f:3: partitions[0].queues: no queue has a submitacl or adminacl",
            "f:4: partitions[0].nodesortpolicy: this has no effect",
            "f:5: partitions[0].usergroupresolver.type: this has no effect",
        ],
    );
}

#[test]
fn yunikorns_accidents_are_not_reproduced() {
    let rules = |rules: &str| {
        config(format!("partitions: [{{queues: [], placementrules: [{rules}]}}]")).partitions[0]
            .placement
            .clone()
    };
    assert_eq!(rules("{name: user, filter: {type: Deny}}"), rules("{name: user, filter: {type: deny}}"));
    assert_eq!(rules("{name: user, parent: {name: fixed, value: root}}"), rules("{name: user}"));
    assert!(rules("{name: fixed, value: rooted, parent: {name: user}}")[0].parent.is_some());
}
