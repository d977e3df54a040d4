//! Which holds some work may pass, that is, ignore. That depends on the order, so the scheduling queue answers it.

use std::cmp::Ordering;
use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::RejectionExt;

use super::capacity_watch::CapacityWatch;
use super::class::SubQueue;
use super::keys::StartTerms;
use super::order::OrderNode;
use super::response_ratio::has_higher_ratio;
use super::sizes::Bounds;
use super::wake_groups::FailureKey;
use super::{ClassId, SchedulingQueue};
use crate::api::{EvictionCause, Submission};
use crate::state::{Firmness, Hold, HoldId, HoldPurpose, PodId, Reservation, SYSTEM_CRITICAL, State, Work};

/// The holds that some work may pass, in the order in which it turns to them.
#[derive(Debug, Default)]
pub(crate) struct Passable {
    /// Those that give way to it for good.
    pub(crate) yielding: Vec<HoldId>,
    /// Those that only steer it away, so that it may use their idle room.
    pub(crate) steering: Vec<HoldId>,
    /// Those whose idle room it may backfill.
    pub(crate) lending: Vec<HoldId>,
}

enum Passage {
    Yields,
    Steers,
    Lends,
}

impl SchedulingQueue {
    pub(crate) fn passable(&self, state: &State, work: &Work) -> Passable {
        let holds = state.holds();
        // Members' holds may be many, and only an agent passes them.
        let agent_may_pass = state.pending()[work.head].submission.is_node_agent.then(|| holds.iter());
        let members = agent_may_pass
            .into_iter()
            .flatten()
            .filter(|(_, hold)| matches!(hold.purpose, HoldPurpose::Member));
        let mut passable = Passable::default();
        for (id, hold) in holds.passable().map(|id| (id, &holds.all[&id])).chain(members) {
            let is_other = hold.partition_id == work.partition_id && !work.holds.contains(&id);
            match is_other.then(|| self.passage(state, hold, work)).flatten() {
                Some(Passage::Yields) => passable.yielding.push(id),
                Some(Passage::Steers) => passable.steering.push(id),
                Some(Passage::Lends) => passable.lending.push(id),
                None => {}
            }
        }
        passable
    }

    fn passage(&self, state: &State, hold: &Hold, work: &Work) -> Option<Passage> {
        let rank = state.ledger().queues.compare((work.queue, work.priority), (hold.queue, hold.priority));
        if Self::yields(state, hold, work, rank) || self.is_ahead_and_as_large(state, work, hold) {
            return Some(Passage::Yields);
        }
        match hold.reservation()?.firmness {
            Firmness::Steering if rank.is_eq() => Some(Passage::Steers),
            Firmness::Firm if rank.is_eq() && has_higher_ratio(state, work, hold) => Some(Passage::Steers),
            _ if rank.is_eq() && state.should_end_in_time(hold, work) => Some(Passage::Lends),
            _ => state.lends(hold, work).then_some(Passage::Lends),
        }
    }

    /// `rank` is how the work's priority compares with the holder's.
    fn yields(state: &State, hold: &Hold, work: &Work, rank: Ordering) -> bool {
        let is_agent = state.pending()[work.head].submission.is_node_agent;
        let comes_before_holds = || {
            is_agent
                || work.is_critical()
                || rank.is_gt()
                || (rank.is_eq() && state.sustains_service(work.head))
        };
        match &hold.purpose {
            HoldPurpose::Member => is_agent,
            HoldPurpose::Move(_) => is_agent || work.is_critical(),
            HoldPurpose::QuotaReservation => comes_before_holds() || is_admitted_no_later(state, work, hold),
            // An agent that the holder outranks would only be evicted in its turn.
            HoldPurpose::Preemption(..) if is_agent => work.priority >= hold.priority,
            HoldPurpose::Preemption(..) if work.is_critical() => work.priority > hold.priority,
            // What reclaim has freed must not go back to the victims' queue, whatever their priority.
            HoldPurpose::Preemption(_, cause) => {
                rank.is_gt()
                    && (work.queue == hold.queue
                        || matches!(cause, EvictionCause::Priority | EvictionCause::Move))
            }
            HoldPurpose::Reservation(_) if work.is_urgent || comes_before_holds() => true,
            HoldPurpose::Reservation(other) => {
                is_senior_holder(state, work, other, rank)
                    || (work.queue != hold.queue && state.is_more_entitled(work, hold))
            }
        }
    }

    /// A reservation keeps smaller work from starving its holder, but does not move the holder up in the order. If the
    /// holder is active, work that is being tried was ordered before it.
    fn is_ahead_and_as_large(&self, state: &State, work: &Work, hold: &Hold) -> bool {
        hold.reservation().is_some()
            && self.is_active(hold.first_pod())
            && hold.promises.total().fits_in(&state.size_of(work).0)
    }

    fn is_active(&self, id: PodId) -> bool {
        self.class_of(id).is_some_and(|class| matches!(self.sub_queue(class), SubQueue::Active))
    }

