//! The framework through its public API, with small plugins that are defined here.

#![allow(clippy::unwrap_used)]

mod budgets;
mod caching;
mod late_indexes;
mod model;
mod node_set;
mod parallelism;
mod profiles;
mod rig;
mod sampling;
mod trials;
