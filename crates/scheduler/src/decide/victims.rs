//! Who may be a victim. PostFilter plugins and plans both ask [`may_evict`].

use std::cmp::Ordering;
use std::time::SystemTime;

use bayplan_framework::internal::has_priority_policy;
use bayplan_framework::model::{Lifecycle, Pod};
use bayplan_framework::snapshot::PartitionId;

use super::decision::Findings;
use crate::api::{Consent, EvictionCause, LONGEST_DELAY};
use crate::state::{PodOnNode, QueueId, QueueInfo, SYSTEM_CRITICAL, State, Work};

/// Who asks.
#[derive(Clone, Copy)]
pub(super) enum Evictor<'a> {
    /// The profile's plugins. They compare priorities themselves, and judge each victim by itself.
    PostFilter(&'a Work),
    /// A plan, which may evict for these causes.
    Plan(&'a Work, AllowedCauses, &'a Findings),
    /// Quota preemption.
    Quota,
}

/// The causes for which a plan may evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them may go with any other")]
pub(crate) struct AllowedCauses {
    pub(super) recall: bool,
    /// It goes with no other cause, since each of its victims needs a next place.
    pub(super) moves: bool,
    pub(super) reclaim: bool,
    pub(super) depth: ReclaimDepth,
    pub(super) priority: bool,
    /// Whether preemption by priority may break a disruption budget.
    pub(super) may_break_budgets: bool,
    pub(super) required_node: bool,
    /// If set, no gang is ended, and only its spare members may be victims of a higher priority than this.
    pub(super) spares_above: Option<(i64, i32)>,
}

/// How far reclaim may take a victim's queue. Each is tried only if those before it leave no plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReclaimDepth {
    /// Down to its entitlement.
    #[default]
    Surplus,
    /// Into its weighted share: for a guarantee, or as long as it stays better off than the claimant's queue.
    WeightedShare,
    /// The last victim may also be one that is only partly beyond that.
    LastVictim,
}

/// Why a pod is in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum VictimReason {
    /// It is on its way out already.
    Leaving,
    /// It will end by itself, by this time if that is known.
    Ends(Option<SystemTime>),
    Evicted(EvictionCause),
}

/// What may be done with a pod, shares and budgets aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Eligibility {
    /// The reasons for which it may be taken, in the order in which they are tried.
    pub(super) reasons: [Option<VictimReason>; 2],
    /// When there may be more.
    pub(super) changes_at: Option<SystemTime>,
}

impl Eligibility {
    pub(super) fn only(reason: Option<VictimReason>) -> Self {
        Self { reasons: [reason, None], changes_at: None }
    }

    pub(super) fn evicts(self) -> bool {
        self.reasons.iter().any(|reason| matches!(reason, Some(VictimReason::Evicted(_))))
    }
}

/// For which reasons `evictor` may take a pod. It does not read the snapshot, which PostFilter plugins have borrowed
/// while they ask.
pub(super) fn may_evict(state: &State, evictor: Evictor<'_>, placed_pod: &PodOnNode<'_>) -> Eligibility {
    let (submission, priority) = (placed_pod.submission, placed_pod.submission.pod.shape.priority);
    if submission.pod.is_terminating() {
        return Eligibility::only((!state.is_stuck(submission)).then_some(VictimReason::Leaving));
    }
    let is_essential = submission.is_node_agent || priority >= SYSTEM_CRITICAL;
    let (work, causes) = match evictor {
        Evictor::Quota => (None, [(!is_essential).then_some(EvictionCause::Quota), None]),
        Evictor::PostFilter(work) => {
            (Some(work), [needs_no_plan(state, work, placed_pod).then_some(EvictionCause::Priority), None])
        }
        Evictor::Plan(work, allowed, findings) if allowed.moves => {
            if !findings.move_search.as_ref().is_some_and(|search| search.may_move(state, work, placed_pod)) {
                return Eligibility::default();
            }
            (Some(work), [Some(EvictionCause::Move), None])
        }
        Evictor::Plan(work, allowed, findings) => {
            // These two take no notice of fences and minimum run times.
            if allowed.recall && state.is_recallable(placed_pod, Some(work)) {
                return Eligibility::only(Some(VictimReason::Evicted(EvictionCause::Recall)));
            }
            if allowed.required_node && yields_its_node(state, work, placed_pod) {
                return Eligibility::only(Some(VictimReason::Evicted(EvictionCause::RequiredNode)));
            }
            let (queues, queue) = (&state.ledger().queues, state.queue_of_pod(placed_pod));
            let rank = queue.map(|queue| queues.compare((work.queue, work.priority), (queue, priority)));
            let is_reclaimable = allowed.reclaim
                && !is_essential
                && queue.is_some_and(|queue| queue != work.queue && queues[queue].is_reclaimable())
                && !(queues[work.partition_id].catalog.settings.preemption.priority_shields
                    && rank.is_some_and(Ordering::is_lt));
            let is_lower =
                priority < work.priority && has_priority_policy(&state.pending()[work.head].profile);
            let is_outranked = allowed.priority
                && (is_lower || findings.expendable.contains(&submission.pod.uid))
                && (queue.is_none_or(|queue| queue == work.queue)
                    || (rank.is_some_and(Ordering::is_gt) && crosses_queues(state, work)));
            let is_same_gang = work.gang.is_some() && state.gangs().of(submission) == work.gang;
            if is_same_gang || !(is_reclaimable || is_outranked) {
                return Eligibility::default();
            }
            (
                Some(work),
                [
                    is_reclaimable.then_some(EvictionCause::Reclaim),
                    is_outranked.then_some(EvictionCause::Priority),
                ],
            )
        }
    };
    let (is_protected, changes_at) = is_protected(state, placed_pod, work);
    Eligibility {
        reasons: causes.map(|cause| cause.filter(|_| !is_protected).map(VictimReason::Evicted)),
        changes_at,
    }
}

