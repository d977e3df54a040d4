//! What a what-if does to the objects that have been read.

use bayplan_framework::model::ObjectUpdate;
use bayplan_kubernetes::wire::{self, Meta, Text};
use bayplan_scheduler::Event;
use foldhash::HashSet;

use super::{Body, Entry, Identity, Manifests};
use crate::DrainedPod;
use crate::layout::escape_controls;

/// So many nodes may be added at once.
const MOST_COPIES: usize = 100_000;

/// A change that cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChangeError {
    /// The node to be copied is missing.
    #[error("there is no node called \"{}\" to add more like; name one that is in the input", escape_controls(.0))]
    NoModel(String),
    /// No node is to be drained.
    #[error("no node has the name or label \"{}\"; give a node's name, or KEY=VALUE", escape_controls(.0))]
    NoneToDrain(String),
    /// The number of nodes is out of all proportion.
    #[error("{0} nodes are more than the {MOST_COPIES} that may be added at once; lower the count")]
    TooMany(usize),
}

/// An object that belongs to one node, and that a copy of the node needs too.
#[derive(Clone, Debug)]
pub(crate) enum NodeObject {
    Slice(Box<wire::ResourceSlice>),
    Drivers(Box<wire::CsiNode>),
}

impl Manifests {
    pub(crate) fn node_entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| matches!(entry.body, Body::Node(_)) && entry.identity.name == name)
    }

    /// A healthy node like `model`, with its devices and drivers. Its name has the `number`.
    pub(crate) fn copy_of(&self, model: &Entry, number: usize) -> Option<(Entry, Vec<ObjectUpdate>)> {
        let (Body::Node(node), like) = (&model.body, &model.identity.name) else { return None };
        let (mut node, name) = (node.clone(), Text::from(format!("{like}-new-{number}")));
        let labels = std::mem::take(&mut node.metadata).labels;
        for (key, value) in labels.iter() {
            let is_name = value == like || key == "kubernetes.io/hostname";
            node.metadata.labels.insert(key.clone(), if is_name { &name } else { value }.clone());
        }
        node.metadata.name.clone_from(&name);
        node.spec.unschedulable = false;
        node.spec.taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        (node.status.conditions, node.status.images) = (Vec::new(), Vec::new());

        let node_objects =
            self.node_objects.get(like).into_iter().flatten().cloned().filter_map(|node_object| {
                let event = match node_object {
                    NodeObject::Slice(mut slice) => {
                        slice.metadata.name = format!("{}-{name}", slice.metadata.name).into();
                        slice.spec.pool.name = format!("{}-{name}", slice.spec.pool.name).into();
                        slice.spec.node_name.clone_from(&name);
                        self.event(&*slice, None)
                    }
                    NodeObject::Drivers(mut drivers) => {
                        drivers.metadata.name.clone_from(&name);
                        self.event(&*drivers, None)
                    }
                };
                if let Ok(Event::Object(update)) = event { Some(update) } else { None }
            });
        let node_objects = node_objects.collect();
        Some((model.copied(Identity { name, ..model.identity.clone() }, Body::Node(node)), node_objects))
    }

    pub(crate) fn add_nodes(&mut self, like: &str, count: usize) -> Result<(), ChangeError> {
        if count > MOST_COPIES {
            return Err(ChangeError::TooMany(count));
        }
        let model = self.node_entry(like).ok_or_else(|| ChangeError::NoModel(like.to_owned()))?;
        // A DaemonSet that is in the input makes its own.
        let is_orphan = |meta: &Meta| {
            let owner = |(kind, name): (&str, &str)| Identity {
                kind: kind.into(),
                namespace: meta.namespace.clone(),
                name: name.into(),
            };
            meta.is_node_agent()
                && !meta.owner().is_some_and(|controller| self.origins.contains_key(&owner(controller)))
        };
        let agents = self.entries.iter().filter_map(|entry| match &entry.body {
            Body::Pod(pod) if pod.node() == Some(like) && !pod.is_finished() && is_orphan(&pod.metadata) => {
                Some((entry, pod))
            }
            _ => None,
        });
        let agents: Vec<_> = agents.filter(|(_, pod)| pod.spec.resource_claims.is_empty()).collect();
        let (mut entries, mut node_objects) = (Vec::new(), Vec::new());
        for (node, of_node) in self.free_copies(model).take(count) {
            for (entry, pod) in &agents {
                let (mut pod, name) =
                    ((*pod).clone(), Text::from(format!("{}-{}", entry.identity.name, node.identity.name)));
                (pod.metadata.name, pod.metadata.uid, pod.spec.node_name) =
                    (name.clone(), Text::default(), node.identity.name.clone());
                pod.spec.volumes.clear();
                entries.push(entry.copied(Identity { name, ..entry.identity.clone() }, Body::Pod(pod)));
            }
            entries.push(node);
            node_objects.extend(of_node);
        }
        self.origins.extend(entries.iter().map(|entry| (entry.identity.clone(), entry.origin.clone())));
        self.entries.extend(entries);
        self.watched.extend(node_objects);
        Ok(())
    }

    /// The copies of `model` whose names no node has.
    pub(crate) fn free_copies<'a>(
        &'a self,
        model: &'a Entry,
    ) -> impl Iterator<Item = (Entry, Vec<ObjectUpdate>)> {
        let copies = (1..usize::MAX).map_while(|number| self.copy_of(model, number));
        copies.filter(|(node, _)| !self.origins.contains_key(&node.identity))
    }

    /// Cordons the nodes of that name or `key=value`, and takes off them all but their agents.
    pub(crate) fn drain(&mut self, selector: &str) -> Result<(), ChangeError> {
        let label = selector.split_once(['=', ':']);
        let mut nodes = HashSet::default();
        for entry in &mut self.entries {
            if let Body::Node(node) = &mut entry.body
                && (node.metadata.name == selector
                    || label.is_some_and(|(key, value)| {
                        node.metadata.labels.get(&key).is_some_and(|actual| actual == value)
                    }))
            {
                node.spec.unschedulable = true;
                nodes.insert(node.metadata.name.clone());
            }
        }
        if nodes.is_empty() {
            return Err(ChangeError::NoneToDrain(selector.to_owned()));
        }
        let (known, mut ephemeral) = (self.drained.len(), HashSet::default());
        self.entries.retain_mut(|entry| {
            let Body::Pod(pod) = &mut entry.body else { return true };
            let is_leaving = pod.is_finished() || pod.metadata.deletion_timestamp.is_some();
            if !nodes.contains(&pod.spec.node_name) || is_leaving || pod.metadata.is_node_agent() {
                return true;
            }
            let (meta, from) = (&pod.metadata, std::mem::take(&mut pod.spec.node_name).as_str().into());
            let (namespace, name, lost) =
                (meta.namespace.as_str().into(), meta.name.as_str().into(), meta.owner().is_none());
            self.drained.push(DrainedPod { namespace, name, from, to: None, lost });
            let volumes = pod.spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
            ephemeral.extend(
                volumes
                    .map(|volume| (meta.namespace.clone(), format!("{}-{}", meta.name, volume.name).into())),
            );
            entry.is_change = true;
            let claims = std::mem::take(&mut pod.status).resource_claim_statuses;
            pod.status.resource_claim_statuses = claims;
            !lost
        });
        self.release_devices(known);
        self.delete_claims(&ephemeral);
        Ok(())
    }

    /// Puts the pods that the changes bring behind all that wait today.
    pub(crate) fn make_changes_newest(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_change) {
            if let Body::Pod(pod) = &mut entry.body {
                pod.metadata.creation_timestamp = None;
            }
        }
    }

    /// Deletes the volume claims of these namespaces and names, with their volumes.
    fn delete_claims(&mut self, claims: &HashSet<(Text, Text)>) {
        let is_named = |entry: &mut Entry| {
            let Identity { namespace, name, .. } = &entry.identity;
            matches!(entry.body, Body::VolumeClaim(_)) && claims.contains(&(namespace.clone(), name.clone()))
        };
        let volume = |entry: Entry| {
            if let Body::VolumeClaim(claim) = entry.body { Some(claim.spec.volume_name) } else { None }
        };
        let volumes: HashSet<_> = self.entries.extract_if(.., is_named).filter_map(volume).collect();
        self.entries.retain(|entry| {
            !(matches!(entry.body, Body::Volume(_)) && volumes.contains(&entry.identity.name))
        });
    }

    /// Gives up the devices that only the drained pods from the `first` on had.
    fn release_devices(&mut self, first: usize) {
        let gone: HashSet<_> =
            self.drained[first..].iter().map(|pod| (pod.namespace.as_str(), pod.name.as_str())).collect();
        for entry in &mut self.entries {
            let Body::DeviceClaim(claim) = &mut entry.body else { continue };
            let (namespace, status) = (claim.metadata.namespace.as_str(), &mut claim.status);
            let was_in_use = !status.reserved_for.is_empty();
            status.reserved_for.retain(|user| !gone.contains(&(namespace, user.name.as_str())));
            status.allocation.take_if(|_| was_in_use && status.reserved_for.is_empty());
        }
    }
}

impl Entry {
    fn copied(&self, identity: Identity, body: Body) -> Self {
        Self {
            origin: self.origin.clone(),
            identity,
            body,
            raw: self.raw.clone(),
            finished: None,
            is_change: true,
        }
    }
}
