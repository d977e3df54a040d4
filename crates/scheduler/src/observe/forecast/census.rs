//! The first stage of a forecast: it reads every pod, a slice at a time.

use std::collections::{BTreeMap, BinaryHeap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::Uid;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::order::ForecastOrder;
use super::projection::Timelines;
use super::timeline::Timeline;
use super::{MOST_PODS, RunTimeSource};
use crate::queue::{SchedulingQueue, response_ratio};
use crate::state::{Account, Counting, Entry, Pending, PodId, QueueId, Seniority, State, waits_for_room};

/// More pods are looked at than get an estimate, since some will turn out to have no start in sight.
const MOST_HEADS: usize = 4 * MOST_PODS;
/// So many waiting pods, and so many that run, are read in one slice.
const PODS_PER_SLICE: usize = 2000;

/// When a pod gives up its room, and how much that is.
pub(super) type End = (SystemTime, Arc<Amount>);

/// What is used, and when parts of that end.
#[derive(Debug, Default)]
struct Use(Amount, Vec<End>);

#[derive(Debug, Default)]
pub(super) struct Census {
    /// How far the tables of pods have been read.
    read: usize,
    /// The most senior pods that wait for room. One stands for each gang, however large.
    heads: BinaryHeap<(Seniority, Uid)>,
    limits: HashMap<QuotaId, Use>,
    queues: HashMap<QueueId, Use>,
}

impl Census {
    /// Reads a slice. Returns whether there was any left.
    pub(super) fn read_on(
        &mut self,
        state: &State,
        scheduling_queue: &SchedulingQueue,
        source: RunTimeSource,
    ) -> bool {
        let range = self.read..self.read + PODS_PER_SLICE;
        self.read = range.end;
        let (pending, bound) = (state.pending().slice(range.clone()), state.bound().slice(range));
        let has_any = pending.is_some() || bound.is_some();
        for bound in bound.into_iter().flatten() {
            self.count(state, &bound.entry, || source.end_of_placed(state, &state.on_its_node(bound)));
        }
        for (id, pending) in pending.into_iter().flatten() {
            self.count(state, &pending.entry, || source.end_of_pending(state, id));
            if is_head(scheduling_queue, id, pending) {
                self.keep_if_senior(
                    state.seniority_of(id, pending.pod().shape.priority, false),
                    &pending.pod().uid,
                );
            }
        }
        has_any
    }

    fn keep_if_senior(&mut self, seniority: Seniority, uid: &Uid) {
        if self.heads.len() < MOST_HEADS {
            self.heads.push((seniority, uid.clone()));
        } else if let Some(mut junior) = self.heads.peek_mut().filter(|junior| seniority < junior.0) {
            *junior = (seniority, uid.clone());
        }
    }

    /// Counts a pod that has or holds room toward its limits, and toward those of its queues that have an entitlement.
    fn count(&mut self, state: &State, entry: &Entry, end: impl FnOnce() -> Option<End>) {
        let has_taken = |account: &&Account| !matches!(account.counting, Counting::Gated | Counting::Asking);
        let Some(account) = entry.account.as_ref().filter(has_taken) else { return };
        let (application, queues) = (&state.ledger()[account.application], &state.ledger().queues);
        let end = std::cell::LazyCell::new(end);
        let add = |Use(used, ends): &mut Use| {
            *used += &*account.size;
            ends.extend(Option::clone(&end));
        };
        application.quotas.iter().for_each(|quota| add(self.limits.entry(quota.id()).or_default()));
        let entitled = queues.lineage(application.queue).filter(|id| is_entitled(state, *id));
        entitled.for_each(|id| add(self.queues.entry(id).or_default()));
    }

    pub(super) fn finish(self, state: &State) -> (ForecastOrder, Timelines) {
        let heads = self.heads.into_sorted_vec();
        let mut heads: Vec<_> = heads.iter().filter_map(|(_, uid)| state.pending().id(uid)).collect();
        put_in_order_of_ratio(state, &mut heads);
        let timelines =
            Timelines::new(timelines(self.limits, state.now()), timelines(self.queues, state.now()));
        (ForecastOrder::new(state, heads), timelines)
    }
}

pub(super) fn is_entitled(state: &State, id: QueueId) -> bool {
    let queue = &state.ledger().queues[id];
    queue.parent.is_some() && !queue.shares.entitled.is_none()
}

fn timelines<K: Eq + Hash>(uses: HashMap<K, Use>, now: SystemTime) -> HashMap<K, Timeline> {
    uses.into_iter().map(|(key, Use(used, ends))| (key, Timeline::new(now, used, ends))).collect()
}

/// Whether a pod waits for room, by itself or as the first of its gang.
pub(super) fn is_head(scheduling_queue: &SchedulingQueue, id: PodId, pending: &Pending) -> bool {
    let Some(class) = scheduling_queue.class_of(id) else { return false };
    let gang = scheduling_queue.gang_of(class);
    pending.attempts.last_report.as_ref().is_some_and(|last_report| waits_for_room(last_report.0))
        && pending.pod().nominated_node.is_none()
        && gang.and_then(|gang| scheduling_queue.gang_class(gang)).is_none_or(|(_, head)| head == id)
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
