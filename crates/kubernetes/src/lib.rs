//! Kubernetes objects as Bayplan events, and the plugins that need their types.

pub mod api;
mod binder;

pub use binder::{DefaultBinder, register};
