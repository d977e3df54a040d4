//! A pod's order key, and the scope within which such keys are compared.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::internal::ProfileExt;
use bayplan_framework::model::{Name, PreemptionPolicy};
use bayplan_framework::plugin::SortKey;
use bayplan_objects::{ApplicationId, ApplicationOrder, Quota, User};
use foldhash::HashMap;

use super::order::{OrderCriteria, OrderNode};
use super::response_ratio::Cost;
use super::{Blocker, Precedence, SchedulingQueue, SubQueue};
use crate::api::{Consent, Line, PlaceInLine};
use crate::state::{AppId, Gang, GangId, MemberState, PartId, PodId, QueueId, Standing, State, WorkloadKey};

/// Lower goes first. It never changes while the pod stays in the scheduling queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OrderKey {
    pub(super) turn: Option<ApplicationTurn>,
    pub(super) plain: PlainOrder,
    pub(super) priority: i32,
    pub(super) may_preempt: bool,
    pub(super) id: PodId,
}

/// An application's turn in a queue that goes by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ApplicationTurn {
    /// The pod's priority, negated, where that comes first.
    negated_priority: i64,
    submitted: SystemTime,
    application: ApplicationId,
}

/// The order of pods where there are no queues.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PlainOrder {
    key: SortKey,
    created: SystemTime,
    name: Name,
    namespace: Name,
}

/// Pods with the same scope are under the same limits, and are ordered by their order keys alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OrderScope {
    pub(super) queue: QueueId,
    pub(super) order_node: OrderNode,
    pub(super) is_strict: bool,
    limits: Limits,
    pub(super) terms: StartTerms,
}

impl OrderScope {
    /// Its application, if a cap on applications is among its limits.
    pub(super) fn capped(&self) -> Option<AppId> {
        if let Limits::OfApplication(application) = self.limits { Some(application) } else { None }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limits != Limits::None
    }
}

/// What decides whether a pod may start, and may differ between pods that the filters treat alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "any of them may go with any other")]
pub(crate) struct StartTerms {
    /// Its gang, if that has a topology or has quota reserved.
    pub(crate) gang: Option<GangId>,
    /// Its part of that gang, if the parts have topologies.
    pub(crate) part: PartId,
    pub(crate) is_urgent: bool,
    /// Its declared run time, which may let it borrow held room.
    pub(crate) max_runtime: Option<Duration>,
    /// Else the order of magnitude of its learnt run time, so that a long pod does not hide a short one from backfill.
    pub(crate) learnt_runtime: Option<u32>,
    pub(crate) is_eager: bool,
    pub(crate) is_node_agent: bool,
    /// Whether it may not be evicted, and so may not borrow.
    pub(crate) is_protected: bool,
    /// Its workload, if that is a service. Whether it may pass holds depends on that.
    pub(crate) service: Option<WorkloadKey>,
}

impl StartTerms {
    pub(super) fn precedence(&self) -> Precedence {
        match (self.is_node_agent, self.is_urgent) {
            (true, _) => Precedence::NodeAgent,
            (_, true) => Precedence::Urgent,
            _ => Precedence::Usual,
        }
    }

    /// Whether it is tried before the order of the queues has a say.
    pub(super) fn goes_first(&self) -> bool {
        self.precedence() < Precedence::Usual
    }
}

/// What decides which limits a pod is under, beside its queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Limits {
    None,
    OfQueue,
    OfUser(Arc<User>),
    OfApplication(AppId),
}

