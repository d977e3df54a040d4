//! Preemption by the profile's PostFilter plugins.

use std::cell::{Cell, OnceCell};
use std::time::SystemTime;

use bayplan_framework::engine::{Cycle, Recourse, Rejection};
use bayplan_framework::extender::{Audience, Verbs};
use bayplan_framework::model::Pod;
use bayplan_framework::preemption::{Candidate, Remedy};

use crate::api::{EvictionCause, Plans};
use crate::decide::decision::{
    Decision, ExtendedRejection, ExtenderQuestion, Findings, PlannedEviction, Preemption, Wait,
};
use crate::decide::victims::{Evictor, has_no_rules_on_victims, is_plainly_outranked, may_evict};
use crate::state::{Brake, State, Txn, Work};

/// Runs the PostFilter plugins, and says whether a pod was kept from them that a plan might take.
pub(crate) fn post_filter(
    txn: &mut Txn<'_>,
    work: &Work,
    cycle: &Cycle,
    rejection: &mut Rejection,
    findings: &mut Findings,
) -> (Recourse, bool) {
    let brake = txn.brake_for(work);
    let is_stopped = findings.brake.is_some() || brake.is_some_and(Brake::stops_planning);
    let (needs_plan, was_braked, due) = (Cell::new(false), Cell::new(false), Cell::new(None));
    let has_no_rules = OnceCell::new();
    findings.preemption_attempts += 1;
    let mut recourse = txn.run_post_filter(cycle, rejection, |state, pod| {
        let ask = || may_post_filter_take(state, work, pod);
        let is_evident = *has_no_rules.get_or_init(|| has_no_rules_on_victims(state, work))
            && is_plainly_outranked(state, work, pod);
        debug_assert!(!is_evident || ask() == (true, None));
        let (is_plain, until) = if is_evident { (true, None) } else { ask() };
        let is_braked = is_plain && is_stopped && !pod.is_terminating();
        needs_plan.set(needs_plan.get() || !is_plain);
        was_braked.set(was_braked.get() || is_braked);
        due.set(due.get().into_iter().chain(until).min());
        is_plain && !is_braked
    });

    findings.by(due.get());
    if let Some(brake) = brake
        && (withhold_remedy(txn, work, &mut recourse, brake, findings)
            || (was_braked.get() && recourse.remedy.is_none()))
    {
        rejection.message().clone_into(&mut recourse.message);
        findings.note_brake(brake);
    }
    (recourse, needs_plan.get())
}

/// Drops a remedy that would evict, and returns whether there was one.
fn withhold_remedy(
    state: &State,
    work: &Work,
    recourse: &mut Recourse,
    brake: Brake,
    findings: &mut Findings,
) -> bool {
    let Some(Remedy::Evict(candidates)) = &mut recourse.remedy else { return false };
    let best = candidates.iter().filter(|own| is_allowed(state, work, own)).min_by_key(|own| own.harm());
    if best.is_none_or(awaits_only) {
        candidates.retain(awaits_only);
        return false;
    }
    if let Some(best) = best.filter(|_| brake == Brake::DryRun) {
        findings.withheld.push(eviction_for(state, work, best));
    }
    recourse.remedy = None;
    true
}

/// Whether all its victims are leaving already.
pub(crate) fn awaits_only(candidate: &Candidate) -> bool {
    candidate.victims.iter().all(|victim| victim.is_terminating())
}

/// Whether a PostFilter plugin's candidate is within the settings.
pub(crate) fn is_allowed(state: &State, work: &Work, candidate: &Candidate) -> bool {
    candidate.violations == 0
        || !state.ledger().queues[work.pool].catalog.settings.preemption.priority_heeds_budgets
}

/// Whether the plugins may take a pod and, if not, when that may change.
fn may_post_filter_take(state: &State, work: &Work, pod: &Pod) -> (bool, Option<SystemTime>) {
    let is_on = state.ledger().queues[work.pool].catalog.settings.preemption.priority;
    let on_node = state.on_node(&pod.uid).filter(|_| is_on);
    let eligibility =
        on_node.map(|on_node| may_evict(state, Evictor::PostFilter(work), &on_node)).unwrap_or_default();
    (eligibility.reason[0].is_some(), eligibility.changes_at)
}

/// Takes the least harmful candidate, unless extenders have to vet them first.
pub(crate) fn choose_candidate(state: &State, work: &Work, rejection: Rejection, plans: Plans) -> Decision {
    let pending = &state.pending()[work.head];
    if pending.profile.audience(pending.pod(), Verbs::PREEMPT) != Audience::NONE {
        return Decision::AskExtenders(ExtenderQuestion::Victims(Box::new(rejection), plans));
    }
    if let Some(best) = plans.candidates.into_iter().min_by_key(Candidate::harm) {
        return Decision::Preempt(Preemption::Nominated(Box::new(rejection), best));
    }
    let message = rejection.message().to_owned();
    Decision::Wait(Wait::Rejected(Box::new(ExtendedRejection {
        rejection,
        message,
        holds_for_twins: false,
        asked_at: None,
    })))
}

pub(crate) fn eviction_for(state: &State, work: &Work, candidate: &Candidate) -> PlannedEviction {
    PlannedEviction {
        victims: candidate.victims.iter().map(|victim| victim.uid.clone()).collect(),
        whole_gang: None,
        cause: EvictionCause::Priority,
        message: format!(
            "Preempted by pod {}, which has a higher priority",
            state.pending()[work.head].pod()
        )
        .into(),
    }
}
