//! Short ways to build pods and nodes, and to run plugins on them, for tests.
//!
//! The builders panic on text that they cannot read, as a test should.

mod bench;
mod builders;
mod generator;

pub use bench::Bench;
pub use builders::{HOSTNAME, NodeBuilder, PodBuilder, node, pod};
pub use generator::Generator;