    /// False only if [`passage`](Self::passage) lets none of some classes of one order node pass any of `holds`. A deep
    /// backlog is then not asked class by class.
    pub(super) fn could_any_pass(
        &self,
        state: &State,
        order_node: OrderNode,
        classes: &Bounds,
        holds: &[HoldId],
    ) -> bool {
        let (queues, axes, (priority, pod)) =
            (&state.ledger().queues, &self.freed_room.axes, classes.highest);
        let Some(application) = state.pending()[pod].entry.application() else { return false };
        let queue = state.ledger()[application].queue;
        holds.iter().filter_map(|id| state.holds().get(*id)).any(|hold| {
            let rank = queues.compare((queue, priority), (hold.queue, hold.priority));
            if rank.is_gt() || priority >= SYSTEM_CRITICAL {
                return true;
            }
            let Some(reservation) = hold.reservation() else {
                return classes.has_privileged && matches!(hold.purpose, HoldPurpose::QuotaReservation);
            };
            let is_soft = match reservation.firmness {
                Firmness::Steering => true,
                Firmness::Firm => matches!(order_node, OrderNode::Cost(..)),
                Firmness::Overdue(_) | Firmness::Strict => false,
            };
            let lent_until = reservation.start.max(reservation.idle_until);
            let is_as_large = || {
                let held = hold.promises.total();
                axes.size(|name| held.get(name)).fits_in(&classes.largest)
            };
            classes.has_privileged
                || (is_soft && rank.is_eq())
                || lent_until.is_some_and(|until| state.now() + classes.shortest <= until)
                || (self.is_active(hold.first_pod()) && is_as_large())
                || (queue != hold.queue
                    && state.could_be_owed(
                        &queues.side(queue, hold.queue),
                        pod,
                        &axes.amount(&classes.smallest),
                    ))
        })
    }

    /// Whether the work has passed a senior's reservation on `node` only because its turn has come first. It may start
    /// there, but a reservation of its own would be crowded out at its next plan.
    pub(crate) fn has_passed_senior_on(state: &State, work: &Work, node: &str) -> bool {
        let passed = state.holds().on(node).filter(|id| work.passed.contains(id));
        passed.map(|id| &state.holds().all[&id]).any(|hold| {
            let rank =
                state.ledger().queues.compare((work.queue, work.priority), (hold.queue, hold.priority));
            hold.reservation().is_some_and(|other| other.seniority < state.seniority(work))
                && !Self::yields(state, hold, work, rank)
        })
    }

    /// Whether any of `holds` but the pod's own yields its room to it, or lends it.
    pub(super) fn may_pass(&self, state: &State, head: PodId, holds: &[HoldId]) -> bool {
        state.single_pod_work(head).is_some_and(|work| {
            let others = holds.iter().filter(|id| !work.holds.contains(id));
            others
                .filter_map(|id| state.holds().get(*id))
                .any(|hold| self.passage(state, hold, &work).is_some())
        })
    }

    /// The key of the wake group for a gang of like members that is plainly short of room, if it has no claim of its own.
    pub(crate) fn gang_failure_key(
        &self,
        state: &State,
        work: &Work,
        class: ClassId,
        watch: &CapacityWatch,
    ) -> Option<FailureKey> {
        let terms = self.terms_of_failure(state, class, || watch.fits_but_for_holds());
        let is_plain = terms.gang.is_none() && !terms.goes_first() && !state.has_mixed_shapes(&work.members);
        let shape = state.pending()[work.members[0]].pod().shape.clone();
        is_plain.then(|| FailureKey::Gang(shape, work.members.len(), work.partition_id, terms))
    }

    /// Run times differ from job to job. With no room to borrow, all that counts is which bookings they run into.
    fn terms_of_failure(&self, state: &State, class: ClassId, could_borrow: impl Fn() -> bool) -> StartTerms {
        let mut terms = self.terms(class);
        if (terms.max_runtime.is_some() || terms.learnt_runtime.is_some()) && !could_borrow() {
            let overruns = |runtime| Duration::from_secs(state.bookings_overrun_by(runtime).into());
            (terms.max_runtime, terms.learnt_runtime) = (terms.max_runtime.map(overruns), None);
        }
        terms
    }

    /// The key of the wake group for the class of a single pod that no node would take.
    pub(crate) fn failure_key(
        &self,
        state: &State,
        work: &Work,
        class: ClassId,
        rejection: &Rejection,
    ) -> FailureKey {
        let (pod, terms) = (
            state.pending()[work.head].pod(),
            self.terms_of_failure(state, class, || state.has_room_to_lend(work)),
        );
        if rejection.applies_to_shape() {
            FailureKey::Shape(pod.shape.clone(), work.partition_id, terms)
        } else {
            FailureKey::Equivalent(pod.equivalence_key(), work.partition_id, terms)
        }
    }
}

/// Whether the work holds room itself, and is senior to `other`. Two holders under one limit would otherwise wait for
/// each other.
fn is_senior_holder(state: &State, work: &Work, other: &Reservation, rank: Ordering) -> bool {
    state.holds().of(&state.pending()[work.head]).is_some_and(|held| {
        held.reservation().is_none_or(|reservation| rank.is_eq() && reservation.seniority < other.seniority)
    })
}

/// Whether the work's gang is the one that `hold` keeps room for, or has such a hold itself and is older. The oldest can
/// then always go on.
fn is_admitted_no_later(state: &State, work: &Work, hold: &Hold) -> bool {
    let own =
        work.gang.and_then(|gang| state.pending().id(state.gangs()[gang].quota_reservation.as_ref()?));
    let age = |id: PodId| {
        let Submission { pod, gang, .. } = &state.pending()[id].submission;
        (pod.created, gang.as_ref().map(|membership| &membership.gang))
    };
    own.is_some_and(|own| age(own) <= age(hold.first_pod()))
}
