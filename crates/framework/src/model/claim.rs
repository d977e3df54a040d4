use bayplan_resources::Amount;

use super::{Name, Object, ObjectKind};

/// A pod's reference to an object in its namespace that stands for something it needs, such as a volume or
/// devices. An [index](crate::snapshot::Index::complete_pod) puts what that object asks for into the pod's shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The kind of object.
    pub kind: ObjectKind,
    /// The object's name; `None` until a controller has made it.
    pub name: Option<Name>,
    /// Whether it is made for this pod, which must then own it.
    pub is_generated: bool,
}

impl Claim {
    /// A claim that exists apart from the pod.
    pub fn named<T: Object>(name: Name) -> Self {
        Self { kind: ObjectKind::of::<T>(), name: Some(name), is_generated: false }
    }

    /// A claim that is made for the pod.
    pub fn generated<T: Object>(name: Option<Name>) -> Self {
        Self { kind: ObjectKind::of::<T>(), name, is_generated: true }
    }
}

/// [Attached](super::Extracted::attach) to a shape: what its queue is charged for each claim that other pods name
/// too. Pods that start together are charged for such a claim once.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct SharedCharges(pub Vec<(Name, Amount)>);
