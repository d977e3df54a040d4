//! Running totals of pods and what they take.

use bayplan_resources::Amount;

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

    /// Clamps, so that a slip in the books shows in a recount and does not stop the scheduler.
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

/// One pod's entry in [`Totals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge<'a> {
    Pending(&'a Amount),
    Allocated(&'a Amount),
}

/// A change to one pod's charge.
#[derive(Clone, Copy)]
pub(crate) struct Shift<'a> {
    pub(crate) old: Option<Charge<'a>>,
    pub(crate) new: Option<Charge<'a>>,
    /// One if it is its application's first pod on a node, minus one if it was the last.
    pub(crate) running: isize,
}

impl<'a> Shift<'a> {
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
