//! Room limits: the limits that depend on which nodes a pod would take, and so close nodes to it.
//!
//! They are a queue's `max` in a flavor, other queues' reserved room, and the share beyond which a pod that may not be
//! evicted does not start.

mod borrowing;
mod reserved;
mod taken;

use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::{Amount, ResourceName};
use smallvec::SmallVec;

pub(crate) use self::taken::{Taken, Tentative, TentativePod};
use super::State;
use super::ledger::{Account, CountedAhead};
use super::node_classes::{ClassSet, FlavorId, NodeClass};
use super::pods::PodId;
use super::queues::QueueId;
use super::work::{SYSTEM_CRITICAL, Work};
use crate::api::Flavor;

/// A room limit that has no room for some pods.
#[derive(Clone, Debug)]
pub(crate) struct RoomLimit {
    kind: RoomLimitKind,
    queue: QueueId,
    resource: ResourceName,
    limit: u128,
    used: u128,
    /// What other queues have reserved, or are guaranteed, and do not use.
    reserved: u128,
    asked: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoomLimitKind {
    /// The queue's `max` in a flavor.
    Flavor(FlavorId),
    /// What is free on these classes is reserved.
    Reserved(ClassSet),
    /// What is left under the queue's `max` is reserved for a queue below it.
    ReservedUnderMax,
    /// The pod may not be evicted, and would have to borrow.
    Borrowing,
    /// It may not be evicted, and would have to borrow what other queues are guaranteed in this flavor.
    BorrowingIn(FlavorId),
}

pub(crate) type RoomLimits = Vec<RoomLimit>;

/// The pods that room limits are checked for.
struct Asker<'a> {
    pod: &'a Pod,
    queue: QueueId,
    size: &'a Amount,
    /// The accounts whose kept room is theirs to take.
    credit: SmallVec<[&'a Account; 1]>,
}

impl RoomLimit {
    pub(crate) fn kind(&self) -> RoomLimitKind {
        self.kind
    }

    /// By how much it would be exceeded.
    pub(crate) fn shortfall(&self) -> Amount {
        [(self.resource.clone(), self.excess())].into_iter().collect()
    }

    /// Whether it is the same limit as `earlier`, and has come no nearer to having room.
    pub(crate) fn is_as_tight_as(&self, earlier: &Self) -> bool {
        (self.kind, self.queue, &self.resource) == (earlier.kind, earlier.queue, &earlier.resource)
            && self.excess() >= earlier.excess()
    }

    fn excess(&self) -> u128 {
        (self.used + self.reserved).saturating_add(self.asked).saturating_sub(self.limit)
    }
}

impl State {
    /// Whether a pod could ever be under a room limit that more nodes would not lift.
    pub(crate) fn may_have_room_quota(&self, id: PodId) -> bool {
        let queues = &self.ledger.queues;
        let limits_flavors =
            |id| queues.flavor_settings(id).any(|(_, settings)| !settings.max.is_unlimited());
        self.pods.pending[id].entry.account.as_ref().is_some_and(|account| {
            account.is_protected()
                || queues.lineage(self.ledger[account.application].queue).any(limits_flavors)
        })
    }

    /// Whether which pods run elsewhere could close nodes to the work.
    pub(crate) fn may_have_room_limits(&self, work: &Work) -> bool {
        !self.ledger.queues[work.partition_id].reserving.is_empty() || self.may_have_room_quota(work.head)
    }

    /// The room limits that have no room for all of the work, on nodes that it could use. Holds count as the
    /// transaction has them.
    pub(crate) fn room_limits(&self, work: &Work) -> RoomLimits {
        if !self.ledger.queues[work.partition_id].has_node_classes {
            return RoomLimits::new();
        }
        // One member that may not be evicted protects its gang's whole minimum.
        let protected = work.members.iter().find(|id| self.pods.pending[**id].entry.is_protected());
        let mut limits = self.all_room_limits(*protected.unwrap_or(&work.head), &self.size_of(work).0);
        limits.retain(|limit| self.keeps_from_any_node(work, limit));
        limits
    }

    /// The room limits that have no room for `size`, for pods like this one.
    pub(crate) fn all_room_limits(&self, id: PodId, size: &Amount) -> RoomLimits {
        self.breached_room_limits(id, size, &[], None)
    }

