//! A cluster with its schedulers, and all that can be done to them.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use bayplan_kubernetes::wire::Phase;
use bayplan_scheduler::Stats;
use bayplan_shim::Conflicts;

use crate::agenda::Time;
use crate::checks::{Invariant, Verdict, Violation, loose_end};
use crate::cluster::{Node, Pod, Resource, Workload};
use crate::network::{Fate, Parcel, Weather, up_to};
use crate::policy::Policy;
use crate::replica::{Cue, Daemon, Life, Replica, ReplicaId};
use crate::stage::{Due, Stage, Tally, Tracing};

/// Longer than any of the loop's timers that the soak's policies set.
const QUIET: Duration = Duration::from_secs(35);
/// How long the scheduler has to come to rest.
const PATIENCE: Duration = Duration::from_mins(10);
const LONGEST_RESTART: Duration = Duration::from_secs(20);

/// A model cluster, and replicas of the real scheduler that run against it.
pub struct World {
    pub(crate) stage: Stage,
    pub(crate) policy: Rc<Policy>,
    pub(crate) replicas: BTreeMap<ReplicaId, Replica>,
    started: u32,
    last_change: Time,
    /// How many seconds the wall clock of a new replica may be off.
    pub(crate) skew: i32,
}

/// What users, operators and bad luck do.
impl World {
    /// An empty cluster in calm weather, with no replica yet.
    pub fn new(seed: u64, policy: Policy, tracing: Tracing) -> Self {
        let mut stage = Stage::new(seed, tracing);
        stage.note("admin", format_args!("configures\n{policy}"));
        let (replicas, policy) = (BTreeMap::new(), Rc::new(policy));
        Self { stage, policy, replicas, started: 0, last_change: Time::ZERO, skew: 0 }
    }

    /// From now on things go this badly.
    pub fn set_weather(&mut self, weather: Weather) {
        self.stage.note("fault", format_args!("{weather:?}"));
        self.stage.weather = weather;
    }

    /// Adds or changes a node.
    pub fn put_node(&mut self, node: Node) {
        let Node { name, size, zone, state } = &node;
        self.stage.note("admin", format_args!("puts node {name}: {size}, zone {zone}, {state:?}"));
        self.stage.cluster.put_node(node);
    }

    /// Deletes a node. Its pods go 40 seconds later, unless it is back by then.
    pub fn remove_node(&mut self, name: &str) {
        self.stage.cluster.remove_node(name);
    }

    /// Creates a workload, after deleting any other of its name.
    pub fn submit(&mut self, workload: Workload) {
        self.stage.note("user", format_args!("submits {workload}"));
        self.stage.cluster.submit(self.stage.agenda.now(), workload);
    }

    /// Deletes a workload and its pods.
    pub fn withdraw(&mut self, name: &str) {
        self.stage.note("user", format_args!("withdraws {name}"));
        self.stage.cluster.withdraw(self.stage.agenda.now(), name);
    }

    /// Binds a waiting pod, as an operator or another scheduler would.
    pub fn bind_by_hand(&mut self, pod: &str, node: &str) {
        self.stage.note("user", format_args!("binds {pod} to {node}"));
        self.stage.judge.unfenced.extend(self.stage.cluster.bind_by_hand(pod, node));
    }

    pub(crate) fn delete_pod(&mut self, uid: u64) {
        self.stage.note("user", format_args!("deletes pod #{uid}"));
        self.stage.cluster.delete_pod(self.stage.agenda.now(), uid);
    }

    pub(crate) fn fail_pod(&mut self, uid: u64) {
        self.stage.cluster.end_pod(uid, Phase::Failed);
    }

    /// Changes the configuration file. Each replica notices in its own time.
    pub fn reload(&mut self, policy: Policy) {
        self.stage.note("admin", format_args!("configures\n{policy}"));
        self.stage.count("reloads");
        self.policy = Rc::new(policy);
        for id in self.replicas.keys() {
            let lag = self.stage.lag();
            self.stage.agenda.after(lag, Due::Cue(*id, Cue::Reload));
        }
    }