pub(crate) fn order_key(state: &State, id: PodId) -> (OrderKey, Option<OrderScope>) {
    let (pending, submission) = (&state.pending()[id], &state.pending()[id].submission);
    let gang = state.gangs().of(submission).map(|id| (id, &state.gangs()[id]));
    let is_bound_to = |gang: &Gang| {
        gang.keeps_to_domains()
            || gang.declared.as_ref().is_some_and(|declared| !declared.min_resources.is_zero())
    };
    let is_awaited = |gang: &Gang| {
        let part = state.gangs().forming(submission).map(|forming| forming.part);
        (part.is_some() || pending.stand_in.is_some())
            && gang.members.count_in(part.unwrap_or_default(), MemberState::PLACED) > 0
    };
    let max_runtime = state.declared_runtime(id);
    let terms = StartTerms {
        gang: gang.filter(|(_, gang)| is_bound_to(gang)).map(|(id, _)| id),
        part: gang
            .filter(|(_, gang)| gang.parts().has_topologies())
            .map_or(PartId::ROOT, |(_, gang)| gang.members.part_of(&pending.pod().uid)),
        is_urgent: state.holds().has_room(pending) || gang.is_some_and(|(_, gang)| is_awaited(gang)),
        max_runtime,
        learnt_runtime: max_runtime
            .is_none()
            .then(|| state.expected_runtime(id)?.as_secs().checked_ilog(4))
            .flatten(),
        is_eager: submission.consent == Consent::Eager,
        is_node_agent: submission.is_node_agent,
        is_protected: pending.entry.is_protected(),
        service: submission.is_service.then(|| WorkloadKey::of(submission)).flatten(),
    };
    let key = pending.profile.sort_key(pending.pod());
    key_in(state, id, key, terms)
}

/// A pod without an application has no scope, and is never tried.
fn key_in(state: &State, id: PodId, key: SortKey, terms: StartTerms) -> (OrderKey, Option<OrderScope>) {
    let (ledger, pod) = (state.ledger(), state.pending()[id].pod());
    let plain = PlainOrder {
        key,
        created: state.place_in_line(id),
        name: pod.name.clone(),
        namespace: pod.namespace.clone(),
    };
    let may_preempt = pod.shape.preemption_policy != PreemptionPolicy::Never;
    let mut order_key = OrderKey { turn: None, plain, priority: pod.shape.priority, may_preempt, id };
    let Some(id) = state.pending()[id].entry.application() else { return (order_key, None) };
    let (application, queue) = (&ledger[id], ledger[id].queue);
    let (settings, partition) =
        (&ledger.queues[queue].settings, &ledger.queues[ledger.queues[queue].partition_id]);
    let order = settings.order.unwrap_or_default();
    let order_node = match order {
        _ if partition.is_flat => OrderNode::Queue(partition.root),
        ApplicationOrder::Fair => OrderNode::Application(id),
        _ => {
            let negated_priority =
                if settings.priority_first == Some(false) { 0 } else { -i64::from(order_key.priority) };
            let (pod_id, mut turn_of) = (order_key.id, application.shared.id().clone());
            let submitted = match order {
                ApplicationOrder::ResponseRatio => order_key.plain.created,
                // Such pods have only their namespace in common, so each job has a turn of its own.
                _ if application.is_implicit() => state.job_submitted(pod_id),
                _ => application.submitted.min(order_key.plain.created),
            };
            if order == ApplicationOrder::StrictFifo && application.is_implicit() {
                let job = state.pending()[pod_id].submission.workload.as_ref().unwrap_or(&pod.name);
                turn_of = Arc::<str>::from(job.clone()).into();
            }
            order_key.turn = Some(ApplicationTurn { negated_priority, submitted, application: turn_of });
            if order == ApplicationOrder::ResponseRatio {
                OrderNode::Cost(queue, Cost::of(state, pod_id, queue))
            } else {
                OrderNode::Queue(queue)
            }
        }
    };
    let has = |test: fn(&Quota) -> bool| application.quotas.iter().any(test);
    let limits = if has(|quota| quota.max_applications().is_some()) {
        Limits::OfApplication(id)
    } else if has(|quota| quota.principal().is_some()) {
        Limits::OfUser(Arc::clone(application.shared.user()))
    } else if application.quotas.is_empty() && !state.may_have_room_quota(order_key.id) {
        Limits::None
    } else {
        Limits::OfQueue
    };
    let is_strict = order == ApplicationOrder::StrictFifo && !terms.goes_first();
    (order_key, Some(OrderScope { queue, order_node, is_strict, limits, terms }))
}

