//! The order `response-ratio`: next is the work that has waited longest for what it costs.
//!
//! A ratio changes with time, and an order key must not. So work of about the same cost shares an order node, in which
//! age alone decides, and only those few nodes are ranked again as time passes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_objects::ApplicationOrder;

use super::order::OrderNode;
use super::{ClassId, SchedulingQueue};
use crate::state::{Firmness, Hold, PodId, QueueId, State, Work};

const STEPS_PER_DOUBLING: f64 = 2.0;
/// The cost of waiting work is revised once it is off by so many steps.
const MOST_DRIFT: u16 = 2;
/// Until a few pods have ended, work that declares nothing is taken to run this long.
const FIRST_GUESS: Duration = Duration::from_hours(1);

/// Work's dominant share of its partition times its expected run time, on a scale of doublings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cost(i16);

impl Cost {
    /// Far below that of any work. Overdue holders have it, so that they get room that frees up before younger work does.
    const OVERDUE: Self = Self(-400);

    /// The cost of the work that a waiting pod of `queue` stands for.
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    pub(super) fn of(state: &State, id: PodId, queue: QueueId) -> Self {
        let (pending, queues) = (&state.pending()[id], &state.ledger().queues);
        let reservation = state.holds().of(pending).and_then(Hold::reservation);
        if reservation.is_some_and(|reservation| matches!(reservation.firmness, Firmness::Overdue(_))) {
            return Self::OVERDUE;
        }
        let minimum = state
            .gangs()
            .forming(&pending.submission)
            .map(|forming| state.gangs()[forming.gang].size_of_minimum(forming.part));
        let size = minimum.as_ref().unwrap_or(pending.pod().shape.requests.charged());
        let share = size.dominant_share(&queues[queues[queue].partition_id].reference_capacity).to_f64();
        let runtime = state.likely_runtime(id).unwrap_or(FIRST_GUESS);
        let cost = share.clamp(f64::EPSILON, 1.0) * runtime.as_secs_f64().max(1.0);
        Self((cost.log2() * STEPS_PER_DOUBLING).round() as i16)
    }

    /// How long a pod has waited for each unit of this cost. It changes once a second.
    pub(super) fn response_ratio(self, state: &State, id: PodId) -> f64 {
        let waited = whole_seconds(state.now()).saturating_sub(whole_seconds(state.place_in_line(id)));
        (Duration::from_secs(waited).as_secs_f64() + 1.0) / (f64::from(self.0) / STEPS_PER_DOUBLING).exp2()
    }
}

fn whole_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// The response ratio of a waiting pod, if its queue goes by that.
pub(crate) fn response_ratio(state: &State, id: PodId) -> Option<f64> {
    let queue = state.ledger()[state.pending()[id].entry.application()?].queue;
    (state.ledger().queues[queue].settings.order == Some(ApplicationOrder::ResponseRatio))
        .then(|| Cost::of(state, id, queue).response_ratio(state, id))
}

/// Whether `work` goes before the holder of `hold` by its response ratio.
pub(super) fn has_higher_ratio(state: &State, work: &Work, hold: &Hold) -> bool {
    work.queue == hold.queue && response_ratio(state, work.head) > response_ratio(state, hold.first_pod())
}

/// The order nodes that go by cost, each with the number of its classes.
#[derive(Debug, Default)]
pub(super) struct CostNodes {
    classes: BTreeMap<OrderNode, usize>,
    /// The second for which they were last ranked.
    ranked_at: u64,
}

impl CostNodes {
    pub(super) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub(super) fn list(&mut self, order_node: OrderNode, is_listed: bool) {
        let count = self.classes.entry(order_node).or_default();
        *count = if is_listed { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.classes.remove(&order_node);
        }
    }
}

impl SchedulingQueue {
    /// Has the order nodes that go by cost ranked again, if their ratios have changed.
    pub(super) fn follow_response_ratios(&mut self, now: SystemTime) {
        let second = whole_seconds(now);
        if std::mem::replace(&mut self.cost_nodes.ranked_at, second) != second {
            for order_node in self.cost_nodes.classes.keys().copied().collect::<Vec<_>>() {
                self.reorder(Some(order_node));
            }
        }
    }

    /// Whether what has been learnt since the class was ordered gives its pod `id` quite another cost.
    pub(crate) fn is_cost_outdated(&self, state: &State, class: ClassId, id: PodId) -> bool {
        let order_node = self.classes[class.0].scope.as_ref().map(|scope| scope.order_node);
        matches!(order_node, Some(OrderNode::Cost(queue, cost)) if Cost::of(state, id, queue).0.abs_diff(cost.0) >= MOST_DRIFT)
    }
}
