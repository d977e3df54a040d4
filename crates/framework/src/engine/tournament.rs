//! A tournament tree: each inner entry merges its two children, so changing one block updates only its ancestors.

/// A summary of some nodes. The default stands for none.
pub(super) trait Summary: Copy + Default + PartialEq {
    fn merge(self, other: Self) -> Self;
}

/// One summary for each block, and that of all of them, kept in logarithmic time.
#[derive(Debug, Default)]
pub(super) struct TournamentTree<T> {
    /// A binary heap's layout: the root at 1, and the leaves in the second half.
    tree: Vec<T>,
}

impl<T: Summary> TournamentTree<T> {
    pub(super) fn overall(&self) -> T {
        self.tree.get(1).copied().unwrap_or_default()
    }

    /// Sets some of the `count` leaves.
    pub(super) fn update(&mut self, count: usize, leaves: impl ExactSizeIterator<Item = (usize, T)>) {
        let has_grown = self.grow(count);
        let width = self.tree.len() / 2;
        if has_grown || leaves.len() * width.ilog2() as usize > width {
            leaves.for_each(|(leaf, summary)| self.tree[width + leaf] = summary);
            (1..width).rev().for_each(|index| _ = self.recompute(index));
            return;
        }
        for (leaf, summary) in leaves {
            let mut index = width + leaf;
            self.tree[index] = summary;
            while index > 1 && self.recompute(index / 2) {
                index /= 2;
            }
        }
    }

    /// Merges the two children of `index` again. Returns whether the result changed.
    fn recompute(&mut self, index: usize) -> bool {
        let winner = self.tree[2 * index].merge(self.tree[2 * index + 1]);
        std::mem::replace(&mut self.tree[index], winner) != winner
    }

    fn grow(&mut self, count: usize) -> bool {
        let (old, new) = (self.tree.len() / 2, count.next_power_of_two());
        if new > old {
            let mut tree = vec![T::default(); 2 * new];
            tree[new..new + old].copy_from_slice(&self.tree[old..]);
            self.tree = tree;
        }
        new > old
    }
}
