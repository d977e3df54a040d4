//! Everything in the cluster that is neither a pod nor a node.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{LabelSelector, Labels, Name, Pod};

/// A kind of object that the snapshot stores for plugins. An update that compares equal is dropped.
pub trait Object: Any + Debug + PartialEq + Send + Sync {}

/// Names an object among those of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// Empty for an object that belongs to no namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

impl ObjectKey {
    /// The key of an object in a namespace.
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of an object that belongs to no namespace.
    pub fn global(name: impl Into<Name>) -> Self {
        Self::new(Name::default(), name)
    }
}

/// Stands for one [`Object`] type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKind(TypeId);

impl ObjectKind {
    /// The kind of `T`.
    pub fn of<T: Object>() -> Self {
        Self(TypeId::of::<T>())
    }
}

/// An [`Object`] of any kind.
#[derive(Clone, Debug)]
pub struct AnyObject(Arc<dyn ErasedObject>);

impl AnyObject {
    /// The object, if it is a `T`.
    pub fn get<T: Object>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl PartialEq for AnyObject {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(other)
    }
}

trait ErasedObject: Any + Debug + Send + Sync {
    fn equals(&self, other: &AnyObject) -> bool;
}

impl<T: Object> ErasedObject for T {
    fn equals(&self, other: &AnyObject) -> bool {
        other.get() == Some(self)
    }
}

/// An object's new value, or its removal.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectUpdate {
    pub(crate) kind: ObjectKind,
    pub(crate) key: ObjectKey,
    pub(crate) value: Option<AnyObject>,
}

impl ObjectUpdate {
    /// The object was added or changed.
    pub fn set<T: Object>(key: ObjectKey, object: T) -> Self {
        Self { kind: ObjectKind::of::<T>(), key, value: Some(AnyObject(Arc::new(object))) }
    }

    /// The object is gone.
    pub fn remove(kind: ObjectKind, key: ObjectKey) -> Self {
        Self { kind, key, value: None }
    }

    /// The object's kind.
    pub fn kind(&self) -> ObjectKind {
        self.kind
    }

    /// The object's key.
    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// The new value; `None` for a removal.
    pub fn value(&self) -> Option<&AnyObject> {
        self.value.as_ref()
    }
}

/// A plugin's request to have the objects of some API resource kept in the snapshot.
#[derive(Clone, Debug)]
pub struct Watch {
    api_version: Name,
    kind: Name,
    stored_as: ObjectKind,
    pub(crate) decode: fn(ObjectKey, &Value) -> Result<ObjectUpdate, String>,
}

impl Watch {
    /// Keeps each object of `kind`, in an API version such as `example.com/v1`, deserialized as a `T`.
    pub fn new<T: Object + DeserializeOwned>(api_version: impl Into<Name>, kind: impl Into<Name>) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            stored_as: ObjectKind::of::<T>(),
            decode: |key, object| match serde_path_to_error::deserialize::<_, T>(object) {
                Ok(object) => Ok(ObjectUpdate::set(key, object)),
                Err(error) => Err(error.to_string()),
            },
        }
    }

    /// The resource's group and version.
    pub fn api_version(&self) -> &Name {
        &self.api_version
    }

    /// The resource's kind.
    pub fn kind(&self) -> &Name {
        &self.kind
    }

    /// The type that its objects are stored as.
    pub fn stored_as(&self) -> ObjectKind {
        self.stored_as
    }
}

/// A namespace, under a [global](ObjectKey::global) key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    /// Its labels.
    pub labels: Labels,
}

/// A Service. The pods that it selects are spread by default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    /// The labels of its pods; empty if it selects none.
    pub selector: Labels,
}

/// A workload whose pods are spread by default, under the [key](ControllerRef::key) of its reference.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Controller {
    /// Selects its pods.
    pub selector: LabelSelector,
}

/// The kinds of [`Controller`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerKind {
    /// A `ReplicationController`.
    ReplicationController,
    /// A ReplicaSet.
    ReplicaSet,
    /// A StatefulSet.
    StatefulSet,
}

/// Names a [`Controller`] within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ControllerRef(Name);

impl ControllerRef {
    /// The controller of this kind and name.
    pub fn new(kind: ControllerKind, name: &str) -> Self {
        Self(format!("{kind:?}/{name}").into())
    }

    /// The key that it is stored under.
    pub fn key(&self, namespace: Name) -> ObjectKey {
        ObjectKey::new(namespace, self.0.clone())
    }
}

/// A `PodDisruptionBudget`. One that is stored under [no namespace](ObjectKey::global) holds in all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DisruptionBudget {
    /// Selects the pods that it protects. An empty selector selects its whole namespace.
    pub selector: LabelSelector,
    /// How many more of them may be disrupted now.
    pub disruptions_allowed: i32,
    /// The pods, by name, whose disruption is already counted.
    pub disrupted_pods: BTreeSet<Name>,
}

impl DisruptionBudget {
    /// Whether evicting `pod`, which is in its namespace, would count against it.
    pub fn counts(&self, pod: &Pod) -> bool {
        self.selector.matches(&pod.labels) && !self.disrupted_pods.contains(&pod.name)
    }
}

impl Object for Namespace {}
impl Object for Service {}
impl Object for Controller {}
impl Object for DisruptionBudget {}
