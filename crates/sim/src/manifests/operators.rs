//! Reads the objects of operators.

use bayplan_kubernetes::wire::Resource;
use bayplan_kubernetes::wire::operators::{ObjectReader, OperatorKind};
use serde_json::Value;

use super::decode::decode;
use super::{Body, Identity, Manifests};
use crate::error::Refusal;
use crate::layout::escape_controls;

/// The kind of this name in the group of `version`. Without a version, a `Job` is Kubernetes' own.
pub(super) fn operator_kind(name: &str, version: &str) -> Option<OperatorKind> {
    let is_in_group = |served: &str| match version.split_once('/') {
        Some((group, _)) => served.split_once('/').is_some_and(|(own, _)| own == group),
        None => version.is_empty() && name != "Job",
    };
    let found = OperatorKind::ALL.iter().find(|(_, known, served)| *known == name && is_in_group(served));
    found.map(|(kind, ..)| *kind)
}

struct Decoder<'a>(&'a Value);

impl ObjectReader for Decoder<'_> {
    type Error = Refusal;

    fn read<T: Resource>(self) -> Result<T, Refusal> {
        decode(self.0)
    }
}

impl Manifests {
    pub(super) fn operator_body(
        &self,
        kind: OperatorKind,
        identity: &Identity,
        value: &Value,
    ) -> Result<Option<Body>, Refusal> {
        match (kind.read(Decoder(value)), self.origins.get(identity)) {
            // A loose schema lets anything be stored, and the daemon goes on without such an object too.
            (Err(refusal), Some(origin))
                if value["metadata"]["resourceVersion"].is_string() && !self.replaces =>
            {
                let fault = format!("{}; it is skipped", refusal.of(Some(identity.to_string()), origin));
                self.faults.borrow_mut().insert(escape_controls(&fault));
                Ok(None)
            }
            (read, _) => Ok(Some(Body::Operator(read?))),
        }
    }
}
