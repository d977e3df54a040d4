//! Reclaim, and preemption by priority and for quota.

mod brakes;
mod chance;
mod gangs;
mod mishaps;
mod notation;
mod priority;
mod properties;
mod quota;
mod reclaim;
mod shields;
mod yard;

pub(crate) use chance::{Scenario, for_seeds};
pub(crate) use notation::queues;
pub(crate) use yard::Yard;
