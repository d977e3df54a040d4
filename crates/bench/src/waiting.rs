//! What an event costs in a full cluster under the default settings, with few pods waiting and with many.

use std::fmt::Write;
use std::time::Duration;

use bayplan_scheduler::Event;
use serde_json::{Value, json};

use crate::Options;
use crate::harness::Harness;
use crate::objects::{HOST, Object, node, required, sized, term};
use crate::table::{figure, heading, row};

const ROUNDS: usize = 400;

/// A hundred waiting pods then wait long enough to hold room, as many do.
const ROUND: Duration = Duration::from_millis(500);

/// So many pods wait for the room that is freed, where the backlog cannot use it.
const TAKERS: usize = 100;

const TEAMS: usize = 10;

type Make = fn(usize) -> Value;

struct Backlog {
    name: &'static str,
    /// The configuration, given the number of nodes.
    config: fn(usize) -> String,
    /// The pods that run, and that take their place. Two fill a node.
    running: Make,
    /// The backlog, unless it is more of those.
    stuck: Option<Make>,
    /// Whether every other node is kept empty, so that only a limit is in the way.
    is_half_empty: bool,
}

const PLAIN: Backlog =
    Backlog { name: "", config: |_| String::new(), running: distinct, stuck: None, is_half_empty: false };

const BACKLOGS: [Backlog; 7] = [
    Backlog { name: "Room; pods alike", running: |i| sized(i, 2000, 1 << 20), ..PLAIN },
    Backlog { name: "Room; no two alike", ..PLAIN },
    Backlog {
        name: "Room, in 10 weighted queues",
        config: |_| weighted_teams(),
        // With equal CPUs the teams stay at their shares, and nobody is evicted.
        running: |i| of_team(sized(i, 2000, (1 << 20) + i), i),
        ..PLAIN
    },
    Backlog {
        name: "Room on other nodes",
        stuck: Some(|i| distinct(i).with("spec.nodeSelector", json!({HOST: format!("small{}", i % 2)}))),
        ..PLAIN
    },
    Backlog {
        name: "A queue's limit",
        config: |nodes| format!("[queues.t0]\nmax = {{ cpu = {} }}", 2 * nodes),
        running: |i| of_team(sized(i, 2000, (1 << 20) + i), 0),
        is_half_empty: true,
        ..PLAIN
    },
    Backlog {
        name: "A label that no node has",
        stuck: Some(|i| distinct(i).with("spec.nodeSelector", json!({"pool": "absent"}))),
        ..PLAIN
    },
    Backlog {
        name: "A pod that they have affinity to",
        stuck: Some(|i| sized(i, 0, i).with("spec.affinity", required("podAffinity", &term("absent", HOST)))),
        ..PLAIN
    },
];

/// It needs the room of one running pod, and leaves too little for another.
fn distinct(number: usize) -> Value {
    sized(number, 1901 + number % 100, (1 << 20) + number)
}

pub(crate) fn weighted_teams() -> String {
    (0..TEAMS).fold(String::new(), |mut text, team| {
        _ = writeln!(text, "[queues.t{team}]\nweight = 1");
        text
    })
}

pub(crate) fn of_team(pod: Value, number: usize) -> Value {
    pod.label("bayplan.io/queue", &format!("t{}", number % TEAMS))
}

pub(crate) fn run(options: &Options) {
    let many = options.count(100_000).max(TAKERS);
    let columns = [
        "Pods wait for",
        "100 wait, µs",
        &format!("{} wait, µs", figure(many as f64)),
        "A heartbeat then, µs",
    ];
    heading("A pod's end and the start that it allows", &columns);
    for backlog in BACKLOGS.iter().filter(|backlog| options.wants(backlog.name)) {
        let [[few, _], [many, heartbeat]] = [TAKERS, many].map(|waiting| measure(options, backlog, waiting));
        row(backlog.name, [few, many, heartbeat].map(figure));
    }
}

fn measure(options: &Options, backlog: &Backlog, waiting: usize) -> [f64; 2] {
    let (nodes, rounds) = (options.count(5000), options.count(ROUNDS));
    let running = if backlog.is_half_empty { nodes } else { 2 * nodes };
    let mut harness = Harness::new(&(backlog.config)(nodes));
    harness.nodes((0..nodes).map(node));
    harness.pods(running, backlog.running);
    harness.settle();
    // Two more nodes, each of which a pod of another scheduler fills for good.
    for number in 0..2 {
        harness.nodes([node(nodes + number).label(HOST, &format!("small{number}"))]);
        harness.pod(|i| sized(i, 4000, 1).on(nodes + number));
    }
    harness.pods(backlog.stuck.map_or(waiting, |_| TAKERS), backlog.running);
    backlog.stuck.iter().for_each(|make| harness.pods(waiting, make));
    harness.settle();
    harness.wait(Duration::from_mins(1));
    assert_eq!(harness.running.len(), running);

    let mut mean = |event: &dyn Fn(&mut Harness, usize), aftermath: &dyn Fn(&mut Harness)| {
        options.median(|| {
            let mut spent = Duration::ZERO;
            for round in 0..rounds {
                harness.spent = Duration::ZERO;
                event(&mut harness, round);
                harness.settle();
                spent += harness.spent;
                assert_eq!(harness.running.len(), running, "the room was not taken");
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
        harness.pod(backlog.running);
        harness.wait(ROUND);
    };
    [mean(&end, &arrive), mean(&|harness, round| harness.nodes([node(round % nodes)]), &|_| {})]
}
