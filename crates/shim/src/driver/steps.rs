//! The shim's step functions, for the soak to drive. This is no part of the crate's stable interface.

pub use super::coordinator::{Command, Coordinator, Role};
pub use super::task::{Finished, Task, TaskApi};
pub use crate::clock::Now;
pub use crate::election::observer::LeaseObserver;
pub use crate::leadership::Leadership;
pub use crate::mirror::WatchEvent;
pub use crate::outbox::Published;
pub use crate::watch::{CatchUp, CatchUpStep, Status};
