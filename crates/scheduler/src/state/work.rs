//! Work: one pod, or the members that bring a gang to its minimum. It starts whole or not at all.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, SharedCharges, interested_extenders};
use bayplan_framework::model::{Shape, Uid};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::State;
use super::gangs::{Gang, GangId, GangPart, MemberState, PartId};
use super::holds::{HoldId, HoldPurpose};
use super::ledger::{Account, Counting, LimitRequest};
use super::pods::PodId;
use super::queues::{Load, QueueId, Standing};

/// The lowest priority of Kubernetes' two system classes.
pub(crate) const SYSTEM_CRITICAL: i32 = 2_000_000_000;

/// So many kinds of waiting work are checked for taking the room that a plan frees for other work.
const MOST_RIVALS: usize = 8;

/// What one scheduling decision is about: a pod, or the members of a gang that must start together.
#[derive(Clone, Debug)]
pub(crate) struct Work {
    /// The pod whose turn it is. In a gang that has more members than it needs, it may not be among `members`.
    pub(crate) head: PodId,
    /// The largest first, and those of one shape together.
    pub(crate) members: SmallVec<[PodId; 1]>,
    pub(crate) gang: Option<GangId>,
    /// The part of `gang` that the members are to make whole.
    pub(crate) part: PartId,
    /// Whether the members are what that part needs to start.
    pub(crate) is_minimum: bool,
    /// How many of the members its gang could start without. They are here only to be planned for together.
    pub(crate) extras: usize,
    /// Whether the rest of that part runs already, and waits for it.
    pub(crate) is_urgent: bool,
    /// Whether an extender has to be asked about the nodes.
    pub(crate) asks_extenders: bool,
    /// Its partition.
    pub(crate) partition_id: PartitionId,
    pub(crate) queue: QueueId,
    /// The lowest priority among its members.
    pub(crate) priority: i32,
    /// The holds that keep room for it.
    pub(crate) holds: SmallVec<[HoldId; 1]>,
    /// The holds of other work whose room it may take, and which are lifted while it is tried.
    pub(crate) passed: Vec<HoldId>,
}

impl Work {
    /// Whether it has a system-critical priority.
    pub(crate) fn is_critical(&self) -> bool {
        self.priority >= SYSTEM_CRITICAL
    }
}

impl State {
    /// The work that makes a forming part whole. `None` if it is so already, or has too few members.
    pub(crate) fn minimum_of(&self, forming: GangPart, head: PodId) -> Option<Work> {
        self.gang_work(head, self.minimum_members(forming, None).ok().filter(|members| !members.is_empty())?)
    }

    /// The first few kinds of work that wait, among the pods whose queue and priority `is_wanted` accepts.
    pub(crate) fn kinds_of_waiting_work(
        &self,
        is_wanted: impl Fn(QueueId, i32) -> bool,
    ) -> impl Iterator<Item = Work> {
        let mut kinds = foldhash::HashSet::default();
        let firsts = self.pods.pending.iter().filter_map(move |(id, pending)| {
            let account = pending.entry.account.as_ref().filter(|account| account.counting.is_waiting())?;
            let (queue, shape) = (self.ledger[account.application].queue, &pending.pod().shape);
            is_wanted(queue, shape.priority).then_some(())?;
            let forming = self.gangs.forming(&pending.submission);
            kinds.insert((queue, forming, shape)).then_some(())?;
            forming.map_or_else(|| self.single_pod_work(id), |gang| self.minimum_of(gang, id))
        });
        firsts.take(MOST_RIVALS)
    }

    /// One pod by itself. `None` if no queue takes it.
    pub(crate) fn single_pod_work(&self, id: PodId) -> Option<Work> {
        let pending = &self.pods.pending[id];
        let queue = self.ledger[pending.entry.application()?].queue;
        // An extender's scores cannot be applied to a gang, which is placed by domain and with stand-ins.
        let verbs =
            if pending.submission.gang.is_some() { Verbs::FILTER } else { Verbs::FILTER | Verbs::PRIORITIZE };
        Some(Work {
            head: id,
            members: [id].into(),
            gang: self.gangs.of(&pending.submission),
            part: PartId::ROOT,
            is_minimum: false,
            extras: 0,
            is_urgent: self.holds.has_room(pending),
            asks_extenders: interested_extenders(&pending.profile, pending.pod(), verbs) != ExtenderSet::NONE,
            partition_id: self.ledger.queues[queue].partition_id,
            queue,
            priority: pending.pod().shape.priority,
            holds: pending.hold.iter().map(|(hold, _)| *hold).collect(),
            passed: Vec::new(),
        })
    }

