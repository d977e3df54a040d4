//! The domains of the network in which a gang may be placed.

use std::collections::BTreeMap;

use bayplan_framework::model::{Labels, Name, Shape};
use bayplan_framework::snapshot::{Block, LANES, Mask, NodeSet, NodeView, Snapshot, exact_float};
use bayplan_resources::Amount;

use super::decision::{Findings, NODES_PER_EFFORT};
use crate::api::Level;
use crate::queue::copies;
use crate::state::{Domain, MemberState, State, Txn, Work};

/// So many domains of one level are tried before the next level is.
const TRIES_PER_LEVEL: usize = 8;

/// Measures a domain in *slots*: how many of the work's largest member it has room for.
struct SlotMeasure {
    largest: Shape,
    feasible: NodeSet,
    /// The slots that the work takes.
    needed: usize,
    /// The same, plus those for the members beyond the minimum, which have to go to the same domain.
    wanted: usize,
}

/// The domains to try in turn: from the narrowest level to the widest, and at each the tightest first. If
/// no required domain has room, the roomiest is tried all the same, so that the plugins say what it lacks.
pub(super) fn domains_to_start_in(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Vec<Domain> {
    let Some(topology) = topology_of(txn, work) else { return vec![None] };
    // A plan for extra members too has chosen the domain, and evicted there.
    let planned = work
        .gang
        .into_iter()
        .flat_map(|gang| txn.planned_holds_of(gang))
        .filter(|id| txn.holds().preemptions.contains(id));
    let held: Vec<_> = planned
        .flat_map(|id| txn.holds().all[&id].copies())
        .filter_map(|(node, _)| txn.snapshot().node_named(node))
        .map(NodeView::id)
        .collect();
    if held.len() > work.members.len() && anchor(txn, work).is_none() {
        return vec![Some(held.into_iter().collect())];
    }
    let measure = measure(txn, work);
    let (mut domains, mut cramped) = (Vec::new(), Vec::new());
    for keys in levels(txn, &topology) {
        let mut level = ranked_domains(txn, work, &keys, &measure, findings);
        let count = |least| level.iter().filter(|(slots, _)| *slots >= least).count();
        let (roomy, fitting) = (count(measure.wanted), count(measure.needed));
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
pub(super) fn domains_to_gather_in(
    txn: &mut Txn<'_>,
    work: &Work,
    key: &Name,
    findings: &mut Findings,
) -> Vec<Domain> {
    let required = topology_of(txn, work).and_then(|topology| topology.required);
    let keys: Vec<_> =
        required.iter().flat_map(|required| qualified(txn, required)).chain([key]).cloned().collect();
    let measure = measure(txn, work);
    let mut level = ranked_domains(txn, work, &keys, &measure, findings);
    level.retain(|(slots, _)| *slots >= measure.needed);
    thin_out(&mut level);
    level.into_iter().map(|(_, nodes)| Some(nodes)).collect()
}

fn measure(txn: &mut Txn<'_>, work: &Work) -> SlotMeasure {
    let largest = txn.pending()[work.members[0]].pod().shape.clone();
    let cycle = txn.start_cycle(work.members[0]).ok();
    let feasible = cycle.and_then(|mut cycle| txn.feasible_ids(&mut cycle).ok());
    // Members that are drawn to one another fit nowhere until the first is placed.
    let feasible = feasible.unwrap_or_else(|| txn.snapshot().partition_nodes(work.partition_id).clone());
    let needed = work.members.iter().take_while(|id| txn.pending()[**id].pod().shape == largest).count();
    let ready = work.gang.map_or(0, |gang| txn.gangs()[gang].members.count(None, MemberState::READY));
    let spare = if anchor(txn, work).is_some() { 0 } else { ready.saturating_sub(work.members.len()) };
    SlotMeasure { largest, feasible, needed, wanted: needed + spare }
}

/// The domains of one level with their slots: the tightest that have all that is wanted, and then the roomiest.
fn ranked_domains(
    state: &State,
    work: &Work,
    keys: &[Name],
    measure: &SlotMeasure,
    findings: &mut Findings,
) -> Vec<(usize, NodeSet)> {
    let slots = |nodes: &NodeSet| {
        let open = nodes.blocks().map(|(block, mask)| (block, mask & measure.feasible.mask(block)));
        open.map(|(block, mask)| copies_in(state.snapshot(), block, mask, measure.largest.requests.actual()))
            .sum::<usize>()
    };
    let mut level: Vec<_> =
        domains(state, work, keys, findings).into_iter().map(|nodes| (slots(&nodes), nodes)).collect();
    level.sort_by_key(|(slots, _)| (*slots < measure.wanted, slots.abs_diff(measure.wanted)));
    level
}

/// The domains in which room may be made or awaited: those of the required level that are large enough.
pub(crate) fn domains_to_clear(state: &State, work: &Work, findings: &mut Findings) -> Vec<Domain> {
    let Some(key) = topology_of(state, work).and_then(|topology| topology.required) else {
        return vec![None];
    };
    large_domains(state, work, &qualified(state, &key).cloned().collect::<Vec<_>>(), findings)
}

/// The [`levels`] below the required one, if the work prefers any.
pub(super) fn preferred_levels(state: &State, work: &Work) -> Vec<Vec<Name>> {
    let Some(topology) = topology_of(state, work).filter(|topology| !topology.preferred.is_empty()) else {
        return Vec::new();
    };
    let mut levels = levels(state, &topology);
    levels.retain(|keys| keys.last() != topology.required.as_ref());
    levels
}

/// The domains of one level that would hold the work if they were empty.
pub(super) fn large_domains(
    state: &State,
    work: &Work,
    keys: &[Name],
    findings: &mut Findings,
) -> Vec<Domain> {
    let size: Amount =
        work.members.iter().map(|id| &**state.pending()[*id].pod().shape.requests.actual()).sum();
    let capacity = |nodes: &NodeSet| {
        state.snapshot().nodes_in(nodes).map(|node| &node.facts().allocatable).sum::<Amount>()
    };
    domains(state, work, keys, findings)
        .into_iter()
        .filter(|nodes| size.fits_in(&capacity(nodes)))
        .map(Some)
        .collect()
}

/// The keys that make up each level, the narrowest level first. A level's last key is its own, and those
/// before it are wider.
fn levels(state: &State, topology: &Topology) -> Vec<Vec<Name>> {
    let known = &state.settings().gangs.topology_levels;
    let depth = |key: &Name| known.iter().position(|level| level == key);
    let (widest, narrowest) = match (&topology.required, topology.preferred.last()) {
        (required, Some(preferred)) => {
            (required.as_ref().and_then(depth).map_or(0, |depth| depth + 1), depth(preferred).unwrap_or(0))
        }
        (required, None) => {
            (required.as_ref().and_then(depth).map_or(known.len(), |depth| depth + 1), known.len())
        }
    };
    let between = known.get(widest..narrowest).unwrap_or_default().iter().rev();
    let inner =
        topology.preferred.iter().chain(between).filter(|key| Some(*key) != topology.required.as_ref());
    let required: Vec<_> = topology.required.iter().flat_map(|key| qualified(state, key)).cloned().collect();
    let keys = |key| required.iter().chain(qualified(state, key)).cloned().collect();
    inner.map(keys).chain(topology.required.as_ref().map(|_| required.clone())).collect()
}

/// The keys of the levels above `key`, and then `key`. Racks in different blocks may have one name.
fn qualified<'a>(state: &'a State, key: &'a Name) -> impl Iterator<Item = &'a Name> {
    let known = &state.settings().gangs.topology_levels;
    known[..known.iter().position(|level| level == key).unwrap_or(0)].iter().chain([key])
}

/// The sets of nodes that agree on `keys`, and have the first and the last of them. If the gang has members
/// on nodes, only theirs.
fn domains(state: &State, work: &Work, keys: &[Name], findings: &mut Findings) -> Vec<NodeSet> {
    let (index, mut nodes) =
        (state.snapshot().labels(), state.snapshot().partition_nodes(work.partition_id).clone());
    let required = topology_of(state, work).and_then(|topology| topology.required);
    required.iter().chain(keys.last()).for_each(|key| nodes.intersect_with(index.with_key(key)));
    if let Some(anchor) = anchor(state, work) {
        let shared = keys.iter().filter_map(|key| Some(index.with_value(key, anchor.get(key)?)));
        shared.for_each(|alike| nodes.intersect_with(alike));
        if keys.last().is_some_and(|key| anchor.get(key).is_some()) {
            return vec![nodes];
        }
    }
    findings.effort += nodes.len() / NODES_PER_EFFORT;
    let mut domains: BTreeMap<Vec<Option<&Name>>, NodeSet> = BTreeMap::new();
    for (block, mut left) in nodes.blocks() {
        // The nodes of a block are in few domains, so the index finds the others that are like the first.
        while let Some(node) = left.lanes().next().and_then(|lane| state.snapshot().node(block.node(lane))) {
            let values: Vec<_> = keys.iter().map(|key| node.facts().labels.get(key)).collect();
            let alike = keys.iter().zip(&values).fold(left, |alike, (key, value)| {
                alike
                    & value.map_or_else(
                        || !index.with_key(key).mask(block),
                        |value| index.with_value(key, value).mask(block),
                    )
            });
            domains.entry(values).or_default().insert_lanes(block, alike);
            left &= !alike;
        }
    }
    domains.into_values().collect()
}

/// The labels of a node that the rest of the gang is on, or that victims are leaving for another of its members.
fn anchor<'a>(state: &'a State, work: &Work) -> Option<&'a Labels> {
    let nodes =
        state.gangs()[work.gang?].members.uids(MemberState::WITH_ROOM).filter_map(|uid| state.on_node(uid));
    let planned = state
        .planned_holds_of(work.gang?)
        .filter(|id| state.holds().preemptions.contains(id) && !work.holds.contains(id));
    let held = planned.flat_map(|id| state.holds().all[&id].copies()).map(|(node, _)| node);
    nodes
        .map(|member| member.node)
        .chain(held.filter(|_| !work.is_minimum))
        .filter_map(|node| state.snapshot().node_named(node))
        .map(|node| &node.facts().labels)
        .next()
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

/// The node labels that a gang's topology names.
struct Topology {
    required: Option<Name>,
    preferred: Vec<Name>,
}

fn topology_of(state: &State, work: &Work) -> Option<Topology> {
    let key = |level: &Level| match level {
        Level::Label(key) => key.clone(),
        tier => tier.to_string().into(),
    };
    let topology = state.topology_of(work)?;
    Some(Topology {
        required: topology.required.as_ref().map(key),
        preferred: topology.preferred.iter().map(key).collect(),
    })
}
