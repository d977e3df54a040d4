//! What an event costs in a full cluster, with few pods waiting and with many.

use std::time::Duration;

use bayplan_scheduler::Event;
use serde_json::Value;

use crate::Options;
use crate::harness::Harness;
use crate::objects::{node, sized};
use crate::table::{figure, heading, row};

const ROUNDS: usize = 400;
/// A hundred waiting pods then wait long enough to hold room, as many do.
const ROUND: Duration = Duration::from_millis(500);

type Mix = fn(usize) -> Value;

/// Each needs the room of one running pod, and leaves too little for another.
const MIXES: [(&str, Mix); 3] = [
    ("Alike", |i| sized(i, 2000, 1 << 20)),
    ("100 shapes", |i| sized(i, 1901 + i % 100, 1 << 20)),
    ("No two alike", |i| sized(i, 1901 + i % 100, (1 << 20) + i)),
];

pub(crate) fn run(options: &Options) {
    let columns = ["Pods", "Waiting", "A heartbeat, µs", "An end and a start, µs", "With reservations, µs"];
    heading("With pods waiting", &columns);
    for (name, mix) in MIXES.into_iter().filter(|(name, _)| options.wants(name)) {
        for waiting in [100, options.count(100_000).max(100)] {
            let [[heartbeat, greedy], [_, holding]] =
                ["reservations.enabled = false", ""].map(|config| measure(options, config, mix, waiting));
            row(name, [waiting as f64, heartbeat, greedy, holding].map(figure));
        }
    }
}

fn measure(options: &Options, config: &str, mix: Mix, waiting: usize) -> [f64; 2] {
    let (nodes, rounds) = (options.count(5000), options.count(ROUNDS));
    let mut harness = Harness::new(config);
    harness.nodes((0..nodes).map(node));
    harness.pods(2 * nodes, MIXES[0].1);
    harness.settle();
    harness.pods(waiting, mix);
    harness.settle();
    harness.wait(Duration::from_mins(1));
    assert_eq!(harness.running.len(), 2 * nodes);

    let mut mean = |event: &dyn Fn(&mut Harness, usize), aftermath: &dyn Fn(&mut Harness)| {
        options.median(|| {
            let mut spent = Duration::ZERO;
            for round in 0..rounds {
                harness.spent = Duration::ZERO;
                event(&mut harness, round);
                harness.settle();
                spent += harness.spent;
                assert_eq!(harness.running.len(), 2 * nodes, "the room was not taken");
                aftermath(&mut harness);
            }
            spent.as_secs_f64() * 1e6 / rounds as f64
        })
    };
    let end = |harness: &mut Harness, _| {
        let oldest = harness.running.pop_front().expect("pods run");
        harness.send(Event::PodGone(oldest));
    };
    let arrive = |harness: &mut Harness| {
        harness.pod(mix);
        harness.wait(ROUND);
    };
    [mean(&|harness, round| harness.nodes([node(round % nodes)]), &|_| {}), mean(&end, &arrive)]
}
