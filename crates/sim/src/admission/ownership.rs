//! Which of the pods and ReplicaSets in the input belong to which workload.

use bayplan_framework::model::SelectorIndex;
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
    /// The pods without an owner that each workload selects, and so would adopt.
    adopted: HashMap<Key<'a>, Vec<&'a wire::Pod>>,
    sets: HashMap<Key<'a>, Vec<&'a Workload>>,
}

impl<'a> Ownership<'a> {
    pub(super) fn new(manifests: &'a Manifests) -> Self {
        let mut ownership = Self::default();
        let mut deployments = HashMap::default();
        let (mut adopters, mut index) = (Vec::new(), SelectorIndex::default());
        for entry in &manifests.entries {
            // A Deployment and a Job select on a label of their own making as well, which no stray pod has.
            if let Body::Workload(kind, workload) = &entry.body
                && !matches!(kind, WorkloadKind::Deployment | WorkloadKind::Job)
                && let Ok(selector) = manifests.converter.selector(Some(&selector_of(workload)))
                && !selector.is_empty()
            {
                let namespace = entry.identity.namespace.as_str().into();
                index.insert(&adopters.len(), Some(&namespace), selector.requirements());
                adopters.push((key_of(&entry.identity), selector));
            }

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
                if !index.is_empty() {
                    let labels = manifests.converter.labels(&meta.labels);
                    let candidates =
                        index.candidates(namespace, &labels).map(|position| &adopters[*position]);
                    for (key, _) in candidates.filter(|(_, selector)| selector.matches(&labels)) {
                        ownership.adopted.entry(*key).or_default().push(pod);
                    }
                }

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

    /// The live pods that a workload owns, or would adopt.
    pub(super) fn pods(&self, workload: &'a Identity) -> Vec<&'a wire::Pod> {
        let key = key_of(workload);
        self.owned_by(key).iter().chain(self.adopted.get(&key).into_iter().flatten()).copied().collect()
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

fn key_of(Identity { kind, namespace, name }: &Identity) -> Key<'_> {
    (namespace, kind, name)
}

/// A workload that has no selector selects the labels of its template.
pub(super) fn selector_of(workload: &Workload) -> wire::LabelSelector {
    workload.spec.selector.clone().unwrap_or_else(|| workload.spec.template.metadata.labels.clone().into())
}