    /// The nodes that room limits leave open to a pod, or `None` if they close none.
    pub(super) fn nodes_within_room_limits(&self, id: PodId, pod: &Pod) -> Option<NodeSet> {
        let limits = self.all_room_limits(id, pod.shape.requests.charged());
        let partition_id = self.ledger.queues[limits.first()?.queue].partition_id;
        let (queues, mut nodes) = (&self.ledger.queues, self.snapshot.partition_nodes(partition_id).clone());
        for limit in limits {
            match limit.kind {
                RoomLimitKind::Flavor(flavor) | RoomLimitKind::BorrowingIn(flavor) => {
                    nodes.subtract(&queues.nodes_of(flavor, &self.snapshot));
                }
                RoomLimitKind::Reserved(classes) => {
                    nodes.subtract(&queues[partition_id].node_classes.nodes_of(classes));
                }
                RoomLimitKind::ReservedUnderMax | RoomLimitKind::Borrowing => return Some(NodeSet::new()),
            }
        }
        Some(nodes)
    }

    /// Whether `queue` is the one that `limit` is about, or below that.
    pub(crate) fn is_below(&self, limit: &RoomLimit, queue: QueueId) -> bool {
        self.ledger.queues.is_within(queue, limit.queue)
    }

    /// Whether the end of a pod of `queue`, or of another scheduler, on a node of `class` makes room under `limit`.
    pub(crate) fn counts_under(&self, limit: &RoomLimit, queue: Option<QueueId>, class: NodeClass) -> bool {
        queue.map_or(matches!(limit.kind, RoomLimitKind::Reserved(_)), |queue| self.is_below(limit, queue))
            && match limit.kind {
                RoomLimitKind::Flavor(flavor) => class.flavor() == Some(flavor),
                RoomLimitKind::Reserved(classes) => class.alone().intersects(classes),
                RoomLimitKind::ReservedUnderMax => true,
                RoomLimitKind::Borrowing | RoomLimitKind::BorrowingIn(_) => false,
            }
    }

    /// Checks work against the room limits that more nodes would not lift, with the `counted` pods ahead of it.
    pub(crate) fn room_quota_breach(&self, work: &Work, counted: &CountedAhead) -> Option<RoomLimit> {
        let limits =
            self.breached_room_limits(work.head, &self.size_of(work).0, &work.members, Some(counted));
        limits.into_iter().find(|limit| match limit.kind {
            RoomLimitKind::Flavor(flavor) => self.required_flavor(work.head) == Some(flavor),
            RoomLimitKind::Reserved(_) | RoomLimitKind::BorrowingIn(_) => false,
            RoomLimitKind::ReservedUnderMax => true,
            RoomLimitKind::Borrowing => self.ledger.queues[limit.queue].weight().is_none(),
        })
    }

    /// Adds work to the `counted` pods, if it can run in one flavor only.
    pub(crate) fn count_in_flavor(&self, work: &Work, counted: &mut CountedAhead) {
        if let Some(flavor) = self.required_flavor(work.head) {
            let (size, _) = self.size_of(work);
            self.ledger
                .queues
                .lineage(work.queue)
                .for_each(|level| _ = counted.in_flavors.count((level, flavor), &size, true));
        }
    }

    /// The limit and what counts against it, as a clause.
    pub(crate) fn describe_room_limit(&self, limit: &RoomLimit, work: &Work) -> String {
        let who = if work.members.len() > 1 { "this pod's gang" } else { "this pod" };
        let (queues, RoomLimit { kind, queue, resource, .. }) = (&self.ledger.queues, limit);
        let path = queues[*queue].path();
        let [limit, used, reserved, asked] =
            [limit.limit, limit.used, limit.reserved, limit.asked].map(|units| resource.display(units));
        match kind {
            RoomLimitKind::Flavor(flavor) => format!(
                "queue {path} is limited to {resource}={limit} in flavor {}: {used} taken, and {who} asks for {asked}",
                queues.flavor(*flavor).name
            ),
            RoomLimitKind::Reserved(_) => {
                format!("other queues have {resource}={reserved} reserved and unused, which is not lent")
            }
            RoomLimitKind::ReservedUnderMax => format!(
                "queue {path} is limited to {resource}={limit}: {used} in use, {reserved} reserved for other queues, and {who} asks for {asked}"
            ),
            RoomLimitKind::BorrowingIn(flavor) => format!(
                "work that is not preemptable does not borrow: of {resource}={limit} in flavor {}, other queues are guaranteed {reserved} more, such work takes {used}, and {who} asks for {asked}",
                queues.flavor(*flavor).name
            ),
            RoomLimitKind::Borrowing => format!(
                "work that is not preemptable does not borrow: queue {path} would have {resource}={limit} if every queue were busy, such work takes {used}, and {who} asks for {asked}"
            ),
        }
    }

    /// The classes that a waiting pod could use.
    pub(crate) fn usable_classes(&self, id: PodId) -> ClassSet {
        let queues = &self.ledger.queues;
        self.pods.pending[id].entry.account.as_ref().map_or(ClassSet::EMPTY, |account| {
            queues[queues[self.ledger[account.application].queue].partition_id].classes_for(account.demand())
        })
    }

