//! Running totals of pods and what they take.

use bayplan_resources::Amount;

use crate::ApplicationState;

/// A number of pods and the sum of their sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The sum of the sizes.
    pub amount: Amount,
    /// How many pods.
    pub pods: usize,
}

impl Usage {
    pub(crate) fn add(&mut self, size: &Amount) {
        self.amount += size;
        self.pods += 1;
    }

    /// Stops at zero, so that an accounting error shows in a recount and does not stop the scheduler.
    fn remove(&mut self, size: &Amount) {
        self.amount.saturating_sub_assign(size);
        self.pods = self.pods.saturating_sub(1);
    }

    pub(crate) fn replace(&mut self, old: Option<&Amount>, new: Option<&Amount>) {
        if let Some(size) = old {
            self.remove(size);
        }
        if let Some(size) = new {
            self.add(size);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.amount += &other.amount;
        self.pods += other.pods;
    }
}

/// What an application or a queue has and waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Pods on nodes, whether assumed or bound.
    pub allocated: Usage,
    /// Pods that wait for a node.
    pub pending: Usage,
}

/// Counts that only grow, for as long as a queue exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueCounters {
    /// The pods that have been given a node, or were found on one.
    pub allocated: u64,
    /// Those that have left it.
    pub released: u64,
    /// The applications that have completed.
    pub completed: u64,
    /// Those that have failed.
    pub failed: u64,
    /// Those that no queue would take. Only `root` has any.
    pub rejected: u64,
}

impl QueueCounters {
    pub(crate) fn count(&mut self, change: ChargeChange<'_>) {
        match change.allocated() {
            (None, Some(_)) => self.allocated += 1,
            (Some(_), None) => self.released += 1,
            _ => {}
        }
    }

    pub(crate) fn count_end(&mut self, state: ApplicationState) {
        *match state {
            ApplicationState::Failed => &mut self.failed,
            ApplicationState::Rejected => &mut self.rejected,
            _ => &mut self.completed,
        } += 1;
    }
}

/// One pod's entry in [`Totals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge<'a> {
    Pending(&'a Amount),
    Allocated(&'a Amount),
}

/// A change to one pod's charge.
#[derive(Clone, Copy)]
pub(crate) struct ChargeChange<'a> {
    pub(crate) old: Option<Charge<'a>>,
    pub(crate) new: Option<Charge<'a>>,
    /// One if it is its application's first pod on a node, minus one if it was the last.
    pub(crate) running: isize,
}

impl<'a> ChargeChange<'a> {
    /// What the pod had on a node, and what it has.
    pub(crate) fn allocated(self) -> (Option<&'a Amount>, Option<&'a Amount>) {
        let on_node = |charge| if let Some(Charge::Allocated(size)) = charge { Some(size) } else { None };
        (on_node(self.old), on_node(self.new))
    }
}

impl Totals {
    pub(crate) fn replace(&mut self, old: Option<Charge<'_>>, new: Option<Charge<'_>>) {
        match old {
            Some(Charge::Pending(size)) => self.pending.remove(size),
            Some(Charge::Allocated(size)) => self.allocated.remove(size),
            None => {}
        }
        match new {
            Some(Charge::Pending(size)) => self.pending.add(size),
            Some(Charge::Allocated(size)) => self.allocated.add(size),
            None => {}
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.allocated.merge(&other.allocated);
        self.pending.merge(&other.pending);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.allocated.pods == 0 && self.pending.pods == 0
    }
}
