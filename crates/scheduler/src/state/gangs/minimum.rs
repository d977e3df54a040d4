//! Which members make up a gang's minimum.

use std::cmp::Reverse;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, interested_extenders};
use bayplan_framework::model::{Name, Shape};
use bayplan_resources::{Amount, Share};

use super::admission::Admission;
use super::members::MemberState;
use super::{Gang, GangId};
use crate::api::{GangSpec, GangTimeout, Membership, WaitReason};
use crate::state::State;
use crate::state::pods::PodId;

/// Why a pod that needs both an extender and a gang's search cannot be scheduled.
pub(crate) const NO_EXTENDERS: &str = "an extender filters the nodes for this pod, and cannot be asked about a gang or \
                                       its domain; narrow the extender's managedResources, or schedule the pods singly";

/// So many mixes of members are looked at, of which some may lack a role.
const MOST_MIXES: usize = 1024;

impl Gang {
    /// Whether its members have to wait for one another.
    pub(crate) fn must_start_together(&self) -> bool {
        self.has_templates() || self.minimums().any(|(role, minimum)| minimum > usize::from(role.is_none()))
    }

    /// Whether its minimum is one pod or none. Volcano's controller gives even a job of one pod a minimum for its
    /// role, so the roles' minimums count too.
    pub(crate) fn needs_one_pod_at_most(&self) -> bool {
        let by_roles: usize =
            self.minimums().filter(|(role, _)| role.is_some()).map(|(_, minimum)| minimum).sum();
        by_roles <= 1 && self.minimums().all(|(_, minimum)| minimum <= 1)
    }

    /// What keeps all its members waiting, however many they are.
    pub(super) fn gate_reason(&self) -> Option<(WaitReason, Name)> {
        let key = &self.key;
        if let Some(obstacle) = self.declared.as_ref().and_then(|declared| declared.obstacle.clone()) {
            return Some((WaitReason::Unsupported, obstacle));
        }
        if self.spec.as_ref().is_some_and(|spec| spec.has_too_many_stand_ins()) {
            let most = GangSpec::MOST_STAND_INS;
            let message =
                format!("the templates of gang {key} stand for more than {most} members; make it smaller");
            return Some((WaitReason::Unsupported, message.into()));
        }
        let message = match (&self.admission, &self.declared) {
            _ if self.spec.is_none() => format!(
                "gang {key} has not been declared yet; create its PodGroup, or the pod that declares it"
            ),
            _ if self.run.timed_out == Some(GangTimeout::Hard) => format!("gang {key} has timed out"),
            (Admission::Waiting(Some(objection)), Some(_)) => return Some(objection.clone()),
            (Admission::Waiting(None), Some(_)) => format!("gang {key} has not been admitted yet"),
            _ => return None,
        };
        Some((WaitReason::WaitingForGang, message.into()))
    }

    /// Its minimum and how many members count toward that, if nothing but this one number keeps them waiting.
    pub(crate) fn plain_minimum(&self) -> Option<(usize, usize)> {
        let spec = self
            .spec
            .as_ref()
            .filter(|spec| spec.root.named_parts().next().is_none() && self.gate_reason().is_none())?;
        Some((spec.root.min_members as usize, self.members.present(None)))
    }

    /// The size of the members that would bring it to its minimum. If it has more that wait, and they differ, this goes
    /// by their average.
    pub(crate) fn size_of_minimum(&self) -> Amount {
        let missing =
            self.minimums().map(|(role, minimum)| minimum.saturating_sub(self.members.present(role)));
        let ready = self.members.count(None, MemberState::READY).max(1) as u128;
        let needed = (missing.max().unwrap_or(0) as u128).clamp(1, ready);
        self.members
            .ready_size
            .iter()
            .map(|(name, units)| (name.clone(), units.saturating_mul(needed) / ready))
            .collect()
    }

    /// The minimum of each role that has one, and then of the whole.
    pub(super) fn minimums(&self) -> impl Iterator<Item = (Option<&Name>, usize)> {
        self.spec.iter().flat_map(|spec| {
            let roles = spec.root.named_parts().map(|(name, role)| (Some(name), role.min_members as usize));
            roles.chain([(None, spec.root.min_members as usize)])
        })
    }
}

