//! Fairness over time: a decaying average of each queue's use, which lowers its weight.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;

use super::{QueueId, Queues};
use crate::api::{History, RecentUse};

/// An average below this is forgotten.
const NEGLIGIBLE: f64 = 1e-6;

/// Of the queues that have gone, only so many are remembered: those that used the most.
const MOST_REMOVED_QUEUES: usize = 2000;

/// However much a queue has used, it keeps 1/256 of its weight.
const MOST_EXCESS: f64 = 8.0;

/// Recent use is applied this often in one half-life, so that it decays by about 2% between updates.
const UPDATES_PER_HALF_LIFE: u32 = 32;

/// An update looks at every queue, so a short half-life must not make it constant.
const SHORTEST_UPDATE_INTERVAL: Duration = Duration::from_secs(1);

/// An update also saves the history, so this bounds what a restart loses.
const LONGEST_UPDATE_INTERVAL: Duration = Duration::from_mins(1);

/// One queue's recent use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recent {
    /// The decaying average of its dominant share of the partition, up to `until`.
    share: f64,
    until: SystemTime,
    /// That average as a multiple of its fair part.
    pub(super) excess: f64,
}

impl Recent {
    fn new(share: f64, until: SystemTime) -> Self {
        Self { share, until, excess: 0.0 }
    }

    /// What its weight is multiplied by. Siblings that have each used their fair part get the same.
    pub(super) fn discount(&self) -> f64 {
        if self.excess == 0.0 { 1.0 } else { (-self.excess).exp2() }
    }

    /// Extends the average up to `now`. The queue has had `share` throughout that time.
    fn advance(&mut self, share: f64, now: SystemTime, half_life: Duration) {
        let kept = (-now.duration_since(self.until).unwrap_or_default().div_duration_f64(half_life)).exp2();
        (self.share, self.until) = ((self.share - share).mul_add(kept, share), now);
    }
}

/// The half-life, and the recent use that no queue holds.
#[derive(Debug, Default)]
pub(super) struct Fairness {
    half_life: Option<Duration>,
    /// The recent use of removed queues, in case they come back.
    removed: BTreeMap<(Name, QueuePath), Recent>,
    /// When recent use was last applied to the weights. `None` if that is due at once.
    weighed: Option<SystemTime>,
}

impl Fairness {
    pub(super) fn is_on(&self) -> bool {
        self.half_life.is_some()
    }

    /// The recent use to start a new queue with: that of a removed queue of the same path, if any.
    pub(super) fn take_removed(&mut self, partition: &Name, queue: &QueuePath, now: SystemTime) -> Recent {
        let removed = self.half_life.zip(self.removed.remove(&(partition.clone(), queue.clone())));
        removed.map_or(Recent::new(0.0, now), |(half_life, mut recent)| {
            recent.advance(0.0, now, half_life);
            recent
        })
    }

    /// Keeps the recent use of a queue that is removed.
    pub(super) fn save_removed(
        &mut self,
        partition: &Name,
        queue: &QueuePath,
        mut recent: Recent,
        now: SystemTime,
    ) {
        if let Some(half_life) = self.half_life.filter(|_| recent.share > NEGLIGIBLE) {
            recent.advance(0.0, now, half_life);
            self.removed.insert((partition.clone(), queue.clone()), recent);
        }
    }

    /// Decays the recent use of removed queues, and forgets the smallest.
    fn decay_removed(&mut self, now: SystemTime, half_life: Duration) {
        self.removed.values_mut().for_each(|recent| recent.advance(0.0, now, half_life));
        let mut least = NEGLIGIBLE;
        if self.removed.len() > MOST_REMOVED_QUEUES {
            let mut shares: Vec<_> = self.removed.values().map(|recent| recent.share).collect();
            least = shares.select_nth_unstable_by(MOST_REMOVED_QUEUES, |a, b| b.total_cmp(a)).1.max(least);
        }
        self.removed.retain(|_, recent| recent.share > least);
    }
}

