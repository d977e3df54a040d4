//! `bayplan queues`.

use std::fmt::{self, Display, Formatter};

use anyhow::anyhow;
use bayplan_framework::profile::Registry;
use bayplan_sim::layout::{bar, counted, escape_controls, grid};
use bayplan_web::api::{QueueShare, QueueState, Shares};

use super::figures::{amount_of, is_minor, percent, quantity};
use super::source::Source;
use crate::output::OutputArgs;
use crate::{Failure, runtime};

const HEADINGS: [&str; 9] =
    ["queue", "resource", "of its share", "used", "entitled", "max", "asked for", "running", "waiting"];

const EXAMPLES: &str = "\
A bar is of what a queue is entitled to, else of its maximum, else of the partition.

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
            grid(f, &table, 3)?;
        }
        Ok(())
    }
}

/// One for each resource that the queue wants or is limited in.
fn rows(queue: &QueueShare, root: &QueueShare) -> Vec<[String; HEADINGS.len()]> {
    let wanted = queue.used.keys().chain(queue.waiting.keys()).filter(|name| !is_minor(name));
    let mut names: Vec<_> = wanted.chain(queue.max.keys()).chain(queue.guaranteed.keys()).collect();
    names.sort_unstable();
    names.dedup();
    let row = |name: &String| {
        let (used, waiting) = (amount_of(&queue.used, name), queue.waiting.get(name));
        let (entitled, max) = (queue.entitled.get(name), queue.max.get(name));
        let whole = entitled.or(max).or(root.entitled.get(name)).copied().unwrap_or(0.0);
        let [used, entitled, max, waiting] = [Some(&used), entitled, max, waiting]
            .map(|figure| figure.map_or_else(|| "-".to_owned(), |units| quantity(name, *units)));
        let share = percent(amount_of(&queue.used, name), whole);
        let gauge = format!("{} {share:>3}%", bar(share));
        [
            String::new(),
            escape_controls(name),
            gauge,
            used,
            entitled,
            max,
            waiting,
            String::new(),
            String::new(),
        ]
    };
    let mut rows: Vec<_> = names.into_iter().map(row).collect();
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
