//! Charges pods to their queues, and says what keeps one from being tried.

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ClaimObstacle, ExtenderSet, SnapshotExt, interested_extenders};
use bayplan_framework::model::Name;

use super::Bound;
use super::pending::{Phase, PodId};
use crate::api::WaitReason;
use crate::state::State;
use crate::state::gangs::NO_EXTENDERS;
use crate::state::ledger::Counting;

impl State {
    /// Whether any pod has yet to be charged to a queue, or to have its queue checked.
    pub(crate) fn has_unadmitted(&self) -> bool {
        !self.pods.unadmitted.is_empty()
    }

    /// Admits the bound pods that need it, and returns the waiting ones that do, the oldest first.
    pub(crate) fn admit_bound_pods(&mut self) -> Vec<PodId> {
        let (mut bound, mut waiting) = (Vec::new(), Vec::new());
        for uid in std::mem::take(&mut self.pods.unadmitted) {
            if let Some(id) = self.pods.pending.id(&uid) {
                waiting.push(id);
            } else if let Some(Bound { submission, .. }) = self.pods.bound.get(&uid) {
                // Pods with a recorded charge go first, since the first pod fixes its application's queue.
                bound.push((submission.charge.is_none(), submission.pod.created, uid));
            }
        }
        bound.sort_unstable();
        for (.., uid) in bound {
            let is_ours =
                self.profile_for(&self.pods.bound[&uid].submission.pod.shape.scheduler_name).is_some();
            if let Some(Bound { submission, entry, node, .. }) = self.pods.bound.get_mut(&uid) {
                if entry.is_empty() {
                    self.snapshot.pod_seen(&submission.pod);
                }
                let submission = submission.under(&self.settings);
                let submission =
                    self.ledger.with_partition(self.gangs.with_queue(&submission, &self.ledger.queues));
                self.ledger.admit_bound(entry, &submission, node, is_ours);
            }
        }
        waiting.sort_unstable_by_key(|id| {
            let pod = self.pods.pending[*id].pod();
            (pod.created, &pod.name, &pod.namespace, *id)
        });
        // An assumed pod keeps its queue unless its bind fails.
        waiting.retain(|id| {
            self.pods.pending.assumed(*id).map(|assumed| assumed.needs_readmission = true).is_none()
        });
        waiting
    }

    /// Charges a waiting pod to the queue that it belongs in now. Returns whether that takes it out of another.
    pub(crate) fn admit_waiting(&mut self, id: PodId) -> bool {
        let pending = &mut self.pods.pending[id];
        let former = pending.entry.application();
        let submission = pending.submission.under(&self.settings);
        let submission = self.ledger.with_partition(self.gangs.with_queue(&submission, &self.ledger.queues));
        pending.refusal = self
            .ledger
            .admit(&mut pending.entry, &submission)
            .err()
            .map(|refusal| refusal.to_string().into());
        _ = if pending.refusal.is_some() {
            self.pods.refused.insert(id)
        } else {
            self.pods.refused.remove(&id)
        };
        let has_moved = former.is_some() && former != pending.entry.application();
        self.note_needs(id);
        if self.declared_runtime(id).is_some() {
            self.note_declared_run_time();
        }
        has_moved
    }

    /// Has the pods that no queue took admitted again.
    pub(crate) fn readmit_refused(&mut self) {
        self.pods
            .unadmitted
            .extend(self.pods.refused.iter().map(|id| self.pods.pending[*id].pod().uid.clone()));
    }

