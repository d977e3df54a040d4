//! The text report's table of queues: a tree, with a row for each resource that matters to a queue, and below
//! that one for each flavor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use bayplan_objects::QueueState;
use bayplan_resources::{Amount, Limit, ResourceName, Share};

use super::text::MAX_ROWS;
use super::{FlavorResult, PartitionResult, QueueResult};
use crate::layout::{counted, escape_controls, grid, quantity};

const HEADINGS: [&str; 9] =
    ["queue", "resource", "weight", "guaranteed", "reserved", "entitled", "used", "waiting", "max"];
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
        // Room that an idle queue keeps is why others wait, so that queue is shown, with those above it.
        let reserved = reserved_in_and_below(&partition.queues);
        let is_busy = |queue: &&QueueResult| !queue.is_idle() || reserved.contains_key(queue.path.as_str());
        let busy: Vec<_> = partition.queues.iter().filter(is_busy).collect();
        let shown = busiest(&busy);
        let rows = shown
            .iter()
            .flat_map(|queue| rows(queue, &supply.that_matters_to(queue, reserved.get(queue.path.as_str()))));
        filled_columns(f, &rows.collect::<Vec<_>>())?;
        left_out(f, busy.len() - shown.len(), partition.queues.len() - busy.len())?;
    }
    Ok(())
}

/// By path. A queue with none is left out.
fn reserved_in_and_below(queues: &[QueueResult]) -> BTreeMap<&str, Amount> {
    let mut reserved = BTreeMap::<_, Amount>::new();
    for queue in queues.iter().filter(|queue| !queue.reserved.is_zero()) {
        let path = queue.path.as_str();
        for path in path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]) {
            *reserved.entry(path).or_default() += &queue.reserved;
        }
    }
    reserved
}

impl FlavorResult {
    fn has_term_for(&self, resource: &ResourceName) -> bool {
        self.guaranteed.get(resource) > 0 || self.max.get(resource).is_some()
    }

    fn has_figure_for(&self, resource: &ResourceName) -> bool {
        self.has_term_for(resource)
            || self.used.get(resource) > 0
            || self.entitled.get(resource).is_some_and(|units| units > 0)
    }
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
        !self.max.is_unlimited()
            || !self.flavors.is_empty()
            || self.depth() > 0 && (self.configured || !self.entitled.is_unlimited())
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

    /// Of the resources that a queue wants, those that are short or that its settings name, and all that are
    /// `reserved`. Failing that, the one of which it wants the largest share.
    fn that_matters_to(&self, queue: &QueueResult, reserved: Option<&Amount>) -> BTreeSet<ResourceName> {
        let wanted = &queue.used + &queue.waiting;
        let matters = |name: &&ResourceName| {
            self.short.get(name) > 0
                || queue.guaranteed.get(name) > 0
                || queue.max.get(name).is_some()
                || queue.flavors.iter().any(|flavor| flavor.has_term_for(name))
        };
        let reserved = reserved.into_iter().flat_map(Amount::iter).map(|(name, _)| name);
        let mut names: BTreeSet<_> =
            wanted.iter().map(|(name, _)| name).filter(matters).chain(reserved).cloned().collect();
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

fn rows(queue: &QueueResult, resources: &BTreeSet<ResourceName>) -> Vec<Row> {
    let mut label = "  ".repeat(queue.depth()) + queue.path.rsplit('.').next().unwrap_or_default();
    if queue.state != QueueState::Active {
        label = format!("{label} ({})", QueueResult::state_name(queue.state));
    }
    let mut first_row = Some((label, queue.weight.map(|weight| weight.to_string()).unwrap_or_default()));
    let mut rows = Vec::new();
    for name in resources {
        let (label, weight) = first_row.take().unwrap_or_default();
        let show = |units| quantity(name, units);
        let if_set =
            |amount: &Amount| Some(amount.get(name)).filter(|units| *units > 0).map(show).unwrap_or_default();
        let entitled = |limit: &Limit| {
            limit.get(name).or((queue.depth() == 0).then_some(0)).map_or_else(|| "-".into(), show)
        };
        rows.push([
            label,
            escape_controls(name.as_str()),
            weight,
            // It is there to set against the flavors' guarantees.
            if queue.flavors.is_empty() { String::new() } else { if_set(&queue.guaranteed) },
            if_set(&queue.reserved),
            entitled(&queue.entitled),
            show(queue.used.get(name)),
            show(queue.waiting.get(name)),
            queue.max.get(name).map(show).unwrap_or_default(),
        ]);
        rows.extend(queue.flavors.iter().filter(|flavor| flavor.has_figure_for(name)).map(|flavor| {
            [
                String::new(),
                format!("  on {}", escape_controls(&flavor.name)),
                String::new(),
                if_set(&flavor.guaranteed),
                String::new(),
                entitled(&flavor.entitled),
                show(flavor.used.get(name)),
                String::new(),
                flavor.max.get(name).map(show).unwrap_or_default(),
            ]
        }));
    }
    rows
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
