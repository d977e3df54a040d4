//! `bayplan nodes`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use bayplan_framework::profile::Registry;
use bayplan_sim::layout::{bar, counted, escape_controls, grid};
use bayplan_web::api::{Node, NodeState, Selection};
use serde::Serialize;

use super::figures::{amount_of, is_minor, percent, quantity};
use super::pages::{PAGE_SIZE, read_pages};
use super::source::Source;
use crate::output::OutputArgs;
use crate::remote::escaped;
use crate::{Failure, runtime};

/// More nodes than this are listed only on request.
const MOST_LISTED: usize = 30;
/// A booking of more nodes than this only has them counted.
const MOST_NAMED: usize = 3;

const EXAMPLES: &str = "\
Examples:
  bayplan nodes --demo
  kubectl bayplan nodes --by topology.kubernetes.io/zone
  kubectl bayplan nodes cordoned --all";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct NodesArgs {
    /// Show only the nodes that have each of these in their name, state, bookings or labels
    #[arg(value_name = "WORD")]
    search: Vec<String>,

    /// Add up the nodes by their value of this label, in place of listing them
    #[arg(long, value_name = "KEY")]
    by: Option<String>,

    /// List every node, however many there are
    #[arg(long, conflicts_with = "by")]
    all: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
struct Listing {
    nodes: Vec<Node>,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn nodes(args: NodesArgs, registry: Registry) -> Result<(), Failure> {
    let search = args.search.join(" ");
    let view = args.source.is_offline().then(|| args.source.view(&registry)).transpose()?;
    let (nodes, _) = runtime::block_on(async {
        if let Some(view) = view {
            let mut selection = Selection::default();
            (selection.search, selection.limit) = (Some(search), Some(PAGE_SIZE));
            return read_pages(usize::MAX, async |offset| {
                selection.offset = Some(offset);
                Ok(view.nodes(&selection))
            })
            .await;
        }
        let remote = args.source.connect().await?;
        read_pages(usize::MAX, async |offset| {
            remote.get(&format!("nodes?search={}&limit={PAGE_SIZE}&offset={offset}", escaped(&search))).await
        })
        .await
    })?;
    let listing = Listing { nodes };
    args.output.print(&listing, Text(&listing.nodes, &args))
}

struct Text<'a>(&'a [Node], &'a NodesArgs);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(nodes, args) = self;
        if nodes.is_empty() {
            return writeln!(f, "There is no such node.");
        }
        for (position, (partition, nodes)) in
            grouped(nodes.iter(), |node| &node.partition).into_iter().enumerate()
        {
            let states =
                grouped(nodes.iter().copied().filter(|node| node.state != NodeState::Ready), |node| {
                    state(node)
                });
            let states: Vec<_> =
                states.into_iter().map(|(state, nodes)| format!(", {} {state}", nodes.len())).collect();
            let gap = if position == 0 { "" } else { "\n" };
            writeln!(
                f,
                "{gap}Partition {}: {}{}",
                escape_controls(partition),
                counted(nodes.len(), "node"),
                states.concat()
            )?;
            let offered = nodes.iter().flat_map(|node| node.allocatable.keys());
            let resources: BTreeSet<_> =
                offered.map(String::as_str).filter(|name| *name == "pods" || !is_minor(name)).collect();
            grid(f, &resources.iter().map(|name| pool(&nodes, name)).collect::<Vec<_>>(), 4)?;
            writeln!(f)?;
            if args.by.is_none() && !args.all && nodes.len() > MOST_LISTED {
                writeln!(f, "  --all lists the nodes, and --by KEY adds them up by a label")?;
            } else {
                grid(f, &table(&nodes, &resources, args.by.as_deref()), 2)?;
            }
        }
        let bookings = booking_table(nodes);
        if bookings.len() > 1 {
            writeln!(f, "\nBookings")?;
            grid(f, &bookings, bookings[0].len())?;
        }
        Ok(())
    }
}