/// Whether evicting a pod affects no gang and no entitlement, and the pod has not asked to go last.
fn needs_no_plan(state: &State, work: &Work, placed_pod: &PodOnNode<'_>) -> bool {
    let (queues, submission) = (&state.ledger().queues, placed_pod.submission);
    let is_free_to_go = |queue| {
        let shape = &submission.pod.shape;
        queue == work.queue
            || (crosses_queues(state, work)
                && queues.compare((work.queue, work.priority), (queue, shape.priority)).is_gt()
                && queues
                    .entitled_to(shape.requests.actual(), queues.side(queue, work.queue))
                    .next()
                    .is_none())
    };
    submission.gang.is_none()
        && !(submission.consent == Consent::Reluctant && state.may_preempt(work))
        && state.queue_of_pod(placed_pod).is_none_or(is_free_to_go)
}

/// Whether preemption by priority must leave whole the disruption budgets of a pod of `queue`. Between queues that an
/// operator has set up, one team's priority is no reason to take another's service down.
pub(super) fn priority_heeds_budgets(state: &State, work: &Work, queue: Option<QueueId>) -> bool {
    let queues = &state.ledger().queues;
    let settings = &queues[work.partition_id].catalog.settings.preemption;
    let is_between_configured = |queue: QueueId| {
        queue != work.queue && (queues[queue].is_configured() || queues[work.queue].is_configured())
    };
    settings.priority_heeds_budgets
        || (settings.reclaim_heeds_budgets && !work.is_critical() && queue.is_some_and(is_between_configured))
}

/// Whether `work` may evict by priority in other queues than its own.
fn crosses_queues(state: &State, work: &Work) -> bool {
    work.is_critical()
        || state.ledger().queues[work.partition_id].catalog.settings.preemption.priority_crosses_queues
}

/// Whether a pod of this scheduler has to go for work that can run on no other node.
fn yields_its_node(state: &State, work: &Work, placed_pod: &PodOnNode<'_>) -> bool {
    let submission = placed_pod.submission;
    placed_pod.entry.account.is_some()
        && !submission.is_node_agent
        && submission.pod.shape.priority <= work.priority
        && placed_pod.consent() != Consent::Refused
        && !is_spared(state, placed_pod, work.partition_id)
}

/// Whether something other than shares and priorities keeps a pod from being evicted for `work`, and until
/// when if that passes.
fn is_protected(
    state: &State,
    placed_pod: &PodOnNode<'_>,
    work: Option<&Work>,
) -> (bool, Option<SystemTime>) {
    let (queues, queue) = (&state.ledger().queues, state.queue_of_pod(placed_pod));
    let partition_id = work.map(|work| work.partition_id).or(queue.map(|queue| queues[queue].partition_id));
    if partition_id.is_some_and(|partition_id| is_spared(state, placed_pod, partition_id)) {
        return (true, None);
    }
    if work.is_some_and(Work::is_critical) {
        return (false, None);
    }
    if placed_pod.consent() == Consent::Refused
        || work.is_some_and(|work| !queues.is_within_fence(work.queue, queue))
    {
        return (true, None);
    }
    let least = queue.and_then(|queue| queues[queue].settings.min_runtime);
    let until =
        least.map(|least| placed_pod.since + least.min(LONGEST_DELAY)).filter(|until| *until > state.now());
    (until.is_some(), until)
}

/// Whether the settings of a partition keep even a system-critical pod from evicting this one.
fn is_spared(state: &State, placed_pod: &PodOnNode<'_>, partition_id: PartitionId) -> bool {
    let (settings, pod) =
        (&state.ledger().queues[partition_id].catalog.settings.preemption, &placed_pod.submission.pod);
    state.spares_namespace(partition_id, placed_pod.submission)
        || (!settings.foreign_victims && state.profile_for(&pod.shape.scheduler_name).is_none())
}

/// Whether only priorities, and what single pods say of themselves, decide who may be a victim of `work`.
pub(super) fn has_no_rules_on_victims(state: &State, work: &Work) -> bool {
    let queues = &state.ledger().queues;
    let preemption = &queues[work.partition_id].catalog.settings.preemption;
    preemption.priority
        && preemption.foreign_victims
        && preemption.priority_crosses_queues
        && preemption.spared_namespaces.is_empty()
        && queues.iter().all(|(_, QueueInfo { settings, shares, parent, .. })| {
            (parent.is_none() || shares.entitled.is_unlimited())
                && (settings.priority_offset, settings.min_runtime) == (0, None)
                && !(settings.priority_fence
                    || settings.preemption_fence
                    || settings.preemptable == Some(false))
        })
}

/// Given [`has_no_rules_on_victims`], whether [`may_evict`] is sure to allow this pod. A search meets thousands, and
/// looking each up would be half of its cost.
pub(super) fn is_plainly_outranked(state: &State, work: &Work, pod: &Pod) -> bool {
    pod.lifecycle == Lifecycle::Active && pod.shape.priority < work.priority && !state.is_guarded(&pod.uid)
}
