//! Some work's members, grouped by the parts of their gang that keep to domains.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bayplan_framework::model::{Shape, Uid};
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::levels::{domain_around, domains_at, levels_like};
use crate::api::{Rank, Topology};
use crate::decide::decision::Findings;
use crate::state::{Domain, GangId, MemberState, PartId, PodId, State, Work, depends_on_other_pods};

/// Which parts make a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::decide) enum Wishes {
    Required,
    RequiredOrPreferred,
}

/// The members of some work that are in one part. The root has all of them.
pub(in crate::decide) struct Group {
    topology: Topology,
    /// A node on which the part has a member already.
    anchor: Option<NodeId>,
    /// The groups within it: those with an anchor, then the larger, then by rank.
    groups: Vec<Self>,
    /// The members that are in none of those: the largest first, and then by rank.
    members: Vec<PodId>,
    /// Those and the members of the groups, the largest first.
    all: Vec<PodId>,
    /// How many more members of the part will have to go to the domain that it picks now.
    spare: usize,
    /// The same for the parts that have picked theirs, each with a node of that domain.
    others_to_come: Rc<[(NodeId, usize)]>,
}

/// Like members, or like groups, in the order of their ranks.
#[derive(Clone, Copy)]
pub(super) enum Run<'a> {
    Members(&'a [PodId]),
    Groups(&'a [Group]),
}

impl Group {
    pub(in crate::decide) fn of(state: &State, work: &Work, wishes: Wishes) -> Self {
        let Some(id) = work.gang else {
            let (members, topology) = (work.members.to_vec(), Topology::default());
            return Self {
                topology,
                anchor: None,
                groups: Vec::new(),
                all: members.clone(),
                members,
                spare: 0,
                others_to_come: Rc::default(),
            };
        };
        let mut builder = Builder {
            state,
            work,
            gang: id,
            within: BTreeMap::new(),
            members: BTreeMap::new(),
            runs: HashMap::default(),
            others_to_come: others_to_come(state, id),
        };
        builder.sort_into_parts(wishes);
        let mut root = builder.build(PartId::ROOT);
        if let Some(added) = state.gangs()[id].added_topology() {
            let (topology, all) = (std::mem::replace(&mut root.topology, added.clone()), root.all.clone());
            root = Self {
                topology,
                anchor: root.anchor,
                members: Vec::new(),
                all,
                spare: 0,
                others_to_come: Rc::default(),
                groups: vec![root],
            };
        }
        if wishes == Wishes::RequiredOrPreferred
            && root.topology.is_empty()
            && root.gains_from_being_close(state, work)
        {
            let wish = root
                .groups
                .first()
                .and_then(|group| group.topology.required.as_ref().or(group.topology.preferred.first()));
            root.topology.preferred.extend(levels_like(state, wish).pop());
        }
        root
    }

    pub(in crate::decide) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(super) fn anchor(&self) -> Option<NodeId> {
        self.anchor
    }

    pub(in crate::decide) fn groups(&self) -> &[Self] {
        &self.groups
    }

    /// Those that are in no group within it.
    pub(in crate::decide) fn own_members(&self) -> &[PodId] {
        &self.members
    }

    pub(in crate::decide) fn all_members(&self) -> &[PodId] {
        &self.all
    }

    /// The member by which its room is measured.
    pub(in crate::decide) fn lead(&self) -> PodId {
        self.groups.first().map_or_else(|| self.members[0], Self::lead)
    }

    /// Whether members will come later, its own or those of other parts, that need room in the domain that it picks.
    pub(super) fn has_spares(&self) -> bool {
        self.spare > 0 || !self.others_to_come.is_empty()
    }

    /// How many members of other parts will have to go to these nodes.
    pub(super) fn others_to_come_in(&self, nodes: &NodeSet) -> usize {
        self.others_to_come.iter().filter(|(node, _)| nodes.contains(*node)).map(|(_, count)| count).sum()
    }

    /// How many like those of its first run it would like a domain to have room for.
    pub(super) fn wanted(&self, state: &State) -> usize {
        let run = self.first_run(state);
        run.len() + self.spare / run.members_in_each()
    }

    pub(in crate::decide) fn like_groups<'a>(&'a self, state: &State) -> impl Iterator<Item = &'a [Self]> {
        self.groups.chunk_by(|a, b| a.is_like(b, state))
    }

    /// The runs of its groups, and then those of its own members.
    pub(super) fn runs<'a>(&'a self, state: &State) -> Vec<Run<'a>> {
        let members = self.members.chunk_by(|a, b| shape_of(state, *a) == shape_of(state, *b));
        self.like_groups(state).map(Run::Groups).chain(members.map(Run::Members)).collect()
    }

    pub(super) fn first_run(&self, state: &State) -> Run<'_> {
        let mut members = self.members.chunk_by(|a, b| shape_of(state, *a) == shape_of(state, *b));
        self.like_groups(state)
            .next()
            .map_or_else(|| Run::Members(members.next().unwrap_or_default()), Run::Groups)
    }

    /// The domains of its required level, among `nodes`, that would hold it if they were empty.
    pub(in crate::decide) fn large_domains(
        &self,
        state: &State,
        nodes: &NodeSet,
        findings: &mut Findings,
    ) -> Vec<Domain> {
        let Some(level) = &self.topology.required else { return vec![None] };
        self.large_among(state, domains_at(state, nodes, level, self.anchor, findings))
    }

    pub(super) fn large_among(&self, state: &State, domains: Vec<NodeSet>) -> Vec<Domain> {
        let size: Amount = self.all.iter().map(|id| &**shape_of(state, *id).requests.actual()).sum();
        let capacity = |nodes: &NodeSet| {
            state.snapshot().nodes_in(nodes).map(|node| &node.facts().allocatable).sum::<Amount>()
        };
        domains.into_iter().filter(|nodes| size.fits_in(&capacity(nodes))).map(Some).collect()
    }

    /// Whether members on these nodes would be within every required domain.
    pub(super) fn allows(&self, state: &State, node_of: &HashMap<PodId, NodeId>) -> bool {
        let is_in_one_domain = self.topology.required.as_ref().is_none_or(|level| {
            let mut first = self.anchor.into_iter().chain([node_of[&self.all[0]]]);
            let domain = first.find_map(|node| domain_around(state, node, level));
            domain.is_some_and(|domain| self.all.iter().all(|id| domain.contains(node_of[id])))
        });
        is_in_one_domain && self.groups.iter().all(|group| group.allows(state, node_of))
    }

    /// Whether either could take the other's place.
    pub(super) fn is_like(&self, other: &Self, state: &State) -> bool {
        let shapes = |id: &PodId| shape_of(state, *id);
        (self.anchor, other.anchor) == (None, None)
            && (&self.topology, self.groups.len(), self.spare)
                == (&other.topology, other.groups.len(), other.spare)
            && self.members.iter().map(shapes).eq(other.members.iter().map(shapes))
            && self.groups.iter().zip(&other.groups).all(|(a, b)| a.is_like(b, state))
    }

    /// Whether a gang that asks for no domain of its own is better off in few: its parts ask for some, or it has ranks and
    /// no other wish about where they go.
    fn gains_from_being_close(&self, state: &State, work: &Work) -> bool {
        let has_no_wish = |shape: &Shape| {
            !depends_on_other_pods(shape)
                && shape.node_affinity.preferred.is_empty()
                && shape.pod_affinity.preferred.is_empty()
                && shape.pod_anti_affinity.preferred.is_empty()
        };
        let is_ranked = |id: &PodId| rank_of(state, *id).is_some() && has_no_wish(shape_of(state, *id));
        !self.groups.is_empty() || (work.is_minimum && is_ranked(&self.members[0]))
    }
}

