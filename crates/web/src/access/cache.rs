//! The cache of decisions. It is told the time, and never sees a token but to hash it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::{Finding, Question};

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
    pub(super) fn new(token: &str, question: &Question) -> Self {
        let (kind, subject) = match question {
            Question::Path(path) => (0, path.as_str()),
            Question::Namespaces { only } => (1, only.as_deref().unwrap_or_default()),
        };
        let mut hash = Context::new(&SHA256);
        for part in [&token.len().to_le_bytes()[..], token.as_bytes(), &[kind], subject.as_bytes()] {
            hash.update(part);
        }
        let mut key = [0; SHA256_OUTPUT_LEN];
        key.copy_from_slice(hash.finish().as_ref());
        Self(key)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Fresh(Finding),
    /// It is due for another review.
    WasAllowed,
    Unknown,
}

struct Entry {
    finding: Finding,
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
            age if age < entry.fresh_for => Lookup::Fresh(entry.finding.clone()),
            age if age < GRACE && entry.finding.lets_in() => Lookup::WasAllowed,
            _ => Lookup::Unknown,
        }
    }

    pub(super) fn record(&mut self, key: Key, finding: Finding, now: Instant) {
        self.allowed.remove(&key);
        self.refused.remove(&key);
        let entries = if finding.lets_in() { &mut self.allowed } else { &mut self.refused };
        // Finding that a token has no namespace takes a review for each, so that is not repeated any sooner.
        let is_cheap_refusal = !finding.lets_in() && matches!(finding, Finding::Path(_));
        let fresh_for = if is_cheap_refusal { self.lifetime.min(RETRY_AFTER) } else { self.lifetime };
        if entries.len() >= CAPACITY
            && let Some((&oldest, _)) = entries.iter().min_by_key(|(_, entry)| entry.reviewed)
        {
            entries.remove(&oldest);
        }
        entries.insert(key, Entry { finding, reviewed: now, fresh_for });
    }

    /// A review has failed. Returns an earlier finding, if that lets the token in for a little longer.
    pub(super) fn extend(&mut self, key: &Key, now: Instant) -> Option<Finding> {
        let entry = self.allowed.get_mut(key)?;
        let age = now.duration_since(entry.reviewed);
        entry.fresh_for = GRACE.min(age + self.lifetime.min(RETRY_AFTER));
        (age < GRACE).then(|| entry.finding.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::AccessDecision;

    const MINUTE: Duration = Duration::from_mins(1);
    const ALLOWED: Finding = Finding::Path(AccessDecision::Allowed);
    const UNKNOWN: Finding = Finding::Path(AccessDecision::Unauthenticated);

    fn key(token: &str) -> Key {
        Key::new(token, &Question::Path("/metrics".to_owned()))
    }

    #[test]
    fn a_decision_ages_and_failed_reviews_extend_it_only_so_far() {
        let (mut cache, start) = (DecisionCache::new(MINUTE), Instant::now());
        let [good, bad] = ["good", "bad"].map(key);
        cache.record(good, ALLOWED, start);
        cache.record(bad, UNKNOWN, start);
        let look_up = |cache: &DecisionCache, age| [good, bad].map(|key| cache.look_up(&key, start + age));
        assert_eq!(look_up(&cache, RETRY_AFTER), [Lookup::Fresh(ALLOWED), Lookup::Unknown]);
        assert_eq!(look_up(&cache, MINUTE), [Lookup::WasAllowed, Lookup::Unknown]);

        let late = GRACE.saturating_sub(RETRY_AFTER / 2);
        assert_eq!([good, bad].map(|key| cache.extend(&key, start + late)), [Some(ALLOWED), None]);
        assert_eq!(look_up(&cache, late), [Lookup::Fresh(ALLOWED), Lookup::Unknown]);
        assert_eq!(look_up(&cache, GRACE), [Lookup::Unknown, Lookup::Unknown]);
        assert_eq!(cache.extend(&good, start + GRACE), None);
    }

    #[test]
    fn ever_new_bad_tokens_take_bounded_room_and_push_out_no_good_one() {
        let (mut cache, now, good) = (DecisionCache::new(MINUTE), Instant::now(), key("good"));
        cache.record(good, ALLOWED, now);
        for serial in 0..CAPACITY + 100 {
            cache.record(key(&serial.to_string()), UNKNOWN, now);
        }
        assert_eq!(cache.refused.len(), CAPACITY);
        assert_eq!(cache.look_up(&good, now), Lookup::Fresh(ALLOWED));
    }
}
