//! How the snapshot's owner changes it.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::{NodeEntry, NodeId, ObjectChange, PartitionId, PlacedId, Placement, Snapshot};
use crate::model::{Name, Node, ObjectUpdate, Pod, Uid};
use crate::plugin::Change;

impl Snapshot {
    /// Adds or updates a node of the default partition. Returns what changed, if anything did.
    pub fn set_node(&mut self, node: Arc<Node>) -> Option<Change> {
        self.set_node_in(PartitionId::default(), node)
    }

    /// See [`SnapshotExt::set_node_in`](crate::internal::SnapshotExt::set_node_in).
    pub(crate) fn set_node_in(&mut self, partition: PartitionId, node: Arc<Node>) -> Option<Change> {
        let id = self.entry_for(&node.name);
        if self.entries[id.index()].partition != partition {
            self.swap_node(id, None);
            self.entries[id.index()].partition = partition;
        }
        self.swap_node(id, Some(node))
    }

    /// Takes a node away. Its pods stay, unseen, in case it returns.
    pub fn remove_node(&mut self, name: &str) -> Option<Change> {
        let id = *self.ids.get(name)?;
        let change = self.swap_node(id, None);
        self.forget_if_unused(id);
        change
    }

    /// Puts `pod` on the node called `node`, which need not be present.
    pub fn place(&mut self, pod: Arc<Pod>, node: &Name) -> PlacedId {
        let node = self.entry_for(node);
        self.place_on(pod, node)
    }

    /// Takes a pod off its node.
    ///
    /// # Panics
    /// If it has been taken off already.
    pub fn unplace(&mut self, id: PlacedId) {
        self.take_off(id);
        let Placement { pod, node, .. } = self.placed.remove(id.0);
        if self.waiting_at_permit.get(&pod.uid) == Some(&id) {
            self.waiting_at_permit.remove(&pod.uid);
        }
        self.forget_if_unused(node);
    }

    /// See [`SnapshotExt::replace_pod`](crate::internal::SnapshotExt::replace_pod).
    pub(crate) fn replace_pod(&mut self, id: PlacedId, pod: Arc<Pod>) -> bool {
        let old = &self.placed[id.0].pod;
        let matters = old.shape != pod.shape
            || old.labels != pod.labels
            || old.lifecycle != pod.lifecycle
            || old.claims != pod.claims;
        if matters {
            self.take_off(id);
        }
        self.placed[id.0].pod = pod;
        self.put_back(id);
        matters
    }

    /// Says whether a placed pod is one of the [waiting pods](Self::waiting_pods).
    ///
    /// # Panics
    /// If it has been taken off already.
    pub fn set_waiting(&mut self, id: PlacedId, is_waiting: bool) {
        let uid = &self.placed[id.0].pod.uid;
        if is_waiting {
            self.waiting_at_permit.insert(uid.clone(), id);
        } else {
            self.waiting_at_permit.remove(uid);
        }
    }

    /// Keeps room for `pod` on `node` from pods of the same or lower priority.
    pub fn nominate(&mut self, pod: Arc<Pod>, node: &Name) {
        let node = self.entry_for(node);
        self.nominees.entry(node).or_default().push(pod);
        self.mark_dirty(node);
    }

    /// Ends the nomination of the pod `uid` to `node`.
    pub fn withdraw_nomination(&mut self, uid: &Uid, node: &str) {
        let Some(&node) = self.ids.get(node) else { return };
        if let Entry::Occupied(mut nominees) = self.nominees.entry(node) {
            nominees.get_mut().retain(|pod| pod.uid != *uid);
            if nominees.get().is_empty() {
                nominees.remove();
            }
            self.mark_dirty(node);
            self.forget_if_unused(node);
        }
    }

    /// Adds, updates or removes an object. Returns what changed, if anything did.
    pub fn update_object(&mut self, update: ObjectUpdate) -> Option<Change> {
        let objects = self.objects.entry(update.kind).or_default();
        if objects.get(&update.key) == update.value.as_ref() {
            return None;
        }
        let old = match &update.value {
            Some(object) => objects.insert(update.key.clone(), object.clone()),
            None => objects.remove(&update.key),
        };
        self.revision = self.revision.next();
        self.object_revisions.insert(update.kind, self.revision);
        let change = ObjectChange { old, update };
        self.budgets.follow(&change);

        self.notify(|index, snapshot| index.object_changed(snapshot, &change));
        self.indexes_may_report = true;
        Some(Change::Object(change))
    }

    /// Brings the columns and the change stamps up to date with the nodes that changed.
    pub(crate) fn refresh(&mut self) {
        if self.rebuild_broken_indexes() {
            // Whatever was worked out from the old index is void.
            self.mark_all_outdated();
            self.revision = self.revision.next();
            for id in self.present.iter() {
                self.fact_changes.stamp(id, self.revision);
                self.all_changes.stamp(id, self.revision);
            }
        }
        self.collect_index_reports();
        if !self.dirty.is_empty() {
            self.revision = self.revision.next();
        }
        for id in self.dirty.drain(..) {
            let Some(entry) = self.entries.get_mut(id.index()) else { continue };
            entry.is_dirty = false;
            self.all_changes.stamp(id, self.revision);
            if let Some(node) = &entry.node {
                self.columns.write(id, &node.allocatable, &entry.requested, &entry.padded);
            }
        }
    }

