//! A decision, as a value.

use crate::queue::FailedReclaim;
use crate::state::Shield;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::{PluginError, Rejection};
use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::preemption::Candidate;
use bayplan_objects::QuotaId;

use foldhash::{HashMap, HashSet};

use super::moves::MoveSearch;
use crate::api::{EvictionCause, Plans};
use crate::queue::CapacityWatch;
use crate::state::{
    Assignments, Brake, ChangeCursor, GangId, HoldId, PodId, QueueId, Reservation, RoomLimit, Work,
};

/// To look at so many nodes costs about as much as one pod's decision, which is the unit of [effort](Findings::effort).
pub(super) const NODES_PER_EFFORT: usize = 50;

/// The exact searches of one decision may take so many steps. A step is about one sum of two sizes, or 10 nanoseconds.
const MOST_STEPS: usize = 2_000_000;
/// Among many nodes more pods wait for a search to end, so one that has a plan looks for a better one only up to so many.
const MOST_STEPS_ON_MANY_NODES: usize = 300_000;

/// So many steps cost about as much as one pod's decision.
pub(super) const STEPS_PER_EFFORT: usize = 500;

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
    /// The same for the work and for extra members of its gang. The work may fit already, so it is tried again at once.
    WithExtras(Box<PlannedPreemption>),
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
    /// The victims that are moved, each with the node to hold for it.
    pub(crate) next_places: Vec<(Uid, Name)>,
}

/// What can only go or stay as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EvictionUnit {
    Pod,
    /// A part that this gang can do without.
    Part(GangId),
    Gang(GangId),
}

impl EvictionUnit {
    /// What a victim's message says after its verb.
    pub(super) fn company(self) -> &'static str {
        match self {
            Self::Pod => "",
            Self::Part(_) => " with the rest of its part of its gang",
            Self::Gang(_) => " with the rest of its gang",
        }
    }
}

/// Pods that are evicted for one cause.
#[derive(Debug)]
pub(crate) struct PlannedEviction {
    pub(crate) victims: Vec<Uid>,
    pub(crate) unit: EvictionUnit,
    pub(crate) cause: EvictionCause,
    pub(crate) message: Name,
}

impl PlannedEviction {
    /// The victims that can only go or stay together: all of them, or each pod by itself.
    pub(crate) fn sets(&self) -> impl Iterator<Item = &[Uid]> {
        self.victims.chunks(if self.unit == EvictionUnit::Pod { 1 } else { self.victims.len().max(1) })
    }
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
    /// What its queue's settings and entitlement have to do with it, in sentences.
    pub(crate) note: String,
    /// Names another partition that would suit it.
    pub(crate) hint: Option<String>,
    /// How many members had found a node.
    pub(crate) placed: usize,
    /// The member that found none.
    pub(crate) failed: Uid,
    /// Whether the rest of its equivalence class would fare alike.
    pub(crate) applies_to_class: bool,
    pub(crate) capacity_watch: Option<CapacityWatch>,
    /// The room limits that closed nodes to it, with the holds that it may pass lifted.
    pub(crate) room_limits: Vec<RoomLimit>,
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
#[expect(clippy::struct_excessive_bools, reason = "each is found by itself")]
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
    /// Whether a search has met its bound, and so may have missed a way to start.
    pub(crate) is_cut_short: bool,
    /// How a reclaim has failed: that of like work before this attempt, or else its own.
    pub(crate) failed_reclaim: Option<FailedReclaim>,
    /// The last thing that has kept reclaim from a victim.
    pub(super) shield: Option<Shield>,
    /// How often an entitlement has kept a plan from a victim.
    pub(super) shielded: usize,
    /// Whether a plan has come across a pod that it could take by priority.
    pub(crate) has_seen_lower_priority: bool,
    /// Whether a plan has come across a gang's spare member.
    pub(super) has_seen_spares: bool,
    /// The pods that the profile's own PostFilter policy would evict for the work.
    pub(super) expendable: HashSet<Uid>,
    /// The kinds of work that wait below each queue that a plan has taken a last victim from.
    pub(super) waiting_below: HashMap<QueueId, Vec<Work>>,
    /// Whether a plan to wait names only pods that a person would end or wait for.
    pub(super) is_for_advice: bool,
    /// Set in a search for moves.
    pub(super) move_search: Option<Box<MoveSearch>>,
    /// The steps that exact searches have taken.
    steps: usize,
}

impl Findings {
    pub(crate) fn for_advice() -> Self {
        Self { is_for_advice: true, ..Self::default() }
    }

    pub(crate) fn retry_by(&mut self, time: Option<SystemTime>) {
        self.retry_at = self.retry_at.into_iter().chain(time).min();
    }

    /// Counts the steps of a search, and returns whether it may go on.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.effort += (self.steps + steps) / STEPS_PER_EFFORT - self.steps / STEPS_PER_EFFORT;
        self.steps += steps;
        self.is_cut_short |= self.steps > MOST_STEPS;
        self.steps <= MOST_STEPS
    }

    /// Whether searches have taken all the steps that one on many nodes is worth.
    pub(super) fn has_searched_long(&self) -> bool {
        self.steps > MOST_STEPS_ON_MANY_NODES
    }

    /// Gives a further search the whole bound on steps.
    pub(super) fn renew_steps(&mut self) {
        self.steps = 0;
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
