//! Admits declared gangs, whose operators create no pod until then.
//!
//! Only a queue's maximum keeps a gang out, never the size of the cluster: its pods have to exist, and wait,
//! before an autoscaler adds nodes for them.

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, User};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::GangId;
use super::members::MemberState;
use crate::api::WaitReason;
use crate::state::State;
use crate::state::pacing::pause_after_checking;
use crate::state::queues::{PlacementRequest, QueueId, Refusal};

/// Whether a declared gang may have its pods created.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission {
    /// Not admitted, with the reason once that is known.
    Waiting(Option<(WaitReason, Name)>),
    Admitted,
}

impl State {
    /// Admits a declared gang at once if it needs no check, or else queues it for the next check.
    pub(crate) fn review_admission(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let Some(declared) = gang.declared.clone() else { return };
        let has_started = gang.members.count(MemberState::PLACED) > 0;
        let asks_nothing = declared.min_resources.is_zero() && declared.queue.is_none();
        if declared.is_admitted || has_started || asks_nothing {
            self.set_admission(id, Admission::Admitted);
        } else if gang.admission != Admission::Admitted && self.is_ours(id) {
            self.gangs.awaiting_admission.insert((declared.created, gang.key.clone()), id);
        }
        self.request_admission_check();
    }

    /// Notes that a gang that awaits admission may get it now.
    pub(crate) fn request_admission_check(&mut self) {
        if !self.gangs.awaiting_admission.is_empty() {
            self.gangs.admission_check.request(self.now);
        }
    }

    pub(super) fn stop_awaiting_admission(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        if let Some(key) = gang.declared.as_ref().map(|declared| (declared.created, gang.key.clone())) {
            self.gangs.awaiting_admission.remove(&key);
            self.request_admission_check();
        }
    }

    /// Admits the gangs that the queues' maxima have room for, the oldest first.
    pub(crate) fn admit_gangs(&mut self) {
        self.gangs.admission_check.begin(self.now, pause_after_checking(self.gangs.all.len()));
        let mut promised = HashMap::default();
        for id in self.gangs.ids() {
            let members = &self.gangs[id].members;
            let is_done = members.count(MemberState::LIVE) == 0
                && members.count(&[MemberState::Succeeded, MemberState::Failed]) > 0;
            if self.gangs[id].admission == Admission::Admitted && !is_done && self.is_ours(id) {
                self.add_promise(id, &mut promised);
            }
        }
        for id in self.gangs.awaiting_admission.values().copied().collect::<Vec<_>>() {
            let blocker = self.admission_blocker(id, &promised);
            if blocker.is_none() {
                self.add_promise(id, &mut promised);
            }
            self.set_admission(
                id,
                blocker.map_or(Admission::Admitted, |blocker| Admission::Waiting(Some(blocker))),
            );
        }
    }

    pub(crate) fn cancel_admission_check(&mut self) {
        self.gangs.admission_check.set_due(None);
    }

    /// The part of a gang's `min_resources` that its members have not taken.
    pub(crate) fn remainder(&self, id: GangId) -> Amount {
        let gang = &self.gangs[id];
        gang.declared
            .as_ref()
            .map(|declared| declared.min_resources.saturating_sub(&gang.members.taken))
            .unwrap_or_default()
    }

    fn set_admission(&mut self, id: GangId, admission: Admission) {
        if self.gangs[id].admission != admission {
            if admission == Admission::Admitted {
                self.stop_awaiting_admission(id);
            }
            (self.gangs[id].admission, self.gangs[id].has_new_terms) = (admission, true);
            self.gangs.to_review.insert(id);
        }
    }

    /// Adds a gang's remainder to what is `promised` in its queue and the ancestors.
    fn add_promise(&self, id: GangId, promised: &mut HashMap<QueueId, Amount>) {
        let remainder = self.remainder(id);
        if !remainder.is_zero()
            && let Ok(queue) = self.queue_of(id)
        {
            self.ledger
                .queues
                .lineage(queue)
                .for_each(|queue| *promised.entry(queue).or_default() += &remainder);
        }
    }

    /// Why a gang cannot be admitted, beside what runs and what is `promised` to admitted gangs.
    fn admission_blocker(
        &self,
        id: GangId,
        promised: &HashMap<QueueId, Amount>,
    ) -> Option<(WaitReason, Name)> {
        let (queues, minimum) = (&self.ledger.queues, self.remainder(id));
        let queue = match self.queue_of(id) {
            Ok(queue) => queue,
            Err(refusal) => return Some((WaitReason::QueueUnavailable, refusal.to_string().into())),
        };
        if let Some(obstacle) = queues.obstacle(queue) {
            return Some((WaitReason::Unsupported, obstacle.clone()));
        }
        if let Some(pause) = self.pause_reason(queue) {
            return Some((WaitReason::QueueUnavailable, pause));
        }
        queues.lineage(queue).find_map(|queue| {
            let queue_info = &queues[queue];
            let used = queue_info.queue.totals().allocated.amount + promised.get(&queue).unwrap_or(&Amount::new());
            let excess = queue_info.settings.max.first_excess(&used, &minimum)?;
            let (path, resource) = (queue_info.path(), &excess.resource);
            let (limit, asked) = (resource.display(excess.limit), resource.display(excess.requested));
            let message = format!(
                "queue {path} is limited to {resource}={limit}, and has no room for this gang's minimum of {asked} beside what runs or was admitted before"
            );
            Some((WaitReason::QuotaExceeded, message.into()))
        })
    }

    /// The queue that a gang's pods are in or will go to, or its nearest ancestor that exists.
    fn queue_of(&self, id: GangId) -> Result<QueueId, Refusal> {
        let (gang, queues) = (&self.gangs[id], &self.ledger.queues);
        if let Some(application) =
            gang.members.uids(MemberState::LIVE).find_map(|uid| self.entry_of(uid)?.application())
        {
            return Ok(self.ledger[application].queue);
        }
        let queue = gang.queue(None, queues);
        let queue = queue.as_ref();
        let request = PlacementRequest {
            partition: None,
            queue,
            namespace: &gang.key.namespace,
            user: &User::nobody(),
            follows_node: false,
        };
        let partition_id = queues.partition_for(request)?;
        // The user is known only once there are pods, so a denied user does not count yet.
        let path = match queues.place(partition_id, request) {
            Ok(path) | Err(Refusal::Denied(path, _)) => path,
            Err(refusal) => return Err(refusal),
        };
        let mut lineage = std::iter::successors(Some(path), QueuePath::parent);
        Ok(lineage.find_map(|path| queues.find(partition_id, &path)).unwrap_or(queues[partition_id].root))
    }
}
