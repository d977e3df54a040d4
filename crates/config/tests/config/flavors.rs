//! Flavors, reserved room and queues that are not preemptable.

use std::fmt::Write;

use bayplan_config::{Config, Source};
use bayplan_scheduler::Flavor;

use crate::{assert_converts, assert_errors, assert_warnings, config, registry};

/// `queues`, followed by two flavors.
fn with_flavors(queues: &str) -> String {
    format!("{queues}\n[flavors]\nh100.node-selector = ['gpu=H100']\na100.node-selector = ['gpu=A100']")
}

#[test]
fn the_keys_reach_the_loop_with_the_flavors_in_the_order_written() {
    let settings = config(with_flavors(
        "[queues.notebooks]
        reserved.cpu = 4
        preemptable = false
        [partitions.edge.queues.research.flavors.h100]
        guaranteed.cpu = 4
        max = { cpu = 16, memory = 0 }",
    ))
    .settings();
    let flavor = |name: &str, label: &str| Flavor::new(name, vec![label.parse().unwrap()]);
    assert_eq!(settings.flavors, [flavor("h100", "gpu=H100"), flavor("a100", "gpu=A100")]);
    let [notebooks, research] = [0, 1].map(|at| settings.partitions[at].queues.values().next().unwrap());
    assert_eq!((&notebooks.reserved, notebooks.preemptable), (&"cpu=4".parse().unwrap(), Some(false)));
    assert_eq!(research.flavors["h100"].guaranteed, "cpu=4".parse().unwrap());
    assert_eq!(research.flavors["h100"].max, "cpu=16, memory=0".parse().unwrap());
}

#[test]
fn they_are_printed_as_a_person_would_write_them() {
    let native = r#"
[queues.notebooks]
reserved = { "nvidia.com/gpu" = 4 }
preemptable = false

[queues.notebooks.flavors."h100.sxm"]
guaranteed = { cpu = 1 }
max = { "nvidia.com/gpu" = 0 }

[queues.notebooks.template]

[queues.notebooks.template.flavors.a100]

[flavors."h100.sxm"]
node-selector = ["gpu:H100", "gpu:H200"]

[flavors.a100]
node-selector = ["gpu:A100"]
"#;
    assert_converts(native, native);
}

#[test]
fn files_add_flavors_to_each_other_but_do_not_repeat_them() {
    let load = |second: &str| {
        let first = Source::new("a", "queues.x.flavors.early = {}\nflavors.late.node-selector = ['a:b']");
        Config::from_sources(&[first, Source::new("b", second)], &registry())
    };
    let flavors = load("flavors.early.node-selector = ['c:d']").unwrap().config.flavors;
    assert_eq!(flavors.iter().map(|flavor| flavor.name.as_str()).collect::<Vec<_>>(), ["late", "early"]);
    assert_eq!(
        load("flavors.Late.node-selector = ['c:d']").unwrap_err().to_string(),
        "a:1: queues.x.flavors.early: there is no such flavor; define it under [flavors], or remove this\n\
         b:1: flavors.Late: the flavor \"Late\" is already given at a:2; merge the two"
    );
}

#[test]
fn mistakes_in_flavors_are_reported_in_place() {
    assert_errors(
        r#"flavors.h100.node-selector = ["gpu=H100"]
        flavors.fast.node-selector = ["gpu=B200", "gpu:H100", "gpu"]
        flavors.none = {}
        flavors.empty.node-selector = []
        flavors."my gpu".node-selector = ["a=b"]
        flavors.odd = { node-selector = "a=c", max.cpu = 1 }
        [queues.a]
        flavors.H100.max.cpu = 1
        flavors.h100.reserved.cpu = 1
        template.flavors.fsat.max.cpu = 1
        template.reserved.cpu = 1"#,
        &[
            r#"f:2: flavors.fast.node-selector[1]: the flavor "h100" already takes these nodes at f:1"#,
            r#"f:2: flavors.fast.node-selector[2]: "gpu" is not a node label"#,
            "f:3: flavors.none: this flavor would have no nodes",
            "f:4: flavors.empty: this flavor would have no nodes",
            r#"f:5: flavors."my gpu": a flavor's name has up to 63 letters"#,
            "f:6: flavors.odd.max: unknown key",
            "f:6: flavors.odd.node-selector: expected a list",
            "f:8: queues.a.flavors.H100: there is no such flavor; did you mean h100?",
            "f:9: queues.a.flavors.h100.reserved: unknown key",
            "f:10: queues.a.template.flavors.fsat: there is no such flavor; did you mean fast?",
            "f:11: queues.a.template.reserved: a queue that is made on demand does not exist while it is idle",
        ],
    );
}

#[test]
fn the_number_of_flavors_is_bounded() {
    let many = |count: usize| {
        let mut text = format!("queues.a.flavors.f{count} = {{}}\n");
        (1..=count).for_each(|at| writeln!(text, "flavors.f{at}.node-selector = ['a={at}']").unwrap());
        text
    };
    assert_warnings(&many(Flavor::MOST), &[]);
    assert_errors(many(Flavor::MOST + 1), &["f:34: flavors.f33: there may be at most 32 flavors"]);
}

