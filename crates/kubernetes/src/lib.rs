//! Kubernetes objects as Bayplan events, and the plugins that need their types.
//!
//! [`wire`] reads the API's JSON into slim types, and a [`Converter`] makes events of them. There is no
//! client here: the daemon and the simulator share this code.
//!
//! ```
//! use bayplan_framework::plugin::Needs;
//! use bayplan_kubernetes::{Converter, wire};
//! use bayplan_scheduler::Event;
//!
//! let pod: wire::Pod = serde_json::from_str(
//!     r#"{"metadata": {"namespace": "shop", "name": "web", "uid": "1"},
//!         "spec": {"containers": [{"resources": {"requests": {"cpu": "250m"}}}]}}"#,
//! )?;
//! let converter = Converter::new(&Needs::default());
//! let Event::Pod(submission) = converter.convert(&pod, None).event else { unreachable!() };
//! assert_eq!(submission.pod.shape.requests.actual().to_string(), "cpu=250m, pods=1");
//! # Ok::<(), serde_json::Error>(())
//! ```

pub mod api;
mod binder;
mod converge;
mod convert;
mod devices;
#[doc(hidden)]
pub mod extender;
mod node_features;
mod packing;
mod plugins;
mod pods_by_claim;
mod reach;
mod volumes;
pub mod wire;
#[doc(hidden)]
pub mod writes;

pub use convert::{Convert, Converted, Converter, InvalidField};
#[doc(hidden)]
pub use convert::{KNOWN_KEYS, reads_annotation};
#[doc(hidden)]
pub use devices::devices_of;
pub use plugins::register;
#[doc(hidden)]
pub use volumes::detachments_of;
