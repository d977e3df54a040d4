//! A cluster with its schedulers, and all that can be done to them.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use bayplan_kubernetes::wire::Phase;
use bayplan_scheduler::Stats;
use bayplan_shim::Conflicts;

use crate::checks::{CheckResult, Invariant, Violation, first_unfinished};
use crate::cluster::{Node, Pod, Resource, Workload};
use crate::environment::{Due, Environment, Tally, Tracing};
use crate::network::{Delivery, FaultRates, SentCall, up_to};
use crate::policy::Policy;
use crate::replica::{Daemon, Input, Liveness, Replica, ReplicaId};
use crate::timeline::Time;

/// Longer than any of the loop's timers that the soak's policies set.
const QUIET: Duration = Duration::from_secs(35);
/// How long the scheduler has to come to rest.
const SETTLE_TIMEOUT: Duration = Duration::from_mins(10);
const LONGEST_RESTART: Duration = Duration::from_secs(20);

/// A model cluster, and replicas of the real scheduler that run against it.
pub struct World {
    pub(crate) environment: Environment,
    pub(crate) policy: Rc<Policy>,
    pub(crate) replicas: BTreeMap<ReplicaId, Replica>,
    started: u32,
    last_change: Time,
    /// How many seconds the wall clock of a new replica may be off.
    pub(crate) skew: i32,
}

/// What users, operators and bad luck do.
impl World {
    /// An empty cluster with no faults, with no replica yet.
    pub fn new(seed: u64, policy: Policy, tracing: Tracing) -> Self {
        let mut environment = Environment::new(seed, tracing);
        environment.note("admin", format_args!("configures\n{policy}"));
        let (replicas, policy) = (BTreeMap::new(), Rc::new(policy));
        Self { environment, policy, replicas, started: 0, last_change: Time::ZERO, skew: 0 }
    }

    /// Sets how often faults happen from now on.
    pub fn set_fault_rates(&mut self, fault_rates: FaultRates) {
        self.environment.note("fault", format_args!("{fault_rates:?}"));
        self.environment.fault_rates = fault_rates;
    }

    /// Adds or changes a node.
    pub fn put_node(&mut self, node: Node) {
        let Node { name, size, zone, is_tainted, state } = &node;
        let taint = if *is_tainted { ", tainted" } else { "" };
        self.environment
            .note("admin", format_args!("puts node {name}: {size}, zone {zone}{taint}, {state:?}"));
        self.environment.cluster.put_node(node);
    }

    /// Deletes a node. Its pods go 40 seconds later, unless it is back by then.
    pub fn remove_node(&mut self, name: &str) {
        self.environment.cluster.remove_node(name);
    }

    /// Creates a workload, after deleting any other of its name.
    pub fn submit(&mut self, workload: Workload) {
        self.environment.note("user", format_args!("submits {workload}"));
        self.environment.cluster.submit(self.environment.timeline.now(), workload);
    }

    /// Deletes a workload and its pods.
    pub fn withdraw(&mut self, name: &str) {
        self.environment.note("user", format_args!("withdraws {name}"));
        self.environment.cluster.withdraw(self.environment.timeline.now(), name);
    }

    /// Binds a waiting pod, as an operator or another scheduler would.
    pub fn bind_by_hand(&mut self, pod: &str, node: &str) {
        self.environment.note("user", format_args!("binds {pod} to {node}"));
        self.environment.checker.unfenced.extend(self.environment.cluster.bind_by_hand(pod, node));
    }

    pub(crate) fn delete_pod(&mut self, uid: u64) {
        self.environment.note("user", format_args!("deletes pod #{uid}"));
        self.environment.cluster.delete_pod(self.environment.timeline.now(), uid);
    }

    pub(crate) fn fail_pod(&mut self, uid: u64) {
        self.environment.cluster.end_pod(uid, Phase::Failed);
    }

    /// Changes the configuration file. Each replica notices in its own time.
    pub fn reload(&mut self, policy: Policy) {
        self.environment.note("admin", format_args!("configures\n{policy}"));
        self.environment.count("reloads");
        self.policy = Rc::new(policy);
        for id in self.replicas.keys() {
            let lag = self.environment.lag();
            self.environment.timeline.after(lag, Due::Input(*id, Input::Reload));
        }
    }

    /// Adds a replica. Whenever one ends, another takes its place within 20 seconds.
    pub fn start_replica(&mut self) -> ReplicaId {
        self.started += 1;
        let (id, skew) = (ReplicaId(self.started), self.environment.rng.i32(-self.skew..=self.skew));
        self.environment.note(id, format_args!("is started, with a clock {skew} s ahead"));
        self.replicas.insert(id, Replica::start(id, skew, &mut self.environment));
        id
    }