/// The bookings of these nodes, the earliest first, below a row of titles.
fn booking_table(nodes: &[Node]) -> Vec<[String; 5]> {
    let mut bookings = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        node.bookings.iter().for_each(|terms| bookings.entry(terms).or_default().push(node.name.as_str()));
    }
    let rows = bookings.into_iter().map(|(terms, names)| {
        let nodes = if names.len() > MOST_NAMED { counted(names.len(), "node") } else { names.join(", ") };
        let purpose = terms.queue.as_deref().unwrap_or("maintenance");
        [terms.name.as_str(), purpose, &terms.from, &terms.until, &nodes].map(escape_controls)
    });
    [["booking", "for", "from", "until", "nodes"].map(str::to_owned)].into_iter().chain(rows).collect()
}

fn grouped<'a, K: Ord>(
    nodes: impl Iterator<Item = &'a Node>,
    key: impl Fn(&'a Node) -> K,
) -> BTreeMap<K, Vec<&'a Node>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    nodes.for_each(|node| groups.entry(key(node)).or_default().push(node));
    groups
}

fn state(node: &Node) -> &'static str {
    match node.state {
        NodeState::Ready => "ready",
        NodeState::Cordoned => "cordoned",
        NodeState::NotReady => "not ready",
        NodeState::Avoided => "avoided",
        NodeState::Booked => "booked",
        _ => "unknown",
    }
}

/// What is used, and what there is. As on the page, room that is idle on a node that takes no pods is no part of that.
fn sums(nodes: &[&Node], resource: &str) -> (f64, f64) {
    nodes.iter().fold((0.0, 0.0), |(used, all), node| {
        let in_use = amount_of(&node.used, resource);
        let offered =
            if node.state == NodeState::Ready { amount_of(&node.allocatable, resource) } else { 0.0 };
        (used + in_use, all + offered.max(in_use))
    })
}

/// The most that is free on one node says how large a pod could start.
fn pool(nodes: &[&Node], resource: &str) -> [String; 4] {
    let ((used, all), show) = (sums(nodes, resource), |value| quantity(resource, value));
    let open = nodes.iter().filter(|node| node.state == NodeState::Ready);
    let free = open
        .map(|node| amount_of(&node.allocatable, resource) - amount_of(&node.used, resource))
        .fold(0.0, f64::max);
    let share = percent(used, all);
    [
        escape_controls(resource),
        format!("{} {share:>3}%", bar(share)),
        format!("{} of {}", show(used), show(all)),
        format!("at most {} free on one node", show(free)),
    ]
}

fn table(nodes: &[&Node], resources: &BTreeSet<&str>, by: Option<&str>) -> Vec<Vec<String>> {
    let titles = by.map_or(["node", "state"], |key| [key, "nodes"]);
    let groups =
        grouped(nodes.iter().copied(), |node| by.map_or(Some(&node.name), |key| node.labels.get(key)));
    let rows = groups.into_iter().map(|(name, nodes)| {
        let is_held = nodes.iter().any(|node| !node.held.is_empty());
        let about = if by.is_some() {
            nodes.len().to_string()
        } else {
            [state(nodes[0]), if is_held { ", held" } else { "" }].concat()
        };
        let of_node =
            |resource| (amount_of(&nodes[0].used, resource), amount_of(&nodes[0].allocatable, resource));
        let used_and_all = |resource| if by.is_some() { sums(&nodes, resource) } else { of_node(resource) };
        let figures = resources.iter().map(|resource| match used_and_all(resource) {
            (_, 0.0) => "-".to_owned(),
            (used, all) => format!("{}/{}", quantity(resource, used), quantity(resource, all)),
        });
        [escape_controls(name.map_or("(none)", String::as_str)), about].into_iter().chain(figures).collect()
    });
    [titles.iter().chain(resources).map(|title| escape_controls(title)).collect()]
        .into_iter()
        .chain(rows)
        .collect()
}
