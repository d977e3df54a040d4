//! Which pods may be taken, and why.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::Uid;
use bayplan_framework::snapshot::NodeView;

use super::{Aim, Grounds, Harm, Planner, Victim, seconds};
use crate::gangs::GangId;
use crate::ledger::Stance;
use crate::queues::QueueId;
use crate::record::Resident;
use crate::work::SYSTEM_CRITICAL;
use crate::{Consent, EvictionCause, Membership};

/// The grounds that hold for a pod, shares aside, and when more may.
type Finding = ([Option<Grounds>; 2], Option<SystemTime>);

/// A pod that a plan could take, as far as the pod alone decides that.
pub(super) struct Suspect {
    pub(super) victim: Victim,
    /// The kinds of grounds that hold for it, in the order in which they are tried.
    pub(super) grounds: [Option<Grounds>; 2],
    pub(super) gang: Option<GangId>,
    /// Its queue, if it counts toward that one's share.
    pub(super) load: Option<QueueId>,
    pub(super) harm: Harm,
    /// Whether its gang has no member to spare.
    is_essential: bool,
}

impl Suspect {
    /// Lower is taken first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let Harm { reluctant, worst, owners, lost_work, .. } = self.harm;
        (
            reluctant,
            worst,
            self.is_essential,
            owners,
            lost_work,
            Reverse(self.victim.pod.created),
            self.victim.pod.uid.clone(),
        )
    }
}

impl Planner<'_> {
    pub(super) fn suspect(&mut self, uid: &Uid) -> Option<Suspect> {
        self.suspect_on(uid, Self::grounds_for)
    }

    /// A member of a gang that is to go whole on these grounds, if they hold for it.
    pub(super) fn fellow(&mut self, uid: &Uid, grounds: Grounds) -> Option<Suspect> {
        if grounds != Grounds::Evicted(EvictionCause::Recall) {
            return self.suspect(uid).filter(|own| own.grounds.contains(&Some(grounds)));
        }
        // It need not have borrowed itself.
        self.suspect_on(uid, |planner, resident| {
            let from = resident.yields_from(planner.own.now);
            let due = from.filter(|from| *from > planner.own.now);
            ([(from.is_some() && due.is_none()).then_some(grounds), None], due)
        })
    }

    fn suspect_on(
        &mut self,
        uid: &Uid,
        judge: impl FnOnce(&Self, &Resident<'_>) -> Finding,
    ) -> Option<Suspect> {
        self.looked_at += 1;
        let own = &*self.own;
        let resident = own.resident(uid)?;
        let (submission, pod) = (resident.submission, &resident.submission.pod);
        let (grounds, due) = judge(self, &resident);
        self.retry.by(due);
        let harm = match grounds.into_iter().flatten().next()? {
            Grounds::Leaving => Harm::default(),
            Grounds::Ends(end) => {
                let worst = end.and_then(|end| i64::try_from(seconds(SystemTime::UNIX_EPOCH, end)).ok());
                Harm { worst: Some((worst.unwrap_or(i64::MAX), 0)), victims: 1, ..Harm::default() }
            }
            Grounds::Evicted(_) => Harm {
                reluctant: usize::from(submission.consent == Consent::Reluctant),
                worst: Some(if own.is_recallable(&resident, None) {
                    (i64::MIN, 0)
                } else {
                    let queues = own.queue_of_resident(&resident).zip(self.work.map(|work| work.queue));
                    let priority = pod.shape.priority;
                    let seen = queues
                        .map(|(queue, from)| own.ledger.queues.priority_seen_from(from, (queue, priority)));
                    (seen.unwrap_or(priority).into(), priority)
                }),
                owners: usize::from(
                    own.owners.owns_any(uid)
                        || resident.entry.application().is_some_and(|id| own.ledger[id].depends_on(uid)),
                ),
                victims: 1,
                lost_work: seconds(resident.since, own.now),
            },
        };
        let gang = own
            .gangs
            .of(submission)
            .filter(|_| matches!(grounds[0].or(grounds[1]), Some(Grounds::Evicted(_))));
        let role = submission.gang.as_deref().map(Membership::role_name).unwrap_or_default();
        let account = resident.entry.account.as_ref();
        Some(Suspect {
            grounds,
            gang,
            load: account
                .filter(|own| matches!(own.stance, Stance::Running | Stance::Promised))
                .and(own.queue_of_resident(&resident)),
            harm,
            is_essential: gang.is_some_and(|gang| !own.gangs[gang].can_spare(&[&role].into_iter())),
            victim: Victim {
                pod: Arc::clone(pod),
                placed: resident.placed,
                node: own.snapshot.node_named(resident.node).map(NodeView::id),
                application: resident.entry.application(),
                role,
            },
        })
    }

    fn grounds_for(&self, resident: &Resident<'_>) -> Finding {
        let (own, submission) = (&*self.own, resident.submission);
        let only = |grounds| ([grounds, None], None);
        if submission.pod.is_terminating() {
            return only((!own.is_stuck(submission)).then_some(Grounds::Leaving));
        }
        let (priority, is_agent) = (submission.pod.shape.priority, submission.is_node_agent);
        let (powers, work) = match (self.aim, self.work) {
            (Aim::Wait, _) if own.is_recallable(resident, self.work) => return only(Some(Grounds::Leaving)),
            (Aim::Wait, _) => {
                // One that has overstayed has shown that its word does not hold.
                let end = resident.declared_end().filter(|end| *end > own.now);
                return only((!is_agent).then_some(Grounds::Ends(end)));
            }
            (Aim::Evict(powers), Some(work)) => (powers, work),
            _ => {
                let (is_shielded, until) = own.is_shielded(resident, None);
                let may_go = !is_shielded && !is_agent && priority < SYSTEM_CRITICAL;
                return ([may_go.then_some(Grounds::Evicted(EvictionCause::Quota)), None], until);
            }
        };
        if powers.recall && own.is_recallable(resident, self.work) {
            return only(Some(Grounds::Evicted(EvictionCause::Recall)));
        }
        if powers.required_node
            && !is_agent
            && resident.entry.account.is_some()
            && !own.is_spared(resident, work.pool)
            && priority <= work.priority
            && submission.consent != Consent::Refused
        {
            return only(Some(Grounds::Evicted(EvictionCause::RequiredNode)));
        }

        let (queues, queue) = (&own.ledger.queues, own.queue_of_resident(resident));
        let rank = queue.map(|queue| queues.compare((work.queue, work.priority), (queue, priority)));
        let is_kin = work.gang.is_some() && own.gangs.of(submission) == work.gang;
        let is_reclaimable = powers.reclaim
            && !is_agent
            && priority < SYSTEM_CRITICAL
            && queue.is_some_and(|queue| queue != work.queue && queues[queue].is_reclaimable())
            && !(queues[work.pool].catalog.settings.preemption.priority_shields
                && rank.is_some_and(Ordering::is_lt));
        let is_outranked = powers.priority && priority < work.priority && rank.is_none_or(Ordering::is_gt);
        if is_kin || !(is_reclaimable || is_outranked) {
            return only(None);
        }
        let (is_shielded, until) = own.is_shielded(resident, Some(work));
        let grounds = [(is_reclaimable, EvictionCause::Reclaim), (is_outranked, EvictionCause::Priority)];
        let grounds =
            grounds.map(|(holds, cause)| (holds && !is_shielded).then_some(Grounds::Evicted(cause)));
        (grounds, until)
    }
}
