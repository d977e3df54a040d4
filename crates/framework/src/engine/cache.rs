//! The cache of rankings, bounded in number and in memory.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Cycle;
use super::diagnosis::KeptFindings;
use super::ranking::{Ranking, RankingKey};
use crate::model::Shape;

/// Bounds the cache in a small cluster, where rankings are too small to reach the bound on memory.
const MOST_RANKINGS: usize = 1024;
/// The memory for all rankings together.
const MOST_BYTES: usize = 256 << 20;
/// A ranking grows with the cluster, so a very large one gets this much for each block in place of [`MOST_BYTES`].
const MOST_BYTES_PER_BLOCK: usize = 32 << 10;
/// The table of costs is cleared at this size, so shapes that never return cannot fill memory.
const REMEMBERED_SHAPES: usize = 8192;

/// A shape gets a cached ranking once its attempts without one have cost as much as building one, which is one visit
/// to every block. Until then they use the bounded search or the spare ranking, so a stream of pods that all differ
/// pushes nothing out of the cache.
#[derive(Debug, Default)]
pub(super) struct RankingCache {
    entries: HashMap<RankingKey, Entry>,
    /// The keys of `entries`, oldest first.
    order: VecDeque<RankingKey>,
    bytes: usize,
    /// The ranking that shapes without a cached one use in turn, to save allocating.
    spare: Option<Box<Ranking>>,
    /// How many blocks recent attempts have visited without a cached ranking, by the shape's fingerprint.
    costs: HashMap<u64, usize>,
    /// Whether any ranking may have findings.
    has_findings: bool,
}

#[derive(Debug)]
struct Entry {
    /// `None` while an attempt has taken it, and after one that failed without putting it back.
    ranking: Option<Box<Ranking>>,
    bytes: usize,
    is_used: bool,
}

impl RankingCache {
    /// Whether the cycle's shape has a cached ranking or has cost enough to get one, in a cluster of so many
    /// `blocks`.
    pub(super) fn has_or_deserves(&self, cycle: &Cycle, blocks: usize) -> bool {
        self.costs.get(&cycle.pod.shape.fingerprint()).is_some_and(|cost| *cost >= blocks)
            || self.entries.contains_key(&key_of(cycle))
    }

    /// Takes the ranking for the cycle's shape out of the cache, or starts an empty one.
    pub(super) fn take(&mut self, cycle: &Cycle) -> Box<Ranking> {
        let key = key_of(cycle);
        let cached = self.entries.get_mut(&key).and_then(|entry| entry.ranking.take());
        cached
            .or_else(|| self.spare.take_if(|spare| spare.key == key))
            .unwrap_or_else(|| Ranking::new(&cycle.profile, key, self.spare.take()))
    }

    /// The findings of the cycle's shape, if it has a cached ranking.
    pub(super) fn findings(&mut self, cycle: &Cycle) -> Option<&mut KeptFindings> {
        let ranking = self.entries.get_mut(&key_of(cycle))?.ranking.as_mut()?;
        self.has_findings = true;
        Some(&mut ranking.findings)
    }

    pub(super) fn forget_findings(&mut self) {
        if std::mem::take(&mut self.has_findings) {
            let rankings = self.entries.values_mut().filter_map(|entry| entry.ranking.as_mut());
            rankings.for_each(|ranking| ranking.findings.clear());
        }
    }

    /// Stores a ranking after an attempt. It is cached unless this is the first cost on record for its shape.
    pub(super) fn put_back(&mut self, ranking: Box<Ranking>, blocks: usize) {
        let is_used = self.entries.contains_key(&ranking.key);
        if !is_used {
            if self.add_cost(&ranking.key.1, blocks) == 0 {
                self.spare = Some(ranking);
                return;
            }
            self.order.push_back(ranking.key.clone());
        }
        // A ranking grows with the cluster, so it is weighed each time.
        let (key, bytes) = (ranking.key.clone(), ranking.bytes());
        let before = self.entries.insert(key, Entry { ranking: Some(ranking), bytes, is_used });
        self.bytes = self.bytes + bytes - before.map_or(0, |before| before.bytes);
        self.trim(MOST_BYTES.max(blocks * MOST_BYTES_PER_BLOCK));
    }

    /// Adds `cost`, in blocks visited, to what `shape` has cost so far. Returns the total before that.
    pub(super) fn add_cost(&mut self, shape: &Shape, cost: usize) -> usize {
        if self.costs.len() >= REMEMBERED_SHAPES {
            self.costs.clear();
        }
        let total = self.costs.entry(shape.fingerprint()).or_default();
        std::mem::replace(total, total.saturating_add(cost))
    }

    /// Drops the oldest rankings until the cache is within its bounds. One that was used since it was last looked at
    /// goes to the back instead (second-chance eviction).
    fn trim(&mut self, most_bytes: usize) {
        while (self.order.len() > MOST_RANKINGS || self.bytes > most_bytes)
            && let Some(oldest) = self.order.pop_front()
        {
            if self.entries.get_mut(&oldest).is_some_and(|entry| std::mem::take(&mut entry.is_used)) {
                self.order.push_back(oldest);
            } else if let Some(dropped) = self.entries.remove(&oldest) {
                self.bytes -= dropped.bytes;
                self.spare = dropped.ranking.or(self.spare.take());
            }
        }
    }
}

fn key_of(cycle: &Cycle) -> RankingKey {
    (cycle.profile.number, cycle.pod.shape.clone(), cycle.partition)
}
