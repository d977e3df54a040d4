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

mod action;
mod assume;
mod attempt;
mod event;
mod ledger;
mod line;
mod pods;
mod preempt;
mod record;
mod replay;
mod runner;
mod scheduler;
mod settings;
mod stats;
mod task;
mod waiting;

pub use action::{Action, Eviction, Report, WaitReason};
pub use event::{Channel, Event, Submission};
pub use runner::{Feed, Host, Inbox, SendError};
pub use scheduler::Scheduler;
pub use settings::{NodeLabel, NodeLabelError, Settings};
pub use stats::{Attempt, AttemptResult, Stats};
pub use task::{Binding, Consultation, Outcome};
