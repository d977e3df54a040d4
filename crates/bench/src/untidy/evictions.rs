//! A gang of whole nodes comes to a cluster that is full of pods of one GPU.

use fastrand::Rng;

use super::objects::{GPUS_PER_NODE, Untidy, gpu_node, gpu_pod, team, teams};
use super::{Input, Terms};
use crate::objects::Object;

/// So many teams share the nodes when another arrives.
pub(super) const TEAMS: usize = 4;

/// It wants three nodes in four, by its priority.
pub(super) fn gang_preempts(nodes: usize, random: &mut Rng) -> Input {
    let (running, members) = (GPUS_PER_NODE * nodes, nodes * 3 / 4);
    let victims =
        (0..running).map(|i| gpu_pod(i, 1, 8).on(i / GPUS_PER_NODE).with("spec.priority", random.i32(0..3)));
    let member =
        |i| gpu_pod(running + i, GPUS_PER_NODE, 8).in_gang("large", members).with("spec.priority", 1000);
    let objects = (0..nodes).map(gpu_node).chain(victims).chain((0..members).map(member)).collect();
    Input {
        objects,
        terms: Terms { starts: members, evictions: GPUS_PER_NODE * members, ..Terms::default() },
    }
}

/// Its team is owed a fifth of the nodes, on each of which the other teams are mixed.
pub(super) fn team_reclaims(nodes: usize, random: &mut Rng) -> Input {
    let (running, members) = (GPUS_PER_NODE * nodes, reclaimed(nodes));
    let victims =
        (0..running).map(|i| gpu_pod(i, 1, 8).on(i / GPUS_PER_NODE).in_queue(&team(random.usize(..TEAMS))));
    let member = |i| gpu_pod(running + i, GPUS_PER_NODE, 8).in_gang("owed", members).in_queue(&team(TEAMS));
    let objects = (0..nodes).map(gpu_node).chain(victims).chain((0..members).map(member)).collect();
    Input { objects, terms: reclaim_terms(members) }
}

/// A little less than a team's share of `nodes`.
pub(super) fn reclaimed(nodes: usize) -> usize {
    nodes * 15 / 100
}

pub(super) fn reclaim_terms(members: usize) -> Terms {
    Terms { config: teams(TEAMS + 1), is_replay: false, starts: members, evictions: GPUS_PER_NODE * members }
}
