//! The loop, through its step function.
#![allow(clippy::unwrap_used)]

mod accounting;
mod binding;
mod churn;
mod extension_points;
mod preemption;
mod sharing;
mod stage;
mod threads;
mod waiting;