    /// The work that consists of these `members` of the forming gang that `head` is in.
    pub(crate) fn gang_work(&self, head: PodId, mut members: Vec<PodId>) -> Option<Work> {
        let mut work = self.single_pod_work(head)?;
        if members
            .iter()
            .any(|id| self.pods.pending[*id].pod().shape != self.pods.pending[members[0]].pod().shape)
        {
            let mut shapes = foldhash::HashMap::default();
            members.sort_by_cached_key(|id| {
                let known = shapes.len();
                (
                    Reverse(self.dominant_share_of(*id)),
                    *shapes.entry(&self.pods.pending[*id].pod().shape).or_insert(known),
                )
            });
        }
        for pending in members.iter().map(|id| &self.pods.pending[*id]) {
            work.priority = work.priority.min(pending.pod().shape.priority);
            let hold = pending.hold.map(|(id, _)| id).filter(|id| !work.holds.contains(id));
            work.holds.extend(hold);
        }
        work.part = self
            .gangs
            .forming(&self.pods.pending[head].submission)
            .map_or(PartId::ROOT, |forming| forming.part);
        work.is_urgent = work
            .gang
            .is_some_and(|gang| self.gangs[gang].members.count_in(work.part, MemberState::PLACED) > 0);
        work.asks_extenders &= members.contains(&head);
        (work.members, work.is_minimum) = (members.into(), true);
        Some(work)
    }

    /// What the work needs of its limits. `None` if it is under none.
    pub(crate) fn limit_request_of(&self, work: &Work) -> Option<LimitRequest> {
        let mut accounts = work.members.iter().filter_map(|id| self.pods.pending[*id].entry.account.as_ref());
        if accounts.all(|account| self.ledger[account.application].quotas.is_empty()) {
            return None;
        }
        let mut request = LimitRequest { is_gang: work.members.len() > 1, ..LimitRequest::default() };
        self.charges(work).for_each(|(account, size)| request.wants.add(account.application, &size));
        let nominees =
            work.members.iter().map(|id| &self.pods.pending[*id]).filter(|pending| pending.hold.is_none());
        for account in nominees
            .filter_map(|pending| pending.entry.account.as_ref())
            .filter(|account| account.counting.has_promise())
        {
            request.credit.add(account.application, &account.size);
        }
        let quota_reservation = work.gang.and_then(|gang| {
            self.pods.pending[self.pods.pending.id(self.gangs[gang].quota_reservation.as_ref()?)?].hold
        });
        // Work that passes the room of another admitted gang does not get its quota.
        let passed = work.passed.iter().filter(|id| {
            self.holds.get(**id).is_some_and(|hold| !matches!(hold.purpose, HoldPurpose::QuotaReservation))
        });
        let holds = work.holds.iter().chain(passed).copied().chain(quota_reservation.map(|(id, _)| id));
        holds.filter_map(|id| self.holds.get(id)).for_each(|hold| request.credit.merge(&hold.promises));
        Some(request)
    }

    /// The first of the work's limits that has no room for it.
    pub(crate) fn breached_limit(&self, work: &Work) -> Option<QuotaId> {
        Some(self.ledger.breach(&self.limit_request_of(work)?)?.quota.id())
    }

    /// The work's size, and the part of it that does not count toward its queue's use yet.
    pub(crate) fn size_of(&self, work: &Work) -> (Amount, Amount) {
        let (mut size, mut extra) = (Amount::new(), Amount::new());
        for (account, charge) in self.charges(work) {
            size += &**charge;
            if account.counting != Counting::Promised {
                extra += &**charge;
            }
        }
        (size, extra)
    }

    /// What each member adds to the work's size. A claim that several share counts for the first.
    fn charges<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = (&'a Account, Cow<'a, Arc<Amount>>)> {
        let mut counted = Vec::new();
        work.members.iter().map(|id| &self.pods.pending[*id]).filter_map(move |pending| {
            let account = pending.entry.account.as_ref()?;
            let mut size = Cow::Borrowed(&account.size);
            let shared = pending.pod().shape.extracted.attached::<SharedCharges>();
            for (claim, charge) in shared.into_iter().flat_map(|shared| &shared.0) {
                if counted.contains(&claim) {
                    Arc::make_mut(size.to_mut()).saturating_sub_assign(charge);
                } else {
                    counted.push(claim);
                }
            }
            Some((account, size))
        })
    }

