//! The loop, through its step function.
#![allow(clippy::unwrap_used)]

mod accounting;
mod binding;
mod churn;
mod evictions;
mod extension_points;
mod gangs;
mod preemption;
mod reservations;
mod sharing;
mod stage;
mod threads;
mod waiting;