/// The criteria of an order node whose best pod is `next`. `None` for one that is gone.
pub(super) fn criteria_of(state: &State, order_node: OrderNode, next: PodId) -> Option<OrderCriteria> {
    let ledger = state.ledger();
    let mut criteria = OrderCriteria {
        parent: None,
        priority_offset: 0,
        is_fence: false,
        is_priority_first: true,
        standing: Standing::default(),
        is_reclaimable: false,
    };
    let parent = match order_node {
        OrderNode::Queue(id) => {
            let queue = ledger.queues.get(id)?;
            let Some(parent) = queue.parent else { return Some(criteria) };
            criteria.priority_offset = queue.settings.priority_offset;
            criteria.is_fence = queue.settings.priority_fence;
            criteria.standing = state.standing_with(id, next);
            let preemption = &ledger.queues[queue.partition_id].catalog.settings.preemption;
            criteria.is_reclaimable =
                queue.is_reclaimable() && preemption.reclaim && !preemption.priority_shields;
            parent
        }
        OrderNode::Application(id) => {
            let application = ledger.application(id)?;
            let used = application.shared.totals().allocated.amount;
            let shares = used
                .shares_of(&ledger.queues[ledger.queues[application.queue].partition_id].reference_capacity);
            criteria.standing.rank[0] = shares.map(|(_, share)| share.to_f64()).fold(0.0, f64::max);
            application.queue
        }
        OrderNode::Cost(queue, cost) => {
            ledger.queues.get(queue)?;
            criteria.standing.rank[0] =
                state.pending().get(next).map_or(0.0, |_| -cost.response_ratio(state, next));
            queue
        }
    };
    criteria.parent = Some(OrderNode::Queue(parent));
    criteria.is_priority_first = ledger.queues[parent].settings.priority_first != Some(false);
    Some(criteria)
}

impl SchedulingQueue {
    /// Gives each waiting pod's place, unless a gate or its gang keeps it out of the order.
    pub(crate) fn places_in_line(&self, state: &State) -> impl FnMut(PodId) -> Option<PlaceInLine> {
        // An application's share is the same for all its pods, and costly to work out.
        let mut shares = HashMap::default();
        move |id| {
            let queued = self.queued_pod(id)?;
            let (class, OrderKey { turn, plain, priority, .. }) =
                (&self.classes[queued.class.0], &queued.order_key);
            let is_out =
                matches!(class.sub_queue, SubQueue::Gated { .. } | SubQueue::Blocked(Blocker::Gang(_)));
            let scope = class.scope.as_ref().filter(|_| !is_out)?;
            let standing_of = || Some(criteria_of(state, scope.order_node, id)?.standing.rank[0]);
            let (line, standing) = match scope.order_node {
                OrderNode::Queue(line) => (line, None),
                OrderNode::Cost(line, _) => (line, standing_of()),
                OrderNode::Application(id) => (scope.queue, *shares.entry(id).or_insert_with(standing_of)),
            };
            let negated_priority = 0.0 - f64::from(*priority);
            let is_priority_first = state.ledger().queues[line].settings.priority_first != Some(false);
            let precedence = f64::from(scope.terms.precedence() as u8);
            let rank = match standing {
                Some(standing) if is_priority_first => [precedence, negated_priority, standing, 0.0],
                Some(standing) => [precedence, 0.0, standing, negated_priority],
                None if is_priority_first && turn.is_some() => [precedence, negated_priority, 0.0, 0.0],
                None => [precedence, 0.0, 0.0, 0.0],
            };
            let turn = turn.as_ref().map(|turn| (turn.submitted, turn.application.clone()));
            Some(PlaceInLine { line: Line(line.index()), rank, turn, key: plain.key, created: plain.created })
        }
    }
}
