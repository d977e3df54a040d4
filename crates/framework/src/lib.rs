//! The plugin API of the Bayplan scheduler, and the engine that runs plugins over columns of nodes.
//!
//! The extension points are kube-scheduler's. A filter or a score needs only its per-node method; it may
//! also say what its answer depends on, so that the answer is kept, and answer for whole columns at once.
//!
//! ```
//! use bayplan_framework::plugin::{Context, Dependency, Extensions, Filter, Plugin, Status, Verdict};
//! use bayplan_framework::profile::Registry;
//! use bayplan_framework::snapshot::NodeView;
//! use bayplan_framework::testing::{Bench, node, pod};
//!
//! #[derive(Default)]
//! struct OnePodPerNode;
//!
//! impl Plugin for OnePodPerNode {
//!     const NAME: &'static str = "OnePodPerNode";
//!     type State = ();
//!
//!     fn register(&self, extensions: &mut Extensions<Self>) {
//!         extensions.filter();
//!     }
//! }
//!
//! impl Filter for OnePodPerNode {
//!     fn filter(&self, _: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
//!         if node.pods().len() == 0 { Ok(()) } else { Err(Status::unschedulable("node(s) were taken")) }
//!     }
//!
//!     fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
//!         Dependency::node_usage()
//!     }
//! }
//!
//! let mut registry = Registry::new();
//! registry.register::<OnePodPerNode>();
//! let mut bench = Bench::for_plugin(&registry, "OnePodPerNode", serde_json::Value::Null);
//! bench.node(node("a", "cpu=4")).place(pod("first", "cpu=1"), "a");
//! assert_eq!(bench.outcome(pod("second", "cpu=1")), "0/1 nodes are available: 1 node(s) were taken.");
//! ```

pub mod engine;
pub mod extender;
#[doc(hidden)]
pub mod internal;
pub mod model;
pub mod plugin;
pub mod preemption;
pub mod profile;
pub mod snapshot;
pub mod testing;

pub use bayplan_resources as resources;
pub use serde_json;
