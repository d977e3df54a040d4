//! Which members make up a gang's minimum.

use std::cmp::Reverse;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, interested_extenders};
use bayplan_framework::model::{Name, Shape};
use bayplan_resources::{Amount, Share};

use super::admission::Admission;
use super::choice::{Candidates, Choice};
use super::members::MemberState;
use super::parts::PartId;
use super::wholeness::Tally;
use super::{Gang, GangId, GangPart};
use crate::api::{GangKind, GangTimeout, Submission, WaitReason};
use crate::state::State;
use crate::state::pods::PodId;

/// Why a pod that needs both an extender and a gang's search cannot be scheduled.
pub(crate) const NO_EXTENDERS: &str = "an extender filters the nodes for this pod, and cannot be asked about a gang or \
                                       its domain; narrow the extender's managedResources, or schedule the pods singly";

/// So many mixes of members are looked at, of which some may leave a part short.
const MOST_MIXES: usize = 1024;

/// With up to so many candidates, mixes of one shape are tried too, since their parts may keep to different domains.
const FEW_CANDIDATES: usize = 16;

impl Gang {
    /// Whether its members have to wait for one another.
    pub(crate) fn must_start_together(&self) -> bool {
        self.has_templates() || self.parts()[PartId::ROOT].starts_together()
    }

    /// Whether its minimum is one pod or none. Volcano's controller gives even a job of one pod a minimum for its
    /// role, so the parts' minimums count too.
    pub(crate) fn needs_one_pod_at_most(&self) -> bool {
        self.spec().is_none_or(|spec| spec.root.least_members() <= 1) && !self.parts().has_optional_parts()
    }