    /// Has the queues of the pods of some namespaces checked again. A pod that runs moves only out of a provisional
    /// queue.
    pub(in crate::state) fn readmit_namespaces(&mut self, is_affected: impl Fn(&Name) -> bool) {
        self.ledger.unpin_applications(&is_affected);
        let assumed =
            self.pods.pending.iter().filter(|(_, pending)| matches!(pending.phase, Phase::Assumed(_)));
        let mut in_leftover_queues: Vec<_> =
            (self.pods.bound.iter().map(|bound| (&bound.entry, &bound.submission)))
                .chain(assumed.map(|(_, pending)| (&pending.entry, &pending.submission)))
                .filter_map(|(entry, submission)| Some((entry.application()?, submission)))
                .filter(|(id, submission)| {
                    is_affected(&submission.pod.namespace) && self.ledger.is_left_over(*id)
                })
                .filter(|(_, submission)| self.profile_for(&submission.pod.shape.scheduler_name).is_some())
                .collect();
        in_leftover_queues
            .sort_unstable_by_key(|(_, submission)| (submission.pod.created, &submission.pod.uid));
        for (id, submission) in in_leftover_queues {
            self.ledger.keep_queue_in_use(id, &submission.under(&self.settings));
        }
        let provisional = self
            .pods
            .bound
            .iter()
            .filter(|bound| bound.entry.account.as_ref().is_some_and(|account| account.is_provisional));
        let pods = self
            .pods
            .pending
            .iter()
            .map(|(_, pending)| pending.pod())
            .chain(provisional.map(|bound| &bound.submission.pod));
        self.pods
            .unadmitted
            .extend(pods.filter(|pod| is_affected(&pod.namespace)).map(|pod| pod.uid.clone()));
    }

    /// Sets how a pending pod counts toward its queue's share and limits.
    pub(crate) fn set_counting(&mut self, id: PodId, counting: Counting) {
        let pending = &mut self.pods.pending[id];
        if pending.entry.account.as_ref().is_none_or(|account| account.counting != counting) {
            self.gangs.touch(&pending.submission);
        }
        let held = self.holds.spot_of(pending).map(|(node, _)| node);
        self.ledger.set_counting(
            &mut pending.entry,
            counting,
            held.or(pending.submission.pod.nominated_node.as_ref()),
        );
    }

    /// Why a pod may not be tried at all, with the PreEnqueue plugin that gates it if one does.
    pub(crate) fn gate_reason(&self, id: PodId) -> Option<(WaitReason, Name, Option<RejectingPlugins>)> {
        let pending = &self.pods.pending[id];
        let queue = pending.entry.application().map(|application| self.ledger[application].queue);
        let (reason, message) = match pending.profile.gate(pending.pod(), &self.snapshot) {
            Some(gate) => {
                return Some((
                    WaitReason::SchedulingGated,
                    gate.message.into(),
                    Some(gate.rejecting_plugins),
                ));
            }
            None if pending.submission.obstacle.is_some() => {
                (WaitReason::Unsupported, &pending.submission.obstacle)
            }
            None if let Some(ClaimObstacle(obstacle)) = pending.pod().shape.extracted.attached() => {
                return Some((WaitReason::Unsupported, obstacle.clone(), None));
            }
            None if let Some(obstacle) = pending.submission.obstacle_without_extender.as_deref()
                && interested_extenders(&pending.profile, pending.pod(), Verbs::FILTER | Verbs::BIND)
                    == ExtenderSet::NONE =>
            {
                return Some((WaitReason::Unsupported, obstacle.clone(), None));
            }
            None if let Some(obstacle) = queue.and_then(|queue| self.ledger.queues.obstacle(queue)) => {
                return Some((WaitReason::Unsupported, obstacle.clone(), None));
            }
            None if self.awaits_gang_until(id).is_some() => {
                return Some((WaitReason::WaitingForGang, self.awaits_gang_message(id), None));
            }
            None if self.needs_domain_and_extender(id) => {
                return Some((WaitReason::Unsupported, NO_EXTENDERS.into(), None));
            }
            None if let Some(pause) = queue.and_then(|queue| self.pause_reason(queue)) => {
                return Some((WaitReason::QueueUnavailable, pause, None));
            }
            None => (WaitReason::QueueUnavailable, &pending.refusal),
        };
        Some((reason, message.clone()?, None))
    }

    fn needs_domain_and_extender(&self, id: PodId) -> bool {
        let pending = &self.pods.pending[id];
        let gang = self.gangs.of(&pending.submission).map(|gang| &self.gangs[gang]);
        gang.is_some_and(|gang| gang.required_levels(&pending.pod().uid).next().is_some())
            && interested_extenders(&pending.profile, pending.pod(), Verbs::FILTER) != ExtenderSet::NONE
    }
}
