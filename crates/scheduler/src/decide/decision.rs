//! A decision, as a value.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::{PluginError, Rejection};
use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::preemption::Candidate;
use bayplan_objects::QuotaId;

use crate::api::{EvictionCause, Plans};
use crate::queue::CapacityWatch;
use crate::state::{Assignments, Brake, ChangeCursor, GangId, HoldId, PodId, Reservation, Work};

/// To look at so many nodes costs about as much as one pod's decision, which is the unit of [effort](Findings::effort).
pub(super) const NODES_PER_EFFORT: usize = 50;

/// All that one attempt has come to.
#[derive(Debug)]
#[must_use = "pods that a start has assigned stay on their nodes until it is applied"]
pub(crate) struct Decided {
    pub(crate) work: Work,
    pub(crate) decision: Decision,
    pub(crate) findings: Findings,
}

#[derive(Debug)]
pub(crate) enum Decision {
    /// Every member has a node. `lenders` are the first pods of the work whose held room it borrows.
    Start {
        assignments: Assignments,
        lenders: Vec<Uid>,
    },
    Preempt(Preemption),
    /// It holds room as that frees up, and waits meanwhile.
    Reserve(Box<NewReservation>, Shortage),
    AskExtenders(ExtenderQuestion),
    Wait(WaitDecision),
}

#[derive(Debug)]
pub(crate) enum Preemption {
    /// The victims of a plan go, and their room is held for the work.
    Planned(Box<PlannedPreemption>, Shortage),
    /// The victims of a PostFilter plugin's candidate go, and the pod is nominated to its node.
    Nominated(Box<Rejection>, Candidate),
}

#[derive(Debug)]
pub(crate) struct PlannedPreemption {
    /// Where each member goes.
    pub(crate) spots: Vec<(PodId, Name)>,
    /// The pods that have to be gone first, those that are leaving already among them.
    pub(crate) awaited: Vec<Uid>,
    pub(crate) evictions: Vec<PlannedEviction>,
}

/// Pods that are evicted together: one, or a whole gang.
#[derive(Debug)]
pub(crate) struct PlannedEviction {
    pub(crate) victims: Vec<Uid>,
    pub(crate) whole_gang: Option<GangId>,
    pub(crate) cause: EvictionCause,
    pub(crate) message: Name,
}

#[derive(Debug)]
pub(crate) struct NewReservation {
    pub(crate) reservation: Reservation,
    /// Each member, with its node unless only a part of a limit is held.
    pub(crate) places: Vec<(PodId, Option<Name>)>,
    pub(crate) has_new_estimate: bool,
    /// Whether it starts later than the one that it replaces, so that longer pods can backfill it.
    pub(crate) lends_longer: bool,
}

#[derive(Debug)]
pub(crate) enum ExtenderQuestion {
    Nodes(Vec<Arc<Node>>),
    /// The rejection is what the pod says if the extenders are too busy to be asked.
    Victims(Box<Rejection>, Plans),
}

#[derive(Debug)]
pub(crate) enum WaitDecision {
    ForRoom(Shortage, HoldChange),
    /// Pods are still leaving for it.
    ForVictims(Shortage),
    /// It could start on these nodes, but the loop is only a shadow.
    ForOtherScheduler(Vec<(PodId, Name)>),
    /// No node takes a pod that extenders have a say in.
    Rejected(Box<ExtendedRejection>),
    /// The extenders' reply is out of date, or these reservations have to give way first. It is tried afresh.
    Again(Vec<HoldId>),
    /// A Reserve or Permit plugin has objected.
    Refused(Box<Rejection>),
    PluginError(PluginError),
}

#[derive(Debug)]
pub(crate) struct ExtendedRejection {
    pub(crate) rejection: Rejection,
    pub(crate) message: String,
    pub(crate) applies_to_class: bool,
    /// When the extenders were asked, if they had a part in it.
    pub(crate) asked_at: Option<ChangeCursor>,
}

/// What the work lacks.
#[derive(Debug)]
pub(crate) enum Shortage {
    Limit(QuotaId),
    Nodes(Box<NoNodes>),
}

#[derive(Debug)]
pub(crate) struct NoNodes {
    pub(crate) rejection: Rejection,
    pub(crate) message: String,
    /// Names another partition that would suit it.
    pub(crate) hint: Option<String>,
    /// How many members had found a node.
    pub(crate) placed: usize,
    /// Whether the rest of its equivalence class would fare alike.
    pub(crate) applies_to_class: bool,
    pub(crate) capacity_watch: Option<CapacityWatch>,
}

/// What becomes of the holds of work that gets no new one.
#[derive(Debug, Default)]
pub(crate) struct HoldChange {
    pub(crate) release: Vec<HoldId>,
    pub(crate) next: Option<NextReservation>,
}

/// When work may next try to reserve.
#[derive(Clone, Copy, Debug)]
pub(crate) enum NextReservation {
    /// When its turn comes. It `is_first` if no other work is ahead of it.
    InTurn { is_first: bool },
    /// At this time, since its reservation has lapsed.
    AfterLapse(SystemTime),
    /// At this time or once a node has changed, since it would not fit however many pods ended.
    AfterChange(SystemTime),
}

/// What an attempt has learnt on its way, whatever it decides.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// When the work is to be tried again, whatever happens.
    pub(crate) retry_at: Option<SystemTime>,
    /// What the attempt has cost, in units of about one pod's decision.
    pub(crate) effort: usize,
    /// What has kept it from evicting.
    pub(crate) brake: Option<Brake>,
    pub(crate) found_no_room: bool,
    pub(crate) preemption_attempts: u64,
    /// Whether a disruption budget has kept it from a victim.
    pub(crate) awaits_budgets: bool,
    /// Whether PostFilter has withdrawn the pod's nomination.
    pub(crate) drops_nomination: bool,
    /// What it would evict, were evictions not a dry run.
    pub(crate) withheld: Vec<PlannedEviction>,
    /// By how much its plan for a reservation puts off the next.
    pub(crate) planning_delay: Option<Duration>,
}

impl Findings {
    pub(crate) fn retry_by(&mut self, time: Option<SystemTime>) {
        self.retry_at = self.retry_at.into_iter().chain(time).min();
    }

    pub(super) fn note_brake(&mut self, brake: Brake) {
        self.brake = Some(brake);
        self.retry_by(brake.lifts_at());
    }

    /// What the work's message is to end with.
    pub(crate) fn explanation(&self) -> &'static str {
        self.brake.map_or("", Brake::explanation)
    }
}
