//! The text report's table of queues: a tree, with a row for each resource that matters to a queue.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use bayplan_objects::QueueState;
use bayplan_resources::{Amount, ResourceName, Share};

use super::text::MAX_ROWS;
use super::{PartitionResult, QueueResult};
use crate::layout::{counted, escape_controls, grid, quantity};

const HEADINGS: [&str; 7] = ["queue", "resource", "weight", "entitled", "used", "waiting", "max"];
/// The columns after these hold numbers.
const TEXT_COLUMNS: usize = 2;

type Row = [String; HEADINGS.len()];

/// Writes a table for each partition that has pods, unless nothing divides the cluster.
pub(super) fn write(f: &mut Formatter<'_>, partitions: &[PartitionResult]) -> fmt::Result {
    if let [only] = partitions
        && !only.queues.iter().any(QueueResult::has_terms)
    {
        return Ok(());
    }
    for partition in partitions {
        let Some(root) = partition.queues.first().filter(|root| !root.is_idle()) else { continue };
        if partitions.len() == 1 {
            writeln!(f, "\nQueues")?;
        } else {
            let nodes = counted(partition.nodes, "node");
            writeln!(f, "\nQueues of partition {} ({nodes})", escape_controls(&partition.name))?;
        }
        let supply = Supply::of(root);
        let busy: Vec<_> = partition.queues.iter().filter(|queue| !queue.is_idle()).collect();
        let shown = busiest(&busy);
        filled_columns(f, &shown.iter().flat_map(|queue| rows(queue, &supply)).collect::<Vec<_>>())?;
        left_out(f, busy.len() - shown.len(), partition.queues.len() - busy.len())?;
    }
    Ok(())
}

impl QueueResult {
    fn depth(&self) -> usize {
        self.path.matches('.').count()
    }

    fn is_idle(&self) -> bool {
        self.used.is_zero() && self.waiting.is_zero()
    }

    /// Whether the queue has any setting. `root` exists even without one.
    fn has_terms(&self) -> bool {
        !self.max.is_unlimited() || self.depth() > 0 && (self.configured || !self.entitled.is_unlimited())
    }
}

/// What a partition has, and what its pods want more of than that.
struct Supply {
    usable: Amount,
    short: Amount,
}

impl Supply {
    fn of(root: &QueueResult) -> Self {
        let usable = root.entitled.bounds();
        Self { short: (&root.used + &root.waiting).saturating_sub(&usable), usable }
    }

    /// Of the resources that a queue wants, those that are short or that its settings name. Failing that, the
    /// one of which it wants the largest share.
    fn that_matters_to(&self, queue: &QueueResult) -> Vec<ResourceName> {
        let wanted = &queue.used + &queue.waiting;
        let matters = |name: &&ResourceName| {
            self.short.get(name) > 0 || queue.guaranteed.get(name) > 0 || queue.max.get(name).is_some()
        };
        let mut names: Vec<_> = wanted.iter().map(|(name, _)| name).filter(matters).cloned().collect();
        if names.is_empty() {
            let dominant =
                wanted.iter().min_by_key(|(name, units)| Reverse(Share::new(*units, self.usable.get(name))));
            names.extend(dominant.map(|(name, _)| name.clone()));
        }
        names
    }
}

/// Those with the most pods waiting, then running, in their order. A parent counts its children's pods and
/// comes before them, so the result is a tree too.
fn busiest<'a>(queues: &[&'a QueueResult]) -> Vec<&'a QueueResult> {
    let pods =
        |queue: &QueueResult| [&queue.waiting, &queue.used].map(|amount| amount.get(&ResourceName::PODS));
    let mut positions: Vec<_> = (0..queues.len()).collect();
    positions.sort_by_key(|position| Reverse(pods(queues[*position])));
    let kept: BTreeSet<_> = positions.into_iter().take(MAX_ROWS).collect();
    kept.into_iter().map(|position| queues[position]).collect()
}

fn rows(queue: &QueueResult, supply: &Supply) -> Vec<Row> {
    let mut label = "  ".repeat(queue.depth()) + queue.path.rsplit('.').next().unwrap_or_default();
    if queue.state != QueueState::Active {
        label = format!("{label} ({})", QueueResult::state_name(queue.state));
    }
    let mut first_row = Some((label, queue.weight.map(|weight| weight.to_string()).unwrap_or_default()));
    (supply.that_matters_to(queue).iter())
        .map(|name| {
            let (label, weight) = first_row.take().unwrap_or_default();
            let show = |units| quantity(name, units);
            [
                label,
                escape_controls(name.as_str()),
                weight,
                queue
                    .entitled
                    .get(name)
                    .or((queue.depth() == 0).then_some(0))
                    .map_or_else(|| "-".into(), show),
                show(queue.used.get(name)),
                show(queue.waiting.get(name)),
                queue.max.get(name).map(show).unwrap_or_default(),
            ]
        })
        .collect()
}

/// Leaves out the columns that no row fills.
fn filled_columns(f: &mut Formatter<'_>, rows: &[Row]) -> fmt::Result {
    let filled: Vec<_> =
        (0..HEADINGS.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let cut = |row: &Row| filled.iter().map(|column| row[*column].clone()).collect::<Vec<_>>();
    let rows: Vec<_> = [&HEADINGS.map(String::from)].into_iter().chain(rows).map(cut).collect();
    grid(f, &rows, TEXT_COLUMNS)
}

fn left_out(f: &mut Formatter<'_>, busy: usize, idle: usize) -> fmt::Result {
    let parts = [(busy, "less busy queue"), (idle, "idle queue")];
    let parts: Vec<_> =
        parts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect();
    if parts.is_empty() {
        return Ok(());
    }
    writeln!(f, "  and {}; --output=json has them all", parts.join(" and "))
}
