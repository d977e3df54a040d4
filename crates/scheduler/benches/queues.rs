//! What many queues cost: 10,000 waiting applications on 5,000 nodes, in one queue and in 1,000, and on
//! nodes that are alike or of 16 classes.
//!
//! `cargo bench -p bayplan-scheduler --bench queues [-- small] [TREE]` prints the median of three runs of each case,
//! and how that compares with the same tree on nodes that are alike. `TREE` is `1`, `1000` or `10x10x10`.
//!
//! - *Backlog*: nearly all of the applications fit, and are decided in one step.
//! - *Steady*: the cluster is full. Steps take turns: in one a pod ends and another takes its place, and in the next
//!   one arrives. The time is that of both steps, which make one placement and however many failed attempts.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]

mod timed;

use std::time::Duration;

use bayplan_framework::testing::{node, pod};
use bayplan_objects::{ApplicationOrder, QueuePath, QueueSettings};
use bayplan_scheduler::{Channel, Event, PartitionSettings, Settings, Submission};

use timed::TimedScheduler;

type Leaf = fn(usize) -> String;

/// Each gives the leaf for an application's number.
const TREES: [(&str, Leaf); 3] = [
    ("1", |_| "q".to_owned()),
    ("1000", |i| format!("q{}", i % 1000)),
    ("10x10x10", |i| format!("q{}.q{}.q{}", i % 10, i / 10 % 10, i / 100 % 10)),
];

/// How many classes of node there are. With several, three in four pods select one, and the rest take any.
const CLASSES: [usize; 2] = [1, 16];
const STEADY_ROUNDS: u32 = 2000;

struct Bench {
    timed: TimedScheduler,
    leaf: Leaf,
    classes: usize,
    submitted: usize,
}

impl Bench {
    /// A backlog that would just fill the nodes. It is admitted, but the nodes are not synced yet.
    fn new(leaf: Leaf, order: ApplicationOrder, nodes: usize, classes: usize) -> Self {
        let mut partition = PartitionSettings::new(PartitionSettings::DEFAULT_NAME);
        for i in 0..1000 {
            let ancestors = std::iter::successors(leaf(i).parse().ok(), QueuePath::parent);
            for (path, weight) in ancestors.zip([1, 2, 3].into_iter().cycle().skip(i % 3)) {
                let mut queue = QueueSettings::default();
                (queue.weight, queue.order) = (Some(weight), Some(order));
                partition.queues.insert(path, queue);
            }
        }
        // Nothing here carries out an eviction.
        partition.preemption.reclaim = false;
        let mut settings = Settings::default();
        // Reservations cost the same with any queues, and would hide the difference.
        settings.reservations.enabled = false;
        settings.partitions = vec![partition];

        let mut bench = Self { timed: TimedScheduler::new(settings), leaf, classes, submitted: 0 };
        let mut events = bench.applications(2 * nodes);
        let node =
            |i| node(&format!("n{i}"), "cpu=4, memory=32Gi").label("model", &format!("m{}", i % classes));
        events.extend((0..nodes).map(|i| node(i).build().into()));
        events.extend([Channel::Objects, Channel::Pods].map(Event::Synced));
        bench.timed.step(events);
        bench
    }

    fn applications(&mut self, count: usize) -> Vec<Event> {
        let numbers = self.submitted..self.submitted + count;
        self.submitted = numbers.end;
        let application = |i: usize| {
            let name = format!("p{i:06}");
            let mut pod = pod(&name, "cpu=2, memory=4Gi").created(i as u64);
            // The divisors have no factor in common with those of the trees, so each queue wants several classes.
            if self.classes > 1 && !(i / 7).is_multiple_of(4) {
                pod = pod.selects("model", &format!("m{}", i / 29 % self.classes));
            }
            let mut submission = Submission::new(pod.build());
            (submission.queue, submission.application) = (Some((self.leaf)(i).into()), Some(name.into()));
            Event::Pod(submission)
        };
        numbers.map(application).collect()
    }

    /// The time for each placement from the backlog and in the steady state, and the attempts for each of the latter.
    fn run(mut self) -> ([Duration; 2], f64) {
        let pods = self.submitted;
        let backlog = self.timed.step(vec![Event::Synced(Channel::Nodes)]);
        let placed = self.timed.running.len();
        assert!(10 * placed > 9 * pods);
        let waiting = self.applications(pods);
        self.timed.step(waiting);
        let (attempts, mut steady) = (self.timed.scheduler.stats().attempts, Duration::ZERO);
        for _ in 0..STEADY_ROUNDS {
            let (ended, arrived) = (self.timed.running.pop_front().map(Event::PodGone), self.applications(1));
            steady += self.timed.step(ended) + self.timed.step(arrived);
            assert_eq!(self.timed.running.len(), pods);
        }
        let attempts = u32::try_from(self.timed.scheduler.stats().attempts - attempts).unwrap_or(u32::MAX);
        let attempts = f64::from(attempts) / f64::from(STEADY_ROUNDS);
        ([backlog / u32::try_from(placed).unwrap_or(u32::MAX), steady / STEADY_ROUNDS], attempts)
    }
}

fn main() {
    bayplan_locking::detector::disable();
    let is_named = |name: &str| std::env::args().any(|argument| argument == name);
    let nodes = if is_named("small") { 50 } else { 5000 };
    let named: Vec<_> = TREES.into_iter().filter(|(name, _)| is_named(name)).collect();
    let trees = if named.is_empty() { &TREES } else { &named[..] };
    println!("{:16}{:>8}{:>20}{:>20}{:>10}", "per placement", "classes", "backlog", "steady", "attempts");
    for (order_name, order) in [("fifo", ApplicationOrder::Fifo), ("fair", ApplicationOrder::Fair)] {
        let mut alike = [Duration::ZERO; 2];
        for ((tree_name, leaf), classes) in
            trees.iter().flat_map(|tree| CLASSES.map(|classes| (*tree, classes)))
        {
            let runs = [(); 3].map(|()| Bench::new(leaf, order, nodes, classes).run());
            let medians = [0, 1].map(|case| {
                let mut times = runs.map(|(times, _)| times[case]);
                times.sort_unstable();
                times[1]
            });
            if classes == 1 {
                alike = medians;
            }
            print!("{order_name:6}{tree_name:10}{classes:>8}");
            for (time, base) in medians.into_iter().zip(alike) {
                print!("{time:>12.1?}{:>7.2}x", time.div_duration_f64(base));
            }
            println!("{:>10.1}", runs[0].1);
        }
    }
}
