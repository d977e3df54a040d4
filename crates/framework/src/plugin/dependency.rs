use std::hash::{BuildHasher, Hash};

use smallvec::SmallVec;

use crate::model::Name;

/// What a filter's or a score's answer for one node depends on, besides the pod's shape.
/// The pod's namespace, name and labels are not part of that: what is read of them must be [`given`](Self::given).
///
/// The answer is cached for the shape, and asked for again only when one of these things has changed. [Equivalent
/// pods](crate::model::EquivalenceKey) share it, and if it is a rejection they are parked without an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub(crate) scope: Scope,
    given: SmallVec<[u64; 6]>,
    pub(crate) is_personal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Facts,
    Usage,
    Domains(SmallVec<[Name; 2]>),
    Anything,
}

impl Dependency {
    /// The node's fixed facts: the fields of [`Node`](crate::model::Node).
    pub fn node_facts() -> Self {
        Self::on(Scope::Facts)
    }

    /// The node's fixed facts and the pods on it.
    pub fn node_usage() -> Self {
        Self::on(Scope::Usage)
    }

    /// The fixed facts of all nodes, and the pods on those that share this node's value for any of
    /// the label `keys`.
    pub fn domains(keys: impl IntoIterator<Item = Name>) -> Self {
        let mut distinct = SmallVec::new();
        for key in keys {
            if !distinct.contains(&key) {
                distinct.push(key);
            }
        }
        Self::on(Scope::Domains(distinct))
    }

    /// Anything at all. The answer is never cached, and says nothing about equivalent pods.
    pub fn anything() -> Self {
        Self::on(Scope::Anything).personal()
    }

    /// Also depends on `values`, which stand for whatever else the plugin reads: a cluster-wide minimum, say, or the
    /// version of an index. When they differ from last time, every node is asked about again.
    pub fn given(mut self, values: impl IntoIterator<Item = u64>) -> Self {
        self.given.extend(values);
        self
    }

    /// The same for any value, such as the pod's namespace, by way of its 64-bit hash.
    pub fn given_hash(self, value: impl Hash) -> Self {
        self.given([foldhash::quality::FixedState::default().hash_one(value)])
    }

    /// Also depends on something in which [equivalent pods](crate::model::EquivalenceKey) may differ, such as a
    /// label. That must be [`given`](Self::given) too. A rejection then parks this pod alone.
    pub fn personal(mut self) -> Self {
        self.is_personal = true;
        self
    }

    pub(crate) fn is_of_shape_alone(&self) -> bool {
        self.given.is_empty()
    }

    fn on(scope: Scope) -> Self {
        Self { scope, given: SmallVec::new(), is_personal: false }
    }
}
