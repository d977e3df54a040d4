//! Saying that tests did not run.

use std::env;
use std::io::{self, Write};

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

/// Writes to standard error itself: the test harness hides what `eprintln!` says in a passing test.
pub(crate) fn announce(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{text}");
}
