//! Preemption by the profile's PostFilter plugins.

use bayplan_framework::snapshot::PlacedId;
use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::{Cycle, PostFilterResult, Rejection};
use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, interested_extenders};
use bayplan_framework::model::Pod;
use bayplan_framework::preemption::{Candidate, Remedy};

use crate::api::{EvictionCause, Plans};
use crate::decide::decision::{
    Decision, EvictionUnit, ExtendedRejection, ExtenderQuestion, Findings, PlannedEviction, Preemption,
    WaitDecision,
};
use crate::decide::victims::{
    Evictor, has_no_rules_on_victims, is_plainly_outranked, may_evict, priority_heeds_budgets,
};
use crate::state::{Brake, State, Txn, Work};

/// Runs the PostFilter plugins, and says whether a pod was kept from them that a plan might take.
pub(in crate::decide) fn post_filter(
    txn: &mut Txn<'_>,
    work: &Work,
    cycle: &Cycle,
    rejection: &mut Rejection,
    findings: &mut Findings,
) -> (PostFilterResult, bool) {
    let brake = txn.brake_for(work);
    let is_stopped = findings.brake.is_some() || brake.is_some_and(Brake::stops_planning);
    let (needs_plan, was_braked, due) = (Cell::new(false), Cell::new(false), Cell::new(None));
    let has_no_rules = OnceCell::new();
    findings.preemption_attempts += 1;
    let mut result = txn.run_post_filter(cycle, rejection, |state, pod, placed| {
        let check_fully = || may_post_filter_take(state, work, pod, placed);
        let is_surely_allowed = *has_no_rules.get_or_init(|| has_no_rules_on_victims(state, work))
            && is_plainly_outranked(state, work, pod);
        debug_assert!(!is_surely_allowed || check_fully() == (true, None));
        let (may_take, changes_at) = if is_surely_allowed { (true, None) } else { check_fully() };
        let is_braked = may_take && is_stopped && !pod.is_terminating();
        needs_plan.set(needs_plan.get() || !may_take);
        was_braked.set(was_braked.get() || is_braked);
        due.set(due.get().into_iter().chain(changes_at).min());
        may_take && !is_braked
    });

    findings.retry_by(due.get());
    if let Some(brake) = brake
        && (withhold_remedy(txn, work, &mut result, brake, findings)
            || (was_braked.get() && result.remedy.is_none()))
    {
        rejection.message().clone_into(&mut result.message);
        findings.note_brake(brake);
    }
    (result, needs_plan.get())
}

/// Whether a PostFilter plugin's candidate is within the settings.
pub(in crate::decide) fn is_allowed(state: &State, work: &Work, candidate: &Candidate) -> bool {
    let heeds_budgets = |victim: &Arc<Pod>| {
        let queue = state.on_node(&victim.uid).and_then(|placed_pod| state.queue_of_pod(&placed_pod));
        priority_heeds_budgets(state, work, queue) && !state.budgets_of(victim).is_empty()
    };
    candidate.violations == 0 || !candidate.victims.iter().any(heeds_budgets)
}

/// Takes the least harmful candidate, unless extenders have to vet them first.
pub(in crate::decide) fn choose_candidate(
    state: &State,
    work: &Work,
    rejection: Rejection,
    plans: Plans,
) -> Decision {
    let pending = &state.pending()[work.head];
    if interested_extenders(&pending.profile, pending.pod(), Verbs::PREEMPT) != ExtenderSet::NONE {
        return Decision::AskExtenders(ExtenderQuestion::Victims(Box::new(rejection), plans));
    }
    if let Some(best) = plans.candidates.into_iter().min_by_key(|candidate| harm_of(state, candidate)) {
        return Decision::Preempt(Preemption::Nominated(Box::new(rejection), best));
    }
    let message = rejection.message().to_owned();
    Decision::Wait(WaitDecision::Rejected(Box::new(ExtendedRejection {
        rejection,
        message,
        applies_to_class: false,
        asked_at: None,
    })))
}

/// kube-scheduler's order, but among candidates of one top priority, fewer victims that go last come first.
pub(in crate::decide) fn harm_of(state: &State, candidate: &Candidate) -> impl Ord + use<> {
    let top = candidate.victims.iter().map(|victim| victim.shape.priority).max();
    let last = candidate.victims.iter().filter(|victim| state.goes_last(victim)).count();
    (candidate.violations, top, last, candidate.harm())
}

/// Drops a remedy that would evict, and returns whether there was one.
fn withhold_remedy(
    state: &State,
    work: &Work,
    result: &mut PostFilterResult,
    brake: Brake,
    findings: &mut Findings,
) -> bool {
    let Some(Remedy::Evict(candidates)) = &mut result.remedy else { return false };
    let best = candidates
        .iter()
        .filter(|candidate| is_allowed(state, work, candidate))
        .min_by_key(|candidate| harm_of(state, candidate));
    if best.is_none_or(awaits_only) {
        candidates.retain(awaits_only);
        return false;
    }
    if let Some(best) = best.filter(|_| brake == Brake::DryRun) {
        findings.withheld.push(eviction_for(state, work, best));
    }
    result.remedy = None;
    true
}

/// Whether all its victims are leaving already.
pub(crate) fn awaits_only(candidate: &Candidate) -> bool {
    candidate.victims.iter().all(|victim| victim.is_terminating())
}

/// Whether the plugins may take a pod and, if not, when that may change.
fn may_post_filter_take(
    state: &State,
    work: &Work,
    pod: &Pod,
    placed: Option<PlacedId>,
) -> (bool, Option<SystemTime>) {
    let is_on = state.ledger().queues[work.partition_id].catalog.settings.preemption.priority;
    let bound = placed.and_then(|placed| state.bound().at(placed));
    let placed_pod =
        bound.map(|bound| state.on_its_node(bound)).or_else(|| state.on_node(&pod.uid)).filter(|_| is_on);
    let eligibility = placed_pod
        .map(|placed_pod| may_evict(state, Evictor::PostFilter(work), &placed_pod))
        .unwrap_or_default();
    (eligibility.reasons[0].is_some(), eligibility.changes_at)
}

pub(crate) fn eviction_for(state: &State, work: &Work, candidate: &Candidate) -> PlannedEviction {
    PlannedEviction {
        victims: candidate.victims.iter().map(|victim| victim.uid.clone()).collect(),
        unit: EvictionUnit::Pod,
        cause: EvictionCause::Priority,
        message: format!(
            "Preempted by pod {}, which has a higher priority",
            state.pending()[work.head].pod()
        )
        .into(),
    }
}
