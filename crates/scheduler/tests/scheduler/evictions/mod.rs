//! Reclaim, and preemption by priority and for quota.

mod brakes;
mod custom_policy;
mod exhaustive;
mod faults;
mod gangs;
mod priority;
mod properties;
mod protection;
mod quota;
mod reclaim;
mod rules;
mod unsent;
