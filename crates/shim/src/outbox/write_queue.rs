//! A queue of writes in which a later one replaces an earlier one of the same key.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

use crate::backoff;

/// When a write may go, and a serial number that keeps the order of arrival.
type Place = (Instant, u64);

/// At most one write of a key is in flight, so they land in the order in which they were made.
#[derive(Debug)]
pub(super) struct WriteQueue<K, V> {
    entries: HashMap<K, Entry<V>>,
    order: BTreeMap<Place, K>,
    serial: u64,
    /// Spreads retries out. Its seed is fixed, so that a run can be replayed.
    jitter: fastrand::Rng,
}

#[derive(Debug)]
enum Entry<V> {
    Queued { value: V, place: Place, failures: u32 },
    InFlight { next: Next<V>, failures: u32 },
}

/// What follows the write in flight.
#[derive(Debug)]
enum Next<V> {
    RetryIfNeeded,
    Newer(V),
    Nothing,
}

impl<K: Clone + Eq + Hash, V> WriteQueue<K, V> {
    /// The writes that are queued or in flight.
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.entries.len() - self.order.len()
    }

    /// When the first queued write may go.
    pub(super) fn due(&self) -> Option<Instant> {
        self.order.first_key_value().map(|((due, _), _)| *due)
    }

    /// Queues `value`. If it replaces a queued write, it takes that one's place.
    pub(super) fn put(&mut self, due: Instant, key: K, value: V) {
        match self.entries.get_mut(&key) {
            Some(Entry::Queued { value: queued, .. }) => *queued = value,
            Some(Entry::InFlight { next, .. }) => *next = Next::Newer(value),
            None => self.enqueue(due, key, value, 0),
        }
    }

    /// Drops what is queued under `key`, and has what is in flight not be retried.
    pub(super) fn cancel(&mut self, key: &K) {
        match self.entries.get_mut(key) {
            Some(Entry::Queued { place, .. }) => {
                self.order.remove(place);
                self.entries.remove(key);
            }
            Some(Entry::InFlight { next, .. }) => *next = Next::Nothing,
            None => {}
        }
    }

    /// Drops the first queued write.
    pub(super) fn shed(&mut self) {
        if let Some((_, key)) = self.order.pop_first() {
            self.entries.remove(&key);
        }
    }

    /// The first write, if it was due by `time`. It is in flight until [`finish`](Self::finish).
    pub(super) fn take(&mut self, time: Instant) -> Option<(K, V)> {
        let key = self.order.first_entry().filter(|first| first.key().0 <= time)?.remove();
        let Entry::Queued { value, failures, .. } = self.entries.remove(&key)? else { return None };
        self.entries.insert(key.clone(), Entry::InFlight { next: Next::RetryIfNeeded, failures });
        Some((key, value))
    }

    /// Ends the write in flight. `retry` goes again after a back-off, unless something has replaced it.
    pub(super) fn finish(&mut self, now: Instant, key: K, retry: Option<V>) {
        let Some(Entry::InFlight { next, failures }) = self.entries.remove(&key) else { return };
        let failures = if retry.is_some() { failures.saturating_add(1) } else { 0 };
        let value = match next {
            Next::RetryIfNeeded => retry,
            Next::Newer(value) => Some(value),
            Next::Nothing => None,
        };
        if let Some(value) = value {
            let part = if failures > 0 { 0.5 + self.jitter.f64() / 2.0 } else { 1.0 };
            self.enqueue(now + backoff::among(self.len() + 1, failures).mul_f64(part), key, value, failures);
        }
    }

    fn enqueue(&mut self, due: Instant, key: K, value: V, failures: u32) {
        self.serial += 1;
        let place = (due, self.serial);
        self.order.insert(place, key.clone());
        self.entries.insert(key, Entry::Queued { value, place, failures });
    }
}

impl<K, V> Default for WriteQueue<K, V> {
    fn default() -> Self {
        Self {
            entries: HashMap::default(),
            order: BTreeMap::new(),
            serial: 0,
            jitter: fastrand::Rng::with_seed(0),
        }
    }
}
