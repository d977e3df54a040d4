//! The shapes of the pods that the cluster has seen, the older ones counting for less.

use std::sync::Arc;

use bayplan_framework::model::{Node, Pod, Shape};
use bayplan_framework::snapshot::{Index, NodeId, Snapshot};
use foldhash::HashMap;

use super::Gpus;
use super::node_models::NodeModels;
use crate::devices::specs_of;

/// The counts are halved when they add up to this, or are for this many shapes.
const MOST_PODS_COUNTED: u32 = 1 << 15;
const MOST_SHAPES: usize = 4096;
/// The mix is taken again after a quarter more pods, and after this many at the latest. Each time, every node has to be
/// scored afresh.
const LONGEST_EPOCH: u32 = 2048;
/// An epoch ends once its pods are more than the total divided by this: a quarter more than there were before it.
const EPOCH_DIVISOR: u32 = 5;

#[derive(Debug, Default)]
pub(super) struct Workload {
    /// Each shape's count, and its place in the order in which they first came.
    counts: HashMap<Shape, (u32, u64)>,
    total: u32,
    arrivals: u64,
    since_epoch: u32,
    pub(super) epoch: u64,
    /// The counts as the epoch began, in that order.
    pub(super) mix: Arc<[(Shape, u32)]>,
    /// For each profile's definition of a GPU, the last models and the nodes that have changed since.
    pub(super) node_models: HashMap<Arc<Gpus>, (Arc<NodeModels>, Vec<NodeId>)>,
}

impl Index for Workload {
    fn node_changed(&mut self, snapshot: &Snapshot, id: NodeId, _: Option<&Node>, _: Option<&Node>) {
        self.node_models.retain(|_, (_, changed)| {
            changed.push(id);
            changed.len() <= snapshot.node_count()
        });
    }

    fn pod_seen(&mut self, _: &Snapshot, pod: &Pod) {
        let may_want_gpus = specs_of(&pod.shape).next().is_some()
            || pod.shape.requests.actual().iter().any(|(name, _)| name.is_extended());
        if !may_want_gpus {
            return;
        }
        self.arrivals += 1;
        self.counts.entry(pod.shape.clone()).or_insert((0, self.arrivals)).0 += 1;
        (self.total, self.since_epoch) = (self.total + 1, self.since_epoch + 1);
        if self.since_epoch > (self.total / EPOCH_DIVISOR).min(LONGEST_EPOCH) {
            let mut mix: Vec<_> = self.counts.iter().collect();
            mix.sort_unstable_by_key(|(_, (_, first))| *first);
            self.mix = mix.into_iter().map(|(shape, (count, _))| (shape.clone(), *count)).collect();
            (self.epoch, self.since_epoch) = (self.epoch + 1, 0);
        }
        if self.total >= MOST_PODS_COUNTED || self.counts.len() >= MOST_SHAPES {
            self.counts.retain(|_, (count, _)| {
                *count /= 2;
                *count > 0
            });
            self.total = self.counts.values().map(|(count, _)| count).sum();
        }
    }
}
