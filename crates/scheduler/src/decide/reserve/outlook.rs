//! What is known of the ends of the pods that a reservation waits for.

use std::time::SystemTime;

use crate::api::LONGEST_DELAY;
use crate::decide::plan::Plan;
use crate::state::{Estimate, Firmness, State, Work};

/// A pod that is in the way, and not leaving yet.
struct Occupant {
    since: SystemTime,
    end: Option<Estimate>,
    is_service: bool,
}

pub(super) struct Outlook(Vec<Occupant>);

impl Outlook {
    pub(super) fn of(state: &State, work: &Work, plan: &Plan) -> Self {
        let in_way = plan.victims().filter_map(|pod| state.on_node(&pod.uid));
        let staying = in_way
            .filter(|pod| !pod.submission.pod.is_terminating() && !state.is_recallable(pod, Some(work)));
        let occupant = |pod| Occupant {
            end: state.expected_end(&pod),
            since: pod.since,
            is_service: pod.submission.is_service,
        };
        Self(staying.map(occupant).collect())
    }

    /// When all should have ended, if that is known of each.
    pub(super) fn start(&self) -> Option<Estimate> {
        let ends: Option<Vec<_>> = self.0.iter().map(|occupant| occupant.end).collect();
        ends?.into_iter().reduce(Estimate::and)
    }

    /// The same, if each has declared it.
    pub(super) fn declared_start(&self) -> Option<SystemTime> {
        self.start().filter(|start| !start.is_learnt).map(|start| start.time)
    }

    /// Whether the work waits for a pod that is not meant to end.
    pub(super) fn awaits_service(&self) -> bool {
        self.0.iter().any(|occupant| occupant.is_service && occupant.end.is_none())
    }

    /// Until when the held room should stay idle, unless that is declared. Once a reservation is overdue, pods that
    /// start later no longer move this time, so that backfill cannot put the holder off for ever.
    pub(super) fn idle_until(&self, firmness: Firmness, now: SystemTime) -> Option<SystemTime> {
        let counts = |occupant: &&Occupant| match firmness {
            Firmness::Steering | Firmness::Firm => true,
            Firmness::Overdue(since) => occupant.since < since,
            Firmness::Strict => false,
        };
        // A pod of which nothing is known may never end, so it is taken to run as long again.
        let end = |occupant: &Occupant| {
            let age = now.duration_since(occupant.since).unwrap_or_default().min(LONGEST_DELAY);
            occupant.end.map_or(now + age, |end| end.time)
        };
        self.0.iter().filter(counts).map(end).max().filter(|_| self.declared_start().is_none())
    }
}
