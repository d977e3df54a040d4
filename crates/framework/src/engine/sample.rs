//! Attempts that look at some nodes only: named ones, or a sample by `percentageOfNodesToScore`.

use crate::snapshot::{LANES, NodeId, NodeSet};

/// A sample is never smaller than this. It and the numbers below are kube-scheduler's.
const FEWEST_NODES_TO_FIND: usize = 100;
/// With `percentageOfNodesToScore: 0`, the percentage starts here in a small cluster.
const HIGHEST_ADAPTIVE_PERCENTAGE: usize = 50;
/// The adaptive percentage falls by one for every so many nodes.
const NODES_PER_PERCENTAGE_POINT: usize = 125;
/// The adaptive percentage falls no further than this.
const LOWEST_ADAPTIVE_PERCENTAGE: usize = 5;

/// The nodes that one attempt may look at, and how many feasible ones are enough.
pub(super) struct Subset<'a> {
    pub(super) nodes: NodeSet,
    pub(super) nodes_to_find: Option<usize>,
    pub(super) sampler: &'a mut Sampler,
}

impl Subset<'_> {
    /// The nodes that `keep_passing` keeps, up to `nodes_to_find`.
    pub(super) fn filter<E>(
        mut self,
        mut keep_passing: impl FnMut(&mut NodeSet) -> Result<(), E>,
    ) -> Result<NodeSet, E> {
        match self.nodes_to_find {
            Some(nodes_to_find) => self.sampler.draw(&self.nodes, nodes_to_find, keep_passing),
            None => keep_passing(&mut self.nodes).map(|()| self.nodes),
        }
    }
}

/// Looks for feasible nodes round the cluster, each time from where it last stopped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sampler {
    last_taken: Option<NodeId>,
}

impl Sampler {
    /// How many feasible nodes are enough, if that is fewer than all `nodes`.
    pub(super) fn nodes_to_find(percentage: Option<u8>, nodes: usize) -> Option<usize> {
        let percentage = match percentage? {
            0 => HIGHEST_ADAPTIVE_PERCENTAGE
                .saturating_sub(nodes / NODES_PER_PERCENTAGE_POINT)
                .max(LOWEST_ADAPTIVE_PERCENTAGE),
            given => given.into(),
        };
        Some((nodes * percentage / 100).max(FEWEST_NODES_TO_FIND))
            .filter(|nodes_to_find| *nodes_to_find < nodes)
    }

    /// The next `nodes_to_find` of `nodes` that `keep_passing` keeps. It is called on small windows, so that few more
    /// nodes are filtered than needed.
    fn draw<E>(
        &mut self,
        nodes: &NodeSet,
        nodes_to_find: usize,
        mut keep_passing: impl FnMut(&mut NodeSet) -> Result<(), E>,
    ) -> Result<NodeSet, E> {
        let start = self.last_taken;
        let later = nodes.iter().filter(|node| Some(*node) > start);
        let mut round = later.chain(nodes.iter().take_while(|node| Some(*node) <= start));
        let (mut drawn, mut missing) = (NodeSet::new(), nodes_to_find);
        while missing > 0 {
            let window: Vec<_> = round.by_ref().take(missing.max(LANES)).collect();
            if window.is_empty() {
                break;
            }
            let mut passing = window.iter().copied().collect();
            keep_passing(&mut passing)?;
            for node in window.into_iter().filter(|node| passing.contains(*node)).take(missing) {
                drawn.insert(node);
                self.last_taken = Some(node);
                missing -= 1;
            }
        }
        Ok(drawn)
    }
}
