//! Tells the pods under a limit why they wait.
//!
//! An autoscaler buys nodes for every pod that is `Unschedulable`. So the waiting pods are counted against
//! their limits in turn, and only those that would fit get that reason. The count decides nothing.

use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use foldhash::HashMap;

use crate::api::{HoldKind, WaitReason};
use crate::apply::Applier;
use crate::queue::REPORT_INTERVAL_PER_POD;
use crate::state::{
    CountedAhead, GangPart, Hold, Pending, PeriodicTask, State, Work, pause_after_checking, pause_for_each,
};

#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    task: PeriodicTask,
    /// The revisions of the limits' use, and of the pods parked under them, that have been noticed.
    seen: (u64, u64),
    /// Until then, a pod is not told of a change that leaves its reason as it is.
    quiet_until: Option<SystemTime>,
    /// Whether decisions have gone on without a pause. Only then is it worth counting between them, when the pods
    /// that are about to be tried would be missed.
    is_deciding: bool,
    /// How many pods that no node would take were beyond a limit too.
    beyond_limits: usize,
}

impl Outstanding {
    pub(super) fn due(&self) -> Option<SystemTime> {
        self.task.due()
    }
    pub(crate) fn beyond_limits(&self) -> usize {
        self.beyond_limits
    }
    /// Lets the next count come at once, and report every change.
    pub(super) fn report_at_once(&mut self) {
        self.task.pause_until(None);
        self.quiet_until = None;
    }
    /// Counts once there is nothing left to decide.
    pub(crate) fn after_decision(&mut self, apply: &mut Applier<'_>, has_decided: bool) {
        self.is_deciding = has_decided;
        if !has_decided {
            self.recount(apply);
        }
    }
    /// Counts between decisions, if those have left no pause for it.
    pub(crate) fn catch_up(&mut self, apply: &mut Applier<'_>) {
        if self.is_deciding && self.due().is_some() {
            self.recount(apply);
        }
    }
    /// Counts, if anything has changed and a count is due.
    fn recount(&mut self, apply: &mut Applier<'_>) {
        if !apply.state.is_synced() {
            return;
        }
        let (state, scheduling_queue) = (&*apply.state, &*apply.scheduling_queue);
        let revisions = (state.ledger().limit_revision(), scheduling_queue.limit_revision());
        if std::mem::replace(&mut self.seen, revisions) != revisions {
            self.task.request_sooner(state.now());
        }
        if !self.task.begin(state.now(), Duration::ZERO) {
            return;
        }
        let quiet_until = self.quiet_until.filter(|until| *until > state.now());
        let (waiting, mut counted) = (scheduling_queue.under_limits(), CountedAhead::default());
        let (mut reports, mut has_repeated, mut has_skipped, mut beyond_limits) =
            (Vec::new(), false, false, 0);
        // A gang is counted whole, at the turn of its first member.
        let mut gangs: HashMap<GangPart, Result<(), Name>> = HashMap::default();
        for &(id, rejection) in &waiting {
            let pending = &state.pending()[id];
            let last_report = pending.attempts.last_report.as_ref();
            let is_quiet = |reason| {
                quiet_until.is_some() && last_report.is_some_and(|last_report| last_report.0 == reason)
            };
            let within_limits = match state.gangs().forming(&pending.submission) {
                Some(gang) => gangs
                    .entry(gang)
                    .or_insert_with(|| count(state, state.minimum_of(gang, id), &mut counted, true))
                    .clone(),
                None => count(
                    state,
                    state.single_pod_work(id),
                    &mut counted,
                    !is_quiet(WaitReason::QuotaExceeded),
                ),
            };
            beyond_limits += usize::from(within_limits.is_err() && rejection.is_some());
            let reason =
                if within_limits.is_ok() { WaitReason::Unschedulable } else { WaitReason::QuotaExceeded };
            has_skipped |= is_quiet(reason);
            let beyond_limit = within_limits.err().map(|breach| with_hold(state, pending, breach));
            let Some(message) = beyond_limit.or_else(|| rejection.cloned()).filter(|_| !is_quiet(reason))
            else {
                continue;
            };
            if last_report != Some(&(reason, message.clone(), state.estimated_start(pending, reason))) {
                has_repeated |= last_report.is_some_and(|last_report| last_report.0 == reason);
                reports.push((id, reason, message));
            }
        }
        self.beyond_limits = beyond_limits;
        self.task.set_due(quiet_until.filter(|_| has_skipped));
        self.task.pause_until(Some(state.now() + pause_after_checking(waiting.len())));
        if has_repeated {
            self.quiet_until = Some(state.now() + pause_for_each(REPORT_INTERVAL_PER_POD, waiting.len()));
        }
        for (id, reason, message) in reports {
            apply.report(id, reason, message);
        }
    }
}

/// A limit's message, and whether a part of that limit is held for the pod.
fn with_hold(state: &State, pending: &Pending, breach: Name) -> Name {
    match state.holds().of(pending).map(Hold::kind) {
        Some(kind @ HoldKind::Reservation) => {
            format!("{}.{}", breach.trim_end_matches('.'), kind.sentence()).into()
        }
        _ => breach,
    }
}

/// Counts work against its limits. The error says which has no room, but is empty unless `in_words`.
pub(crate) fn count(
    state: &State,
    work: Option<Work>,
    counted: &mut CountedAhead,
    in_words: bool,
) -> Result<(), Name> {
    let Some(work) = work else { return Ok(()) };
    let words = |message: &dyn Fn() -> String| if in_words { message().into() } else { Name::default() };
    let has_room_quota = state.may_have_room_quota(work.head);
    if let Some(limit) = state.room_quota_breach(&work, counted) {
        return Err(words(&|| state.describe_room_limit(&limit, &work)));
    }
    if let Some(request) = state.limit_request_of(&work) {
        state.ledger().count(&request, counted).map_err(|breach| words(&|| breach.to_string()))?;
    }
    if has_room_quota {
        state.count_in_flavor(&work, counted);
    }
    Ok(())
}
