//! Moves: evictions of pods that have agreed to run elsewhere, to bring free room together.

mod exhaustive;
mod next_places;
mod rules;
mod starts;

use crate::harness::{TestCluster, queues};

const MOVABLE: &str = "job sweep; movable";

/// Nodes of eight CPUs, on which each victim is replaced at once.
fn new_cluster(nodes: usize, tree: &[&str]) -> TestCluster {
    let mut cluster = TestCluster::new(queues(tree)).with_nodes(nodes, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster
}

/// Two nodes. `p` takes half of `n0`, and a pod that stays takes half of `n1`.
fn half_full(tree: &[&str], clauses: &str) -> TestCluster {
    let mut cluster = new_cluster(2, tree);
    cluster.create("p", &format!("cpu=4; on n0; {clauses}")).create("fixed", "cpu=4; on n1; refuses");
    cluster
}
