//! Estimates when the waiting work that holds no room will start, where run times are known.
//!
//! The work is played forward by priority, then by the share that its queue would have by then, and then by age
//! or by response ratio.
//! None overtakes another on a node or under a limit. The estimates decide nothing.

mod census;
mod order;
mod projection;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Shape, Uid};
use foldhash::HashMap;

use self::census::{Census, End};
use self::order::ForecastOrder;
use self::projection::{Projection, Timelines};
use crate::queue::SchedulingQueue;
use crate::state::{Estimate, PodId, PodOnNode, QueueId, State, Txn, Work, depends_on_other_pods};

/// So many pods get an estimate, and the rest of the gang that the last is in. Each change costs a write.
const MOST_PODS: usize = 500;

/// No more work is begun once so many nodes have been looked at.
const MOST_EFFORT: usize = 100_000;
/// Or in one slice, once so many have. Each piece of work counts as some more.
const EFFORT_PER_SLICE: usize = 3000;
const EFFORT_PER_WORK: usize = 20;

/// Which run times a forecast goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunTimeSource {
    Declared,
    DeclaredOrLearnt,
}

impl RunTimeSource {
    fn accept(self, estimate: Option<Estimate>) -> Option<SystemTime> {
        estimate
            .filter(|estimate| self == Self::DeclaredOrLearnt || !estimate.is_learnt)
            .map(|estimate| estimate.time)
    }

    fn end_of_placed(self, state: &State, placed_pod: &PodOnNode<'_>) -> Option<End> {
        let submission = placed_pod.submission;
        let end = if submission.pod.is_terminating() {
            submission.grace_ends.filter(|_| !state.is_stuck(submission))?.max(state.now())
        } else {
            self.accept(state.expected_end(placed_pod))?
        };
        Some((end, Arc::clone(submission.pod.shape.requests.actual())))
    }

    /// When a pod that is being bound, or holds room, will give that up.
    fn end_of_pending(self, state: &State, id: PodId) -> Option<End> {
        let pending = &state.pending()[id];
        if let Some(placed_pod) = state.on_node(&pending.pod().uid) {
            return self.end_of_placed(state, &placed_pod);
        }
        let end = self.accept(state.holds().estimate_for(pending))? + self.runtime_of(state, id)?;
        Some((end, Arc::clone(pending.pod().shape.requests.actual())))
    }

    fn runtime_of(self, state: &State, id: PodId) -> Option<Duration> {
        match self {
            Self::Declared => state.declared_runtime(id),
            Self::DeclaredOrLearnt => state.expected_runtime(id),
        }
    }
}

/// A forecast that is under way. Pods come and go between its slices, so it knows them by their UIDs.
#[derive(Debug)]
pub(crate) struct Forecast {
    source: RunTimeSource,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    Reading(Census),
    Playing(Play),
}

#[derive(Debug)]
struct Play {
    order: ForecastOrder,
    timelines: Timelines,
    /// The last start in each queue so far. `None` once one has no start in sight.
    latest_in_queue: HashMap<QueueId, Option<SystemTime>>,
    effort: usize,
    starts: BTreeMap<Uid, Estimate>,
}

impl Forecast {
    pub(crate) fn new(source: RunTimeSource) -> Self {
        Self { source, stage: Stage::Reading(Census::default()) }
    }

    /// Does one slice. After the last it returns the estimates.
    pub(crate) fn go_on(
        &mut self,
        txn: &mut Txn<'_>,
        scheduling_queue: &SchedulingQueue,
    ) -> Option<BTreeMap<Uid, Estimate>> {
        match &mut self.stage {
            Stage::Reading(census) => {
                if !census.read_on(txn, scheduling_queue, self.source) {
                    let (order, timelines) = std::mem::take(census).finish(txn);
                    let (latest_in_queue, effort, starts) = Default::default();
                    self.stage = Stage::Playing(Play { order, timelines, latest_in_queue, effort, starts });
                }
                None
            }
            Stage::Playing(play) => {
                (!play.go_on(txn, scheduling_queue, self.source)).then(|| std::mem::take(&mut play.starts))
            }
        }
    }
}

impl Play {
    /// Returns whether there is more to play.
    fn go_on(
        &mut self,
        txn: &mut Txn<'_>,
        scheduling_queue: &SchedulingQueue,
        source: RunTimeSource,
    ) -> bool {
        let Self { order, timelines, latest_in_queue, effort, starts } = self;
        order.forget_those_gone(txn, scheduling_queue);
        let (now, is_learnt) = (txn.now(), source == RunTimeSource::DeclaredOrLearnt);
        let (mut projection, mut played) =
            (Projection::new(txn.checkpoint(), scheduling_queue, source, timelines), 0);
        while projection.effort + EFFORT_PER_WORK * played < EFFORT_PER_SLICE {
            let may_go_on = starts.len() < MOST_PODS && *effort + projection.effort < MOST_EFFORT;
            let Some(work) = may_go_on.then(|| order.next(&mut projection)).flatten() else { return false };
            played += 1;
            let state = &*projection.txn;
            let head = &state.pending()[work.head];
            let is_behind =
                scheduling_queue.class_of(work.head).is_some_and(|class| scheduling_queue.is_behind(class));
            let gets_estimate = work.holds.is_empty() && is_foreseeable(state, &work);
            let latest = latest_in_queue.entry(work.queue).or_insert(Some(now));
            // Work that gets no estimate takes its room all the same. A holder has its room already.
            let start = if work.holds.is_empty() {
                if is_behind { *latest } else { Some(now) }.and_then(|from| projection.book(&work, from))
            } else {
                source.accept(state.holds().estimate_for(head))
            };
            *latest = latest.zip(start).map(|(latest, start)| latest.max(start));
            if let Some(time) = start.filter(|_| gets_estimate) {
                let uids = work.members.iter().map(|id| projection.txn.pending()[*id].pod().uid.clone());
                starts.extend(uids.map(|uid| (uid, Estimate { time, is_learnt })));
            }
        }
        *effort += projection.effort;
        true
    }
}

/// The work that a waiting pod stands for.
fn work_of(state: &State, scheduling_queue: &SchedulingQueue, head: PodId) -> Option<Work> {
    match scheduling_queue.class_of(head).and_then(|class| scheduling_queue.gang_of(class)) {
        Some(gang) => state.minimum_of(gang, head),
        None => state.single_pod_work(head),
    }
}

/// Whether resources and the nodes' own facts are all that decides where the work may go.
fn is_foreseeable(state: &State, work: &Work) -> bool {
    let minds_others = |shape: &Shape| {
        depends_on_other_pods(shape)
            || !shape.pod_anti_affinity.required.is_empty()
            || !shape.host_ports.is_empty()
    };
    // The forecast gives a gang one domain, and none to its parts.
    let has_parts_in_domains = work.gang.is_some_and(|gang| state.gangs()[gang].has_parts_in_domains());
    !work.asks_extenders
        && !has_parts_in_domains
        && !work.members.iter().any(|id| minds_others(&state.pending()[*id].pod().shape))
}
