//! The cache of verdicts. It is told the time, and never sees a token but to hash it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::Verdict;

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
pub(super) enum Recall {
    Fresh(Verdict),
    /// It is due for another review.
    WasAllowed,
    Unknown,
}

struct Entry {
    verdict: Verdict,
    reviewed: Instant,
    /// Counted from the review.
    fresh_for: Duration,
}

pub(super) struct Verdicts {
    lifetime: Duration,
    allowed: HashMap<Key, Entry>,
    refused: HashMap<Key, Entry>,
}

impl Verdicts {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { lifetime, allowed: HashMap::new(), refused: HashMap::new() }
    }

    pub(super) fn recall(&self, key: &Key, now: Instant) -> Recall {
        let Some(entry) = self.allowed.get(key).or(self.refused.get(key)) else { return Recall::Unknown };
        match now.duration_since(entry.reviewed) {
            age if age < entry.fresh_for => Recall::Fresh(entry.verdict.clone()),
            age if age < GRACE && entry.verdict == Verdict::Allowed => Recall::WasAllowed,
            _ => Recall::Unknown,
        }
    }

    pub(super) fn record(&mut self, key: Key, verdict: Verdict, now: Instant) {
        self.allowed.remove(&key);
        self.refused.remove(&key);
        let (entries, fresh_for) = match verdict {
            Verdict::Allowed => (&mut self.allowed, self.lifetime),
            _ => (&mut self.refused, self.lifetime.min(RETRY_AFTER)),
        };
        if entries.len() >= CAPACITY
            && let Some((&oldest, _)) = entries.iter().min_by_key(|(_, entry)| entry.reviewed)
        {
            entries.remove(&oldest);
        }
        entries.insert(key, Entry { verdict, reviewed: now, fresh_for });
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
    fn a_verdict_ages_and_failed_reviews_draw_it_out_only_so_far() {
        let (mut verdicts, start) = (Verdicts::new(MINUTE), Instant::now());
        let [good, bad] = ["good", "bad"].map(|token| Key::new(token, "/metrics"));
        verdicts.record(good, Verdict::Allowed, start);
        verdicts.record(bad, Verdict::Unauthenticated, start);
        let recall = |verdicts: &Verdicts, age| [good, bad].map(|key| verdicts.recall(&key, start + age));
        assert_eq!(recall(&verdicts, RETRY_AFTER), [Recall::Fresh(Verdict::Allowed), Recall::Unknown]);
        assert_eq!(recall(&verdicts, MINUTE), [Recall::WasAllowed, Recall::Unknown]);

        let late = GRACE.saturating_sub(RETRY_AFTER / 2);
        assert_eq!([good, bad].map(|key| verdicts.extend(&key, start + late)), [true, false]);
        assert_eq!(recall(&verdicts, late), [Recall::Fresh(Verdict::Allowed), Recall::Unknown]);
        assert_eq!(recall(&verdicts, GRACE), [Recall::Unknown, Recall::Unknown]);
        assert!(!verdicts.extend(&good, start + GRACE));
    }

    #[test]
    fn ever_new_bad_tokens_take_bounded_room_and_push_out_no_good_one() {
        let (mut verdicts, now, good) = (Verdicts::new(MINUTE), Instant::now(), Key::new("good", "/"));
        verdicts.record(good, Verdict::Allowed, now);
        for serial in 0..CAPACITY + 100 {
            verdicts.record(Key::new(&serial.to_string(), "/"), Verdict::Unauthenticated, now);
        }
        assert_eq!(verdicts.refused.len(), CAPACITY);
        assert_eq!(verdicts.recall(&good, now), Recall::Fresh(Verdict::Allowed));
    }
}
