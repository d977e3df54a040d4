use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{NodeId, PlacedPod, Snapshot};
use crate::model::{AnyObject, Node, Object, ObjectKey, ObjectKind, ObjectUpdate};

/// Something that plugins derive from the cluster, which the snapshot keeps up to date for them.
///
/// An index sees the pods of present nodes only: when a node changes, its pods are removed before
/// and added again after. Trials add and remove pods too, so an index needs no code of its own for
/// them. One that panics is dropped, and attempts that need it fail.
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

/// An index is lifted out of its slot while it is updated, so that it can read the whole snapshot.
#[derive(Default)]
pub(super) struct Indexes(Vec<(TypeId, Option<Box<dyn Index>>)>);

impl Indexes {
    pub(super) fn new(kinds: impl IntoIterator<Item = IndexKind>) -> Self {
        let mut slots = Vec::new();
        for kind in kinds {
            if slots.iter().all(|(id, _)| *id != kind.id) {
                slots.push((kind.id, Some((kind.create)())));
            }
        }
        Self(slots)
    }

    fn slot<T: Index>(&self) -> Option<usize> {
        self.0.iter().position(|(id, _)| *id == TypeId::of::<T>())
    }
}

impl fmt::Debug for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} indexes", self.0.len())
    }
}

fn missing<T>() -> ! {
    panic!("the index {} was not declared with `Extensions::index`, or has panicked", type_name::<T>())
}

impl Snapshot {
    /// The index of type `T`.
    ///
    /// # Panics
    /// If no plugin declared it with [`Extensions::index`](crate::plugin::Extensions::index).
    pub fn index<T: Index>(&self) -> &T {
        let index = self.indexes.slot::<T>().and_then(|slot| self.indexes.0[slot].1.as_deref());
        index.and_then(|index| (index as &dyn Any).downcast_ref()).unwrap_or_else(|| missing::<T>())
    }

    pub(crate) fn update_index<T: Index, R>(&mut self, update: impl FnOnce(&mut T, &Self) -> R) -> R {
        let Some(slot) = self.indexes.slot::<T>() else { missing::<T>() };
        let Some(mut index) = self.indexes.0[slot].1.take() else { missing::<T>() };
        let Some(typed) = (&mut *index as &mut dyn Any).downcast_mut() else { missing::<T>() };
        let result = update(typed, self);
        self.indexes.0[slot].1 = Some(index);
        result
    }

    pub(super) fn notify(&mut self, tell: impl Fn(&mut dyn Index, &Self)) {
        for slot in 0..self.indexes.0.len() {
            if let Some(mut index) = self.indexes.0[slot].1.take()
                && catch_unwind(AssertUnwindSafe(|| tell(&mut *index, self))).is_ok()
            {
                self.indexes.0[slot].1 = Some(index);
            }
        }
    }
}
