//! What objects of the cluster, rather than the settings, say about queues.

use std::num::NonZeroU32;

use bayplan_framework::model::{Labels, Name};
use bayplan_objects::QueueSettings;
use bayplan_resources::{Amount, Limit};

/// A namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tenant {
    /// Its labels.
    pub labels: Labels,
    /// The queue of its pods that name none.
    pub queue: Option<Name>,
    /// The partition of its pods that name none.
    pub partition: Option<Name>,
    /// What a [tag rule](crate::QueueSource::Tag) can read, under keys in lower case, such as
    /// `namespace.parentqueue`.
    pub tags: Labels,
    /// The `max` of a leaf that is made on demand for it, in place of the template's.
    pub max: Option<Limit>,
    /// The same for `guaranteed`.
    pub guaranteed: Option<Amount>,
    /// The same for `max_applications`.
    pub max_applications: Option<NonZeroU32>,
}

impl Tenant {
    /// All that it says about queues.
    pub(crate) fn without_labels(&self) -> Self {
        Self { labels: Labels::default(), ..self.clone() }
    }

    pub(crate) fn has_limits(&self) -> bool {
        self.max.is_some() || self.guaranteed.is_some() || self.max_applications.is_some()
    }
}

/// A queue of the partition `default` that an object declares, as Volcano's `Queue` does. Pods may name it
/// by the object's name wherever it is in the tree. What the settings say of the same path goes on top.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredQueue {
    /// The name of the declared queue above it; without one, `root`.
    pub parent: Option<Name>,
    /// Its settings.
    pub settings: QueueSettings,
    /// Its entitlement where that [counts in place of its weight](crate::DeclaredShares).
    pub deserved: Amount,
    /// Why it cannot be honoured as it is written, and the way out. The pods in and below it that have no node
    /// wait and say this. Its settings hold all the same.
    pub obstacle: Option<Name>,
    /// What the object says that has no effect, for the operator to hear of.
    pub warnings: Vec<Name>,
}
