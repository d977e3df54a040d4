//! The report for people. It stays about a screen long, whatever the size of the cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::{EvictedPod, PassedOver, PodPhase, PodResult, Report, ResourceUsage, queue_table, replay_text};
use crate::layout::{bar, counted, escape_controls, grid, rounded};

/// These bounds keep the report about a screen long.
pub(super) const MAX_ROWS: usize = 20;
const MAX_CAUSES: usize = 8;
pub(super) const MAX_NAMES: usize = 4;
/// An amount below the whole divided by this is written in a unit of its own.
const SLIVER_DIVISOR: u128 = 40;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.replay {
            Some(replay) => replay_text::write(f, self, replay)?,
            None => outcome(f, self)?,
        }
        left_out(f, &self.passed_over, &self.skipped)
    }
}

/// What is in the input and not in the result.
pub(super) fn left_out(
    f: &mut Formatter<'_>,
    passed_over: &[PassedOver],
    skipped: &BTreeMap<String, usize>,
) -> fmt::Result {
    let rows: Vec<_> =
        passed_over.iter().map(|workload| [workload.object.clone(), workload.reason.to_owned()]).collect();
    table(f, "Not simulated", &rows)?;
    if !skipped.is_empty() {
        let kinds: Vec<_> = skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        writeln!(f, "\nSkipped: {}", escape_controls(&kinds.join(", ")))?;
    }
    Ok(())
}

fn outcome(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let bound = report.pods.iter().filter(|pod| pod.node.is_some());
    let (before, placed): (Vec<_>, Vec<_>) = bound.partition(|pod| pod.already_bound);
    writeln!(
        f,
        "{}: {} placed, {} already running, {} waiting, {} evicted",
        counted(report.nodes, "node"),
        counted(placed.len(), "pod"),
        before.len(),
        report.pods.iter().filter(|pod| pod.phase == PodPhase::Pending).count(),
        report.evicted.len(),
    )?;
    table(f, "Placed", &placements(&placed))?;
    table(f, "Already running", &placements(&before))?;
    causes(f, "Waiting", PodPhase::Pending, &report.pods)?;
    causes(f, "Failed", PodPhase::Failed, &report.pods)?;
    victims(f, "Evicted", &report.evicted)?;
    withheld(f, report)?;
    queue_table::write(f, &report.partitions)?;
    table(f, "Requested", &report.resources.iter().map(usage).collect::<Vec<_>>())
}

pub(super) fn withheld(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    evictions(f, "Would be evicted, but for the dry run", &report.withheld)
}

/// Evictions that do not happen.
pub(super) fn evictions(f: &mut Formatter<'_>, title: &str, pods: &[EvictedPod]) -> fmt::Result {
    table(f, title, &pods.iter().map(eviction).collect::<Vec<_>>())
}

/// Those that do, with what becomes of each pod. In a replay that changes over time.
pub(super) fn victims(f: &mut Formatter<'_>, title: &str, pods: &[EvictedPod]) -> fmt::Result {
    let rows = pods.iter().map(|pod| {
        let [name, from, cause, message] = eviction(pod);
        let fate = match &pod.to {
            Some(node) => format!(" to {node}"),
            None if pod.lost => ", lost".to_owned(),
            None if pod.time.is_none() => ", waits".to_owned(),
            None => String::new(),
        };
        [name, from + &fate, cause, message]
    });
    table(f, title, &rows.collect::<Vec<_>>())
}

fn eviction(pod: &EvictedPod) -> [String; 4] {
    let (name, from) = (format!("{}/{}", pod.namespace, pod.name), format!("from {}", pod.node));
    [name, from, pod.cause.as_str().to_owned(), pod.message.to_string()]
}

