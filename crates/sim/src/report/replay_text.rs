//! The text report of a replay.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use super::text::{MAX_NAMES, MAX_ROWS, causes, table, withheld};
use super::{PodPhase, ReplayResult, Report, Utilisation, Waits};
use crate::layout::{bar, counted, escape_controls, grid, short_duration};

const HEADINGS: [&str; 6] = ["", "jobs", "median", "p95", "worst", "never started"];

pub(super) fn write(f: &mut Formatter<'_>, report: &Report, replay: &ReplayResult) -> fmt::Result {
    let count = |phase| report.pods.iter().filter(|pod| pod.phase == phase).count();
    writeln!(
        f,
        "{} over {}: {} succeeded, {} failed, {} running, {} waiting, {}",
        counted(report.nodes, "node"),
        short_duration(replay.span),
        counted(count(PodPhase::Succeeded), "pod"),
        count(PodPhase::Failed),
        count(PodPhase::Running),
        count(PodPhase::Pending),
        counted(report.evicted.len(), "eviction"),
    )?;
    table(f, "Utilisation", &replay.utilisation.iter().map(utilisation).collect::<Vec<_>>())?;
    waits(f, replay, report.partitions.len() > 1)?;
    let evictions =
        replay.evictions.iter().map(|(cause, count)| [cause.as_str().to_owned(), count.to_string()]);
    table(f, "Evictions", &evictions.collect::<Vec<_>>())?;
    withheld(f, report)?;
    if !replay.never_started.is_empty() {
        let (named, rest) = replay.never_started.split_at(replay.never_started.len().min(MAX_NAMES));
        let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        writeln!(f, "\nNever started: {}{rest}", escape_controls(&named.join(", ")))?;
    }
    causes(f, "Waiting at the end", PodPhase::Pending, &report.pods)?;
    causes(f, "Failed", PodPhase::Failed, &report.pods)
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a share is small and positive")]
fn utilisation(Utilisation { name, share }: &Utilisation) -> [String; 2] {
    let percent = share * 100.0;
    [name.to_string(), format!("{} {percent:>5.1}%", bar(percent.round() as u128))]
}

fn waits(f: &mut Formatter<'_>, replay: &ReplayResult, names_partitions: bool) -> fmt::Result {
    if replay.waits.jobs == 0 {
        return Ok(());
    }
    let mut queues: Vec<_> = replay.waits_by_queue.iter().collect();
    if queues.len() > MAX_ROWS {
        queues.sort_by_key(|queue| Reverse(queue.waits.jobs));
    }
    let mut rows = vec![HEADINGS.map(str::to_owned), row("all", &replay.waits)];
    rows.extend(queues.iter().take(MAX_ROWS).map(|queue| {
        let partition = if names_partitions { format!(" in {}", queue.partition) } else { String::new() };
        row(&format!("{}{partition}", queue.queue), &queue.waits)
    }));
    rows.extend(replay.waits_by_size.iter().map(|size| row(&size.size.to_string(), &size.waits)));
    writeln!(f, "\nWaits")?;
    grid(f, &rows, 1)?;
    match queues.len().saturating_sub(MAX_ROWS) {
        0 => Ok(()),
        rest => writeln!(f, "  and {} with fewer jobs; --output=json has them all", counted(rest, "queue")),
    }
}

fn row(label: &str, waits: &Waits) -> [String; HEADINGS.len()] {
    let [median, p95, worst] = [waits.median, waits.p95, waits.worst]
        .map(|wait| wait.map_or_else(|| "-".to_owned(), short_duration));
    [escape_controls(label), waits.jobs.to_string(), median, p95, worst, waits.never_started.to_string()]
}
