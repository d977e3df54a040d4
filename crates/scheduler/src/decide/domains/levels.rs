//! The levels of the network, and the domains into which each divides some nodes.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::{NodeId, NodeSet};

use crate::api::{Level, Topology};
use crate::decide::decision::{Findings, NODES_PER_EFFORT};
use crate::state::State;

/// The levels of one kind, labels or tiers, from the widest to the narrowest.
pub(super) fn levels_like(state: &State, level: Option<&Level>) -> Vec<Level> {
    match level {
        None | Some(Level::Label(_)) => {
            state.settings().gangs.topology_levels.iter().cloned().map(Level::Label).collect()
        }
        Some(_) => state.network().tiers().rev().map(Level::Tier).collect(),
    }
}

/// The levels to try for before the required one, from the narrowest to the widest: those that are preferred and the
/// wider ones or, with no preference, all that are narrower than the required one.
pub(in crate::decide) fn inner_levels(state: &State, topology: &Topology) -> Vec<Level> {
    let (required, preferred) = (topology.required.as_ref(), topology.preferred.last());
    let known = levels_like(state, preferred.or(required));
    // How many of the known levels are wider than this one, or with `or_same` no narrower.
    let wider = |level: &Level, or_same: bool| match (level, tier_of(state, level)) {
        (Level::Label(_), _) | (_, None) => {
            known.iter().position(|known| known == level).map(|depth| depth + usize::from(or_same))
        }
        (_, Some(tier)) => {
            let above =
                known.iter().filter(|known| matches!(known, Level::Tier(known) if *known > tier)).count();
            Some(above + usize::from(or_same && !is_above_all(state, tier)))
        }
    };
    let widest = required.and_then(|level| wider(level, true));
    let between = match preferred {
        Some(preferred) => widest.unwrap_or(0)..wider(preferred, false).unwrap_or(0),
        None => widest.unwrap_or(known.len())..known.len(),
    };
    let between = known.get(between).unwrap_or_default().iter().rev();
    topology.preferred.iter().chain(between).filter(|level| Some(*level) != required).cloned().collect()
}

/// The domain of a level that has the `anchor`, or all of them if that is in none. Each is cut down to `nodes`.
pub(super) fn domains_at(
    state: &State,
    nodes: &NodeSet,
    level: &Level,
    anchor: Option<NodeId>,
    findings: &mut Findings,
) -> Vec<NodeSet> {
    match anchor.and_then(|anchor| domain_around(state, anchor, level)) {
        Some(mut domain) => {
            domain.intersect_with(nodes);
            vec![domain]
        }
        None => split(state, nodes, level, findings),
    }
}

/// The domain of a level that a node is in.
pub(super) fn domain_around(state: &State, node: NodeId, level: &Level) -> Option<NodeSet> {
    let Level::Label(key) = level else {
        return declared_domains(state, level).iter().find(|domain| domain.contains(node)).cloned();
    };
    let (index, labels) = (state.snapshot().labels(), &state.snapshot().node(node)?.facts().labels);
    let mut domain = index.with_value(key, labels.get(key)?).clone();
    for wider in qualified(state, key) {
        match labels.get(wider) {
            Some(value) => domain.intersect_with(index.with_value(wider, value)),
            None => domain.subtract(index.with_key(wider)),
        }
    }
    Some(domain)
}

/// Divides some nodes into the domains of a level. Those that are in none are left out.
pub(super) fn split(state: &State, nodes: &NodeSet, level: &Level, findings: &mut Findings) -> Vec<NodeSet> {
    findings.effort += nodes.len() / NODES_PER_EFFORT;
    let Level::Label(key) = level else {
        let mut domains: Vec<_> = declared_domains(state, level)
            .iter()
            .filter(|domain| domain.intersects(nodes))
            .cloned()
            .collect();
        for domain in &mut domains {
            domain.intersect_with(nodes);
        }
        return domains;
    };
    let (index, keys) = (state.snapshot().labels(), qualified(state, key).collect::<Vec<_>>());
    let (labelled, mut domains) = (index.with_key(key), BTreeMap::<Vec<Option<&Name>>, NodeSet>::new());
    for (block, mask) in nodes.blocks() {
        let mut left = mask & labelled.mask(block);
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

/// The keys of the levels above `key`, and then `key`. Racks in different blocks may have one name.
fn qualified<'a>(state: &'a State, key: &'a Name) -> impl Iterator<Item = &'a Name> {
    let known = &state.settings().gangs.topology_levels;
    known[..known.iter().position(|level| level == key).unwrap_or(0)].iter().chain([key])
}

fn declared_domains<'a>(state: &'a State, level: &Level) -> &'a [NodeSet] {
    match tier_of(state, level) {
        Some(tier) if is_above_all(state, tier) => std::slice::from_ref(state.snapshot().node_ids()),
        Some(tier) => state.network().domains(tier),
        None => &[],
    }
}

fn tier_of(state: &State, level: &Level) -> Option<u32> {
    match level {
        Level::Label(_) => None,
        Level::Tier(tier) => Some(*tier),
        Level::NamedTier(name) => state.network().tier_named(name),
    }
}

/// Where no domain is declared, no tier is: the declarations may be yet to come.
fn is_above_all(state: &State, tier: u32) -> bool {
    state.network().tiers().next_back().is_some_and(|highest| tier > highest)
}
