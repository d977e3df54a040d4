//! Carries out decisions, and follows binds and evictions until they end.
//!
//! With `ingest`, this is the only writer of the state and of the scheduling queue, and the only source of actions.

mod bind;
mod bookings;
mod enqueue;
mod evict;
mod extenders;
mod gangs;
mod holds;
mod moves;
mod notices;
mod park;
mod permit;
mod pods;
mod reports;
mod shadow;
mod spare;
mod tasks;
mod turn;
mod wait;

use std::collections::VecDeque;
use std::time::SystemTime;

use bayplan_framework::model::Uid;
use bayplan_framework::plugin::Change;

pub(crate) use self::notices::{Notices, PUBLISH_INTERVAL, WarningSource};
use self::spare::Unsent;
pub(crate) use self::tasks::Tasks;
use crate::api::{Action, AttemptResult, Eviction};
use crate::decide::{Decided, Decision, Findings, Preemption};
use crate::queue::SchedulingQueue;
use crate::state::{AccountChange, Assignments, State, Work};

/// What is on its way out of the loop, or is awaited from outside.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    actions: Vec<Action>,
    unsent: Unsent,
    /// What the decisions since the last hand-over have cost.
    effort: usize,
    tasks: Tasks,
    /// The members that were to go with their gangs and could not be evicted, in the order in which to try again.
    stragglers: VecDeque<(SystemTime, Eviction)>,
    /// When to look again at the pods that are left on booked nodes.
    next_clearing: Option<SystemTime>,
    notices: Notices,
}

impl Outbox {
    pub(crate) fn actions(&self) -> &[Action] {
        &self.actions
    }

    pub(crate) fn hand_over(&mut self, out: &mut Vec<Action>) {
        (self.unsent, self.effort) = (Unsent::default(), 0);
        out.append(&mut self.actions);
    }

    pub(crate) fn effort(&self) -> usize {
        self.effort
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub(crate) fn notices(&self) -> &Notices {
        &self.notices
    }

    pub(crate) fn next_clearing(&self) -> Option<SystemTime> {
        self.next_clearing
    }

    pub(crate) fn next_straggler(&self) -> Option<SystemTime> {
        self.stragglers.front().map(|(due, _)| *due)
    }
}

/// The right to change the state and the scheduling queue, and to act.
#[derive(Debug)]
pub(crate) struct Applier<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) scheduling_queue: &'a mut SchedulingQueue,
    pub(crate) outbox: &'a mut Outbox,
}

impl Applier<'_> {
    /// The one place where a decision takes effect. `None` if it was no whole attempt, as when only a limit was looked at.
    pub(crate) fn apply(
        &mut self,
        Decided { work, decision, mut findings }: Decided,
    ) -> Option<AttemptResult> {
        self.apply_findings(&work, &mut findings);
        self.outbox.unsent.note_decision(&work);
        self.outbox.effort += findings.effort;
        Some(match decision {
            Decision::Start { assignments, lenders } => self.start(&work, assignments, &lenders),
            Decision::Preempt(Preemption::Planned(plan, shortage)) => {
                self.carry_out(&work, *plan, &mut findings);
                self.wait_for_room(&work, shortage, true, &findings)?
            }
            Decision::Preempt(Preemption::WithExtras(plan)) => {
                self.carry_out(&work, *plan, &mut findings);
                return None;
            }
            Decision::Preempt(Preemption::Nominated(rejection, candidate)) => {
                self.nominate(&work, &rejection, &candidate)
            }
            Decision::Reserve(reservation, shortage) => {
                self.take_reservation(&work, *reservation);
                self.wait_for_room(&work, shortage, false, &findings)?
            }
            Decision::AskExtenders(question) => self.ask_extenders(work.head, question),
            Decision::Wait(wait) => self.wait(&work, wait, &findings)?,
        })
    }

    /// Acts on what an attempt has learnt, whatever it has decided.
    fn apply_findings(&mut self, work: &Work, findings: &mut Findings) {
        self.state.count_preemption_attempts(findings.preemption_attempts);
        if findings.found_no_room {
            self.state.attempts_mut(work.head).reservation_backoff.fits_since = None;
        }
        if findings.awaits_budgets {
            self.scheduling_queue.await_budgets(work.head);
        }
        for eviction in std::mem::take(&mut findings.withheld) {
            self.evict_planned(&eviction, Some(work.head));
        }
        if let Some(failure) = findings.failed_reclaim.take() {
            self.scheduling_queue.note_failed_reclaim(self.state, work, failure);
        }
        if findings.drops_nomination {
            self.set_nomination(work.head, None);
        }
        if let Some(delay) = findings.planning_delay {
            self.scheduling_queue.charge_planning(delay, self.state.now());
        }
    }

    pub(crate) fn start(&mut self, work: &Work, assignments: Assignments, lenders: &[Uid]) -> AttemptResult {
        let nodes: Vec<_> = assignments
            .iter()
            .filter(|_| !work.passed.is_empty())
            .map(|assignment| assignment.node.clone())
            .collect();
        for assignment in assignments {
            let id = assignment.id;
            if !lenders.is_empty() {
                self.state.note_borrower(id, lenders);
            }
            if self.state.pending()[id].stand_in.is_some() {
                self.withdraw(id);
                self.state.unplace_stand_in(&assignment);
                self.hold_room(id, &assignment.node);
                self.scheduling_queue.note_placement();
            } else {
                self.assume(assignment);
            }
        }
        self.keep_stragglers_of(work);
        self.scheduling_queue.note_possible_victim(work);
        // Room that was kept for it counted as use already, so the shares do not move, but now it can be reclaimed.
        self.scheduling_queue.request_reclaim_check(self.state);
        self.scheduling_queue.request_held_room_review(self.state);
        for id in &work.holds {
            self.hold_singly(*id);
        }
        self.release_holds(work);
        self.displace(&work.passed, &nodes);
        AttemptResult::Scheduled
    }

    /// Passes a change in the cluster on to the pods that it could help, be they parked or in mid-attempt.
    pub(crate) fn announce(&mut self, change: Change) {
        self.scheduling_queue.on_change(&mut self.state.begin(), &change);
        self.reconsider_waits(&change);
        self.state.log_change(change);
    }

    pub(crate) fn announce_any(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.announce(change);
        }
    }

    /// Passes on what has changed in the accounts, and in the shares that follow from them.
    pub(crate) fn settle_accounts(&mut self) {
        self.pass_on_account_changes();
        self.scheduling_queue.wake_reservation_waiters(self.state);
        if self.state.ledger().queues.next_refresh().is_some_and(|due| due <= self.state.now()) {
            self.scheduling_queue.note_progress();
        }
        self.state.refresh_due_shares();
        self.pass_on_account_changes();
    }

    /// Wakes the work that could reclaim now, if a check is due. Returns whether there was any.
    pub(crate) fn wake_reclaim_waiters(&mut self) -> bool {
        self.scheduling_queue.next_reclaim_check().is_some() && {
            self.state.refresh_columns();
            self.scheduling_queue.wake_reclaim_waiters(self.state)
        }
    }

    fn pass_on_account_changes(&mut self) {
        if self.state.account_changes().iter().any(|change| matches!(change, AccountChange::LimitEased(_))) {
            self.state.request_admission_check();
        }
        self.scheduling_queue.follow_accounts(self.state);
        self.state.clear_account_changes();
    }
}
