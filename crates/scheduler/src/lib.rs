//! The Bayplan scheduling loop: events and the time in, actions out.
//!
//! [`Scheduler::step`] does no I/O and reads no clock, so the daemon, the simulator and an embedding
//! program all drive the same code. [`Scheduler::run`] puts it on a thread behind bounded channels.
//!
//! ```
//! use std::time::SystemTime;
//! use bayplan_framework::testing::{node, pod};
//! use bayplan_scheduler::{Action, Channel, Event, Scheduler, Settings};
//!
//! let mut settings = Settings::default();
//! settings.adopts_all_pods = true;
//! let mut scheduler = Scheduler::new(&bayplan_plugins::registry(), settings)?;
//!
//! let events = [node("a", "cpu=4").build().into(), pod("job", "cpu=1").build().into()];
//! let mut actions = Vec::new();
//! scheduler.step(SystemTime::UNIX_EPOCH, events.into_iter().chain(Channel::ALL.map(Event::Synced)), &mut actions);
//!
//! let [Action::Bind(binding)] = &actions[..] else { panic!("{actions:?}") };
//! assert_eq!(*binding.node(), "a");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod apply;
mod decide;
mod ingest;
mod observe;
mod periodic;
mod queue;
mod scheduler;
mod state;

pub use bayplan_framework as framework;
pub use bayplan_objects as objects;
pub use bayplan_resources as resources;

pub use api::*;
pub use scheduler::Scheduler;
