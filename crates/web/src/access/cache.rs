//! The cache of decisions. It is told the time, and never sees a token but to hash it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::AccessDecision;

/// Of each kind, so that bad tokens never push out good ones.
const CAPACITY: usize = 1024;
/// For how long a refusal stands, and for how long a review that failed is not tried again.
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// While reviews fail, a token that was allowed stays so until its last review is this old. The metrics are
/// needed most when the API server is down.
const GRACE: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; SHA256_OUTPUT_LEN]);

impl Key {
    pub(super) fn new(token: &str, path: &str) -> Self {
        let mut hash = Context::new(&SHA256);
        for part in [&token.len().to_le_bytes(), token.as_bytes(), path.as_bytes()] {
            hash.update(part);
        }
        let mut key = [0; SHA256_OUTPUT_LEN];
        key.copy_from_slice(hash.finish().as_ref());
        Self(key)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Fresh(AccessDecision),
    /// It is due for another review.
    WasAllowed,
    Unknown,
}

struct Entry {
    decision: AccessDecision,
    reviewed: Instant,
    /// Counted from the review.
    fresh_for: Duration,
}

pub(super) struct DecisionCache {
    lifetime: Duration,
    allowed: HashMap<Key, Entry>,
    refused: HashMap<Key, Entry>,
}

impl DecisionCache {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { lifetime, allowed: HashMap::new(), refused: HashMap::new() }
    }

    pub(super) fn look_up(&self, key: &Key, now: Instant) -> Lookup {
        let Some(entry) = self.allowed.get(key).or(self.refused.get(key)) else { return Lookup::Unknown };
        match now.duration_since(entry.reviewed) {
            age if age < entry.fresh_for => Lookup::Fresh(entry.decision.clone()),
            age if age < GRACE && entry.decision == AccessDecision::Allowed => Lookup::WasAllowed,
            _ => Lookup::Unknown,
        }
    }

    pub(super) fn record(&mut self, key: Key, decision: AccessDecision, now: Instant) {
        self.allowed.remove(&key);
        self.refused.remove(&key);
        let (entries, fresh_for) = match decision {
            AccessDecision::Allowed => (&mut self.allowed, self.lifetime),
            _ => (&mut self.refused, self.lifetime.min(RETRY_AFTER)),
        };
        if entries.len() >= CAPACITY
            && let Some((&oldest, _)) = entries.iter().min_by_key(|(_, entry)| entry.reviewed)
        {
            entries.remove(&oldest);
        }
        entries.insert(key, Entry { decision, reviewed: now, fresh_for });
    }

    /// A review has failed. Returns whether an earlier one lets the token in for a little longer.
    pub(super) fn extend(&mut self, key: &Key, now: Instant) -> bool {
        self.allowed.get_mut(key).is_some_and(|entry| {
            let age = now.duration_since(entry.reviewed);
            entry.fresh_for = GRACE.min(age + self.lifetime.min(RETRY_AFTER));
            age < GRACE
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    #[test]
    fn a_decision_ages_and_failed_reviews_extend_it_only_so_far() {
        let (mut cache, start) = (DecisionCache::new(MINUTE), Instant::now());
        let [good, bad] = ["good", "bad"].map(|token| Key::new(token, "/metrics"));
        cache.record(good, AccessDecision::Allowed, start);
        cache.record(bad, AccessDecision::Unauthenticated, start);
        let look_up = |cache: &DecisionCache, age| [good, bad].map(|key| cache.look_up(&key, start + age));
        assert_eq!(look_up(&cache, RETRY_AFTER), [Lookup::Fresh(AccessDecision::Allowed), Lookup::Unknown]);
        assert_eq!(look_up(&cache, MINUTE), [Lookup::WasAllowed, Lookup::Unknown]);

        let late = GRACE.saturating_sub(RETRY_AFTER / 2);
        assert_eq!([good, bad].map(|key| cache.extend(&key, start + late)), [true, false]);
        assert_eq!(look_up(&cache, late), [Lookup::Fresh(AccessDecision::Allowed), Lookup::Unknown]);
        assert_eq!(look_up(&cache, GRACE), [Lookup::Unknown, Lookup::Unknown]);
        assert!(!cache.extend(&good, start + GRACE));
    }

    #[test]
    fn ever_new_bad_tokens_take_bounded_room_and_push_out_no_good_one() {
        let (mut cache, now, good) = (DecisionCache::new(MINUTE), Instant::now(), Key::new("good", "/"));
        cache.record(good, AccessDecision::Allowed, now);
        for serial in 0..CAPACITY + 100 {
            cache.record(Key::new(&serial.to_string(), "/"), AccessDecision::Unauthenticated, now);
        }
        assert_eq!(cache.refused.len(), CAPACITY);
        assert_eq!(cache.look_up(&good, now), Lookup::Fresh(AccessDecision::Allowed));
    }
}
