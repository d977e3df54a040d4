//! The parked and blocked classes that are under a limit. Their pods learn why they wait from a count against that.

use std::collections::BTreeSet;

use bayplan_framework::model::Name;

use super::class::{EquivalenceClass, SubQueue};
use super::{ClassId, SchedulingQueue};
use crate::state::PodId;

#[derive(Debug, Default)]
pub(super) struct CountedClasses {
    /// Those whose reason a count may change: no node would take them, or they are newly blocked.
    unsettled: BTreeSet<ClassId>,
    /// Those that a limit still blocks, as they have been told.
    settled: BTreeSet<ClassId>,
    /// The pods that have joined a class after it was told.
    newcomers: BTreeSet<PodId>,
    /// Counts the changes.
    revision: u64,
}

/// Which pods a count is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CountOf {
    All,
    /// Not those that are known to be blocked. They take no room from others, and only their figures can change.
    Unsettled,
}

impl CountedClasses {
    pub(super) fn list(&mut self, id: ClassId, class: &EquivalenceClass, is_listed: bool) {
        let classes = if class.is_told_of_limit { &mut self.settled } else { &mut self.unsettled };
        _ = if is_listed { classes.insert(id) } else { classes.remove(&id) };
        self.revision += 1;
    }

    pub(super) fn note_newcomer(&mut self, id: PodId) {
        self.newcomers.insert(id);
    }
}

impl SchedulingQueue {
    pub(crate) fn limit_revision(&self) -> u64 {
        self.counted.revision
    }

    /// The pods to count, in order. Those that are blocked are taken to be told from now on.
    pub(crate) fn begin_count(&mut self, of: CountOf) -> Vec<PodId> {
        let newcomers = std::mem::take(&mut self.counted.newcomers);
        let CountedClasses { unsettled, settled, .. } = &self.counted;
        let classes = unsettled.iter().chain((of == CountOf::All).then_some(settled).into_iter().flatten());
        let newcomers = newcomers.iter().filter_map(|id| Some(&self.queued_pod(*id)?.order_key));
        let mut pods: Vec<_> = classes.flat_map(|id| self.classes[id.0].members()).chain(newcomers).collect();
        pods.sort_by_key(|order_key| &order_key.plain);
        pods.dedup_by_key(|order_key| order_key.id);
        let pods = pods.into_iter().map(|order_key| order_key.id).collect();

        let Self { counted: CountedClasses { unsettled, settled, .. }, classes, .. } = self;
        unsettled.retain(|id| {
            let class = &mut classes[id.0];
            class.is_told_of_limit = matches!(class.sub_queue, SubQueue::Blocked(_));
            !(class.is_told_of_limit && settled.insert(*id))
        });
        pods
    }

    /// How a pod that is to be counted waits. `None` if it no longer does so under a limit.
    pub(crate) fn counted_wait(&self, id: PodId) -> Option<CountedWait<'_>> {
        let class = Some(&self.classes[self.class_of(id)?.0]).filter(|class| class.is_counted())?;
        Some(match class.sub_queue {
            SubQueue::Unschedulable(_) => CountedWait::Rejected(&class.message),
            _ => CountedWait::Blocked,
        })
    }

    /// Has a pod that a count has missed, or found room for, take part in the next.
    pub(crate) fn count_again(&mut self, id: PodId) {
        self.counted.note_newcomer(id);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum CountedWait<'a> {
    /// No node would take it, for this reason.
    Rejected(&'a Name),
    Blocked,
}
