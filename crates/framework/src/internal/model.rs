//! The parts of the model that only the loop and the readers of the cluster use.

use std::panic::catch_unwind;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use serde_json::Value;

pub use crate::model::claim::SharedCharges;
pub use crate::model::extract::Source;
pub use crate::model::intern::Interner;
use crate::model::{AnyExtractor, Extracted, ObjectKey, ObjectUpdate, Requests, Taint, Watch};

/// What a pod's own claims ask of a node's devices. An index attaches it to the shape, and alone can
/// [read it](crate::snapshot::Index::has_devices).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceRequests(pub Extracted);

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
