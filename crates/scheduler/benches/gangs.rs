//! What gangs cost, on 5,000 nodes.
//!
//! `cargo bench -p bayplan-scheduler --bench gangs [-- small]` prints the best of five runs of each case, and
//! how that compares with the same case without gangs.
//!
//! - *Starting*: 1,000 pods arrive, in one step or one in each, and are admitted and placed: singly, and as one gang.
//! - *Bystanders*: 1,000 nodes are free. Every 10 ms a pod ends and another arrives, beside a hundred gangs that
//!   cannot start: they need more than is free in all, or more than the nodes that they select have free. The time
//!   is for one such round, in the first ten seconds and then once the gangs may hold room.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::model::Uid;
use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::{
    Action, Channel, Event, GangKey, GangKind, GangSpec, Membership, Scheduler, Settings, Submission,
};

const WAITING_GANGS: usize = 100;
const ROUND: Duration = Duration::from_millis(10);
const WHOLE_NODE: &str = "cpu=4, memory=8Gi, nvidia.com/gpu=8";
/// Every node has CPUs to spare, so room that is held for a gang never keeps such a pod waiting.
const ORDINARY: &str = "cpu=1, memory=1Gi";

/// Why the waiting gangs cannot start.
#[derive(Clone, Copy)]
enum Want {
    Room,
    MatchingNodes,
}

struct Bench {
    scheduler: Scheduler,
    nodes: usize,
    now: SystemTime,
    submitted: u64,
    running: VecDeque<Uid>,
}

impl Bench {
    /// The first `busy` nodes have no GPU free.
    fn new(nodes: usize, busy: usize) -> Self {
        let mut settings = Settings::default();
        (settings.adopts_all_pods, settings.max_binds_in_flight) = (true, NonZeroUsize::MAX);
        // A recount of all the waiting members would fall into one of the measured rounds.
        settings.health_check_interval = None;
        let scheduler =
            Scheduler::new(&bayplan_plugins::registry(), settings).expect("the settings are valid");
        let mut own =
            Self { scheduler, nodes, now: SystemTime::UNIX_EPOCH, submitted: 0, running: VecDeque::new() };
        let mut events = Vec::from(Channel::ALL.map(Event::Synced));
        for number in 0..nodes {
            let name = format!("n{number}");
            let class = if number % 50 == 0 { "rare" } else { "common" };
            events.push(
                node(&name, "cpu=64, memory=256Gi, nvidia.com/gpu=8").label("class", class).build().into(),
            );
            events.extend((number < busy).then(|| own.submit(WHOLE_NODE, None, |pod| pod.on(&name))));
        }
        own.step(events);
        own
    }

    fn submit(
        &mut self,
        size: &str,
        gang: Option<&Arc<Membership>>,
        edit: impl FnOnce(PodBuilder) -> PodBuilder,
    ) -> Event {
        self.submitted += 1;
        let pod = pod(&format!("p{:06}", self.submitted), size).created(self.submitted);
        let mut own = Submission::new(edit(pod).build());
        own.gang = gang.cloned();
        Event::Pod(own)
    }

    /// Returns how long the step took.
    fn step(&mut self, events: impl IntoIterator<Item = Event>) -> Duration {
        self.now += ROUND;
        let (mut actions, started) = (Vec::new(), Instant::now());
        self.scheduler.step(self.now, events, &mut actions);
        let elapsed = started.elapsed();
        for action in actions {
            if let Action::Bind(binding) = action {
                self.running.push_back(binding.pod().uid.clone());
            }
        }
        elapsed
    }

    /// The time for each pod.
    fn start(mut self, is_gang: bool, is_one_step: bool) -> Duration {
        let count = self.nodes / 5;
        let gang = is_gang.then(|| gang("large", count));
        let events: Vec<_> = (0..count).map(|_| self.submit(WHOLE_NODE, gang.as_ref(), |pod| pod)).collect();
        let elapsed = if is_one_step {
            self.step(events)
        } else {
            events.into_iter().map(|own| self.step([own])).sum()
        };
        assert_eq!(self.running.len(), count);
        elapsed / u32::try_from(count).unwrap_or(u32::MAX)
    }

    /// The time for each round, before reservations begin and after.
    fn stand_by(mut self, want: Option<Want>) -> [Duration; 2] {
        let ordinary: Vec<_> = (0..self.nodes / 5).map(|_| self.submit(ORDINARY, None, |pod| pod)).collect();
        self.step(ordinary);
        if let Some(want) = want {
            self.add_waiting_gangs(want);
        }
        let before = self.rounds();
        // The gangs' first plans, which take turns, are left out like their first trials.
        for _ in 0..90 {
            self.now += Duration::from_secs(1);
            self.step([]);
        }
        assert_eq!(self.scheduler.stats().reservations > 0, want.is_some());
        [before, self.rounds()]
    }

    fn add_waiting_gangs(&mut self, want: Want) {
        // A fifth of the nodes are free, and a fifth of the rare ones.
        let (members, class) = match want {
            Want::Room => (self.nodes / 5 + 1, None),
            Want::MatchingNodes => (self.nodes / 100, Some("rare")),
        };
        let select = |pod| class.into_iter().fold(pod, |pod: PodBuilder, class| pod.selects("class", class));
        let mut events = Vec::new();
        for number in 0..WAITING_GANGS {
            let gang = gang(&format!("g{number}"), members);
            events.extend((0..members).map(|_| self.submit(WHOLE_NODE, Some(&gang), select)));
        }
        self.step(events);
        assert_eq!(self.scheduler.stats().waiting_gangs, WAITING_GANGS);
    }

    fn rounds(&mut self) -> Duration {
        let (count, mut elapsed) = (self.running.len(), Duration::ZERO);
        for _ in 0..count {
            let (ended, arrived) =
                (self.running.pop_front().map(Event::PodGone), self.submit(ORDINARY, None, |pod| pod));
            elapsed += self.step(ended.into_iter().chain([arrived]));
            assert_eq!(self.running.len(), count);
        }
        elapsed / u32::try_from(count).unwrap_or(u32::MAX)
    }
}

fn gang(name: &str, min_members: usize) -> Arc<Membership> {
    let mut spec = GangSpec::default();
    spec.min_members = u32::try_from(min_members).unwrap_or(u32::MAX);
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
        |is_gang| [true, false].map(|is_one_step| Bench::new(nodes, 0).start(is_gang, is_one_step)),
    );
    let rows = [
        ("no gangs", None),
        ("gangs short of room", Some(Want::Room)),
        ("gangs short of their nodes", Some(Want::MatchingNodes)),
    ];
    compare("bystanders, per round", ["no reservations", "reservations"], &rows, |want| {
        Bench::new(nodes, nodes / 5 * 4).stand_by(want)
    });
}
