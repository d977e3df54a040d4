//! Work that is plainly short of room counts what frees up, and is tried again only when that could be enough.
//!
//! A plugin's hint knows of one pod on one node. Without this, each pod that ends would cost a trial for every
//! waiting gang, and a new plan for every reservation.

use std::sync::Arc;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::RejectingPluginsExt;
use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::{Amount, ResourceName};

use super::SchedulingQueue;
use super::class::{Parked, RoomWait, SubQueue};
use super::room_change::{Held, RoomChange};
use super::wake_groups::WakeTarget;
use crate::state::{MemberState, PodId, State, Work, depends_on_other_pods};

/// Stands for any number of pods, and is small enough to be added up over all nodes.
const UNLIMITED_COPIES: usize = usize::MAX >> 32;

/// Counts the room that is missing for the members of one shape.
#[derive(Clone, Debug)]
pub(crate) struct CapacityWatch {
    /// The nodes on which the end of a pod could help.
    pub(super) nodes: NodeSet,
    pub(crate) size: Arc<Amount>,
    /// How many members there is still no room for.
    missing: usize,
    /// The same if it could pass every hold. Until that is zero, no hold is worth a try.
    missing_but_for_holds: usize,
    /// The same if the nodes were empty.
    missing_if_empty: usize,
    pub(super) is_holder: bool,
    /// The work's priority, if it may preempt. Once a pod of lower priority runs, free room is not all that counts.
    pub(super) outranks_below: Option<i32>,
}

impl CapacityWatch {
    pub(crate) fn could_ever_fit(&self) -> bool {
        self.missing_if_empty == 0
    }

    pub(super) fn fits_but_for_holds(&self) -> bool {
        self.missing_but_for_holds == 0
    }

    /// Counts room for more members. Returns whether there may be room for all now, in a way that there was not before.
    pub(super) fn gains(&mut self, gain: Gain) -> bool {
        let completes = |missing: &mut usize, slots: usize| {
            (1..=slots).contains(&std::mem::replace(missing, missing.saturating_sub(slots)))
        };
        let is_news = completes(&mut self.missing_but_for_holds, gain.but_for_holds)
            | completes(&mut self.missing_if_empty, gain.if_empty);
        self.missing = self.missing.saturating_sub(gain.free);
        is_news || (gain.free > 0 && self.missing == 0)
    }
}

/// For how many more members a change has made room, by each measure of a [`CapacityWatch`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Gain {
    pub(super) free: usize,
    pub(super) but_for_holds: usize,
    pub(super) if_empty: usize,
}

/// The capacity watch for work whose member `failed` found no node after `placed` others had, if resources alone
/// explain that. `state` is as the failed attempt saw it.
pub(crate) fn capacity_watch(
    state: &State,
    work: &Work,
    failed: &Pod,
    rejection: &Rejection,
    placed: usize,
) -> Option<CapacityWatch> {
    let is_alike = |id: &&_| state.pending()[**id].pod().shape == failed.shape;
    let needed = work.members.iter().filter(is_alike).count();
    let spares = work.gang.filter(|gang| {
        work.is_minimum
            && state.gangs()[*gang].members.count_in(work.part, MemberState::READY) > work.members.len()
    });
    let has_other_minimums = spares.is_some_and(|gang| {
        state.gangs()[gang].parts().has_optional_parts()
            || !state.pending_members(gang, MemberState::READY).iter().all(|id| is_alike(&id))
    });
    if has_other_minimums || depends_on_other_pods(&failed.shape) {
        return None;
    }
    let nodes = if state.keeps_to_domains(work) {
        state.snapshot().partition_nodes(work.partition_id)
    } else {
        rejection.resolvable()
    };
    let (size, mut fit_now, mut fit_if_empty) = (failed.shape.requests.actual(), 0_usize, 0_usize);
    // One pod that lacks only room fits on none of these nodes, and would on any that was empty.
    let is_plain = !state.is_composite(work) && rejection.rejecting_plugins().room_needed(failed).is_some();
    for node in state.snapshot().nodes_in(nodes).take(if is_plain { 1 } else { usize::MAX }) {
        fit_now = fit_now.saturating_add(copies(size, |name| {
            node.allocatable.get(name).saturating_sub(node.requested().get(name))
        }));
        fit_if_empty = fit_if_empty.saturating_add(copies(size, |name| node.allocatable.get(name)));
    }
    let held_nodes = state.holds().nodes().filter_map(|name| state.snapshot().node_named(name));
    let idle = held_nodes.filter(|node| work.holds.is_empty() && nodes.contains(node.id())).map(|node| {
        let room = RoomChange::all_of(state, node);
        copies(size, |name| room.free(Held::Free, name)) - copies(size, |name| room.free(Held::Taken, name))
    });
    // If more were placed than there is room for, or no node has any, the filters do not go by these sizes.
    let is_explained =
        fit_now < needed && fit_if_empty > 0 && placed <= fit_now + (work.members.len() - needed);
    is_explained.then(|| CapacityWatch {
        nodes: nodes.clone(),
        size: Arc::clone(size),
        missing: needed - fit_now,
        missing_but_for_holds: (needed - fit_now).saturating_sub(idle.fold(0, usize::saturating_add)),
        missing_if_empty: needed.saturating_sub(fit_if_empty),
        is_holder: false,
        outranks_below: state.preempts_by_priority(work).then_some(work.priority),
    })
}

