//! What must hold after any sequence of events.

use std::sync::Arc;

use bayplan_framework::engine::Path;
use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::BindError;
use bayplan_framework::profile::{Disabled, ProfileSpec};
use bayplan_framework::testing::{Generator, PodBuilder};
use bayplan_resources::Amount;
use bayplan_scheduler::Event;

use crate::harness::{TestCluster, profile, settings};

const NODES: usize = 12;

struct Simulation {
    cluster: TestCluster,
    random: Generator,
    /// What each call of `settle` returned.
    log: Vec<String>,
}

impl Simulation {
    fn change_something(&mut self, step: usize, shapes: &[PodBuilder]) {
        let node = self.random.node_name(NODES);
        let pods = &self.cluster.server.pods;
        let some_pod = pods.values().nth(self.random.below(pods.len())).map(|stored| Arc::clone(&stored.pod));
        match (self.random.below(20), some_pod) {
            (0 | 1, _) => _ = self.cluster.node(self.random.node(&node)),
            (2, _) => _ = self.cluster.send(Event::NodeGone(node)),
            (3, _) => _ = self.cluster.send(Event::Object(self.random.object())),
            (4..=8, Some(pod)) => _ = self.cluster.delete(&pod.name),
            (9, Some(mut pod)) => {
                Arc::make_mut(&mut pod).labels =
                    [("app", self.random.pick(&["web", "db"]))].into_iter().collect();
                self.cluster.pod(pod);
            }
            (10, Some(mut pod)) => {
                Arc::make_mut(&mut pod).lifecycle = Lifecycle::Terminating;
                self.cluster.pod(pod);
            }
            _ => {
                let shape = self.random.pick(shapes);
                let pod = self.random.labelled(shape, &format!("p{step}")).build();
                self.cluster.pod(pod);
            }
        }
    }

    /// Answers one bind: late, with or without storing it, and with the watch before or after the reply.
    fn answer(&mut self, may_fail: bool) {
        let binding = self.cluster.bindings.swap_remove(self.random.below(self.cluster.bindings.len()));
        let pod = self
            .cluster
            .server
            .pods
            .get_mut(&binding.pod().name)
            .map(|stored| &mut stored.pod)
            .filter(|pod| pod.node.is_none() && !pod.is_terminating());
        let stored = pod.filter(|_| !(may_fail && self.random.one_in(5))).map(|pod| {
            Arc::make_mut(pod).node = Some(binding.node().clone());
            Event::from(Arc::clone(pod))
        });
        let result = match (&stored, may_fail && self.random.one_in(3)) {
            (_, true) => Err(BindError::Uncertain("timed out".into())),
            (Some(_), false) => Ok(()),
            (None, false) => Err(BindError::Refused("refused".into())),
        };
        let mut events: Vec<_> = stored.into_iter().chain([binding.finish(result)]).collect();
        events.rotate_left(self.random.below(2));
        self.cluster.inbox.extend(events);
    }

    fn settle(&mut self) -> String {
        let in_flight = self.cluster.bindings.len();
        let actions = self.cluster.settle().actions();
        for binding in &self.cluster.bindings[in_flight..] {
            // A repeated bind keeps a room that the node may since have shrunk around.
            let is_repeat =
                self.log.iter().any(|earlier| earlier.contains(&format!("{} ->", binding.pod().name)));
            let node = self.cluster.scheduler.snapshot().node_named(binding.node()).unwrap();
            let used: Amount = node.pods().map(|pod| &**pod.pod().shape.requests.actual()).sum();
            let mut asked = binding.pod().shape.requests.actual().iter();
            assert!(
                is_repeat || asked.all(|(name, _)| used.get(name) <= node.allocatable.get(name)),
                "{} is overfilled",
                node.name
            );
        }
        self.log.push(actions.clone());
        actions
    }

    /// Lets every bind and back-off run its course, but not so long that all waiting pods are retried.
    fn run_until_quiet(&mut self) {
        while !self.cluster.bindings.is_empty()
            || self.cluster.scheduler.stats().backoff + self.cluster.scheduler.stats().assumed > 0
        {
            if self.cluster.bindings.is_empty() {
                self.cluster.skip(10);
            } else {
                self.answer(false);
            }
            self.settle();
        }
    }

    fn run(profile: &ProfileSpec, path: Path, seed: u64) -> Vec<String> {
        let mut settings = settings(profile.clone());
        // A reservation would keep waiting pods from room that they fit, which the checks take for a fault.
        settings.reservations.enabled = false;
        (settings.engine.path, settings.sweep_after) = (path, std::time::Duration::MAX);
        let cluster = TestCluster::new(settings).holding_binds().holding_evictions();
        let mut simulation = Self { cluster, random: Generator::new(seed), log: Vec::new() };
        let shapes: Vec<_> = (0..8).map(|_| simulation.random.shape(NODES)).collect();
        for step in 0..300 {
            simulation.change_something(step, &shapes);
            if !simulation.cluster.bindings.is_empty() && simulation.random.one_in(2) {
                simulation.answer(true);
            }
            simulation.settle();
            if step % 5 == 4 {
                simulation.run_until_quiet();
                // Only an eviction may come of this: as in kube-scheduler, not every chance to preempt wakes a pod.
                simulation.cluster.send(Event::Recheck);
                let overdue = simulation.settle();
                let may_preempt = profile.multi_point.disabled == Disabled::default();
                let is_nominating =
                    || simulation.cluster.scheduler.snapshot().all_nominees().next().is_some();
                assert!(
                    overdue.is_empty() || may_preempt && (overdue.starts_with("evict") || is_nominating()),
                    "seed {seed}, step {step}: {overdue} was overdue"
                );
                let waiting = simulation.cluster.waiting().filter(|pod| !pod.is_terminating());
                waiting.for_each(|pod| _ = overdue.is_empty().then(|| simulation.cluster.why(&pod.name)));
            }
        }
        for pod in simulation.cluster.pod_names() {
            simulation.cluster.delete(&pod);
        }
        simulation.settle();
        let (stats, root) = (
            simulation.cluster.scheduler.stats(),
            simulation.cluster.scheduler.cluster().default_partition().root().totals(),
        );
        assert_eq!(
            stats.placed + stats.active + stats.backoff + stats.unschedulable + stats.gated,
            0,
            "seed {seed}"
        );
        assert!(root.allocated.amount.is_zero() && root.pending.amount.is_zero(), "seed {seed}");
        assert_eq!(simulation.cluster.scheduler.snapshot().all_nominees().count(), 0, "seed {seed}");
        let said = simulation
            .cluster
            .output
            .reports
            .iter()
            .map(|report| format!("{}: {}", report.pod, report.message));
        simulation.log.extend(said);
        simulation.log
    }
}

fn check_seeds(profile: &ProfileSpec, seeds: std::ops::Range<u64>) -> String {
    let logs = seeds.map(|seed| {
        let actions = Simulation::run(profile, Path::Fast, seed);
        assert_eq!(actions, Simulation::run(profile, Path::Plain, seed), "seed {seed}");
        actions.join(" ")
    });
    logs.collect()
}

#[test]
fn no_pod_waits_that_could_run() {
    let mut profile = profile();
    profile.multi_point.disabled = Disabled::Named(vec!["DefaultPreemption".into()]);
    assert!(check_seeds(&profile, 0..30).matches("->").count() > 1000);
}

#[test]
fn no_pod_waits_that_could_run_with_preemption() {
    assert!(check_seeds(&profile(), 100..130).matches("evict ").count() > 50);
}