    /// Ends a replica at once. What it has sent may still land.
    pub fn crash(&mut self, id: ReplicaId) {
        self.fault("crashes", format_args!("{id} crashes"));
        self.remove_replica(id);
    }

    /// Sends a replica SIGTERM.
    pub fn terminate(&mut self, id: ReplicaId) {
        self.fault("terminations", format_args!("{id} gets SIGTERM"));
        self.environment.timeline.after(Duration::ZERO, Due::Input(id, Input::Terminate));
    }

    /// Stops a replica's threads for a while. Its clocks go on.
    pub fn freeze(&mut self, id: ReplicaId, time: Duration) {
        self.fault("freezes", format_args!("{id} freezes for {time:.3?}"));
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.frozen_until = replica.frozen_until.max(self.environment.now() + time);
        }
    }

    /// Loses a replica's requests for a while, and holds up its watches.
    pub fn cut_off(&mut self, id: ReplicaId, time: Duration) {
        self.fault("partitions", format_args!("{id} is cut off for {time:.3?}"));
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.cut_off(self.environment.now() + time);
        }
    }

    /// Holds up one watch. It loses nothing.
    pub fn stall_watch(&mut self, id: ReplicaId, resource: Resource, time: Duration) {
        self.fault("stalled watches", format_args!("{id}'s watch of {resource:?} stalls for {time:.3?}"));
        if let Some(daemon) = self.replicas.get_mut(&id).and_then(|replica| replica.daemon.as_mut()) {
            daemon.disturb(&mut self.environment, resource, |watch, environment| {
                watch.stall(environment.now() + time);
            });
        }
    }

    /// Has one watch miss everything for a while, and then list again.
    pub fn break_watch(&mut self, id: ReplicaId, resource: Resource, time: Duration) {
        self.fault("broken watches", format_args!("{id}'s watch of {resource:?} breaks for {time:.3?}"));
        if let Some(daemon) = self.replicas.get_mut(&id).and_then(|replica| replica.daemon.as_mut()) {
            daemon.disturb(&mut self.environment, resource, |watch, environment| {
                watch.relist(environment, time);
            });
        }
    }

    /// Sets what happens to the next bind. Further calls apply to the binds after it.
    pub fn set_next_bind_delivery(&mut self, delivery: Delivery) {
        self.environment.bind_deliveries.push_back(delivery);
    }

    fn fault(&mut self, kind: &'static str, what: fmt::Arguments<'_>) {
        self.environment.count(kind);
        self.environment.note("fault", what);
    }
}

/// The passing of time.
impl World {
    /// Runs until `time` has passed, or an invariant fails.
    pub fn run_for(&mut self, time: Duration) -> CheckResult {
        self.run_until(time, |_| false).map(drop)
    }

