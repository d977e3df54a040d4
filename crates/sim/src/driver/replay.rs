//! Time: pods and objects come when they were created, and pods go when they have run.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_scheduler::Event;
use foldhash::HashMap;

use super::Driver;
use super::jobs::{self, Minimums};
use super::tracked::{State, Tracked};
use super::usage::Usage;
use crate::admission::{AdmittedPod, Arrival, Dated, Past};
use crate::report::{ReplayResult, Report};

/// Once nothing is left to arrive or end, the loop's timers get this long to change something.
const LONGEST_QUIET: Duration = Duration::from_hours(24);
/// After so many timers in a row have changed nothing, each jump is at least a hundredth of the quiet so far.
/// The periodic retry of a parked pod would otherwise tick through years.
const EXACT_JUMPS: u32 = 500;
/// A pod that is evicted more often is not created again, so that a cycle of evictions has an end.
const MAX_RESTARTS: u32 = 1000;
/// Keeps the error of those longer jumps within a hundredth of the time since the last change.
const JUMP_DIVISOR: u32 = 100;

pub(super) struct Timeline {
    pub(super) start: SystemTime,
    /// When a pod last arrived, started or left.
    end: SystemTime,
    /// By time, and then in the order of planning.
    planned: BTreeMap<(SystemTime, u64), PlannedEvent>,
    serial: u64,
    /// The key in `planned` of each running pod's end.
    ends: HashMap<usize, (SystemTime, u64)>,
    /// The pods that each Job has yet to create.
    backlogs: HashMap<(Name, Name), VecDeque<usize>>,
    pub(super) usage: Usage,
    /// The pods that were evicted too often.
    abandoned: usize,
}

enum PlannedEvent {
    Object(Box<Event>),
    Arrival(usize),
    /// A controller creates one of its Job's further pods, or an evicted pod again.
    Creation(usize),
    End(usize),
}

impl Timeline {
    fn new(start: SystemTime) -> Self {
        Self {
            start,
            end: start,
            planned: BTreeMap::new(),
            serial: 0,
            ends: HashMap::default(),
            backlogs: HashMap::default(),
            usage: Usage::default(),
            abandoned: 0,
        }
    }

    fn plan(&mut self, time: SystemTime, planned_event: PlannedEvent) -> (SystemTime, u64) {
        self.serial += 1;
        self.planned.insert((time, self.serial), planned_event);
        (time, self.serial)
    }

    fn plan_arrival(&mut self, pod: usize, tracked: &mut Tracked) {
        let (timing, is_agent) = (tracked.admitted.timing, tracked.admitted.submission.is_node_agent);
        let created = match timing.arrival {
            Arrival::At(created) => created,
            // These arrive together, in the order of the input.
            Arrival::AtTheStart => self.start - Duration::from_secs(1) + Duration::from_nanos(pod as u64),
            Arrival::InStage => return,
            Arrival::InTurn => {
                return self.backlogs.entry(job_of(tracked)).or_default().push_back(pod);
            }
        };
        // A pod that the cluster placed after the replay's start is placed again: by then the replay may have given its
        // room to another.
        let is_within = timing.past == Past::Placed && created >= self.start && !is_agent;
        if is_within || timing.past.is_over() {
            tracked.unbind();
        }
        let arrival = created.max(self.start);
        let since = if timing.arrival == Arrival::AtTheStart { arrival } else { created };
        let arriving = tracked.pod_mut();
        arriving.created = created;
        arriving.started = arriving.node.as_ref().map(|_| arriving.started.unwrap_or(since));
        self.plan(arrival, PlannedEvent::Arrival(pod));
    }

    pub(super) fn started(&mut self, pod: usize, tracked: &Tracked, now: SystemTime) {
        self.end = now;
        let started = tracked.pod().started.unwrap_or(now);
        if let Some(end) = tracked.runtime().and_then(|runtime| started.checked_add(runtime)) {
            let place = self.plan(end.max(now), PlannedEvent::End(pod));
            self.ends.insert(pod, place);
        }
        self.usage.take(pod, tracked.pod(), now);
    }

    pub(super) fn left(&mut self, pod: usize, tracked: &Tracked, has_run: bool, now: SystemTime) {
        self.end = now;
        if let Some(place) = self.ends.remove(&pod) {
            self.planned.remove(&place);
        }
        self.usage.release(pod, now);
        let successor = match tracked.state {
            State::Evicted if tracked.restarts >= MAX_RESTARTS => {
                self.abandoned += 1;
                None
            }
            State::Evicted => tracked.has_controller().then_some(pod),
            // A Job's status has counted the pods that are over in the input.
            _ if !has_run || tracked.admitted.timing.past.is_over() => None,
            _ => self.backlogs.get_mut(&job_of(tracked)).and_then(VecDeque::pop_front),
        };
        if let Some(successor) = successor {
            self.plan(now, PlannedEvent::Creation(successor));
        }
    }

    fn next(&self) -> Option<SystemTime> {
        self.planned.first_key_value().map(|((time, _), _)| *time)
    }

    fn take_due(&mut self, now: SystemTime) -> Option<PlannedEvent> {
        Some(self.planned.first_entry().filter(|entry| entry.key().0 <= now)?.remove())
    }
}

