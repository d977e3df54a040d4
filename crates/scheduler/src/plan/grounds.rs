//! Which pods may be taken, and why.

use std::cmp::{Ordering, Reverse};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{DisruptionBudget, ObjectKey, Pod, Uid};
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::Amount;

use super::{Aim, Grounds, Harm, Planner, Powers, Unit, Victim, seconds};
use crate::gangs::{GangId, State};
use crate::ledger::Stance;
use crate::queues::QueueId;
use crate::record::Resident;
use crate::settings::LONGEST_DELAY;
use crate::work::{SYSTEM_CRITICAL, Work};
use crate::{Consent, EvictionCause, Scheduler};

impl Scheduler {
    /// Whether a PostFilter plugin may evict a pod for `work`, priorities aside, and if not, when that may change.
    /// A plugin judges each victim by itself. So it is given only those whose going concerns no gang and no
    /// entitlement; the rest take a plan. This does not read the snapshot.
    pub(crate) fn is_plain_victim(&self, work: &Work, pod: &Pod) -> (bool, Option<SystemTime>) {
        let queues = &self.ledger.queues;
        let resident =
            self.resident(&pod.uid).filter(|_| queues[work.pool].catalog.settings.preemption.priority);
        let Some(resident) = resident else { return (false, None) };
        if pod.is_terminating() {
            return (!self.is_stuck(resident.submission), None);
        }
        let is_free_to_go = |queue| {
            queue == work.queue
                || (queues.compare((work.queue, work.priority), (queue, pod.shape.priority)).is_gt()
                    && queues
                        .entitled_to(pod.shape.requests.actual(), queues.side(queue, work.queue))
                        .next()
                        .is_none())
        };
        let (is_shielded, until) = self.is_shielded(&resident, Some(work));
        let is_plain = !is_shielded
            && resident.submission.gang.is_none()
            && self.queue_of_resident(&resident).is_none_or(is_free_to_go);
        (is_plain, until)
    }

    pub(super) fn queue_of_resident(&self, resident: &Resident<'_>) -> Option<QueueId> {
        resident.entry.application().map(|application| self.ledger[application].queue)
    }

    /// Whether something other than shares and priorities keeps a pod from being evicted for `work`, and until
    /// when if that passes.
    fn is_shielded(&self, resident: &Resident<'_>, work: Option<&Work>) -> (bool, Option<SystemTime>) {
        let (queues, queue) = (&self.ledger.queues, self.queue_of_resident(resident));
        if work.is_some_and(Work::is_critical) {
            return (false, None);
        }
        if resident.submission.consent == Consent::Refused
            || work.is_some_and(|work| !queues.is_within_fence(work.queue, queue))
        {
            return (true, None);
        }
        let least = queue.and_then(|queue| queues[queue].settings.min_runtime);
        let until =
            least.map(|least| resident.since + least.min(LONGEST_DELAY)).filter(|until| *until > self.now);
        (until.is_some(), until)
    }

    /// When a pod is to end, if it has said.
    fn declared_end(resident: &Resident<'_>) -> Option<SystemTime> {
        Some(resident.since + resident.submission.max_runtime?.min(LONGEST_DELAY))
    }

    /// From when `work` may have the room back that it has lent to a pod.
    pub(super) fn recallable_from(&self, resident: &Resident<'_>, work: Option<&Work>) -> Option<SystemTime> {
        let lenders = self.borrowers.get(&resident.submission.pod.uid)?;
        let is_lender = work.is_none_or(|work| lenders.contains(&self.pending[work.head].pod().uid));
        let from = if resident.submission.consent == Consent::Eager {
            Some(self.now)
        } else {
            Self::declared_end(resident)
        };
        from.filter(|_| is_lender)
    }

    fn is_recallable(&self, resident: &Resident<'_>, work: Option<&Work>) -> bool {
        self.recallable_from(resident, work).is_some_and(|from| from <= self.now)
    }
}

/// A pod that a plan could take, as far as the pod alone decides that.
pub(super) struct Suspect {
    pub(super) victim: Victim,
    /// The kinds of grounds that hold for it, in the order in which they are tried.
    grounds: [Option<Grounds>; 2],
    pub(super) gang: Option<GangId>,
    /// Its queue, if it counts toward that one's share.
    load: Option<QueueId>,
    harm: Harm,
    /// Whether its gang has no member to spare.
    is_essential: bool,
}

impl Suspect {
    /// Lower is taken first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let Harm { reluctant, worst, lost_work, .. } = self.harm;
        (
            reluctant,
            worst,
            self.is_essential,
            lost_work,
            Reverse(self.victim.pod.created),
            self.victim.pod.uid.clone(),
        )
    }
}

