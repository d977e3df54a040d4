//! How the loop keeps the snapshot up to date, and changes it tentatively.

use std::sync::Arc;

use super::{DeviceRequests, Interner};
use crate::model::{Name, Node, Pod, Uid};
use crate::plugin::Change;
use crate::snapshot::{NodeId, Outdated, PartitionId, PlacedId, Revision, Snapshot};

/// The loop's methods on a [`Snapshot`].
pub trait SnapshotExt {
    /// Adds or updates a node of any partition. A node that was in another counts as new.
    fn set_node_in(&mut self, partition: PartitionId, node: Arc<Node>) -> Option<Change>;

    /// Swaps in a newer version of a placed pod. Returns whether that can change a decision.
    fn replace_pod(&mut self, id: PlacedId, pod: Arc<Pod>) -> bool;

    /// Puts `pod` on a node that is known.
    ///
    /// # Panics
    /// If no node has that id.
    fn place_on(&mut self, pod: Arc<Pod>, node: NodeId) -> PlacedId;

    /// Takes a pod off its node for now, keeping its id. Returns whether it was on it.
    fn take_off(&mut self, id: PlacedId) -> bool;

    /// Puts a pod back on the node that [`take_off`](Self::take_off) took it off. Returns whether it was off.
    fn put_back(&mut self, id: PlacedId) -> bool;

    /// Brings the columns up to date, as each attempt does first.
    fn refresh_columns(&mut self);

    /// Whether nothing has changed since an attempt saw `revision`.
    fn is_unchanged_since(&self, revision: Revision) -> bool;

    /// Whether the nodes' fixed facts are as they were at a [`facts_revision`](Snapshot::facts_revision).
    fn facts_unchanged_since(&self, revision: Revision) -> bool;

    /// Makes this snapshot fit for the engine that came with `fresh`, by building the indexes that it lacks.
    /// It keeps its own, which attempts that are under way may still use.
    fn add_missing_indexes(&mut self, fresh: Self);

    /// Puts what a pod's [claims](Pod::claims) stand for into its shape. The scheduling loop does this before
    /// anything else sees the pod, and says when it has [ended](Snapshot::end_pod).
    fn complete_pod(&mut self, pod: &mut Arc<Pod>, is_ours: bool, shapes: &Interner);

    /// Puts a node's own devices among what it offers.
    fn complete_node(&mut self, node: &mut Arc<Node>);

    /// Whether a node would have the devices for `requests` if it had no pods.
    fn has_devices(&mut self, requests: &DeviceRequests, node: NodeId) -> bool;

    /// In how many ways `pod` could settle for less than it would take by itself.
    fn count_fallbacks(&mut self, pod: &Pod) -> usize;

    /// Has the pod settle for the fallback of this number, from 1, until it is called with 0.
    fn set_fallback(&mut self, pod: &Uid, fallback: usize);

    /// Whether pods that are gone have yet to give back something on `node` that `pod` needs, such as a volume slot.
    fn is_releasing(&self, pod: &Pod, node: &Name) -> bool;

    /// Tells the indexes that the cluster has [such a pod](crate::snapshot::Index::pod_seen).
    fn pod_seen(&mut self, pod: &Pod);

    /// Has every pod and node completed again, as when the scheduler names that it answers to have changed.
    fn mark_all_outdated(&mut self);

    /// The pods and nodes that have to be completed again, if there are any.
    fn take_outdated(&mut self) -> Option<Outdated>;
}

impl SnapshotExt for Snapshot {
    #[inline]
    fn set_node_in(&mut self, partition: PartitionId, node: Arc<Node>) -> Option<Change> {
        self.set_node_in(partition, node)
    }

    #[inline]
    fn replace_pod(&mut self, id: PlacedId, pod: Arc<Pod>) -> bool {
        self.replace_pod(id, pod)
    }

    #[inline]
    fn place_on(&mut self, pod: Arc<Pod>, node: NodeId) -> PlacedId {
        self.place_on(pod, node)
    }

    #[inline]
    fn take_off(&mut self, id: PlacedId) -> bool {
        self.take_off(id)
    }

    #[inline]
    fn put_back(&mut self, id: PlacedId) -> bool {
        self.put_back(id)
    }

    #[inline]
    fn is_unchanged_since(&self, revision: Revision) -> bool {
        self.is_unchanged_since(revision)
    }

    #[inline]
    fn facts_unchanged_since(&self, revision: Revision) -> bool {
        self.facts_unchanged_since(revision)
    }

    #[inline]
    fn add_missing_indexes(&mut self, fresh: Self) {
        self.add_missing_indexes(fresh);
    }

    #[inline]
    fn complete_pod(&mut self, pod: &mut Arc<Pod>, is_ours: bool, shapes: &Interner) {
        self.complete_pod(pod, is_ours, shapes);
    }

    #[inline]
    fn complete_node(&mut self, node: &mut Arc<Node>) {
        self.complete_node(node);
    }

    fn refresh_columns(&mut self) {
        self.refresh();
    }

    fn has_devices(&mut self, requests: &DeviceRequests, node: NodeId) -> bool {
        let mut has_them = true;
        self.notify(|index, snapshot| {
            has_them &= snapshot.node(node).is_some_and(|node| index.has_devices(snapshot, requests, node));
        });
        has_them
    }

    fn count_fallbacks(&mut self, pod: &Pod) -> usize {
        let mut most = 0;
        self.notify(|index, _| most = most.max(index.count_fallbacks(pod)));
        most
    }

    fn set_fallback(&mut self, pod: &Uid, fallback: usize) {
        self.notify(|index, _| index.set_fallback(pod, fallback));
    }

    #[inline]
    fn is_releasing(&self, pod: &Pod, node: &Name) -> bool {
        self.is_releasing(pod, node)
    }

    #[inline]
    fn pod_seen(&mut self, pod: &Pod) {
        self.pod_seen(pod);
    }

    #[inline]
    fn mark_all_outdated(&mut self) {
        self.mark_all_outdated();
    }

    #[inline]
    fn take_outdated(&mut self) -> Option<Outdated> {
        self.take_outdated()
    }
}
