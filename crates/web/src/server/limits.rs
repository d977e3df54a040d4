//! What a client may cost, and how long anything may take.

use std::time::Duration;

/// The bounds on a [`Server`](crate::Server)'s work. The defaults suit scrapers, probes and a few people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections: 256. One more closes the one that has been quiet for longest, so a probe always gets in.
    pub connections: usize,
    /// Answers that are being made or sent, those to probes aside: 16. Each is held in memory until the client has
    /// taken it. One more gets a 503. Keep it below `connections`.
    pub answers: usize,
    /// Streams of events, which do not count as answers: 16.
    pub streams: usize,
    /// The body of a configuration that is to be checked, in bytes: 4 MiB.
    pub body_bytes: usize,
    /// The request line and the headers, in bytes: 32 KiB. More gets a 431.
    pub head_bytes: usize,
    /// From connecting to the end of the first request's head: 10 seconds.
    pub greeting_time: Duration,
    /// From a request's head until the client has taken the answer: 30 seconds.
    pub answer_time: Duration,
    /// From an answer to the end of the next request's head: 75 seconds, which outlasts the usual scrape intervals.
    pub idle_time: Duration,
    /// For a stream of events, whose token is checked only as it begins: an hour.
    pub stream_time: Duration,
    /// For how long one survey of the loop serves all requests: a second, or up to five times that while its answers are
    /// costly to make. Less costs the loop more.
    pub view_time: Duration,
    /// For one review of a token: 5 seconds. A request waits half as long for its turn.
    pub review_time: Duration,
    /// For how long a token is let in without another review, and so outlives its rights: a minute.
    pub access_cache_time: Duration,
    /// For one turn of the scheduling loop, before `/healthz` fails: a minute. An idle loop turns once a second.
    pub turn_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 256,
            answers: 16,
            streams: 16,
            body_bytes: 4 << 20,
            stream_time: Duration::from_hours(1),
            view_time: Duration::from_secs(1),
            head_bytes: 32 << 10,
            greeting_time: Duration::from_secs(10),
            answer_time: Duration::from_secs(30),
            idle_time: Duration::from_secs(75),
            review_time: Duration::from_secs(5),
            access_cache_time: Duration::from_mins(1),
            turn_time: Duration::from_mins(1),
        }
    }
}