impl State {
    /// How many more pods a gang needs than it has, waiting or not.
    pub(crate) fn vacancies(&self, id: GangId) -> usize {
        let (gang, members) = (&self.gangs[id], &self.gangs[id].members);
        let missing = |(role, minimum): (_, usize)| {
            minimum.saturating_sub(members.present(role) + members.count(role, MemberState::READY))
        };
        gang.minimums().map(missing).max().unwrap_or(0)
    }

    /// The waiting members that would bring a forming gang to its minimum, none of them of the shape `without`.
    pub(crate) fn minimum_members(
        &self,
        id: GangId,
        without: Option<&Shape>,
    ) -> Result<Vec<PodId>, (WaitReason, Name)> {
        let (gang, members) = (&self.gangs[id], &self.gangs[id].members);
        gang.gate_reason().map_or(Ok(()), Err)?;
        let too_few = |role: Option<&Name>, minimum: usize, ready: usize| {
            let (has, key) = (members.present(role) + ready, &gang.key);
            let of_role = match role {
                Some(role) if role.is_empty() => " with no role".to_owned(),
                Some(role) => format!(" of the role {role}"),
                None => String::new(),
            };
            let message =
                format!("gang {key} has {has} of the {minimum} members{of_role} that it needs to start");
            (WaitReason::WaitingForGang, message.into())
        };
        // Members mostly arrive one by one, so having too few must be found without looking at each.
        let ready = |role| members.count(role, MemberState::READY);
        if let Some((role, minimum)) =
            gang.minimums().find(|(role, minimum)| members.present(*role) + ready(*role) < *minimum)
        {
            return Err(too_few(role, minimum, ready(role)));
        }
        let mut candidates = self.pending_members(id, MemberState::READY);
        candidates.retain(|id| {
            self.pods.pending[*id].entry.account.is_some()
                && Some(&self.pods.pending[*id].pod().shape) != without
        });
        if candidates.len() > 1
            && gang.minimums().all(|(role, minimum)| members.present(role) + candidates.len() > minimum)
        {
            self.sort_by_preference(&mut candidates);
        }
        let mut chosen = Vec::new();
        for (role, minimum) in gang.minimums() {
            let is_of_role = |id: &PodId| {
                role.is_none()
                    || self.pods.pending[*id]
                        .submission
                        .gang
                        .as_ref()
                        .is_some_and(|membership| Some(&membership.role_name()) == role)
            };
            let wanted =
                minimum.saturating_sub(members.present(role) + if role.is_none() { chosen.len() } else { 0 });
            let before = chosen.len();
            chosen.extend(candidates.extract_if(.., |id| is_of_role(id)).take(wanted));
            if chosen.len() - before < wanted {
                return Err(too_few(role, minimum, chosen.len() - if role.is_none() { 0 } else { before }));
            }
        }
        // Room is held only for a gang that has a pod on a node, so at least one real pod starts with the
        // stand-ins.
        let is_real = |id: &PodId| self.pods.pending[*id].stand_in.is_none();
        if gang.has_templates()
            && members.count(None, MemberState::PLACED) == 0
            && !chosen.iter().any(is_real)
        {
            chosen.extend(
                candidates.into_iter().filter(is_real).min_by_key(|id| self.pods.pending[*id].pod().created),
            );
        }
        if chosen.iter().any(|id| self.has_filter_extender(*id)) {
            return Err((WaitReason::Unsupported, NO_EXTENDERS.into()));
        }
        Ok(chosen)
    }

