//! Connects a Bayplan scheduling loop to a Kubernetes API server: watches, writes and leader election.
//!
//! What to tell the loop after a relist, which write goes next and who may take the lease are step functions
//! with no I/O. The rest runs on any tokio runtime, and costs least on a current-thread one.
//!
//! ```no_run
//! # async fn example(mut registry: bayplan_framework::profile::Registry) -> Result<(), Box<dyn std::error::Error>> {
//! # fn host_that_sends_actions_to(_: bayplan_shim::Outlet) -> impl bayplan_scheduler::Host {
//! #     use bayplan_scheduler::*;
//! #     struct Any;
//! #     impl Host for Any {
//! #         fn now(&mut self) -> std::time::SystemTime { std::time::SystemTime::now() }
//! #         fn act(&mut self, _: Vec<Action>) {}
//! #     }
//! #     Any
//! # }
//! use bayplan_scheduler::{Inbox, Scheduler, Settings};
//! use bayplan_shim::{Duties, Election, Mode, Shim};
//!
//! let (shim, outlet) = Shim::new(None, Mode::Elected(Election::new("bayplan"))).await?;
//! bayplan_kubernetes::register(&mut registry, shim.api());
//!
//! let settings = Settings::default();
//! let mut scheduler = Scheduler::new(&registry, settings.clone())?;
//! let duties = Duties::new(&settings, scheduler.needs());
//! let (inbox, feed) = Inbox::bounded(4096);
//! std::thread::spawn(move || scheduler.run(&feed, &mut host_that_sends_actions_to(outlet)));
//!
//! shim.run(duties, inbox, || println!("ready"), std::future::pending()).await?;
//! # Ok(())
//! # }
//! ```

mod api_writer;
mod backoff;
mod client;
mod clock;
mod config_map;
mod conflicts;
mod default_queues;
mod driver;
mod duties;
mod election;
mod error;
pub mod extender;
mod health;
mod history;
mod last_good;
mod leadership;
mod mirror;
mod outbox;
mod review;
mod rights;
mod server;
mod shim;
mod throttle;
mod user_client;
mod watch;

pub use conflicts::Conflicts;
#[doc(hidden)]
pub use driver::steps;
pub use duties::{Duties, Reloader};
pub use election::{Election, LeaseName};
pub use error::{ConnectError, RunError};
pub use health::{Health, WatchHealth};
#[doc(hidden)]
pub use last_good::{LastGood, LoadError};
#[doc(hidden)]
pub use review::{Access, PodAccess, ReviewError, Reviews};
#[doc(hidden)]
pub use rights::RightsCheck;
pub use shim::{Mode, Outlet, Shim};
pub use throttle::{Limits, Throttle};
#[doc(hidden)]
pub use user_client::{Daemon, LeaderError, UserClient, Verification};
