//! The extension points that rank the nodes that passed.

use super::{Ceiling, Context, ContextMut, Dependency, Plugin, Region, Sheet, Status, Verdict};
use crate::snapshot::{NodeId, NodeSet, NodeView};

/// The most points that one plugin gives a node, before its weight.
#[doc(alias = "MaxNodeScore")]
pub const MAX_SCORE: i32 = 100;

/// On a [relative](Scale::Relative) scale, the raw score of a node that gets no points and stays out
/// of the range.
pub const UNSCORED: i32 = i32::MIN;

/// What [`PreScore`] knows about the scores before any node is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scoring {
    /// Each node has to be scored.
    PerNode,
    /// Every node would get this raw score.
    Uniform(i32),
    /// This plugin gives no points.
    Skip,
}

/// Prepares for scoring, once per attempt. With exactly one feasible node it may be left out.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait PreScore: Plugin {
    /// Whatever is drawn from `feasible` belongs in the score's [`Dependency::given`].
    fn pre_score(
        &self,
        cx: &mut ContextMut<'_>,
        state: &mut Self::State,
        feasible: &NodeSet,
    ) -> Result<Scoring, Status>;

    /// Whether it looks at `feasible` for this pod. If no plugin does, they may run before the filters and be given
    /// all nodes, so that [ceilings](Score::score_ceiling) spare the filters work too.
    fn reads_feasible(&self, cx: &Context<'_>) -> bool {
        true
    }
}

/// The lowest and the highest raw score among the feasible nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScoreRange {
    /// The lowest.
    pub min: i32,
    /// The highest.
    pub max: i32,
}

/// How raw scores become points from 0 to [`MAX_SCORE`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scale {
    /// They are points already.
    Points,
    /// By a pure function of the raw score and the range. While the range holds, only the nodes that
    /// changed are looked at again.
    Relative(fn(i32, ScoreRange) -> i32),
}

impl Scale {
    /// The highest raw score gets all the points, and the others their share of it.
    #[doc(alias = "DefaultNormalizeScore")]
    pub const SHARE_OF_MAX: Self = Self::Relative(share_of_max);
    /// The reverse of [`SHARE_OF_MAX`](Self::SHARE_OF_MAX), for a raw score that counts against a node.
    pub const REVERSE_SHARE_OF_MAX: Self = Self::Relative(|raw, range| MAX_SCORE - share_of_max(raw, range));
}

fn share_of_max(raw: i32, range: ScoreRange) -> i32 {
    let share = (i64::from(MAX_SCORE) * i64::from(raw)).checked_div(range.max.into()).unwrap_or(0);
    i32::try_from(share).unwrap_or(-1)
}

/// Ranks nodes. The one with the highest sum of weighted points wins; of equals, the lowest id.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Score: Plugin {
    /// How the raw scores become points.
    const SCALE: Scale = Scale::Points;

    /// The raw score of `node`. It may be called for several nodes at once.
    fn score(&self, cx: &Context<'_>, state: &Self::State, node: NodeView<'_>) -> Result<i32, Status>;

    /// The same scores for many nodes in one call. Override it to work on bitsets and columns.
    fn score_column(&self, cx: &Context<'_>, state: &Self::State, sheet: &mut Sheet<'_>) -> Verdict {
        sheet.each_node(|node| self.score(cx, state, node))
    }

    /// What no node of `region` exceeds, on the scale of [points](Scale::Points). If every plugin gives one, a new
    /// shape looks only at the nodes that might win.
    fn score_ceiling(&self, cx: &Context<'_>, state: &Self::State, region: &Region) -> Option<Ceiling> {
        None
    }

    /// What the raw scores depend on, asked after [`PreScore`].
    fn score_depends_on(&self, cx: &Context<'_>, state: &Self::State) -> Dependency {
        Dependency::anything()
    }
}

/// Turns raw scores into points with all of them in hand, where no [`Scale`] will do.
pub trait NormalizeScore: Score {
    /// Rewrites each feasible node's raw score as points from 0 to [`MAX_SCORE`].
    fn normalize_score(&self, cx: &Context<'_>, state: &Self::State, scores: &mut [(NodeId, i32)])
    -> Verdict;
}
