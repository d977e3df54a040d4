//! The loop, through its step function.
#![allow(clippy::unwrap_used)]

mod accounting;
mod avoidance;
mod backlogs;
mod binding;
mod bookings;
mod churn;
mod evictions;
mod explanations;
mod extenders;
mod extension_points;
mod freed_room;
mod gangs;
mod harness;
mod metering;
mod moves;
mod preemption;
mod reservations;
mod run_times;
mod shadow;
mod sharing;
mod slices;
mod threads;
mod topics;
mod waiting;
