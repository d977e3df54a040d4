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
mod admission;
mod agents;
mod allowance;
mod announce;
mod assume;
mod attempt;
mod avoidance;
mod brakes;
mod claims;
mod consult;
mod desk;
mod event;
mod evict;
mod explain;
mod forecast;
mod gangs;
mod history;
mod holds;
mod ledger;
mod line;
mod metering;
mod nodes;
mod outstanding;
mod owners;
mod pacing;
mod plan;
mod pods;
mod preempt;
mod queues;
mod reconfigure;
mod record;
mod replay;
mod runner;
mod scheduler;
mod services;
mod settings;
mod shadow;
mod stats;
mod submission;
mod task;
mod tenancy;
mod waiting;
mod work;

pub use bayplan_framework as framework;
pub use bayplan_objects as objects;
pub use bayplan_resources as resources;

pub use action::{Action, Eviction, EvictionCause, Report, WaitReason};
pub use desk::{
    AskError, Decision, Desk, HoldEntry, HoldKind, Journal, NodeEntry, PartitionSample, PodEntry, PodState,
    Record, RecordKind, Records, Sample, Survey,
};
pub use event::{Channel, Event};
pub use explain::{
    Cause, Change, Explanation, FilterCount, LimitStanding, NearMiss, Remedy, ScoredNode, Siblings, Subject,
    UnknownSubject,
};
pub use gangs::{
    DeclaredGang, GangKey, GangKind, GangPhase, GangSpec, GangStatus, GangTimeout, Membership, Role,
    Template, Topology,
};
pub use history::{History, RecentUse};
pub use reconfigure::Reconfiguration;
pub use runner::{Feed, Host, Inbox, SendError};
pub use scheduler::Scheduler;
pub use settings::{
    Brakes, DeclaredShares, EndedGangs, EvictionMode, GangSettings, NameList, NodeLabel, NodeLabelError,
    PartitionSettings, Pattern, PatternError, PlacementRule, PreemptionSettings, QueueOutline, QueueSource,
    ReservationSettings, Settings, SettingsError, TooManyQueues, UserFilter,
};
pub use shadow::{Agreement, Comparison};
pub use stats::{Attempt, AttemptResult, EngagedBrakes, Start, Stats};
pub use submission::{BareLabels, Charge, Consent, Submission};
pub use task::{Binding, Consultation, Outcome};
pub use tenancy::{DeclaredQueue, Tenant};
