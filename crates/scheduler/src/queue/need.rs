//! What a class waits for, if that is nothing but room: on a node, or under a limit.

use super::class::EquivalenceClass;
use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::{ExtenderSet, RejectingPluginsExt};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;

use super::order::OrderNode;
use super::selection::Selection;
use super::sizes::{Bounds, Size};
use super::{ClassId, SchedulingQueue};
use crate::state::{ClassSet, PodId, State, Work};

/// Room is offered to each queue apart, which is quickest with up to so many. Beyond that, like classes form wake groups.
const FEW_QUEUES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub(super) size: Size,
    pub(super) source: Source,
    /// The node classes that it could use when it was parked.
    classes: ClassSet,
    /// See [`least_runtime`].
    pub(super) runtime: Duration,
}

/// Where the room has to be.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Nodes(PartitionId, Selection),
    Limit(QuotaId),
}

/// Classes that could use the same room, and are ordered by their order keys alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bucket {
    pub(super) order_node: OrderNode,
    pub(super) source: Source,
    /// With these the same, a resource is short for all of them or for none.
    classes: ClassSet,
}

impl EquivalenceClass {
    /// Its own values, for work of this size and [run time](least_runtime).
    pub(super) fn bounds(&self, size: Size, runtime: Duration) -> Option<Bounds> {
        let (head, terms) = (self.head()?, &self.scope.as_ref()?.terms);
        Some(Bounds {
            smallest: size,
            largest: size,
            outranks_below: if head.may_preempt { head.priority } else { i32::MIN },
            tried_at: self.tried_at,
            highest: (head.priority, head.id),
            shortest: runtime,
            has_privileged: terms.is_eager || terms.service.is_some() || terms.gang.is_some(),
        })
    }
}

impl SchedulingQueue {
    /// The need of a single pod that no node would take, if room is all that it lacks.
    pub(crate) fn need_of_node(&mut self, state: &State, work: &Work, rejection: &Rejection) -> Option<Need> {
        let pending = &state.pending()[work.head];
        let room = rejection.rejecting_plugins().room_needed(pending.pod())?;
        let source = Source::Nodes(work.partition_id, Selection::of(pending));
        self.need(state, work, &room, source).filter(|_| pending.pod().nominated_node.is_none())
    }

    /// The need of work that has nothing held, and for all of which a limit has no room.
    pub(crate) fn need_under_limit(&mut self, state: &State, work: &Work, quota: QuotaId) -> Option<Need> {
        self.need(state, work, &state.size_of(work).0, Source::Limit(quota))
    }

    fn need(&mut self, state: &State, work: &Work, room: &Amount, source: Source) -> Option<Need> {
        let (size, classes) = (self.freed_room.axes.admit(room)?, state.usable_classes(work.head));
        Some(Need { size, source, classes, runtime: least_runtime(state, work.head) })
    }

    /// Whether a class with a need does better alone than in a wake group.
    pub(crate) fn is_best_alone(&self, state: &State, class: ClassId) -> bool {
        let queues = &state.ledger().queues;
        self.classes[class.0].scope.as_ref().is_some_and(|scope| {
            !matches!(scope.order_node, OrderNode::Application(_))
                && (queues[queues[scope.queue].partition_id].is_flat || queues.len() <= FEW_QUEUES)
        })
    }

    /// Adds a class to those that freed room is offered to, or removes it. `None` if it is not one of them: it has no need,
    /// asks an extender or is urgent.
    pub(super) fn list_by_size(&mut self, id: ClassId, is_listed: bool) -> Option<()> {
        let class = Some(&self.classes[id.0]).filter(|class| class.extenders == ExtenderSet::NONE)?;
        let scope = class.scope.as_ref().filter(|scope| !scope.terms.goes_first())?;
        let (need, head) = (class.need()?, class.head()?);
        let bounds = class.bounds(need.size, need.runtime)?;
        let bucket =
            Bucket { order_node: scope.order_node, source: need.source.clone(), classes: need.classes };
        self.freed_room.list(&bucket, head, id, is_listed.then_some(bounds));
        Some(())
    }
}

/// The shortest time for which a pod may be taken to run. What is learnt changes while it waits, so that counts by half.
pub(super) fn least_runtime(state: &State, id: PodId) -> Duration {
    state.declared_runtime(id).unwrap_or_else(|| state.likely_runtime(id).unwrap_or_default() / 2)
}