#[test]
fn one_promise_above_a_max_is_one_error() {
    assert_errors(
        with_flavors(
            "[queues]
            a = { max.cpu = 8, flavors.h100.max.cpu = 4 }
            'a.own'.flavors.a100 = { guaranteed.cpu = 2, max.cpu = 1 }
            'a.b.flavor'.flavors.h100.guaranteed.cpu = 5
            'a.b.all'.flavors.a100.guaranteed.cpu = 9
            'a.b.kept'.reserved.cpu = 9
            c = { reserved.cpu = 1, max.cpu = 0 }",
        ),
        &[
            r#"f:3: queues."a.own".flavors.a100.guaranteed: this is more than the max of root.a.own in a100 (cpu: 2 against 1)"#,
            r#"f:4: queues."a.b.flavor".flavors.h100.guaranteed: this is more than the max of root.a in h100 (cpu: 5 against 4)"#,
            r#"f:5: queues."a.b.all".flavors.a100.guaranteed: this is more than the max of root.a (cpu: 9 against 8)"#,
            r#"f:6: queues."a.b.kept".reserved: this is more than the max of root.a (cpu: 9 against 8)"#,
            "f:7: queues.c.reserved: this is more than the max of root.c (cpu: 1 against 0)",
        ],
    );
}

#[test]
fn promises_may_add_up_to_a_max_and_no_further() {
    let tree = |max: u32| {
        with_flavors(&format!(
            "[queues]
            a = {{ max.cpu = {max}, flavors = {{ h100.guaranteed.cpu = 3, a100.guaranteed.cpu = 3 }} }}
            b.flavors.h100.max.cpu = {max}
            c.max.cpu = {max}
            'b.x'.flavors.h100.guaranteed.cpu = 3
            'b.implied.y'.flavors.h100.guaranteed.cpu = 3
            'c.x' = {{ reserved.cpu = 3, flavors.h100.guaranteed.cpu = 2 }}
            'c.y'.flavors.a100.guaranteed.cpu = 3"
        ))
    };
    assert_warnings(&tree(6), &[]);
    assert_errors(
        tree(5),
        &[
            "f:2: queues.a.max: what is reserved or guaranteed in flavors in and below root.a adds up to more (cpu: 6 against 5)",
            "f:3: queues.b.flavors.h100.max: the guarantees in h100 below root.b add up to more (cpu: 6 against 5)",
            "f:4: queues.c.max: what is reserved or guaranteed in flavors in and below root.c adds up to more (cpu: 6 against 5)",
        ],
    );
}

#[test]
fn what_is_raised_or_has_no_effect_gets_a_warning() {
    assert_warnings(
        &with_flavors(
            "[queues]
            a = { guaranteed = { cpu = 0, memory = 1 }, reserved.cpu = 2 }
            b = { guaranteed.cpu = 3, flavors = { h100.guaranteed.cpu = 2, a100.guaranteed.cpu = 2 } }
            c = { guaranteed.cpu = 4, flavors.h100 = { guaranteed.cpu = 1, max.cpu = 4 } }
            'c.x'.flavors.h100 = { guaranteed.cpu = 2, max.cpu = 5 }
            'c.y'.guaranteed.cpu = 3
            d = { parent = true, max.cpu = 1, template.flavors.h100 = { guaranteed.cpu = 2, max.cpu = 1 } }
            unwritten = { guaranteed.memory = 1, reserved.cpu = 2 }",
        ),
        &[
            "f:2: queues.a.guaranteed: what is reserved is more (cpu: 2 against 0), so this is raised",
            "f:3: queues.b.guaranteed: the guarantees in its flavors add up to more (cpu: 4 against 3), so this is raised",
            "f:4: queues.c.flavors.h100.guaranteed: the guarantees in h100 below root.c add up to more (cpu: 2 against 1)",
            "f:4: queues.c.guaranteed: with what is reserved or guaranteed in flavors, the guarantees below root.c add up to more than its own (cpu: 5 against 4)",
            r#"f:5: queues."c.x".flavors.h100.max: this is more than the max of root.c in h100 (cpu: 5 against 4), which still applies"#,
            "f:7: queues.d: its template guarantees more than a max allows (cpu: 2 against 1)",
            "f:7: queues.d.template.flavors.h100.guaranteed: this is more than its max (cpu: 2 against 1)",
        ],
    );
}

#[test]
fn reserved_room_at_the_root_and_trimming_of_protected_pods_get_a_warning() {
    assert_warnings(
        &with_flavors(
            "[queues]
            root.reserved.cpu = 1
            a.preemptable = false
            'a.x'.quota-preemption-delay = '1m'
            b = { preemptable = false, quota-preemption-delay = '1m' }
            'b.x'.preemptable = true",
        ),
        &[
            "f:2: queues.root.reserved: this has no effect, since root has no other queue to lend to",
            r#"f:4: queues."a.x".quota-preemption-delay: this has no effect, since the queue's pods are not preemptable"#,
        ],
    );
}

#[test]
fn a_reload_lists_a_flavors_limit_that_is_gone() {
    let [before, after] = ["max.cpu", "guaranteed.cpu"]
        .map(|key| config(with_flavors(&format!("queues.a.flavors.h100.{key} = 2"))));
    assert_eq!(after.limits_removed_since(&before), ["root.a, in the flavor h100: max of 2 cpu"]);
}