    /// What keeps all its members waiting, however many they are.
    pub(super) fn gate_reason(&self) -> Option<(WaitReason, Name)> {
        let key = &self.key;
        if let Some(obstacle) = self.obstacle() {
            return Some((WaitReason::Unsupported, obstacle.clone()));
        }
        let message = match (&self.admission, &self.declared) {
            _ if self.spec.is_none() => format!(
                "gang {key} has not been declared yet; create its {}",
                if key.kind == GangKind::Composite {
                    "CompositePodGroup"
                } else {
                    "PodGroup, or the pod that declares it"
                }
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
        let root = &self.parts()[PartId::ROOT];
        let is_plain = root.min_parts().is_none() && root.children().next().is_none();
        (is_plain && self.gate_reason().is_none())
            .then(|| (root.min_members(), self.members.present(PartId::ROOT)))
    }

    /// The size of the members that would make a part whole. If more wait, and they differ, this goes by their average.
    pub(crate) fn size_of_minimum(&self, part: PartId) -> Amount {
        let missing = self.parts().missing(part, &|part| self.members.present(part));
        let ready = self.members.count(MemberState::READY).max(1) as u128;
        let needed = (missing as u128).clamp(1, ready);
        self.members
            .ready_size
            .iter()
            .map(|(name, units)| (name.clone(), units.saturating_mul(needed) / ready))
            .collect()
    }

    /// How many members a part would have if all that are ready started.
    fn with_ready(&self, part: PartId) -> usize {
        self.members.present(part) + self.parts()[part].count(MemberState::READY)
    }
}

impl State {
    /// Whether a part that runs needs a replacement for a member that is lost, and no pod waits to be that.
    pub(crate) fn has_vacancy_for(&self, id: GangId, lost: &Submission) -> bool {
        let (gang, Some(membership)) = (&self.gangs[id], &lost.gang) else { return false };
        let part = gang.members.part_for(membership, &self.gangs.role_of(membership), &lost.pod.labels);
        gang.parts().lineage(part).any(|part| {
            gang.parts()[part].count(MemberState::PLACED) > 0
                && !gang.parts().is_whole(part, &|part| gang.with_ready(part))
        })
    }

    /// The waiting members that would make a forming part whole, none of them of the shape `without`.
    pub(crate) fn minimum_members(
        &self,
        forming: GangPart,
        without: Option<&Shape>,
    ) -> Result<Vec<PodId>, (WaitReason, Name)> {
        let (gang, part) = (&self.gangs[forming.gang], forming.part);
        gang.gate_reason().map_or(Ok(()), Err)?;
        let too_few = |has: &dyn Fn(PartId) -> usize| {
            let (lack, key) = (gang.parts().describe_lack(part, &has), &gang.key);
            (WaitReason::WaitingForGang, format!("gang {key} has {lack} that it needs to start").into())
        };
        // Members mostly arrive one by one, so having too few must be found without looking at each.
        if !gang.parts().is_whole(part, &|part| gang.with_ready(part)) {
            return Err(too_few(&|part| gang.with_ready(part)));
        }
        let mut waiting = self.ready_members(forming);
        waiting.retain(|id| Some(&self.pods.pending[*id].pod().shape) != without);
        if waiting.len() > gang.parts().missing(part, &|part| gang.members.present(part)).max(1) {
            self.sort_by_preference(&mut waiting);
        }
        let parts = waiting.iter().map(|id| gang.members.declared_part_of(&self.pods.pending[*id].pod().uid));
        let candidates = Candidates::new(gang.parts(), parts.collect());
        let Some(positions) = Choice::make(&gang.members, &candidates, part) else {
            return Err(too_few(&|part| gang.members.present(part) + candidates.within(part).len()));
        };
        let mut chosen: Vec<_> = positions.into_iter().map(|position| waiting[position]).collect();
        // Room is held only for a gang that has a pod on a node, so at least one real pod starts with the
        // stand-ins.
        let is_real = |id: &PodId| self.pods.pending[*id].stand_in.is_none();
        if gang.has_templates() && gang.members.count(MemberState::PLACED) == 0 && !chosen.iter().any(is_real)
        {
            chosen.extend(
                waiting.into_iter().filter(is_real).min_by_key(|id| self.pods.pending[*id].pod().created),
            );
        }
        if chosen.iter().any(|id| self.has_filter_extender(*id)) {
            return Err((WaitReason::Unsupported, NO_EXTENDERS.into()));
        }
        Ok(chosen)
    }

    /// The other ways to make a part whole than `chosen`: one for each mix of shapes and parts, and at most `most`.
    /// Those with fewer members, and then with more of the preferred ones, come first.
    pub(crate) fn other_minimums(&self, forming: GangPart, chosen: &[PodId], most: usize) -> Vec<Vec<PodId>> {
        let (gang, tree) = (&self.gangs[forming.gang], self.gangs[forming.gang].parts());
        let mut candidates = self.ready_members(forming);
        candidates.retain(|id| !self.has_filter_extender(*id));
        let kind_of = |id: &PodId| {
            let pod = self.pods.pending[*id].pod();
            (&pod.shape, gang.members.declared_part_of(&pod.uid))
        };
        let do_parts_matter =
            (tree.has_topologies() || tree.has_optional_parts()) && candidates.len() <= FEW_CANDIDATES;
        let is_one_shape = candidates.iter().all(|id| kind_of(id).0 == kind_of(&chosen[0]).0);
        if gang.has_templates() || (is_one_shape && !do_parts_matter && !tree.has_optional_parts()) {
            return Vec::new();
        }
        self.sort_by_preference(&mut candidates);
        let smallest =
            self.smallest_minimum(forming, &candidates).filter(|members| members.len() < chosen.len());
        if is_one_shape && !do_parts_matter {
            return Vec::from_iter(smallest);
        }
        let (mut kinds, mut positions) = (Vec::<Vec<PodId>>::new(), foldhash::HashMap::default());
        for id in candidates {
            let position = *positions.entry(kind_of(&id)).or_insert(kinds.len());
            kinds.resize_with(kinds.len().max(position + 1), Vec::new);
            kinds[position].push(id);
        }
        let mut tried = vec![0; kinds.len()];
        chosen.iter().filter_map(|id| positions.get(&kind_of(id))).for_each(|position| tried[*position] += 1);
        let makes_minimum = |counts: &Vec<usize>| {
            let mut added = Tally::default();
            kinds.iter().zip(counts).for_each(|(kind, count)| added.add(tree, kind_of(&kind[0]).1, *count));
            let mut begun = added.parts().filter(|part| tree.is_within(*part, forming.part));
            begun.all(|part| tree.is_whole(part, &|part| gang.members.present(part) + added.of(part)))
        };
        let available: Vec<_> = kinds.iter().map(Vec::len).collect();
        let sizes = if tree.has_optional_parts() {
            tree.missing(forming.part, &|part| gang.members.present(part)).max(1)..=available.iter().sum()
        } else {
            chosen.len()..=chosen.len()
        };
        let mut found = vec![tried];
        for counts in sizes.flat_map(|size| mixes(&available, size)).take(MOST_MIXES) {
            // More members than an earlier mix fit only where that one would have.
            let includes =
                |earlier: &Vec<usize>| earlier.iter().zip(&counts).all(|(fewer, more)| fewer <= more);
            if found.len() <= most && !found.iter().any(includes) && makes_minimum(&counts) {
                found.push(counts);
            }
        }
        let members = |counts: Vec<usize>| {
            kinds.iter().zip(counts).flat_map(|(kind, count)| &kind[..count]).copied().collect()
        };
        smallest.into_iter().chain(found.into_iter().skip(1).map(members)).collect()
    }

    /// The minimum that is made of the optional parts which lack the fewest members.
    fn smallest_minimum(&self, forming: GangPart, candidates: &[PodId]) -> Option<Vec<PodId>> {
        let (gang, tree) = (&self.gangs[forming.gang], self.gangs[forming.gang].parts());
        let part_of = |id: &PodId| gang.members.declared_part_of(&self.pods.pending[*id].pod().uid);
        let (mut candidates, mut lacks) =
            (tree.has_optional_parts().then(|| candidates.to_vec())?, foldhash::HashMap::default());
        candidates.sort_by_cached_key(|id| {
            let missing = |part| {
                *lacks.entry(part).or_insert_with(|| tree.missing(part, &|part| gang.members.present(part)))
            };
            tree.lineage(part_of(id)).map(missing).sum::<usize>()
        });
        let parts = Candidates::new(tree, candidates.iter().map(part_of).collect());
        let positions = Choice::make(&gang.members, &parts, forming.part)?;
        Some(positions.into_iter().map(|position| candidates[position]).collect::<Vec<_>>())
            .filter(|members| !members.is_empty())
    }

    /// The members of a part that the next attempt may place.
    fn ready_members(&self, forming: GangPart) -> Vec<PodId> {
        let mut ready = self.pending_members_of(forming, MemberState::READY);
        ready.retain(|id| self.pods.pending[*id].entry.account.is_some());
        ready
    }

    /// Those that hold room come first, then the more important, the smaller, and the lower ranks.
    pub(crate) fn sort_by_preference(&self, members: &mut [PodId]) {
        members.sort_by_cached_key(|id| {
            let (pending, pod) = (&self.pods.pending[*id], self.pods.pending[*id].pod());
            (
                pending.hold.is_none(),
                Reverse(pod.shape.priority),
                self.dominant_share_of(*id),
                pending.submission.gang.as_ref().and_then(|membership| membership.rank.clone()),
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
