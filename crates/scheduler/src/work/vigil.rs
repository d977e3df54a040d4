//! Work that is plainly short of room counts what frees up, and is tried again only when that could be enough.
//!
//! A plugin's hint knows of one pod on one node. Without this, each pod that ends would cost a trial for every
//! waiting gang, and a new plan for every reservation.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::model::Pod;
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::{Amount, ResourceName};

use super::{Work, is_drawn_to_others};
use crate::Scheduler;
use crate::gangs::State;

/// A holder looks this soon at room that has come nearer, but is not free yet.
pub(crate) const REPLAN_WITHIN: Duration = Duration::from_mins(2);
/// In a cluster of so few nodes, it looks at once.
const FEW_NODES: usize = 32;

/// The room for the members of one shape.
#[derive(Debug)]
pub(crate) struct Vigil {
    /// The nodes on which the end of a pod could help.
    nodes: NodeSet,
    pub(crate) size: Arc<Amount>,
    /// For how many more members there is no room.
    missing: usize,
    /// Whether there would be room for all of them on those nodes if they were empty.
    pub(super) could_ever_fit: bool,
    is_holder: bool,
    /// The work's priority, if it may preempt. Once a lower pod runs, less than free room may do.
    outranks_below: Option<i32>,
}

impl Scheduler {
    /// The vigil for work whose member `failed` found no node after `placed` others had, if resources alone
    /// explain that. Its holds must still be lifted.
    pub(super) fn vigil(
        &self,
        work: &Work,
        failed: &Pod,
        rejection: &Rejection,
        placed: usize,
    ) -> Option<Vigil> {
        let is_alike = |id: &&_| self.pending[**id].pod().shape == failed.shape;
        let needed = work.members.iter().filter(is_alike).count();
        let spares = work.gang.filter(|gang| {
            work.is_minimum && self.gangs[*gang].roster.count(None, State::READY) > work.members.len()
        });
        let has_unlike_spares = spares
            .is_some_and(|gang| !self.pending_members(gang, State::READY).iter().all(|id| is_alike(&id)));
        if has_unlike_spares || is_drawn_to_others(&failed.shape) {
            return None;
        }
        let nodes = if self.topology_of(work).is_some() {
            self.snapshot.pool(work.pool)
        } else {
            rejection.resolvable()
        };
        let (size, mut now, mut ever) = (failed.shape.requests.actual(), 0_usize, 0_usize);
        for node in self.snapshot.nodes_in(nodes) {
            now = now.saturating_add(copies(size, |name| {
                node.allocatable.get(name).saturating_sub(node.requested().get(name))
            }));
            ever = ever.saturating_add(copies(size, |name| node.allocatable.get(name)));
        }
        // If more were placed than there is room for, or no node has any, the filters do not go by these sizes.
        let is_explained = now < needed && ever > 0 && placed <= now + (work.members.len() - needed);
        is_explained.then(|| Vigil {
            nodes: nodes.clone(),
            size: Arc::clone(size),
            missing: needed - now,
            could_ever_fit: ever >= needed,
            is_holder: false,
            outranks_below: self.preempts_by_priority(work).then_some(work.priority),
        })
    }

    /// Settles the vigil once it is known what is held. `None` if more than free room may let the work start.
    pub(super) fn keep_vigil(&self, work: &Work, mut vigil: Vigil, is_holder: bool) -> Option<Box<Vigil>> {
        vigil.is_holder = is_holder;
        // Room for one is news to a holder, to a borrower, and to a time-out that starts when a member fits.
        if is_holder
            || self.has_room_to_lend(work)
            || work.gang.is_some_and(|gang| self.gangs[gang].awaits_clock())
        {
            vigil.missing = 1;
        }
        (!self.may_outrank(work)).then(|| Box::new(vigil))
    }

    /// Counts the room that a pod's end has freed.
    pub(crate) fn tell_vigils(&mut self, change: &Change) {
        let Change::Pod { node: name, old: Some(ended), new: None } = change else { return };
        let Some(node) = self.line.has_vigils().then(|| self.snapshot.node_named(name)).flatten() else {
            return;
        };
        let (ended, requested) = (ended.shape.requests.actual(), node.requested());
        let after = |name| node.allocatable.get(name).saturating_sub(requested.get(name));
        let before = |name| after(name).saturating_sub(ended.get(name));
        let (mut woken, mut nearer, lowest) = (Vec::new(), Vec::new(), self.snapshot.lowest_priority());
        for (size, vigils) in self.line.vigils() {
            // Most pods that end had none of what the work lacks, and that must cost next to nothing.
            let is_short = |(name, units)| before(name) < units;
            let was_in_way = size.iter().any(|own| ended.get(own.0) > 0 && is_short(own));
            let could_gain = was_in_way || !size.iter().any(is_short);
            let gain = if could_gain { copies(size, after) - copies(size, before) } else { 0 };
            if gain == 0 && !was_in_way {
                continue;
            }
            for (group, head, vigil) in vigils.filter(|(.., vigil)| vigil.nodes.contains(node.id())) {
                let has_victims = lowest.zip(vigil.outranks_below).is_some_and(|(lowest, own)| lowest < own);
                if has_victims || (was_in_way && self.holds.has_other_on(name, &self.pending[head])) {
                    // It may be able to have that room all the same.
                    woken.push((group, usize::MAX));
                } else if gain > 0 {
                    woken.push((group, gain));
                } else if vigil.is_holder {
                    nearer.push(group);
                }
            }
        }
        if self.snapshot.node_count() <= FEW_NODES {
            woken.extend(nearer.drain(..).map(|group| (group, usize::MAX)));
        }
        for group in nearer {
            self.line.retry_by(group, Some(self.now + REPLAN_WITHIN));
        }
        for (group, gain) in woken {
            if self.line.vigil_mut(group).is_some_and(|vigil| vigil.gains(gain)) {
                self.line.wake(group, self.now);
            }
        }
    }
}

impl Vigil {
    /// Returns whether there may be room for all now.
    fn gains(&mut self, slots: usize) -> bool {
        self.missing = self.missing.saturating_sub(slots);
        self.missing == 0
    }
}

/// How many pods of this size fit in what is `free` of each resource.
pub(super) fn copies<'a>(size: &'a Amount, free: impl Fn(&'a ResourceName) -> u128) -> usize {
    // Dividing 128 bits is slow, and mostly needless.
    let divide = |free: u128, units: u128| match (u64::try_from(free), u64::try_from(units)) {
        (Ok(free), Ok(units)) => u128::from(free / units),
        _ => free / units,
    };
    let copies = size.iter().map(|(name, units)| divide(free(name), units)).min();
    copies.and_then(|copies| usize::try_from(copies).ok()).unwrap_or(usize::MAX >> 32)
}
