//! Whether to try again after a failure, and how long to wait.

use std::time::Duration;

use bayplan_kubernetes::api::ApiError;

const FIRST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(8);

/// The wait after `failures` in a row. It doubles up to a limit.
pub(crate) fn after(failures: u32) -> Duration {
    FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST)
}

/// Between half of `wait` and all of it, so that those who failed together do not return together.
pub(crate) fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Whether the same request may succeed later.
pub(crate) fn may_pass(error: &ApiError) -> bool {
    matches!(error.code(), None | Some(401 | 408 | 429 | 500..))
}
