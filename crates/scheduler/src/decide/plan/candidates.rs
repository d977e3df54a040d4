//! The pods that a plan could take, and what each would cost.

use crate::state::Shield;
use crate::state::State;
use bayplan_framework::snapshot::PlacedPod;
use std::cmp::{Ordering, Reverse};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Uid;
use bayplan_framework::snapshot::{NodeId, NodeView};
use smallvec::SmallVec;

use super::Aim;
use super::planner::Planner;
use super::victim_sets::{Harm, Victim};
use crate::api::{Consent, EvictionCause};
use crate::decide::victims::{Eligibility, Evictor, VictimReason, may_evict};
use crate::state::{Account, GangId, Load, MemberState, NodeClass, PodOnNode, QueueId};

/// A pod that a plan could take, as far as the pod alone decides that.
pub(super) struct CandidateVictim {
    pub(super) victim: Victim,
    /// The reasons for which it may be taken, in the order in which they are tried.
    pub(super) reasons: [Option<VictimReason>; 2],
    pub(super) gang: Option<GangId>,
    /// Its queue and its node's class, if it counts toward that queue's share.
    pub(super) load: Option<(QueueId, NodeClass)>,
    pub(super) harm: Harm,
    /// Whether it is the only member of its gang that has room, so that no other pod would go with it.
    pub(super) is_alone_in_gang: bool,
}

impl CandidateVictim {
    /// Which of two is taken first.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        let rank = |Self { harm, victim, .. }: &Self| {
            (harm.reluctant, harm.worst, harm.irreplaceable, harm.lost_work, Reverse(victim.pod.created))
        };
        rank(self).cmp(&rank(other)).then_with(|| self.victim.pod.uid.cmp(&other.victim.pod.uid))
    }
}

