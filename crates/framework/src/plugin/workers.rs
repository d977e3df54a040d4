use std::num::NonZeroUsize;
use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::snapshot::{NodeSet, NodeView, Snapshot};

/// Below this, waking the pool costs more than a cheap plugin saves.
const FEWEST_NODES_WORTH_SHARING: usize = 32;

/// The bounded pool on which per-node plugins run. Its threads start with the first such plugin.
#[derive(Debug)]
pub(crate) struct Workers {
    threads: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub(crate) fn new(parallelism: NonZeroUsize) -> Self {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { threads: parallelism.min(cores).get(), pool: OnceLock::new() }
    }

    /// Asks about each of `nodes`. The answers come in the nodes' order, whatever the threads do.
    pub(crate) fn map<'a, T: Send>(
        &self,
        snapshot: &'a Snapshot,
        nodes: &NodeSet,
        ask: impl Fn(NodeView<'a>) -> T + Sync,
    ) -> Vec<T> {
        let nodes: Vec<_> = snapshot.nodes_in(nodes).collect();
        match (self.threads > 1 && nodes.len() >= FEWEST_NODES_WORTH_SHARING).then(|| self.pool()).flatten() {
            Some(pool) => pool.install(|| nodes.into_par_iter().map(&ask).collect()),
            None => nodes.into_iter().map(ask).collect(),
        }
    }

    /// `None` if the system refuses the threads, in which case the caller does the work.
    fn pool(&self) -> Option<&ThreadPool> {
        let builder =
            || ThreadPoolBuilder::new().num_threads(self.threads).thread_name(|n| format!("plugin-{n}"));
        self.pool.get_or_init(|| builder().build().ok()).as_ref()
    }
}