impl<'a> Run<'a> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Members(members) => members.len(),
            Self::Groups(groups) => groups.len(),
        }
    }

    pub(super) fn members_in_each(self) -> usize {
        if let Self::Groups([group, ..]) = self { group.all.len() } else { 1 }
    }

    pub(super) fn lead(self) -> PodId {
        match self {
            Self::Members(members) => members[0],
            Self::Groups(groups) => groups[0].lead(),
        }
    }

    pub(super) fn split_at(self, count: usize) -> (Run<'a>, Run<'a>) {
        match self {
            Self::Members(members) => (Self::Members(&members[..count]), Self::Members(&members[count..])),
            Self::Groups(groups) => (Self::Groups(&groups[..count]), Self::Groups(&groups[count..])),
        }
    }
}

struct Builder<'a> {
    state: &'a State,
    work: &'a Work,
    gang: GangId,
    /// The parts that make groups, by the nearest such part above them.
    within: BTreeMap<PartId, BTreeSet<PartId>>,
    members: BTreeMap<PartId, Vec<PodId>>,
    /// The position of each member's shape among those of the work, which has the largest first.
    runs: HashMap<PodId, usize>,
    others_to_come: Rc<[(NodeId, usize)]>,
}

impl Builder<'_> {
    fn sort_into_parts(&mut self, wishes: Wishes) {
        let (state, gang) = (self.state, &self.state.gangs()[self.gang]);
        let makes_group = |part: &PartId| {
            let counts =
                |topology: &Topology| wishes == Wishes::RequiredOrPreferred || topology.required.is_some();
            *part == PartId::ROOT || gang.topology(*part).is_some_and(counts)
        };
        let runs = self.work.members.chunk_by(|a, b| shape_of(state, *a) == shape_of(state, *b));
        for (id, run) in runs.enumerate().flat_map(|(run, members)| members.iter().map(move |id| (*id, run)))
        {
            self.runs.insert(id, run);
            let own = if gang.parts().has_topologies() {
                gang.members.part_of(&state.pending()[id].pod().uid)
            } else {
                PartId::ROOT
            };
            let mut lineage = gang.parts().lineage(own).filter(makes_group);
            let mut part = lineage.next().unwrap_or_default();
            self.members.entry(part).or_default().push(id);
            for above in lineage {
                self.within.entry(above).or_default().insert(std::mem::replace(&mut part, above));
            }
        }
    }

    fn build(&mut self, part: PartId) -> Group {
        let (state, gang) = (self.state, &self.state.gangs()[self.gang]);
        let mut groups: Vec<_> =
            self.within.remove(&part).into_iter().flatten().map(|part| self.build(part)).collect();
        groups.sort_by_cached_key(|group| {
            let lead = group.lead();
            (
                group.anchor.is_none(),
                self.runs[&lead],
                Reverse(group.all.len()),
                rank_of(state, lead),
                &state.pending()[lead].pod().name,
            )
        });
        let mut members = self.members.remove(&part).unwrap_or_default();
        members.sort_by_cached_key(|id| (self.runs[id], rank_of(state, *id)));
        let mut all: Vec<_> = groups.iter().flat_map(|group| &group.all).chain(&members).copied().collect();
        all.sort_by_cached_key(|id| self.runs[id]);
        let anchor = self.anchor(part, all[0]);
        let waiting = match anchor {
            Some(_) => 0,
            // A gang that has all the members of its minimum may well end in a short segment.
            None if self.work.is_minimum => gang.parts()[part].count(MemberState::READY),
            None => gang.parts()[part].members_to_come(),
        };
        let topology = gang.topology(part).cloned().unwrap_or_default();
        let others_to_come = if anchor.is_none() && groups.is_empty() {
            Rc::clone(&self.others_to_come)
        } else {
            Rc::default()
        };
        Group {
            topology,
            anchor,
            groups,
            members,
            spare: waiting.saturating_sub(all.len()),
            others_to_come,
            all,
        }
    }

    /// A node that the rest of a part is on, with a neighbour of `first` if it can be. Else one that victims are leaving
    /// for another of its members.
    fn anchor(&self, part: PartId, first: PodId) -> Option<NodeId> {
        let (state, work, gang) = (self.state, self.work, &self.state.gangs()[self.gang]);
        let is_in_part = |uid: &Uid| gang.parts().is_within(gang.members.part_of(uid), part);
        let neighbours = rank_of(state, first).into_iter().flat_map(|rank| gang.members.neighbours_of(rank));
        let with_room =
            neighbours.filter(|uid| is_in_part(uid)).chain(gang.parts()[part].uids(MemberState::WITH_ROOM));
        let has_others = !(work.is_minimum && gang.is_forming());
        let planned = has_others.then(|| state.planned_holds_of(self.gang)).into_iter().flatten();
        let planned = planned.filter(|id| state.holds().preemptions.contains(id) && !work.holds.contains(id));
        let spots = planned.flat_map(|id| state.holds().all[&id].spots());
        let held =
            spots.filter(|(id, _)| is_in_part(&state.pending()[*id].pod().uid)).filter_map(|(_, node)| node);
        let nodes = with_room.filter_map(|uid| Some(state.on_node(uid)?.node)).chain(held);
        nodes.filter_map(|node| state.snapshot().node_named(node)).map(NodeView::id).next()
    }
}

/// For each part that has begun in a domain and has members to come: a node that it is on, and how many.
fn others_to_come(state: &State, gang: GangId) -> Rc<[(NodeId, usize)]> {
    let parts = state.gangs()[gang].parts().innermost_in_domains().filter(|part| part.members_to_come() > 0);
    let begun = parts.filter_map(|part| {
        let node = part
            .uids(MemberState::WITH_ROOM)
            .find_map(|uid| state.snapshot().node_named(state.on_node(uid)?.node))?;
        Some((node.id(), part.members_to_come()))
    });
    begun.collect()
}

fn shape_of(state: &State, id: PodId) -> &Shape {
    &state.pending()[id].pod().shape
}

fn rank_of(state: &State, id: PodId) -> Option<&Rank> {
    state.pending()[id].submission.gang.as_ref()?.rank.as_ref()
}
