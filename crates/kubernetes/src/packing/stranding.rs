//! How much of a node's idle GPU is likely to stay idle, in thousandths of one.
//!
//! Three things strand a GPU, and each has a term: a gap on a device that no pod fits, too little CPU or memory beside
//! it, and a count of devices that does not go into what pods ask for. The weights were found by a search over five
//! workloads, and the results change little if any is halved or doubled.

#![expect(clippy::cast_precision_loss, reason = "all of this is an estimate")]

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::devices::WHOLE;

/// How many pods are expected to arrive while a gap on a device waits for the one that fits it best.
const PODS_PER_GAP: f32 = 36.0;
/// The weight of idle GPU with little CPU or memory beside it. This term grows smoothly as those run low.
const SCARCITY_WEIGHT: f32 = 0.1;
/// The weight of the idle GPU for which the free CPU or memory is not enough.
const SHORTFALL_WEIGHT: f32 = 0.035;
/// The weight of the GPU that would stay idle if pods of one class filled the node.
const UNFILLED_WEIGHT: f32 = 0.02;
/// A pod may yet want a whole node, even if none has so far. Keeping one costs more than it saves once pods share GPUs,
/// so the weight falls to nothing as their part of the workload rises to `MUCH_SHARING`.
const PARTLY_USED_NODE_WEIGHT: f32 = 0.01;
const MUCH_SHARING: f32 = 0.1;
/// How many of the commonest classes are used to estimate how well a node can be filled.
const COMMON_CLASSES: usize = 32;
/// A class's weight among the common ones grows with this power of the GPU that it takes.
const BIAS_TO_LARGE: f32 = 0.3;

/// What a pod takes of a node's GPUs: `share` thousandths of each of `count` devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GpuDemand {
    pub(super) count: u16,
    pub(super) share: u16,
}

impl GpuDemand {
    fn total(self) -> f32 {
        f32::from(self.count) * f32::from(self.share)
    }
}

/// Pods of one size.
#[derive(Debug)]
pub(super) struct Class {
    /// The position of their GPU request, and so of their demand on a kind of node.
    pub(super) request: usize,
    pub(super) cpu: u128,
    pub(super) memory: u128,
    pub(super) pods: u32,
}

/// What is free on a node.
pub(super) struct Room {
    cpu: f32,
    memory: f32,
    whole: f32,
    is_any_gpu_used: bool,
    /// The thousandths that are free of each device that is partly used.
    gaps: SmallVec<[u16; 16]>,
}

impl Room {
    pub(super) fn new(cpu: u128, memory: u128, whole: u128, is_any_gpu_used: bool) -> Self {
        let float = |units: u128| u64::try_from(units).unwrap_or(u64::MAX) as f32;
        Self {
            cpu: float(cpu),
            memory: float(memory),
            whole: float(whole),
            is_any_gpu_used,
            gaps: SmallVec::new(),
        }
    }

    /// Adds devices of which these thousandths are free.
    pub(super) fn with(mut self, shares: impl Iterator<Item = u16>) -> Self {
        for share in shares {
            self.is_any_gpu_used |= share < WHOLE;
            match share {
                0 => {}
                WHOLE => self.whole += 1.0,
                gap => self.gaps.push(gap),
            }
        }
        self
    }
}

/// Estimates how much GPU the workload will strand on one kind of node.
#[derive(Debug)]
pub(super) struct StrandingModel {
    /// For each size of gap, what will be left of it in the end.
    leftovers: Vec<f32>,
    /// The thousandths of a GPU that go with a unit of CPU, and of memory.
    per_cpu: f32,
    per_memory: f32,
    partly_used_node_weight: f32,
    common: CommonClasses,
}

/// The commonest classes, in columns for vector code. The weights add up to the part of the workload that the node can
/// serve.
#[derive(Debug, Default)]
struct CommonClasses {
    weight: [f32; COMMON_CLASSES],
    cpu: [f32; COMMON_CLASSES],
    memory: [f32; COMMON_CLASSES],
    count: [f32; COMMON_CLASSES],
    share: [f32; COMMON_CLASSES],
}

impl StrandingModel {
    /// `demands` says what each GPU request takes on such a node, if it can use it.
    pub(super) fn new(classes: &[Class], demands: &[Option<GpuDemand>]) -> Self {
        let all: f32 = classes.iter().map(|class| class.pods as f32).sum();
        let (mut shares, mut sizes) = (BTreeMap::<u16, f32>::new(), BTreeMap::<_, f32>::new());
        let (mut gpu, mut cpu, mut memory) = (0.0, 0.0, 0.0);
        for (class, demand) in classes.iter().filter_map(|class| Some((class, demands[class.request]?))) {
            let part = class.pods as f32 / all;
            *shares.entry(demand.share).or_default() += part;
            *sizes.entry((demand, class.cpu, class.memory)).or_default() += part;
            gpu += part * demand.total();
            cpu += part * class.cpu as f32;
            memory += part * class.memory as f32;
        }
        let served: f32 = shares.values().sum();
        let sharing = shares.range(..WHOLE).map(|(_, part)| part).sum::<f32>() / served;
        Self {
            leftovers: leftovers(&shares),
            per_cpu: if cpu > 0.0 { gpu / cpu } else { f32::INFINITY },
            per_memory: if memory > 0.0 { gpu / memory } else { f32::INFINITY },
            partly_used_node_weight: PARTLY_USED_NODE_WEIGHT * (1.0 - sharing / MUCH_SHARING).max(0.0),
            common: CommonClasses::new(sizes, served),
        }
    }