impl Planner<'_> {
    pub(super) fn suspect(&mut self, uid: &Uid) -> Option<Suspect> {
        self.looked_at += 1;
        let own = &*self.own;
        let resident = own.resident(uid)?;
        let (submission, pod) = (resident.submission, &resident.submission.pod);
        let (grounds, due) = self.grounds_for(&resident);
        self.retry.by(due);
        let harm = match grounds.into_iter().flatten().next()? {
            Grounds::Leaving => Harm::default(),
            Grounds::Ends(end) => {
                let worst = end.and_then(|end| i64::try_from(seconds(SystemTime::UNIX_EPOCH, end)).ok());
                Harm { worst: Some(worst.unwrap_or(i64::MAX)), victims: 1, ..Harm::default() }
            }
            Grounds::Evicted(_) => Harm {
                reluctant: usize::from(submission.consent == Consent::Reluctant),
                worst: Some(if own.is_recallable(&resident, None) {
                    i64::MIN
                } else {
                    pod.shape.priority.into()
                }),
                victims: 1,
                lost_work: seconds(resident.since, own.now),
            },
        };
        let gang = own
            .gangs
            .of(submission)
            .filter(|_| matches!(grounds[0].or(grounds[1]), Some(Grounds::Evicted(_))));
        let role = submission.gang.as_ref().and_then(|own| own.role.clone());
        let account = resident.entry.account.as_ref();
        Some(Suspect {
            grounds,
            gang,
            load: account
                .filter(|own| matches!(own.stance, Stance::Running | Stance::Promised))
                .and(own.queue_of_resident(&resident)),
            harm,
            is_essential: gang.is_some_and(|gang| !own.gangs[gang].can_spare(&[role.as_ref()].into_iter())),
            victim: Victim {
                pod: Arc::clone(pod),
                placed: resident.placed,
                node: own.snapshot.node_named(resident.node).map(NodeView::id),
                application: resident.entry.application(),
                role,
            },
        })
    }

    /// The grounds that hold for a pod, shares aside, and when more may.
    fn grounds_for(&self, resident: &Resident<'_>) -> ([Option<Grounds>; 2], Option<SystemTime>) {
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
                let end = Scheduler::declared_end(resident).filter(|end| *end > own.now);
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

    /// The unit that goes with a suspect, if the shares and budgets allow it on top of the toll. The work `lacks`
    /// the resources in that amount.
    pub(super) fn unit_for(&mut self, suspect: &Suspect, lacks: &Amount) -> Option<Rc<Unit>> {
        let is_spare = |gang: GangId| {
            let taken = self.toll.spares.get(&gang).into_iter().flatten().map(Option::as_ref);
            self.own.gangs[gang].can_spare(&taken.chain([suspect.victim.role.as_ref()]))
        };
        let whole = suspect.gang.filter(|gang| !is_spare(*gang));
        suspect.grounds.into_iter().flatten().find_map(|grounds| {
            let unit = match whole {
                Some(gang) => self.whole(gang, grounds)?,
                None => Rc::new(self.unit_of(std::slice::from_ref(suspect), grounds, false)),
            };
            (self.shares_allow(&unit, lacks) && self.budgets_allow(&unit)).then_some(unit)
        })
    }

    fn whole(&mut self, gang: GangId, grounds: Grounds) -> Option<Rc<Unit>> {
        if let Some((_, known)) =
            self.wholes.get(&gang).into_iter().flatten().find(|(own, _)| *own == grounds)
        {
            return known.clone();
        }
        let is_taken = |uid: &&Uid| {
            let own = self.units.iter().filter(|unit| unit.gang == Some(gang));
            own.flat_map(|unit| &unit.victims).any(|victim| victim.pod.uid == **uid)
        };
        let uids: Vec<_> =
            self.own.gangs[gang].roster.uids(State::SEATED).filter(|uid| !is_taken(uid)).cloned().collect();
        let suspects: Option<Vec<_>> = uids
            .iter()
            .map(|uid| self.suspect(uid).filter(|own| own.grounds.contains(&Some(grounds))))
            .collect();
        let suspects = suspects.filter(|all| !all.is_empty());
        let unit =
            suspects.map(|all| Rc::new(Unit { gang: Some(gang), ..self.unit_of(&all, grounds, true) }));
        self.wholes.entry(gang).or_default().push((grounds, unit.clone()));
        unit
    }

    fn unit_of(&self, suspects: &[Suspect], grounds: Grounds, is_whole_gang: bool) -> Unit {
        let (victims, gang) = (suspects.iter().map(|own| own.victim.clone()).collect(), suspects[0].gang);
        let (loads, budgets) = (Vec::new(), Vec::new());
        let mut unit = Unit { victims, grounds, gang, is_whole_gang, loads, budgets, harm: Harm::default() };
        for Suspect { victim, load, harm, .. } in suspects {
            unit.harm = unit.harm.and(*harm);
            if !matches!(grounds, Grounds::Evicted(_)) {
                continue;
            }
            if let Some(queue) = load {
                *entry(&mut unit.loads, queue) += &**victim.pod.shape.requests.actual();
            }
            for budget in self.own.budgets_of(&victim.pod) {
                *entry(&mut unit.budgets, &budget) += 1;
            }
        }
        unit
    }

    fn shares_allow(&self, unit: &Unit, lacks: &Amount) -> bool {
        let (Aim::Evict(Powers { may_overshoot, .. }), Some(work)) = (self.aim, self.work) else {
            return true;
        };
        let queues = &self.own.ledger.queues;
        // What a level has beyond its entitlement in a resource, once the toll is paid; `None` if it has none in it.
        let surplus = |level: QueueId, name| {
            let used = queues[level]
                .shares
                .used
                .get(name)
                .saturating_sub(self.toll.loads.get(&level).map_or(0, |own| own.get(name)));
            Some(used.saturating_sub(queues[level].shares.entitled.get(name)?))
        };
        match unit.grounds {
            Grounds::Evicted(EvictionCause::Reclaim) => {
                let may_give = |(queue, size): &(QueueId, Amount)| {
                    let is_above = |level: QueueId| {
                        let least = |name| if may_overshoot { 1 } else { size.get(name) };
                        let lacking = lacks.iter().map(|(name, _)| name).filter(|name| size.get(name) > 0);
                        queues[level].shares.entitled.is_none()
                            || lacking
                                .into_iter()
                                .any(|name| surplus(level, name).is_some_and(|own| own >= least(name)))
                    };
                    queues.stays_within(queues.side(work.queue, *queue), &self.size.0, &self.size.1)
                        && queues.side(*queue, work.queue).into_iter().all(is_above)
                };
                !unit.loads.is_empty() && unit.loads.iter().all(may_give)
            }
            // Its queue must stay at or above its entitlement in something that the pod takes, or it would reclaim.
            Grounds::Evicted(EvictionCause::Priority) if !work.is_critical() => {
                unit.loads.iter().all(|(queue, size)| {
                    queues.side(*queue, work.queue).into_iter().all(|level| {
                        let mut surpluses = size
                            .iter()
                            .filter_map(|(name, units)| Some(surplus(level, name)? >= units))
                            .peekable();
                        surpluses.peek().is_none() || surpluses.any(|is_kept| is_kept)
                    })
                })
            }
            _ => true,
        }
    }

    fn budgets_allow(&self, unit: &Unit) -> bool {
        let heeds_budgets = match (self.aim, self.work, unit.grounds) {
            (Aim::Trim { heeds_budgets }, ..) => heeds_budgets,
            (Aim::Evict(powers), _, Grounds::Evicted(EvictionCause::Priority)) => !powers.may_break_budgets,
            (_, Some(work), Grounds::Evicted(EvictionCause::Reclaim | EvictionCause::Recall)) => {
                self.own.ledger.queues[work.pool].catalog.settings.preemption.reclaim_heeds_budgets
            }
            _ => false,
        };
        !heeds_budgets
            || unit.budgets.iter().all(|(key, count)| {
                let allowed = self
                    .own
                    .snapshot
                    .object::<DisruptionBudget>(key)
                    .map_or(i32::MAX, |own| own.disruptions_allowed);
                self.toll.budgets.get(key).unwrap_or(&0) + count <= allowed
            })
    }
}

impl Scheduler {
    /// The disruption budgets that evicting a pod would count against.
    pub(crate) fn budgets_of(&self, pod: &Pod) -> Vec<ObjectKey> {
        let budgets =
            self.snapshot.objects_in::<DisruptionBudget>(&pod.namespace).filter(|(_, own)| own.counts(pod));
        budgets.map(|(name, _)| ObjectKey::new(pod.namespace.clone(), name.clone())).collect()
    }
}

fn entry<'a, K: Clone + PartialEq, V: Default>(table: &'a mut Vec<(K, V)>, key: &K) -> &'a mut V {
    let position = table.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
        table.push((key.clone(), V::default()));
        table.len() - 1
    });
    &mut table[position].1
}
