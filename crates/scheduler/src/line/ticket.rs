//! A pod's place among the pods of its queue, and the part of the line that it waits in.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Pod, PreemptionPolicy};
use bayplan_framework::plugin::SortKey;
use bayplan_objects::{ApplicationId, ApplicationOrder, Quota, User};

use super::order::{Rung, Standing};
use crate::gangs::GangId;
use crate::ledger::{AppId, Ledger};
use crate::queues::QueueId;
use crate::record::PodId;

/// Lower goes first. It never changes while the pod keeps its seat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(super) turn: Option<Turn>,
    pub(super) plain: Plain,
    pub(super) priority: i32,
    pub(super) may_preempt: bool,
    pub(super) id: PodId,
}

/// An application's turn in a queue that goes by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    /// The pod's priority, negated, where that comes first.
    lead: i64,
    submitted: SystemTime,
    application: ApplicationId,
}

/// The order of pods where there are no queues.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Plain {
    key: SortKey,
    created: SystemTime,
    name: Name,
    namespace: Name,
}

/// Pods with the same berth are under the same limits, and take turns by their tickets alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Berth {
    pub(super) queue: QueueId,
    pub(super) rung: Rung,
    pub(super) is_strict: bool,
    limits: Limits,
    pub(super) terms: Terms,
}

/// What else decides whether a pod may start, where twins may differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    /// The gang whose domain, or whose promised quota, is its own.
    pub(crate) gang: Option<GangId>,
    pub(crate) is_urgent: bool,
    /// What lets it have held room.
    pub(crate) max_runtime: Option<Duration>,
    pub(crate) is_eager: bool,
    pub(crate) is_node_agent: bool,
}

/// What decides which limits a pod is under, beside its queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Limits {
    None,
    OfQueue,
    OfUser(Arc<User>),
    OfApplication(AppId),
}

impl Berth {
    /// Its application, if a cap on applications is among its limits.
    pub(super) fn capped(&self) -> Option<AppId> {
        if let Limits::OfApplication(application) = self.limits { Some(application) } else { None }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limits != Limits::None
    }
}

impl Ledger {
    /// Where a pod of `application` waits. One that has none is never tried.
    pub(crate) fn ticket(
        &self,
        id: PodId,
        pod: &Pod,
        key: SortKey,
        application: Option<AppId>,
        terms: Terms,
    ) -> (Ticket, Option<Berth>) {
        let plain =
            Plain { key, created: pod.created, name: pod.name.clone(), namespace: pod.namespace.clone() };
        let may_preempt = pod.shape.preemption_policy != PreemptionPolicy::Never;
        let mut ticket = Ticket { turn: None, plain, priority: pod.shape.priority, may_preempt, id };
        let Some(id) = application else { return (ticket, None) };
        let (application, queue) = (&self[id], self[id].queue);
        let (settings, tree) = (&self.queues[queue].settings, &self.queues[self.queues[queue].pool]);
        let order = settings.order.unwrap_or_default();
        let rung = match order {
            _ if tree.is_flat => Rung::Queue(tree.root),
            ApplicationOrder::Fair => Rung::Application(id),
            _ => {
                let lead =
                    if settings.priority_first == Some(false) { 0 } else { -i64::from(ticket.priority) };
                // Pods that have only their namespace in common would otherwise never wait for one another.
                let (submitted, application) =
                    if order == ApplicationOrder::StrictFifo && application.is_implicit() {
                        (pod.created, Arc::<str>::from(pod.name.clone()).into())
                    } else {
                        (application.submitted, application.shared.id().clone())
                    };
                ticket.turn = Some(Turn { lead, submitted, application });
                Rung::Queue(queue)
            }
        };
        let has = |test: fn(&Quota) -> bool| application.quotas.iter().any(test);
        let limits = if has(|quota| quota.max_applications().is_some()) {
            Limits::OfApplication(id)
        } else if has(|quota| quota.principal().is_some()) {
            Limits::OfUser(Arc::clone(application.shared.user()))
        } else if application.quotas.is_empty() {
            Limits::None
        } else {
            Limits::OfQueue
        };
        let is_strict = order == ApplicationOrder::StrictFifo && !terms.is_urgent;
        (ticket, Some(Berth { queue, rung, is_strict, limits, terms }))
    }

    /// `None` for a rung that is gone.
    pub(super) fn standing(&self, rung: Rung) -> Option<Standing> {
        let mut standing = Standing {
            parent: None,
            priority_offset: 0,
            is_fence: false,
            is_priority_first: true,
            share: [0.0; 2],
            is_reclaimable: false,
        };
        let parent = match rung {
            Rung::Queue(id) => {
                let branch = self.queues.get(id)?;
                let Some(parent) = branch.parent else { return Some(standing) };
                standing.priority_offset = branch.settings.priority_offset;
                standing.is_fence = branch.settings.priority_fence;
                standing.share = self.queues.standing(id);
                let preemption = &self.queues[branch.pool].catalog.settings.preemption;
                standing.is_reclaimable =
                    branch.is_reclaimable() && preemption.reclaim && !preemption.priority_shields;
                parent
            }
            Rung::Application(id) => {
                let application = self.application(id)?;
                let used = application.shared.totals().allocated.amount;
                let shares = used.shares_of(&self.queues[self.queues[application.queue].pool].yardstick);
                standing.share[0] = shares.map(|(_, share)| share.to_f64()).fold(0.0, f64::max);
                application.queue
            }
        };
        standing.parent = Some(Rung::Queue(parent));
        standing.is_priority_first = self.queues[parent].settings.priority_first != Some(false);
        Some(standing)
    }
}
