//! How long a pod may run, and whether it may be evicted.

use std::time::Duration;

use bayplan_scheduler::{Consent, Submission};
use jiff::fmt::friendly::SpanParser;

use super::Conversion;
use super::findings::Field;
use super::key::Key;
use super::key::Malformed;
use super::known_keys::{
    EVICTABLE_BACKFILL, EVICTIONS_COUNT, KAI_PREEMPTIBILITY, KOORDINATOR_PREEMPTIBLE, MAX_RUNTIME, MOVABLE,
    PREEMPTABLE, VOLCANO_PREEMPTABLE, YUNIKORN_PREEMPTABLE,
};
use crate::wire::{self, Meta};

/// As good as for ever, and safe to add to any time.
const LONGEST_RUNTIME: Duration = Duration::from_hours(24 * 365 * 100);

impl Conversion<'_> {
    pub(super) fn lifetime(&mut self, submission: &mut Submission, pod: &wire::Pod) {
        let meta = &pod.metadata;
        let deadline = pod.spec.active_deadline_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let deadline = deadline.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let declared = self.findings.accept(max_runtime(meta)).flatten();
        submission.max_runtime = declared.or(deadline).map(|runtime| runtime.min(LONGEST_RUNTIME));
        // A running pod whose annotation cannot be read may have meant to refuse eviction.
        submission.consent = self.findings.accept(consent(meta)).unwrap_or(Consent::Refused);
        submission.movable = self.findings.accept(switch(MOVABLE, meta)).unwrap_or(Some(false));
        submission.is_node_agent = meta.is_node_agent();
        submission.grace_ends =
            self.findings.time(Field::Root("metadata.deletionTimestamp"), meta.deletion_timestamp.as_ref());
        let grace = meta.deletion_grace_period_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        submission.grace = grace.map(std::time::Duration::from_secs);
    }
}

fn max_runtime(meta: &Meta) -> Result<Option<Duration>, Malformed> {
    let Some(text) = MAX_RUNTIME.of(meta) else { return Ok(None) };
    let runtime = SpanParser::new().parse_duration(text).ok().filter(jiff::SignedDuration::is_positive);
    let wanted = "a duration above zero in h, m or s, such as 10m or 1h30m";
    runtime.map(|runtime| Some(runtime.unsigned_abs())).ok_or_else(|| MAX_RUNTIME.expected(wanted, text))
}

/// Of several answers the most protective counts, except that Bayplan's own overrules those of other systems.
fn consent(meta: &Meta) -> Result<Consent, Malformed> {
    let willing =
        if switch(EVICTABLE_BACKFILL, meta)? == Some(true) { Consent::Eager } else { Consent::Silent };
    let refuses_another = || {
        Key::first(VOLCANO_PREEMPTABLE, meta).is_some_and(|(_, text)| flag(text) != Some(true))
            || KAI_PREEMPTIBILITY.of(meta).is_some_and(|text| text.eq_ignore_ascii_case("non-preemptible"))
            || KOORDINATOR_PREEMPTIBLE.of(meta) == Some("false")
    };
    Ok(match switch(PREEMPTABLE, meta)? {
        Some(false) => Consent::Refused,
        None if refuses_another() => Consent::Refused,
        None if YUNIKORN_PREEMPTABLE.of(meta) == Some("false") => Consent::Reluctant,
        Some(true) | None => willing,
    })
}

/// Whether a pod's owner wants an eviction to count as a failure of its Job.
pub(crate) fn do_evictions_count(meta: &Meta) -> bool {
    EVICTIONS_COUNT.of(meta).and_then(flag) == Some(true)
}

fn switch(key: Key, meta: &Meta) -> Result<Option<bool>, Malformed> {
    key.of(meta).map(|text| flag(text).ok_or_else(|| key.expected(r#""true" or "false""#, text))).transpose()
}

/// A boolean, in the spellings that Go accepts.
pub(super) fn flag(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