/// A row for each workload or lone pod. If that is too many, lone pods go by namespace and the largest
/// rows come first.
pub(super) fn placements(pods: &[&PodResult]) -> Vec<[String; 3]> {
    let mut rows = groups(pods, label);
    if rows.len() > MAX_ROWS {
        rows = groups(
            pods,
            |pod| if pod.workload.is_some() { label(pod) } else { format!("{}/*", pod.namespace) },
        );
        rows.sort_by_key(|(_, pods)| Reverse(pods.len()));
    }
    (rows.into_iter())
        .map(|(label, pods)| {
            let mut nodes = groups(&pods, |pod| pod.node.as_deref().unwrap_or_default().to_owned());
            nodes.sort_by(|a, b| a.0.cmp(&b.0));
            let place = if nodes.len() > MAX_NAMES { counted(nodes.len(), "node") } else { names(&nodes) };
            [label, counted(pods.len(), "pod"), format!("on {place}")]
        })
        .collect()
}

/// The pods in `phase` that have a message, by that.
pub(super) fn causes(f: &mut Formatter<'_>, title: &str, phase: PodPhase, pods: &[PodResult]) -> fmt::Result {
    let pods: Vec<_> = pods.iter().filter(|pod| pod.phase == phase && pod.message.is_some()).collect();
    if pods.is_empty() {
        return Ok(());
    }
    let mut causes = groups(&pods, |pod| pod.message.as_deref().unwrap_or_default().to_owned());
    causes.sort_by_key(|(_, pods)| Reverse(pods.len()));
    writeln!(f, "\n{title}")?;
    for (message, pods) in causes.iter().take(MAX_CAUSES) {
        writeln!(f, "  {}\n    {}", escape_controls(&names(&groups(pods, label))), escape_controls(message))?;
    }
    match causes.iter().skip(MAX_CAUSES).map(|(_, pods)| pods.len()).sum() {
        0 => Ok(()),
        rest => writeln!(f, "  and {} for other reasons; --output=json has them all", counted(rest, "pod")),
    }
}

fn usage(usage: &ResourceUsage) -> [String; 3] {
    let ResourceUsage { name, requested, allocatable } = usage;
    // In the unit of the whole, a sliver would round to nothing.
    let amount =
        |units| rounded(name, units, if units < allocatable / SLIVER_DIVISOR { units } else { *allocatable });
    // Rounded down, so that 100% means full.
    let percent = (requested * 100).checked_div(*allocatable).unwrap_or(100);
    [
        name.to_string(),
        format!("{} {percent:>3}%", bar(percent)),
        format!("{} of {}", amount(*requested), amount(*allocatable)),
    ]
}

pub(super) fn table<const N: usize>(f: &mut Formatter<'_>, title: &str, rows: &[[String; N]]) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let shown: Vec<_> =
        rows.iter().take(MAX_ROWS).map(|row| row.each_ref().map(|cell| escape_controls(cell))).collect();
    writeln!(f, "\n{title}")?;
    grid(f, &shown, N)?;
    match rows.len() - shown.len() {
        0 => Ok(()),
        rest => writeln!(f, "  and {rest} more; --output=json has them all"),
    }
}

type Group<'a> = (String, Vec<&'a PodResult>);

/// The pods by `key`, in order of first appearance.
fn groups<'a>(pods: &[&'a PodResult], key: impl Fn(&PodResult) -> String) -> Vec<Group<'a>> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<Group<'_>> = Vec::new();
    for pod in pods {
        let position = *positions.entry(key(pod)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(pod);
    }
    groups
}

fn label(pod: &PodResult) -> String {
    match pod.workload.as_ref().and_then(|workload| workload.split_once('/')) {
        Some((kind, name)) => format!("{}/{name} ({kind})", pod.namespace),
        None => format!("{}/{}", pod.namespace, pod.name),
    }
}

fn names(groups: &[Group<'_>]) -> String {
    let named = groups.iter().take(MAX_NAMES).map(|(name, pods)| match pods.len() {
        1 => name.clone(),
        count => format!("{name} x{count}"),
    });
    let named = named.collect::<Vec<_>>().join(", ");
    match groups.iter().skip(MAX_NAMES).map(|(_, pods)| pods.len()).sum::<usize>() {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
