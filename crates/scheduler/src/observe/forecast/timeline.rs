//! The use of one node, limit or queue, from now on.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_resources::Amount;

/// Work is entered in the order in which it starts, so use only ever falls after `from`.
#[derive(Debug)]
pub(super) struct Timeline {
    from: SystemTime,
    used: Amount,
    /// The soonest first.
    ends: VecDeque<(SystemTime, Arc<Amount>)>,
    /// How many of them [`used_at`](Self::used_at) last added up, and their sum. The next time asked for is mostly near.
    summed: RefCell<(usize, Amount)>,
}

impl Timeline {
    pub(super) fn new(now: SystemTime, used: Amount, mut ends: Vec<(SystemTime, Arc<Amount>)>) -> Self {
        ends.sort_by_key(|(end, _)| *end);
        Self { from: now, used, ends: ends.into(), summed: RefCell::default() }
    }

    pub(super) fn unused(now: SystemTime) -> Self {
        Self::new(now, Amount::new(), Vec::new())
    }

    /// The first time at which `has_room` accepts what is used.
    pub(super) fn first_room(&self, has_room: impl Fn(&Amount) -> bool) -> Option<SystemTime> {
        if has_room(&self.used) {
            return Some(self.from);
        }
        let mut used = self.used.clone();
        self.ends.iter().find_map(|(end, size)| {
            used.saturating_sub_assign(size);
            has_room(&used).then_some(self.from.max(*end))
        })
    }

    pub(super) fn used_at(&self, time: SystemTime) -> Amount {
        let (count, (summed, ended)) =
            (self.ends.partition_point(|(end, _)| *end <= time), &mut *self.summed.borrow_mut());
        self.ends.range(count.min(*summed)..count).for_each(|(_, size)| *ended += &**size);
        self.ends.range(count.min(*summed)..*summed).for_each(|(_, size)| ended.saturating_sub_assign(size));
        *summed = count;
        self.used.saturating_sub(ended)
    }

    /// Enters a pod that runs from `start` to `end`, or for ever.
    pub(super) fn book(&mut self, size: &Arc<Amount>, start: SystemTime, end: Option<SystemTime>) {
        (self.from, self.summed) = (self.from.max(start), RefCell::default());
        while let Some((_, ended)) = self.ends.pop_front_if(|(end, _)| *end <= start) {
            self.used.saturating_sub_assign(&ended);
        }
        self.used += &**size;
        if let Some(end) = end {
            self.ends.insert(self.ends.partition_point(|(other, _)| *other <= end), (end, Arc::clone(size)));
        }
    }
}
