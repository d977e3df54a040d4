//! Saying that tests did not run.

use std::io::{self, Write};
use std::{env, thread};

use crate::Unavailable;

/// Says loudly that `what` is skipped and how to get what it needs. Where `CI` is set, fails instead.
pub fn report_skipped(what: &str, why: &Unavailable) -> Result<(), Unavailable> {
    if env::var_os("CI").is_some_and(|value| !value.is_empty()) {
        return Err(why.clone());
    }
    let rule = "!".repeat(100);
    announce(&format!("\n{rule}\nSKIPPED: {what}\n{why}\n{rule}"));
    Ok(())
}

/// What the running test needs, or `None` once it is reported as skipped. Panics where `CI` is set.
pub(crate) fn or_skip<T>(needed: Result<T, Unavailable>) -> Option<T> {
    let skip = |why| {
        if let Err(why) = report_skipped(thread::current().name().unwrap_or("an end-to-end test"), &why) {
            panic!("CI is set, so this test may not be skipped: {why}");
        }
    };
    needed.map_err(skip).ok()
}

/// Writes to standard error itself: the test harness hides what `eprintln!` says in a passing test.
pub(crate) fn announce(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{text}");
}
