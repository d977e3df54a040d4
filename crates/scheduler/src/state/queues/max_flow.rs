//! The greatest flow through a network, by Dinic's algorithm.

use std::collections::VecDeque;

/// A vertex of a [`Network`].
pub(super) type Vertex = usize;

/// An edge of a [`Network`]. The next number is its reverse.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge(usize);

/// The capacity of an edge that limits nothing.
pub(super) const UNLIMITED: u128 = u128::MAX;

const UNREACHED: u32 = u32::MAX;

/// A directed graph with capacities, and a flow through it.
#[derive(Debug)]
pub(super) struct Network {
    heads: Vec<Vertex>,
    /// What each edge could carry beside its flow. For a reverse edge that is the flow itself.
    residuals: Vec<u128>,
    /// The edges that leave each vertex, as ranges of `leaving`. They are listed before the first flow.
    starts: Vec<usize>,
    leaving: Vec<usize>,
    /// Each vertex's distance from the source, over edges with room.
    depths: Vec<u32>,
    /// How many edges have been looked at.
    steps: usize,
}

impl Network {
    pub(super) const SOURCE: Vertex = 0;
    pub(super) const SINK: Vertex = 1;

    pub(super) fn new() -> Self {
        let (heads, residuals, starts, leaving) = Default::default();
        Self { heads, residuals, starts, leaving, depths: vec![UNREACHED; 2], steps: 0 }
    }

    pub(super) fn add_vertex(&mut self) -> Vertex {
        self.depths.push(UNREACHED);
        self.depths.len() - 1
    }

    /// Of the edges that leave a vertex, earlier ones are filled first.
    pub(super) fn add_edge(&mut self, from: Vertex, to: Vertex, capacity: u128) -> Edge {
        self.heads.extend([to, from]);
        self.residuals.extend([capacity, 0]);
        Edge(self.heads.len() - 2)
    }

    pub(super) fn vertex_count(&self) -> usize {
        self.depths.len()
    }

    pub(super) fn steps(&self) -> usize {
        self.steps
    }

    /// Sets the capacity of an edge that has no flow.
    pub(super) fn set_capacity(&mut self, edge: Edge, capacity: u128) {
        self.residuals[edge.0] = capacity;
    }

    pub(super) fn flow(&self, edge: Edge) -> u128 {
        self.residuals[edge.0 + 1]
    }

    /// What an edge could carry beside its flow.
    pub(super) fn unused(&self, edge: Edge) -> u128 {
        self.residuals[edge.0]
    }

    /// The edges that leave `vertex`, each as its head and its flow.
    pub(super) fn flows_from(&self, vertex: Vertex) -> impl Iterator<Item = (Vertex, u128)> {
        let forward = self.edges_at(vertex).iter().filter(|edge| edge.is_multiple_of(2));
        forward.map(|edge| (self.heads[*edge], self.flow(Edge(*edge))))
    }

    /// The vertices that share an edge with `vertex`, in either direction.
    pub(super) fn neighbours(&self, vertex: Vertex) -> impl Iterator<Item = Vertex> {
        self.edges_at(vertex).iter().map(|edge| self.heads[*edge])
    }

    /// After [`fill`](Self::fill): whether `vertex` is on the source's side of the smallest minimum cut.
    pub(super) fn is_before_cut(&self, vertex: Vertex) -> bool {
        self.depths[vertex] != UNREACHED
    }

    pub(super) fn clear_flow(&mut self) {
        for pair in self.residuals.chunks_exact_mut(2) {
            pair[0] += std::mem::take(&mut pair[1]);
        }
    }

    /// Raises the flow until it is the greatest. No edge that leaves the source loses any.
    pub(super) fn fill(&mut self) {
        if self.leaving.len() != self.heads.len() || self.starts.is_empty() {
            self.list_edges();
        }
        while self.measure_depths() {
            self.push(Self::SOURCE, UNLIMITED, &mut self.starts.clone());
        }
    }

    fn edges_at(&self, vertex: Vertex) -> &[usize] {
        &self.leaving[self.starts[vertex]..self.starts[vertex + 1]]
    }

    fn list_edges(&mut self) {
        self.starts = vec![0; self.depths.len() + 1];
        // Each vertex is the head of as many edges as leave it, since every edge has a reverse.
        self.heads.iter().for_each(|head| self.starts[head + 1] += 1);
        (1..self.starts.len()).for_each(|vertex| self.starts[vertex] += self.starts[vertex - 1]);
        let mut next = self.starts.clone();
        self.leaving = vec![0; self.heads.len()];
        for edge in 0..self.heads.len() {
            let tail = self.heads[edge ^ 1];
            self.leaving[next[tail]] = edge;
            next[tail] += 1;
        }
        self.steps += 2 * self.heads.len();
    }

    /// Returns whether the sink can be reached.
    fn measure_depths(&mut self) -> bool {
        self.depths.fill(UNREACHED);
        self.depths[Self::SOURCE] = 0;
        let mut frontier = VecDeque::from([Self::SOURCE]);
        while let Some(vertex) = frontier.pop_front().filter(|_| self.depths[Self::SINK] == UNREACHED) {
            let edges = &self.leaving[self.starts[vertex]..self.starts[vertex + 1]];
            self.steps += edges.len();
            for edge in edges {
                let head = self.heads[*edge];
                if self.depths[head] == UNREACHED && self.residuals[*edge] > 0 {
                    self.depths[head] = self.depths[vertex] + 1;
                    frontier.push_back(head);
                }
            }
        }
        self.depths[Self::SINK] != UNREACHED
    }

    /// Sends up to `most` from `vertex` to the sink by shortest paths, and returns how much. `next` has each vertex's
    /// first edge that may still carry more.
    fn push(&mut self, vertex: Vertex, most: u128, next: &mut [usize]) -> u128 {
        if vertex == Self::SINK {
            return most;
        }
        let mut left = most;
        while next[vertex] < self.starts[vertex + 1] {
            self.steps += 1;
            let edge = self.leaving[next[vertex]];
            let head = self.heads[edge];
            if self.depths[head] == self.depths[vertex] + 1 && self.residuals[edge] > 0 {
                let sent = self.push(head, left.min(self.residuals[edge]), next);
                self.residuals[edge] -= sent;
                self.residuals[edge ^ 1] += sent;
                left -= sent;
                if left == 0 {
                    break;
                }
            }
            next[vertex] += 1;
        }
        most - left
    }
}
