//! What a queue wants of one resource, and on which node classes.

use crate::state::node_classes::ClassSet;

/// The demand of a queue and of all below it.
#[derive(Clone, Debug, Default)]
pub(super) struct Demand {
    /// Units that may be on any of some classes. Each set is listed once, the smallest first.
    groups: Vec<(ClassSet, u128)>,
    /// The units in use on cordoned and unready nodes, which are their own capacity.
    on_closed_nodes: u128,
    /// The demand of the queues below that want more than their `max`, each with that `max`.
    limited: Vec<(Self, u128)>,
}

impl Demand {
    pub(super) fn groups(&self) -> &[(ClassSet, u128)] {
        &self.groups
    }

    pub(super) fn on_closed_nodes(&self) -> u128 {
        self.on_closed_nodes
    }

    pub(super) fn limited(&self) -> &[(Self, u128)] {
        &self.limited
    }

    pub(super) fn total(&self) -> u128 {
        let limited = self.limited.iter().map(|(demand, max)| demand.total().min(*max));
        self.groups
            .iter()
            .map(|(_, units)| *units)
            .chain(limited)
            .fold(self.on_closed_nodes, u128::saturating_add)
    }

    /// Call [`tidy`](Self::tidy) after the last addition.
    pub(super) fn add(&mut self, classes: ClassSet, units: u128) {
        self.groups.extend((units > 0 && !classes.is_empty()).then_some((classes, units)));
    }

    pub(super) fn add_on_closed_nodes(&mut self, units: u128) {
        self.on_closed_nodes += units;
    }

    pub(super) fn add_child(&mut self, child: &Self, max: Option<u128>) {
        if let Some(max) = max.filter(|max| *max < child.total()) {
            self.limited.push((child.clone(), max));
        } else {
            self.groups.extend(&child.groups);
            self.on_closed_nodes += child.on_closed_nodes;
            self.limited.extend(child.limited.iter().cloned());
        }
    }

    /// Adds up the groups that may use the same classes. Narrow groups come first, so that a flow leaves running pods
    /// where they are if it can.
    pub(super) fn tidy(&mut self) {
        self.groups.sort_unstable_by_key(|(classes, _)| (classes.len(), *classes));
        self.groups.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 += if is_same { later.1 } else { 0 };
            is_same
        });
    }

    /// Lets at most `most` units want the classes of a flavor, those that have no other place first. Returns what is
    /// left of `most`.
    pub(super) fn limit_within(&mut self, flavor: ClassSet, mut most: u128) -> u128 {
        let mut groups = std::mem::take(&mut self.groups);
        groups.sort_by_key(|(classes, _)| !classes.is_within(flavor));
        for (classes, units) in groups {
            let allowed = if classes.intersects(flavor) { units.min(most) } else { 0 };
            most -= allowed;
            self.add(classes, allowed);
            self.add(classes.without(flavor), units - allowed);
        }
        self.tidy();
        self.limited.iter_mut().fold(most, |most, (demand, _)| demand.limit_within(flavor, most))
    }
}
