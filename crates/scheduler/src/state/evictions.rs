//! The evictions that have been ordered, until their victims are gone.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{DisruptionBudget, Lifecycle, Name, ObjectKey, ObjectUpdate, Pod, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::preemption::Budgets;
use bayplan_framework::snapshot::NodeView;
use foldhash::HashMap;

use super::State;
use super::brakes::EvictionRateLimiter;
use super::pods::{Pending, PodId};
use super::work::Work;
use crate::api::{Eviction, EvictionCause, LONGEST_DELAY, Submission};

/// A pod that is still there this long after its grace period is stuck. It stays charged to its node and its
/// limits, but no plan counts on its room.
const STUCK_MARGIN: Duration = Duration::from_secs(30);

/// Kubernetes' default, for a victim whose deletion has not been seen yet.
const USUAL_GRACE: Duration = Duration::from_secs(30);

/// How long work waits for its victims' volumes to be detached before it looks for other victims. A cloud's disks
/// can take minutes.
const LONGEST_DETACH: Duration = Duration::from_mins(5);

/// An eviction whose victim is not gone yet.
#[derive(Debug)]
pub(crate) struct OrderedEviction {
    /// `None` if an earlier run ordered it.
    eviction: Option<Eviction>,
    ordered_at: SystemTime,
    /// The budgets that it was counted against.
    budgets: Vec<ObjectKey>,
    /// Whether the victim's whole gang is evicted, so that a failed eviction must be repeated.
    is_with_gang: bool,
    /// Whether the watch has shown the deletion, whatever became of the request.
    is_seen: bool,
}

/// The evictions under way, by victim, and the limit on their rate.
#[derive(Debug, Default)]
pub(crate) struct Evictions {
    pub(super) ordered: HashMap<Uid, OrderedEviction>,
    pub(super) rate_limiter: EvictionRateLimiter,
    /// When a victim with claims last left each node, if that was lately.
    departures: HashMap<Name, SystemTime>,
    /// When this run took over from the earlier one.
    inherited_at: Option<SystemTime>,
}

/// An eviction that was not carried out.
pub(crate) struct FailedEviction {
    pub(crate) eviction: Eviction,
    /// Whether the victim's whole gang is evicted, so that this must be repeated.
    pub(crate) is_with_gang: bool,
    /// Whether a disruption budget has got back what it was charged.
    pub(crate) has_refunded_budget: bool,
}

impl State {
    /// Records an eviction, and counts it against its disruption budgets and the rate limit.
    pub(crate) fn order_eviction(&mut self, eviction: &Eviction) -> Option<Change> {
        // The disruption controller updates a budget only later. Until then other plans must not spend it again.
        let budgets = self.budgets_of(&eviction.victim);
        self.adjust_budgets(&budgets, -1);
        let is_with_gang = eviction.cause == EvictionCause::GangTimeout;
        let order = OrderedEviction {
            eviction: Some(eviction.clone()),
            ordered_at: self.now,
            budgets,
            is_with_gang,
            is_seen: false,
        };
        self.evictions.ordered.insert(eviction.victim.uid.clone(), order);
        self.totals.evictions += 1;
        if eviction.cause != EvictionCause::Placeholder {
            self.spend_eviction();
        }
        self.set_lifecycle(&eviction.victim.uid, Lifecycle::Preempted)
    }

    /// Forgets an eviction whose request has failed, unless the watch has shown the deletion all the same.
    pub(crate) fn cancel_eviction(&mut self, victim: &Uid) -> Option<FailedEviction> {
        self.evictions.ordered.get(victim).filter(|order| !order.is_seen)?;
        let OrderedEviction { eviction, budgets, is_with_gang, .. } =
            self.evictions.ordered.remove(victim)?;
        self.adjust_budgets(&budgets, 1);
        self.gangs.placeholders.request_release(self.now);
        Some(FailedEviction { eviction: eviction?, is_with_gang, has_refunded_budget: !budgets.is_empty() })
    }

    /// Forgets an eviction that was never sent. Returns whether a disruption budget has got back what it was charged.
    pub(crate) fn take_back_eviction(&mut self, victim: &Uid) -> bool {
        let cancelled = self.cancel_eviction(victim);
        self.totals.evictions -= u64::from(cancelled.is_some());
        cancelled.is_some_and(|cancelled| cancelled.has_refunded_budget)
    }

    /// Reconciles a new version of a pod with the eviction that was ordered for it, if any.
    pub(super) fn follow_eviction(&mut self, submission: &mut Submission) {
        let is_deleted = submission.pod.is_terminating();
        // The watch shows an eviction only some time after it was ordered.
        if let Some(order) = self.evictions.ordered.get_mut(&submission.pod.uid) {
            order.is_seen |= is_deleted;
            if !is_deleted {
                Arc::make_mut(&mut submission.pod).lifecycle = Lifecycle::Preempted;
            }
        }
        if is_deleted {
            self.retime_grace_period(submission);
        }
    }

    /// Whether a pod is nominated to a node on which every pod that is leaving is stuck.
    pub(crate) fn awaits_only_stuck_victims(&self, id: PodId) -> bool {
        self.victims_stuck_from(id).max().is_some_and(|from| from <= self.now)
    }

    /// Notes that a victim has gone, whose volumes may stay attached to `node` for a while.
    pub(super) fn note_departure(&mut self, node: &Name) {
        let departures = &mut self.evictions.departures;
        if departures.len() == departures.capacity() {
            departures.retain(|_, left| *left + LONGEST_DETACH > self.now);
        }
        departures.insert(node.clone(), self.now);
    }

