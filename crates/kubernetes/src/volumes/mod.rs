//! kube-scheduler's four volume plugins, and the indexes that they share.
//!
//! What a pod's claims ask for goes into its shape, and their names only where another pod or an earlier choice
//! has a say. So the pods of a StatefulSet still have one shape.

mod attachments;
mod binding;
mod capacities;
mod free_volumes;
mod limits;

pub(crate) mod model;
mod needs;
mod node_column;
mod node_groups;
mod provisioning;

mod restrictions;
mod size_index;
mod storage;
mod zone;

pub use attachments::detachments_of;
pub(crate) use binding::VolumeBinding;
pub(crate) use limits::NodeVolumeLimits;
pub(crate) use restrictions::VolumeRestrictions;
pub(crate) use zone::VolumeZone;