    fn swap_node(&mut self, id: NodeId, new: Option<Arc<Node>>) -> Option<Change> {
        let old = self.entries[id.index()].node.clone();
        if old == new {
            return None;
        }
        let pods = self.entries[id.index()].pods.clone();
        for pod in &pods {
            self.notify_pod_removed(*pod);
        }
        if let Some(old) = &old {
            self.labels.remove(id, &old.labels);
            self.columns.erase(id, &old.allocatable);
            self.partitions.remove(self.entries[id.index()].partition, id);
            self.present.remove(id);
            self.present_count -= 1;
        }
        let entry = &mut self.entries[id.index()];
        entry.node.clone_from(&new);
        if let Some(new) = &new {
            self.labels.insert(id, &new.labels);
            self.columns.write(id, &new.allocatable, &entry.requested, &entry.padded);
            self.partitions.insert(entry.partition, id);
            self.present.insert(id);
            self.present_count += 1;
        }
        self.revision = self.revision.next();
        self.fact_changes.stamp(id, self.revision);
        self.all_changes.stamp(id, self.revision);
        self.notify(|index, snapshot| index.node_changed(snapshot, id, old.as_deref(), new.as_deref()));
        for pod in pods {
            self.notify_pod_added(pod);
        }
        Some(Change::Node { old, new })
    }

    /// See [`SnapshotExt::place_on`](crate::internal::SnapshotExt::place_on).
    pub(crate) fn place_on(&mut self, pod: Arc<Pod>, node: NodeId) -> PlacedId {
        let id = PlacedId(self.placed.insert(Placement { pod, node, position: None }));
        self.put_back(id);
        id
    }

    /// See [`SnapshotExt::put_back`](crate::internal::SnapshotExt::put_back).
    pub(crate) fn put_back(&mut self, id: PlacedId) -> bool {
        let Some(placement) = self.placed.get_mut(id.0).filter(|placed| placed.position.is_none()) else {
            return false;
        };
        let (node, shape) = (placement.node, &placement.pod.shape);
        let entry = &mut self.entries[node.index()];
        self.indexes_may_report |= !shape.extracted.is_empty();
        placement.position = Some(entry.pods.len());
        entry.pods.push(id);
        entry.requested += &**shape.requests.actual();
        entry.padded += shape.requests.padded();
        *self.priorities.entry(shape.priority).or_default() += 1;
        self.mark_dirty(node);
        self.notify_pod_added(id);
        true
    }

    /// See [`SnapshotExt::take_off`](crate::internal::SnapshotExt::take_off).
    pub(crate) fn take_off(&mut self, id: PlacedId) -> bool {
        self.notify_pod_removed(id);
        let Some(placement) = self.placed.get_mut(id.0) else { return false };
        let Some(position) = placement.position.take() else { return false };
        let (node, shape) = (placement.node, &placement.pod.shape);
        let entry = &mut self.entries[node.index()];
        self.indexes_may_report |= !shape.extracted.is_empty();
        entry.requested.saturating_sub_assign(shape.requests.actual());
        entry.padded.saturating_sub_assign(shape.requests.padded());
        if let Entry::Occupied(mut count) = self.priorities.entry(shape.priority) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        entry.pods.swap_remove(position);
        if let Some(moved) = entry.pods.get(position) {
            self.placed[moved.0].position = Some(position);
        }
        self.mark_dirty(node);
        true
    }

    fn notify_pod_added(&mut self, id: PlacedId) {
        self.notify(|index, snapshot| {
            if let Some(pod) = snapshot.placed(id) {
                index.pod_added(snapshot, pod);
            }
        });
    }

    fn notify_pod_removed(&mut self, id: PlacedId) {
        self.notify(|index, snapshot| {
            if let Some(pod) = snapshot.placed(id) {
                index.pod_removed(snapshot, pod);
            }
        });
    }

    pub(super) fn mark_dirty(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.entries[node.index()].is_dirty, true) {
            self.dirty.push(node);
        }
    }

    fn entry_for(&mut self, name: &Name) -> NodeId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        let index = self.entries.insert(NodeEntry { name: name.clone(), ..NodeEntry::default() });
        let id = NodeId(u32::try_from(index).expect("memory runs out long before 2^32 nodes"));
        self.ids.insert(name.clone(), id);
        id
    }

    fn forget_if_unused(&mut self, id: NodeId) {
        let entry = &self.entries[id.index()];
        if entry.node.is_none() && entry.pods.is_empty() && !self.nominees.contains_key(&id) {
            let entry = self.entries.remove(id.index());
            self.ids.remove(&entry.name);
            if entry.is_dirty {
                self.dirty.retain(|dirty| *dirty != id);
            }
        }
    }
}