fn job_of(tracked: &Tracked) -> (Name, Name) {
    (tracked.pod().namespace.clone(), tracked.admitted.workload.clone().unwrap_or_default())
}

/// The first creation of a pod that is to be scheduled. A node's agents are as old as the node, and do not count.
fn first_arrival(pods: &[AdmittedPod]) -> Option<SystemTime> {
    let is_work = |admitted: &&AdmittedPod| {
        !admitted.submission.is_node_agent
            && (admitted.submission.pod.node.is_none() || admitted.timing.past.is_over())
    };
    let times = pods.iter().filter(is_work).filter_map(|admitted| match admitted.timing.arrival {
        Arrival::At(time) => Some(time),
        Arrival::AtTheStart | Arrival::InTurn | Arrival::InStage => None,
    });
    times.min()
}

impl Driver {
    /// Replays from the first arrival, or from `fallback` if no pod has a time. The loop knows the nodes among
    /// `dated` already, and nothing else of them.
    pub(crate) fn replay(
        &mut self,
        pods: Vec<AdmittedPod>,
        dated: Vec<Dated>,
        fallback: SystemTime,
    ) -> Report {
        self.now = self.now.max(first_arrival(&pods).unwrap_or(fallback));
        let (mut timeline, minimums) = (Timeline::new(self.now), Minimums::declared_in(&dated));
        let mut events = Vec::new();
        for Dated { created, event } in dated {
            let Some(created) = created.filter(|created| *created > self.now) else {
                events.push(event);
                continue;
            };
            if let Event::Node(node) = &event {
                events.push(Event::NodeGone(node.name.clone()));
                timeline.usage.join(node.name.clone(), created);
            }
            timeline.plan(created, PlannedEvent::Object(Box::new(event)));
        }
        self.pods = pods.into_iter().map(Tracked::new).collect();
        for (pod, tracked) in self.pods.iter_mut().enumerate() {
            timeline.plan_arrival(pod, tracked);
        }
        self.timeline = Some(timeline);

        let first = self.due();
        self.sync(events.into_iter().chain(first).collect());
        loop {
            self.follow_the_clock();
            self.send(vec![Event::Recheck]);
            if self.timeline.as_ref().and_then(Timeline::next).is_none() {
                break;
            }
        }
        self.look_up_charges();
        (0..self.pods.len()).for_each(|pod| self.look_up_size(pod));
        let result = self.timeline.take().map(|timeline| self.sum_up(timeline, &minimums));
        self.report(result)
    }

    /// Jumps from each planned event or deadline to the next, until none is left that could matter.
    fn follow_the_clock(&mut self) {
        let mut idle_jumps = 0;
        while let Some(timeline) = &self.timeline {
            let last_change = timeline.end;
            let quiet = self.now.duration_since(last_change).unwrap_or_default();
            let least_jump = if idle_jumps < EXACT_JUMPS {
                Duration::ZERO
            } else {
                quiet / JUMP_DIVISOR + Duration::from_millis(1)
            };
            let deadline = self.deadline.map(|deadline| deadline.max(self.now + least_jump));
            let next = match (timeline.next(), deadline) {
                (Some(planned), deadline) => deadline.map_or(planned, |deadline| deadline.min(planned)),
                (None, Some(deadline)) if deadline <= last_change + LONGEST_QUIET => deadline,
                (None, _) => return,
            };
            self.now = self.now.max(next);
            let events = self.due();
            self.send(events);
            let has_changed = self.timeline.as_ref().is_some_and(|timeline| timeline.end != last_change);
            idle_jumps = if has_changed { 0 } else { idle_jumps + 1 };
        }
    }

    /// Does all that is planned up to now, and gives its events.
    fn due(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(timeline) = &mut self.timeline
            && let Some(planned_event) = timeline.take_due(self.now)
        {
            if !matches!(planned_event, PlannedEvent::Object(_)) {
                timeline.end = self.now;
            }
            events.push(match planned_event {
                PlannedEvent::Object(event) => *event,
                PlannedEvent::Arrival(pod) => self.arrive(pod),
                PlannedEvent::Creation(pod) => self.create(pod),
                PlannedEvent::End(pod) => {
                    let has_failed = self.pods[pod].admitted.timing.past == Past::Failed;
                    self.leave(pod, if has_failed { State::Failed(None) } else { State::Succeeded })
                }
            });
        }
        events
    }

    fn create(&mut self, pod: usize) -> Event {
        let tracked = &mut self.pods[pod];
        if matches!(tracked.state, State::Evicted) {
            tracked.restarts += 1;
            tracked.renew(pod);
        }
        tracked.pod_mut().created = self.now;
        self.arrive(pod)
    }

    fn sum_up(&mut self, timeline: Timeline, minimums: &Minimums) -> ReplayResult {
        let Timeline { start, end, usage, abandoned, .. } = timeline;
        if abandoned > 0 {
            self.warnings.push(format!("pods given up after {MAX_RESTARTS} evictions each: {abandoned}"));
        }
        let utilisation = usage.over(start..end, self.scheduler.snapshot());
        ReplayResult::new(start..end, utilisation, &jobs::of(&self.pods, minimums), &self.evicted)
    }
}
