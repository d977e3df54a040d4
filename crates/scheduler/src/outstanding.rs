//! Tells the pods under a limit why they wait.
//!
//! An autoscaler buys nodes for every pod that is `Unschedulable`. So the waiting pods are counted against
//! their limits in turn, and only those that would fit get that reason. The count decides nothing.

use std::time::{Duration, SystemTime};

use crate::ledger::Tally;
use crate::line::RETELL_PACE;
use crate::{Scheduler, WaitReason};

/// So few pods are counted after every change.
const FEW: usize = 64;
/// More are counted no more often than this for each, which keeps the cost near a hundredth of the loop's time.
const PACE: Duration = Duration::from_micros(50);

#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    pub(crate) due: Option<SystemTime>,
    earliest: Option<SystemTime>,
    /// Until then, a pod is not told of a change that leaves its reason as it is.
    quiet_until: Option<SystemTime>,
    /// Whether decisions have gone on without a pause. Only then is it worth counting between them, when the pods
    /// that are about to be tried would be missed.
    pub(crate) is_crowded_out: bool,
    /// How many pods that no node would take were beyond a limit too.
    pub(crate) beyond_limits: usize,
}

impl Outstanding {
    /// Lets the next count come at once, and tell everything.
    pub(crate) fn lift_pace(&mut self) {
        (self.earliest, self.quiet_until) = (None, None);
    }
}

impl Scheduler {
    /// Counts, if anything has changed and a count is due.
    pub(crate) fn count_outstanding(&mut self) {
        let own = &mut self.outstanding;
        if std::mem::take(&mut self.ledger.has_quota_news) | std::mem::take(&mut self.line.has_quota_news) {
            own.due = own.due.into_iter().chain([own.earliest.unwrap_or(self.now)]).min();
        }
        if own.due.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        let quiet_until = own.quiet_until.filter(|until| *until > self.now);
        let (waiting, mut tally) = (self.line.under_limits(), Tally::default());
        let (mut reports, mut has_retold) = (Vec::new(), false);
        own.beyond_limits = 0;
        for &(id, rejection) in &waiting {
            let pending = &self.pending[id];
            let Some(account) = &pending.entry.account else { continue };
            let verdict = self.ledger.count(account, &mut tally);
            own.beyond_limits += usize::from(verdict.is_err() && rejection.is_some());
            let reason = if verdict.is_ok() { WaitReason::Unschedulable } else { WaitReason::QuotaExceeded };
            let told =
                pending.last_report.as_ref().filter(|(own, _)| *own == reason).map(|(_, message)| message);
            if told.is_some() && quiet_until.is_some() {
                own.due = quiet_until;
                continue;
            }
            let message =
                verdict.map_or_else(|breach| Some(breach.to_string().into()), |()| rejection.cloned());
            if let Some(message) = message.filter(|message| told != Some(message)) {
                has_retold |= told.is_some();
                reports.push((id, reason, message));
            }
        }
        let count = u32::try_from(waiting.len()).unwrap_or(u32::MAX);
        own.earliest = (waiting.len() > FEW).then(|| self.now + PACE.saturating_mul(count));
        if has_retold {
            own.quiet_until = Some(self.now + RETELL_PACE.saturating_mul(count));
        }
        for (id, reason, message) in reports {
            self.report(id, reason, message);
        }
    }
}
