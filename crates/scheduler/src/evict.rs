//! Ordering one pod's eviction, and following it until the pod is gone.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{DisruptionBudget, Lifecycle, Name, ObjectKey, ObjectUpdate, Pod, Uid};
use bayplan_framework::snapshot::NodeView;

use crate::record::{Phase, PodId};
use crate::settings::LONGEST_DELAY;
use crate::work::Work;
use crate::{Action, Eviction, EvictionCause, EvictionMode, Scheduler, Submission, WaitReason};

/// A pod that is still there this long after its grace period is stuck. It stays charged to its node and its
/// limits, but no plan counts on its room.
const STUCK_MARGIN: Duration = Duration::from_secs(30);
/// Kubernetes' default, for a victim whose deletion has not been seen yet.
const USUAL_GRACE: Duration = Duration::from_secs(30);

/// An eviction that was ordered.
#[derive(Debug)]
pub(crate) struct Order {
    /// `None` if an earlier run ordered it.
    eviction: Option<Eviction>,
    given: SystemTime,
    /// The budgets that it was counted against.
    budgets: Vec<ObjectKey>,
    /// Whether the rest of the victim's gang goes too, so that it cannot be left if this fails.
    is_with_gang: bool,
    /// Whether the watch has shown the deletion, whatever became of the request.
    pub(crate) is_seen: bool,
}

/// The members that were to go with their gangs and could not be evicted, in the order in which to try again.
pub(crate) type Stragglers = VecDeque<(SystemTime, Eviction)>;

impl Scheduler {
    pub(crate) fn evict(
        &mut self,
        uid: &Uid,
        preemptor: Option<&Arc<Pod>>,
        cause: EvictionCause,
        message: Name,
    ) {
        // Every eviction passes here, so that none can slip past the switch.
        if self.settings.brakes.evictions != EvictionMode::On {
            return self.withhold(uid, preemptor, cause, message);
        }
        let Some((victim, node)) =
            self.resident(uid).map(|own| (Arc::clone(&own.submission.pod), own.node.clone()))
        else {
            return;
        };
        if let Some(id) = self.pending.id(uid) {
            if let Some((holding, _)) = self.pending[id].holding {
                return self.revoke(holding);
            }
            let taker = preemptor
                .map_or_else(|| "other work".to_owned(), |pod| format!("{pod}, which has a higher priority"));
            let reason = if cause == EvictionCause::Priority {
                format!("node(s) were needed for {taker}")
            } else {
                "node(s) were needed for other work".to_owned()
            };
            if self.deny(id, "preemption", reason) {
                return self.release_holding_of(id);
            }
        }
        if victim.is_terminating() {
            return;
        }
        // The budget's controller hears of it only later, and until then other plans must not spend it again.
        let budgets = self.budgets_of(&victim);
        self.adjust_budgets(&budgets, -1);
        let eviction = Eviction { victim, node, preemptor: preemptor.cloned(), cause, message };
        let is_with_gang = cause == EvictionCause::GangTimeout;
        let order = Order {
            eviction: Some(eviction.clone()),
            given: self.now,
            budgets,
            is_with_gang,
            is_seen: false,
        };
        self.evicting.insert(uid.clone(), order);
        self.set_lifecycle(uid, Lifecycle::Preempted);
        self.totals.evictions += 1;
        if cause != EvictionCause::Placeholder {
            self.spend_eviction();
        }
        self.actions.push(Action::Evict(eviction));
    }

    /// Has a gang member's eviction repeated if it fails.
    pub(crate) fn insist_on(&mut self, victim: &Uid) {
        if let Some(order) = self.evicting.get_mut(victim) {
            order.is_with_gang = true;
        }
    }

    /// Evicts the stragglers that are due, unless their gangs are whole after all.
    pub(crate) fn evict_stragglers(&mut self) {
        while let Some((_, eviction)) = self.services.stragglers.pop_front_if(|(due, _)| *due <= self.now) {
            if self.settings.brakes.evictions != EvictionMode::On {
                self.services.stragglers.push_back((self.now + self.settings.max_backoff, eviction));
                continue;
            }
            let Eviction { victim, preemptor, cause, message, .. } = eviction;
            let gang = self.submission_of(&victim.uid).and_then(|own| self.gangs.of(own));
            if gang.is_some_and(|gang| !self.gangs[gang].can_spare(&std::iter::empty())) {
                self.evict(&victim.uid, preemptor.as_ref(), cause, message);
                self.insist_on(&victim.uid);
            }
        }
    }

