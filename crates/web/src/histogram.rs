//! A histogram that takes no lock, so that a scrape never holds up the scheduling thread.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::encoding::{MetricEncoder, NoLabelSet};

/// Counts whole numbers in buckets whose bounds double.
#[derive(Debug)]
pub(crate) struct Histogram {
    first_bound: u64,
    /// How many of the numbers counted make one of the unit shown, such as nanoseconds to a second.
    per_unit: f64,
    /// The last has no upper bound.
    buckets: Box<[AtomicU64]>,
    sum: AtomicU64,
}

impl Histogram {
    pub(crate) fn new(first_bound: u64, bounds: usize, per_unit: f64) -> Self {
        let buckets = (0..=bounds).map(|_| AtomicU64::new(0)).collect();
        Self { first_bound, per_unit, buckets, sum: AtomicU64::new(0) }
    }

    pub(crate) fn observe(&self, value: impl TryInto<u64>) {
        let value = value.try_into().unwrap_or(u64::MAX);
        let doublings = u64::BITS - (value.saturating_sub(1) / self.first_bound).leading_zeros();
        self.buckets[(doublings as usize).min(self.buckets.len() - 1)].fetch_add(1, Relaxed);
        self.sum.fetch_add(value, Relaxed);
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every sample as a float")]
    pub(crate) fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let bounds = (0..self.buckets.len() - 1).map(|i| (self.first_bound << i) as f64 / self.per_unit);
        let counts = self.buckets.iter().map(|count| count.load(Relaxed));
        let buckets: Vec<_> = bounds.chain([f64::INFINITY]).zip(counts).collect();
        let count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(
            self.sum.load(Relaxed) as f64 / self.per_unit,
            count,
            &buckets,
            None,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_on_a_bound_counts_below_it() {
        let histogram = Histogram::new(10, 3, 1.0);
        for value in [0, 10, 11, 20, 21, 40, 41, 1000] {
            histogram.observe(value);
        }
        assert!(histogram.buckets.iter().all(|count| count.load(Relaxed) == 2), "{histogram:?}");
    }
}
