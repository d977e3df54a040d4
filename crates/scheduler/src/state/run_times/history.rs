//! The latest run times of each kind of work, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

/// So many run times are kept for one kind.
const MOST_SAMPLES: usize = 32;
/// Fewer than this may be chance, so a broader kind is asked.
const FEWEST_SAMPLES: usize = 3;
/// When so many kinds have ended, those that have not ended since the last such time are forgotten.
const KINDS_PER_GENERATION: usize = 4096;
/// The typical run time is a mean over about so many pods.
const PODS_PER_MEAN: f64 = 1000.0;

/// A hash of what some work has in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint(pub(super) u64);

/// The latest run times of one kind of work, in seconds.
#[derive(Debug, Default)]
pub(super) struct Samples {
    seconds: VecDeque<f32>,
    /// The gang of the latest, so that a gang's members count once.
    gang: Option<Fingerprint>,
}

impl Samples {
    /// How much longer work of this kind runs once it has run for `age`: the mean over those that ran longer. One more
    /// run of twice that age is assumed, so that work which has outlasted them all is not taken to end at once.
    pub(super) fn remaining_after(&self, age: Duration) -> Duration {
        let age = age.as_secs_f32();
        let longer = self.seconds.iter().filter(|run| **run > age).map(|run| run - age);
        mean(longer.chain((age > 0.0).then_some(age)))
    }
}

fn mean(seconds: impl Iterator<Item = f32>) -> Duration {
    let (sum, count) = seconds.fold((0.0, 0.0), |(sum, count), run| (sum + run, count + 1.0));
    Duration::try_from_secs_f32(sum / count).unwrap_or_default()
}

/// Samples by kind.
#[derive(Debug, Default)]
pub(super) struct RunHistory {
    recent: HashMap<Fingerprint, Samples>,
    older: HashMap<Fingerprint, Samples>,
}

impl RunHistory {
    pub(super) fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }

    pub(super) fn record(&mut self, kind: Fingerprint, gang: Option<Fingerprint>, run: Duration) {
        if self.recent.len() >= KINDS_PER_GENERATION && !self.recent.contains_key(&kind) {
            self.older = std::mem::take(&mut self.recent);
        }
        let samples = self.recent.entry(kind).or_insert_with(|| self.older.remove(&kind).unwrap_or_default());
        if gang.is_none() || samples.gang != gang {
            if samples.seconds.len() == MOST_SAMPLES {
                samples.seconds.pop_front();
            }
            samples.seconds.push_back(run.as_secs_f32());
        }
        samples.gang = gang;
    }

    /// `None` if too few of the kind have ended.
    pub(super) fn samples(&self, kind: Fingerprint) -> Option<&Samples> {
        let samples = self.recent.get(&kind).or_else(|| self.older.get(&kind))?;
        (samples.seconds.len() >= FEWEST_SAMPLES).then_some(samples)
    }
}

/// A mean of run times in which older ones fade.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FadingMean {
    seconds: f64,
    weight: f64,
    count: usize,
}

impl FadingMean {
    pub(super) fn record(&mut self, run: Duration) {
        let kept = 1.0 - 1.0 / PODS_PER_MEAN;
        self.seconds = self.seconds * kept + run.as_secs_f64();
        self.weight = self.weight * kept + 1.0;
        self.count = self.count.saturating_add(1);
    }

    /// `None` if too few have been recorded.
    pub(super) fn get(self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.seconds / self.weight).ok().filter(|_| self.count >= FEWEST_SAMPLES)
    }
}
