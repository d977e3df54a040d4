//! The extension points of a pod that waits its turn.

use super::{Context, Plugin, Verdict};
use crate::model::Pod;

/// Holds a pod back before it is ever tried.
pub trait PreEnqueue: Plugin {
    /// Any status gates the pod until it changes or one of the plugin's events comes. Nothing is
    /// written to the pod meanwhile.
    fn pre_enqueue(&self, cx: &Context<'_>) -> Verdict;
}

/// A pod's position in the scheduling queue: lower goes first. Ties go to the earlier creation time, then the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[doc(alias = "Less")]
pub struct SortKey(pub [i64; 3]);

/// Orders waiting pods. All profiles share one scheduling queue, so they must agree on this plugin.
pub trait QueueSort: Plugin {
    /// The pod's key, asked for when it enters the scheduling queue. Unlike a comparison, a key cannot be
    /// inconsistent.
    fn sort_key(&self, pod: &Pod) -> SortKey;
}
