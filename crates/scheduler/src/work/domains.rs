//! The domains of the network in which a gang may be placed.

use std::collections::BTreeMap;

use bayplan_framework::model::{Labels, Name, Shape};
use bayplan_framework::snapshot::{Block, LANES, Mask, NodeSet, NodeView, Snapshot, exact_float};
use bayplan_resources::Amount;

use super::vigil::copies;
use super::{Retry, Work};
use crate::gangs::State;
use crate::{Scheduler, Topology};

/// So many domains of one level are tried before the next level is.
const TRIES_PER_LEVEL: usize = 8;

/// Where work may go; `None` is anywhere in its partition.
pub(crate) type Domain = Option<NodeSet>;

/// Measures a domain in *slots*: how many of the work's largest member it has room for.
struct Gauge {
    lead: Shape,
    feasible: NodeSet,
    /// The slots that the work takes.
    needed: usize,
    /// With those for the members past the minimum, which have to follow the first.
    wanted: usize,
}

impl Scheduler {
    pub(crate) fn topology_of(&self, work: &Work) -> Option<&Topology> {
        self.gangs[work.gang?].topology()
    }

    /// The domains to try in turn: from the narrowest level to the widest, and at each the tightest first. If
    /// no required domain has room, the roomiest is tried all the same, so that the plugins say what it lacks.
    pub(super) fn domains_to_start_in(&mut self, work: &Work, retry: &mut Retry) -> Vec<Domain> {
        let Some(topology) = self.topology_of(work).cloned() else { return vec![None] };
        let gauge = self.gauge(work);
        let (mut domains, mut cramped) = (Vec::new(), Vec::new());
        for keys in self.levels(&topology) {
            let mut level = self.ranked_domains(work, &keys, &gauge, retry);
            let count = |least| level.iter().filter(|(slots, _)| *slots >= least).count();
            let (roomy, fitting) = (count(gauge.wanted), count(gauge.needed));
            if topology.required.as_ref() == keys.last() {
                level.truncate(fitting.max(1));
                level.extend(level.is_empty().then(<_>::default));
            } else {
                cramped.extend(level.drain(roomy..).take(fitting - roomy).take(1));
                thin_out(&mut level);
            }
            domains.extend(level.into_iter().map(|(_, nodes)| Some(nodes)));
        }
        if topology.required.is_none() {
            // A domain that holds the minimum alone is still better than none.
            domains.extend(cramped.into_iter().map(|(_, nodes)| Some(nodes)).chain([None]));
        }
        domains
    }

    /// For members that are drawn to one another by `key`, the first placed picks the domain for all. These are
    /// the domains that would have room for them.
    pub(super) fn domains_to_gather_in(&mut self, work: &Work, key: &Name, retry: &mut Retry) -> Vec<Domain> {
        let required = self.topology_of(work).and_then(|topology| topology.required.as_ref());
        let keys: Vec<_> = required
            .into_iter()
            .flat_map(|required| self.qualified(required))
            .chain([key])
            .cloned()
            .collect();
        let gauge = self.gauge(work);
        let mut level = self.ranked_domains(work, &keys, &gauge, retry);
        level.retain(|(slots, _)| *slots >= gauge.needed);
        thin_out(&mut level);
        level.into_iter().map(|(_, nodes)| Some(nodes)).collect()
    }

    fn gauge(&mut self, work: &Work) -> Gauge {
        let lead = self.pending[work.members[0]].pod().shape.clone();
        let cycle = self.start_cycle(work.members[0]).ok();
        let feasible = cycle.and_then(|mut own| self.engine.feasible_ids(&mut own, &mut self.snapshot).ok());
        // Members that are drawn to one another fit nowhere until the first is placed.
        let feasible = feasible.unwrap_or_else(|| self.snapshot.pool(work.pool).clone());
        let needed = work.members.iter().take_while(|id| self.pending[**id].pod().shape == lead).count();
        let ready = work.gang.map_or(0, |gang| self.gangs[gang].roster.count(None, State::READY));
        let spare = if self.anchor(work).is_some() { 0 } else { ready.saturating_sub(work.members.len()) };
        Gauge { lead, feasible, needed, wanted: needed + spare }
    }

