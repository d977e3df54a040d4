//! The rankings worth keeping, within a bound.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Cycle;
use super::ranking::{Ranking, Subject};
use crate::model::Shape;

const MOST_RANKINGS: usize = 1024;
const MOST_BYTES: usize = 256 << 20;
const REMEMBERED_SHAPES: usize = 4096;

/// A shape earns a ranking of its own the second time that it is seen. Until then it uses the spare,
/// so pods of which no two are alike share one piece of warm memory and push nothing out.
#[derive(Debug, Default)]
pub(super) struct Cache {
    kept: HashMap<Subject, Kept>,
    /// The keys of `kept`, oldest first.
    order: VecDeque<Subject>,
    bytes: usize,
    spare: Option<Box<Ranking>>,
    /// Fingerprints of shapes lately seen, each in the one slot that it maps to.
    seen: Vec<u64>,
}

#[derive(Debug)]
struct Kept {
    /// `None` while it is on loan, or after an attempt has lost it.
    ranking: Option<Box<Ranking>>,
    bytes: usize,
    is_used: bool,
}

impl Cache {
    pub(super) fn lend(&mut self, cycle: &Cycle) -> Box<Ranking> {
        let subject = (cycle.profile.number, cycle.pod.shape.clone(), cycle.pool);
        let kept = self.kept.get_mut(&subject).and_then(|kept| kept.ranking.take());
        kept.or_else(|| self.spare.take_if(|spare| spare.subject == subject))
            .unwrap_or_else(|| Ranking::new(&cycle.profile, subject, self.spare.take()))
    }

    pub(super) fn give_back(&mut self, ranking: Box<Ranking>) {
        let is_used = self.kept.contains_key(&ranking.subject);
        if !is_used {
            if !self.note_sighting(&ranking.subject.1) {
                self.spare = Some(ranking);
                return;
            }
            self.order.push_back(ranking.subject.clone());
        }
        // A ranking grows with the cluster, so it is weighed each time.
        let (subject, bytes) = (ranking.subject.clone(), ranking.bytes());
        let before = self.kept.insert(subject, Kept { ranking: Some(ranking), bytes, is_used });
        self.bytes = self.bytes + bytes - before.map_or(0, |before| before.bytes);
        self.trim();
    }

    /// Returns whether `shape` was seen lately.
    fn note_sighting(&mut self, shape: &Shape) -> bool {
        self.seen.resize(REMEMBERED_SHAPES, 0);
        let slot = usize::try_from(shape.fingerprint() % REMEMBERED_SHAPES as u64).unwrap_or(0);
        std::mem::replace(&mut self.seen[slot], shape.fingerprint()) == shape.fingerprint()
    }

    /// Drops the oldest rankings, giving those that were used since their last turn another.
    fn trim(&mut self) {
        while (self.order.len() > MOST_RANKINGS || self.bytes > MOST_BYTES)
            && let Some(oldest) = self.order.pop_front()
        {
            if self.kept.get_mut(&oldest).is_some_and(|kept| std::mem::take(&mut kept.is_used)) {
                self.order.push_back(oldest);
            } else if let Some(dropped) = self.kept.remove(&oldest) {
                self.bytes -= dropped.bytes;
                self.spare = dropped.ranking.or(self.spare.take());
            }
        }
    }
}