    /// Takes over the evictions that an earlier run ordered.
    pub(crate) fn inherit_victims(&mut self) {
        for (uid, _) in
            self.bound.iter().filter(|(_, own)| own.submission.pod.lifecycle == Lifecycle::Preempted)
        {
            let order = Order {
                eviction: None,
                given: self.now,
                budgets: Vec::new(),
                is_with_gang: false,
                is_seen: true,
            };
            self.evicting.entry(uid.clone()).or_insert(order);
        }
    }

    pub(crate) fn has_inherited_victims(&self) -> bool {
        let mut inherited = self.evicting.iter().filter(|(_, order)| order.eviction.is_none());
        inherited.any(|(uid, _)| self.submission_of(uid).is_some_and(|own| !self.is_stuck(own)))
    }

    pub(crate) fn eviction_failed(&mut self, victim: &Uid, cause: &str) {
        if self.evicting.get(victim).is_some_and(|order| order.is_seen) {
            return;
        }
        let Some(Order { eviction: Some(eviction), budgets, is_with_gang, .. }) =
            self.evicting.remove(victim)
        else {
            return;
        };
        self.adjust_budgets(&budgets, 1);
        if !budgets.is_empty() {
            self.wake_for_budgets();
        }
        self.set_lifecycle(victim, Lifecycle::Active);
        self.placeholders.doubt(self.now);
        let preemptor = eviction.preemptor.as_ref().and_then(|pod| self.pending.id(&pod.uid));
        self.services
            .stragglers
            .extend(is_with_gang.then(|| (self.now + self.settings.max_backoff, eviction)));
        if let Some(work) = preemptor
            .filter(|id| matches!(self.pending[*id].phase, Phase::InLine(_)))
            .and_then(|id| self.single(id))
        {
            let is_minimum = work.gang.is_some_and(|gang| self.gangs[gang].is_forming);
            self.set_nomination(work.head, None);
            self.release_holding_of(work.head);
            let message = format!("evicting a pod to make room failed: {cause}");
            self.back_off_work(&Work { is_minimum, ..work }, WaitReason::SchedulerError, &message);
        }
    }

    /// By a clock that is ahead of the API server's, every victim would seem stuck at once, and others would be taken.
    pub(crate) fn time_grace(&self, deleted: &mut Submission) {
        if let Some((known, grace)) = self.submission_of(&deleted.pod.uid).zip(deleted.grace) {
            let latest = self.now + grace.min(LONGEST_DELAY);
            deleted.grace_ends = Some(known.grace_ends.map_or(latest, |end| end.min(latest)));
        }
    }

    /// From when a pod that is on its way out counts as stuck, if that is known.
    pub(crate) fn stuck_from(&self, submission: &Submission) -> Option<SystemTime> {
        let ordered = || Some(self.evicting.get(&submission.pod.uid)?.given + USUAL_GRACE);
        submission.grace_ends.or_else(ordered)?.checked_add(STUCK_MARGIN)
    }

    pub(crate) fn is_stuck(&self, submission: &Submission) -> bool {
        self.stuck_from(submission).is_some_and(|from| from <= self.now)
    }

    /// When a pod that is leaving the node to which this one is nominated will count as stuck.
    pub(crate) fn nominee_looks_again_at(&self, id: PodId) -> Option<SystemTime> {
        self.victims_stuck_from(id).filter(|from| *from > self.now).min()
    }

    /// Ends a nomination whose victims are all stuck, so that the pod plans again.
    pub(crate) fn give_up_on_stuck_victims(&mut self, id: PodId) {
        if self.victims_stuck_from(id).max().is_some_and(|from| from <= self.now) {
            self.set_nomination(id, None);
        }
    }

    fn victims_stuck_from(&self, id: PodId) -> impl Iterator<Item = SystemTime> {
        let node =
            self.pending[id].pod().nominated_node.as_ref().and_then(|node| self.snapshot.node_named(node));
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
}
