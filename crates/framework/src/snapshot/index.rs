use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bayplan_resources::Amount;

use super::{NodeId, NodeView, Outdated, PlacedPod, Snapshot};
use crate::engine::describe_panic;
use crate::internal::DeviceRequests;
use crate::model::{
    AnyObject, Lifecycle, Name, Node, Object, ObjectKey, ObjectKind, ObjectUpdate, Pod, PodSpec, Uid,
};

/// Something that plugins derive from the cluster, which the snapshot keeps up to date for them.
///
/// An index sees the pods of present nodes only: when a node changes, its pods are removed before
/// and added again after. Trials add and remove pods too, so an index needs no code of its own for
/// them. One that panics is built again from the snapshot, and until that succeeds the attempts that
/// need it fail.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Index: Any + Send + Sync {
    /// A node joined, changed or left.
    fn node_changed(&mut self, snapshot: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {}

    /// A pod was placed.
    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {}

    /// A pod is about to leave its node.
    fn pod_removed(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {}

    /// An object was added, changed or removed.
    fn object_changed(&mut self, snapshot: &Snapshot, change: &ObjectChange) {}

    /// A pod was found running, or has entered the scheduling queue for the first time. Trials and explanations never
    /// call this.
    fn pod_seen(&mut self, snapshot: &Snapshot, pod: &Pod) {}

    /// A pod that has [claims](Pod::claims) arrived, changed or was [outdated](Outdated::pods), whether it waits or
    /// not. What they stand for goes into `spec`, in place of what an earlier call put there. `is_ours` says
    /// whether one of the profiles schedules it.
    fn complete_pod(&mut self, snapshot: &Snapshot, pod: &Pod, is_ours: bool, spec: &mut PodSpec) {}

    /// A pod that was completed has finished or been deleted.
    fn pod_ended(&mut self, snapshot: &Snapshot, pod: &Uid) {}

    /// Whether pods that are gone have yet to give back something on `node` that `pod` needs, such as a volume slot.
    #[doc(hidden)]
    fn is_releasing(&self, snapshot: &Snapshot, pod: &Pod, node: &Name) -> bool {
        false
    }

    /// Adds the [devices](bayplan_resources::ResourceName::device_class) that the node called `node` has to itself.
    fn count_devices(&mut self, snapshot: &Snapshot, node: &Name, devices: &mut Amount) {}

    /// Adds how much `node` could offer of each [resource that claims serve](crate::internal::ClaimedResources).
    #[doc(hidden)]
    fn count_claimed_resources(&mut self, snapshot: &Snapshot, node: &Node, counts: &mut Amount) {}

    /// Whether `node` would have the devices for `requests` if it had no pods.
    #[doc(hidden)]
    fn has_devices(&mut self, snapshot: &Snapshot, requests: &DeviceRequests, node: NodeView<'_>) -> bool {
        true
    }

    /// In how many ways `pod` could settle for less than it would take by itself, and so leave more to other pods.
    #[doc(hidden)]
    fn count_fallbacks(&mut self, pod: &Pod) -> usize {
        0
    }

    /// Has the pod settle for the fallback of this number, from 1, until it is called with 0.
    #[doc(hidden)]
    fn set_fallback(&mut self, pod: &Uid, fallback: usize) {}

    /// Says what has gone out of date since it was last asked. It is asked after any change to an object, to the
    /// index itself, or to a pod that has something [extracted](PodSpec::extracted).
    fn report(&mut self, snapshot: &Snapshot, outdated: &mut Outdated) {}
}

/// An object before and after an update.
#[derive(Clone, Debug)]
pub struct ObjectChange {
    pub(super) old: Option<AnyObject>,
    pub(super) update: ObjectUpdate,
}

impl ObjectChange {
    /// Whether the object is a `T`.
    pub fn is<T: Object>(&self) -> bool {
        self.update.kind == ObjectKind::of::<T>()
    }

    /// The object's key.
    pub fn key(&self) -> &ObjectKey {
        &self.update.key
    }

    /// The object as it was, if it existed and is a `T`.
    pub fn before<T: Object>(&self) -> Option<&T> {
        self.old.as_ref()?.get()
    }

    /// The object as it is, if it exists and is a `T`.
    pub fn after<T: Object>(&self) -> Option<&T> {
        self.update.value.as_ref()?.get()
    }
}

/// Makes an empty [`Index`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct IndexKind {
    id: TypeId,
    create: fn() -> Box<dyn Index>,
}

impl IndexKind {
    pub(crate) fn of<T: Index + Default>() -> Self {
        Self { id: TypeId::of::<T>(), create: || Box::new(T::default()) }
    }
}

/// Rebuilding an index reads the whole snapshot, so each failure waits one more attempt before the next try, up to
/// this many.
const MOST_ATTEMPTS_BETWEEN_REBUILDS: u32 = 16;

#[derive(Default)]
pub(super) struct Indexes(Vec<IndexEntry>);

struct IndexEntry {
    kind: IndexKind,
    /// `None` while it is being updated, so that it can borrow the whole snapshot, and after it has panicked.
    index: Option<Box<dyn Index>>,
    last_panic: String,
    failed_rebuilds: u32,
    attempts_until_rebuild: u32,
}