impl Planner<'_> {
    /// The candidates among the pods on a node, the first to be taken first.
    pub(super) fn candidates_on(&mut self, node: NodeId) -> Vec<CandidateVictim> {
        let pods = self.txn.snapshot().node(node).into_iter().flat_map(NodeView::pods);
        let pods: SmallVec<[_; 16]> = pods.map(PlacedPod::id).collect();
        let mut candidates = Vec::with_capacity(pods.len());
        for placed in pods {
            candidates.extend(self.candidate_by(|state| state.on_node_at(placed), Self::eligibility_of));
        }
        candidates.sort_unstable_by(CandidateVictim::order);
        candidates
    }

    pub(super) fn candidate(&mut self, uid: &Uid) -> Option<CandidateVictim> {
        self.candidate_by(|state| state.on_node(uid), Self::eligibility_of)
    }

    /// A member of a gang that is to go whole for `reason`, if that applies to it.
    pub(super) fn gang_member_candidate(
        &mut self,
        uid: &Uid,
        reason: VictimReason,
    ) -> Option<CandidateVictim> {
        if reason != VictimReason::Evicted(EvictionCause::Recall) {
            return self.candidate(uid).filter(|candidate| candidate.reasons.contains(&Some(reason)));
        }
        // It need not have borrowed itself.
        self.candidate_by(
            |state| state.on_node(uid),
            |planner, placed_pod| {
                let from = planner.txn.yields_from(placed_pod);
                let due = from.filter(|from| *from > planner.txn.now());
                Eligibility {
                    reasons: [(from.is_some() && due.is_none()).then_some(reason), None],
                    changes_at: due,
                }
            },
        )
    }

    fn candidate_by(
        &mut self,
        find: impl FnOnce(&State) -> Option<PodOnNode<'_>>,
        judge: impl FnOnce(&Self, &PodOnNode<'_>) -> Eligibility,
    ) -> Option<CandidateVictim> {
        self.looked_at += 1;
        let state = &*self.txn;
        let placed_pod = find(state)?;
        let (submission, pod) = (placed_pod.submission, &placed_pod.submission.pod);
        let Eligibility { reasons, changes_at } = judge(self, &placed_pod);
        self.findings.retry_by(changes_at);
        if reasons == [None; 2]
            && self.findings.shield.is_none()
            && let Some(queue) = state
                .queue_of_pod(&placed_pod)
                .filter(|queue| self.work.is_some_and(|work| work.queue != *queue))
        {
            let is_young =
                changes_at.is_some() && state.ledger().queues[queue].settings.min_runtime.is_some();
            let protection = placed_pod.entry.is_protected().then_some(Shield::Protection(queue));
            self.findings.shield = protection.or(is_young.then_some(Shield::MinRuntime(queue)));
        }
        // One that is leaving counts too: its eviction may fail, or the work that it goes for may give up.
        self.findings.has_seen_lower_priority |= reasons
            .contains(&Some(VictimReason::Evicted(EvictionCause::Priority)))
            || (reasons[0] == Some(VictimReason::Leaving)
                && self.work.is_some_and(|work| pod.shape.priority < work.priority));
        let harm = match reasons.into_iter().flatten().next()? {
            VictimReason::Leaving => Harm::default(),
            VictimReason::Ends(end) => {
                let worst = end.and_then(|end| i64::try_from(seconds(SystemTime::UNIX_EPOCH, end)).ok());
                // A service does not end, so any job is better to wait for.
                let reluctant = usize::from(submission.is_service && end.is_none());
                Harm { reluctant, worst: Some((worst.unwrap_or(i64::MAX), 0)), victims: 1, ..Harm::default() }
            }
            // It runs on elsewhere, so its priority is nothing to it.
            VictimReason::Evicted(EvictionCause::Move) => {
                Harm { victims: 1, lost_work: seconds(placed_pod.since, state.now()), ..Harm::default() }
            }
            VictimReason::Evicted(_) => Harm {
                reluctant: usize::from(submission.consent == Consent::Reluctant),
                worst: Some(if state.is_recallable(&placed_pod, None) {
                    (i64::MIN, 0)
                } else {
                    let queues = state.queue_of_pod(&placed_pod).zip(self.work.map(|work| work.queue));
                    let priority = pod.shape.priority;
                    let seen = queues.map(|(queue, from)| {
                        state.ledger().queues.priority_seen_from(from, (queue, priority))
                    });
                    (seen.unwrap_or(priority).into(), priority)
                }),
                ended_gangs: 0,
                irreplaceable: usize::from(state.goes_last(pod) || state.leads_application(&placed_pod)),
                victims: 1,
                lost_work: seconds(placed_pod.since, state.now()),
            },
        };
        let gang = state
            .gangs()
            .of(submission)
            .filter(|_| matches!(reasons[0].or(reasons[1]), Some(VictimReason::Evicted(_))));
        let part =
            gang.map(|gang| state.gangs()[gang].members.declared_part_of(&pod.uid)).unwrap_or_default();
        let class = match placed_pod.entry.account.as_ref().and_then(Account::load) {
            Some(Load::Use(class)) => Some(class),
            _ => None,
        };
        self.findings.has_seen_spares |= gang.is_some_and(|gang| !state.gangs()[gang].is_ended_by(part));
        let host = state.snapshot().placed(placed_pod.placed).map(PlacedPod::host);
        Some(CandidateVictim {
            reasons,
            gang,
            load: state.queue_of_pod(&placed_pod).zip(class),
            harm,
            is_alone_in_gang: gang
                .is_some_and(|gang| state.gangs()[gang].members.count(MemberState::WITH_ROOM) == 1),
            victim: Victim {
                pod: Arc::clone(pod),
                placed: placed_pod.placed,
                node: host.or_else(|| state.snapshot().node_named(placed_pod.node)).map(NodeView::id),
                application: placed_pod.entry.application(),
                part,
            },
        })
    }

    fn eligibility_of(&self, placed_pod: &PodOnNode<'_>) -> Eligibility {
        let (state, submission) = (&*self.txn, placed_pod.submission);
        match (self.aim, self.work) {
            (Aim::Evict(allowed), Some(work)) => {
                may_evict(state, Evictor::Plan(work, allowed, self.findings), placed_pod)
            }
            (Aim::Wait, _) if submission.pod.is_terminating() => {
                Eligibility::only((!state.is_stuck(submission)).then_some(VictimReason::Leaving))
            }
            (Aim::Wait, _) if state.is_recallable(placed_pod, self.work) => {
                Eligibility::only(Some(VictimReason::Leaving))
            }
            (Aim::Wait, _) => {
                let end = state.expected_end(placed_pod).map(|end| end.time);
                let stays = self.work.is_some_and(|work| {
                    if self.findings.is_for_advice {
                        let is_meant_to_stay = submission.is_service || placed_pod.entry.is_protected();
                        (is_meant_to_stay && end.is_none())
                            || submission.is_in_one_job_with(&state.pending()[work.head].submission)
                    } else {
                        // The rest of a gang that runs does not end while it waits for this work.
                        work.is_urgent && work.gang.is_some() && state.gangs().of(submission) == work.gang
                    }
                });
                Eligibility::only((!submission.is_node_agent && !stays).then_some(VictimReason::Ends(end)))
            }
            _ => may_evict(state, Evictor::Quota, placed_pod),
        }
    }
}

fn seconds(from: SystemTime, to: SystemTime) -> u64 {
    to.duration_since(from).unwrap_or(Duration::ZERO).as_secs()
}
