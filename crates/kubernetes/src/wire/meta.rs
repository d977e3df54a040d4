//! What objects of every kind have.

use super::{Text, TextMap, Time};

lenient_structs! {
    /// An object's metadata.
    struct Meta {
        name: Text,
        namespace: Text,
        uid: Text,
        resource_version: Text,
        generation: i64,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        deletion_grace_period_seconds: Option<i64>,
        labels: TextMap,
        annotations: TextMap,
        owner_references: Vec<OwnerReference>,
        finalizers: Vec<Text>,
    }

    /// Names an owner in the same namespace.
    struct OwnerReference {
        api_version: Text,
        kind: Text,
        name: Text,
        uid: Text,
        controller: bool,
    }

    /// One condition in a status.
    struct Condition {
        r#type: Text,
        status: Text,
        reason: Text,
        message: Text,
    }
}

impl Meta {
    /// The label that tells the revisions of a Deployment apart.
    #[doc(hidden)]
    pub const TEMPLATE_HASH: &str = "pod-template-hash";
    /// The label that names a pod's Job.
    #[doc(hidden)]
    pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";

    /// The owner that controls the object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The kind and name of a pod's controller. A dump that was tidied names none, but controllers leave labels too.
    pub fn owner(&self) -> Option<(&str, &str)> {
        let by_labels = || {
            let set = self
                .name
                .rsplit_once('-')
                .map(|(set, _)| set)
                .filter(|set| self.deployment_of(set).is_some());
            set.map(|set| ("ReplicaSet", set))
                .or_else(|| Some(("Job", self.labels.get(&Self::JOB_NAME)?.as_str())))
        };
        self.controller().map(|owner| (owner.kind.as_str(), owner.name.as_str())).or_else(by_labels)
    }

    /// The pod among its owners, whether or not that controls it.
    #[doc(hidden)]
    pub fn owner_pod(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.kind == "Pod")
    }

    /// Whether a pod belongs to its node, as a DaemonSet's or a static one does.
    pub fn is_node_agent(&self) -> bool {
        self.controller().is_some_and(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
    }

    /// A pod's [owner](Self::owner), with a Deployment in place of its ReplicaSet.
    pub fn workload(&self) -> Option<(&str, &str)> {
        let (kind, name) = self.owner()?;
        let deployment = (kind == "ReplicaSet").then(|| self.deployment_of(name)).flatten();
        Some(deployment.map_or((kind, name), |name| ("Deployment", name)))
    }

    /// The Deployment of a pod of the ReplicaSet `set`, which is named after that and the pod's hash.
    #[doc(hidden)]
    pub fn deployment_of<'a>(&self, set: &'a str) -> Option<&'a str> {
        set.strip_suffix(self.labels.get(&Self::TEMPLATE_HASH)?.as_str())?.strip_suffix('-')
    }
}

impl OwnerReference {
    /// A reference to a controller that has no UID.
    pub fn controller(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            uid: Text::default(),
            controller: true,
        }
    }
}

impl Condition {
    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
