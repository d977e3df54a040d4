//! Work that is plainly short of room counts what frees up, and is tried again only when that could be enough.
//!
//! A plugin's hint knows of one pod on one node. Without this, each pod that ends would cost a trial for every
//! waiting gang, and a new plan for every reservation.

use std::sync::Arc;

use bayplan_framework::engine::Rejection;
use bayplan_framework::model::Pod;
use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::{Amount, ResourceName};

use super::class::SubQueue;
use super::{ClassId, SchedulingQueue};
use crate::state::{MemberState, PodId, State, Work, depends_on_other_pods};

/// Stands for any number of pods, and is small enough to be added up over all nodes.
const UNLIMITED_COPIES: usize = usize::MAX >> 32;

/// Counts the room that is missing for the members of one shape.
#[derive(Debug)]
pub(crate) struct CapacityWatch {
    /// The nodes on which the end of a pod could help.
    pub(super) nodes: NodeSet,
    pub(crate) size: Arc<Amount>,
    /// How many members there is still no room for.
    missing: usize,
    /// Whether there would be room for all of them on those nodes if they were empty.
    pub(crate) could_ever_fit: bool,
    pub(super) is_holder: bool,
    /// The work's priority, if it may preempt. Once a pod of lower priority runs, free room is not all that counts.
    pub(super) outranks_below: Option<i32>,
}

impl CapacityWatch {
    /// Counts room for `slots` more members. Returns whether there may be room for all now.
    pub(super) fn gains(&mut self, slots: usize) -> bool {
        self.missing = self.missing.saturating_sub(slots);
        self.missing == 0
    }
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
    for node in state.snapshot().nodes_in(nodes) {
        fit_now = fit_now.saturating_add(copies(size, |name| {
            node.allocatable.get(name).saturating_sub(node.requested().get(name))
        }));
        fit_if_empty = fit_if_empty.saturating_add(copies(size, |name| node.allocatable.get(name)));
    }
    // If more were placed than there is room for, or no node has any, the filters do not go by these sizes.
    let is_explained =
        fit_now < needed && fit_if_empty > 0 && placed <= fit_now + (work.members.len() - needed);
    is_explained.then(|| CapacityWatch {
        nodes: nodes.clone(),
        size: Arc::clone(size),
        missing: needed - fit_now,
        could_ever_fit: fit_if_empty >= needed,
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
        || state.has_room_to_lend(work)
        || work.gang.is_some_and(|gang| state.gangs()[gang].has_unstarted_timeout())
    {
        capacity_watch.missing = 1;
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
    /// Gives a parked class a capacity watch. For any other class it does nothing.
    pub(crate) fn set_capacity_watch(&mut self, class: ClassId, capacity_watch: Option<Box<CapacityWatch>>) {
        if capacity_watch.is_some() {
            self.edit(class, |class| {
                if let SubQueue::Unschedulable(parked) = &mut class.sub_queue {
                    parked.capacity_watch = capacity_watch;
                }
            });
        }
    }

    pub(super) fn has_capacity_watches(&self) -> bool {
        !self.watching.is_empty()
    }

    /// The capacity watches for each size, in no particular order, each with its class and first pod.
    pub(super) fn capacity_watches(
        &self,
    ) -> impl Iterator<Item = (&Amount, impl Iterator<Item = (ClassId, PodId, &CapacityWatch)>)> {
        let describe =
            |id: &ClassId| Some((*id, self.classes[id.0].head()?.id, self.classes[id.0].capacity_watch()?));
        self.watching.iter().map(move |(size, classes)| (&**size, classes.iter().filter_map(describe)))
    }

    pub(super) fn list_capacity_watch(&mut self, size: Arc<Amount>, id: ClassId, is_listed: bool) {
        if is_listed {
            self.watching.entry(size).or_default().insert(id);
        } else if self
            .watching
            .get_mut(&size)
            .is_some_and(|classes| classes.remove(&id) && classes.is_empty())
        {
            self.watching.remove(&size);
        }
    }

    pub(super) fn capacity_watch_mut(&mut self, class: ClassId) -> Option<&mut CapacityWatch> {
        let SubQueue::Unschedulable(parked) = &mut self.classes[class.0].sub_queue else { return None };
        parked.capacity_watch.as_deref_mut()
    }
}
