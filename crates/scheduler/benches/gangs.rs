//! What gangs cost, on 5,000 nodes.
//!
//! `cargo bench -p bayplan-scheduler --bench gangs [-- small]` prints the best of five runs of each case, and
//! how that compares with the same case without gangs.
//!
//! - *Starting*: 1,000 pods arrive, in one step or one in each, and are admitted and placed: singly, and as one gang.
//! - *Segments*: a gang of 1,024 starts on racks of 20 nodes, 16 of them to a block: flat, in as few racks as it can, and
//!   with each 16 ranks in one rack. Every node is free, or every seventh is busy.
//! - *Bystanders*: 1,000 nodes are free. Every 10 ms a pod ends and another arrives, beside a hundred gangs that
//!   cannot start: they need more than is free in all, or more than the nodes that they select have free. The time
//!   is for one such round, in the first ten seconds and then once the gangs may hold room.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]

mod timed;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::{
    Channel, Event, GangKey, GangKind, GangSpec, Membership, Rank, Segment, Settings, Submission, Topology,
};

use timed::TimedScheduler;

const RACK: usize = 20;
const SEGMENT: NonZeroU32 = NonZeroU32::new(16).unwrap();
const WAITING_GANGS: usize = 100;
const WHOLE_NODE: &str = "cpu=4, memory=8Gi, nvidia.com/gpu=8";
/// Every node has CPUs to spare, so room that is held for a gang never keeps such a pod waiting.
const ORDINARY: &str = "cpu=1, memory=1Gi";

/// Why the waiting gangs cannot start.
#[derive(Clone, Copy)]
enum Shortage {
    Room,
    MatchingNodes,
}

/// What a gang asks of the network.
#[derive(Clone, Copy)]
enum Wish {
    Nothing,
    FewRacks,
    Segments,
}

struct Bench {
    timed: TimedScheduler,
    nodes: usize,
    submitted: u64,
}

impl Bench {
    /// The nodes whose numbers `is_busy` accepts have no GPU free.
    fn new(nodes: usize, is_busy: impl Fn(usize) -> bool) -> Self {
        let mut settings = Settings::default();
        settings.gangs.topology_levels = vec!["block".into(), "rack".into()];
        let mut bench = Self { timed: TimedScheduler::new(settings), nodes, submitted: 0 };
        let mut events = Vec::from(Channel::ALL.map(Event::Synced));
        for number in 0..nodes {
            let name = format!("n{number}");
            let class = if number % 50 == 0 { "rare" } else { "common" };
            events.push(
                node(&name, "cpu=64, memory=256Gi, nvidia.com/gpu=8")
                    .label("class", class)
                    .label("rack", &(number / RACK).to_string())
                    .label("block", &(number / RACK / 16).to_string())
                    .build()
                    .into(),
            );
            events.extend(is_busy(number).then(|| bench.submit(WHOLE_NODE, None, |pod| pod.on(&name))));
        }
        bench.timed.step(events);
        bench
    }

    fn submit(
        &mut self,
        size: &str,
        gang: Option<&Arc<Membership>>,
        edit: impl FnOnce(PodBuilder) -> PodBuilder,
    ) -> Event {
        self.submitted += 1;
        let pod = pod(&format!("p{:06}", self.submitted), size).created(self.submitted);
        let mut submission = Submission::new(edit(pod).build());
        submission.gang = gang.cloned();
        Event::Pod(submission)
    }

    /// The time for each pod.
    fn start(mut self, is_gang: bool, is_one_step: bool) -> Duration {
        let count = self.nodes / 5;
        let gang = is_gang.then(|| gang("large", count));
        let events: Vec<_> = (0..count).map(|_| self.submit(WHOLE_NODE, gang.as_ref(), |pod| pod)).collect();
        let elapsed = if is_one_step {
            self.timed.step(events)
        } else {
            events.into_iter().map(|event| self.timed.step([event])).sum()
        };
        assert_eq!(self.timed.running.len(), count);
        elapsed / u32::try_from(count).unwrap_or(u32::MAX)
    }

    /// The time for each pod.
    fn start_on_racks(mut self, wish: Wish) -> Duration {
        let count = if self.nodes >= 5000 { 1024 } else { 48 };
        let model = gang("large", count as usize);
        let member = |index| {
            let mut member = Membership::clone(&model);
            member.rank = (!matches!(wish, Wish::Nothing)).then(|| Rank::new("", index));
            member.segments.extend(
                matches!(wish, Wish::Segments).then(|| Segment::new(SEGMENT, Topology::required("rack"))),
            );
            self.submit(WHOLE_NODE, Some(&Arc::new(member)), |pod| pod)
        };
        let events: Vec<_> = (0..count).map(member).collect();
        let elapsed = self.timed.step(events);
        assert_eq!(self.timed.running.len(), count as usize);
        elapsed / count
    }

