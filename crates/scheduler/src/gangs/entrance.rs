//! Admits declared gangs, whose operators create no pod until then.
//!
//! Only a queue's maximum keeps a gang out, never the size of the cluster: its pods have to exist, and wait,
//! before an autoscaler adds nodes for them.

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, User};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::{GangId, State};
use crate::pacing::after_checking;
use crate::queues::{QueueId, Refusal, Wish};
use crate::{Scheduler, WaitReason};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entrance {
    /// With what keeps it there, once that is known.
    Outside(Option<(WaitReason, Name)>),
    Inside,
}

impl Scheduler {
    pub(super) fn review_entrance(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let Some(declared) = gang.declared.clone() else { return };
        let has_started = gang.roster.count(None, State::PLACED) > 0;
        let asks_nothing = declared.min_resources.is_zero() && declared.queue.is_none();
        if declared.is_admitted || has_started || asks_nothing {
            self.set_entrance(id, Entrance::Inside);
        } else if gang.entrance != Entrance::Inside && self.is_ours(id) {
            self.gangs.at_entrance.insert((declared.created, gang.key.clone()), id);
        }
        self.doubt_entrance();
    }

    /// Notes that a gang at the entrance may now get in.
    pub(crate) fn doubt_entrance(&mut self) {
        if !self.gangs.at_entrance.is_empty() {
            self.gangs.entrance_check.ask(self.now);
        }
    }

    pub(super) fn leave_entrance(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        if let Some(key) = gang.declared.as_ref().map(|declared| (declared.created, gang.key.clone())) {
            self.gangs.at_entrance.remove(&key);
            self.doubt_entrance();
        }
    }

    /// Lets in the gangs that the limits have room for, if a check is due. Returns whether any gang has news.
    pub(crate) fn check_entrance(&mut self) -> bool {
        let count = self.gangs.all.len();
        let pause = after_checking(count);
        if !self.gangs.entrance_check.begin(self.now, pause) {
            return false;
        }
        let mut owed = HashMap::default();
        for id in self.gangs.all.iter().map(|(id, _)| GangId(id)) {
            let roster = &self.gangs[id].roster;
            let is_done = roster.count(None, State::LIVE) == 0
                && roster.count(None, &[State::Succeeded, State::Failed]) > 0;
            if self.gangs[id].entrance == Entrance::Inside && !is_done && self.is_ours(id) {
                self.owe(id, &mut owed);
            }
        }
        for id in self.gangs.at_entrance.values().copied().collect::<Vec<_>>() {
            let objection = self.objection(id, &owed);
            if objection.is_none() {
                self.owe(id, &mut owed);
            }
            self.set_entrance(id, objection.map_or(Entrance::Inside, |own| Entrance::Outside(Some(own))));
        }
        // Its own reviews are no reason to check again.
        let has_news = self.follow_gangs();
        self.gangs.entrance_check.cancel();
        has_news
    }

    /// What a gang has been promised and has not taken.
    pub(super) fn remainder(&self, id: GangId) -> Amount {
        let gang = &self.gangs[id];
        gang.declared
            .as_ref()
            .map(|own| own.min_resources.saturating_sub(&gang.roster.taken))
            .unwrap_or_default()
    }

    fn set_entrance(&mut self, id: GangId, entrance: Entrance) {
        if self.gangs[id].entrance != entrance {
            if entrance == Entrance::Inside {
                self.leave_entrance(id);
            }
            (self.gangs[id].entrance, self.gangs[id].has_new_roster) = (entrance, true);
            self.gangs.to_review.insert(id);
        }
    }

    fn owe(&self, id: GangId, owed: &mut HashMap<QueueId, Amount>) {
        let remainder = self.remainder(id);
        if !remainder.is_zero()
            && let Ok(queue) = self.queue_of(id)
        {
            self.ledger.queues.lineage(queue).for_each(|queue| *owed.entry(queue).or_default() += &remainder);
        }
    }

    fn objection(&self, id: GangId, owed: &HashMap<QueueId, Amount>) -> Option<(WaitReason, Name)> {
        let (queues, minimum) = (&self.ledger.queues, self.remainder(id));
        let queue = match self.queue_of(id) {
            Ok(queue) => queue,
            Err(refusal) => return Some((WaitReason::QueueUnavailable, refusal.to_string().into())),
        };
        if let Some(obstacle) = queues.obstacle(queue) {
            return Some((WaitReason::Unsupported, obstacle.clone()));
        }
        if let Some(pause) = self.pause_of(queue) {
            return Some((WaitReason::QueueUnavailable, pause));
        }
        queues.lineage(queue).find_map(|queue| {
            let branch = &queues[queue];
            let used = branch.queue.totals().allocated.amount + owed.get(&queue).unwrap_or(&Amount::new());
            let excess = branch.settings.max.first_excess(&used, &minimum)?;
            let (path, resource) = (branch.path(), &excess.resource);
            let (limit, asked) = (resource.display(excess.limit), resource.display(excess.requested));
            let message = format!(
                "queue {path} is limited to {resource}={limit}, and has no room for this gang's minimum of {asked} beside what runs or was admitted before"
            );
            Some((WaitReason::QuotaExceeded, message.into()))
        })
    }

    /// The queue that a gang's pods are in or will go to, or the nearest above it that exists.
    fn queue_of(&self, id: GangId) -> Result<QueueId, Refusal> {
        let (gang, queues) = (&self.gangs[id], &self.ledger.queues);
        if let Some(application) =
            gang.roster.uids(State::LIVE).find_map(|uid| self.entry_of(uid)?.application())
        {
            return Ok(self.ledger[application].queue);
        }
        let queue = gang.queue(None, queues);
        let queue = queue.as_ref();
        let wish = Wish {
            partition: None,
            queue,
            namespace: &gang.key.namespace,
            user: &User::nobody(),
            follows_node: false,
        };
        let pool = queues.partition_for(wish)?;
        // Who submits is known only once there are pods.
        let path = match queues.place(pool, wish) {
            Ok(path) | Err(Refusal::Denied(path, _)) => path,
            Err(refusal) => return Err(refusal),
        };
        let mut lineage = std::iter::successors(Some(path), QueuePath::parent);
        Ok(lineage.find_map(|path| queues.find(pool, &path)).unwrap_or(queues[pool].root))
    }
}
