//! The bookings as read so far, and the checks of each against the others and against the queues.

use std::iter::successors;
use std::num::NonZeroUsize;

use bayplan_objects::QueuePath;
use bayplan_scheduler::{Booking, PartitionSettings};

use crate::diagnostic::typo_hint;
use crate::field::{Field, Table};
use crate::names::is_label_value;
use crate::syntax::Value;
use crate::values::instant;
use crate::{Place, print};

/// Far more than any cluster has.
const MOST_NODES: usize = 1_000_000;

/// In the order written, up to the limit.
#[derive(Default)]
pub(crate) struct Bookings<'a>(Vec<(Booking, Field<'a>)>);

impl<'a> Bookings<'a> {
    /// Reads the booking that `field` defines, which no other place may.
    pub(crate) fn read(&mut self, name: &str, field: &Field<'a>) {
        if !is_label_value(name) {
            field.error(
                "a booking's name has up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each \
                 end; rename it",
            );
        }
        if let Some((_, first)) = self.0.iter().find(|(booking, _)| booking.name.eq_ignore_ascii_case(name)) {
            let first = first.place();
            return field.error(format!("the booking {name:?} is already given at {first}; rename one"));
        }
        if let Some(booking) = field.table(|table| booking(name, table, field)).flatten()
            && field.is_within(self.0.len(), Booking::MOST, "bookings")
        {
            self.check_overlaps(&booking, field);
            self.0.push((booking, field.clone()));
        }
    }

    /// Reports the earlier bookings that need the same nodes at the same time, whatever the cluster is like.
    fn check_overlaps(&self, booking: &Booking, field: &Field<'_>) {
        for (earlier, earlier_field) in &self.0 {
            let (from, until) = (booking.from.max(earlier.from), booking.until.min(earlier.until));
            let shared = booking.node_selector.iter().find(|label| earlier.node_selector.contains(label));
            let takes_all = booking.nodes.is_none() && earlier.nodes.is_none();
            let Some(label) = shared.filter(|_| takes_all && from < until) else { continue };
            let [from, until] = [from, until].map(print::time);
            let overlap = format!(
                "the booking {} at {} also takes the nodes with {label} from {from} until {until}",
                earlier.name,
                earlier_field.place()
            );
            match (&earlier.queue, &booking.queue) {
                (Some(one), Some(other)) if one != other => field.error(format!(
                    "{overlap}, and they cannot be for both {one} and {other}; change the times, or give each a \
                     number of nodes"
                )),
                // Urgent maintenance must not be refused because a queue has booked the nodes.
                _ => field.warn(format!("{overlap}; change the times or the nodes of one")),
            }
        }
    }

    /// Where each is written.
    pub(crate) fn places(&self) -> Vec<Place> {
        self.0.iter().map(|(_, field)| field.place().clone()).collect()
    }

    pub(crate) fn finish(self, partitions: &[PartitionSettings]) -> Vec<Booking> {
        for (booking, field) in &self.0 {
            if let Some(queue) = &booking.queue {
                check_queue(queue, &field.follow("queue").0, partitions);
            }
        }
        self.0.into_iter().map(|(booking, _)| booking).collect()
    }
}

fn booking(name: &str, table: &mut Table<'_>, field: &Field<'_>) -> Option<Booking> {
    let selector = table.take("node-selector");
    let selector = selector.filter(|list| !matches!(list.value(), Value::List(items) if items.is_empty()));
    let nodes = table.take("nodes");
    if selector.is_none() && nodes.is_none() {
        field.error(
            "this would empty every node; list their labels in node-selector, as key=value, or give a number in \
             nodes",
        );
    }
    let node_selector = selector.iter().flat_map(Field::items).filter_map(|label| label.parse()).collect();
    let count = nodes.as_ref().map(|field| field.integer(1..=MOST_NODES).and_then(NonZeroUsize::new));
    let [from, until] = ["from", "until"].map(|key| instant(&table.require(key)?));
    let queue = table.take("queue").as_ref().and_then(queue_below_root);

    let mut booking = Booking::new(name, from?, until?);
    if booking.until <= booking.from {
        let [from, until] = [booking.from, booking.until].map(print::time);
        field
            .follow("until")
            .0
            .error(format!("{until} is not after from, which is {from}; correct one of them"));
    }
    booking.nodes = match count {
        Some(count) => Some(count?),
        None => None,
    };
    (booking.node_selector, booking.queue) = (node_selector, queue);
    Some(booking)
}

fn queue_below_root(field: &Field<'_>) -> Option<QueuePath> {
    let path: QueuePath = field.parse()?;
    if path.depth() == 0 {
        field.error("all work is in root, so this would keep nothing out; name a queue below it");
        return None;
    }
    Some(path)
}

/// Warns if the files leave no place for `queue`, or have one that it is a typo for. That they do not name it is no
/// mistake, since a queue may be made on demand or declared in the cluster.
fn check_queue(queue: &QueuePath, field: &Field<'_>, partitions: &[PartitionSettings]) {
    let configured = || partitions.iter().flat_map(|partition| partition.queues.keys());
    if configured().any(|path| is_within(path, queue)) {
        return;
    }
    let leaf = partitions.iter().find_map(|partition| {
        let (ancestor, settings) = lineage(queue).find_map(|path| partition.queues.get_key_value(&path))?;
        let has_children = partition.queues.keys().any(|path| path != ancestor && is_within(path, ancestor));
        (ancestor.depth() > 0 && !settings.is_parent && !has_children).then_some(ancestor)
    });
    if let Some(leaf) = leaf {
        return field.warn(format!(
            "no queue can be made below {leaf}, which is a leaf, so the nodes would stay idle; name {leaf}, or \
             configure {queue}"
        ));
    }
    let hint = typo_hint(below_root(queue), configured().map(below_root));
    if !hint.is_empty() {
        field.warn(format!("no file configures the queue {queue}, so the nodes may stay idle{hint}"));
    }
}

/// `path` and its ancestors.
fn lineage(path: &QueuePath) -> impl Iterator<Item = QueuePath> {
    successors(Some(path.clone()), QueuePath::parent)
}

fn is_within(path: &QueuePath, ancestor: &QueuePath) -> bool {
    let rest = path.as_str().strip_prefix(ancestor.as_str());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn below_root(path: &QueuePath) -> &str {
    path.as_str().strip_prefix("root.").unwrap_or_default()
}
