//! The report for people. It stays about a screen long, whatever the size of the cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use bayplan_resources::ResourceName;

use super::{PodResult, Report, ResourceUsage, queue_table};
use crate::harmless::harmless;

pub(super) const MAX_ROWS: usize = 20;
const MAX_CAUSES: usize = 8;
const MAX_NAMES: usize = 4;
const BAR_WIDTH: u128 = 20;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (bound, waiting): (Vec<_>, Vec<_>) = self.pods.iter().partition(|pod| pod.node.is_some());
        let (before, placed): (Vec<_>, Vec<_>) = bound.into_iter().partition(|pod| pod.already_bound);
        writeln!(
            f,
            "{}: {} placed, {} already running, {} waiting, {} evicted",
            counted(self.nodes, "node"),
            counted(placed.len(), "pod"),
            before.len(),
            waiting.len(),
            self.evicted.len(),
        )?;
        table(f, "Placed", &placements(&placed))?;
        table(f, "Already running", &placements(&before))?;
        causes(f, &waiting)?;
        let evicted = (self.evicted.iter()).map(|pod| {
            [format!("{}/{}", pod.namespace, pod.name), format!("from {}", pod.node), pod.message.to_string()]
        });
        table(f, "Evicted", &evicted.collect::<Vec<_>>())?;
        queue_table::write(f, &self.partitions)?;
        table(f, "Requested", &self.resources.iter().map(usage).collect::<Vec<_>>())?;
        if !self.skipped.is_empty() {
            let kinds: Vec<_> = self.skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
            writeln!(f, "\nSkipped: {}", harmless(&kinds.join(", ")))?;
        }
        Ok(())
    }
}

/// A row for each workload or lone pod. If that is too many, lone pods go by namespace and the largest
/// rows come first.
fn placements(pods: &[&PodResult]) -> Vec<[String; 3]> {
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

fn causes(f: &mut Formatter<'_>, waiting: &[&PodResult]) -> fmt::Result {
    if waiting.is_empty() {
        return Ok(());
    }
    let mut causes = groups(waiting, |pod| pod.message.as_deref().unwrap_or_default().to_owned());
    causes.sort_by_key(|(_, pods)| Reverse(pods.len()));
    writeln!(f, "\nWaiting")?;
    for (message, pods) in causes.iter().take(MAX_CAUSES) {
        writeln!(f, "  {}\n    {}", harmless(&names(&groups(pods, label))), harmless(message))?;
    }
    match causes.iter().skip(MAX_CAUSES).map(|(_, pods)| pods.len()).sum() {
        0 => Ok(()),
        rest => writeln!(f, "  and {} for other reasons; --output=json has them all", counted(rest, "pod")),
    }
}

fn usage(usage: &ResourceUsage) -> [String; 3] {
    let ResourceUsage { name, requested, allocatable } = usage;
    // In the unit of the whole, a sliver would round to nothing.
    let amount = |units| rounded(name, units, if units < allocatable / 40 { units } else { *allocatable });
    // Rounded down, so that 100% means full.
    let percent = (requested * 100).checked_div(*allocatable).unwrap_or(100);
    let bar: String =
        (1..=BAR_WIDTH).map(|cell| if cell * 100 <= percent * BAR_WIDTH { '#' } else { '.' }).collect();
    [
        name.to_string(),
        format!("{bar} {percent:>3}%"),
        format!("{} of {}", amount(*requested), amount(*allocatable)),
    ]
}

/// `units` to one decimal, in the unit that suits `scale`.
pub(super) fn rounded(name: &ResourceName, units: u128, scale: u128) -> String {
    let (unit, suffix) = if *name == ResourceName::CPU {
        (1000, "")
    } else if *name == ResourceName::MEMORY
        || *name == ResourceName::EPHEMERAL_STORAGE
        || name.is_huge_pages()
    {
        let units = [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi")];
        units.into_iter().find(|(unit, _)| scale >= 2 * unit).unwrap_or((1, ""))
    } else {
        (1, "")
    };
    match units.saturating_mul(10).saturating_add(unit / 2) / unit {
        tenths if tenths % 10 == 0 => format!("{}{suffix}", tenths / 10),
        tenths => format!("{}.{}{suffix}", tenths / 10, tenths % 10),
    }
}

fn table(f: &mut Formatter<'_>, title: &str, rows: &[[String; 3]]) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let shown: Vec<_> =
        rows.iter().take(MAX_ROWS).map(|row| row.each_ref().map(|cell| harmless(cell))).collect();
    let [left, middle] =
        [0, 1].map(|column| shown.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60));
    writeln!(f, "\n{title}")?;
    for [first, second, third] in &shown {
        writeln!(f, "  {first:left$}  {second:middle$}  {third}")?;
    }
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

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
