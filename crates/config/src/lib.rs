//! Reads Bayplan's own configuration, and YuniKorn's, Volcano's and kube-scheduler's, into typed settings.
//!
//! A file's content tells its format. Every format is parsed into one tree that knows its lines, so all
//! mistakes are reported at once and in place, those in a plugin's arguments included.
//!
//! ```
//! use bayplan_config::{Config, Source};
//!
//! let registry = bayplan_plugins::registry();
//! let read = |text: &str| Config::from_sources(&[Source::new("bayplan.toml", text)], &registry);
//!
//! let loaded = read("[profiles.batch]\ndisable = ['ImageLocality']")?;
//! assert_eq!(loaded.config.settings().profiles[0].name, "batch");
//!
//! assert_eq!(
//!     read("paralelism = 4").unwrap_err().to_string(),
//!     "bayplan.toml:1: paralelism: unknown key; did you mean parallelism?",
//! );
//! # Ok::<(), bayplan_config::ConfigError>(())
//! ```

mod batch;
mod bookings;
mod brakes;
mod client;
mod config;
mod diagnostic;
mod draft;
mod election;
mod extender;
mod field;
mod flavors;
mod foreign_plugins;
mod formats;
mod limits;
mod names;
mod odd_space;
mod packing;
mod partitions;
mod preset;
mod print;
mod profiles;
mod quotas;
mod scoring;
mod slot;
mod source;
mod syntax;
mod text;
mod values;

pub use client::ClientSettings;
pub use config::{Config, Loaded};
pub use diagnostic::{ConfigError, Diagnostic, Place};
pub use election::LeaderElection;
pub use extender::{ExtenderSettings, ManagedResource, Pem, Tls};
#[doc(hidden)]
pub use names::{is_label_key, is_object_name};
#[doc(hidden)]
pub use odd_space::OddSpace;
pub use preset::Preset;
pub use scoring::Scoring;
pub use source::Source;
#[doc(hidden)]
pub use text::{TextError, TextReader};
