//! What must hold after any sequence of events and reloads.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::{Name, Node};
use bayplan_framework::testing::Generator;
use bayplan_objects::{
    Application, ApplicationOrder, Queue, QueueKind, QueueOrigin, QueuePath, QueueState, UserLimit,
};
use bayplan_resources::Amount;
use bayplan_scheduler::WaitReason;

use super::random_changes::RandomChanges;
use super::*;

/// The test's own sums, from the pods that the API server has on nodes and the binds that are out.
struct Totals<'a> {
    cluster: &'a TestCluster,
    applications: BTreeMap<Name, (Name, Arc<Application>)>,
    placed: BTreeMap<&'a Name, &'a Name>,
}

fn queues_to_root(application: &Application) -> impl Iterator<Item = &Arc<Queue>> {
    std::iter::successors(Some(application.queue()), |queue| queue.parent())
}

fn group_of(application: &Application) -> Option<String> {
    queues_to_root(application).find_map(|queue| {
        let listed: Vec<_> = queue.settings().limits.iter().flat_map(|limit| limit.groups.clone()).collect();
        let named = listed.iter().find(|group| application.user().groups.contains(group));
        named.or(listed.iter().find(|group| group.as_str() == "*")).map(ToString::to_string)
    })
}

impl<'a> Totals<'a> {
    fn new(cluster: &'a TestCluster) -> Self {
        let in_flight = cluster.bindings.iter().map(|binding| (&binding.pod().name, binding.node()));
        let bound =
            cluster.server.pods.iter().filter_map(|(name, stored)| Some((name, stored.pod.node.as_ref()?)));
        let placed =
            in_flight.filter(|(name, _)| cluster.server.pods.contains_key(*name)).chain(bound).collect();
        Self { cluster, applications: cluster.applications(), placed }
    }

    fn size(&self, pod: &Name) -> &Amount {
        self.cluster.server.pods[pod].pod.shape.requests.actual()
    }

    /// Whether every limit has room for `pod` on top of the other placed pods. The `new` pods do not show
    /// that its application had started.
    fn has_quota(&self, pod: &Name, new: &[Name]) -> bool {
        let application = &self.applications[pod].1;
        let others = self.placed.keys().filter(|other| **other != pod);
        let others: Vec<_> =
            others.filter_map(|other| Some((*other, &self.applications.get(*other)?.1))).collect();
        let has_started =
            others.iter().any(|(other, owner)| Arc::ptr_eq(owner, application) && !new.contains(other));
        queues_to_root(application).all(|queue| {
            let within = |limit: &UserLimit, is_theirs: &dyn Fn(&Application) -> bool| {
                let below = others
                    .iter()
                    .filter(|(_, owner)| queues_to_root(owner).any(|ancestor| Arc::ptr_eq(ancestor, queue)));
                let theirs: Vec<_> = below.filter(|(_, owner)| is_theirs(owner)).collect();
                let used: Amount = theirs.iter().map(|(other, _)| self.size(other)).sum();
                let mut running: BTreeSet<_> = theirs.iter().map(|(_, owner)| Arc::as_ptr(owner)).collect();
                running.insert(Arc::as_ptr(application));
                let mut asked = self.size(pod).iter();
                asked.all(|(name, units)| limit.max.get(name).is_none_or(|max| used.get(name) + units <= max))
                    && (has_started
                        || limit.max_applications.is_none_or(|cap| running.len() <= cap.get() as usize))
            };
            let (settings, user, group) = (queue.settings(), &application.user().name, group_of(application));
            let mut queue_limit = UserLimit::default();
            (queue_limit.max, queue_limit.max_applications) =
                (settings.max.clone(), settings.max_applications);
            let of_user =
                |name: &str| settings.limits.iter().find(|limit| limit.users.contains(&name.into()));
            let of_group =
                |name: &str| settings.limits.iter().find(|limit| limit.groups.contains(&name.into()));
            within(&queue_limit, &|_| true)
                && (of_user(user.as_str()).or(of_user("*")))
                    .is_none_or(|limit| within(limit, &|other| other.user().name == *user))
                && (group.as_deref().and_then(of_group))
                    .is_none_or(|limit| within(limit, &|other| group_of(other) == group))
        })
    }