impl Indexes {
    pub(super) fn new(kinds: impl IntoIterator<Item = IndexKind>) -> Self {
        let mut entries: Vec<IndexEntry> = Vec::new();
        for kind in kinds {
            if entries.iter().all(|entry| entry.kind.id != kind.id) {
                let (index, last_panic) = (catch_unwind(kind.create).ok(), String::new());
                entries.push(IndexEntry {
                    kind,
                    index,
                    last_panic,
                    failed_rebuilds: 0,
                    attempts_until_rebuild: 0,
                });
            }
        }
        Self(entries)
    }

    fn position<T: Index>(&self) -> usize {
        let position = self.0.iter().position(|entry| entry.kind.id == TypeId::of::<T>());
        position.unwrap_or_else(|| panic!("no plugin declared the index {}", type_name::<T>()))
    }
}

impl IndexEntry {
    fn fail<T>(&self) -> ! {
        // Not `panic!`, which would log once more for every attempt.
        resume_unwind(Box::new(format!("the index {} {}", type_name::<T>(), self.last_panic)))
    }
}

impl fmt::Debug for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} indexes", self.0.len())
    }
}

impl Snapshot {
    /// The index of type `T`.
    ///
    /// # Panics
    /// If no plugin declared it with [`Extensions::index`](crate::plugin::Extensions::index), or if it
    /// is broken.
    pub fn index<T: Index>(&self) -> &T {
        let entry = &self.indexes.0[self.indexes.position::<T>()];
        let index = entry.index.as_deref().and_then(|index| (index as &dyn Any).downcast_ref());
        index.unwrap_or_else(|| entry.fail::<T>())
    }

    /// The same, or `None` where that would panic.
    pub fn try_index<T: Index>(&self) -> Option<&T> {
        self.indexes.0.iter().find_map(|entry| (entry.index.as_deref()? as &dyn Any).downcast_ref())
    }

    /// See [`SnapshotExt::is_releasing`](crate::internal::SnapshotExt::is_releasing).
    pub(crate) fn is_releasing(&self, pod: &Pod, node: &Name) -> bool {
        let mut indexes = self.indexes.0.iter().filter_map(|entry| entry.index.as_deref());
        indexes.any(|index| index.is_releasing(self, pod, node))
    }

    /// See [`SnapshotExt::add_missing_indexes`](crate::internal::SnapshotExt::add_missing_indexes).
    pub(crate) fn add_missing_indexes(&mut self, fresh: Self) {
        for entry in fresh.indexes.0 {
            if self.indexes.0.iter().all(|existing| existing.kind.id != entry.kind.id) {
                self.indexes.0.push(entry);
                self.with_index(self.indexes.0.len() - 1, populate);
            }
        }
        self.mark_all_outdated();
    }

    pub(crate) fn update_index<T: Index, R>(&mut self, update: impl FnOnce(&mut T, &Self) -> R) -> R {
        self.indexes_may_report = true;
        let position = self.indexes.position::<T>();
        let typed = |index: &mut dyn Index, snapshot: &Self| {
            Some(update((index as &mut dyn Any).downcast_mut()?, snapshot))
        };
        self.with_index(position, typed).flatten().unwrap_or_else(|| self.indexes.0[position].fail::<T>())
    }

    pub(crate) fn notify(&mut self, mut tell: impl FnMut(&mut dyn Index, &Self)) {
        for position in 0..self.indexes.0.len() {
            self.with_index(position, &mut tell);
        }
    }

    /// Tries to build the broken indexes again, and returns whether any has been.
    pub(super) fn rebuild_broken_indexes(&mut self) -> bool {
        let mut is_any_rebuilt = false;
        for position in 0..self.indexes.0.len() {
            let entry = &mut self.indexes.0[position];
            if entry.index.is_some() || entry.attempts_until_rebuild > 0 {
                entry.attempts_until_rebuild = entry.attempts_until_rebuild.saturating_sub(1);
                continue;
            }
            entry.index = catch_unwind(entry.kind.create).ok();
            let is_rebuilt = self.with_index(position, populate).is_some();
            let entry = &mut self.indexes.0[position];
            entry.attempts_until_rebuild = if is_rebuilt { 0 } else { entry.failed_rebuilds };
            entry.failed_rebuilds =
                if is_rebuilt { 0 } else { MOST_ATTEMPTS_BETWEEN_REBUILDS.min(entry.failed_rebuilds + 1) };
            is_any_rebuilt |= is_rebuilt;
        }
        is_any_rebuilt
    }

    /// Runs `work` on one index. `None` if the index has panicked before, or panics now.
    fn with_index<R>(&mut self, position: usize, work: impl FnOnce(&mut dyn Index, &Self) -> R) -> Option<R> {
        let mut index = self.indexes.0[position].index.take()?;
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut *index, self)));
        let entry = &mut self.indexes.0[position];
        entry.index = outcome.is_ok().then_some(index);
        outcome.map_err(|panic| entry.last_panic = describe_panic(&*panic)).ok()
    }
}

/// Tells an empty index all that the snapshot holds.
fn populate(index: &mut dyn Index, snapshot: &Snapshot) {
    for (kind, objects) in &snapshot.objects {
        for (key, object) in objects {
            let update = ObjectUpdate { kind: *kind, key: key.clone(), value: Some(object.clone()) };
            index.object_changed(snapshot, &ObjectChange { old: None, update });
        }
    }
    snapshot.nodes().for_each(|node| index.node_changed(snapshot, node.id(), None, Some(&node)));
    for pod in snapshot.pods() {
        index.pod_added(snapshot, pod);
        if pod.lifecycle != Lifecycle::Expected {
            index.pod_seen(snapshot, &pod);
        }
    }
}
