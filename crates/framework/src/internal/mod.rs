//! What Bayplan's scheduling loop and cluster readers need beyond the plugin API. It may change in any release.
//!
//! The methods are in extension traits, so that every caller has to import from here. One that needs its type's
//! private state, or that this crate calls too, forwards to an inherent method of the same name.

mod cycle;
mod engine;
mod explain;
mod extenders;
mod model;
mod policy;
mod rejection;
mod snapshot;
mod subscription;

pub use cycle::CycleExt;
pub use engine::{EngineCheckpoint, EngineExt, ProfileExt};
pub use explain::{FilterReport, RejectedBy, explain_filters, failed_filters};
pub use extenders::{
    ExtenderResult, ExtenderSet, interested_extenders, run_extenders, run_preempt_extenders,
};
pub use model::{
    ClaimObstacle, ClaimedResources, DeviceRequests, GroupClaims, Interner, SharedCharges, Source,
    capped_requests, decode_watched, has_claims, is_node_condition, source_of,
};
pub use policy::{VictimSurvey, has_custom_policy, has_priority_policy, post_filter_sparing, survey_victims};
pub use rejection::{RejectingPluginsExt, RejectionExt};
pub use snapshot::SnapshotExt;
pub use subscription::{Subscription, Topic, published, subscribed};