    pub(super) fn leftover(&self, gap: u16) -> f32 {
        self.leftovers[usize::from(gap.min(WHOLE))]
    }

    pub(super) fn stranded(&self, room: &Room) -> f32 {
        let idle = room.whole * f32::from(WHOLE) + room.gaps.iter().copied().map(f32::from).sum::<f32>();
        if idle == 0.0 {
            return 0.0;
        }
        let in_gaps =
            room.whole * self.leftover(WHOLE) + room.gaps.iter().map(|gap| self.leftover(*gap)).sum::<f32>();
        let supported = (room.cpu.max(1.0) * self.per_cpu).min(room.memory.max(1.0) * self.per_memory);
        in_gaps
            + SCARCITY_WEIGHT * idle * idle / (idle + supported)
            + SHORTFALL_WEIGHT * (idle - supported).max(0.0)
            + UNFILLED_WEIGHT * (idle - fill(&self.common, room))
            + if room.is_any_gpu_used {
                self.partly_used_node_weight * room.whole * f32::from(WHOLE)
            } else {
                0.0
            }
    }
}

/// For each size of gap, what is expected to be left of it. Of the pods that arrive while it waits, a gap takes the one
/// that leaves the least in the end.
fn leftovers(shares: &BTreeMap<u16, f32>) -> Vec<f32> {
    let comes: Vec<_> =
        shares.iter().map(|(share, part)| (*share, 1.0 - (-part * PODS_PER_GAP).exp())).collect();
    let (mut leftovers, mut outcomes) = (vec![0.0_f32], Vec::new());
    for gap in 1..=WHOLE {
        let fitting = comes.iter().take_while(|(share, _)| *share <= gap);
        outcomes.splice(.., fitting.map(|(share, chance)| (leftovers[usize::from(gap - share)], *chance)));
        outcomes.sort_by(|a, b| b.0.total_cmp(&a.0));
        leftovers.push(
            outcomes
                .iter()
                .fold(f32::from(gap), |otherwise, (left, chance)| chance * left + (1.0 - chance) * otherwise),
        );
    }
    leftovers
}

impl CommonClasses {
    fn new(sizes: BTreeMap<(GpuDemand, u128, u128), f32>, served: f32) -> Self {
        let weigh = |(size, part): ((GpuDemand, _, _), f32)| {
            (part * (size.0.total() / f32::from(WHOLE)).powf(BIAS_TO_LARGE), size)
        };
        let mut sizes: Vec<_> = sizes.into_iter().map(weigh).collect();
        sizes.sort_by(|a, b| b.0.total_cmp(&a.0));
        sizes.truncate(COMMON_CLASSES);
        let total: f32 = sizes.iter().map(|(weight, _)| weight).sum();
        let ones = [1.0; COMMON_CLASSES];
        let mut common =
            Self { weight: [0.0; COMMON_CLASSES], cpu: ones, memory: ones, count: ones, share: ones };
        for (at, (weight, (demand, cpu, memory))) in sizes.into_iter().enumerate() {
            common.weight[at] = served * weight / total;
            (common.cpu[at], common.memory[at]) = (cpu as f32, memory as f32);
            (common.count[at], common.share[at]) = (demand.count.into(), demand.share.into());
        }
        common
    }
}

/// The mean of the GPU that each class would use if it alone filled the room.
#[multiversion::multiversion(targets("x86_64+avx+avx2"))]
fn fill(common: &CommonClasses, room: &Room) -> f32 {
    let mut slots = [0.0; COMMON_CLASSES];
    slots
        .iter_mut()
        .zip(&common.share)
        .for_each(|(slots, share)| *slots = room.whole * (f32::from(WHOLE) / share).floor());
    for gap in room.gaps.iter().copied().map(f32::from) {
        slots.iter_mut().zip(&common.share).for_each(|(slots, share)| *slots += (gap / share).floor());
    }
    // Eight running sums, since the compiler may not reorder a reduction over floats.
    let mut sums = [0.0; 8];
    for at in 0..COMMON_CLASSES {
        // `min` passes over the NaN of none divided by none.
        let copies = (slots[at] / common.count[at])
            .min(room.cpu / common.cpu[at])
            .min(room.memory / common.memory[at])
            .floor();
        sums[at % 8] += common.weight[at] * copies * common.count[at] * common.share[at];
    }
    sums.iter().sum()
}
