//! The loop, through its step function.
#![allow(clippy::unwrap_used)]

mod accounting;
mod avoidance;
mod binding;
mod churn;
mod evictions;
mod explanations;
mod extenders;
mod extension_points;
mod gangs;
mod metering;
mod openings;
mod preemption;
mod reservations;
mod shadow;
mod sharing;
mod stage;
mod threads;
mod waiting;
