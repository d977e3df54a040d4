//! What a pod's device claims ask for: as part of its shape, and for one scheduling attempt.

use std::sync::Arc;

use bayplan_framework::internal::ClaimedResources;
use bayplan_framework::model::{Name, Node, ObjectKey, Pod, PodSpec};
use bayplan_resources::ResourceName;
use smallvec::SmallVec;

use super::inventory::AllocationEntry;
use super::model::{ClaimSpec, Count};
use super::resolved::ResolvedSpec;

/// One for each of the pod's device claims, in their order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Needs(pub(super) Vec<Need>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// The controller has yet to make it from its template.
    Unmade,
    /// No node will do, for this reason.
    Unusable(String),
    /// It is this pod's alone and has no devices, so which claim it is makes no difference.
    Unshared(Arc<ClaimSpec>),
    /// The claim of this name is shared, or has devices.
    Tracked(Name, Arc<ClaimSpec>),
    /// The pod is bound, and the claim has its devices.
    Settled(Arc<ClaimSpec>),
}

/// The claims that are a pod's alone, inside its [`DeviceRequests`](bayplan_framework::internal::DeviceRequests).
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct UnsharedSpecs(pub(super) Vec<Arc<ClaimSpec>>);

pub(super) fn needs_of(pod: &Pod) -> &[Need] {
    pod.shape.extracted.attached::<Needs>().map_or(&[], |needs| &needs.0)
}

/// What pods of a shape ask for, or did, as far as the shape alone says.
pub(crate) fn specs_of(shape: &PodSpec) -> impl Iterator<Item = &Arc<ClaimSpec>> {
    shape.extracted.attached::<Needs>().into_iter().flat_map(|needs| &needs.0).filter_map(|need| match need {
        Need::Unshared(spec) | Need::Settled(spec) => Some(spec),
        Need::Unmade | Need::Unusable(_) | Need::Tracked(..) => None,
    })
}

/// One claim, as it is now.
#[derive(Clone, Debug)]
pub(crate) struct Want {
    /// Set if it is [tracked](Need::Tracked).
    pub(super) claim: Option<ObjectKey>,
    /// The allocation that it has, and keeps on a node that can use it.
    pub(super) existing: Option<AllocationEntry>,
    /// Set if it may be given other devices.
    pub(super) resolved: Option<Arc<ResolvedSpec>>,
    /// How many alternatives its requests pass over: a digit for each, in the base of the number that it has.
    pub(super) fallback: usize,
    /// Set if it stands for an extended resource, which needs a claim only on some nodes.
    pub(super) resource: Option<ResourceName>,
}

impl Want {
    /// For new devices, whichever claim they are for.
    pub(super) fn new(resolved: Arc<ResolvedSpec>) -> Self {
        Self { claim: None, existing: None, resolved: Some(resolved), fallback: 0, resource: None }
    }

    pub(super) fn applies_to(&self, node: &Node) -> bool {
        self.resource.as_ref().is_none_or(|resource| ClaimedResources::of_node(node).contains(resource))
    }

    /// How many devices it adds on `node` to the one claim that serves all of a pod's extended resources.
    pub(super) fn extended_count(&self, node: &Node) -> usize {
        let resolved = self.resolved.iter().filter(|_| self.resource.is_some() && self.applies_to(node));
        let choices =
            resolved.flat_map(|resolved| &resolved.spec.requests).flat_map(|request| &request.choices);
        choices.map(|choice| if let Count::Exactly(count) = choice.count { count } else { 0 }).sum()
    }
}

pub(crate) type Wants = SmallVec<[Want; 1]>;
