//! Makes up clusters, configurations and workloads. They are small, so that they contend and a trace can be read.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::cluster::{Controller, Gang, Node, Size, Workload};
use crate::network::FaultRates;
use crate::policy::{Policy, Queue};

const PARENT: &str = "root.p";
const LEAVES: [&str; 4] = ["root.a", "root.b", "root.p.x", "root.p.y"];
/// So few that they are used again.
const WORKLOAD_NAMES: u8 = 8;

#[expect(clippy::struct_excessive_bools, reason = "a seed picks each by itself")]
pub(super) struct Generator {
    pub(super) rng: Rng,
    has_queues: bool,
    has_gangs: bool,
    has_priorities: bool,
    /// Whether queues may have flavors or reserved room, or be not preemptable.
    has_room_limits: bool,
    /// A name always stands for the same kind of pods, as when a manifest is applied again.
    catalog: Vec<Workload>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [has_queues, has_gangs, has_priorities] = [(); 3].map(|()| rng.u8(..3) > 0);
        let has_room_limits = rng.u8(..3) == 0;
        let mut generator =
            Self { rng, has_queues, has_gangs, has_priorities, has_room_limits, catalog: Vec::new() };
        generator.catalog =
            (b'a'..b'a' + WORKLOAD_NAMES).map(|name| generator.new_workload(name.into())).collect();
        if seed % 3 == 1 {
            generator.invite_moves();
        }
        if seed % 4 == 1 {
            generator.catalog.iter_mut().for_each(put_in_pairs);
        }
        generator
    }

    /// Makes most workloads movable, the small ones more numerous and the large ones larger, so that room is often scattered.
    fn invite_moves(&mut self) {
        for workload in &mut self.catalog {
            workload.is_movable = self.rng.u8(..8) > 0;
            match (workload.size.cpu, workload.gang) {
                (3.., None) => (workload.size.cpu, workload.replicas) = (workload.size.cpu + 2, 1),
                (_, None) => workload.replicas += 1,
                _ => {}
            }
        }
    }

    pub(super) fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub(super) fn fault_rates(&mut self) -> FaultRates {
        FaultRates {
            delays: self.pick(&[0.0, 0.02, 0.1, 0.25]),
            failures: self.pick(&[0.0, 0.02, 0.1, 0.25]),
            repeats: self.pick(&[0.0, 0.2]),
            bad_kubelets: self.pick(&[0.0, 0.0, 0.1]),
            page_time: Duration::from_millis(self.pick(&[0, 0, 30])),
        }
    }

    pub(super) fn nodes(&mut self) -> Vec<Node> {
        let count = self.rng.u32(3..6);
        let node = |index| Node {
            size: Size { cpu: self.pick(&[4, 4, 6, 8]), gpu: self.pick(&[0, 2, 4]) },
            zone: self.rng.u8(..2),
            is_tainted: self.one_in(4),
            ..Node::new(&format!("n{index}"), 0)
        };
        (0..count).map(node).collect()
    }

    pub(super) fn policy(&mut self) -> Policy {
        let mut queues = Vec::new();
        if self.has_queues {
            let max = self.one_in(2).then(|| self.max(8));
            queues.push(Queue { path: PARENT, weight: self.pick(&[None, Some(2)]), max, ..Queue::default() });
            for path in LEAVES {
                let queue = self.queue(path, max);
                queues.extend((!self.one_in(12)).then_some(queue));
            }
        }
        Policy {
            queues,
            reserves_after: self.pick(&[None, Some(1), Some(10), Some(30)]),
            ends_gangs_after: self.one_in(6).then_some(3),
            half_life: self.one_in(8).then_some(600),
            has_other_plugins: self.one_in(4),
            max_binds_in_flight: NonZeroUsize::new(self.pick(&[0, 0, 0, 2])),
        }
    }

    pub(super) fn workload(&mut self) -> Workload {
        self.catalog[self.rng.usize(..self.catalog.len())].clone()
    }

    fn max(&mut self, least: u32) -> Size {
        Size { cpu: self.rng.u32(least..least + 8), gpu: self.pick(&[2, 4, 8]) }
    }

    fn room_limit(&mut self, cpus: Range<u32>) -> Option<u32> {
        (self.has_room_limits && self.one_in(4)).then(|| self.rng.u32(cpus))
    }

    fn queue(&mut self, path: &'static str, parents: Option<Size>) -> Queue {
        let within = |size: Size| match parents.filter(|_| path.starts_with(PARENT)) {
            Some(max) => Size { cpu: size.cpu.min(max.cpu), gpu: size.gpu.min(max.gpu) },
            None => size,
        };
        Queue {
            path,
            weight: self.pick(&[None, Some(1), Some(1), Some(3)]),
            guaranteed: self.one_in(3).then(|| self.rng.u32(1..5)),
            max: self.one_in(3).then(|| within(self.max(4))),
            reserved: self.room_limit(1..3),
            guaranteed_in_flavor: self.room_limit(1..3),
            max_in_flavor: self.room_limit(2..6),
            is_protected: self.has_room_limits && self.one_in(8),
            trims_after: self.one_in(4).then_some(5),
            is_fair: self.one_in(4),
            is_closed: self.one_in(20),
        }
    }

    fn new_workload(&mut self, name: char) -> Workload {
        let mut workload = Workload::pod(&name.to_string(), self.pick(&[1, 1, 2, 2, 3, 4]));
        let controllers =
            [Controller::ReplicaSet, Controller::StatefulSet, Controller::Job, Controller::None];
        if self.has_gangs && self.one_in(3) {
            let minimum = self.rng.u32(2..4);
            workload.gang = Some(self.pick(&[Gang::Annotated(minimum), Gang::Declared(minimum)]));
            (workload.replicas, workload.controller) =
                (minimum + self.pick(&[0, 0, 1]), self.pick(&controllers[..3]));
        } else {
            (workload.replicas, workload.controller) = (self.rng.u32(1..4), self.pick(&controllers));
        }
        if matches!(workload.controller, Controller::Job | Controller::None) && !self.one_in(4) {
            let seconds = self.rng.u64(2..30);
            workload.runtime = Some(Duration::from_secs(seconds));
            let declared = self.pick(&[None, Some(seconds + 2), Some(seconds + 2), Some(seconds / 2)]);
            workload.declared_runtime = declared.map(Duration::from_secs);
        }
        workload.size.gpu = self.pick(&[0, 0, 0, 0, 1, 2]);
        workload.priority = if self.has_priorities { self.pick(&[0, 0, 5, 10]) } else { 0 };
        workload.queue = self.has_queues.then(|| self.pick(&LEAVES));
        workload.zone = self.one_in(6).then(|| self.rng.u8(..2));
        workload.tolerates_taints = self.one_in(3);
        workload.is_spread = self.one_in(8);
        workload.is_evictable_backfill = self.one_in(8);
        workload.grace = Duration::from_secs(self.pick(&[0, 2, 10, 30]));
        workload
    }
}

/// Makes a gang one of two pairs: both start together or, in a `PodGroup`, either is enough.
fn put_in_pairs(workload: &mut Workload) {
    workload.gang = match workload.gang {
        Some(Gang::Annotated(_)) => Some(Gang::Annotated(4)),
        Some(Gang::Declared(_)) => Some(Gang::Declared(2)),
        None => return,
    };
    (workload.is_in_pairs, workload.replicas, workload.controller) = (true, 4, Controller::StatefulSet);
    (workload.size.cpu, workload.runtime, workload.declared_runtime) =
        (workload.size.cpu.div_ceil(2), None, None);
}
