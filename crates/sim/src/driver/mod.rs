//! Steps the loop on a virtual clock, and carries out its actions at once.

mod backlog;
mod jobs;
mod replay;
mod stages;
mod tracked;
mod usage;
mod victims;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node, Uid};
use bayplan_kubernetes::{detachments_of, devices_of};
use bayplan_scheduler::{Action, Channel, Event, Scheduler};
use foldhash::HashMap;
use futures::executor::block_on;

use self::replay::Timeline;
use self::stages::Stages;
use self::tracked::{State, Tracked};
use crate::admission::{AdmittedPod, Arrival, Milestone};
use crate::layout::escape_controls;
use crate::progress::{Observer, Stage};
use crate::report::{EvictedPod, PartitionResult, ReplayResult, Report, ResourceUsage};

/// How often the clock may jump without a replay. A plugin that always fails would otherwise back off for ever.
const MAX_JUMPS: usize = 100;
/// So many times at most, every waiting pod is tried once more after the last evictions.
const MAX_RECHECKS: usize = 4;

pub(crate) struct Driver {
    pub(crate) scheduler: Scheduler,
    /// The scheduler names that the loop takes. Empty if it takes all.
    own_names: Vec<Name>,
    observer: Observer,
    /// How many pods have started, until all have had their chance.
    started: Option<usize>,
    now: SystemTime,
    deadline: Option<SystemTime>,
    pods: Vec<Tracked>,
    /// The pods that the loop knows as waiting or running.
    positions: HashMap<Uid, usize>,
    /// Only a replay has one.
    timeline: Option<Timeline>,
    stages: Stages,
    /// What is yet to be sent of the volumes of pods that have gone.
    detachments: Vec<Event>,
    evicted: Vec<EvictedPod>,
    withheld: Vec<EvictedPod>,
    warnings: Vec<String>,
}

impl Driver {
    pub(crate) fn new(
        scheduler: Scheduler,
        own_names: Vec<Name>,
        observer: Observer,
        now: SystemTime,
    ) -> Self {
        Self {
            scheduler,
            own_names,
            observer,
            started: Some(0),
            now,
            deadline: None,
            pods: Vec::new(),
            positions: HashMap::default(),
            timeline: None,
            stages: Stages::default(),
            detachments: Vec::new(),
            evicted: Vec::new(),
            withheld: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The nodes that the loop uses, by name.
    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        let mut nodes: Vec<_> =
            self.scheduler.snapshot().nodes().map(|node| Arc::clone(node.facts())).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        nodes
    }

    /// Sends `events`, then the result of every action, until no action follows.
    pub(crate) fn send(&mut self, mut events: Vec<Event>) {
        let mut actions = Vec::new();
        loop {
            self.deadline = self.scheduler.step(self.now, events.drain(..), &mut actions);
            events.extend(actions.drain(..).filter_map(|action| self.carry_out(action)));
            events.append(&mut self.detachments);
            self.create_due_stages(&mut events);
            if events.is_empty() {
                return;
            }
            if let Some(started) = self.started {
                self.observer.tell(Stage::Scheduling, started, Some(self.pods.len()));
            }
        }
    }

    /// All pods arrive at once, and none ends.
    pub(crate) fn run(&mut self, pods: Vec<AdmittedPod>) -> Report {
        let created = pods.iter().map(|admitted| admitted.submission.pod.created + Duration::from_secs(1));
        self.now = created.fold(self.now, Ord::max);
        self.pods = pods.into_iter().map(Tracked::new).collect();
        let mut first: Vec<_> = (0..self.pods.len()).collect();
        first.retain(|pod| self.pods[*pod].admitted.timing.arrival != Arrival::InStage);
        let events = first.into_iter().map(|pod| self.arrive(pod)).collect();
        self.sync(events);
        self.settle();
        self.bring_victims_back();
        // The loop estimates start times only once the pods are parked again.
        self.send(Vec::new());
        self.look_up_charges();
        self.report(None)
    }

    /// Lets the loop do all that it can without any pod ending.
    fn settle(&mut self) {
        for _ in 0..MAX_RECHECKS {
            self.await_pauses();
            let evictions = self.scheduler.stats().evictions;
            // A parked pod's message describes the cluster as it was when the pod was tried, entitlements may lag, and a
            // costly search for victims may have been put off.
            self.send(vec![Event::Recheck]);
            if self.scheduler.stats().evictions == evictions {
                break;
            }
        }
    }

    /// Ends the first lists with `events`, and lets the loop decide.
    fn sync(&mut self, mut events: Vec<Event>) {
        // The pods get their queues, and the queues exact entitlements, before the first decision. A large
        // tree would otherwise wait for a timer, and the clock stands still while pods are placed.
        events.extend([Channel::Pods, Channel::Objects].map(Event::Synced));
        self.send(events);
        self.send(vec![Event::Recheck, Event::Synced(Channel::Nodes)]);
    }

    /// Sits out back-offs and Permit waits, but no reservation, time-out or periodic retry.
    fn await_pauses(&mut self) {
        for _ in 0..MAX_JUMPS {
            let stats = self.scheduler.stats();
            let is_paused =
                stats.active + stats.backoff > 0 || self.scheduler.snapshot().waiting_pods().next().is_some();
            let Some(deadline) = self.deadline.filter(|_| is_paused) else { break };
            self.now = self.now.max(deadline);
            self.send(Vec::new());
        }
    }

    fn carry_out(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Bind(binding) => Some(block_on(binding.run())),
            Action::Consult(consultation) => Some(block_on(consultation.run())),
            Action::Evict(eviction) => Some(self.evict(*self.positions.get(&eviction.victim.uid)?, eviction)),
            Action::Withheld(eviction) => {
                self.withheld.push(self.describe(*self.positions.get(&eviction.victim.uid)?, eviction));
                None
            }
            Action::Fail { pod, message, .. } => {
                Some(self.leave(self.waiting(&pod.uid)?, State::Failed(Some(message))))
            }
            Action::Report(report) => {
                let pod = self.waiting(&report.pod.uid)?;
                self.pods[pod].state = State::Waiting(Some(report));
                None
            }
            Action::Scheduled { pod, node, .. } => Some(self.bind(self.waiting(&pod.uid)?, node)),
            Action::Warn(warning) => {
                let warning = escape_controls(&warning);
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
                None
            }
            _ => None,
        }
    }

