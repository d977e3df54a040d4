//! A layout gives each part of some work one of its required domains. Small work can try them all.

use bayplan_framework::snapshot::{NodeId, NodeSet, PartitionId};
use foldhash::HashMap;

use super::groups::Group;
use crate::decide::decision::Findings;
use crate::state::{Domain, PodId, State};

/// The nodes that each member may go to.
#[derive(Clone, Debug, Default)]
pub(in crate::decide) struct Layout {
    /// For the members that are in no part.
    whole: Domain,
    parts: Vec<Domain>,
    part_of: HashMap<PodId, usize>,
}

impl Layout {
    /// One domain for all.
    pub(in crate::decide) fn within(whole: Domain) -> Self {
        Self { whole, ..Self::default() }
    }

    pub(in crate::decide) fn whole(&self) -> &Domain {
        &self.whole
    }

    pub(in crate::decide) fn of(&self, member: PodId) -> &Domain {
        self.part_of.get(&member).and_then(|part| self.parts.get(*part)).unwrap_or(&self.whole)
    }

    pub(in crate::decide) fn has_parts(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Keeps some members to a domain of their own.
    pub(in crate::decide) fn add_part(&mut self, members: &[PodId], domain: Domain) {
        self.part_of.extend(members.iter().map(|id| (*id, self.parts.len())));
        self.parts.push(domain);
    }

    /// Whether a member has been kept to a domain that has this node.
    pub(in crate::decide) fn names(&self, node: NodeId) -> bool {
        self.parts.iter().chain([&self.whole]).flatten().any(|domain| domain.contains(node))
    }

    /// Puts the members with the fewest nodes first, and those of one part together.
    pub(in crate::decide) fn sort(&self, members: &mut [PodId]) {
        let sizes: Vec<_> =
            self.parts.iter().map(|domain| domain.as_ref().map_or(usize::MAX, NodeSet::len)).collect();
        members.sort_by_key(|id| {
            self.part_of.get(id).map_or((usize::MAX, usize::MAX), |part| (sizes[*part], *part))
        });
    }
}

/// Goes through the layouts depth first, giving one more group its domain at each step.
pub(in crate::decide) struct LayoutWalk<'a> {
    /// Each group with the position of its parent, which comes before it.
    groups: Vec<(&'a Group, Option<usize>)>,
    partition_id: PartitionId,
    /// For each group that has a domain, those that are yet to be tried.
    untried: Vec<Vec<Domain>>,
    layout: Layout,
}

impl<'a> LayoutWalk<'a> {
    /// Every group within `root` has to have a required level.
    pub(in crate::decide) fn new(root: &'a Group, partition_id: PartitionId, whole: Domain) -> Self {
        let (mut groups, mut layout) = (Vec::new(), Layout::within(whole));
        let mut unseen: Vec<_> = root.groups().iter().rev().map(|group| (group, None)).collect();
        while let Some((group, parent)) = unseen.pop() {
            layout.part_of.extend(group.own_members().iter().map(|id| (*id, groups.len())));
            unseen.extend(group.groups().iter().rev().map(|child| (child, Some(groups.len()))));
            groups.push((group, parent));
        }
        Self { groups, partition_id, untried: Vec::new(), layout }
    }

    /// Members whose groups have no domain yet may go anywhere in it.
    pub(in crate::decide) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(in crate::decide) fn is_complete(&self) -> bool {
        self.layout.parts.len() == self.groups.len()
    }

    /// Gives the next group a domain if `goes_deeper`, and else tries another for the last. Returns whether there was one.
    pub(in crate::decide) fn advance(
        &mut self,
        state: &State,
        goes_deeper: bool,
        findings: &mut Findings,
    ) -> bool {
        if goes_deeper && !self.is_complete() {
            let options = self.options_for_next(state, findings);
            self.untried.push(options);
        }
        while let Some(last) = self.untried.len().checked_sub(1) {
            self.layout.parts.truncate(last);
            if let Some(domain) = self.untried[last].pop() {
                self.layout.parts.push(domain);
                return true;
            }
            self.untried.pop();
        }
        false
    }

    /// The last is tried first.
    fn options_for_next(&self, state: &State, findings: &mut Findings) -> Vec<Domain> {
        let position = self.untried.len();
        let (group, parent) = self.groups[position];
        // Two like groups that only swap domains make no new layout.
        if let Some(previous) = position.checked_sub(1)
            && self.groups[previous].1 == parent
            && self.groups[previous].0.is_like(group, state)
        {
            return self.untried[previous].iter().chain([&self.layout.parts[previous]]).cloned().collect();
        }
        let within = parent.map_or(&self.layout.whole, |parent| &self.layout.parts[parent]);
        let nodes = within.as_ref().unwrap_or(state.snapshot().partition_nodes(self.partition_id));
        let mut options = group.large_domains(state, nodes, findings);
        options.reverse();
        options
    }
}
