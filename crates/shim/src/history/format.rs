//! The history as text. Replicas of different releases read each other's, so version 1 never changes.

use bayplan_framework::model::Name;
use bayplan_scheduler::{History, RecentUse};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 900 << 10;

#[derive(Serialize, Deserialize)]
struct Document {
    version: u64,
    taken: String,
    queues: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    partition: Name,
    queue: String,
    share: f64,
}

impl Entry {
    fn is_in_range(&self) -> bool {
        (0.0..=1.0).contains(&self.share)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("it has version {0} of the format, and this release knows only version {VERSION}")]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

/// Leaves out the smallest shares if there is no room for all.
pub(super) fn encode(history: &History) -> serde_json::Result<String> {
    let entry = |recent: &RecentUse| Entry {
        partition: recent.partition.clone(),
        queue: recent.queue.to_string(),
        share: recent.share.clamp(0.0, 1.0),
    };
    let mut queues: Vec<_> = history.queues.iter().map(entry).filter(Entry::is_in_range).collect();
    queues.sort_by(|a, b| b.share.total_cmp(&a.share));
    let mut bytes = 0;
    let fitting = queues.iter().map_while(|entry| {
        bytes += serde_json::to_vec(entry).ok()?.len() + ",".len();
        (bytes <= MOST_BYTES).then_some(())
    });
    queues.truncate(fitting.count());
    let taken = Timestamp::try_from(history.taken).unwrap_or_default().to_string();
    serde_json::to_string(&Document { version: VERSION, taken, queues })
}

pub(super) fn decode(text: &str) -> Result<History, Unreadable> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    match serde_json::from_str::<Header>(text).map_err(damaged)?.version {
        VERSION => {}
        0 => return Err(damaged("there is no version 0")),
        newer => return Err(Unreadable::Newer(newer)),
    }
    let Document { taken, queues, .. } = serde_json::from_str(text).map_err(damaged)?;
    let queues = queues.into_iter().map(|entry| {
        if !entry.is_in_range() {
            return Err(damaged(format_args!("the share of {:?} is not from 0 to 1", entry.queue)));
        }
        Ok(RecentUse::new(entry.partition, entry.queue.parse().map_err(damaged)?, entry.share))
    });
    Ok(History::new(taken.parse::<Timestamp>().map_err(damaged)?.into(), queues.collect::<Result<_, _>>()?))
}

fn damaged(cause: impl std::fmt::Display) -> Unreadable {
    Unreadable::Damaged(cause.to_string())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    const VERSION_1: &str = concat!(
        r#"{"version":1,"taken":"2026-01-31T12:00:00.5Z","queues":["#,
        r#"{"partition":"edge","queue":"root.a.b","share":0.75},"#,
        r#"{"partition":"default","queue":"root.c","share":0.125}]}"#,
    );

    fn history(queues: impl IntoIterator<Item = (&'static str, impl AsRef<str>, f64)>) -> History {
        let queues = queues.into_iter().map(|(partition, queue, share)| {
            RecentUse::new(partition.into(), queue.as_ref().parse().unwrap(), share)
        });
        History::new(SystemTime::UNIX_EPOCH + Duration::from_millis(1_769_860_800_500), queues.collect())
    }

    #[test]
    fn version_1_reads_and_writes_as_it_always_has() {
        let history = history([("edge", "a.b", 0.75), ("default", "c", 0.125)]);
        assert_eq!(encode(&history).unwrap(), VERSION_1);
        assert_eq!(decode(VERSION_1), Ok(history));
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        assert_eq!(decode(r#"{"version":2,"queues":"packed"}"#), Err(Unreadable::Newer(2)));
        for (good, bad) in [("]}", ""), (":1,", ":0,"), ("0.75", "7.5"), ("a.b", "a..b"), ("01-31", "31-01")]
        {
            assert!(matches!(decode(&VERSION_1.replace(good, bad)), Err(Unreadable::Damaged(_))), "{bad}");
        }
    }

    #[test]
    fn what_is_written_can_always_be_read() {
        let odd = history([("default", "a", f64::NAN), ("default", "b", 1.000_001)]);
        assert_eq!(decode(&encode(&odd).unwrap()), Ok(history([("default", "b", 1.0)])));
    }

    #[test]
    fn the_largest_shares_are_kept_where_not_all_fit() {
        let all = history((0..16_384).map(|i| ("default", format!("{i:064}"), f64::from(i) / 16_384.0)));
        let text = encode(&all).unwrap();
        assert!((MOST_BYTES - 200..1 << 20).contains(&text.len()));
        let kept = decode(&text).unwrap().queues;
        assert!(kept.iter().eq(all.queues.iter().rev().take(kept.len())));
    }
}
