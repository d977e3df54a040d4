//! Dense node ids, and sets of them as bits.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not, Range};

use smallvec::SmallVec;

/// How many nodes a [`Block`] has.
pub const LANES: usize = 64;

/// A node's index in the snapshot. The id of a node that has left is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u32);

impl NodeId {
    /// The id as an index into a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The block that holds it.
    #[inline]
    pub fn block(self) -> Block {
        Block(self.0 / u64::BITS)
    }

    /// Its position within its block.
    #[inline]
    pub fn lane(self) -> usize {
        self.index() % LANES
    }
}

/// [`LANES`] nodes with consecutive ids: the unit in which columns are stored, filtered and scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub(crate) u32);

impl Block {
    pub(crate) fn all(count: usize) -> impl ExactSizeIterator<Item = Self> {
        (0..u32::try_from(count).unwrap_or(u32::MAX)).map(Self)
    }

    /// The block's number, as an index into a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The node in one of its lanes.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "a lane is below 64")]
    pub fn node(self, lane: usize) -> NodeId {
        NodeId(self.0 * u64::BITS + (lane % LANES) as u32)
    }
}

static LANES_OF_BYTE: [[bool; 8]; 256] = {
    let (mut table, mut bit) = ([[false; 8]; 256], 0);
    while bit < 256 * 8 {
        table[bit / 8][bit % 8] = (bit / 8) >> (bit % 8) & 1 == 1;
        bit += 1;
    }
    table
};

/// Some of the lanes of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(u64);

impl Mask {
    /// No lane.
    pub const NONE: Self = Self(0);
    /// Every lane.
    pub const ALL: Self = Self(u64::MAX);

    /// One lane.
    #[inline]
    pub fn lane(lane: usize) -> Self {
        Self(1 << (lane % LANES))
    }

    /// The lanes that pass `test`, which is called for all of them so that it can be vectorised.
    #[inline]
    pub fn from_fn(test: impl Fn(usize) -> bool) -> Self {
        Self((0..LANES).fold(0, |bits, lane| bits | u64::from(test(lane)) << lane))
    }

    /// Those of its lanes that pass `test`, which is called for no others.
    #[inline]
    pub fn filter(self, mut test: impl FnMut(usize) -> bool) -> Self {
        Self(self.lanes().fold(0, |bits, lane| bits | u64::from(test(lane)) << lane))
    }

    /// Whether it has no lane.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many lanes it has.
    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether it has `lane`.
    #[inline]
    pub fn contains(self, lane: usize) -> bool {
        self.0 >> (lane % LANES) & 1 == 1
    }

    /// Whether it has each lane, in a form that vector code can select with.
    #[inline]
    pub(crate) fn to_array(self) -> [bool; LANES] {
        let mut lanes = [false; LANES];
        for (lanes, bits) in lanes.chunks_exact_mut(8).zip(self.0.to_le_bytes()) {
            lanes.copy_from_slice(&LANES_OF_BYTE[usize::from(bits)]);
        }
        lanes
    }

    /// Its lanes, in order.
    #[inline]
    pub fn lanes(self) -> impl Iterator<Item = usize> {
        let mut bits = self.0;
        std::iter::from_fn(move || {
            let lane = (bits != 0).then(|| bits.trailing_zeros() as usize % LANES)?;
            bits &= bits - 1;
            Some(lane)
        })
    }

