//! Random clusters, queue trees and work.

use std::fmt::Write;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bayplan_framework::testing::Generator;
use bayplan_resources::{Amount, Limit};
use bayplan_scheduler::Submission;

use super::{TestCluster, queues};

pub(crate) const NODE_CAPACITY: &str = "cpu=8, gpu=4";

/// The first `count` seeds, or the range in `BAYPLAN_SEEDS`, such as `0..5000`.
pub(crate) fn seeds(count: u64) -> Range<u64> {
    let range = std::env::var("BAYPLAN_SEEDS").unwrap_or_else(|_| format!("0..{count}"));
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Checks the scenario of each of the [`seeds`].
pub(crate) fn for_seeds(count: u64, check: impl Fn(&mut Scenario)) {
    for seed in seeds(count) {
        let mut scenario = Scenario::new(seed);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| check(&mut scenario))) {
            scenario.print_log();
            resume_unwind(panic);
        }
    }
}

pub(crate) struct Scenario {
    pub(crate) seed: u64,
    pub(crate) random: Generator,
    pub(crate) cluster: TestCluster,
    /// The queues that work may name. `plain` has no entitlement and no limit.
    pub(crate) leaves: Vec<&'static str>,
    pub(crate) nodes: usize,
    limits: Vec<(&'static str, Limit)>,
    submitted: usize,
    log: String,
}

impl Scenario {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = Generator::new(seed);
        let (parents, leaves): (&[_], &[_]) = random.pick(&[
            (&[][..], &["a", "b"][..]),
            (&[], &["a", "b", "c"]),
            (&["p"], &["p.a", "p.b", "c"]),
            (&["p", "q"], &["p.a", "p.b", "q.a", "q.b"]),
        ]);
        let (nodes, mut tree, mut limits) = (1 + random.below(4), vec!["plain".to_owned()], Vec::new());
        for path in parents.iter().chain(leaves) {
            let (cpu, gpu) = (1 + random.below(4 * nodes), 1 + random.below(2 * nodes));
            let entitlement = match random.below(7) {
                0 => String::new(),
                1 => format!("guaranteed gpu={gpu}"),
                2 => format!("guaranteed cpu={cpu}, gpu={gpu}"),
                3 => format!("guaranteed cpu={cpu}; weight 1"),
                _ => format!("weight {}", random.pick(&[0, 1, 1, 2, 3, u32::MAX])),
            };
            let max = random
                .one_in(4)
                .then(|| format!("cpu={}, gpu={}", cpu + random.below(9), gpu + random.below(5)));
            limits.extend(max.iter().map(|max| (*path, max.parse().unwrap())));
            tree.push(format!(
                "{path}: {entitlement}; {}",
                max.map(|max| format!("max {max}")).unwrap_or_default()
            ));
        }
        let queue_texts: Vec<_> = tree.iter().map(String::as_str).collect();
        let (cluster, log) = (
            TestCluster::new(queues(&queue_texts)).with_nodes(nodes, NODE_CAPACITY),
            format!("{nodes} nodes, {tree:?}\n"),
        );
        Self {
            seed,
            random,
            cluster,
            leaves: [leaves, &["plain"]].concat(),
            nodes,
            limits,
            submitted: 0,
            log,
        }
    }

    /// Submits a pod, or if it `may_be_gang` perhaps a gang, that fits the empty cluster and its limits. Returns the
    /// name that its pods start with.
    pub(crate) fn submit(&mut self, may_be_gang: bool, clauses: &str) -> String {
        loop {
            let random = &mut self.random;
            let (cpu, gpu) = (random.pick(&[1, 1, 2, 3, 4, 8]), random.pick(&[0, 0, 1, 1, 2, 4]));
            let (queue, priority) = (random.pick(&self.leaves), random.pick(&[0, 0, 0, 1, 2, 3]));
            let members = if may_be_gang && random.one_in(3) { 2 + random.below(3) } else { 1 };
            let total: Amount = format!("cpu={}, gpu={}", cpu * members, gpu * members).parse().unwrap();
            let fits_nodes =
                members <= self.nodes * (8 / cpu).min(4 / gpu.max(1) + usize::from(gpu == 0) * 4);
            if !fits_nodes || self.limits_on(queue).any(|(_, max)| !max.admits(&total)) {
                continue;
            }
            self.submitted += 1;
            let name = format!("w{}-", self.submitted);
            let mut text = format!("cpu={cpu}, gpu={gpu}; queue {queue}; priority {priority}; {clauses}");
            if members > 1 {
                write!(text, "; gang {name} {}", members - usize::from(self.random.one_in(3))).unwrap();
            }
            writeln!(self.log, "{}s: {members} of {name} {text}", self.cluster.second()).unwrap();
            self.cluster.create_many(members, &name, &text);
            return name;
        }
    }

    pub(crate) fn run(&mut self, seconds: u64) {
        let timeline = self.cluster.run(seconds).timeline();
        self.log.extend((!timeline.is_empty()).then(|| format!("  {timeline:.1500}\n")));
    }

    /// Whether what runs, with `more` on top, is beyond a node or a limit.
    pub(crate) fn is_overfull_with(&self, more: &[&Submission]) -> bool {
        let all = || self.cluster.running().chain(more.iter().copied());
        let sum = |is_counted: &dyn Fn(&Submission) -> bool| -> Amount {
            all()
                .filter(|counted| is_counted(counted))
                .map(|counted| &**counted.pod.shape.requests.actual())
                .sum()
        };
        let node: Limit = NODE_CAPACITY.parse().unwrap();
        all().any(|pod| {
            !node.admits(&sum(&|other| other.pod.node == pod.pod.node))
                || self.limits_on(pod.queue.as_ref().unwrap()).any(|(path, max)| {
                    !max.admits(&sum(&|other| is_below(other.queue.as_ref().unwrap(), path)))
                })
        })
    }

    fn limits_on(&self, queue: &str) -> impl Iterator<Item = &(&'static str, Limit)> {
        self.limits.iter().filter(move |(path, _)| is_below(queue, path))
    }

    #[expect(clippy::print_stderr, reason = "a failure is of no use without its log")]
    fn print_log(&self) {
        eprintln!("seed {}: {:.6000}", self.seed, self.log);
    }
}

fn is_below(queue: &str, path: &str) -> bool {
    queue == path || queue.split('.').next() == Some(path)
}
