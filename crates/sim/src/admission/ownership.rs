//! Which of the pods and ReplicaSets in the input belong to which workload.

use bayplan_framework::model::{LabelSelector, Labels};
use bayplan_kubernetes::wire;
use foldhash::HashMap;

use super::is_live;
use crate::manifests::{Body, Identity, Manifests, Workload, WorkloadKind};

/// A namespace, a kind and a name.
type Key<'a> = (&'a str, &'a str, &'a str);

#[derive(Default)]
pub(super) struct Ownership<'a> {
    /// A pod of a Deployment is here under that and under its ReplicaSet.
    owned: HashMap<Key<'a>, Vec<&'a wire::Pod>>,
    ownerless: HashMap<&'a str, Vec<(Labels, &'a wire::Pod)>>,
    sets: HashMap<Key<'a>, Vec<&'a Workload>>,
}

impl<'a> Ownership<'a> {
    pub(super) fn new(manifests: &'a Manifests) -> Self {
        let mut ownership = Self::default();
        let mut deployments = HashMap::default();
        for entry in &manifests.entries {
            if let Body::Workload(WorkloadKind::ReplicaSet, set) = &entry.body {
                let meta = &set.metadata;
                let deployment = match meta.controller() {
                    Some(owner) => (owner.kind == "Deployment").then_some(owner.name.as_str()),
                    None => set.spec.template.metadata.deployment_of(&meta.name),
                };
                deployments.insert((meta.namespace.as_str(), meta.name.as_str()), deployment);
                if let Some(name) = deployment {
                    ownership.sets.entry((&meta.namespace, "Deployment", name)).or_default().push(set);
                }
            }
        }
        for pod in manifests.pods().filter(|pod| is_live(pod)) {
            let (meta, namespace) = (&pod.metadata, pod.metadata.namespace.as_str());
            let Some((kind, name)) = meta.owner() else {
                let labels = manifests.converter.labels(&meta.labels);
                ownership.ownerless.entry(namespace).or_default().push((labels, pod));
                continue;
            };
            ownership.owned.entry((namespace, kind, name)).or_default().push(pod);
            if kind == "ReplicaSet"
                && let Some(name) =
                    deployments.get(&(namespace, name)).copied().unwrap_or(meta.deployment_of(name))
            {
                ownership.owned.entry((namespace, "Deployment", name)).or_default().push(pod);
            }
        }
        ownership
    }

    /// The live pods that a workload owns, or would adopt through `selector`.
    pub(super) fn pods(&self, workload: &'a Identity, selector: &LabelSelector) -> Vec<&'a wire::Pod> {
        let Identity { kind, namespace, name } = workload;
        let ownerless = self.ownerless.get(namespace.as_str()).filter(|_| !selector.is_empty());
        let adopted = ownerless.into_iter().flatten().filter(|(labels, _)| selector.matches(labels));
        self.owned_by((namespace, kind, name)).iter().copied().chain(adopted.map(|(_, pod)| *pod)).collect()
    }

    /// How many pods the ReplicaSets of a Deployment are about to add by themselves.
    pub(super) fn promised_to(&self, deployment: &'a Identity) -> usize {
        let Identity { kind, namespace, name } = deployment;
        let sets = self.sets.get(&(namespace, kind, name)).into_iter().flatten();
        sets.filter(|set| set.metadata.deletion_timestamp.is_none())
            .map(|set| {
                let existing = self.owned_by((namespace, "ReplicaSet", &set.metadata.name)).len();
                (set.spec.replicas.unwrap_or(1) as usize).saturating_sub(existing)
            })
            .sum()
    }

    fn owned_by(&self, key: Key<'a>) -> &[&'a wire::Pod] {
        self.owned.get(&key).map_or(&[], Vec::as_slice)
    }
}
