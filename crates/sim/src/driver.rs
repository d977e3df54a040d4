//! Steps the loop on a virtual clock, and carries out its actions at once.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node, Pod, Uid};
use bayplan_objects::{AllocationKey, Cluster};
use bayplan_scheduler::{Action, Channel, Event, Eviction, Scheduler, Submission, WaitReason};
use foldhash::HashMap;
use futures::executor::block_on;

use crate::admission::AdmittedPod;
use crate::harmless::harmless;
use crate::report::{EvictedPod, PartitionResult, PodResult, Report, ResourceUsage};

/// How often the clock may jump. A plugin that always fails would otherwise back off for ever.
const MAX_JUMPS: usize = 100;

pub(crate) struct Driver {
    scheduler: Scheduler,
    now: SystemTime,
    deadline: Option<SystemTime>,
    pods: Vec<Tracked>,
    positions: HashMap<Uid, usize>,
    evicted: Vec<EvictedPod>,
    warnings: Vec<String>,
}

struct Tracked {
    admitted: AdmittedPod,
    state: State,
}

enum State {
    Waiting(Option<bayplan_scheduler::Report>),
    BoundBefore,
    Placed,
    Evicted,
}

impl Driver {
    pub(crate) fn new(scheduler: Scheduler, now: SystemTime) -> Self {
        Self {
            scheduler,
            now,
            deadline: None,
            pods: Vec::new(),
            positions: HashMap::default(),
            evicted: Vec::new(),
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
            if events.is_empty() {
                return;
            }
        }
    }

    pub(crate) fn run(mut self, pods: Vec<AdmittedPod>) -> Report {
        let mut events = Vec::with_capacity(pods.len() + Channel::ALL.len());
        for admitted in pods {
            let pod = &admitted.submission.pod;
            self.now = self.now.max(pod.created + Duration::from_secs(1));
            self.positions.insert(pod.uid.clone(), self.pods.len());
            events.push(Event::Pod(admitted.submission.clone()));
            let state = if pod.node.is_some() { State::BoundBefore } else { State::Waiting(None) };
            self.pods.push(Tracked { admitted, state });
        }
        // The pods get their queues, and the queues exact entitlements, before the first decision. A large
        // tree would otherwise wait for a timer, and the clock stands still while pods are placed.
        events.extend([Channel::Pods, Channel::Objects].map(Event::Synced));
        self.send(events);
        self.send(vec![Event::Recheck, Event::Synced(Channel::Nodes)]);
        for _ in 0..MAX_JUMPS {
            let Some(deadline) = self.deadline.filter(|_| self.awaits_a_timer()) else { break };
            self.now = self.now.max(deadline);
            self.send(Vec::new());
        }
        // A parked pod's message describes the cluster as it was when the pod was tried, and entitlements may lag.
        self.send(vec![Event::Recheck]);
        self.report()
    }

    /// Whether time alone can change anything. The periodic retry of parked pods does not count.
    fn awaits_a_timer(&self) -> bool {
        let stats = self.scheduler.stats();
        stats.active + stats.backoff > 0 || self.scheduler.snapshot().waiting_pods().next().is_some()
    }

    fn carry_out(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Bind(binding) => Some(block_on(binding.run())),
            Action::Consult(consultation) => Some(block_on(consultation.run())),
            Action::Evict(Eviction { victim, node, message, .. }) => {
                let tracked = self.tracked(&victim)?;
                if !matches!(std::mem::replace(&mut tracked.state, State::Evicted), State::Evicted) {
                    self.evicted.push(EvictedPod {
                        namespace: victim.namespace.clone(),
                        name: victim.name.clone(),
                        node,
                        message,
                    });
                }
                Some(Event::PodGone(victim.uid.clone()))
            }
            Action::Report(report) => {
                if let State::Waiting(latest) = &mut self.tracked(&report.pod)?.state {
                    *latest = Some(report);
                }
                None
            }
            Action::Scheduled { pod, node } => {
                let now = self.now;
                let tracked =
                    self.tracked(&pod).filter(|tracked| matches!(tracked.state, State::Waiting(_)))?;
                tracked.state = State::Placed;
                // A watch would now show the pod on its node.
                let bound = Arc::make_mut(&mut tracked.admitted.submission.pod);
                (bound.node, bound.nominated_node, bound.started) = (Some(node), None, Some(now));
                Some(Event::Pod(tracked.admitted.submission.clone()))
            }
            Action::Warn(warning) => {
                self.warnings.push(harmless(&warning));
                None
            }
            _ => None,
        }
    }

    fn tracked(&mut self, pod: &Pod) -> Option<&mut Tracked> {
        self.pods.get_mut(*self.positions.get(&pod.uid)?)
    }

    fn report(mut self) -> Report {
        let (snapshot, cluster) = (self.scheduler.snapshot(), self.scheduler.cluster());
        let charges = charges(cluster);
        let pods: Vec<_> = self.pods.into_iter().filter_map(|tracked| tracked.result(&charges)).collect();
        let elsewhere = pods
            .iter()
            .filter_map(|pod| pod.node.as_ref())
            .filter(|node| snapshot.node_named(node).is_none());
        if snapshot.node_count() > 0
            && let strays @ 1.. = elsewhere.count()
        {
            self.warnings.push(format!("pods on nodes that are not in the input, or not selected: {strays}"));
        }
        Report {
            pods,
            evicted: self.evicted,
            nodes: snapshot.node_count(),
            resources: ResourceUsage::of(snapshot),
            partitions: cluster.partitions().iter().map(|partition| PartitionResult::of(partition)).collect(),
            skipped: std::collections::BTreeMap::new(),
            warnings: self.warnings,
        }
    }
}

/// The partition and the queue of each pod that has them.
type Charges = HashMap<AllocationKey, (Name, Name)>;

fn charges(cluster: &Cluster) -> Charges {
    let mut charges = Charges::default();
    for partition in cluster.partitions() {
        for application in partition.applications() {
            let charge = (partition.name().as_str().into(), application.queue().path().as_str().into());
            charges.extend(application.allocations().iter().map(|pod| (pod.key().clone(), charge.clone())));
        }
    }
    charges
}

impl Tracked {
    fn result(self, charges: &Charges) -> Option<PodResult> {
        let AdmittedPod { submission: Submission { pod, .. }, workload } = self.admitted;
        let (reason, message) = match &self.state {
            State::Evicted => return None,
            State::BoundBefore | State::Placed => (None, None),
            State::Waiting(Some(report)) => (Some(report.reason), Some(report.message.clone())),
            State::Waiting(None) => {
                (Some(WaitReason::SchedulerError), Some("the simulation ended before a decision".into()))
            }
        };
        let (partition, queue) = charges.get(pod.uid.as_str()).cloned().unzip();
        Some(PodResult {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            node: pod.node.clone(),
            message,
            reason,
            partition,
            queue,
            devices: Vec::new(),
            workload,
            already_bound: matches!(self.state, State::BoundBefore),
        })
    }
}