    /// The shortest run of whole vectors that covers its lanes. A kernel that loops over this is
    /// vectorised for a full block and still cheap for a single node.
    #[inline]
    pub fn span(self) -> Range<usize> {
        const VECTOR: usize = 8;
        let end = (LANES - self.0.leading_zeros() as usize).next_multiple_of(VECTOR).min(LANES);
        (self.0.trailing_zeros() as usize / VECTOR * VECTOR).min(end)..end
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl BitAndAssign for Mask {
    #[inline]
    fn bitand_assign(&mut self, other: Self) {
        self.0 &= other.0;
    }
}

impl BitOrAssign for Mask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A set of nodes, as a sorted list of the blocks that it has touched.
///
/// Its size follows its contents rather than the cluster, so there can be one for every host name.
#[derive(Clone, Debug, Default)]
pub struct NodeSet(SmallVec<[(Block, Mask); 1]>);

impl NodeSet {
    /// The empty set.
    pub const fn new() -> Self {
        Self(SmallVec::new_const())
    }

    /// Whether it has no node.
    pub fn is_empty(&self) -> bool {
        self.blocks().next().is_none()
    }

    /// How many nodes it has.
    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, mask)| mask.len()).sum()
    }

    /// Its nodes within `block`.
    #[inline]
    pub fn mask(&self, block: Block) -> Mask {
        self.position(block).map_or(Mask::NONE, |at| self.0[at].1)
    }

    /// Whether it has `node`.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.mask(node.block()).contains(node.lane())
    }

    /// Whether the two have a node in common. The cost follows the size of `self`.
    pub fn intersects(&self, other: &Self) -> bool {
        self.blocks().any(|(block, mask)| !(mask & other.mask(block)).is_empty())
    }

    /// Its nodes, block by block, in order.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = (Block, Mask)> + Clone {
        self.0.iter().copied().filter(|(_, mask)| !mask.is_empty())
    }

    /// Its nodes, in order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.blocks().flat_map(|(block, mask)| mask.lanes().map(move |lane| block.node(lane)))
    }

    /// Adds `node`.
    pub fn insert(&mut self, node: NodeId) {
        *self.mask_mut(node.block()) |= Mask::lane(node.lane());
    }

    /// Adds some nodes of `block`.
    pub fn insert_lanes(&mut self, block: Block, lanes: Mask) {
        *self.mask_mut(block) |= lanes;
    }

    /// Takes `node` out.
    pub fn remove(&mut self, node: NodeId) {
        if let Ok(at) = self.position(node.block()) {
            self.0[at].1 &= !Mask::lane(node.lane());
        }
    }

    /// Adds `node` or takes it out.
    pub fn set(&mut self, node: NodeId, is_member: bool) {
        if is_member { self.insert(node) } else { self.remove(node) }
    }

    /// Adds the nodes of `other`.
    pub fn union_with(&mut self, other: &Self) {
        other.blocks().for_each(|(block, mask)| *self.mask_mut(block) |= mask);
    }

    /// Keeps the nodes that are in `other` too.
    pub fn intersect_with(&mut self, other: &Self) {
        self.retain(|block, _| other.mask(block));
    }

    /// Drops the nodes that are in `other`.
    pub fn subtract(&mut self, other: &Self) {
        self.retain(|block, _| !other.mask(block));
    }

    /// Keeps, of each block, the nodes that `keep` returns for it.
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(Block, Mask) -> Mask) {
        for (block, mask) in self.0.iter_mut().filter(|(_, mask)| !mask.is_empty()) {
            *mask &= keep(*block, *mask);
        }
    }

    /// Whether it has a node in any of `blocks`.
    #[inline]
    pub(crate) fn touches(&self, blocks: Range<Block>) -> bool {
        let (Ok(first) | Err(first)) = self.position(blocks.start);
        self.0[first..].iter().take_while(|(block, _)| *block < blocks.end).any(|(_, mask)| !mask.is_empty())
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Replaces the contents with `blocks`, which must come in order.
    #[inline]
    pub(crate) fn assign(&mut self, blocks: impl Iterator<Item = (Block, Mask)>) {
        self.0.clear();
        self.0.extend(blocks);
    }

    /// Its blocks, emptied ones included, so that a set and a thinned copy of it stay parallel.
    #[inline]
    pub(crate) fn entries(&self) -> &[(Block, Mask)] {
        &self.0
    }

    #[inline]
    pub(crate) fn mask_mut(&mut self, block: Block) -> &mut Mask {
        let at = self.position(block).unwrap_or_else(|at| {
            self.0.insert(at, (block, Mask::NONE));
            at
        });
        &mut self.0[at].1
    }

    #[inline]
    fn position(&self, block: Block) -> Result<usize, usize> {
        // A set that touches every block has each at its own index.
        match (self.0.get(block.index()), self.0.last()) {
            (Some((listed, _)), _) if *listed == block => Ok(block.index()),
            (_, Some((last, _))) if *last < block => Err(self.0.len()),
            _ => self.0.binary_search_by_key(&block, |(listed, _)| *listed),
        }
    }
}

impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        self.blocks().eq(other.blocks())
    }
}

impl Eq for NodeSet {}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::new();
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }
}
