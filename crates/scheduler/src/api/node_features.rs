//! What a node's kubelet can do, or what a pod needs it to.

use bayplan_framework::model::{Extracted, Node};

/// A set of the features that nodes declare. Whoever converts pods and nodes gives them their numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFeatures(u32);

impl NodeFeatures {
    /// The set with the nth feature if the nth flag is true. Only the first 32 count.
    pub fn from_flags(flags: impl IntoIterator<Item = bool>) -> Self {
        Self((0..u32::BITS).zip(flags).map(|(bit, is_set)| u32::from(is_set) << bit).sum())
    }

    /// Those that are attached to a pod's shape or to a node.
    pub fn attached_to(extracted: &Extracted) -> Self {
        extracted.attached().copied().unwrap_or_default()
    }

    /// An empty set is left off, so that no filter runs for a pod that needs nothing.
    pub fn attach_to(self, extracted: &mut Extracted) {
        if self.0 != 0 {
            extracted.attach(self);
        }
    }

    /// Whether the node has them all.
    pub fn are_declared_by(self, node: &Node) -> bool {
        self.0 == 0 || self.0 & !Self::attached_to(&node.extracted).0 == 0
    }
}