    /// Up to `most` other ways to make up the minimum of the work's gang. The first has no member of the shape
    /// `without`, if the gang has enough others.
    pub(crate) fn alternatives_to(&self, work: &Work, without: Option<&Shape>, most: usize) -> Vec<Work> {
        let Some(gang) = self.gang_with_spares(work) else { return Vec::new() };
        let forming = GangPart { gang, part: work.part };
        let first = without.and_then(|shape| self.minimum_members(forming, Some(shape)).ok());
        let mixes = first.into_iter().chain(self.other_minimums(forming, &work.members, most));
        let others = mixes.filter_map(|members| self.gang_work(work.head, members));
        others
            .map(|others| Work { holds: work.holds.clone(), passed: work.passed.clone(), ..others })
            .collect()
    }

    /// Where a queue would stand once the work that a waiting pod stands for had started.
    pub(crate) fn standing_with(&self, queue: QueueId, id: PodId) -> Standing {
        let pending = self.pods.pending.get(id);
        let Some((pending, account)) =
            pending.and_then(|pending| Some((pending, pending.entry.account.as_ref()?)))
        else {
            return Standing::default();
        };
        let minimum = self
            .gangs
            .forming(&pending.submission)
            .map(|GangPart { gang, part }| self.gangs[gang].size_of_minimum(part));
        let (size, nothing) = (minimum.as_ref().unwrap_or(&account.size), Amount::new());
        let extra = if matches!(account.load(), Some(Load::Use(_))) { &nothing } else { size };
        self.ledger.queues.standing(queue, size, extra, self.usable_classes(id))
    }

    /// Whether a waiting pod's gang has its minimum without it.
    pub(crate) fn is_extra_member(&self, id: PodId) -> bool {
        let pending = &self.pods.pending[id];
        let gang = self.gangs.of(&pending.submission).map(|gang| &self.gangs[gang]);
        // The first part to start is the minimum of a gang that needs none.
        let is_first = |gang: &Gang| {
            gang.members.count(MemberState::PLACED) == 0 && self.gangs.forming(&pending.submission).is_some()
        };
        gang.is_some_and(|gang| !gang.is_forming() && gang.is_whole() && !is_first(gang))
            && pending.hold.is_none()
            && pending.stand_in.is_none()
    }

    /// The gang whose minimum the work is, if more of its members wait.
    pub(crate) fn gang_with_spares(&self, work: &Work) -> Option<GangId> {
        let has_spares = |gang: &GangId| {
            self.gangs[*gang].members.count_in(work.part, MemberState::READY) > work.members.len()
        };
        work.gang.filter(|gang| work.is_minimum && work.extras == 0 && has_spares(gang))
    }
}

impl State {
    /// Whether the work's gang, or a part of it, has a topology.
    pub(crate) fn keeps_to_domains(&self, work: &Work) -> bool {
        work.gang.is_some_and(|gang| self.gangs[gang].keeps_to_domains())
    }

    /// Whether members that are sorted by shape have more than one.
    pub(crate) fn has_mixed_shapes(&self, members: &[PodId]) -> bool {
        let shape = |id: &PodId| &self.pods.pending[*id].pod().shape;
        members.first().map(shape) != members.last().map(shape)
    }

    /// Whether the work needs more than a node for one pod: it is a gang's minimum, or keeps to a domain.
    pub(crate) fn is_composite(&self, work: &Work) -> bool {
        work.is_minimum || self.keeps_to_domains(work)
    }

    /// What is added to a gang's message when only `placed` members have found a node, and `failed` has not.
    pub(crate) fn shortage_of_gang(&self, work: &Work, placed: usize, failed: &Uid) -> Option<String> {
        let (gang, needed) = (&self.gangs[work.gang.filter(|_| work.is_minimum)?], work.members.len());
        let who = match gang.parts()[work.part].name() {
            Some(name) => format!("The {name} of gang {}", gang.key),
            None => format!("Gang {}", gang.key),
        };
        let mut lineage = gang.parts().lineage(gang.members.part_of(failed));
        let bound = lineage.find_map(|part| {
            let (name, level) = (gang.parts()[part].name()?, gang.topology(part)?.required.as_ref()?);
            Some(format!(" Its {name} has to be within one {level}."))
        });
        Some(format!(
            " {who} needs {needed} more member(s) to start, and there is room for {placed}.{}",
            bound.unwrap_or_default()
        ))
    }
}

/// Whether placing other pods can make more nodes feasible for a pod of this shape.
pub(crate) fn depends_on_other_pods(shape: &Shape) -> bool {
    !shape.pod_affinity.required.is_empty() || !shape.spread.is_empty()
}
