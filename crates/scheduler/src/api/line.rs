//! Where a waiting pod stands among the others, in a form that another thread can sort by.

use std::cmp::Ordering;
use std::time::SystemTime;

use bayplan_framework::plugin::SortKey;
use bayplan_objects::ApplicationId;

/// The pods that are tried in one fixed order: those of a queue or, with no queues configured, of a partition. Between
/// lines the order goes by shares, which move with each start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line(pub(crate) usize);

/// A waiting pod's place in its [`Line`].
#[derive(Clone, Debug)]
pub struct PlaceInLine {
    pub(crate) line: Line,
    /// Its precedence, its priority and its application's standing, in the order in which its queue looks at them.
    pub(crate) rank: [f64; 4],
    /// When its application came, and its id, in a queue that goes by those.
    pub(crate) turn: Option<(SystemTime, ApplicationId)>,
    pub(crate) key: SortKey,
    pub(crate) created: SystemTime,
}

impl PlaceInLine {
    /// Its line.
    pub fn line(&self) -> Line {
        self.line
    }

    /// Which of two places in one line is tried first. Between equals, the pods' names decide.
    pub fn order(&self, other: &Self) -> Ordering {
        let ranks = self.rank.iter().zip(&other.rank).map(|(ours, theirs)| ours.total_cmp(theirs));
        let rest = || (&self.turn, self.key, self.created).cmp(&(&other.turn, other.key, other.created));
        ranks.fold(Ordering::Equal, Ordering::then).then_with(rest)
    }
}
