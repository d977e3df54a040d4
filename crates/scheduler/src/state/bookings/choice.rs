//! Which nodes each booking has, and what is wrong if those are not what it asked for.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::NodeView;

use super::Booked;
use crate::api::{Booking, BookingPhase, listed};
use crate::state::State;
use crate::state::queues::is_device;

impl Booking {
    fn selects(&self, node: &NodeView<'_>) -> bool {
        self.node_selector.is_empty() || self.node_selector.iter().any(|label| label.is_among(&node.labels))
    }
}

impl State {
    /// Those that take all the nodes of their selector go first, since the others can make way.
    pub(super) fn choose_booked_nodes(&mut self) {
        let mut order: Vec<_> = (0..self.bookings.all.len()).collect();
        order.sort_by_key(|index| {
            let booking = &self.bookings.all[*index].booking;
            (booking.nodes.is_some(), booking.from, booking.name.clone())
        });
        for (turn, index) in order.iter().enumerate() {
            let earlier = order[..turn].iter().map(|other| &self.bookings.all[*other]);
            let names = self.nodes_for(&self.bookings.all[*index], earlier);
            let nodes = names.iter().filter_map(|name| Some(self.snapshot.node_named(name)?.id())).collect();
            let booked = &mut self.bookings.all[*index];
            (booked.names, booked.nodes) = (names, nodes);
        }
    }

    fn nodes_for<'a>(&self, booked: &Booked, earlier: impl Iterator<Item = &'a Booked>) -> BTreeSet<Name> {
        let booking = &booked.booking;
        let selected = self.snapshot.nodes().filter(|node| booking.selects(node));
        let count = match booking.nodes {
            _ if booked.phase == BookingPhase::Over => return BTreeSet::new(),
            None => return selected.map(|node| node.name.clone()).collect(),
            Some(count) => count.get(),
        };
        let rivals: Vec<_> = earlier.filter(|other| other.overlaps_in_time(booked)).collect();
        // Nodes under maintenance are cordoned and may leave for a while. That is no reason to empty others.
        let is_maintenance = booking.queue.is_none();
        let has_queue = |partition_id| {
            booking.queue.as_ref().is_some_and(|path| self.ledger.queues.find(partition_id, path).is_some())
        };
        // A queue that is made on demand may be in no partition yet.
        let is_known = self.ledger.queues.partitions().any(|(partition_id, _)| has_queue(partition_id));
        let is_in_its_partition = |node: &NodeView<'_>| !is_known || has_queue(node.partition());
        let is_usable = |node: &NodeView<'_>| {
            (is_maintenance || (node.ready && !node.unschedulable && is_in_its_partition(node)))
                && rivals.iter().all(|other| !other.names.contains(&node.name))
        };
        let (kept, mut others): (Vec<_>, Vec<_>) =
            selected.filter(is_usable).partition(|node| booked.names.contains(&node.name));
        let is_away =
            |name: &&Name| is_maintenance && booked.is_active() && self.snapshot.node_named(name).is_none();
        let mut names: BTreeSet<_> =
            kept.iter().map(|node| &node.name).chain(booked.names.iter().filter(is_away)).cloned().collect();
        while names.len() > count {
            names.pop_last();
        }
        if names.len() < count {
            others.sort_by_cached_key(|node| self.cost_of_booking(booked, *node));
            names.extend(others.iter().take(count - names.len()).map(|node| node.name.clone()));
        }
        names
    }

    /// Lower is booked first. The nodes that an earlier scheduler chose are known by their pods' marks, or are empty.
    fn cost_of_booking(&self, booked: &Booked, node: NodeView<'_>) -> impl Ord + use<> {
        let pods = node.pods().filter_map(|pod| self.on_node(&pod.uid));
        let (mut is_marked, mut staying, mut all) = (false, 0, 0);
        for pod in pods.filter(|pod| !pod.submission.is_node_agent) {
            is_marked |= self.was_placed_under(booked, &pod);
            if !self.is_exempt_from(booked, pod.submission, pod.entry) {
                staying +=
                    usize::from(self.expected_end(&pod).is_none_or(|end| end.time > booked.booking.from));
                all += 1;
            }
        }
        (Reverse(is_marked), staying, all, node.name.clone())
    }

    fn selects_unlike_nodes(&self, booking: &Booking) -> bool {
        let kind = |node: NodeView<'_>| {
            let devices = node.allocatable.iter().map(|(name, _)| name.clone()).filter(is_device);
            // Kubernetes' own taints come and go with a node's condition.
            let taints = node
                .taints
                .iter()
                .filter(|taint| taint.is_hard() && !taint.key.starts_with("node.kubernetes.io/"));
            (devices.collect::<Vec<_>>(), taints.map(|taint| taint.key.clone()).collect::<Vec<_>>())
        };
        let mut kinds = self.snapshot.nodes().filter(|node| booking.selects(node)).map(kind);
        kinds.next().is_some_and(|first| kinds.any(|other| other != first))
    }

    /// What the operator should know of the bookings.
    pub(crate) fn booking_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (index, booked) in self.bookings.all.iter().enumerate() {
            let (name, found) = (&booked.booking.name, booked.names.len());
            match booked.booking.nodes {
                _ if booked.phase == BookingPhase::Over => {
                    problems.push(format!("booking {name} is over; remove it, or give it later dates"));
                }
                Some(count) if found < count.get() => problems.push(format!(
                    "booking {name} asks for {count} nodes, and only {found} match its selector and are usable and not \
                     booked at that time; ask for fewer, or widen its node-selector"
                )),
                Some(_) if self.selects_unlike_nodes(&booked.booking) => problems.push(format!(
                    "booking {name} takes the emptiest nodes of its selector, and those differ in their devices or \
                     taints; narrow its node-selector to the nodes that are wanted"
                )),
                None if found == 0 => problems.push(format!(
                    "booking {name} has no node: its selector matches none that is in use; check it against the nodes' labels"
                )),
                _ => {}
            }
            for other in self.bookings.all[..index].iter().filter(|other| other.overlaps_in_time(booked)) {
                let shared: Vec<_> = booked.names.intersection(&other.names).collect();
                if !shared.is_empty() && other.booking.queue != booked.booking.queue {
                    problems.push(format!(
                        "bookings {} and {name} both have {} at one time, and only what both allow will run there; \
                         change the dates or the node-selector of one",
                        other.booking.name,
                        listed(shared)
                    ));
                }
            }
            let staying = self.pods_in_the_way(booked).filter(|_| booked.is_active());
            let staying: BTreeSet<_> = staying.map(|pod| pod.submission.pod.to_string()).collect();
            if !staying.is_empty() {
                problems.push(format!(
                    "booking {name} has begun, and its nodes still run {}, which ran there before the booking was known \
                     or may not be evicted; end them, or wait for them",
                    listed(staying)
                ));
            }
        }
        problems
    }
}
