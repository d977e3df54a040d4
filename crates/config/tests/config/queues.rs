//! Partitions, queues and placement rules in native TOML.

use std::time::Duration;

use bayplan_config::{Config, Source};
use bayplan_resources::Limit;
use bayplan_scheduler::DeclaredShares;

use crate::{assert_errors, assert_warnings, config, registry};

#[test]
fn queues_and_partitions_reach_the_loop() {
    let settings = config(
        r#"declared-shares = "deserved"
        fairness.half-life = "24h"
        [partitions.serving]
        node-selector = ["nodeRole:serving", "pool=edge"]
        [partitions.serving.queues.web]
        [partitions.batch]
        [queues.Research]
        weight = 0
        guaranteed = { "nvidia.com/gpu" = 8, cpu = 0.5 }
        max = { cpu = 200, memory = "1Ti", "example.com/fpga" = 0 }
        namespaces = ["vision", "speech"]
        [queues."root.research.vision"]
        reclaimable = false
        [queues.root]"#,
    )
    .settings();
    assert_eq!(settings.declared_shares, DeclaredShares::Deserved);
    assert_eq!(settings.fairness_half_life, Some(Duration::from_hours(24)));
    let paths =
        |at: usize| settings.partitions[at].queues.keys().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(
        settings.partitions.iter().map(|partition| &*partition.name).collect::<Vec<_>>(),
        ["default", "serving", "batch"]
    );
    assert_eq!([paths(0), paths(1)], [&["root", "root.research", "root.research.vision"][..], &["root.web"]]);
    assert_eq!(settings.partitions[1].node_selector[1].to_string(), "pool:edge");

    let [_, research, vision] = settings.partitions[0].queues.values().collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert_eq!(research.weight, Some(0));
    assert_eq!(research.guaranteed, "cpu=500m, nvidia.com/gpu=8".parse().unwrap());
    assert_eq!(research.max, "cpu=200, memory=1Ti, example.com/fpga=0".parse().unwrap());
    assert_eq!((&vision.max, vision.reclaimable), (&Limit::NONE, Some(false)));
}

#[test]
fn the_top_level_is_the_partition_default() {
    assert_eq!(
        config("default-queue = 'a'\npreemption.reclaim = false\n[queues.a]\n[[placement]]\nrule = 'user'"),
        config(
            "[partitions.default]\ndefault-queue = 'a'\npreemption.reclaim = false\nqueues.a = {}\nplacement = [{ rule = 'user' }]"
        ),
    );
}

#[test]
fn files_add_queues_to_each_other_but_do_not_repeat_them() {
    let load = |second: &str| {
        let first = Source::new("a", "[queues.x]\n[partitions.edge]\nnode-selector = ['a:b']");
        Config::from_sources(&[first, Source::new("b", second)], &registry())
    };
    assert_eq!(load("[queues.y]").unwrap().config.partitions[0].queues.len(), 2);
    assert_eq!(
        load("[queues.'ROOT.X']\n[partitions.Edge]").unwrap_err().to_string(),
        "b:1: queues.\"ROOT.X\": the queue root.x is already given at a:1; merge the two\n\
         b:2: partitions.Edge: the partition \"Edge\" is already given at a:2; merge the two"
    );
}

#[test]
fn mistakes_in_queues_are_reported_in_place() {
    assert_errors(
        r#"[queues.a]
        maximum = { cpu = 3 }
        max = { cpu = 4, memory = "1GB", pods = -1 }
        guaranteed = { cpu = 5 }
        order = "fiffo"
        namespaces = ["Team A"]
        template.queues.b = {}
        limits = [{ users = ["ada"] }, { max-applications = 1 }, { users = ["ada"], max-applications = 1 }]
        [queues.a.b]
        [queues."a.c.d"]
        guaranteed = { cpu = 4.5 }
        [queues."a..b"]"#,
        &[
            "f:2: queues.a.maximum: unknown key; did you mean max?",
            r#"f:3: queues.a.max.memory: "1GB" is not a quantity"#,
            "f:3: queues.a.max.pods: pods is -1, but must be zero or more",
            "f:4: queues.a.guaranteed: this is more than the max of root.a (cpu: 5 against 4)",
            "f:5: queues.a.order: unknown value; did you mean fifo?",
            "f:6: queues.a.namespaces[0]: expected the name of a namespace",
            "f:7: queues.a.template.queues: a template describes one leaf",
            "f:8: queues.a.limits[0]: this limits nothing",
            "f:8: queues.a.limits[1]: this applies to nobody",
            "f:8: queues.a.limits[2]: user ada already has a limit",
            r#"f:9: queues.a.b: unknown key; if it is a queue, put its whole path in quotes: queues."a.b""#,
            r#"f:11: queues."a.c.d".guaranteed: this is more than the max of root.a (cpu: 4500m against 4)"#,
            r#"f:12: queues."a..b": queue "a..b" has an empty name"#,
        ],
    );
}

#[test]
fn mistakes_in_partitions_and_rules_are_reported_in_place() {
    assert_errors(
        r#"node-selector = ["a:b"]
        default-queue = "root"
        placement = [
            { rule = "tags", value = "namespace" },
            { rule = "fixed" },
            { rule = "fixed", value = "root.a", parent.rule = "user" },
            { rule = "user", value = "a", filter.users.matching = "(" },
        ]
        partitions.edge.node-selector = ["edge"]
        [partitions."my pool"]"#,
        &[
            "f:1: node-selector: the partition default takes the nodes that no other does",
            "f:2: default-queue: name a queue below root",
            "f:4: placement[0].rule: unknown value; did you mean tag?",
            "f:5: placement[1]: value is missing",
            "f:6: placement[2].value: a full path cannot have a parent rule",
            r#"f:7: placement[3].filter.users.matching: "(" is not a regular expression"#,
            "f:7: placement[3].value: unknown key",
            r#"f:9: partitions.edge.node-selector[0]: "edge" is not a node label"#,
            r#"f:10: partitions."my pool": pods name a partition in a label"#,
        ],
    );
}

#[test]
fn rules_nest_no_deeper_than_queues() {
    let chain = |length| {
        (0..length).fold("[[placement]]\n".to_owned(), |text, depth| {
            text + &"parent.".repeat(depth) + "rule = 'user'\n"
        })
    };
    assert_warnings(&chain(16), &[]);
    assert_errors(
        chain(17),
        &[&format!("f:18: placement[0]{}: rules are nested too deeply", ".parent".repeat(16))],
    );
}

#[test]
fn what_is_harmless_but_hardly_meant_gets_a_warning() {
    assert_warnings(
        r#"[queues.a]
        max = { cpu = 4, memory = "100m", vcore = 1 }
        template.guaranteed.cpu = 5
        [queues."a.b"]
        max.cpu = 8
        template.weight = 1
        [partitions.edge]"#,
        &[
            "f:1: queues.a: its template guarantees more than a max allows (cpu: 5 against 4)",
            "f:2: queues.a.max.memory: 100m is rounded up to 1",
            "f:2: queues.a.max.vcore: no pod can request this resource; did you mean cpu?",
            r#"f:4: queues."a.b": its template has no effect, since it is a leaf"#,
            r#"f:5: queues."a.b".max: this is more than the max of root.a (cpu: 8 against 4)"#,
            "f:7: partitions.edge: this partition has no node-selector",
        ],
    );
}
