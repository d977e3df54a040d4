//! A number for some of the nodes, laid out so that a filter can judge a block of them at once.

use bayplan_framework::snapshot::{Block, LANES, Mask, NodeId};

/// A block in which no node has a number takes no memory.
#[derive(Debug, Default)]
pub(super) struct NodeColumn(Vec<Option<Box<Numbers>>>);

/// The lanes of a block that have a number, and the numbers.
type Numbers = (Mask, [u128; LANES]);

impl NodeColumn {
    pub(super) fn set(&mut self, node: NodeId, number: Option<u128>) {
        let (index, lane) = (node.block().index(), node.lane());
        if let Some(number) = number {
            self.0.resize_with(self.0.len().max(index + 1), || None);
            let (present, numbers) =
                &mut **self.0[index].get_or_insert_with(|| Box::new((Mask::NONE, [0; LANES])));
            *present |= Mask::lane(lane);
            numbers[lane] = number;
        } else if let Some(block) = self.0.get_mut(index) {
            block.take_if(|block| {
                block.0 &= !Mask::lane(lane);
                block.0.is_empty()
            });
        }
    }

    /// Those of some nodes of `block` that have a number which passes `test`.
    #[inline]
    pub(super) fn filter(&self, block: Block, among: Mask, test: impl Fn(u128) -> bool) -> Mask {
        let Some((present, numbers)) = self.0.get(block.index()).and_then(Option::as_deref) else {
            return Mask::NONE;
        };
        (among & *present).filter(|lane| test(numbers[lane]))
    }
}
