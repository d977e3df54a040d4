//! A throwaway Kubernetes control plane on loopback, for end-to-end tests and `cargo xtask cluster`, and a [`Browser`].
//!
//! It is a real etcd and kube-apiserver with no kubelets and no controllers: a bound pod stays `Pending`,
//! and a deleted one lingers until [`Client::reap`].
//!
//! ```no_run
//!
//! let Some(cluster) = xtask::ControlPlane::start_or_skip() else { return Ok(()) };
//! let api = cluster.client();
//! api.create(&xtask::ready_node("n1", &serde_json::json!({"cpu": "8", "pods": "110"})))?;
//! let node = xtask::wait_until(xtask::WAIT_TIMEOUT, || api.get("/api/v1/nodes/n1").ok());
//! assert!(node.is_some());
//! # Ok::<(), xtask::Error>(())
//! ```

mod browser;
mod client;
mod control_plane;
mod credentials;
mod error;
pub mod manual;
mod playground;
mod process;
mod programs;
mod skip;

pub use browser::Browser;
pub use client::{Client, ready_node};
pub use control_plane::ControlPlane;
pub use error::Error;
pub use playground::Playground;
pub use process::{Process, WAIT_TIMEOUT, free_ports, wait_until};
pub use programs::{Programs, Tool, Unavailable};
pub use skip::report_skipped;