    fn partition_of(&self, node: &Node) -> Option<&'static str> {
        let settings = self.cluster.settings();
        match node.labels.get("pool").unwrap().as_str() {
            "spare" if !settings.node_selector.is_empty() => None,
            "edge" if settings.partitions.len() > 1 => Some("edge"),
            _ => Some("default"),
        }
    }

    fn fits(&self, pod: &Name, node: &Node) -> bool {
        let neighbours =
            self.placed.iter().filter(|(other, placed_on)| ***placed_on == node.name && **other != pod);
        let used: Amount = neighbours.map(|(other, _)| self.size(other)).sum();
        !node.unschedulable
            && self.partition_of(node) == Some(self.applications[pod].0.as_str())
            && self.size(pod).iter().all(|(name, units)| used.get(name) + units <= node.allocatable.get(name))
    }

    /// The waiting pods that are this scheduler's.
    fn waiting(&self) -> impl Iterator<Item = &'a Name> {
        let profiles = &self.cluster.settings().profiles;
        let waiting = self.cluster.server.pods.iter().filter(|(_, stored)| stored.pod.node.is_none());
        waiting
            .filter(|(_, stored)| {
                profiles.iter().any(|profile| profile.name == stored.pod.shape.scheduler_name)
            })
            .map(|(name, _)| name)
    }
}

struct Simulation {
    cluster: TestCluster,
    changes: RandomChanges,
    placements: usize,
}

impl Simulation {
    /// Steps, and checks the placements that this makes.
    fn step(&mut self) {
        let earlier = self.cluster.bindings.len();
        self.cluster.step();
        let made = &self.cluster.bindings[earlier..];
        if made.is_empty() {
            return;
        }
        let (totals, new) = (
            Totals::new(&self.cluster),
            made.iter().map(|binding| binding.pod().name.clone()).collect::<Vec<_>>(),
        );
        for (pod, binding) in new.iter().zip(made) {
            assert!(totals.has_quota(pod, &new), "{pod} passed a limit");
            assert!(
                totals.fits(pod, &self.cluster.server.nodes[binding.node()]),
                "{pod} does not belong on its node"
            );
        }
        self.placements += made.len();
    }

    fn answer(&mut self, may_fail: bool) {
        let (random, bindings) = (&mut self.changes.random, &mut self.cluster.bindings);
        let binding = bindings.swap_remove(random.below(bindings.len()));
        if may_fail && random.one_in(4) { self.cluster.refuse(binding) } else { self.cluster.accept(binding) }
    }

    /// Lets every bind and back-off run its course.
    fn run_until_quiet(&mut self) {
        loop {
            self.step();
            if !self.cluster.bindings.is_empty() {
                self.answer(false);
            } else if self.cluster.scheduler.stats().backoff > 0 {
                self.cluster.now += Duration::from_secs(10);
            } else {
                return;
            }
        }
    }

    fn check_waiting_pods(&self) {
        let totals = Totals::new(&self.cluster);
        for pod in totals.waiting() {
            let reason = self.cluster.last_report(pod).reason;
            let Some((_, application)) = totals.applications.get(pod) else {
                assert_eq!(reason, WaitReason::QueueUnavailable, "{pod}");
                continue;
            };
            if reason == WaitReason::WaitingInLine {
                assert_eq!(application.queue().settings().order, Some(ApplicationOrder::StrictFifo), "{pod}");
                let is_rival = |other: &Arc<Application>| Arc::ptr_eq(other.queue(), application.queue());
                let mut others = totals.waiting().filter(|other| *other != pod);
                assert!(
                    others
                        .any(|other| totals.applications.get(other).is_some_and(|entry| is_rival(&entry.1))),
                    "{pod} is first"
                );
            } else if !totals.has_quota(pod, &[]) {
                assert_eq!(reason, WaitReason::QuotaExceeded, "{pod}");
            } else if application.queue().settings().order != Some(ApplicationOrder::StrictFifo) {
                assert!(
                    !self.cluster.server.nodes.values().any(|node| totals.fits(pod, node)),
                    "{pod} could run, but is told {}",
                    self.cluster.why(pod)
                );
            }
        }
    }

