//! The domains of the network in which a gang, and each of its parts, is placed.
//!
//! `groups` sorts the members by part. `start` places them in free room, in the domains that `ranking` offers. `layouts`
//! lists the ways to give each part a domain, for plans and for the exact search of small work.

mod groups;
mod layouts;
mod levels;
mod ranking;
mod room;
mod start;

use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_resources::Amount;
use foldhash::HashMap;

pub(super) use self::groups::{Group, Wishes};
pub(super) use self::layouts::{Layout, LayoutWalk};
use self::levels::{domains_at, inner_levels};
use self::ranking::domains_to_gather_in;
pub(super) use self::room::{Room, copies_on};
use self::start::Start;
use super::arrange::arrange;
use super::decision::Findings;
use super::fit::{FitError, place_on, rule_out};
use super::plan::MOST_MEMBERS;
use crate::api::Level;
use crate::state::{Domain, PartId, PodId, State, Txn, Work, depends_on_other_pods};

/// Assigns every member within the domains that its parts require, and those that they prefer if it can. Or none.
pub(super) fn start_in_domains(
    txn: &mut Txn<'_>,
    work: &Work,
    findings: &mut Findings,
) -> Result<(), FitError> {
    let root = Group::of(txn, work, Wishes::RequiredOrPreferred);
    let mut start = Start::new(work.partition_id, findings);
    let first_of = |txn: &mut Txn<'_>, domains: &[Domain], start: &mut Start<'_>| {
        let mut outcomes = domains.iter().map(|domain| start.place_group(txn, &root, domain));
        outcomes.find(|outcome| !matches!(outcome, Err(FitError::Nodes(..))))
    };
    let (within, preferred) = if txn.keeps_to_domains(work) {
        (planned_with_extras(txn, work).filter(|_| root.anchor().is_none()), None)
    } else {
        (None, txn.preferred_nodes(work))
    };
    if let Some(outcome) = first_of(txn, preferred.map(Some).as_slice(), &mut start) {
        return outcome;
    }
    let outcome = start.place_group(txn, &root, &within);
    let Err(FitError::Nodes(failed, placed)) = &outcome else { return outcome };
    if let Some(term) = failed.0.pod().shape.pod_affinity.required.first().filter(|_| *placed > 0) {
        let (nodes, level) =
            (txn.snapshot().partition_nodes(work.partition_id).clone(), term.topology_key.clone().into());
        let domains = domains_to_gather_in(txn, &root, &nodes, &level, start.findings());
        if let Some(outcome) = first_of(txn, &domains, &mut start) {
            return outcome;
        }
    }
    if root.groups().is_empty() {
        return outcome;
    }
    let held = held_spots(txn, work)
        .filter(|spots| root.allows(txn, &spots.iter().copied().collect::<HashMap<_, _>>()));
    if held.is_some_and(|spots| place_on(txn, &spots).is_ok()) {
        return Ok(());
    }
    match arrange_parts(txn, work, findings).map(|spots| place_on(txn, &spots)) {
        None | Some(Err(FitError::Nodes(..))) => outcome,
        Some(arranged) => arranged,
    }
}

/// The domains in which room may be made or awaited: those of the whole gang's required level that are large enough.
pub(crate) fn domains_to_clear(state: &State, work: &Work, findings: &mut Findings) -> Vec<Domain> {
    if !state.keeps_to_domains(work) {
        return vec![None];
    }
    let nodes = state.snapshot().partition_nodes(work.partition_id);
    Group::of(state, work, Wishes::Required).large_domains(state, nodes, findings)
}

/// Puts the domains first in which the work lacks the least, by whole members and then by resources.
pub(super) fn sort_by_lack(txn: &mut Txn<'_>, work: &Work, domains: &mut [Domain]) {
    let room = Room::for_member(txn, work.members[0], &None);
    let size: Amount =
        work.members.iter().map(|id| &**txn.pending()[*id].pod().shape.requests.actual()).sum();
    domains.sort_by_cached_key(|domain| {
        let nodes = domain.as_ref()?;
        let free =
            txn.snapshot().nodes_in(nodes).map(|node| node.allocatable.saturating_sub(node.requested()));
        let lacks = size.saturating_sub(&free.fold(Amount::new(), |sum, free| sum + &free));
        Some((work.members.len().saturating_sub(room.slots(txn, nodes)), lacks.dominant_share(&size)))
    });
}

/// The levels below the required one, if the whole gang prefers any.
pub(super) fn preferred_levels(state: &State, work: &Work) -> Vec<Level> {
    let topology = work.gang.and_then(|gang| state.gangs()[gang].topology(PartId::ROOT));
    topology
        .filter(|topology| !topology.preferred.is_empty())
        .map_or_else(Vec::new, |topology| inner_levels(state, topology))
}

/// The domains of a preferred level, each within one of the `required`, that would hold the work if they were empty.
pub(super) fn preferred_domains(
    state: &State,
    work: &Work,
    level: &Level,
    required: &[Domain],
    findings: &mut Findings,
) -> Vec<Domain> {
    let (root, all) =
        (Group::of(state, work, Wishes::Required), state.snapshot().partition_nodes(work.partition_id));
    let within =
        |outer: &Domain| domains_at(state, outer.as_ref().unwrap_or(all), level, root.anchor(), findings);
    root.large_among(state, required.iter().flat_map(within).collect())
}

/// The nodes of a plan that was made for extra members too. It has chosen the domain, and evicted there.
fn planned_with_extras(state: &State, work: &Work) -> Option<NodeSet> {
    let gang = work.gang.filter(|gang| !state.gangs()[*gang].parts().has_optional_parts())?;
    let planned = state.planned_holds_of(gang).filter(|id| state.holds().preemptions.contains(id));
    let held: Vec<_> = planned
        .flat_map(|id| state.holds().all[&id].copies())
        .filter_map(|(node, _)| state.snapshot().node_named(node))
        .map(NodeView::id)
        .collect();
    (held.len() > work.members.len()).then(|| held.into_iter().collect())
}

/// The node that a plan has found for each member, if it has for all.
fn held_spots(state: &State, work: &Work) -> Option<Vec<(PodId, NodeId)>> {
    let spot = |id: &PodId| {
        let (node, _) = state.holds().spot_of(&state.pending()[*id])?;
        Some((*id, state.snapshot().node_named(node)?.id()))
    };
    work.members.iter().map(spot).collect()
}

/// Tries every layout of small work, and every arrangement within each.
fn arrange_parts(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<Vec<(PodId, NodeId)>> {
    let root = Group::of(txn, work, Wishes::Required);
    let is_flat = |group: &Group| group.groups().is_empty();
    // Like groups of like members fit wherever each of them goes first.
    let is_uniform = root.own_members().is_empty()
        && root.like_groups(txn).count() == 1
        && root.groups().iter().all(is_flat)
        && !txn.has_mixed_shapes(&work.members)
        && !depends_on_other_pods(&txn.pending()[root.lead()].pod().shape);
    if is_uniform || work.members.len() > MOST_MEMBERS {
        findings.is_cut_short |= !is_uniform && rule_out(txn, &work.members, &None, findings).is_ok();
        return None;
    }
    for domain in domains_to_clear(txn, work, findings) {
        let mut walk = LayoutWalk::new(&root, work.partition_id, domain);
        loop {
            let spots = arrange(txn, &work.members, walk.layout(), findings);
            if spots.is_some() && walk.is_complete() {
                return spots;
            }
            if !findings.spend(0) || !walk.advance(txn, spots.is_some(), findings) {
                break;
            }
        }
    }
    None
}
