//! Tells the pods under a limit why they wait.
//!
//! An autoscaler buys nodes for every pod that is `Unschedulable`. So the waiting pods are counted against
//! their limits in turn, and only those that would fit get that reason. The count decides nothing.

use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use foldhash::HashMap;

use crate::api::{HoldKind, WaitReason};
use crate::apply::Applier;
use crate::queue::{CountOf, CountedWait, REPORT_INTERVAL_PER_POD};
use crate::state::{
    CountedAhead, GangPart, Hold, Pending, PeriodicTask, PodId, State, Work, pause_after_checking,
    pause_for_each,
};

/// So many pods are counted before the loop looks for other work again.
const PODS_PER_SLICE: usize = 1000;

/// So few are all counted each time.
const FEW_PODS: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    /// The count that is under way.
    count: Option<Count>,
    /// Until then, counts leave out the pods that are known to be blocked.
    next_full_count: Option<SystemTime>,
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

#[derive(Debug, Default)]
struct Count {
    /// The pods that are left, the next last.
    pods: Vec<PodId>,
    total: usize,
    counted: CountedAhead,
    /// A gang is counted whole, at the turn of its first member.
    gangs: HashMap<GangPart, Result<(), Name>>,
    /// The end of the quiet that it keeps.
    quiet_until: Option<SystemTime>,
    has_repeated: bool,
    has_skipped: bool,
    beyond_limits: usize,
}

impl Outstanding {
    pub(crate) fn is_counting(&self) -> bool {
        self.count.is_some()
    }

    pub(super) fn due(&self) -> Option<SystemTime> {
        self.count.as_ref().map_or(self.task.due(), |_| Some(SystemTime::UNIX_EPOCH))
    }
    pub(crate) fn beyond_limits(&self) -> usize {
        self.beyond_limits
    }
    /// Lets the next count come at once, and report every change.
    pub(super) fn report_at_once(&mut self) {
        self.task.pause_until(None);
        (self.quiet_until, self.next_full_count) = (None, None);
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
    /// Counts a slice of the pods, if anything has changed and a count is due.
    fn recount(&mut self, apply: &mut Applier<'_>) {
        let Some(mut count) = self.count.take().or_else(|| self.begin(apply)) else { return };
        for id in count.pods.split_off(count.pods.len().saturating_sub(PODS_PER_SLICE)).into_iter().rev() {
            count.tell(apply, id);
        }
        if !count.pods.is_empty() {
            self.count = Some(count);
            return;
        }
        let now = apply.state.now();
        self.beyond_limits = count.beyond_limits;
        self.task.pause_until(Some(now + pause_after_checking(count.total)));
        if count.has_skipped {
            self.task.set_due(self.task.due().into_iter().chain(count.quiet_until).min());
        }
        if count.has_repeated {
            self.quiet_until = Some(now + pause_for_each(REPORT_INTERVAL_PER_POD, count.total));
        }
    }

    fn begin(&mut self, apply: &mut Applier<'_>) -> Option<Count> {
        let (state, scheduling_queue) = (&*apply.state, &mut *apply.scheduling_queue);
        let (now, revisions) =
            (state.now(), (state.ledger().limit_revision(), scheduling_queue.limit_revision()));
        state.is_synced().then_some(())?;
        if std::mem::replace(&mut self.seen, revisions) != revisions {
            self.task.request_sooner(now);
        }
        self.task.begin(now, Duration::ZERO).then_some(())?;
        let next_full_count = self.next_full_count.filter(|due| *due > now);
        self.task.set_due(next_full_count);
        let mut pods =
            scheduling_queue.begin_count(next_full_count.map_or(CountOf::All, |_| CountOf::Unsettled));
        if next_full_count.is_none() && pods.len() > FEW_PODS {
            self.next_full_count = Some(now + pause_for_each(REPORT_INTERVAL_PER_POD, pods.len()));
        }
        pods.reverse();
        let quiet_until = self.quiet_until.filter(|until| *until > now);
        Some(Count { total: pods.len(), pods, quiet_until, ..Count::default() })
    }
}

impl Count {
    /// Counts one pod, and tells it if its reason or its message has changed.
    fn tell(&mut self, apply: &mut Applier<'_>, id: PodId) {
        let state = &*apply.state;
        let Some(wait) = apply.scheduling_queue.counted_wait(id) else {
            return apply.scheduling_queue.count_again(id);
        };
        let rejection = if let CountedWait::Rejected(message) = wait { Some(message) } else { None };
        let pending = &state.pending()[id];
        let last_report = pending.attempts.last_report.as_ref();
        let has_reason = |reason| last_report.is_some_and(|last_report| last_report.0 == reason);
        let is_quiet = |reason| self.quiet_until.is_some() && has_reason(reason);
        let counted = &mut self.counted;
        let within_limits = match state.gangs().forming(&pending.submission) {
            Some(gang) => self
                .gangs
                .entry(gang)
                .or_insert_with(|| count(state, state.minimum_of(gang, id), counted, true))
                .clone(),
            None => count(state, state.single_pod_work(id), counted, !is_quiet(WaitReason::QuotaExceeded)),
        };
        self.beyond_limits += usize::from(within_limits.is_err() && rejection.is_some());
        let reason =
            if within_limits.is_ok() { WaitReason::Unschedulable } else { WaitReason::QuotaExceeded };
        self.has_skipped |= is_quiet(reason);
        let beyond_limit = within_limits.err().map(|breach| with_hold(state, pending, breach));
        let Some(message) = beyond_limit.or_else(|| rejection.cloned()) else {
            return apply.scheduling_queue.count_again(id);
        };
        if !is_quiet(reason)
            && last_report != Some(&(reason, message.clone(), state.estimated_start(pending, reason)))
        {
            self.has_repeated |= has_reason(reason);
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
