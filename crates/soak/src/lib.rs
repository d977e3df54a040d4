//! Runs the real scheduling loop and the shim's real bookkeeping against a model API server, on a virtual clock.
//!
//! A [`World`] is a cluster with replicas of the scheduler, and checks every [`Invariant`] as it runs. [`soak`]
//! has one seed choose a world and all that goes wrong in it, so the seed brings a failure back.
//!
//! ```
//! use std::time::Duration;
//! use bayplan_soak::{Node, Policy, Tracing, Workload, World};
//!
//! let mut world = World::new(1, Policy::default(), Tracing::On);
//! world.put_node(Node::new("n1", 4));
//! world.submit(Workload::pod("job", 1));
//! world.start_replica();
//! world.run_for(Duration::from_secs(1))?;
//! assert_eq!(world.placements(), "job:n1");
//! # Ok::<(), bayplan_soak::Violation>(())
//! ```

mod chaos;
mod checks;
mod cluster;
mod environment;
mod network;
mod policy;
mod replica;
mod timeline;
mod world;

pub use chaos::{Run, soak};
pub use checks::{Invariant, Violation};
pub use cluster::{Controller, Gang, Node, NodeState, Resource, Size, Workload};
pub use environment::{Tally, Tracing};
pub use network::{Delivery, FaultRates};
pub use policy::{Policy, Queue};
pub use replica::ReplicaId;
pub use world::World;