    /// Reloads with decisions paused, and compares all state with that of a scheduler that has just started.
    fn check_reload(&mut self) {
        self.cluster.send(Event::Unsynced(Channel::Nodes)).reload(self.changes.settings());
        let mut fresh = self.cluster.restarted();
        fresh.send(Event::Unsynced(Channel::Nodes));
        let [reloaded, started] = [&mut self.cluster, &mut fresh].map(|cluster| {
            cluster.skip(30).settle();
            let describe = |(pod, (partition, application)): (Name, (Name, Arc<Application>))| {
                let queue: &QueuePath = application.queue().path();
                format!("{pod} is in {queue} of {partition}")
            };
            let mut lines: BTreeSet<_> = cluster.applications().into_iter().map(describe).collect();
            for partition in cluster.scheduler.cluster().partitions() {
                let name = partition.name();
                for mut queue in partition.queue_tree() {
                    if queue.state == QueueState::Draining {
                        // It takes nothing, so what it would take does not matter.
                        (queue.kind, queue.settings) = (QueueKind::Leaf, Arc::default());
                    }
                    // It counts from the start of each run.
                    queue.counters = bayplan_objects::QueueCounters::default();
                    lines.insert(format!("{name}: {queue:?}"));
                }
                lines.extend(partition.trackers().iter().map(|tracker| format!("{name}: {tracker:?}")));
                lines.insert(format!("{name}: {:?}, {:?}", partition.state(), partition.node_totals()));
            }
            lines
        });
        let only = |lines: &BTreeSet<String>, other| lines.difference(other).cloned().collect::<Vec<_>>();
        assert_eq!(only(&reloaded, &started), only(&started, &reloaded), "after a reload, and after a start");
        self.cluster.send(Event::Synced(Channel::Nodes));
    }

    fn check_that_all_goes(mut self) {
        for pod in self.cluster.server.pods.keys().cloned().collect::<Vec<_>>() {
            self.cluster.delete(&pod);
        }
        self.cluster.skip(30).settle();
        let partitions = self.cluster.scheduler.cluster().partitions();
        assert_eq!(partitions.len(), self.cluster.settings().partitions.len());
        for partition in partitions {
            assert!(partition.applications().is_empty() && partition.trackers().is_empty());
            assert!(partition.queue_tree().iter().all(|queue| queue.origin == QueueOrigin::Configured));
        }
    }
}

/// Returns the number of placements.
fn run(seed: u64, is_reproducible: bool) -> usize {
    let mut changes = RandomChanges { random: Generator::new(seed), is_reproducible, pods: 0 };
    let mut simulation = Simulation { cluster: TestCluster::new(changes.settings()), changes, placements: 0 };
    (0..6).for_each(|_| simulation.changes.node(&mut simulation.cluster));
    for step in 1..=90 {
        for _ in 0..=simulation.changes.random.below(3) {
            simulation.changes.change_something(&mut simulation.cluster);
        }
        if !simulation.cluster.bindings.is_empty() && simulation.changes.random.one_in(2) {
            simulation.answer(true);
        }
        simulation.step();
        if step % 6 == 0 {
            simulation.run_until_quiet();
            // Reports are rate-limited, so some come a second later.
            simulation.cluster.skip(1);
            simulation.run_until_quiet();
            simulation.check_waiting_pods();
        }
        if is_reproducible && step % 18 == 0 {
            simulation.check_reload();
        }
    }
    simulation.run_until_quiet();
    let placements = simulation.placements;
    simulation.check_that_all_goes();
    placements
}

fn check_seeds(is_reproducible: bool) {
    let results: Vec<_> =
        seeds(20).map(|seed| (seed, std::panic::catch_unwind(|| run(seed, is_reproducible)))).collect();
    let failed: Vec<_> = results.iter().filter(|(_, result)| result.is_err()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    assert!(results.iter().flat_map(|(_, placements)| placements).sum::<usize>() > 10 * results.len());
}

#[test]
fn totals_and_limits_hold_and_no_pod_waits_that_could_run() {
    check_seeds(false);
}

#[test]
fn a_reload_leaves_what_a_fresh_start_does() {
    check_seeds(true);
}
