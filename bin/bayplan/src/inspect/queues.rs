//! `bayplan queues`.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use anyhow::anyhow;
use bayplan_framework::profile::Registry;
use bayplan_sim::layout::{bar, counted, escape_controls, grid};
use bayplan_web::api::{FlavorShare, QueueShare, QueueState, Resources, Shares};

use super::figures::{amount_of, has_figure, is_minor, on_flavor, percent, quantity, quantity_or_dash};
use super::source::Source;
use crate::output::OutputArgs;
use crate::{Failure, runtime};

const HEADINGS: [&str; 11] = [
    "queue",
    "resource",
    "of its share",
    "used",
    "entitled",
    "guaranteed",
    "reserved",
    "max",
    "asked for",
    "running",
    "waiting",
];

type Row = [String; HEADINGS.len()];

const EXAMPLES: &str = "\
A bar is of what a queue is entitled to, else of its maximum, else of the partition or the flavor.

Examples:
  bayplan queues --demo
  kubectl bayplan queues research                       one queue and those below it
  bayplan queues --server http://127.0.0.1:9080 -o json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct QueuesArgs {
    /// Show only this queue and those below it
    #[arg(value_name = "QUEUE")]
    queue: Option<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: Source,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn queues(args: QueuesArgs, registry: Registry) -> Result<(), Failure> {
    let all: Shares = if args.source.is_offline() {
        args.source.view(&registry)?.shares()
    } else {
        runtime::block_on(async { args.source.connect().await?.get("shares").await })?
    };
    let mut shown = all.clone();
    if let Some(wanted) = args.queue.as_ref().map(|name| name.to_ascii_lowercase()) {
        let tops = [format!("{wanted}."), format!("root.{wanted}.")];
        let is_below =
            |queue: &QueueShare| tops.iter().any(|top| format!("{}.", queue.path).starts_with(top));
        shown.partitions.iter_mut().for_each(|partition| partition.queues.retain(is_below));
        if shown.partitions.iter().all(|partition| partition.queues.is_empty()) {
            return Err(Failure::input(anyhow!(
                "there is no queue {wanted:?}; give its whole path, or none to see all"
            )));
        }
    }
    args.output.print(&shown, Text { shown: &shown, all: &all })
}

struct Text<'a> {
    shown: &'a Shares,
    all: &'a Shares,
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let roots = self.all.partitions.iter().map(|partition| partition.queues.first());
        let shown =
            self.shown.partitions.iter().zip(roots).filter(|(partition, _)| !partition.queues.is_empty());
        for (position, (partition, root)) in shown.enumerate() {
            let gap = if position == 0 { "" } else { "\n" };
            writeln!(
                f,
                "{gap}Partition {}: {}",
                escape_controls(&partition.name),
                counted(partition.nodes, "node")
            )?;
            let mut table = vec![HEADINGS.map(str::to_owned)];
            table.extend(partition.queues.iter().flat_map(|queue| rows(queue, root.unwrap_or(queue))));
            let columns = HEADINGS.map(|heading| has_column(&partition.queues, heading));
            let shown = |row: Row| {
                row.into_iter().zip(columns).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
            };
            grid(f, &table.into_iter().map(shown).collect::<Vec<Vec<_>>>(), 3)?;
        }
        Ok(())
    }
}

/// Two columns are left out where the settings that they explain are not in use.
fn has_column(queues: &[QueueShare], heading: &str) -> bool {
    match heading {
        "guaranteed" => queues.iter().any(|queue| !queue.flavors.is_empty()),
        "reserved" => queues.iter().any(|queue| !queue.reserved.is_empty()),
        _ => true,
    }
}

/// One for each resource that the queue wants or is limited in, and below that one for each flavor.
fn rows(queue: &QueueShare, root: &QueueShare) -> Vec<Row> {
    let wanted = queue.used.keys().chain(queue.waiting.keys()).filter(|name| !is_minor(name));
    let in_flavors = queue.flavors.iter().flat_map(|flavor| [&flavor.max, &flavor.guaranteed]);
    let terms = [&queue.max, &queue.guaranteed, &queue.reserved].into_iter().chain(in_flavors);
    let names: BTreeSet<_> = wanted.chain(terms.flat_map(Resources::keys)).collect();
    let mut rows = Vec::new();
    for name in names {
        rows.push(queue_row(queue, root, name));
        let flavors = queue.flavors.iter();
        let flavors = flavors.filter(|flavor| has_figure(name, &flavor.used, &flavor.entitled, &flavor.max));
        rows.extend(flavors.map(|flavor| flavor_row(flavor, root, name)));
    }
    rows.resize(rows.len().max(1), Default::default());
    let state = match queue.state {
        QueueState::Closed => " (closed)",
        QueueState::Draining => " (draining)",
        _ => "",
    };
    let [label, .., running, waiting] = &mut rows[0];
    let (indent, name) =
        ("  ".repeat(queue.path.matches('.').count()), queue.path.rsplit('.').next().unwrap_or_default());
    *label = format!("{indent}{}{state}", escape_controls(name));
    (*running, *waiting) = (queue.running_pods.to_string(), queue.waiting_pods.to_string());
    rows
}

fn queue_row(queue: &QueueShare, root: &QueueShare, resource: &str) -> Row {
    let used = amount_of(&queue.used, resource);
    let show = |figures: &Resources| quantity_or_dash(resource, figures.get(resource).copied());
    [
        String::new(),
        escape_controls(resource),
        gauge(resource, used, [&queue.entitled, &queue.max, &root.entitled]),
        quantity(resource, used),
        show(&queue.entitled),
        show(&queue.guaranteed),
        show(&queue.reserved),
        show(&queue.max),
        show(&queue.waiting),
        String::new(),
        String::new(),
    ]
}

fn flavor_row(flavor: &FlavorShare, root: &QueueShare, resource: &str) -> Row {
    let used = amount_of(&flavor.used, resource);
    let show = |figures: &Resources| quantity_or_dash(resource, figures.get(resource).copied());
    let usable = root.flavors.iter().find(|all| all.name == flavor.name).unwrap_or(flavor);
    [
        String::new(),
        on_flavor(&flavor.name),
        gauge(resource, used, [&flavor.entitled, &flavor.max, &usable.entitled]),
        quantity(resource, used),
        show(&flavor.entitled),
        show(&flavor.guaranteed),
        String::new(),
        show(&flavor.max),
        String::new(),
        String::new(),
        String::new(),
    ]
}

/// `used` as a part of the first of `wholes` that names the resource.
fn gauge(resource: &str, used: f64, wholes: [&Resources; 3]) -> String {
    let whole = wholes.into_iter().find_map(|whole| whole.get(resource));
    let share = percent(used, whole.copied().unwrap_or(0.0));
    format!("{} {share:>3}%", bar(share))
}
