//! How many more pods of a workload could start, at the least.

use bayplan_scheduler::{HoldEntry, Scheduler};

use super::view::number;
use crate::cluster::{Cluster, Node, NodeState, Pod, Size, Workload};
use crate::policy::{FLAVOR_ZONE, Policy, Queue};

/// Room that a pod takes, or that is held for one.
#[derive(Clone, Copy)]
pub(super) struct Taken<'a> {
    pub(super) pod: &'a Pod,
    /// `None` if only a part of its limits is held.
    pub(super) node: Option<&'a Node>,
    pub(super) is_held: bool,
}

/// All that is taken in a cluster.
#[derive(Clone)]
pub(super) struct Room<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
    taken: Vec<Taken<'a>>,
}

impl<'a> Room<'a> {
    /// The pods that are on nodes, and what the `leader` holds.
    pub(super) fn new(cluster: &'a Cluster, policy: &'a Policy, leader: &Scheduler) -> Self {
        let running = cluster.pods().filter(|pod| pod.takes_room());
        let running = running.map(|pod| Taken {
            pod,
            node: pod.node.as_deref().map(|node| cluster.last_node(node)),
            is_held: false,
        });
        let held = leader.survey().holds.into_iter().flat_map(|HoldEntry { holder, spots, .. }| {
            let pod = cluster.last_of(number(&holder.pod.uid));
            spots.into_iter().map(move |(_, node)| Taken {
                pod,
                node: node.map(|node| cluster.last_node(&node)),
                is_held: true,
            })
        });
        Self { cluster, policy, taken: running.chain(held).collect() }
    }

    pub(super) fn taken(&self) -> impl Iterator<Item = Taken<'a>> + Clone {
        self.taken.iter().copied()
    }

    pub(super) fn without(&self, is_gone: impl Fn(Taken<'a>) -> bool) -> Self {
        Self { taken: self.taken().filter(|taken| !is_gone(*taken)).collect(), ..*self }
    }

    /// What the pods of a queue use on nodes.
    pub(super) fn used_by(&self, queue: &Queue) -> Size {
        self.sum(|taken| !taken.is_held && queue.covers(taken.pod.workload().queue))
    }

    pub(super) fn for_pods_of(&self, workload: &Workload) -> u32 {
        let in_flavor =
            self.on_nodes(workload, |node| node.zone == FLAVOR_ZONE).min(self.in_flavor(workload));
        // Work that is not preemptable is sure of no room where others are guaranteed some.
        let is_promised = self
            .policy
            .queues
            .iter()
            .any(|queue| queue.guaranteed_in_flavor.is_some() && !queue.covers(workload.queue));
        let in_flavor = if is_promised && self.policy.protects(workload.queue) { 0 } else { in_flavor };
        let on_nodes = in_flavor + self.on_nodes(workload, |node| node.zone != FLAVOR_ZONE);
        on_nodes
            .min(self.under_maxima(workload))
            .min(self.beside_reserved(workload))
            .min(self.without_borrowing(workload))
    }

    pub(super) fn under_maxima(&self, workload: &Workload) -> u32 {
        self.least_within(workload, |queue| queue.max, |_| true)
    }

    fn in_flavor(&self, workload: &Workload) -> u32 {
        let max = |queue: &Queue| Some(Size { cpu: queue.max_in_flavor?, gpu: u32::MAX });
        self.least_within(workload, max, |taken| taken.node.is_some_and(|node| node.zone == FLAVOR_ZONE))
    }

    /// Work that is not preemptable is sure only of its guarantee.
    fn without_borrowing(&self, workload: &Workload) -> u32 {
        let sure = |queue: &Queue| {
            let (cpu, is_weighted) = (self.policy.guarantee(queue), queue.weight.is_some());
            let size = Size { cpu, gpu: 0 };
            (self.policy.protects(workload.queue) && (is_weighted || cpu > 0)).then_some(size)
        };
        self.least_within(workload, sure, |_| true)
    }

    fn beside_reserved(&self, workload: &Workload) -> u32 {
        let unused_below = |parent: Option<&Queue>| -> u32 {
            let others = self.policy.queues.iter().filter(|queue| !queue.covers(workload.queue));
            let below = others.filter(|queue| parent.is_none_or(|parent| parent.covers(Some(queue.path))));
            below.filter_map(|queue| Some(queue.reserved?.saturating_sub(self.used_by(queue).cpu))).sum()
        };
        let rest_of_max = |queue: &Queue| {
            queue.max.map(|max| Size { cpu: max.cpu.saturating_sub(unused_below(Some(queue))), ..max })
        };
        let nodes = self.open_nodes().filter(|node| !node.is_tainted);
        let free =
            |node: &Node| i64::from(node.size.cpu) - i64::from(self.sum(|taken| is_on(taken, node)).cpu);
        let on_nodes = match unused_below(None) {
            0 => u32::MAX,
            unused => {
                u32::try_from(nodes.map(free).sum::<i64>() - i64::from(unused)).unwrap_or(0)
                    / workload.size.cpu
            }
        };
        on_nodes.min(self.least_within(workload, rest_of_max, |_| true))
    }

    fn on_nodes(&self, workload: &Workload, is_counted: impl Fn(&Node) -> bool) -> u32 {
        let room = |node: &Node| {
            let fitting = workload.size.times_within(node.size, self.sum(|taken| is_on(taken, node)));
            let is_alone =
                !self.taken().any(|taken| is_on(taken, node) && taken.pod.workload().name == workload.name);
            if workload.is_spread { fitting.min(is_alone.into()) } else { fitting }
        };
        self.open_nodes().filter(|node| workload.suits(node) && is_counted(node)).map(room).sum()
    }

    /// How many fit under the tightest `limit` of the workload's queue and those above.
    fn least_within(
        &self,
        workload: &Workload,
        limit: impl Fn(&Queue) -> Option<Size>,
        is_counted: impl Fn(Taken<'_>) -> bool,
    ) -> u32 {
        let room = self.policy.levels(workload.queue).filter_map(|queue| {
            let used = self.sum(|taken| is_counted(taken) && queue.covers(taken.pod.workload().queue));
            Some(workload.size.times_within(limit(queue)?, used))
        });
        room.min().unwrap_or(u32::MAX)
    }

    fn open_nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster.nodes().filter(|node| node.state == NodeState::Open)
    }

    fn sum(&self, is_counted: impl Fn(Taken<'a>) -> bool) -> Size {
        self.taken().filter(|taken| is_counted(*taken)).map(|taken| taken.pod.workload().size).sum()
    }
}

pub(super) fn is_on(taken: Taken<'_>, node: &Node) -> bool {
    taken.node.is_some_and(|other| other.name == node.name)
}
