//! A gang's tree of parts, and the members in each.
//!
//! Named parts exist as soon as they are declared. A part for some label values, and a segment, exists while it has
//! a member.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Index;

use bayplan_framework::model::{Labels, Name, Uid};
use slab::Slab;

use super::members::MemberState;
use crate::api::{DisruptionMode, Membership, Part, Parts, Topology, listed};

/// An index into one gang's [`PartTree`]. It is reused once the part is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartId(usize);

impl PartId {
    /// The whole gang.
    pub(crate) const ROOT: Self = Self(0);
}

/// Tells a part from the others within the same part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PartName {
    Named(Name),
    /// The values of the labels that divide its parent.
    Labels(Vec<Name>),
    Segment {
        series: Name,
        first: u32,
        last: u32,
        topology: Topology,
    },
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "part {name}"),
            Self::Labels(values) => write!(f, "part {}", listed(values)),
            Self::Segment { first, last, .. } => write!(f, "segment of ranks {first} to {last}"),
        }
    }
}

/// One part, with the members that are in it or in a part within it.
#[derive(Debug, Default)]
pub(crate) struct PartInfo {
    /// Its parent, and its name there.
    place: Option<(PartId, PartName)>,
    min_members: usize,
    /// `None` is all of them.
    min_parts: Option<usize>,
    starts_together: bool,
    disruption_mode: DisruptionMode,
    topology: Topology,
    /// Segments have no minimum, so they are kept out of the way of all that counts.
    declared: BTreeMap<PartName, PartId>,
    segments: BTreeMap<PartName, PartId>,
    by_state: [BTreeSet<Uid>; MemberState::COUNT],
}

impl PartInfo {
    pub(crate) fn name(&self) -> Option<&PartName> {
        self.place.as_ref().map(|(_, name)| name)
    }

    pub(crate) fn parent(&self) -> Option<PartId> {
        self.place.as_ref().map(|(parent, _)| *parent)
    }

    pub(super) fn min_members(&self) -> usize {
        self.min_members
    }

    /// How many of its [children](Self::children) have to be whole. `None` is all of them.
    pub(super) fn min_parts(&self) -> Option<usize> {
        self.min_parts
    }

    /// Whether its members have to wait for one another.
    pub(super) fn starts_together(&self) -> bool {
        self.starts_together
    }

    pub(super) fn disruption_mode(&self) -> DisruptionMode {
        self.disruption_mode
    }

    pub(super) fn topology(&self) -> &Topology {
        &self.topology
    }

    /// How many members are yet to get room in it: those that wait or, in a segment, all its other ranks.
    pub(crate) fn members_to_come(&self) -> usize {
        let has_had_room = self.count(MemberState::WITH_ROOM) + self.count(&[MemberState::Succeeded]);
        let ranks = match self.name() {
            Some(PartName::Segment { first, last, .. }) => (last - first) as usize + 1,
            _ => 0,
        };
        ranks.saturating_sub(has_had_room).max(self.count(MemberState::READY))
    }

    /// The parts directly within it, segments apart.
    pub(super) fn children(&self) -> impl Iterator<Item = PartId> {
        self.declared.values().copied()
    }

    pub(crate) fn uids<'a>(&'a self, states: &'a [MemberState]) -> impl Iterator<Item = &'a Uid> {
        states.iter().flat_map(|state| &self.by_state[*state as usize])
    }

    pub(crate) fn count(&self, states: &[MemberState]) -> usize {
        states.iter().map(|state| self.by_state[*state as usize].len()).sum()
    }

    fn child(&self, name: &PartName) -> Option<PartId> {
        self.declared.get(name).or_else(|| self.segments.get(name)).copied()
    }

    fn children_like(&mut self, name: &PartName) -> &mut BTreeMap<PartName, PartId> {
        if matches!(name, PartName::Segment { .. }) { &mut self.segments } else { &mut self.declared }
    }
}

/// The names on the way down to a member's part, each with its declaration unless it is a segment.
pub(super) type Path<'a> = Vec<(PartName, Option<&'a Part>)>;

/// The parts of one gang.
#[derive(Debug)]
pub(crate) struct PartTree {
    parts: Slab<PartInfo>,
    /// How many parts below the root have a topology.
    with_topology: usize,
    has_optional_parts: bool,
}

impl PartTree {
    pub(super) fn new(root: &Part) -> Self {
        let mut tree = Self { parts: Slab::new(), with_topology: 0, has_optional_parts: false };
        tree.add(None, root);
        tree
    }

    /// Whether a part below the root has a topology.
    pub(crate) fn has_topologies(&self) -> bool {
        self.with_topology > 0
    }

    /// Whether some part may start later than its parent.
    pub(crate) fn has_optional_parts(&self) -> bool {
        self.has_optional_parts
    }

    /// The parts that require a domain, and have no such part within them.
    pub(crate) fn innermost_in_domains(&self) -> impl Iterator<Item = &PartInfo> {
        let parts = self.parts.iter().map(|(_, part)| part).filter(|part| part.place.is_some());
        parts.filter(|part| {
            part.topology.required.is_some() && part.declared.is_empty() && part.segments.is_empty()
        })
    }

    pub(crate) fn contains(&self, id: PartId) -> bool {
        self.parts.contains(id.0)
    }

    /// The part and those above it, from the bottom.
    pub(crate) fn lineage(&self, id: PartId) -> impl Iterator<Item = PartId> {
        std::iter::successors(Some(id), |id| self[*id].parent())
    }

    pub(crate) fn is_within(&self, id: PartId, other: PartId) -> bool {
        self.lineage(id).any(|id| id == other)
    }