    /// Runs until `is_reached`, but for no longer than `limit`. Returns whether it was reached.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut is_reached: impl FnMut(&Self) -> bool,
    ) -> CheckResult<bool> {
        let end = self.environment.now() + limit;
        loop {
            self.publish_changes();
            if is_reached(self) {
                return Ok(true);
            }
            let Some(due) = self.environment.timeline.advance(end) else { return Ok(false) };
            self.step(due).inspect_err(|_| self.publish_changes())?;
        }
    }

    /// Runs until nothing moves and the scheduler has left nothing undone. That must take under ten minutes.
    pub fn settle(&mut self) -> CheckResult {
        let deadline = self.environment.now() + SETTLE_TIMEOUT;
        let detail = format!("the cluster still changes after {SETTLE_TIMEOUT:?} of calm");
        let mut result = Err(Violation { invariant: Invariant::ComesToRest, detail });
        while result.is_err() && self.environment.now() < deadline {
            self.run_for(QUIET / 7)?;
            let is_quiet = self.environment.now() >= self.last_change + QUIET;
            if is_quiet && !self.environment.cluster.pods().any(Pod::is_terminating) {
                let daemons =
                    self.replicas.iter().filter_map(|(id, replica)| Some((*id, replica.daemon.as_ref()?)));
                let loops: Vec<_> = daemons.map(|(id, daemon)| (id, daemon.scheduler())).collect();
                result = first_unfinished(&self.environment.cluster, &self.policy, &loops);
            }
        }
        result
    }

    fn step(&mut self, due: Due) -> CheckResult {
        let environment = &mut self.environment;
        match due {
            Due::Input(id, input) => match self.replicas.get_mut(&id) {
                Some(replica) if replica.frozen_until > environment.now() => {
                    environment.timeline.at(replica.frozen_until, Due::Input(id, input));
                }
                Some(replica) => {
                    let life = replica.handle(environment, &self.policy, input)?;
                    if life == Liveness::Ends {
                        environment.note(id, "exits");
                        self.remove_replica(id);
                    }
                }
                None => {}
            },
            Due::Arrival(sent_call) => self.serve(*sent_call)?,
            Due::ControllerTask(task) => {
                environment.cluster.perform(
                    environment.timeline.now(),
                    task,
                    &environment.fault_rates,
                    &mut environment.rng,
                );
            }
            Due::Restart => _ = self.start_replica(),
        }
        Ok(())
    }

    fn serve(&mut self, SentCall { call, from, sent, term, return_to }: SentCall) -> CheckResult {
        let environment = &mut self.environment;
        let what = (environment.trace.is_some() && call.needs_lease()).then(|| format!("{from}'s {call}"));
        let outcome = environment.cluster.serve(environment.timeline.now(), call);
        match (what, &outcome) {
            (Some(what), Ok(_)) => environment.note("server", format_args!("takes {what}")),
            (Some(what), Err(error)) => environment.note("server", format_args!("refuses {what}: {error}")),
            (None, _) => {}
        }
        let reply = match outcome {
            Ok((answer, effect)) => {
                Ok(environment.observe_effect(from, sent, term, effect).map(|()| answer)?)
            }
            Err(error) => Err(error),
        };
        if let Some((requester, back)) = return_to {
            environment.timeline.after(back, Due::Input(from, Input::Reply(requester, reply)));
        }
        Ok(())
    }

    /// Tells the watches and the controllers what has changed.
    fn publish_changes(&mut self) {
        let environment = &mut self.environment;
        for change in std::mem::take(&mut environment.cluster.changes) {
            self.last_change = environment.now();
            environment.note("server", &change);
            environment.observe_change(&change);
            for daemon in self.replicas.values_mut().filter_map(|replica| replica.daemon.as_mut()) {
                daemon.notify(environment, &change);
            }
        }
        for task in std::mem::take(&mut environment.cluster.controller_tasks) {
            let time = environment.cluster.time_for(&task, &environment.fault_rates, &mut environment.rng);
            environment.timeline.after(time, Due::ControllerTask(task));
        }
    }

    fn remove_replica(&mut self, id: ReplicaId) {
        if self.replicas.remove(&id).is_some() {
            self.environment.timeline.after(up_to(&mut self.environment.rng, LONGEST_RESTART), Due::Restart);
        }
    }
}

/// What can be seen of it.
impl World {
    /// Each pod that has not finished, by name: `a:n1 b:-` has `a` on a node and `b` waiting.
    pub fn placements(&self) -> String {
        let pods = self.environment.cluster.pods().filter(|pod| !pod.is_finished());
        let placements = pods.map(|pod| format!("{}:{}", pod.name, pod.node.as_deref().unwrap_or("-")));
        placements.collect::<Vec<_>>().join(" ")
    }

    /// The node that a pod is bound to.
    pub fn node_of(&self, pod: &str) -> Option<&str> {
        self.environment.cluster.pod_named(pod)?.node.as_deref()
    }

    /// The message in which a pod says why it waits.
    pub fn message_of(&self, pod: &str) -> Option<&str> {
        Some(&self.environment.cluster.pod_named(pod)?.refusal.as_ref()?.message)
    }

    /// The replica that the lease names, if it is alive.
    pub fn leader(&self) -> Option<ReplicaId> {
        self.replicas.keys().copied().find(|id| self.environment.holds_lease(*id))
    }

    /// The counts of each replica's loop.
    pub fn loops(&self) -> Vec<(ReplicaId, Stats)> {
        let stats = |replica: &Replica| Some(replica.daemon.as_ref()?.scheduler().stats());
        self.replicas.iter().filter_map(|(id, replica)| Some((*id, stats(replica)?))).collect()
    }

    /// What a replica has seen other schedulers do.
    pub fn conflicts(&self, id: ReplicaId) -> Option<Conflicts> {
        Some(self.replicas.get(&id)?.daemon.as_ref()?.conflicts())
    }

    /// How many requests are unanswered, the lease's aside.
    pub fn requests_in_flight(&self) -> usize {
        self.replicas
            .values()
            .filter_map(|replica| replica.daemon.as_ref())
            .map(Daemon::requests_in_flight)
            .sum()
    }

    /// How often each kind of thing has happened.
    pub fn tally(&self) -> &Tally {
        &self.environment.tally
    }

    /// What has happened, if that is traced.
    pub fn trace(&self) -> &str {
        self.environment.trace.as_deref().unwrap_or_default()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("now", &self.environment.now()).finish_non_exhaustive()
    }
}
