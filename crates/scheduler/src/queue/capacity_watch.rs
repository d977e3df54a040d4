//! Work that is plainly short of room counts what frees up, and is tried again only when that could be enough.
//!
//! A plugin's hint knows of one pod on one node. Without this, each pod that ends would cost a trial for every
//! waiting gang, and a new plan for every reservation.

use crate::state::{Txn, copies};
use bayplan_framework::model::Name;
use std::sync::Arc;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::RejectingPluginsExt;
use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::Amount;

use super::SchedulingQueue;
use super::class::{Parked, RoomWait, SubQueue};
use super::room_change::{Held, RoomChange};
use super::wake_groups::WakeTarget;
use crate::state::{MemberState, PodId, State, Work, depends_on_other_pods};

/// Counts the room that is missing for the members of one shape.
#[derive(Clone, Debug)]
pub(crate) struct CapacityWatch {
    /// The nodes on which the end of a pod could help.
    pub(super) nodes: NodeSet,
    pub(crate) size: Arc<Amount>,
    /// How many members of this size need room at once. `None` if room for one is worth an attempt.
    pub(super) needed: Option<usize>,
    /// How many members there is still no room for, if none of the room that has come free has been taken since.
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

    /// Counts room for more members.
    pub(super) fn gains(&mut self, gain: Gain) -> Option<Prospect> {
        let completes = |missing: &mut usize, slots: usize| {
            (1..=slots).contains(&std::mem::replace(missing, missing.saturating_sub(slots)))
        };
        let may_reserve = completes(&mut self.missing_if_empty, gain.if_empty);
        let may_borrow = completes(&mut self.missing_but_for_holds, gain.but_for_holds);
        self.missing = self.missing.saturating_sub(gain.free);
        let may_start = may_borrow || (gain.free > 0 && self.missing == 0);
        may_reserve.then_some(Prospect::Reservation).or(may_start.then_some(Prospect::Start))
    }

    /// Starts again from a count of the room that is `free`, and of that which is `idle` under holds.
    pub(super) fn restart(&mut self, free: usize, idle: usize) {
        let missing = self.needed.unwrap_or(1).saturating_sub(free);
        self.missing_but_for_holds = missing.saturating_sub(idle);
        // It may come to pass those holds.
        self.missing = if self.fits_but_for_holds() { 1 } else { missing };
    }
}

/// What may have become possible for some work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prospect {
    Start,
    /// It would fit if the nodes were empty.
    Reservation,
}

/// For how many more members a change has made room, by each measure of a [`CapacityWatch`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Gain {
    pub(super) free: usize,
    pub(super) but_for_holds: usize,
    pub(super) if_empty: usize,
}

/// The capacity watch for work whose member `failed` found no node after `placed` others had, if resources alone
/// explain that. The transaction is as the failed attempt saw it.
pub(crate) fn capacity_watch(
    txn: &mut Txn<'_>,
    work: &Work,
    failed: &Pod,
    rejection: &Rejection,
    placed: usize,
) -> Option<CapacityWatch> {
    let state = &**txn;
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
    // One pod that lacks only room fits on none of these nodes.
    let is_plain = !state.is_composite(work) && rejection.rejecting_plugins().room_needed(failed).is_some();
    let nodes = if state.keeps_to_domains(work) {
        state.snapshot().partition_nodes(work.partition_id).clone()
    } else {
        rejection.resolvable().clone()
    };
    let size = failed.shape.requests.actual();
    let fit_now = if is_plain { 0 } else { txn.copies_free(&nodes, size) };
    let (state, mut fit_if_empty) = (&**txn, 0_usize);
    for node in state.snapshot().nodes_in(&nodes) {
        fit_if_empty = fit_if_empty.saturating_add(copies(size, |name| node.allocatable.get(name)));
        if fit_if_empty >= needed {
            break;
        }
    }

    let idle =
        if work.holds.is_empty() { idle_copies(state, state.holds().nodes(), &nodes, size) } else { 0 };
    // If more were placed than there is room for, or no node has any, the filters do not go by these sizes.
    let is_explained =
        fit_now < needed && fit_if_empty > 0 && placed <= fit_now + (work.members.len() - needed);

    is_explained.then(|| CapacityWatch {
        nodes,
        size: Arc::clone(size),
        needed: Some(needed),
        missing: needed - fit_now,
        missing_but_for_holds: (needed - fit_now).saturating_sub(idle),
        missing_if_empty: needed.saturating_sub(fit_if_empty),
        is_holder: false,
        outranks_below: state.preempts_by_priority(work).then_some(work.priority),
    })
}

/// For how many more pods of this size there would be room on the `held` nodes among `nodes`, but for the holds.
pub(super) fn idle_copies<'a>(
    state: &State,
    held: impl Iterator<Item = &'a Name>,
    nodes: &NodeSet,
    size: &Amount,
) -> usize {
    let held =
        held.filter_map(|name| state.snapshot().node_named(name)).filter(|node| nodes.contains(node.id()));
    let idle = held.map(|node| {
        let room = RoomChange::all_of(node);
        copies(size, |name| room.free(Held::Free, name)) - copies(size, |name| room.free(Held::Taken, name))
    });
    idle.fold(0, usize::saturating_add)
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
    capacity_watch.needed.take_if(|_| {
        is_holder
            || !work.holds.is_empty()
            || work.gang.is_some_and(|gang| state.gangs()[gang].has_unstarted_timeout())
    });
    if capacity_watch.needed.is_none()
        || (capacity_watch.fits_but_for_holds() && state.has_room_to_lend(work))
    {
        (capacity_watch.missing, capacity_watch.missing_but_for_holds) = (1, 0);
    }
    (!state.may_preempt_lower_priority(work)).then(|| Box::new(capacity_watch))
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
            Some((*target, self.first_pod_of(*target)?.0, self.capacity_watch_of(*target)?))
        };
        self.watching.iter().map(move |(size, targets)| (&**size, targets.iter().filter_map(describe)))
    }

    /// `None` also for a target that is gone.
    pub(super) fn capacity_watch_of(&self, target: WakeTarget) -> Option<&CapacityWatch> {
        match target {
            WakeTarget::Class(id) => self.classes.get(id.0)?.capacity_watch(),
            WakeTarget::Group(id) => self.wake_groups.watch(id),
        }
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