    fn waiting(&self, uid: &Uid) -> Option<usize> {
        self.positions.get(uid).copied().filter(|pod| matches!(self.pods[*pod].state, State::Waiting(_)))
    }

    fn arrive(&mut self, pod: usize) -> Event {
        let tracked = &mut self.pods[pod];
        self.positions.insert(tracked.pod().uid.clone(), pod);
        tracked.arrived.get_or_insert(self.now);
        (tracked.state, tracked.ended) = (State::Waiting(None), None);
        if tracked.pod().node.is_some() {
            self.start(pod);
        } else {
            tracked.address_to(&self.own_names);
        }
        self.pods[pod].event()
    }

    fn bind(&mut self, pod: usize, node: Name) -> Event {
        let bound = self.pods[pod].pod_mut();
        (bound.node, bound.nominated_node, bound.started) = (Some(node), None, Some(self.now));
        self.start(pod);
        self.pods[pod].event()
    }

    fn start(&mut self, pod: usize) {
        let tracked = &mut self.pods[pod];
        tracked.state = State::Running;
        self.started = self.started.map(|started| started + usize::from(tracked.first_start.is_none()));
        tracked.first_start.get_or_insert(self.now);
        tracked.devices = devices_of(self.scheduler.snapshot(), tracked.pod());
        if let Some(timeline) = &mut self.timeline {
            timeline.started(pod, tracked, self.now);
        }
        self.note_start(pod);
    }

    /// Ends a pod's wait or run.
    fn leave(&mut self, pod: usize, state: State) -> Event {
        if self.pods[pod].charge.is_none() {
            self.look_up_charges();
        }
        self.look_up_size(pod);
        let detachments = detachments_of(self.scheduler.snapshot(), self.pods[pod].pod());
        self.detachments.extend(detachments.into_iter().map(Event::Object));
        if matches!(state, State::Succeeded) {
            self.stages.reach(pod, Milestone::Success);
        }
        let tracked = &mut self.pods[pod];
        self.positions.remove(&tracked.pod().uid);
        let has_run = matches!(std::mem::replace(&mut tracked.state, state), State::Running);
        tracked.ended = Some(self.now);
        if let Some(timeline) = &mut self.timeline {
            timeline.left(pod, tracked, has_run, self.now);
        }
        tracked.event()
    }

    /// Only the loop knows how much a pod's device claims add to its size.
    fn look_up_size(&mut self, pod: usize) {
        let (tracked, snapshot) = (&mut self.pods[pod], self.scheduler.snapshot());
        let node = tracked
            .pod()
            .node
            .as_ref()
            .filter(|_| !tracked.pod().claims.is_empty())
            .and_then(|name| snapshot.node_named(name));
        if let Some(placed) = node.and_then(|node| node.pods().find(|placed| placed.uid == tracked.pod().uid))
        {
            tracked.pod_mut().shape = placed.shape.clone();
            self.timeline.iter_mut().for_each(|timeline| timeline.usage.resize(pod, &placed));
        }
    }

    /// The cluster has no index by pod, so one walk serves all the pods that it has.
    fn look_up_charges(&mut self) {
        for partition in self.scheduler.cluster().partitions() {
            let name = Name::from(partition.name().as_str());
            for application in partition.applications() {
                let queue = Name::from(application.queue().path().as_str());
                for allocation in application.allocations() {
                    if let Some(pod) = self.positions.get(allocation.key().as_str()) {
                        self.pods[*pod].charge = Some((name.clone(), queue.clone()));
                    }
                }
            }
        }
    }

    fn report(&mut self, replay: Option<ReplayResult>) -> Report {
        self.started = None;
        let (snapshot, cluster) = (self.scheduler.snapshot(), self.scheduler.cluster());
        let start = replay.as_ref().map(|replay| replay.start);
        let pods: Vec<_> = self.pods.iter().filter_map(|tracked| tracked.result(start)).collect();
        let elsewhere = pods
            .iter()
            .filter_map(|pod| pod.node.as_ref())
            .filter(|node| snapshot.node_named(node).is_none());
        if snapshot.node_count() > 0
            && let strays @ 1.. = elsewhere.count()
        {
            self.warnings.push(format!("pods on nodes that are not in the input, or not selected: {strays}"));
        }
        self.warnings.extend(self.stages.warning());
        Report {
            pods,
            evicted: std::mem::take(&mut self.evicted),
            withheld: std::mem::take(&mut self.withheld),
            nodes: snapshot.node_count(),
            resources: ResourceUsage::of(snapshot),
            partitions: cluster.partitions().iter().map(|partition| PartitionResult::of(partition)).collect(),
            replay,
            skipped: std::collections::BTreeMap::new(),
            passed_over: Vec::new(),
            warnings: std::mem::take(&mut self.warnings),
        }
    }
}
