//! Estimates when the waiting work that holds no room will start, where run times are known.
//!
//! The work is played forward by priority, then by the share that its queue would have by then, and then by age
//! or by response ratio.
//! None overtakes another on a node or under a limit. The estimates decide nothing.

mod order;
mod projection;
mod timeline;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Shape;
use foldhash::HashMap;

use self::order::ForecastOrder;
use self::projection::Projection;
use crate::queue::{SchedulingQueue, response_ratio};
use crate::state::{Estimate, Pending, PodId, State, Txn, Work, depends_on_other_pods, waits_for_room};

/// So many pods get an estimate, and the rest of the gang that the last is in. Each change costs a write.
const MOST_PODS: usize = 500;
/// More than that are looked at, since some will turn out to have no start in sight.
const MOST_HEADS: usize = 4 * MOST_PODS;

/// No more work is begun once so many nodes have been looked at.
const MOST_EFFORT: usize = 100_000;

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

    fn runtime_of(self, state: &State, id: PodId) -> Option<Duration> {
        match self {
            Self::Declared => state.declared_runtime(id),
            Self::DeclaredOrLearnt => state.expected_runtime(id),
        }
    }
}

pub(crate) fn play_forward(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    source: RunTimeSource,
) -> BTreeMap<PodId, SystemTime> {
    let (mut order, now) = (ForecastOrder::new(txn, most_senior(txn, scheduling_queue)), txn.now());
    let (mut projection, mut starts) =
        (Projection::new(txn.checkpoint(), scheduling_queue, source), BTreeMap::new());
    let mut latest_in_queue = HashMap::default();
    while starts.len() < MOST_PODS
        && projection.effort < MOST_EFFORT
        && let Some(work) = order.next(&mut projection)
    {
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
        starts.extend(work.members.iter().filter(|_| gets_estimate).filter_map(|id| Some((*id, start?))));
    }
    starts
}

/// The work that a waiting pod stands for.
fn work_of(state: &State, scheduling_queue: &SchedulingQueue, head: PodId) -> Option<Work> {
    match scheduling_queue.class_of(head).and_then(|class| scheduling_queue.gang_of(class)) {
        Some(gang) => state.minimum_of(gang, head),
        None => state.single_pod_work(head),
    }
}

/// The pods that wait for room, most senior first. One stands for each gang, however large.
fn most_senior(state: &State, scheduling_queue: &SchedulingQueue) -> Vec<PodId> {
    let seniority = |id: &PodId| state.seniority_of(*id, state.pending()[*id].pod().shape.priority, false);
    let is_in_front = |id: PodId, pending: &Pending| {
        let Some(class) = scheduling_queue.class_of(id) else { return false };
        let gang = scheduling_queue.gang_of(class);
        pending.attempts.last_report.as_ref().is_some_and(|last_report| waits_for_room(last_report.0))
            && pending.pod().nominated_node.is_none()
            && gang.and_then(|gang| scheduling_queue.gang_class(gang)).is_none_or(|(_, head)| head == id)
    };
    let mut heads: Vec<_> =
        state.pending().iter().filter(|(id, pending)| is_in_front(*id, pending)).map(|(id, _)| id).collect();

    if heads.len() > MOST_HEADS {
        heads.select_nth_unstable_by_key(MOST_HEADS, seniority);
        heads.truncate(MOST_HEADS);
    }
    heads.sort_by_cached_key(seniority);
    put_in_order_of_ratio(state, &mut heads);
    heads
}

/// Has the heads of each queue that goes by response ratio trade places, so that they are in its order.
fn put_in_order_of_ratio(state: &State, heads: &mut [PodId]) {
    let mut by_queue = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (place, id) in heads.iter().enumerate() {
        let pending = &state.pending()[*id];
        if let Some((application, ratio)) = pending.entry.application().zip(response_ratio(state, *id)) {
            let key = (state.ledger()[application].queue, pending.pod().shape.priority);
            let (places, ranked) = by_queue.entry(key).or_default();
            places.push(place);
            ranked.push((ratio, *id));
        }
    }
    for (places, mut ranked) in by_queue.into_values() {
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        places.into_iter().zip(ranked).for_each(|(place, (_, id))| heads[place] = id);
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