    /// Adds a replica. Whenever one ends, another takes its place within 20 seconds.
    pub fn start_replica(&mut self) -> ReplicaId {
        self.started += 1;
        let (id, skew) = (ReplicaId(self.started), self.stage.rng.i32(-self.skew..=self.skew));
        self.stage.note(id, format_args!("is started, with a clock {skew} s ahead"));
        self.replicas.insert(id, Replica::start(id, skew, &mut self.stage));
        id
    }

    /// Ends a replica at once. What it has sent may still land.
    pub fn crash(&mut self, id: ReplicaId) {
        self.fault("crashes", format_args!("{id} crashes"));
        self.bury(id);
    }

    /// Sends a replica SIGTERM.
    pub fn terminate(&mut self, id: ReplicaId) {
        self.fault("terminations", format_args!("{id} gets SIGTERM"));
        self.stage.agenda.after(Duration::ZERO, Due::Cue(id, Cue::Terminate));
    }

    /// Stops a replica's threads for a while. Its clocks go on.
    pub fn freeze(&mut self, id: ReplicaId, time: Duration) {
        self.fault("freezes", format_args!("{id} freezes for {time:.3?}"));
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.frozen_until = replica.frozen_until.max(self.stage.now() + time);
        }
    }

    /// Loses a replica's requests for a while, and holds up its watches.
    pub fn cut_off(&mut self, id: ReplicaId, time: Duration) {
        self.fault("partitions", format_args!("{id} is cut off for {time:.3?}"));
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.cut_off(self.stage.now() + time);
        }
    }

    /// Holds up one watch. It loses nothing.
    pub fn stall_watch(&mut self, id: ReplicaId, resource: Resource, time: Duration) {
        self.fault("stalled watches", format_args!("{id}'s watch of {resource:?} stalls for {time:.3?}"));
        if let Some(daemon) = self.replicas.get_mut(&id).and_then(|replica| replica.daemon.as_mut()) {
            daemon.disturb(&mut self.stage, resource, |watch, stage| watch.stall(stage.now() + time));
        }
    }

    /// Has one watch miss everything for a while, and then list again.
    pub fn break_watch(&mut self, id: ReplicaId, resource: Resource, time: Duration) {
        self.fault("broken watches", format_args!("{id}'s watch of {resource:?} breaks for {time:.3?}"));
        if let Some(daemon) = self.replicas.get_mut(&id).and_then(|replica| replica.daemon.as_mut()) {
            daemon.disturb(&mut self.stage, resource, |watch, stage| watch.relist(stage, time));
        }
    }

    /// Decides what becomes of the next bind for which that is still open.
    pub fn doom_bind(&mut self, fate: Fate) {
        self.stage.bind_fates.push_back(fate);
    }

    fn fault(&mut self, kind: &'static str, what: fmt::Arguments<'_>) {
        self.stage.count(kind);
        self.stage.note("fault", what);
    }
}

/// The passing of time.
impl World {
    /// Runs until `time` has passed, or an invariant fails.
    pub fn run_for(&mut self, time: Duration) -> Verdict {
        self.run_until(time, |_| false).map(drop)
    }

    /// Runs until `is_reached`, but for no longer than `limit`. Returns whether it was reached.
    pub fn run_until(&mut self, limit: Duration, mut is_reached: impl FnMut(&Self) -> bool) -> Verdict<bool> {
        let end = self.stage.now() + limit;
        loop {
            self.spread_news();
            if is_reached(self) {
                return Ok(true);
            }
            let Some(due) = self.stage.agenda.advance(end) else { return Ok(false) };
            self.step(due).inspect_err(|_| self.spread_news())?;
        }
    }

    /// Runs until nothing moves and the scheduler has left nothing undone. That must take under ten minutes.
    pub fn settle(&mut self) -> Verdict {
        let deadline = self.stage.now() + PATIENCE;
        let detail = format!("the cluster still changes after {PATIENCE:?} of calm");
        let mut verdict = Err(Violation { invariant: Invariant::ComesToRest, detail });
        while verdict.is_err() && self.stage.now() < deadline {
            self.run_for(QUIET / 7)?;
            let is_quiet = self.stage.now() >= self.last_change + QUIET;
            if is_quiet && !self.stage.cluster.pods().any(Pod::is_terminating) {
                verdict = loose_end(&self.stage.cluster, &self.policy, &self.loops());
            }
        }
        verdict
    }

