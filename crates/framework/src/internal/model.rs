//! The parts of the model that only the loop and the readers of the cluster use.

use std::panic::catch_unwind;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use serde_json::Value;

pub use crate::model::claim::SharedCharges;
pub use crate::model::extract::Source;
pub use crate::model::intern::Interner;
use crate::model::{
    AnyExtractor, Extracted, Name, Node, Object, ObjectKey, ObjectUpdate, Pod, Requests, Taint, Uid, Watch,
};

/// What a pod's own claims ask of a node's devices. An index attaches it to the shape, and alone can
/// [read it](crate::snapshot::Index::has_devices).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceRequests(pub Extracted);

/// Extended resources that are served through a claim which the scheduler makes. It is attached to the shape of a pod
/// that requests them, and to a node that offers them in that way, and not by a device plugin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimedResources(pub Vec<ResourceName>);

impl ClaimedResources {
    /// Those that `node` offers.
    pub fn of_node(node: &Node) -> &[ResourceName] {
        node.extracted.attached::<Self>().map_or(&[], |claimed| &claimed.0)
    }

    /// Those that `pod` requests.
    pub fn of_pod(pod: &Pod) -> &[ResourceName] {
        pod.shape.extracted.attached::<Self>().map_or(&[], |claimed| &claimed.0)
    }
}

/// Whether a pod names a claim, or may get one from the scheduler.
pub fn has_claims(pod: &Pod) -> bool {
    !pod.claims.is_empty() || !ClaimedResources::of_pod(pod).is_empty()
}

/// Why one of a pod's claims cannot be honoured, and the way out. An index attaches it to the shape.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ClaimObstacle(pub Name);

/// The claims that a group of pods names, and that are reserved for it as a whole. It is stored under the group's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupClaims {
    /// The group's UID.
    pub uid: Uid,
    /// The name of each entry, and that of its claim.
    pub entries: Vec<(Name, Name)>,
}

impl Object for GroupClaims {}

/// The same size with at most so many `units` of one resource.
pub fn capped_requests(requests: &Requests, resource: &ResourceName, units: u128) -> Requests {
    let cap = |size: &Arc<Amount>| {
        let mut size = Amount::clone(size);
        size.set(resource.clone(), size.get(resource).min(units));
        Arc::new(size)
    };
    let Requests { actual, padded, scored, charged } = requests;
    Requests { actual: cap(actual), padded: cap(padded), scored: cap(scored), charged: cap(charged) }
}

/// Whether Kubernetes sets the taint for a node condition, such as being unreachable or short of memory.
pub fn is_node_condition(taint: &Taint) -> bool {
    taint.key.strip_prefix("node.kubernetes.io/").is_some_and(|condition| condition != "unschedulable")
}

/// Where `extractor` reads.
pub fn source_of(extractor: &AnyExtractor) -> &Source {
    &extractor.source
}

/// Reads one whole object of a watched resource. An error names the field and the cause.
pub fn decode_watched(watch: &Watch, key: ObjectKey, object: &Value) -> Result<ObjectUpdate, String> {
    catch_unwind(|| (watch.decode)(key, object))
        .unwrap_or_else(|_| Err("the plugin that reads it panicked".to_owned()))
}