    /// The room that is kept for the `credited` pods counts as free, as does what this pod is nominated to.
    fn breached_room_limits(
        &self,
        id: PodId,
        size: &Amount,
        credited: &[PodId],
        counted: Option<&CountedAhead>,
    ) -> RoomLimits {
        let (queues, pending, mut limits) = (&self.ledger.queues, &self.pods.pending[id], RoomLimits::new());
        let Some(account) = &pending.entry.account else { return limits };
        let queue = self.ledger[account.application].queue;
        let tree = &queues[queues[queue].partition_id];
        if !tree.has_node_classes {
            return limits;
        }
        let nominee = (pending.hold.is_none() && credited.is_empty()).then_some(&id);
        let accounts =
            credited.iter().chain(nominee).filter_map(|id| self.pods.pending[*id].entry.account.as_ref());
        let credit = accounts.filter(|account| account.taken().is_some_and(|taken| taken.is_held)).collect();
        let asker = Asker { pod: pending.pod(), queue, size, credit };
        self.check_flavors(&asker, counted, &mut limits);
        if pending.submission.is_node_agent || asker.pod.shape.priority >= SYSTEM_CRITICAL {
            return limits;
        }
        for (name, _) in size.iter().filter(|_| !tree.reserving.is_empty()) {
            self.check_reserved(&asker, name, &mut limits);
        }
        if account.is_protected()
            && queues[queue].is_reclaimable()
            && tree.catalog.settings.preemption.reclaim
        {
            limits.extend(self.check_borrowing(&asker, self.usable_classes(id)));
            self.check_borrowing_in_flavors(&asker, &mut limits);
        }
        limits
    }

    fn check_flavors(&self, asker: &Asker<'_>, counted: Option<&CountedAhead>, limits: &mut RoomLimits) {
        let queues = &self.ledger.queues;
        for queue in queues.lineage(asker.queue) {
            for (flavor, settings) in queues.flavor_settings(queue) {
                for (name, limit) in settings.max.iter().filter(|(name, _)| asker.size.get(name) > 0) {
                    let ahead = counted.and_then(|counted| counted.in_flavors.get((queue, flavor)));
                    let used = self
                        .taken_by_others(asker, queue, name, |taken| taken.class.flavor() == Some(flavor))
                        + ahead.map_or(0, |ahead| ahead.get(name));
                    let (kind, resource) = (RoomLimitKind::Flavor(flavor), name.clone());
                    let breach = RoomLimit {
                        kind,
                        queue,
                        resource,
                        limit,
                        used,
                        reserved: 0,
                        asked: asker.size.get(name),
                    };
                    limits.extend((breach.excess() > 0).then_some(breach));
                }
            }
        }
    }

    fn taken_by_others(
        &self,
        asker: &Asker<'_>,
        level: QueueId,
        name: &ResourceName,
        is_counted: impl Fn(Taken) -> bool,
    ) -> u128 {
        let credit = asker.credit.iter().filter(|account| account.taken().is_some_and(&is_counted));
        self.taken_in(level, name, &is_counted)
            .saturating_sub(credit.map(|account| account.size.get(name)).sum())
    }

    fn keeps_from_any_node(&self, work: &Work, limit: &RoomLimit) -> bool {
        let queues = &self.ledger.queues;
        let closed = match limit.kind {
            RoomLimitKind::Flavor(flavor) | RoomLimitKind::BorrowingIn(flavor) => {
                queues[queues[limit.queue].partition_id].capacity.classes_of(flavor)
            }
            RoomLimitKind::Reserved(classes) => classes,
            RoomLimitKind::ReservedUnderMax | RoomLimitKind::Borrowing => return true,
        };
        self.classes_for(work).intersects(closed)
    }

    /// The flavor to which a pod's own selectors keep it, so that nodes of another would not help.
    fn required_flavor(&self, id: PodId) -> Option<FlavorId> {
        let (queues, pending) = (&self.ledger.queues, &self.pods.pending[id]);
        let (affinity, usable) = (&pending.pod().shape.node_affinity, self.usable_classes(id));
        let capacity = &queues[queues[self.ledger[pending.entry.application()?].queue].partition_id].capacity;
        let usable = usable.within(capacity.classes().collect());
        let is_required = |(id, flavor): &(FlavorId, &Flavor)| match usable {
            ClassSet::EMPTY => {
                flavor.node_selector.iter().any(|label| label.is_required_by(&affinity.selector))
            }
            _ => usable.is_within(capacity.classes_of(*id)),
        };
        queues.flavors().filter(|_| affinity.restricts()).find(is_required).map(|(id, _)| id)
    }
}