    /// The domains of one level with their slots: the tightest that have all that is wanted, and then the roomiest.
    fn ranked_domains(
        &self,
        work: &Work,
        keys: &[Name],
        gauge: &Gauge,
        retry: &mut Retry,
    ) -> Vec<(usize, NodeSet)> {
        let slots = |nodes: &NodeSet| {
            let open = nodes.blocks().map(|(block, mask)| (block, mask & gauge.feasible.mask(block)));
            open.map(|(block, mask)| copies_in(&self.snapshot, block, mask, gauge.lead.requests.actual()))
                .sum::<usize>()
        };
        let mut level: Vec<_> =
            self.domains(work, keys, retry).into_iter().map(|own| (slots(&own), own)).collect();
        level.sort_by_key(|(slots, _)| (*slots < gauge.wanted, slots.abs_diff(gauge.wanted)));
        level
    }

    /// The domains in which room may be made or awaited: those of the required level that are large enough.
    pub(crate) fn domains_to_clear(&self, work: &Work, retry: &mut Retry) -> Vec<Domain> {
        let Some(key) = self.topology_of(work).and_then(|topology| topology.required.as_ref()) else {
            return vec![None];
        };
        self.large_domains(work, &self.qualified(key).cloned().collect::<Vec<_>>(), retry)
    }

    /// The [levels](Self::levels) below the required one, if the work prefers any.
    pub(crate) fn preferred_levels(&self, work: &Work) -> Vec<Vec<Name>> {
        let Some(topology) = self.topology_of(work).filter(|own| !own.preferred.is_empty()) else {
            return Vec::new();
        };
        let mut levels = self.levels(topology);
        levels.retain(|keys| keys.last() != topology.required.as_ref());
        levels
    }

    /// The domains of one level that would hold the work if they were empty.
    pub(crate) fn large_domains(&self, work: &Work, keys: &[Name], retry: &mut Retry) -> Vec<Domain> {
        let size: Amount =
            work.members.iter().map(|id| &**self.pending[*id].pod().shape.requests.actual()).sum();
        let capacity = |nodes: &NodeSet| {
            self.snapshot.nodes_in(nodes).map(|node| &node.facts().allocatable).sum::<Amount>()
        };
        self.domains(work, keys, retry)
            .into_iter()
            .filter(|nodes| size.fits_in(&capacity(nodes)))
            .map(Some)
            .collect()
    }

    /// The keys that make up each level, the narrowest level first. A level's last key is its own, and those
    /// before it are wider.
    fn levels(&self, topology: &Topology) -> Vec<Vec<Name>> {
        let known = &self.settings.gangs.topology_levels;
        let depth = |key: &Name| known.iter().position(|own| own == key);
        let (widest, narrowest) = match (&topology.required, topology.preferred.last()) {
            (required, Some(preferred)) => {
                (required.as_ref().and_then(depth).map_or(0, |own| own + 1), depth(preferred).unwrap_or(0))
            }
            (required, None) => {
                (required.as_ref().and_then(depth).map_or(known.len(), |own| own + 1), known.len())
            }
        };
        let between = known.get(widest..narrowest).unwrap_or_default().iter().rev();
        let inner =
            topology.preferred.iter().chain(between).filter(|key| Some(*key) != topology.required.as_ref());
        let required: Vec<_> =
            topology.required.iter().flat_map(|key| self.qualified(key)).cloned().collect();
        let keys = |key| required.iter().chain(self.qualified(key)).cloned().collect();
        inner.map(keys).chain(topology.required.as_ref().map(|_| required.clone())).collect()
    }

    /// The keys of the levels above `key`, and then `key`. Racks in different blocks may have one name.
    fn qualified<'a>(&'a self, key: &'a Name) -> impl Iterator<Item = &'a Name> {
        let known = &self.settings.gangs.topology_levels;
        known[..known.iter().position(|level| level == key).unwrap_or(0)].iter().chain([key])
    }