    /// The other ways to make up a gang's minimum than `chosen`: one for each mix of shapes and roles, and at most
    /// `most`. Those with more of the preferred members come first.
    pub(crate) fn other_minimums(&self, id: GangId, chosen: &[PodId], most: usize) -> Vec<Vec<PodId>> {
        let gang = &self.gangs[id];
        let mut candidates = self.pending_members(id, MemberState::READY);
        candidates
            .retain(|id| self.pods.pending[*id].entry.account.is_some() && !self.has_filter_extender(*id));
        let kind_of = |id: &PodId| {
            let submission = &self.pods.pending[*id].submission;
            (&submission.pod.shape, submission.gang.as_deref().map(Membership::role_name).unwrap_or_default())
        };
        if gang.has_templates() || candidates.iter().all(|id| kind_of(id).0 == kind_of(&chosen[0]).0) {
            return Vec::new();
        }
        self.sort_by_preference(&mut candidates);
        let (mut kinds, mut positions) = (Vec::<Vec<PodId>>::new(), foldhash::HashMap::default());
        for id in candidates {
            let position = *positions.entry(kind_of(&id)).or_insert(kinds.len());
            kinds.resize_with(kinds.len().max(position + 1), Vec::new);
            kinds[position].push(id);
        }
        let mut tried = vec![0; kinds.len()];
        chosen.iter().filter_map(|id| positions.get(&kind_of(id))).for_each(|position| tried[*position] += 1);
        let makes_minimum = |counts: &Vec<usize>| {
            gang.minimums().all(|(role, minimum)| {
                let of_role = kinds
                    .iter()
                    .zip(counts)
                    .filter(|(kind, _)| role.is_none_or(|role| kind_of(&kind[0]).1 == *role));
                gang.members.present(role) + of_role.map(|(_, count)| count).sum::<usize>() >= minimum
            })
        };
        let available: Vec<_> = kinds.iter().map(Vec::len).collect();
        let others = mixes(&available, chosen.len())
            .take(MOST_MIXES)
            .filter(|counts| *counts != tried)
            .filter(makes_minimum);
        let members = |counts: Vec<usize>| {
            kinds.iter().zip(counts).flat_map(|(kind, count)| &kind[..count]).copied().collect()
        };
        others.take(most).map(members).collect()
    }

    /// Those that hold room come first, then the more important and the smaller.
    pub(crate) fn sort_by_preference(&self, members: &mut [PodId]) {
        members.sort_by_cached_key(|id| {
            let (pending, pod) = (&self.pods.pending[*id], self.pods.pending[*id].pod());
            (
                pending.hold.is_none(),
                Reverse(pod.shape.priority),
                self.dominant_share_of(*id),
                pod.created,
                pod.name.clone(),
            )
        });
    }

    fn has_filter_extender(&self, id: PodId) -> bool {
        let pending = &self.pods.pending[id];
        interested_extenders(&pending.profile, pending.pod(), Verbs::FILTER) != ExtenderSet::NONE
    }

    /// A pod's dominant share of its partition.
    pub(crate) fn dominant_share_of(&self, id: PodId) -> Share {
        let (pending, queues) = (&self.pods.pending[id], &self.ledger.queues);
        let partition_id = pending
            .entry
            .application()
            .map(|application| queues[self.ledger[application].queue].partition_id)
            .unwrap_or_default();
        pending.pod().shape.requests.charged().dominant_share(&queues[partition_id].reference_capacity)
    }
}

/// Every way to take `total` things from heaps of the `available` sizes, with the most from the first heaps first.
fn mixes(available: &[usize], total: usize) -> impl Iterator<Item = Vec<usize>> {
    let fill = move |counts: &mut [usize], from: usize, mut left: usize| {
        for (count, most) in counts.iter_mut().zip(available).skip(from) {
            *count = left.min(*most);
            left -= *count;
        }
        left == 0
    };
    let mut first = vec![0; available.len()];
    std::iter::successors(fill(&mut first, 0, total).then_some(first), move |counts| {
        // One goes from the last heap that can pass it on to later ones.
        (0..counts.len()).rev().filter(|heap| counts[*heap] > 0).find_map(|heap| {
            let (mut next, later) = (counts.clone(), counts[heap + 1..].iter().sum::<usize>());
            next[heap] -= 1;
            fill(&mut next, heap + 1, later + 1).then_some(next)
        })
    })
}
