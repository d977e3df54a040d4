//! Who may take a lease, judged by this process's monotonic clock alone.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

/// One candidate's view of a lease.
#[derive(Debug)]
pub struct LeaseObserver {
    identity: String,
    duration: Duration,
    /// The lease as last read, and since when it has read so. The times inside it come from another
    /// machine's clock, so they count only by changing.
    seen: Option<(LeaseSpec, Instant)>,
}

impl LeaseObserver {
    /// For the candidate `identity`, whose claims last for `duration`.
    pub fn new(identity: String, duration: Duration) -> Self {
        Self { identity, duration, seen: None }
    }

    /// Whether `lease` names this candidate.
    pub fn holds(&self, lease: &LeaseSpec) -> bool {
        lease.holder_identity.as_ref() == Some(&self.identity)
    }

    /// What to write in place of `lease`, or else the name of the holder whose term is running.
    pub fn claim(&mut self, lease: &LeaseSpec, now: Instant, wall: Timestamp) -> Result<LeaseSpec, String> {
        let since = self.seen.take().filter(|(seen, _)| seen == lease).map_or(now, |(_, since)| since);
        self.seen = Some((lease.clone(), since));

        let mut claim = lease.clone();
        if !self.holds(lease) {
            let seconds = lease.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            let is_running = now.duration_since(since) < seconds.map_or(self.duration, Duration::from_secs);
            if let Some(holder) = lease.holder_identity.as_ref().filter(|name| is_running && !name.is_empty())
            {
                return Err(holder.clone());
            }
            claim.holder_identity = Some(self.identity.clone());
            claim.acquire_time = Some(MicroTime(wall));
            claim.lease_transitions =
                Some(lease.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        claim.renew_time = Some(MicroTime(wall));
        claim.lease_duration_seconds =
            Some(self.duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        Ok(claim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(15);

    fn wall(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn held_by_a(now: Instant) -> (LeaseObserver, LeaseSpec) {
        let mut a = LeaseObserver::new("a".to_owned(), TERM);
        let lease = a.claim(&LeaseSpec::default(), now, wall(0)).unwrap();
        (a, lease)
    }

    #[test]
    fn a_rival_waits_a_whole_term_whatever_the_wall_clocks_say() {
        let start = Instant::now();
        let (_, lease) = held_by_a(start);
        let mut b = LeaseObserver::new("b".to_owned(), Duration::from_secs(1));
        assert_eq!(b.claim(&lease, start, wall(1_000_000)), Err("a".to_owned()));
        assert!(b.claim(&lease, start + TERM / 2, wall(2_000_000)).is_err());
        let taken = b.claim(&lease, start + TERM, wall(0)).unwrap();
        assert!(b.holds(&taken) && taken.lease_transitions == Some(1));
    }

    #[test]
    fn a_renewal_starts_the_term_again() {
        let start = Instant::now();
        let (mut a, lease) = held_by_a(start);
        let mut b = LeaseObserver::new("b".to_owned(), TERM);
        assert!(b.claim(&lease, start, wall(0)).is_err());
        let renewed = a.claim(&lease, start, wall(2)).unwrap();
        assert_eq!((&renewed.acquire_time, renewed.lease_transitions), (&lease.acquire_time, Some(0)));
        assert!(b.claim(&renewed, start + TERM, wall(0)).is_err());
    }

    #[test]
    fn a_released_lease_is_taken_at_once() {
        let now = Instant::now();
        for holder_identity in [None, Some(String::new())] {
            let released = LeaseSpec { holder_identity, ..held_by_a(now).1 };
            assert!(LeaseObserver::new("b".to_owned(), TERM).claim(&released, now, wall(0)).is_ok());
        }
    }
}
