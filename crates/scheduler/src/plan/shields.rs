//! What protects a pod from eviction, and when that ends.

use std::time::SystemTime;

use bayplan_framework::model::{Lifecycle, Pod};
use bayplan_framework::snapshot::Pool;

use crate::queues::{Branch, QueueId};
use crate::record::Resident;
use crate::settings::LONGEST_DELAY;
use crate::work::Work;
use crate::{Consent, Scheduler};

impl Scheduler {
    /// Whether a PostFilter plugin may evict a pod for `work`, priorities aside, and if not, when that may change.
    /// A plugin judges each victim by itself. So it is given only those whose going concerns no gang and no
    /// entitlement, and that need not go last; the rest take a plan. This does not read the snapshot.
    pub(crate) fn is_plain_victim(&self, work: &Work, pod: &Pod) -> (bool, Option<SystemTime>) {
        let queues = &self.ledger.queues;
        let resident =
            self.resident(&pod.uid).filter(|_| queues[work.pool].catalog.settings.preemption.priority);
        let Some(resident) = resident else { return (false, None) };
        if pod.is_terminating() {
            return (!self.is_stuck(resident.submission), None);
        }
        let is_free_to_go = |queue| {
            queue == work.queue
                || (queues.compare((work.queue, work.priority), (queue, pod.shape.priority)).is_gt()
                    && queues
                        .entitled_to(pod.shape.requests.actual(), queues.side(queue, work.queue))
                        .next()
                        .is_none())
        };
        let (is_shielded, until) = self.is_shielded(&resident, Some(work));
        let is_plain = !is_shielded
            && resident.submission.gang.is_none()
            && !(resident.submission.consent == Consent::Reluctant && self.may_preempt(work))
            && self.queue_of_resident(&resident).is_none_or(is_free_to_go);
        (is_plain, until)
    }

    /// Whether only priorities, and what single pods say of themselves, decide who may be a victim of `work`.
    pub(crate) fn has_no_rules_on_victims(&self, work: &Work) -> bool {
        let queues = &self.ledger.queues;
        let preemption = &queues[work.pool].catalog.settings.preemption;
        preemption.priority
            && preemption.foreign_victims
            && preemption.spared_namespaces.is_empty()
            && queues.iter().all(|(_, Branch { settings, shares, parent, .. })| {
                (parent.is_none() || shares.entitled.is_unlimited())
                    && (settings.priority_offset, settings.min_runtime) == (0, None)
                    && !(settings.priority_fence || settings.preemption_fence)
            })
    }

    /// Whether a pod is then a [plain victim](Self::is_plain_victim) for all to see. A search meets thousands, and
    /// looking each up in the books would be half of its cost.
    pub(crate) fn is_plainly_outranked(&self, work: &Work, pod: &Pod) -> bool {
        pod.lifecycle == Lifecycle::Active
            && pod.shape.priority < work.priority
            && (self.guarded.is_empty() || !self.guarded.contains(&pod.uid))
    }

    pub(super) fn queue_of_resident(&self, resident: &Resident<'_>) -> Option<QueueId> {
        resident.entry.application().map(|application| self.ledger[application].queue)
    }

    /// Whether something other than shares and priorities keeps a pod from being evicted for `work`, and until
    /// when if that passes.
    pub(super) fn is_shielded(
        &self,
        resident: &Resident<'_>,
        work: Option<&Work>,
    ) -> (bool, Option<SystemTime>) {
        let (queues, queue) = (&self.ledger.queues, self.queue_of_resident(resident));
        let pool = work.map(|work| work.pool).or(queue.map(|queue| queues[queue].pool));
        if pool.is_some_and(|pool| self.is_spared(resident, pool)) {
            return (true, None);
        }
        if work.is_some_and(Work::is_critical) {
            return (false, None);
        }
        if resident.submission.consent == Consent::Refused
            || work.is_some_and(|work| !queues.is_within_fence(work.queue, queue))
        {
            return (true, None);
        }
        let least = queue.and_then(|queue| queues[queue].settings.min_runtime);
        let until =
            least.map(|least| resident.since + least.min(LONGEST_DELAY)).filter(|until| *until > self.now);
        (until.is_some(), until)
    }

    /// Whether the settings of a partition keep even a system-critical pod from evicting this one.
    pub(super) fn is_spared(&self, resident: &Resident<'_>, pool: Pool) -> bool {
        let (settings, pod) =
            (&self.ledger.queues[pool].catalog.settings.preemption, &resident.submission.pod);
        settings.spared_namespaces.contains(&pod.namespace)
            || (!settings.foreign_victims && self.profile_for(&pod.shape.scheduler_name).is_none())
    }

    /// From when `work` may have the room back that it has lent to a pod.
    pub(super) fn recallable_from(&self, resident: &Resident<'_>, work: Option<&Work>) -> Option<SystemTime> {
        let lenders = self.borrowers.get(&resident.submission.pod.uid)?;
        let is_lender = work.is_none_or(|work| lenders.contains(&self.pending[work.head].pod().uid));
        resident.yields_from(self.now).filter(|_| is_lender)
    }

    pub(super) fn is_recallable(&self, resident: &Resident<'_>, work: Option<&Work>) -> bool {
        self.recallable_from(resident, work).is_some_and(|from| from <= self.now)
    }

    /// Whether the work outranks a pod whose time on lent room is up. That goes before any other victim, which
    /// no PostFilter plugin knows.
    pub(crate) fn outranks_a_borrower(&self, work: &Work) -> bool {
        let mut borrowers = self.borrowers.keys().filter_map(|uid| self.resident(uid));
        self.may_outrank(work)
            && borrowers.any(|own| {
                own.submission.pod.shape.priority < work.priority && self.is_recallable(&own, None)
            })
    }
}

impl Resident<'_> {
    /// From when it could be recalled, if it or its gang had borrowed.
    pub(super) fn yields_from(&self, now: SystemTime) -> Option<SystemTime> {
        match self.submission.consent {
            Consent::Eager => Some(now),
            Consent::Silent | Consent::Reluctant => self.declared_end(),
            Consent::Refused => None,
        }
    }

    /// When it is to end, if it has said.
    pub(crate) fn declared_end(&self) -> Option<SystemTime> {
        Some(self.since + self.submission.max_runtime?.min(LONGEST_DELAY))
    }
}