    fn step(&mut self, due: Due) -> Verdict {
        let stage = &mut self.stage;
        match due {
            Due::Cue(id, cue) => match self.replicas.get_mut(&id) {
                Some(replica) if replica.frozen_until > stage.now() => {
                    stage.agenda.at(replica.frozen_until, Due::Cue(id, cue));
                }
                Some(replica) => {
                    let life = replica.handle(stage, &self.policy, cue)?;
                    if life == Life::Ends {
                        stage.note(id, "exits");
                        self.bury(id);
                    }
                }
                None => {}
            },
            Due::Arrival(parcel) => self.serve(*parcel)?,
            Due::Duty(duty) => {
                stage.cluster.perform(stage.agenda.now(), duty, &stage.weather, &mut stage.rng);
            }
            Due::Restart => _ = self.start_replica(),
        }
        Ok(())
    }

    fn serve(&mut self, Parcel { call, from, sent, term, return_to }: Parcel) -> Verdict {
        let stage = &mut self.stage;
        let what = (stage.trace.is_some() && call.needs_lease()).then(|| format!("{from}'s {call}"));
        let outcome = stage.cluster.serve(stage.agenda.now(), call);
        match (what, &outcome) {
            (Some(what), Ok(_)) => stage.note("server", format_args!("takes {what}")),
            (Some(what), Err(error)) => stage.note("server", format_args!("refuses {what}: {error}")),
            (None, _) => {}
        }
        let reply = match outcome {
            Ok((answer, effect)) => Ok(stage.witness_effect(from, sent, term, effect).map(|()| answer)?),
            Err(error) => Err(error),
        };
        if let Some((ticket, back)) = return_to {
            stage.agenda.after(back, Due::Cue(from, Cue::Reply(ticket, reply)));
        }
        Ok(())
    }

    /// Tells the watches and the controllers what has changed.
    fn spread_news(&mut self) {
        let stage = &mut self.stage;
        for change in std::mem::take(&mut stage.cluster.changes) {
            self.last_change = stage.now();
            stage.note("server", &change);
            for daemon in self.replicas.values_mut().filter_map(|replica| replica.daemon.as_mut()) {
                daemon.notify(stage, &change);
            }
        }
        for duty in std::mem::take(&mut stage.cluster.duties) {
            let time = stage.cluster.time_for(&duty, &stage.weather, &mut stage.rng);
            stage.agenda.after(time, Due::Duty(duty));
        }
    }

    fn bury(&mut self, id: ReplicaId) {
        if self.replicas.remove(&id).is_some() {
            self.stage.agenda.after(up_to(&mut self.stage.rng, LONGEST_RESTART), Due::Restart);
        }
    }
}

/// What can be seen of it.
impl World {
    /// Each pod that has not finished, by name: `a:n1 b:-` has `a` on a node and `b` waiting.
    pub fn placements(&self) -> String {
        let pods = self.stage.cluster.pods().filter(|pod| !pod.is_finished());
        let placements = pods.map(|pod| format!("{}:{}", pod.name, pod.node.as_deref().unwrap_or("-")));
        placements.collect::<Vec<_>>().join(" ")
    }

    /// The node that a pod is bound to.
    pub fn node_of(&self, pod: &str) -> Option<&str> {
        self.stage.cluster.pod_named(pod)?.node.as_deref()
    }

    /// The message in which a pod says why it waits.
    pub fn message_of(&self, pod: &str) -> Option<&str> {
        Some(&self.stage.cluster.pod_named(pod)?.refusal.as_ref()?.message)
    }

    /// The replica that the lease names, if it is alive.
    pub fn leader(&self) -> Option<ReplicaId> {
        self.replicas.keys().copied().find(|id| self.stage.holds_lease(*id))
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
        &self.stage.tally
    }

    /// What has happened, if that is traced.
    pub fn trace(&self) -> &str {
        self.stage.trace.as_deref().unwrap_or_default()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("now", &self.stage.now()).finish_non_exhaustive()
    }
}
