use std::num::NonZeroUsize;
use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::snapshot::{NodeSet, NodeView, Snapshot};

/// Below this, waking the threads costs more than they save on a cheap plugin.
const FEWEST_NODES_WORTH_THREADS: usize = 32;

/// The same for a vector kernel, which takes about 100 ns for a block.
const FEWEST_BLOCKS_WORTH_THREADS: usize = 2048;

/// The bounded pool on which per-node plugins and large scans run. Its threads start when they are first needed.
#[derive(Debug)]
pub(crate) struct Workers {
    threads: usize,
    thread_pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub(crate) fn new(parallelism: NonZeroUsize) -> Self {
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { threads: parallelism.min(cores).get(), thread_pool: OnceLock::new() }
    }

    /// Asks about each of `nodes`. The answers come in the nodes' order, whatever the threads do.
    pub(crate) fn map<'a, T: Send>(
        &self,
        snapshot: &'a Snapshot,
        nodes: &NodeSet,
        ask: impl Fn(NodeView<'a>) -> T + Sync,
    ) -> Vec<T> {
        let nodes: Vec<_> = snapshot.nodes_in(nodes).collect();
        match (self.threads > 1 && nodes.len() >= FEWEST_NODES_WORTH_THREADS)
            .then(|| self.thread_pool())
            .flatten()
        {
            Some(thread_pool) => thread_pool.install(|| nodes.into_par_iter().map(&ask).collect()),
            None => nodes.into_iter().map(ask).collect(),
        }
    }

    /// Has `scan` fill in a row for each block of `nodes`, in one part for each thread if there are many.
    pub(crate) fn scan_in_parts<T: Send, E: Send>(
        &self,
        nodes: &NodeSet,
        rows: &mut [T],
        scan: impl Fn(&NodeSet, &mut [T]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let parts = self.threads.min(2 * rows.len() / FEWEST_BLOCKS_WORTH_THREADS);
        let Some(thread_pool) = (parts > 1).then(|| self.thread_pool()).flatten() else {
            return if rows.is_empty() { Ok(()) } else { scan(nodes, rows) };
        };
        let size = rows.len().div_ceil(parts);
        let scan_part = |part: usize, rows: &mut [T]| {
            let mut part_nodes = NodeSet::new();
            part_nodes.assign(nodes.blocks().skip(part * size).take(size));
            scan(&part_nodes, rows)
        };
        let mut results: Vec<_> = rows.chunks(size).map(|_| Ok(())).collect();
        // This thread is awake and its caches are warm, so it takes a part too.
        thread_pool.in_place_scope(|scope| {
            for (part, (rows, result)) in rows.chunks_mut(size).zip(&mut results).enumerate().rev() {
                let scan_part = &scan_part;
                let mut work = move || *result = scan_part(part, rows);
                if part == 0 { work() } else { scope.spawn(move |_| work()) }
            }
        });
        results.into_iter().collect()
    }

    /// `None` if the system refuses the threads, in which case the caller does the work.
    fn thread_pool(&self) -> Option<&ThreadPool> {
        let builder =
            || ThreadPoolBuilder::new().num_threads(self.threads).thread_name(|n| format!("plugin-{n}"));
        self.thread_pool.get_or_init(|| builder().build().ok()).as_ref()
    }
}
