//! The use of one node, limit or queue, from now on.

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
}

impl Timeline {
    pub(super) fn new(now: SystemTime, used: Amount, mut ends: Vec<(SystemTime, Arc<Amount>)>) -> Self {
        ends.sort_by_key(|(end, _)| *end);
        Self { from: now, used, ends: ends.into() }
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
        let ended = self.ends.iter().take_while(|(end, _)| *end <= time);
        self.used.saturating_sub(&ended.map(|(_, size)| &**size).sum())
    }

    /// Enters a pod that runs from `start` to `end`, or for ever.
    pub(super) fn book(&mut self, size: &Arc<Amount>, start: SystemTime, end: Option<SystemTime>) {
        self.from = self.from.max(start);
        while let Some((_, ended)) = self.ends.pop_front_if(|(end, _)| *end <= start) {
            self.used.saturating_sub_assign(&ended);
        }
        self.used += &**size;
        if let Some(end) = end {
            self.ends.insert(self.ends.partition_point(|(other, _)| *other <= end), (end, Arc::clone(size)));
        }
    }
}
