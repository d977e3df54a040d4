//! The writes that give a claim its volume or its devices. Nearly all hold only at the version that was read.

use bayplan_framework::model::{Name, ObjectKey, Pod, Uid};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Request, Verb, path_of, pod_path};
use crate::devices::model::Group;
use crate::wire::{Meta, NativePodGroup, PersistentVolume, PersistentVolumeClaim, Resource, ResourceClaim};

/// Keeps `volume` for `claim`. The controller then binds the two.
pub(crate) fn keep_volume(volume: &PersistentVolume, claim: &ObjectKey, uid: &Uid) -> Request {
    let reference = json!({
        "apiVersion": "v1", "kind": PersistentVolumeClaim::KIND,
        "namespace": claim.namespace, "name": claim.name, "uid": uid,
    });
    let body = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": reference},
    });
    at_version(Verb::Merge, volume, "", body)
}

/// Has a volume provisioned for `claim` that `node` can use.
pub(crate) fn select_node(claim: &PersistentVolumeClaim, node: &str) -> Request {
    let body = json!({"metadata": {"annotations": {PersistentVolumeClaim::SELECTED_NODE: node}}});
    at_version(Verb::Merge, claim, "", body)
}

/// Adds the finalizer, at whatever version.
pub(crate) fn protect(claim: &ObjectKey, uid: &Uid) -> Request {
    let body = json!({"metadata": {"uid": uid, "finalizers": [ResourceClaim::FINALIZER]}});
    Request::new(Verb::Patch, path_of::<ResourceClaim>(&claim.namespace, &claim.name), &body)
}

/// Removes the finalizer.
pub(crate) fn unprotect(claim: &ResourceClaim) -> Request {
    let body = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [ResourceClaim::FINALIZER]}});
    at_version(Verb::Patch, claim, "", body)
}

/// Whom a claim is reserved for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum User<'a> {
    Pod(&'a Pod),
    Group(&'a Group),
}

impl User<'_> {
    pub(crate) fn is_among_users_of(self, claim: &ResourceClaim) -> bool {
        let (Self::Pod(Pod { uid, .. }) | Self::Group(Group { uid, .. })) = self;
        claim.status.reserved_for.iter().any(|user| *uid == &*user.uid)
    }
}

/// Adds `user` to those of `claim`, and gives that its `allocation` in the same step.
pub(crate) fn reserve(claim: &ResourceClaim, user: User<'_>, allocation: Option<&Value>) -> Request {
    let user = match user {
        User::Pod(pod) => json!({"resource": "pods", "name": pod.name, "uid": pod.uid}),
        User::Group(Group { name, uid }) => {
            json!({"apiGroup": NativePodGroup::GROUP, "resource": NativePodGroup::PLURAL, "name": name, "uid": uid})
        }
    };
    let mut status = json!({"reservedFor": [user]});
    if let Some(allocation) = allocation {
        status["allocation"] = allocation.clone();
    }
    at_version(Verb::Patch, claim, "/status", json!({"status": status}))
}

/// Takes a claim's devices and users away.
pub(crate) fn deallocate(claim: &ResourceClaim) -> Request {
    let body = json!({"status": {"allocation": null, "reservedFor": null, "devices": null}});
    at_version(Verb::Merge, claim, "/status", body)
}

/// One request of a claim for extended resources.
#[derive(Debug)]
pub(crate) struct ExtendedRequest {
    pub(crate) name: Name,
    pub(crate) class: Name,
    pub(crate) count: usize,
}

/// Tells the kubelet that a container gets the devices of a request.
#[derive(Debug, Serialize)]
pub(crate) struct Mapping {
    #[serde(rename = "containerName")]
    pub(crate) container: Name,
    #[serde(rename = "resourceName")]
    pub(crate) resource: Name,
    #[serde(rename = "requestName")]
    pub(crate) request: Name,
}

/// Creates the claim for a pod's extended resources, with its finalizer. It is deleted with the pod.
pub(crate) fn create_extended(name: &str, pod: &Pod, requests: &[ExtendedRequest]) -> Request {
    let requests = requests.iter().map(|ExtendedRequest { name, class, count }| {
        json!({"name": name, "exactly": {"deviceClassName": class, "allocationMode": "ExactCount", "count": count}})
    });
    let body = json!({
        "apiVersion": format!("{}/{}", ResourceClaim::GROUP, ResourceClaim::VERSION),
        "kind": ResourceClaim::KIND,
        "metadata": {
            "namespace": pod.namespace,
            "name": name,
            "annotations": {ResourceClaim::EXTENDED: "true"},
            "finalizers": [ResourceClaim::FINALIZER],
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": true}],
        },
        "spec": {"devices": {"requests": requests.collect::<Vec<_>>()}},
    });
    let collection = path_of::<ResourceClaim>(&pod.namespace, "");
    Request::new(Verb::Create, collection.trim_end_matches('/').to_owned(), &body)
}

/// Has the status of `pod` name the claim for its extended resources, or none.
pub(crate) fn name_extended(pod: &Pod, claim: Option<(&Name, &[Mapping])>) -> Request {
    let status =
        claim.map(|(name, mappings)| json!({"resourceClaimName": name, "requestMappings": mappings}));
    let body = json!({"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}});
    Request::new(Verb::Patch, pod_path(pod) + "/status", &body)
}

/// Deletes this very claim, and no later one of its name.
pub(crate) fn delete(ResourceClaim { metadata, .. }: &ResourceClaim) -> Request {
    let options = json!({"preconditions": {"uid": metadata.uid}});
    Request::new(Verb::Delete, path_of::<ResourceClaim>(&metadata.namespace, &metadata.name), &options)
}

fn at_version<T: Resource>(verb: Verb, object: &T, subresource: &str, mut body: Value) -> Request {
    let Meta { namespace, name, resource_version, .. } = object.meta();
    body["metadata"]["resourceVersion"] = resource_version.as_str().into();
    Request::new(verb, path_of::<T>(namespace, name) + subresource, &body)
}
