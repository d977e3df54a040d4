//! Whether to try again after a failure, and how long to wait.

use std::time::Duration;

use bayplan_kubernetes::api::ApiError;

/// Short enough that a single failure is hardly noticed.
const FIRST: Duration = Duration::from_millis(200);
/// Bounds how long recovery lags behind the end of an outage.
const LONGEST: Duration = Duration::from_secs(8);
/// Each further request that is retried lengthens the longest wait by this much.
const SPACING: Duration = Duration::from_millis(50);
const LONGEST_AMONG_MANY: Duration = Duration::from_mins(5);

/// The wait after `failures` in a row. It doubles up to a limit.
pub(crate) fn after(failures: u32) -> Duration {
    among(1, failures)
}

/// The same for one of `count` requests. If all keep failing, they slow to about 20 a second between them.
pub(crate) fn among(count: usize, failures: u32) -> Duration {
    let longest =
        SPACING.saturating_mul(count.try_into().unwrap_or(u32::MAX)).clamp(LONGEST, LONGEST_AMONG_MANY);
    FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}

/// Between half of `wait` and all of it, so that those who failed together do not return together.
pub(crate) fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Whether the same request may succeed later.
pub(crate) fn is_transient(error: &ApiError) -> bool {
    matches!(error.code(), None | Some(401 | 408 | 429 | 500..))
}

/// Whether to repeat a write that nothing else would make up for. An API server that is starting may answer 403
/// by mistake, and after a conflict the watch brings the version to try again with.
pub(crate) fn is_worth_repeating(error: &ApiError) -> bool {
    is_transient(error) || matches!(error.code(), Some(403 | 409))
}
