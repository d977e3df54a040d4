//! Finds at run time what the types cannot see.
//!
//! The order is checked by class, so a mistake is reported the first time it is made, whether or not
//! another thread is there to deadlock with. Each [`Report`] is logged through `tracing` at ERROR, passed to
//! the [handler](set_handler), and followed by the [`Reaction`]. The environment is read once, on first use:
//!
//! | Variable | Default | Effect |
//! |---|---|---|
//! | `DEADLOCK_DETECTION_ENABLED` | `false`; `true` with the `strict` feature | Checks the order and times waits |
//! | `DEADLOCK_TIMEOUT_SECONDS` | `60` | A longer wait for one lock is reported; zero or less times nothing |
//! | `DEADLOCK_EXIT` | `false` | Exits with status 1 after a report |
//! | `DEADLOCK_DISABLE_LOCK_ORDER` | `false` | Leaves only the timing and the check for re-entry |
//!
//! Booleans are spelt as in Go: `1`, `t`, `T`, `true`, `True`, `TRUE`, and the same for false. A value that
//! does not parse means the default.

mod dispatch;
mod held;
mod report;
mod settings;

use std::{panic::Location, ptr, time::Duration};

pub use dispatch::set_handler;
pub(crate) use held::HeldLock;
pub use report::{Access, Acquisition, Problem, Report};
pub use settings::{Reaction, Settings, configure, disable, settings};

use crate::ClassInfo;

/// Takes `raw`. With detection off, this adds one relaxed load to `lock`.
#[inline]
#[track_caller]
pub(crate) fn acquire<'a, Raw, Guard>(
    raw: &'a Raw,
    class: &'static ClassInfo,
    access: Access,
    lock: impl FnOnce(&'a Raw) -> Guard,
    lock_within: impl FnOnce(&'a Raw, Duration) -> Option<Guard>,
) -> (Option<HeldLock>, Guard) {
    if settings::may_be_enabled() {
        acquire_watched(raw, class, access, lock, lock_within)
    } else {
        (None, lock(raw))
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn acquire_watched<'a, Raw, Guard>(
    raw: &'a Raw,
    class: &'static ClassInfo,
    access: Access,
    lock: impl FnOnce(&'a Raw) -> Guard,
    lock_within: impl FnOnce(&'a Raw, Duration) -> Option<Guard>,
) -> (Option<HeldLock>, Guard) {
    let settings = settings();
    if !settings.enabled || dispatch::in_progress() {
        return (None, lock(raw));
    }
    let wanted = Acquisition { class, address: ptr::from_ref(raw).addr(), access, site: Location::caller() };
    if let Some(report) = held::with_this_thread(|held| check(wanted, held, settings.check_order)).flatten() {
        dispatch::raise(&report, settings.reaction);
    }
    let in_time = settings.timeout.and_then(|timeout| {
        lock_within(raw, timeout).or_else(|| {
            let report =
                Report { problem: Problem::LongWait(timeout), wanted, held: held::holders_of(&wanted) };
            dispatch::raise(&report, settings.reaction);
            None
        })
    });
    let guard = in_time.unwrap_or_else(|| lock(raw));
    (HeldLock::record(wanted), guard)
}

/// What is wrong, if anything, with taking `wanted` on a thread that has `held`.
fn check(wanted: Acquisition, held: &[Acquisition], check_order: bool) -> Option<Report> {
    let report = |problem, held: &Acquisition| Report { problem, wanted, held: vec![*held] };
    if let Some(same) = held.iter().find(|held| held.is_same_lock(&wanted)) {
        return Some(report(Problem::Reentry, same));
    }
    if !check_order {
        return None;
    }
    held.iter().rev().find_map(|held| {
        if !wanted.class.is_below(held.class) {
            Some(report(Problem::WrongOrder, held))
        } else if held.access == Access::Exclusive && !held.class.nests_when_exclusive {
            Some(report(Problem::UnderExclusive, held))
        } else {
            None
        }
    })
}
