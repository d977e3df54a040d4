use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::{
    Claim, ControllerRef, Extracted, Labels, Name, NodeAffinity, PodAffinity, Requests, SpreadConstraint,
    Toleration, Uid,
};

/// One pod. All that it asks for is in its [`Shape`], which many pods may share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pod {
    /// Its identity.
    pub uid: Uid,
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// When it was created.
    pub created: SystemTime,
    /// Its `metadata.generation`, which a condition quotes.
    pub generation: i64,
    /// Its labels.
    pub labels: Labels,
    /// The workload that controls it, if that is of a kind whose pods are spread by default.
    pub controller: Option<ControllerRef>,
    /// What it asks for.
    pub shape: Shape,
    /// The objects that say what else it needs.
    pub claims: Box<[Claim]>,
    /// The node that it is bound to.
    pub node: Option<Name>,
    /// The node on which room is being made for it.
    pub nominated_node: Option<Name>,
    /// When its node started it.
    pub started: Option<SystemTime>,
    /// Whether it is on its way out.
    pub lifecycle: Lifecycle,
}

impl Pod {
    /// An unbound pod with no labels, created at the Unix epoch.
    pub fn new(uid: impl Into<Uid>, namespace: impl Into<Name>, name: impl Into<Name>, shape: Shape) -> Self {
        Self {
            uid: uid.into(),
            namespace: namespace.into(),
            name: name.into(),
            created: SystemTime::UNIX_EPOCH,
            generation: 0,
            labels: Labels::default(),
            controller: None,
            shape,
            claims: Box::default(),
            node: None,
            nominated_node: None,
            started: None,
            lifecycle: Lifecycle::Active,
        }
    }

    /// Whether it has been deleted and still takes its room.
    pub fn is_terminating(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Terminating | Lifecycle::Preempted)
    }

    /// What it has in common with the pods that are equivalent to it.
    pub fn equivalence_key(&self) -> EquivalenceKey {
        let spec = &self.shape;
        let terms = spec.pod_affinity.required.iter().chain(&spec.pod_anti_affinity.required);
        let selectors = terms.map(|term| &term.selector).chain(spec.spread.iter().map(|c| &c.selector));
        EquivalenceKey {
            shape: spec.clone(),
            namespace: self.namespace.clone(),
            selects_itself: selectors.map(|selector| selector.matches(&self.labels)).collect(),
        }
    }
}

/// Shows `namespace/name`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Pods with equal keys are equivalent: the same nodes reject them. The manual calls them twins. A pod's labels
/// count only through which of its selectors they match, so the pods of a StatefulSet are equivalent though their
/// labels differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EquivalenceKey {
    shape: Shape,
    namespace: Name,
    selects_itself: SmallVec<[bool; 16]>,
}

/// Whether a pod is on its way out. One that has finished is not a [`Pod`] any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifecycle {
    /// It is not on the node yet, and may never be: the loop has put it there to hold its room.
    Expected,
    /// It has not been deleted.
    Active,
    /// It has been deleted and is shutting down.
    Terminating,
    /// It is shutting down because a scheduler evicted it for another pod.
    Preempted,
}

/// Whether a pod may evict others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PreemptionPolicy {
    /// It may evict pods of lower priority.
    #[default]
    PreemptLowerPriority,
    /// It waits for room.
    Never,
}

/// A transport protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// TCP.
    #[default]
    Tcp,
    /// UDP.
    Udp,
    /// SCTP.
    Sctp,
}

/// A port that a pod opens on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HostPort {
    /// The protocol.
    pub protocol: Protocol,
    /// The port.
    pub port: u16,
    /// The address, compared as text; `None` is `0.0.0.0`, which clashes with every address.
    pub address: Option<Name>,
}

impl HostPort {
    /// A port on one `address`, or on all.
    pub fn new(protocol: Protocol, port: u16, address: Option<Name>) -> Self {
        Self { protocol, port, address }
    }

    /// Whether the two cannot both be open on one node.
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.protocol, self.port) == (other.protocol, other.port)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// All that a pod asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PodSpec {
    /// Names the profile that schedules it.
    pub scheduler_name: Name,
    /// Higher goes first.
    pub priority: i32,
    /// Whether it may evict others.
    pub preemption_policy: PreemptionPolicy,
    /// It is not scheduled while it has any of these.
    pub gates: Vec<Name>,
    /// Its size.
    pub requests: Requests,
    /// The only node that it may be placed on. Unlike [`Pod::node`], this does not mean that it is bound.
    pub required_node: Option<Name>,
    /// The nodes that it needs and prefers.
    pub node_affinity: NodeAffinity,
    /// The taints that it ignores.
    pub tolerations: Vec<Toleration>,
    /// The ports that it opens on its node.
    pub host_ports: Vec<HostPort>,
    /// The image of each container, init containers included, with `:latest` added where no tag is.
    pub images: Vec<Name>,
    /// Its pod affinity.
    pub pod_affinity: PodAffinity,
    /// Its pod anti-affinity.
    pub pod_anti_affinity: PodAffinity,
    /// Its topology spread constraints.
    pub spread: Vec<SpreadConstraint>,
    /// What plugins' extractors read from it.
    pub extracted: Extracted,
}

/// A shared [`PodSpec`] that hashes in constant time, and compares so once interned.
#[derive(Clone, Debug)]
pub struct Shape(pub(super) Arc<HashedSpec>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct HashedSpec {
    hash: u64,
    spec: PodSpec,
}

impl Hash for HashedSpec {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl From<PodSpec> for Shape {
    fn from(spec: PodSpec) -> Self {
        let hash = foldhash::quality::FixedState::default().hash_one(&spec);
        Self(Arc::new(HashedSpec { hash, spec }))
    }
}

/// The shape of a pod that asks for nothing but this much room.
impl From<Amount> for Shape {
    fn from(size: Amount) -> Self {
        PodSpec { requests: size.into(), ..PodSpec::default() }.into()
    }
}

impl Shape {
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.hash
    }
}

impl Deref for Shape {
    type Target = PodSpec;

    fn deref(&self) -> &PodSpec {
        &self.0.spec
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
