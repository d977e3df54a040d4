use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_resources::{Amount, ResourceName};

use crate::model::{Extractor, Labels, Node, Pod, PodSpec, Requirement, Taint};

/// The label whose value is a node's own name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

fn amount(text: &str) -> Amount {
    text.parse()
        .unwrap_or_else(|error| panic!("{text:?} is not an amount such as `cpu=2, memory=1Gi`: {error}"))
}

fn with_label(labels: &Labels, key: &str, value: &str) -> Labels {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([(key, value)]).collect()
}

/// A node that offers `allocatable`, as in `cpu=4, memory=8Gi`, and 110 pods unless that says otherwise.
pub fn node(name: &str, allocatable: &str) -> NodeBuilder {
    let mut allocatable = amount(allocatable);
    if allocatable.get(&ResourceName::PODS) == 0 {
        allocatable.set(ResourceName::PODS, 110);
    }
    NodeBuilder(Node::new(name, allocatable)).label(HOSTNAME, name)
}

/// Builds a [`Node`].
#[derive(Clone, Debug)]
pub struct NodeBuilder(Node);

impl NodeBuilder {
    /// Sets a label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.edit(|node| node.labels = with_label(&node.labels, key, value))
    }

    /// Adds a taint.
    pub fn taint(self, taint: Taint) -> Self {
        self.edit(|node| node.taints.push(taint))
    }

    /// Gives `extractor` a value to find.
    pub fn extracted<T: Debug + Eq + Hash + Send + Sync + 'static>(
        self,
        extractor: &Extractor<T>,
        value: T,
    ) -> Self {
        self.edit(|node| extractor.set(&mut node.extracted, value))
    }

    /// Changes anything else.
    pub fn edit(mut self, edit: impl FnOnce(&mut Node)) -> Self {
        edit(&mut self.0);
        self
    }

    /// The node.
    pub fn build(self) -> Arc<Node> {
        Arc::new(self.0)
    }
}

/// A pod in the namespace `default` that requests `requests`, as in `cpu=500m`. Its name is its UID.
pub fn pod(name: &str, requests: &str) -> PodBuilder {
    let spec = PodSpec { requests: amount(requests).into(), ..PodSpec::default() };
    PodBuilder { pod: Pod::new(name, "default", name, PodSpec::default().into()), spec }
}

/// Builds a [`Pod`].
#[derive(Clone, Debug)]
pub struct PodBuilder {
    pod: Pod,
    spec: PodSpec,
}

impl PodBuilder {
    /// Sets a label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.edit(|pod| pod.labels = with_label(&pod.labels, key, value))
    }

    /// Sets the namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.edit(|pod| pod.namespace = namespace.into())
    }

    /// Sets the creation time, in seconds since the Unix epoch.
    pub fn created(self, seconds: u64) -> Self {
        self.edit(|pod| pod.created = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    /// Makes it a pod that is already bound to `node`.
    pub fn on(self, node: &str) -> Self {
        self.edit(|pod| pod.node = Some(node.into()))
    }

    /// Sets the priority.
    pub fn priority(self, priority: i32) -> Self {
        self.spec(|spec| spec.priority = priority)
    }

    /// Adds to its node selector.
    pub fn selects(self, key: &str, value: &str) -> Self {
        self.spec(|spec| spec.node_affinity.selector.extend([Requirement::equals(key, value)]))
    }

    /// Gives `extractor` a value to find.
    pub fn extracted<T: Debug + Eq + Hash + Send + Sync + 'static>(
        self,
        extractor: &Extractor<T>,
        value: T,
    ) -> Self {
        self.spec(|spec| extractor.set(&mut spec.extracted, value))
    }

    /// Changes anything else in its shape.
    pub fn spec(mut self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        edit(&mut self.spec);
        self
    }

    /// Changes anything else outside its shape.
    pub fn edit(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(&mut self.pod);
        self
    }

    /// The pod.
    pub fn build(self) -> Arc<Pod> {
        Arc::new(Pod { shape: self.spec.into(), ..self.pod })
    }
}
