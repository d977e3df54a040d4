//! Honours `Retry-After`.

use std::time::{Duration, Instant};

use http::Response;
use http::header::RETRY_AFTER;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use tokio::sync::watch;

const SHORTEST: Duration = Duration::from_millis(200);
/// API Priority and Fairness asks for no more, and a proxy's mistake must not stop scheduling for a day.
const LONGEST: Duration = Duration::from_secs(32);

/// Holds back one class of requests for as long as the server has asked.
#[derive(Debug)]
pub(crate) struct Gate(watch::Sender<Instant>);

impl Default for Gate {
    fn default() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }
}

impl Gate {
    /// Closes if `response` asks for a pause.
    pub(crate) fn close_if_asked<B>(&self, response: &Response<B>) {
        let header = response.headers().get(RETRY_AFTER).filter(|_| !response.status().is_success());
        if let Some(pause) = header.and_then(|header| pause(header.to_str().ok()?, Timestamp::now())) {
            self.close_for(pause);
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        *self.0.borrow() > Instant::now()
    }

    pub(crate) fn close_for(&self, pause: Duration) {
        self.0.send_modify(|opens| *opens = (*opens).max(Instant::now() + pause));
    }

    /// How long to wait, if it is closed. Up to a quarter is added, so that not all return at once.
    pub(super) fn wait(&self) -> Option<Duration> {
        let left = self.0.borrow().saturating_duration_since(Instant::now());
        (!left.is_zero()).then(|| left.mul_f64(1.0 + fastrand::f64() / 4.0))
    }
}

/// The API server gives seconds; a proxy may give a date.
fn pause(header: &str, now: Timestamp) -> Option<Duration> {
    let asked = if let Ok(seconds) = header.trim().parse() {
        Duration::from_secs(seconds)
    } else {
        now.duration_until(DateTimeParser::new().parse_timestamp(header).ok()?).try_into().unwrap_or_default()
    };
    Some(asked.clamp(SHORTEST, LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_either_form_and_kept_within_bounds() {
        let now = "2026-01-31T12:00:00Z".parse().unwrap();
        for (header, expected) in [
            ("3", Some(Duration::from_secs(3))),
            ("0", Some(SHORTEST)),
            ("18446744073709551615", Some(LONGEST)),
            ("Sat, 31 Jan 2026 12:00:07 GMT", Some(Duration::from_secs(7))),
            ("Fri, 30 Jan 2026 12:00:07 GMT", Some(SHORTEST)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(pause(header, now), expected, "{header}");
        }
    }
}
