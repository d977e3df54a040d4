//! Kubernetes quantities, and amounts and limits of resources.
//!
//! An [`Amount`] is a request, a capacity or a usage: a resource that it does not name is zero. A [`Limit`]
//! is a quota or a guarantee: a resource that it does not name is unlimited, and zero forbids. They are
//! separate types, so the wrong comparison does not compile. Nothing wraps, and nothing decides by floats.
//!
//! ```
//! use bayplan_resources::{Amount, Limit};
//!
//! let pod: Amount = "cpu=500m, memory=1Gi, nvidia.com/gpu=2".parse()?;
//! let node: Amount = "cpu=8, memory=32Gi".parse()?;
//! assert!(!pod.fits_in(&node), "the node has no GPU");
//!
//! let quota: Limit = "nvidia.com/gpu=5".parse()?;
//! assert!(quota.admits(&pod), "cpu and memory are unlimited");
//!
//! let used = pod.times(2);
//! assert_eq!(quota.headroom(&used).to_string(), "nvidia.com/gpu=1");
//! assert_eq!(
//!     quota.first_excess(&used, &pod).map(|excess| excess.to_string()).as_deref(),
//!     Some("nvidia.com/gpu: 2 requested with 4 in use, but the limit is 5"),
//! );
//! # Ok::<(), bayplan_resources::ParseResourcesError>(())
//! ```
//!
//! The feature `serde` reads and writes [`Quantity`] and [`ResourceName`].

mod amount;
mod limit;
mod name;
mod notation;
mod quantity;
#[cfg(feature = "serde")]
mod serde_impls;
mod share;
mod table;
mod text;

pub use amount::{Amount, Shortfall};
pub use limit::{Excess, Limit};
pub use name::ResourceName;
pub use quantity::{NegativeQuantity, ParseQuantityError, Quantity};
pub use share::Share;
pub use table::ParseResourcesError;
