//! A histogram that takes no lock, so that a scrape never holds up the scheduling thread.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::encoding::{MetricEncoder, NoLabelSet};

/// Counts whole numbers in buckets whose bounds grow by a power of two.
#[derive(Debug)]
pub(super) struct Histogram {
    first_bound: u64,
    /// How often a bound doubles to give the next.
    stride: usize,
    /// How many of the numbers counted make one of the unit shown, such as nanoseconds to a second.
    per_unit: f64,
    /// The last has no upper bound.
    buckets: Box<[AtomicU64]>,
    sum: AtomicU64,
}

impl Histogram {
    pub(super) fn doubling(first_bound: u64, bounds: usize, per_unit: f64) -> Self {
        let buckets = (0..=bounds).map(|_| AtomicU64::new(0)).collect();
        Self { first_bound, stride: 1, per_unit, buckets, sum: AtomicU64::new(0) }
    }

    pub(super) fn quadrupling(first_bound: u64, bounds: usize, per_unit: f64) -> Self {
        Self { stride: 2, ..Self::doubling(first_bound, bounds, per_unit) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.buckets.iter().all(|count| count.load(Relaxed) == 0)
    }

    pub(super) fn observe(&self, value: impl TryInto<u64>) {
        let value = value.try_into().unwrap_or(u64::MAX);
        let doublings = u64::BITS - (value.saturating_sub(1) / self.first_bound).leading_zeros();
        self.buckets[(doublings as usize).div_ceil(self.stride).min(self.buckets.len() - 1)]
            .fetch_add(1, Relaxed);
        self.sum.fetch_add(value, Relaxed);
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every sample as a float")]
    pub(super) fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let bounds = (0..self.buckets.len() - 1)
            .map(|i| (self.first_bound << (i * self.stride)) as f64 / self.per_unit);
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
        for (histogram, values) in [
            (Histogram::doubling(10, 3, 1.0), [0, 10, 11, 20, 21, 40, 41, 1000]),
            (Histogram::quadrupling(10, 3, 1.0), [0, 10, 11, 40, 41, 160, 161, 1000]),
        ] {
            for value in values {
                histogram.observe(value);
            }
            assert!(histogram.buckets.iter().all(|count| count.load(Relaxed) == 2), "{histogram:?}");
        }
    }
}
