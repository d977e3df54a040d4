//! How much the shim asks of the API server. The lease is subject to none of it.

mod gate;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

pub(crate) use self::gate::Gate;

/// With the outbox's writes, this stays within the 100 streams that a server grants one connection. A
/// request beyond those would wait inside the client, where the lease is not checked.
const MOST_BINDS_ON_THE_WIRE: usize = 64;

/// A watch's length is derived from the request timeout, and is asked for in whole seconds.
pub(crate) const SHORTEST_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// A watch lasts twice the request timeout, and kube refuses to ask for one of 295 seconds or more.
pub(crate) const LONGEST_REQUEST_TIMEOUT: Duration = Duration::from_mins(2);

/// The bounds on a shim's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most requests a second; by default there is no limit. Watches and discovery do not count.
    pub qps: Option<NonZeroU32>,
    /// How many may go at once after a lull; by default, a second's worth.
    pub burst: Option<NonZeroU32>,
    /// The longest that one call may take, from a second to two minutes. Raising it also delays the discovery of a
    /// stale watch.
    pub request_timeout: Duration,
    /// The most binds that are sent and unanswered. Above 64 it changes nothing.
    pub max_binds_in_flight: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            qps: None,
            burst: None,
            request_timeout: Duration::from_secs(15),
            max_binds_in_flight: NonZeroUsize::MAX,
        }
    }
}

impl Limits {
    fn bind_slots(&self) -> usize {
        self.max_binds_in_flight.get().min(MOST_BINDS_ON_THE_WIRE)
    }
}

/// Keeps a shim within its [`Limits`], and changes them from any thread.
#[derive(Clone, Debug)]
pub struct Throttle {
    state: watch::Sender<State>,
    /// It has one permit, and is fair: only the first in line looks at the clock.
    waiters: Arc<Semaphore>,
}

#[derive(Debug)]
struct State {
    limits: Limits,
    /// When the last request would have been sent at the steady rate. A burst moves this into the future.
    paid_until: Instant,
    bind_slots: Arc<Semaphore>,
}

impl State {
    fn new(limits: Limits, now: Instant) -> Self {
        let bind_slots = Arc::new(Semaphore::new(limits.bind_slots()));
        Self { limits, paid_until: now, bind_slots }
    }

    /// Counts a request if the rate allows one, and else says how long until it does.
    fn admit(&mut self, now: Instant) -> Option<Duration> {
        let qps = self.limits.qps?;
        let interval = Duration::from_secs(1) / qps.get();
        let credit = interval * (self.limits.burst.unwrap_or(qps).get() - 1);
        let wait = self.paid_until.saturating_duration_since(now).saturating_sub(credit);
        if wait.is_zero() {
            self.paid_until = self.paid_until.max(now) + interval;
        }
        Some(wait).filter(|wait| !wait.is_zero())
    }
}

impl Throttle {
    pub(crate) fn new() -> Self {
        let state = watch::Sender::new(State::new(Limits::default(), Instant::now()));
        Self { state, waiters: Arc::new(Semaphore::new(1)) }
    }

    /// Applies `limits` from now on. A watch keeps its deadlines until its resource is next listed.
    pub fn set(&self, limits: Limits) {
        self.state.send_modify(|state| {
            if limits.bind_slots() != state.limits.bind_slots() {
                state.bind_slots = Arc::new(Semaphore::new(limits.bind_slots()));
            }
            if (limits.qps, limits.burst) != (state.limits.qps, state.limits.burst) {
                state.paid_until = Instant::now();
            }
            state.limits = limits;
        });
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.state.borrow().limits.request_timeout.clamp(SHORTEST_REQUEST_TIMEOUT, LONGEST_REQUEST_TIMEOUT)
    }

    /// There is no deadline here: the binds ahead of this one each have theirs.
    pub(crate) async fn bind_slot(&self) -> Option<OwnedSemaphorePermit> {
        let slots = Arc::clone(&self.state.borrow().bind_slots);
        slots.acquire_owned().await.ok()
    }

    /// Waits until `gate` is open and the rate allows another request. It is safe to cancel.
    pub(crate) async fn turn(&self, gate: &Gate) {
        loop {
            self.pass(gate).await;
            if self.state.borrow().limits.qps.is_none() {
                return;
            }
            let _first = self.waiters.acquire().await;
            self.wait_while(|| self.admit()).await;
            if !gate.is_closed() {
                return;
            }
        }
    }

    /// Waits until `gate` is open, for a request that the rate does not count.
    pub(crate) async fn pass(&self, gate: &Gate) {
        self.wait_while(|| gate.wait()).await;
    }

    fn admit(&self) -> Option<Duration> {
        let mut wait = None;
        // Nobody needs waking for this.
        self.state.send_if_modified(|state| {
            wait = state.admit(Instant::now());
            false
        });
        wait
    }

    async fn wait_while(&self, wait: impl Fn() -> Option<Duration>) {
        let mut changes = self.state.subscribe();
        while let Some(wait) = wait() {
            _ = timeout(wait, changes.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds at which an eager caller sends `count` requests, after an idle hour.
    fn sent(qps: u32, burst: u32, count: usize) -> Vec<u128> {
        let limits = Limits { qps: NonZeroU32::new(qps), burst: NonZeroU32::new(burst), ..Limits::default() };
        let mut state = State::new(limits, Instant::now());
        let start = Instant::now() + Duration::from_hours(1);
        let mut now = start;
        let send = || {
            while let Some(wait) = state.admit(now) {
                now += wait;
            }
            (now - start).as_millis()
        };
        std::iter::repeat_with(send).take(count).collect()
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_steady_rate() {
        assert_eq!(sent(10, 3, 5), [0, 0, 0, 100, 200]);
        assert_eq!(sent(2, 0, 4), [0, 0, 500, 1000]);
        assert_eq!(sent(0, 1, 3), [0; 3]);
        assert_eq!(sent(1, u32::MAX, 3), [0; 3]);
        assert_eq!(sent(u32::MAX, 1, 3), [0; 3]);
    }
}
