//! One Score plugin's part of a ranking: its raw scores, and the points that they come to.

use multiversion::multiversion;

use super::invalidation::CachedNodes;
use super::tournament::{Summary, TournamentTree};
use crate::plugin::hooks::{NormalizeHook, State};
use crate::plugin::{Context, MAX_SCORE, Scale, ScoreRange, Status, UNSCORED, Verdict};
use crate::snapshot::{Block, LANES, Mask, NodeSet};

/// If the raw scores span fewer values than this, the points of each value are computed once, in a table. A wider
/// table would take longer to fill than it saves.
const WIDEST_TABLE: i64 = 1024;
/// Stands in a table for a result that is not a valid number of points.
const INVALID: u8 = u8::MAX;

#[derive(Debug, Default)]
pub(super) struct ScoreColumn {
    pub(super) cached: CachedNodes,
    pub(super) points: Vec<[u8; LANES]>,
    /// Kept only if the points are not the raw scores themselves.
    raw: Vec<[i32; LANES]>,
    ranges: TournamentTree<Range>,
    table: Table,
}

impl ScoreColumn {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.points.as_slice()) + size_of_val(self.raw.as_slice())
    }

    /// Keeps the scores of `asked`, which are points already.
    pub(super) fn store_points(&mut self, asked: &NodeSet, rows: &[[i32; LANES]]) -> Verdict {
        self.points.resize(self.cached.valid.len(), [0; LANES]);
        for ((block, mask), row) in asked.blocks().zip(rows) {
            let (points, valid) = (&mut self.points[block.index()], &mut self.cached.valid[block.index()]);
            if valid.is_empty() { copy_row(row, mask, points) } else { copy_lanes(row, mask, points) }?;
            *valid |= mask;
        }
        Ok(())
    }

    /// Keeps the raw scores of `asked`.
    pub(super) fn store_raw(&mut self, asked: &NodeSet, rows: &[[i32; LANES]]) {
        self.points.resize(self.cached.valid.len(), [0; LANES]);
        self.raw.resize(self.cached.valid.len(), [0; LANES]);
        for ((block, mask), row) in asked.blocks().zip(rows) {
            let (raw, valid) = (&mut self.raw[block.index()], &mut self.cached.valid[block.index()]);
            if valid.is_empty() {
                *raw = *row;
            } else {
                mask.lanes().for_each(|lane| raw[lane] = row[lane]);
            }
            *valid |= mask;
        }
    }

    /// Recomputes the range of raw scores in each of `blocks`. Returns whether the range over all feasible nodes
    /// changed.
    pub(super) fn update_range(&mut self, blocks: &[Block], feasible: &NodeSet) -> bool {
        let before = self.ranges.overall();
        let ranges =
            |block: &Block| (block.index(), range_of_row(&self.raw[block.index()], feasible.mask(*block)));
        self.ranges.update(self.raw.len(), blocks.iter().map(ranges));
        self.ranges.overall() != before
    }

    /// Works out the points of `blocks` on a relative scale.
    pub(super) fn rescale(&mut self, scale: Scale, blocks: &[Block], feasible: &NodeSet) -> Verdict {
        let range = self.ranges.overall().0;
        self.table.prepare(scale, range);
        for block in blocks {
            let (raw, points) = (&self.raw[block.index()], &mut self.points[block.index()]);
            if !self.table.look_up(raw, points) {
                for lane in feasible.mask(*block).lanes() {
                    if points[lane] == INVALID {
                        points[lane] = checked_points(scaled(scale, raw[lane], range))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Has the plugin work out the points of all feasible nodes.
    pub(super) fn normalize(
        &mut self,
        normalize: &NormalizeHook,
        cx: &Context<'_>,
        state: &State,
        feasible: &NodeSet,
    ) -> Verdict {
        let raw = feasible.iter().map(|node| (node, self.raw[node.block().index()][node.lane()]));
        let mut scores: Vec<_> = raw.collect();
        normalize(cx, state, &mut scores)?;
        for (node, points) in scores.into_iter().filter(|(node, _)| feasible.contains(*node)) {
            self.points[node.block().index()][node.lane()] = checked_points(points)?;
        }
        Ok(())
    }
}

/// The points of each raw score in a narrow range.
#[derive(Debug, Default)]
struct Table {
    range: Range,
    points: Vec<u8>,
}

impl Table {
    fn prepare(&mut self, scale: Scale, range: ScoreRange) {
        if std::mem::replace(&mut self.range, Range(range)) == Range(range) {
            return;
        }
        self.points.clear();
        if i64::from(range.max) - i64::from(range.min) < WIDEST_TABLE {
            let points = (range.min..=range.max).map(|raw| valid_points(scaled(scale, raw, range)));
            self.points.extend(points.map(|points| points.unwrap_or(INVALID)));
        }
    }

    /// Writes the points of a whole row, and returns whether it had them all.
    fn look_up(&self, raw: &[i32; LANES], points: &mut [u8; LANES]) -> bool {
        let mut seen = 0;
        for (points, raw) in points.iter_mut().zip(raw) {
            let offset = raw.wrapping_sub(self.range.0.min).cast_unsigned() as usize;
            *points = self.points.get(offset).copied().unwrap_or(INVALID);
            seen |= *points;
        }
        seen != INVALID
    }
}

/// A [`ScoreRange`] that may be empty, in which case `min` is above `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Range(ScoreRange);

impl Default for Range {
    fn default() -> Self {
        Self(ScoreRange { min: i32::MAX, max: i32::MIN })
    }
}

impl Summary for Range {
    fn merge(self, other: Self) -> Self {
        Self(ScoreRange { min: self.0.min.min(other.0.min), max: self.0.max.max(other.0.max) })
    }
}

pub(super) fn range_of(raw: impl Iterator<Item = i32>) -> ScoreRange {
    let scored = raw.filter(|raw| *raw != UNSCORED);
    scored.map(|raw| Range(ScoreRange { min: raw, max: raw })).fold(Range::default(), Range::merge).0
}

pub(super) fn scaled(scale: Scale, raw: i32, range: ScoreRange) -> i32 {
    match scale {
        Scale::Points => raw,
        Scale::Relative(_) if raw == UNSCORED => 0,
        Scale::Relative(points) => points(raw, range),
    }
}

fn valid_points(score: i32) -> Option<u8> {
    u8::try_from(score).ok().filter(|_| score <= MAX_SCORE)
}

#[inline]
pub(super) fn checked_points(score: i32) -> Result<u8, Status> {
    valid_points(score).ok_or_else(|| {
        Status::error(format_args!("it gave {score} points, outside the range 0 to {MAX_SCORE}"))
    })
}

/// Copies the points in the lanes of `mask`, and may overwrite the others.
pub(super) fn copy_row(row: &[i32; LANES], mask: Mask, points: &mut [u8; LANES]) -> Verdict {
    if copy_as_bytes(row, points) { Ok(()) } else { copy_lanes(row, mask, points) }
}

fn copy_lanes(row: &[i32; LANES], mask: Mask, points: &mut [u8; LANES]) -> Verdict {
    mask.lanes().try_for_each(|lane| checked_points(row[lane]).map(|checked| points[lane] = checked))
}

/// Copies a whole row, and returns whether all of it was valid.
#[multiversion(targets("x86_64+avx+avx2"))]
fn copy_as_bytes(row: &[i32; LANES], points: &mut [u8; LANES]) -> bool {
    for (points, score) in points.iter_mut().zip(row) {
        *points = score.to_le_bytes()[0];
    }
    row.iter().fold(0, |highest, score| score.cast_unsigned().max(highest)) <= MAX_SCORE.cast_unsigned()
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn range_of_row(raw: &[i32; LANES], feasible: Mask) -> Range {
    let (mut below_min, mut max) = (i32::MAX, UNSCORED);
    let (lanes, selector) = (feasible.span(), feasible.to_array());
    for (&raw, &is_feasible) in raw[lanes.clone()].iter().zip(&selector[lanes]) {
        // Infeasible nodes count as `UNSCORED`, which is `i32::MIN`. Subtracting one wraps that round to `i32::MAX`,
        // so it never becomes the minimum.
        let raw = if is_feasible { raw } else { UNSCORED };
        (below_min, max) = (below_min.min(raw.wrapping_sub(1)), max.max(raw));
    }
    let min = below_min.saturating_add(1);
    Range(ScoreRange { min, max })
}
