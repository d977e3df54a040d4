//! What a shadow says of the scheduler that it runs beside.

use std::hash::Hash;
use std::sync::Arc;

use bayplan_framework::model::{Name, Pod};

/// What a [shadow](crate::Settings::is_shadow) makes of something that the other scheduler has done or left undone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The pod.
    pub pod: Arc<Pod>,
    /// How far the two agree.
    pub agreement: Agreement,
    /// The node that the other scheduler has given it.
    pub actual: Option<Name>,
    /// The node that the loop would have given it.
    pub preferred: Option<Name>,
    /// What differs and why, in words.
    pub message: Name,
}

/// How far a shadow agrees with the other scheduler about one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Agreement {
    /// It would have chosen the same node.
    SameNode,
    /// The node is as good as its own choice.
    EqualNode,
    /// The node scores lower than its own choice, or does not pass its filters.
    OtherNode,
    /// It would have left the pod waiting.
    WouldWait,
    /// It would have started a pod that the other leaves waiting.
    WouldStart,
}

impl Agreement {
    /// A word for metrics and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::SameNode => "same_node",
            Self::EqualNode => "equal_node",
            Self::OtherNode => "other_node",
            Self::WouldWait => "would_wait",
            Self::WouldStart => "would_start",
        }
    }

    /// Whether the loop would have done something that is not just as good.
    pub fn is_difference(self) -> bool {
        !matches!(self, Self::SameNode | Self::EqualNode)
    }
}
