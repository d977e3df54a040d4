//! Makes the pod whose turn it is into work that can be decided.

use super::Applier;
use crate::decide::{Findings, Turn};
use crate::queue::{Blocker, ClassId};
use crate::state::{GangPart, PodId, Work};

impl Applier<'_> {
    /// The work that the next pod stands for. If that may not be tried, the pod is gated, blocked or enqueued again.
    pub(crate) fn take_turn(&mut self, id: PodId) -> Option<Turn> {
        let class = self.scheduling_queue.class_of(id)?;
        self.scheduling_queue.clear_representative(class);
        if self.gate(id) {
            return None;
        }
        if self.state.awaits_only_stuck_victims(id) {
            self.set_nomination(id, None);
        }
        let forming = self.state.gangs().forming(&self.state.pending()[id].submission);
        if forming != self.scheduling_queue.gang_of(class) {
            self.withdraw(id);
            self.enqueue(id);
            return None;
        }
        if self.scheduling_queue.is_cost_outdated(self.state, class, id) {
            self.reorder_by_cost(class);
            return None;
        }
        let work = match forming.map(|gang| (gang, self.state.minimum_members(gang, None))) {
            None => self.state.single_pod_work(id)?,
            Some((_, Ok(members))) => {
                self.state.gang_work(id, if members.is_empty() { vec![id] } else { members })?
            }
            Some((GangPart { gang, .. }, Err((reason, message)))) => {
                self.release_hold_of(id);
                self.state.note_gang_wait(gang, message.clone(), false);
                self.block_class(class, Blocker::Gang(reason), message);
                return None;
            }
        };
        // A pod that is moved has had its turn.
        if self.scheduling_queue.is_behind(class)
            && !work.holds.iter().any(|id| self.state.holds().moves.contains(id))
        {
            if self.block_if_over_limit(&work) {
                return None;
            }
            let path = self.state.ledger().queues[work.queue].path();
            let message =
                format!("queue {path} starts applications strictly in order, and an earlier one still waits");
            self.set_nomination(id, None);
            self.release_holds(&work);
            self.block_class(class, Blocker::Turn, message.into());
            return None;
        }
        if !work.asks_extenders && self.state.pending()[id].attempts.reply.is_none() {
            self.state.attempts_mut(id).was_activated = false;
            return Some(Turn { work, reply: None });
        }
        // While extenders are asked nothing is held, so such a pod can do nothing about a limit.
        if self.block_if_over_limit(&work) {
            return None;
        }
        self.release_hold_of(id);
        let attempts = self.state.attempts_mut(id);
        let reply = attempts.reply.take().map(|reply| *reply);
        attempts.was_activated &= reply.is_some();
        Some(Turn { work, reply })
    }

    /// Gives the pods of a class the places that their costs now have in the order.
    fn reorder_by_cost(&mut self, class: ClassId) {
        if let Some(gang) = self.scheduling_queue.gang_of(class) {
            return self.scheduling_queue.wake_gang(self.state, gang);
        }
        for id in self.scheduling_queue.members(class) {
            self.withdraw(id);
            self.enqueue(id);
        }
    }

    /// Blocks work that can neither evict nor reserve, if a limit has no room for it. Returns whether it did.
    fn block_if_over_limit(&mut self, work: &Work) -> bool {
        let Some(quota) = self.state.breached_limit(work) else { return false };
        self.release_holds(work);
        self.block_under_limit(work, quota, &Findings::default());
        true
    }
}
