//! Health and metrics of a running Bayplan scheduler, over HTTP. Nothing here changes the scheduler.
//!
//! The scheduling thread tells a [`Monitor`] what it does, at the cost of a few atomic additions. All else
//! is read from the shared objects when it is asked for.
//!
//! ```
//! use std::sync::Arc;
//!
//! let monitor = Arc::new(bayplan_web::Monitor::new(Arc::default(), ["bayplan".into()]));
//! monitor.turned(&bayplan_scheduler::Stats::default());
//! assert!(monitor.metrics().contains("scheduler_pending_pods{queue=\"active\"} 0"));
//! let routes: axum::Router = bayplan_web::routes(monitor);
//! ```

mod census;
mod histogram;
mod metrics;
mod monitor;
mod queues;
mod routes;
mod series;

pub use monitor::Monitor;
pub use routes::{routes, serve};
