//! The nodes that a new shape passes over could not have won.

use bayplan_framework::engine::Path;
use bayplan_framework::model::{Image, Requests, Taint, TaintEffect};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::testing::{Bench, Generator, NodeBuilder, PodBuilder, node, pod};
use serde_json::json;

use crate::ZONE;

/// Similar nodes with neighbouring ids give tight ceilings. A few lack memory, or have numbers too large for the
/// columns.
fn member(random: &mut Generator, number: usize, size: &str) -> NodeBuilder {
    let size = if random.one_in(400) { random.pick(&["cpu=3", "cpu=4, memory=100Ti"]) } else { size };
    let builder = node(&format!("n{number}"), size).label(ZONE, &format!("z{}", number % 3));
    match random.below(60) {
        0 => builder.taint(Taint::new("k", "", TaintEffect::NoSchedule)),
        _ if (200..400).contains(&number) => {
            builder.edit(|node| node.images.push(Image::new("app".into(), 200 << 20)))
        }
        _ => builder,
    }
}

fn unique(random: &mut Generator, step: i32) -> PodBuilder {
    let size = format!("cpu={}m, memory={}Mi", 37 * random.below(60), 211 * random.below(30));
    let builder = pod(&format!("p{step}"), &size).priority(step);
    match random.below(12) {
        0 | 1 => builder.selects(ZONE, "z1"),
        2 => builder.spec(|spec| spec.images.push("app".into())),
        // Pod-level requests, which scoring leaves out.
        3 => builder.spec(|spec| {
            let small = "cpu=100m, memory=200Mi".parse().unwrap();
            spec.requests =
                Requests::new(spec.requests.padded().clone(), spec.requests.padded().clone(), small);
        }),
        _ => builder,
    }
}

#[test]
fn the_winner_is_that_of_a_look_at_every_node() {
    for (seed, strategy) in (0..6).zip(["LeastAllocated", "MostAllocated"].iter().cycle()) {
        let resources = json!([{"name": "cpu", "weight": 1 + seed / 2}, {"name": "memory", "weight": 1}]);
        let scoring = json!({"scoringStrategy": {"type": strategy, "resources": resources}});
        let profile = ProfileSpec::new("pools").with_arguments("NodeResourcesFit", scoring);
        let (mut bench, mut random) =
            (Bench::for_profile(&bayplan_plugins::registry(), &profile), Generator::new(seed));
        let sizes =
            [(); 4].map(|()| random.pick(&["cpu=4, memory=32Gi", "cpu=4, memory=8Gi", "cpu=7, memory=30G"]));
        let mut placed = 0;
        for step in 0..300 {
            // The cluster grows past eight blocks, which adds a level, and every node but a few has a pod.
            for number in (0..700).filter(|number| number / 175 * 50 == usize::try_from(step).unwrap()) {
                bench.node(member(&mut random, number, sizes[number / 175]));
                if !random.one_in(40) {
                    bench.place(unique(&mut random, -1), &format!("n{number}"));
                }
            }
            let (incoming, other) = (unique(&mut random, step), format!("n{}", random.below(700)));
            match random.below(10) {
                0 => bench.change(|cluster| _ = cluster.remove_node(&other)),
                1 => bench.remove(&format!("p{}", step / 2)),
                2 => bench.change(|cluster| {
                    cluster.nominate(pod(&other, "cpu=3").priority(999).build(), &other.as_str().into());
                }),
                _ => &mut bench,
            };
            // A shape that comes again earns a ranking.
            for _ in 0..if random.one_in(20) { 5 } else { 1 } {
                if let Ok(node) = bench.choose(&incoming.clone().build()) {
                    bench.place(incoming.clone(), &node);
                    placed += 1;
                }
            }
        }
        assert!(placed > 300);
    }
}

#[test]
fn a_scan_that_is_shared_between_threads_gives_the_scalar_scores() {
    const NODES: usize = 132_000;
    let mut bench = crate::alone("NodeResourcesFit");
    let offer = node("", "cpu=1, memory=1Gi");
    for number in 0..NODES {
        bench.node(offer.clone().edit(|node| {
            node.name = format!("n{number}").into();
            node.labels = std::iter::empty::<(&str, &str)>().collect();
            node.allocatable = [("cpu".into(), 100 + number as u128 % 997)].into_iter().collect();
        }));
    }
    let pod = pod("p", "cpu=90m").build();
    let [fast, plain] =
        [Path::Fast, Path::Plain].map(|path| bench.raw_scores("NodeResourcesFit", &pod, path));
    assert!(fast.as_flattened()[..NODES] == plain.as_flattened()[..NODES]);
}