    /// The time for each round, before reservations begin and after.
    fn beside_waiting_gangs(mut self, shortage: Option<Shortage>) -> [Duration; 2] {
        let ordinary: Vec<_> = (0..self.nodes / 5).map(|_| self.submit(ORDINARY, None, |pod| pod)).collect();
        self.timed.step(ordinary);
        if let Some(shortage) = shortage {
            self.add_waiting_gangs(shortage);
        }
        let before = self.rounds();
        // Leave out of the measurement the time in which the gangs, one after another, make their reservations.
        for _ in 0..90 {
            self.timed.now += Duration::from_secs(1);
            self.timed.step([]);
        }
        assert_eq!(self.timed.scheduler.stats().reservations > 0, shortage.is_some());
        [before, self.rounds()]
    }

    fn add_waiting_gangs(&mut self, shortage: Shortage) {
        // A fifth of the nodes are free, and a fifth of the rare ones.
        let (members, class) = match shortage {
            Shortage::Room => (self.nodes / 5 + 1, None),
            Shortage::MatchingNodes => (self.nodes / 100, Some("rare")),
        };
        let select = |pod| class.into_iter().fold(pod, |pod: PodBuilder, class| pod.selects("class", class));
        let mut events = Vec::new();
        for number in 0..WAITING_GANGS {
            let gang = gang(&format!("g{number}"), members);
            events.extend((0..members).map(|_| self.submit(WHOLE_NODE, Some(&gang), select)));
        }
        self.timed.step(events);
        assert_eq!(self.timed.scheduler.stats().waiting_gangs, WAITING_GANGS);
    }

    fn rounds(&mut self) -> Duration {
        let (count, mut elapsed) = (self.timed.running.len(), Duration::ZERO);
        for _ in 0..count {
            let (ended, arrived) =
                (self.timed.running.pop_front().map(Event::PodGone), self.submit(ORDINARY, None, |pod| pod));
            elapsed += self.timed.step(ended.into_iter().chain([arrived]));
            assert_eq!(self.timed.running.len(), count);
        }
        elapsed / u32::try_from(count).unwrap_or(u32::MAX)
    }
}

fn gang(name: &str, min_members: usize) -> Arc<Membership> {
    let mut spec = GangSpec::default();
    spec.root.min_members = u32::try_from(min_members).unwrap_or(u32::MAX);
    let mut member = Membership::new(GangKey::new("default", GangKind::Labels, name));
    member.spec = Some(Arc::new(spec));
    Arc::new(member)
}

/// Prints a table whose first row is what the others are compared with.
fn compare<T: Copy>(title: &str, columns: [&str; 2], rows: &[(&str, T)], run: impl Fn(T) -> [Duration; 2]) {
    println!("{title:28}{:>20}{:>20}", columns[0], columns[1]);
    // The rows take turns, so that a slow spell of the machine falls on all alike.
    let runs = [(); 5].map(|()| rows.iter().map(|(_, case)| run(*case)).collect::<Vec<_>>());
    let mut first = None;
    for (row, (name, _)) in rows.iter().enumerate() {
        let best = [0, 1].map(|column| runs.iter().map(|run| run[row][column]).min().unwrap_or_default());
        print!("  {name:26}");
        for (time, base) in best.into_iter().zip(*first.get_or_insert(best)) {
            print!("{time:>12.1?}{:>7.1}x", time.div_duration_f64(base));
        }
        println!();
    }
}

fn main() {
    bayplan_locking::detector::disable();
    let nodes = if std::env::args().any(|argument| argument == "small") { 250 } else { 5000 };
    compare(
        "starting, per pod",
        ["in one step", "one a step"],
        &[("singly", false), ("as a gang", true)],
        |is_gang| [true, false].map(|is_one_step| Bench::new(nodes, |_| false).start(is_gang, is_one_step)),
    );
    let rows =
        [("flat", Wish::Nothing), ("ranks in few racks", Wish::FewRacks), ("segments of 16", Wish::Segments)];
    compare("segments, per pod", ["all free", "a seventh busy"], &rows, |wish| {
        [false, true]
            .map(|is_busy| Bench::new(nodes, |number| is_busy && number % 7 == 0).start_on_racks(wish))
    });
    let rows = [
        ("no gangs", None),
        ("gangs short of room", Some(Shortage::Room)),
        ("gangs short of their nodes", Some(Shortage::MatchingNodes)),
    ];
    compare("bystanders, per round", ["no reservations", "reservations"], &rows, |shortage| {
        Bench::new(nodes, |number| number < nodes / 5 * 4).beside_waiting_gangs(shortage)
    });
}