    /// Until when work waits for volumes to be detached from the nodes on which room has been made for it.
    pub(crate) fn awaited_detach(&self, work: &Work) -> Option<SystemTime> {
        let deadline_of = |id: &PodId| {
            let (pending, pod) = (&self.pods.pending[*id], self.pods.pending[*id].pod());
            let Some(node) = self.holds.planned_node_of(pending).or(pod.nominated_node.as_ref()) else {
                return self.inherited_detach(pending).map(|_| self.own_since(pending) + LONGEST_DETACH);
            };
            // When an earlier run's victims left is not known.
            let since = self.own_since(pending);
            let left = self.evictions.departures.get(node).map_or(since, |left| since.max(*left));
            self.awaits_detach(pod, node, left).then(|| left + LONGEST_DETACH)
        };
        work.members.iter().filter_map(deadline_of).min()
    }

    /// The node on which an earlier run made room for a pod that has none now, while volumes are being detached there.
    pub(crate) fn inherited_detach<'a>(&self, pending: &'a Pending) -> Option<&'a Name> {
        let (node, pod) = (pending.attempts.earlier_node.as_ref()?, pending.pod());
        (pod.nominated_node.is_none() && self.awaits_detach(pod, node, self.own_since(pending)))
            .then_some(node)
    }

    fn awaits_detach(&self, pod: &Pod, node: &Name, since: SystemTime) -> bool {
        since + LONGEST_DETACH > self.now && self.snapshot.is_releasing(pod, node)
    }

    /// Since when a pod has been this run's to place. A standby sees it long before.
    fn own_since(&self, pending: &Pending) -> SystemTime {
        pending.first_seen.max(self.evictions.inherited_at.unwrap_or(self.now))
    }

    /// Whether this run has ever been free to decide.
    pub(crate) fn has_taken_over(&self) -> bool {
        self.evictions.inherited_at.is_some()
    }

    /// Has a gang member's eviction repeated if it fails.
    pub(crate) fn repeat_on_failure(&mut self, victim: &Uid) {
        if let Some(order) = self.evictions.ordered.get_mut(victim) {
            order.is_with_gang = true;
        }
    }

    /// Takes over the evictions that an earlier run ordered.
    pub(super) fn inherit_victims(&mut self) {
        self.evictions.inherited_at.get_or_insert(self.now);
        let pods = self.pods.bound.iter().map(|bound| &bound.submission.pod);
        for pod in pods.filter(|pod| pod.lifecycle == Lifecycle::Preempted) {
            let order = OrderedEviction {
                eviction: None,
                ordered_at: self.now,
                budgets: Vec::new(),
                is_with_gang: false,
                is_seen: true,
            };
            self.evictions.ordered.entry(pod.uid.clone()).or_insert(order);
        }
    }

    /// Whether a victim of an earlier run is still terminating, and is not stuck.
    pub(crate) fn has_inherited_victims(&self) -> bool {
        let mut inherited = self.evictions.ordered.iter().filter(|(_, order)| order.eviction.is_none());
        inherited.any(|(uid, _)| self.submission_of(uid).is_some_and(|victim| !self.is_stuck(victim)))
    }

    /// Times a deleted pod's grace period on the loop's clock. If that is ahead of the API server's, every victim
    /// would otherwise seem stuck at once, and more would be evicted.
    fn retime_grace_period(&self, deleted: &mut Submission) {
        if let Some((known, grace)) = self.submission_of(&deleted.pod.uid).zip(deleted.grace) {
            let latest = self.now + grace.min(LONGEST_DELAY);
            deleted.grace_ends = Some(known.grace_ends.map_or(latest, |end| end.min(latest)));
        }
    }

    /// From when a terminating pod counts as stuck, if that is known.
    pub(crate) fn stuck_from(&self, submission: &Submission) -> Option<SystemTime> {
        let ordered = || Some(self.evictions.ordered.get(&submission.pod.uid)?.ordered_at + USUAL_GRACE);
        submission.grace_ends.or_else(ordered)?.checked_add(STUCK_MARGIN)
    }

    pub(crate) fn is_stuck(&self, submission: &Submission) -> bool {
        self.stuck_from(submission).is_some_and(|from| from <= self.now)
    }

    /// When the next terminating pod on this pod's nominated node will count as stuck.
    pub(crate) fn next_victim_stuck_at(&self, id: PodId) -> Option<SystemTime> {
        self.victims_stuck_from(id).filter(|from| *from > self.now).min()
    }

    /// From when each terminating pod on this pod's nominated node counts as stuck.
    fn victims_stuck_from(&self, id: PodId) -> impl Iterator<Item = SystemTime> {
        let node = self.pods.pending[id]
            .pod()
            .nominated_node
            .as_ref()
            .and_then(|node| self.snapshot.node_named(node));
        let leaving = node.into_iter().flat_map(NodeView::pods).filter(|pod| pod.is_terminating());
        leaving.filter_map(|pod| self.stuck_from(self.submission_of(&pod.uid)?))
    }

    fn adjust_budgets(&mut self, keys: &[ObjectKey], change: i32) {
        for key in keys {
            if let Some(mut budget) = self.snapshot.object::<DisruptionBudget>(key).cloned() {
                budget.disruptions_allowed = budget.disruptions_allowed.saturating_add(change);
                self.snapshot.update_object(ObjectUpdate::set(key.clone(), budget));
            }
        }
    }

    /// The disruption budgets that evicting a pod would count against.
    pub(crate) fn budgets_of(&self, pod: &Pod) -> Vec<ObjectKey> {
        Budgets::covering(&self.snapshot, pod).into_iter().map(|(key, _)| key).collect()
    }
}