    /// The sets of nodes that agree on `keys`, and have the first and the last of them. If the gang has members
    /// on nodes, only theirs.
    fn domains(&self, work: &Work, keys: &[Name], retry: &mut Retry) -> Vec<NodeSet> {
        let (index, mut nodes) = (self.snapshot.labels(), self.snapshot.pool(work.pool).clone());
        let required = self.topology_of(work).and_then(|topology| topology.required.as_ref());
        required.into_iter().chain(keys.last()).for_each(|key| nodes.intersect_with(index.with_key(key)));
        if let Some(anchor) = self.anchor(work) {
            let shared = keys.iter().filter_map(|key| Some(index.with_value(key, anchor.get(key)?)));
            shared.for_each(|own| nodes.intersect_with(own));
            if keys.last().is_some_and(|key| anchor.get(key).is_some()) {
                return vec![nodes];
            }
        }
        retry.effort += nodes.len() / 50;
        let mut domains: BTreeMap<Vec<Option<&Name>>, NodeSet> = BTreeMap::new();
        for (block, mut left) in nodes.blocks() {
            // The nodes of a block are in few domains, so the index finds the others that are like the first.
            while let Some(node) = left.lanes().next().and_then(|lane| self.snapshot.node(block.node(lane))) {
                let values: Vec<_> = keys.iter().map(|key| node.facts().labels.get(key)).collect();
                let alike = keys.iter().zip(&values).fold(left, |alike, (key, value)| {
                    alike
                        & value.map_or_else(
                            || !index.with_key(key).mask(block),
                            |own| index.with_value(key, own).mask(block),
                        )
                });
                domains.entry(values).or_default().insert_lanes(block, alike);
                left &= !alike;
            }
        }
        domains.into_values().collect()
    }

    /// The labels of a node that the rest of the gang is on.
    fn anchor(&self, work: &Work) -> Option<&Labels> {
        let nodes = self.gangs[work.gang?].roster.uids(State::SEATED).filter_map(|uid| self.resident(uid));
        nodes.filter_map(|own| self.snapshot.node_named(own.node)).map(|node| &node.facts().labels).next()
    }
}

/// Keeps the first domains and the last. Slots leave the smaller members out, so all the tightest may be too tight.
fn thin_out<T>(level: &mut Vec<T>) {
    if level.len() > TRIES_PER_LEVEL {
        level.drain(TRIES_PER_LEVEL - 1..level.len() - 1);
    }
}

/// How many pods of this size fit in what is free on a node.
pub(super) fn copies_on(node: NodeView<'_>, size: &Amount) -> usize {
    let free = |name| node.allocatable.get(name).saturating_sub(node.requested().get(name));
    // It has passed the filters, which may not look at every resource.
    copies(size, free).max(1)
}

/// The sum of [`copies_on`] over some nodes of a block, from the columns, which an attempt must have brought up to date.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the floats are exact, and at least one"
)]
fn copies_in(snapshot: &Snapshot, block: Block, mask: Mask, size: &Amount) -> usize {
    let (mut copies, mut inexact, lanes) = ([f64::from(u32::MAX); LANES], Mask::NONE, mask.span());
    for (name, units) in size.iter() {
        let (nodes, units) =
            (snapshot.column(name).block(block), exact_float(units).unwrap_or(f64::INFINITY));
        inexact |= nodes.oversized & mask;
        let free = nodes.allocatable[lanes.clone()].iter().zip(&nodes.requested[lanes.clone()]);
        for (copies, (offered, used)) in copies[lanes.clone()].iter_mut().zip(free) {
            *copies = copies.min((offered - used) / units);
        }
    }
    let singly =
        inexact.lanes().filter_map(|lane| snapshot.node(block.node(lane))).map(|node| copies_on(node, size));
    (mask & !inexact).lanes().map(|lane| copies[lane].max(1.0) as u32 as usize).chain(singly).sum()
}
