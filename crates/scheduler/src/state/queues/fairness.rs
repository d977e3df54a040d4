//! Fairness over time: a fading average of what each queue has used, and what that costs it.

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

#[derive(Clone, Copy, Debug)]
pub(super) struct Recent {
    /// The fading average of its dominant share of the partition, up to `until`.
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

    /// Takes in the time up to `now`, throughout which it had `share`.
    fn advance(&mut self, share: f64, now: SystemTime, half_life: Duration) {
        let kept = (-now.duration_since(self.until).unwrap_or_default().div_duration_f64(half_life)).exp2();
        (self.share, self.until) = ((self.share - share).mul_add(kept, share), now);
    }
}

#[derive(Debug, Default)]
pub(super) struct Fairness {
    half_life: Option<Duration>,
    /// The past of the queues that do not exist just now.
    shelved: BTreeMap<(Name, QueuePath), Recent>,
    /// `None` if the past is to be weighed at once.
    weighed: Option<SystemTime>,
}

impl Fairness {
    pub(super) fn is_on(&self) -> bool {
        self.half_life.is_some()
    }

    pub(super) fn recall(&mut self, partition: &Name, queue: &QueuePath, now: SystemTime) -> Recent {
        let shelved = self.half_life.zip(self.shelved.remove(&(partition.clone(), queue.clone())));
        shelved.map_or(Recent::new(0.0, now), |(half_life, mut recent)| {
            recent.advance(0.0, now, half_life);
            recent
        })
    }

    pub(super) fn shelve(
        &mut self,
        partition: &Name,
        queue: &QueuePath,
        mut recent: Recent,
        now: SystemTime,
    ) {
        if let Some(half_life) = self.half_life.filter(|_| recent.share > NEGLIGIBLE) {
            recent.advance(0.0, now, half_life);
            self.shelved.insert((partition.clone(), queue.clone()), recent);
        }
    }

    /// Fades the past of the queues that have gone, and forgets the least of it.
    fn fade_shelved(&mut self, now: SystemTime, half_life: Duration) {
        self.shelved.values_mut().for_each(|recent| recent.advance(0.0, now, half_life));
        let mut least = NEGLIGIBLE;
        if self.shelved.len() > MOST_REMOVED_QUEUES {
            let mut shares: Vec<_> = self.shelved.values().map(|recent| recent.share).collect();
            least = shares.select_nth_unstable_by(MOST_REMOVED_QUEUES, |a, b| b.total_cmp(a)).1.max(least);
        }
        self.shelved.retain(|_, recent| recent.share > least);
    }
}

impl Queues {
    pub(super) fn set_half_life(&mut self, half_life: Option<Duration>) {
        let half_life = half_life.map(|half_life| half_life.max(Duration::from_millis(1)));
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.age(id);
            if half_life.is_none() || !self.fairness.is_on() {
                self[id].recent = Recent::new(0.0, self.now);
            }
        }
        self.fairness.shelved.retain(|_, _| half_life.is_some());
        (self.fairness.half_life, self.fairness.weighed) = (half_life, None);
    }

    /// Brings a queue's average up to now. Call it before what the queue uses changes.
    pub(super) fn age(&mut self, id: QueueId) {
        if let Some(half_life) = self.fairness.half_life {
            let reference_capacity = &self[self[id].pool].reference_capacity;
            let shares =
                self[id].shares.used.shares_of(reference_capacity).map(|(_, share)| share.to_f64().min(1.0));
            let (share, now) = (shares.fold(0.0, f64::max), self.now);
            self[id].recent.advance(share, now, half_life);
        }
    }

    /// Takes `history` in place of its own.
    pub(crate) fn adopt(&mut self, history: History) {
        if !self.fairness.is_on() {
            return;
        }
        let sound = history.queues.into_iter().filter(|own| own.share > NEGLIGIBLE);
        let taken = history.taken.min(self.now);
        self.fairness.shelved =
            sound.map(|own| ((own.partition, own.queue), Recent::new(own.share.min(1.0), taken))).collect();
        for (_, info) in &mut self.all {
            let partition = &self.trees[info.pool.0].catalog.settings.name;
            info.recent = self.fairness.recall(partition, info.queue.path(), self.now);
        }
        self.fairness.weighed = None;
    }

    /// When the past is next to be [weighed](Self::weigh_past).
    pub(crate) fn next_weighing(&self) -> Option<SystemTime> {
        let pause = (self.fairness.half_life? / 32).clamp(Duration::from_secs(1), Duration::from_mins(1));
        Some(self.fairness.weighed.map_or(self.now, |last| last + pause))
    }

    /// Works out what each queue's past costs it. Returns that past, unless it was only just set.
    pub(crate) fn weigh_past(&mut self) -> Option<History> {
        let (half_life, now) = (self.fairness.half_life?, self.now);
        self.propagate_demands();
        for root in self.pools().map(|(_, tree)| tree.root).collect::<Vec<_>>() {
            self.weigh_children(root, 1.0);
        }
        self.reconsider_all();
        self.fairness.fade_shelved(now, half_life);
        self.fairness.weighed.replace(now)?;

        let present = self.iter().filter(|(_, own)| own.parent.is_some() && own.recent.share > NEGLIGIBLE);
        let present = present.map(|(_, own)| (&self[own.pool].catalog.settings.name, own.path(), own.recent));
        let shelved =
            self.fairness.shelved.iter().map(|((partition, queue), recent)| (partition, queue, *recent));
        let uses =
            present.chain(shelved).map(|own| RecentUse::new(own.0.clone(), own.1.clone(), own.2.share));
        Some(History::new(now, uses.collect()))
    }

    /// `fair_part` is the parent's, of the partition. Its children divide it by weight, those that have neither
    /// a past nor a demand aside.
    fn weigh_children(&mut self, parent: QueueId, fair_part: f64) {
        let children: Vec<_> = self[parent].children.values().copied().collect();
        for child in &children {
            self.age(*child);
        }
        let weight = |own: &Self, id: QueueId| f64::from(own[id].weight().unwrap_or(1));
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
