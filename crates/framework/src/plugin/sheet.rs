use super::workers::Workers;
use super::{Status, Verdict};
use crate::snapshot::{Block, LANES, Mask, NodeSet, NodeView, Snapshot};

/// The nodes that one [`Score`](super::Score) is asked about, and the room for their raw scores.
#[derive(Debug)]
#[doc(alias = "NodeScoreList")]
pub struct Sheet<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) workers: &'a Workers,
    pub(crate) asked: &'a NodeSet,
    pub(crate) rows: &'a mut [[i32; LANES]],
}

impl<'a> Sheet<'a> {
    /// The nodes to score.
    pub fn nodes(&self) -> &'a NodeSet {
        self.asked
    }

    /// Each block, the nodes to score in it, and its scores, which start at zero. What is written to
    /// other lanes is ignored.
    #[inline]
    pub fn blocks(&mut self) -> impl Iterator<Item = (Block, Mask, &mut [i32; LANES])> {
        self.asked.blocks().zip(self.rows.iter_mut()).map(|((block, mask), row)| (block, mask, row))
    }

    /// Adds `raw` to the score of each node that is in `nodes`.
    pub fn add(&mut self, nodes: &NodeSet, raw: i32) {
        for (block, mask, scores) in self.blocks() {
            for lane in (mask & nodes.mask(block)).lanes() {
                scores[lane] = scores[lane].saturating_add(raw);
            }
        }
    }

    /// Asks `score` about each node, if that is too quick to be worth the pool of workers.
    pub fn each_node_in_turn(
        &mut self,
        mut score: impl FnMut(NodeView<'_>) -> Result<i32, Status>,
    ) -> Verdict {
        let snapshot = self.snapshot;
        for (block, mask, scores) in self.blocks() {
            for node in mask.lanes().filter_map(|lane| snapshot.node(block.node(lane))) {
                scores[node.id().lane()] = score(node)?;
            }
        }
        Ok(())
    }

    /// Asks `score` about each node, on the pool of workers if there are many.
    pub fn each_node(&mut self, score: impl Fn(NodeView<'_>) -> Result<i32, Status> + Sync) -> Verdict {
        let mut answers = self.workers.map(self.snapshot, self.asked, score).into_iter();
        for (_, mask, scores) in self.blocks() {
            for (lane, answer) in mask.lanes().zip(&mut answers) {
                scores[lane] = answer?;
            }
        }
        Ok(())
    }
}