impl Queues {
    pub(super) fn set_half_life(&mut self, half_life: Option<Duration>) {
        let half_life = half_life.map(|half_life| half_life.max(Duration::from_millis(1)));
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.update_recent_use(id);
            if half_life.is_none() || !self.fairness.is_on() {
                self[id].recent = Recent::new(0.0, self.now);
            }
        }
        self.fairness.removed.retain(|_, _| half_life.is_some());
        (self.fairness.half_life, self.fairness.weighed) = (half_life, None);
    }

    /// Brings a queue's average up to now. Call it before what the queue uses changes.
    pub(super) fn update_recent_use(&mut self, id: QueueId) {
        if let Some(half_life) = self.fairness.half_life {
            let reference_capacity = &self[self[id].partition_id].reference_capacity;
            let shares =
                self[id].shares.used.shares_of(reference_capacity).map(|(_, share)| share.to_f64().min(1.0));
            let (share, now) = (shares.fold(0.0, f64::max), self.now);
            self[id].recent.advance(share, now, half_life);
        }
    }

    /// Replaces all recent use with `history`.
    pub(in crate::state) fn adopt(&mut self, history: History) {
        if !self.fairness.is_on() {
            return;
        }
        let significant = history.queues.into_iter().filter(|recent| recent.share > NEGLIGIBLE);
        let taken = history.taken.min(self.now);
        self.fairness.removed = significant
            .map(|recent| ((recent.partition, recent.queue), Recent::new(recent.share.min(1.0), taken)))
            .collect();
        for (_, queue_info) in &mut self.all {
            let partition = &self.trees[queue_info.partition_id.0].catalog.settings.name;
            queue_info.recent = self.fairness.take_removed(partition, queue_info.queue.path(), self.now);
        }
        self.fairness.weighed = None;
    }

    /// When recent use is next to be [applied](Self::apply_recent_use).
    pub(crate) fn next_recent_use_update(&self) -> Option<SystemTime> {
        let pause = (self.fairness.half_life? / UPDATES_PER_HALF_LIFE)
            .clamp(SHORTEST_UPDATE_INTERVAL, LONGEST_UPDATE_INTERVAL);
        Some(self.fairness.weighed.map_or(self.now, |last| last + pause))
    }

    /// Lowers each queue's weight by its recent use. Returns that use, unless it has only just been set.
    pub(crate) fn apply_recent_use(&mut self) -> Option<History> {
        let (half_life, now) = (self.fairness.half_life?, self.now);
        self.propagate_demands();
        for root in self.partitions().map(|(_, tree)| tree.root).collect::<Vec<_>>() {
            self.weigh_children(root, 1.0);
        }
        self.mark_all_stale();
        self.fairness.decay_removed(now, half_life);
        self.fairness.weighed.replace(now)?;

        let present =
            self.iter().filter(|(_, queue)| queue.parent.is_some() && queue.recent.share > NEGLIGIBLE);
        let present = present
            .map(|(_, queue)| (&self[queue.partition_id].catalog.settings.name, queue.path(), queue.recent));
        let removed =
            self.fairness.removed.iter().map(|((partition, queue), recent)| (partition, queue, *recent));
        let uses = present
            .chain(removed)
            .map(|(partition, queue, recent)| RecentUse::new(partition.clone(), queue.clone(), recent.share));
        Some(History::new(now, uses.collect()))
    }

    /// Sets the `excess` of each queue below `parent`, whose fair part of the partition is `fair_part`. The
    /// children that have recent use or demand divide that by weight.
    fn weigh_children(&mut self, parent: QueueId, fair_part: f64) {
        let children: Vec<_> = self[parent].children.values().copied().collect();
        for child in &children {
            self.update_recent_use(*child);
        }
        let weight = |queues: &Self, id: QueueId| f64::from(queues[id].weight().unwrap_or(1));
        let takes_part = |id: &&QueueId| self[**id].has_demand() || self[**id].recent.share > NEGLIGIBLE;
        let total: f64 = children.iter().filter(takes_part).map(|id| weight(self, *id)).sum();
        for child in children {
            let fair_part = fair_part * (weight(self, child) / total).min(1.0);
            let recent = &mut self[child].recent;
            recent.excess =
                if recent.share > NEGLIGIBLE { (recent.share / fair_part).min(MOST_EXCESS) } else { 0.0 };
            self.weigh_children(child, fair_part);
        }
    }
}
