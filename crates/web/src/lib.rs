//! The REST API, page, health and metrics of a running Bayplan scheduler. Nothing here changes the scheduler.
//!
//! The scheduling thread tells a [`Monitor`] what it does. All else is read when it is asked for: from the shared
//! objects, from the loop's [desk](Monitor::with_desk), and from the [`Link`] to the cluster. A [`Server`] answers for
//! the monitor, to those whom a [`Reviewer`] lets in.
//!
//! ```
//! use std::sync::Arc;
//! use bayplan_web::{Format, Monitor, Server};
//!
//! let monitor = Arc::new(Monitor::new(Arc::default(), ["bayplan".into()]));
//! monitor.turned(&bayplan_scheduler::Stats::default());
//! assert!(monitor.metrics(Format::Prometheus).contains("scheduler_pending_pods{queue=\"active\"} 0"));
//!
//! # async fn serve(monitor: Arc<Monitor>) -> std::io::Result<()> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:9080").await?;
//! tokio::spawn(Server::open(monitor).serve(listener));
//! # Ok(())
//! # }
//! ```

mod access;
pub mod api;
mod link;
mod metrics;
mod monitor;
mod page;
mod refusal;
mod rest;
mod routes;
mod server;
mod shadow;
mod view;
mod yunikorn;

pub use access::{AccessDecision, Namespaces, Reviewer};
pub use link::{Conflicts, Link, RequestCount, Role, WatchHealth};
pub use metrics::Format;
pub use monitor::Monitor;
pub use server::{Limits, Server, Tls, TlsError};
pub use view::View;