    /// The part itself or, for a segment, the declared part that it is in.
    pub(crate) fn declared_part(&self, id: PartId) -> PartId {
        let is_declared = |id: &PartId| !matches!(self[*id].name(), Some(PartName::Segment { .. }));
        self.lineage(id).find(is_declared).unwrap_or_default()
    }

    /// The part at the end of these names.
    pub(crate) fn nested(&self, names: impl IntoIterator<Item = Name>) -> Option<PartId> {
        names.into_iter().try_fold(PartId::ROOT, |id, name| self[id].child(&PartName::Named(name)))
    }

    /// The last part of a path that exists.
    pub(super) fn find(&self, path: &Path<'_>) -> PartId {
        let down = |id: PartId, (name, _): &(PartName, _)| self[id].child(name).ok_or(id);
        path.iter().try_fold(PartId::ROOT, down).unwrap_or_else(|last| last)
    }

    /// The part at the end of a path, which is made if it is new.
    pub(super) fn open(&mut self, path: Path<'_>) -> PartId {
        path.into_iter().fold(PartId::ROOT, |parent, (name, declared)| {
            self[parent].child(&name).unwrap_or_else(|| {
                let mut segment = Part::default();
                if let PartName::Segment { topology, .. } = &name {
                    segment.topology.clone_from(topology);
                }
                self.add(Some((parent, name)), declared.unwrap_or(&segment))
            })
        })
    }

    /// Adds a member to a part and to those above it, or takes it out of them.
    pub(super) fn tally(&mut self, id: PartId, uid: &Uid, state: MemberState, is_added: bool) {
        let mut next = Some(id);
        while let Some(id) = next {
            let part = &mut self.parts[id.0];
            let uids = &mut part.by_state[state as usize];
            _ = if is_added { uids.insert(uid.clone()) } else { uids.remove(uid) };
            next = part.parent();
        }
    }

    /// Removes the parts from this one up that existed only for members that are gone.
    pub(super) fn prune(&mut self, id: PartId) {
        let is_unused = |id: &PartId| {
            self[*id].by_state.iter().all(BTreeSet::is_empty)
                && !matches!(self[*id].name(), None | Some(PartName::Named(_)))
        };
        if let Some(top) = self.lineage(id).filter(is_unused).last()
            && let Some((parent, name)) = self[top].place.clone()
        {
            self.parts[parent.0].children_like(&name).remove(&name);
            self.remove(top);
        }
    }

    fn add(&mut self, place: Option<(PartId, PartName)>, part: &Part) -> PartId {
        let min_parts = match &part.parts {
            Parts::Named(_) => part.min_parts,
            Parts::ByLabels { .. } => part.min_parts.or(Some(0)),
        };
        self.has_optional_parts |= min_parts.is_some();
        self.with_topology += usize::from(place.is_some() && !part.topology.is_empty());
        let id = PartId(self.parts.insert(PartInfo {
            place: place.clone(),
            min_members: part.min_members as usize,
            min_parts: min_parts.map(|count| count as usize),
            starts_together: part.min_members > 1 || part.least_members_of_parts() > 0,
            disruption_mode: part.disruption_mode,
            topology: part.topology.clone(),
            ..PartInfo::default()
        }));
        if let Some((parent, name)) = place {
            self.parts[parent.0].children_like(&name).insert(name, id);
        }
        for (name, child) in part.named_parts() {
            self.add(Some((id, PartName::Named(name.clone()))), child);
        }
        id
    }

    fn remove(&mut self, id: PartId) {
        let part = self.parts.remove(id.0);
        self.with_topology -= usize::from(!part.topology.is_empty());
        part.declared.into_values().chain(part.segments.into_values()).for_each(|child| self.remove(child));
    }
}

impl Index<PartId> for PartTree {
    type Output = PartInfo;

    fn index(&self, id: PartId) -> &PartInfo {
        &self.parts[id.0]
    }
}

/// Where a member with this role and these labels belongs.
pub(super) fn path_of<'a>(root: &'a Part, membership: &Membership, role: &Name, labels: &Labels) -> Path<'a> {
    let mut path = Path::new();
    let mut part = root;
    while let Some((name, child)) = step_down(part, role, labels) {
        path.push((name, Some(child)));
        part = child;
    }
    if let Some(rank) = &membership.rank {
        path.extend(membership.segments.iter().map(|segment| {
            let first = rank.index - rank.index % segment.size;
            let (series, topology) = (rank.series.clone(), segment.topology.clone());
            let last = first.saturating_add(segment.size.get() - 1);
            (PartName::Segment { series, first, last, topology }, None)
        }));
    }
    path
}

fn step_down<'a>(part: &'a Part, role: &Name, labels: &Labels) -> Option<(PartName, &'a Part)> {
    match &part.parts {
        Parts::Named(parts) => {
            let of_role = parts.get_key_value(role).filter(|(_, part)| part.selector.is_none());
            let (name, child) =
                of_role.or_else(|| parts.iter().find(|(name, part)| takes(name, part, role, labels)))?;
            Some((PartName::Named(name.clone()), child))
        }
        Parts::ByLabels { keys, each } => {
            let values = keys.iter().map(|key| labels.get(key).cloned()).collect::<Option<_>>()?;
            Some((PartName::Labels(values), each))
        }
    }
}

fn takes(name: &Name, part: &Part, role: &Name, labels: &Labels) -> bool {
    match &part.selector {
        Some(selector) => selector.matches(labels),
        None => name == role || part.named_parts().any(|(name, child)| takes(name, child, role, labels)),
    }
}
