//! When a pod arrives and how long it runs. Only a replay uses this.

use std::time::{Duration, SystemTime};

use bayplan_kubernetes::wire;
use jiff::fmt::friendly::SpanParser;

use super::defaults::is_stored;
use crate::error::Refusal;
use crate::manifests::Entry;

const RUNTIME: &str = "bayplan.io/runtime";
/// As good as for ever, and safe to add to any time.
const LONGEST_RUNTIME: Duration = Duration::from_hours(24 * 365 * 100);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    pub(crate) arrival: Arrival,
    /// Without one, it runs for as long as it declares, else for ever.
    pub(crate) runtime: Option<Duration>,
    pub(crate) past: Past,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Arrival {
    #[default]
    AtTheStart,
    At(SystemTime),
    /// When another pod of its Job has ended.
    InTurn,
    /// With its [stage](super::Stage).
    InStage,
}

/// What a real cluster has done with a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Past {
    #[default]
    Nothing,
    Placed,
    Succeeded,
    Failed,
}

impl Past {
    pub(crate) fn is_over(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl Timing {
    pub(super) fn of(entry: &Entry, pod: &wire::Pod) -> Result<Self, Refusal> {
        let started = pod.status.start_time.as_ref().and_then(wire::Time::valid);
        let recorded = || entry.finished?.duration_since(started?).ok();
        Ok(Self {
            arrival: created(&pod.metadata)?.map_or(Arrival::AtTheStart, Arrival::At),
            runtime: stated_runtime(&pod.metadata)?.or_else(recorded).map(|time| time.min(LONGEST_RUNTIME)),
            past: match pod.status.phase {
                wire::Phase::Succeeded => Past::Succeeded,
                wire::Phase::Failed => Past::Failed,
                _ if pod.node().is_some() && is_stored(&pod.metadata) => Past::Placed,
                _ => Past::Nothing,
            },
        })
    }
}

pub(super) fn created(meta: &wire::Meta) -> Result<Option<SystemTime>, Refusal> {
    match &meta.creation_timestamp {
        Some(wire::Time::Invalid(cause)) => Err(Refusal::invalid("metadata.creationTimestamp", &**cause)),
        given => Ok(given.as_ref().and_then(wire::Time::valid)),
    }
}

fn stated_runtime(meta: &wire::Meta) -> Result<Option<Duration>, Refusal> {
    let Some(text) = meta.annotations.get(&RUNTIME).filter(|text| !text.is_empty()) else { return Ok(None) };
    let runtime = SpanParser::new().parse_duration(text).ok().and_then(|time| time.try_into().ok());
    runtime.map(Some).ok_or_else(|| {
        let cause = format!("{text:?} is not a duration; write it in h, m or s, such as 90s or 1h30m");
        Refusal::invalid(format!("metadata.annotations.{RUNTIME}"), cause)
    })
}
