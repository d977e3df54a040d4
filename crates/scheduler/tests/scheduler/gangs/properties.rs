//! What must hold for gangs after any sequence of events. `BAYPLAN_SEEDS=0..1000` tries more of them.

use std::collections::BTreeSet;
use std::time::Duration;

use bayplan_framework::model::{Lifecycle, Name};
use bayplan_framework::testing::Generator;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{DeclaredGang, GangSpec, GangTimeout, Membership, Settings, Submission};

use super::task_groups::spark;
use super::*;
use crate::harness::seeds;

const NODES: usize = 6;
const STEPS: usize = 100;

/// Each kind of gang has its own name, so that runs of it follow one another.
struct Kind {
    member: Membership,
    minimum: usize,
    cpus: usize,
}

struct Simulation {
    cluster: TestCluster,
    random: Generator,
    kinds: Vec<Kind>,
    /// Whether limits, priorities and reservations are in play.
    has_contention: bool,
    /// The gangs that something other than the loop has taken a member or its room from, since they last had no pod.
    disrupted: BTreeSet<Name>,
    made: usize,
}

/// Names the seed of a run that fails.
struct SeedPrinter(u64);

impl Drop for SeedPrinter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            #[expect(clippy::print_stderr, reason = "a second panic would abort")]
            {
                eprintln!("with the seed {}", self.0);
            }
        }
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = Generator::new(seed);
        let mut kinds: Vec<_> = ["a", "b", "racked", "declared"]
            .into_iter()
            .map(|name| {
                let minimum = 2 + random.below(3);
                let member = gang(name, u32::try_from(minimum).unwrap());
                Kind { member, minimum, cpus: 1 + random.below(2) }
            })
            .collect();
        kinds[2].member.topology.required = Some("rack".into());
        kinds[3].member.spec = None;
        let cluster = new_cluster(0, plain()).holding_binds();
        let mut simulation = Self {
            cluster,
            random,
            kinds,
            has_contention: seed % 2 == 1,
            disrupted: BTreeSet::new(),
            made: 0,
        };
        (0..NODES).for_each(|number| simulation.add_node(number));
        simulation.declare();
        simulation.reload();
        simulation
    }

    fn add_node(&mut self, number: usize) {
        self.cluster.node(node(&format!("n{number}"), "cpu=2").label("rack", &(number % 2).to_string()));
    }

    fn declare(&mut self) {
        let mut spec = GangSpec::default();
        spec.root.min_members = u32::try_from(self.kinds[3].minimum).unwrap();
        let mut declared = DeclaredGang::new(spec);
        declared.min_resources = self.random.pick(&["cpu=1", "cpu=6"]).parse().unwrap();
        self.cluster.set_gang(&self.kinds[3].member.gang, Some(declared));
    }

    fn reload(&mut self) {
        let mut settings: Settings =
            if self.has_contention { limited(self.random.pick(&["cpu=7", "cpu=20"])) } else { plain() };
        settings.reservations.enabled = self.has_contention && !self.random.one_in(4);
        settings.gangs.bind_timeout = Duration::from_secs(self.random.pick(&[20, 300]));
        settings.gangs.below_minimum_timeout = self.random.one_in(2).then_some(Duration::from_secs(40));
        self.cluster.reload(settings);
    }

    fn submit(&mut self, member: Option<&Membership>, cpus: usize, priority: i32) {
        self.made += 1;
        let pod = pod(&format!("p{:03}", self.made), &format!("cpu={cpus}"));
        let pod = pod.priority(if self.has_contention { priority } else { 0 });
        match member {
            Some(member) => self.cluster.submit_member(member, pod),
            None => self.cluster.submit(pod),
        };
    }

    fn mark_disrupted(&mut self, pod: &Submission) {
        self.disrupted.extend(pod.gang.iter().map(|member| member.gang.name.clone()));
    }

    fn mark_all_disrupted(&mut self) {
        self.disrupted.extend(self.kinds.iter().map(|kind| kind.member.gang.name.clone()));
    }

    fn change_something(&mut self) {
        let some =
            self.cluster.server.pods.values().nth(self.random.below(self.cluster.server.pods.len())).cloned();
        let (number, kind) = (self.random.below(NODES), self.random.below(self.kinds.len()));
        match (self.random.below(32), some) {
            (0 | 1, _) => self.add_node(number),
            (2, _) => {
                self.mark_all_disrupted();
                self.cluster.remove_node(&format!("n{number}"));
            }
            (3, _) => self.reload(),
            (4, _) if self.random.one_in(3) => {
                self.mark_all_disrupted();
                self.cluster.restart();
            }
            (5, _) => self.declare(),
            (6..=8, Some(pod)) => {
                self.mark_disrupted(&pod);
                self.cluster.delete(&pod.pod.name);
            }
            (9 | 10, Some(pod)) if pod.pod.node.is_some() => {
                self.mark_disrupted(&pod);
                if pod.gang.is_some() && !self.random.one_in(3) {
                    self.cluster.finish(&pod.pod.name, self.random.one_in(2));
                } else {
                    self.cluster.terminate(&pod.pod.name);
                }
            }
            (11..=14, _) => self.remove_gang(&self.kinds[kind].member.gang.name.clone()),
            (15 | 16, Some(pod)) => _ = self.cluster.server.unbindable.insert(pod.pod.name.clone()),
            (17, _) => {
                self.cluster
                    .server
                    .unbindable
                    .extend((1..4).map(|next| format!("p{:03}", self.made + next).into()));
            }
            (18, _) => self.cluster.server.unbindable.clear(),
            (19..=21, _) => {
                let priority = self.random.pick(&[0, 0, 5]);
                self.submit(None, 1 + number % 2, priority);
            }
            (22 | 23, _) => {
                let role = self.random.pick(&["driver", "executor"]);
                self.submit(Some(&in_role(&spark("spark", GangTimeout::Soft), role)), 1, 0);
            }
            (24, _) => self.remove_gang("spark"),
            _ => {
                let (member, cpus) = (self.kinds[kind].member.clone(), self.kinds[kind].cpus);
                (0..=number.min(3)).for_each(|_| self.submit(Some(&member), cpus, i32::from(kind == 1)));
            }
        }
    }

    fn remove_gang(&mut self, name: &str) {
        let ended = self
            .cluster
            .server
            .finished
            .iter()
            .filter(|(_, (member, _))| member.gang.name == name)
            .map(|(name, _)| name);
        let pods: Vec<_> = self.members(name).map(|member| &member.pod.name).chain(ended).cloned().collect();
        for pod in pods {
            self.cluster.delete(&pod);
        }
        self.disrupted.remove(name);
    }

    fn members(&self, name: &str) -> impl Iterator<Item = &Submission> {
        self.cluster
            .server
            .pods
            .values()
            .filter(move |pod| pod.gang.as_ref().is_some_and(|member| member.gang.name == name))
    }

    /// Answers some binds, lets some time pass, and has the victims leave.
    fn advance(&mut self) {
        while !self.cluster.bindings.is_empty() && !self.random.one_in(5) {
            let binding = self.cluster.bindings.swap_remove(self.random.below(self.cluster.bindings.len()));
            self.cluster.accept(binding);
        }
        self.cluster.run(self.random.pick(&[0, 0, 1, 3, 25]));
        self.check();
        self.remove_victims();
    }

    fn remove_victims(&mut self) {
        for eviction in std::mem::take(&mut self.cluster.server.evictions) {
            if self.cluster.server.pods.contains_key(&eviction.victim.name) {
                self.cluster.delete(&eviction.victim.name);
            }
        }
    }

    fn check(&self) {
        let snapshot = self.cluster.scheduler.snapshot();
        for node in snapshot.nodes() {
            let real = node.pods().filter(|pod| pod.lifecycle != Lifecycle::Expected);
            assert!(
                real.map(|pod| pod.shape.requests.actual().get(&ResourceName::CPU)).sum::<u128>() <= 2000
            );
        }
        for Kind { member, minimum, .. } in &self.kinds {
            let name = &member.gang.name;
            let uids: BTreeSet<_> = self.members(name).map(|member| &member.pod.uid).collect();
            let lifecycles = snapshot.pods().filter(|pod| uids.contains(&pod.uid) && !pod.is_terminating());
            let lifecycles: Vec<_> = lifecycles.map(|pod| pod.lifecycle).collect();
            let is_whole = lifecycles.len() >= *minimum || !lifecycles.contains(&Lifecycle::Active);
            assert!(
                is_whole || self.disrupted.contains(name),
                "{name} needs {minimum} and has {lifecycles:?}"
            );
        }
    }

    /// Ends the faults, and waits for every back-off and time-out.
    fn run_until_quiet(&mut self) {
        self.cluster.server.unbindable.clear();
        self.cluster.server.holds_binds = false;
        for binding in std::mem::take(&mut self.cluster.bindings) {
            self.cluster.accept(binding);
        }
        while !self.cluster.run(400).affected().is_empty() {
            self.remove_victims();
        }
    }

    fn check_that_none_waits_in_vain(&self) {
        for Kind { member, minimum, cpus } in &self.kinds[..2] {
            let name = &member.gang.name;
            let count = |is_bound| {
                let staying = self.members(name).filter(|member| !member.pod.is_terminating());
                staying.filter(|member| member.pod.node.is_some() == is_bound).count()
            };
            let free = self.cluster.scheduler.snapshot().nodes().map(|node| {
                usize::try_from(2 - node.requested().get(&ResourceName::CPU).min(2000) / 1000).unwrap() / cpus
            });
            let needed = minimum.saturating_sub(count(true)).max(1);
            assert!(count(false) < needed || free.sum::<usize>() < needed, "{name} waits, and would fit");
        }
    }
}

#[test]
fn gangs_stay_whole_start_when_they_fit_and_leave_nothing_behind() {
    for seed in seeds(20) {
        let (_seed_printer, mut simulation) = (SeedPrinter(seed), Simulation::new(seed));
        for _ in 0..STEPS {
            (0..=simulation.random.below(2)).for_each(|_| simulation.change_something());
            simulation.advance();
        }
        simulation.run_until_quiet();
        if !simulation.has_contention {
            simulation.check_that_none_waits_in_vain();
        }

        for name in simulation.cluster.server.pods.keys().cloned().collect::<Vec<_>>() {
            simulation.cluster.delete(&name);
        }
        simulation.cluster.settle();
        let (snapshot, stats) =
            (simulation.cluster.scheduler.snapshot(), simulation.cluster.scheduler.stats());
        assert_eq!(snapshot.pods().count(), 0);
        assert_eq!([stats.active, stats.unschedulable, stats.held, stats.gated, stats.waiting_gangs], [0; 5]);
    }
}