/// Completes a capacity watch once it is known what is held. `None` if the work could also start by preempting.
pub(crate) fn finish_capacity_watch(
    state: &State,
    work: &Work,
    mut capacity_watch: CapacityWatch,
    is_holder: bool,
) -> Option<Box<CapacityWatch>> {
    capacity_watch.is_holder = is_holder;
    // Retry as soon as one member fits, not the whole gang: a holder or a borrower can take that room now, and a
    // gang's time-out starts at that moment.
    if is_holder
        || !work.holds.is_empty()
        || work.gang.is_some_and(|gang| state.gangs()[gang].has_unstarted_timeout())
        || (capacity_watch.fits_but_for_holds() && state.has_room_to_lend(work))
    {
        (capacity_watch.missing, capacity_watch.missing_but_for_holds) = (1, 0);
    }
    (!state.may_preempt_lower_priority(work)).then(|| Box::new(capacity_watch))
}

/// How many pods of this size fit in what is `free` of each resource.
pub(crate) fn copies<'a>(size: &'a Amount, free: impl Fn(&'a ResourceName) -> u128) -> usize {
    // Dividing 128 bits is slow, and mostly needless.
    let divide = |free: u128, units: u128| match (u64::try_from(free), u64::try_from(units)) {
        (Ok(free), Ok(units)) => u128::from(free / units),
        _ => free / units,
    };
    let copies = size.iter().map(|(name, units)| divide(free(name), units)).min();
    copies.and_then(|copies| usize::try_from(copies).ok()).unwrap_or(UNLIMITED_COPIES)
}

impl SchedulingQueue {
    pub(super) fn has_capacity_watches(&self) -> bool {
        !self.watching.is_empty()
    }

    /// The capacity watches for each size, in no particular order, each with its target and a first pod of that.
    pub(super) fn capacity_watches(
        &self,
    ) -> impl Iterator<Item = (&Amount, impl Iterator<Item = (WakeTarget, PodId, &CapacityWatch)>)> {
        let describe = |target: &WakeTarget| {
            let watch = match *target {
                WakeTarget::Class(id) => self.classes[id.0].capacity_watch(),
                WakeTarget::Group(id) => self.wake_groups.watch(id),
            };
            Some((*target, self.first_pod_of(*target)?.0, watch?))
        };
        self.watching.iter().map(move |(size, targets)| (&**size, targets.iter().filter_map(describe)))
    }

    pub(super) fn list_capacity_watch(&mut self, size: Arc<Amount>, id: WakeTarget, is_listed: bool) {
        if is_listed {
            self.watching.entry(size).or_default().insert(id);
        } else if self
            .watching
            .get_mut(&size)
            .is_some_and(|targets| targets.remove(&id) && targets.is_empty())
        {
            self.watching.remove(&size);
        }
    }

    pub(super) fn capacity_watch_mut(&mut self, target: WakeTarget) -> Option<&mut CapacityWatch> {
        match target {
            WakeTarget::Class(id) => match &mut self.classes[id.0].sub_queue {
                SubQueue::Unschedulable(Parked { room_wait: Some(RoomWait::Watch(watch)), .. }) => {
                    Some(watch)
                }
                _ => None,
            },
            WakeTarget::Group(id) => self.wake_groups.watch_mut(id),
        }
    }
}
