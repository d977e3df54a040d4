//! How gangs are declared, and what is said of them.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::internal::GroupClaims;
use bayplan_framework::model::{LabelSelector, Labels, Name, PreemptionPolicy, Shape, Uid};
use bayplan_resources::Amount;

use super::owner::OwnerLink;
use super::topology::Topology;

/// Names a gang.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct GangKey {
    /// Its namespace.
    pub namespace: Name,
    /// How it is declared. Gangs of different kinds may have one name.
    pub kind: GangKind,
    /// Its name.
    pub name: Name,
    /// Tells apart the gangs that share a name, such as the runs of a CronJob; mostly empty.
    pub run: Name,
}

impl GangKey {
    /// The key of a gang that has its name to itself.
    pub fn new(namespace: impl Into<Name>, kind: GangKind, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), kind, name: name.into(), run: Name::default() }
    }
}

/// Shows `namespace/name`, with the run in brackets. A controller's UID, with which its run starts, is left out.
impl fmt::Display for GangKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)?;
        let run = match self.kind {
            GangKind::Controller | GangKind::Owned => self.run.split_once(',').map_or("", |(_, rest)| rest),
            _ => &self.run,
        };
        if run.is_empty() { Ok(()) } else { write!(f, "[{run}]") }
    }
}

/// The ways to declare a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GangKind {
    /// Bayplan's own labels and annotations.
    Labels,
    /// The pods of one controller, which ask for a topology or a minimum and name no gang.
    Controller,
    /// Volcano's `PodGroup`.
    Volcano,
    /// Coscheduling's `PodGroup`.
    Coscheduling,
    /// Kubernetes' own `PodGroup`.
    Native,
    /// YuniKorn's task groups.
    TaskGroups,
    /// Kueue's group of plain pods.
    Kueue,
    /// Kubernetes' own `CompositePodGroup`.
    Composite,
    /// KAI's `PodGroup`.
    Kai,
    /// The pods of an [owner](crate::Owner), which state no gang.
    Owned,
}

/// A pod's place in a gang.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Membership {
    /// The gang.
    pub gang: GangKey,
    /// The name of the [part](Parts::Named) that it is in, at any depth. With none, it is in the part whose name is
    /// empty, if there is one.
    pub role: Option<Name>,
    /// Its number among its peers. Neighbouring ranks are placed near each other.
    pub rank: Option<Rank>,
    /// The runs of consecutive ranks that it is in, the longest first. Each is a part within the one before it.
    /// They count only with a `rank`.
    pub segments: Vec<Segment>,
    /// The UID of its controller. A member that has succeeded counts toward later members of the same.
    pub controller: Option<Uid>,
    /// What the pod itself says of the gang. Where members differ, the highest minimums hold. Without it the
    /// pod waits until the gang is [declared](crate::Event::Gang).
    pub spec: Option<Arc<GangSpec>>,
    /// The domains that the pod asks for. One member's choice holds for the whole gang. Where that declares its
    /// own, only a required level is added to it.
    pub topology: Topology,
    /// With this, the pod states no gang, and the loop puts it in [the one that its owner implies](Self::under).
    pub owner: Option<Box<OwnerLink>>,
}

impl Membership {
    /// A member with no role or controller that says nothing of its gang.
    pub fn new(gang: GangKey) -> Self {
        let topology = Topology::default();
        Self {
            gang,
            role: None,
            rank: None,
            segments: Vec::new(),
            controller: None,
            spec: None,
            topology,
            owner: None,
        }
    }
}

/// A member's number, as its controller counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Rank {
    /// Tells apart the members of one gang that are numbered separately, such as the pods of two Jobs.
    pub series: Name,
    /// From zero.
    pub index: u32,
}

impl Rank {
    /// The member with this number in its series.
    pub fn new(series: impl Into<Name>, index: u32) -> Self {
        Self { series: series.into(), index }
    }
}

/// Each run of so many consecutive ranks keeps to a domain. The last run may be short.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// How many ranks.
    pub size: NonZeroU32,
    /// The domains that each run keeps to.
    pub topology: Topology,
}

impl Segment {
    /// Runs of `size` ranks.
    pub fn new(size: NonZeroU32, topology: Topology) -> Self {
        Self { size, topology }
    }
}

/// What a gang needs to start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GangSpec {
    /// The whole gang, and the parts within it.
    pub root: Part,
    /// What becomes of it if nodes are short for too long.
    pub timeout: Option<(Duration, GangTimeout)>,
}

impl GangSpec {
    /// The most members that the [templates](Part::template) of one gang may stand for, since room is held for each
    /// whether or not it exists. A gang with more waits as [`Unsupported`](crate::WaitReason::Unsupported).
    pub const MOST_STAND_INS: u32 = 10_000;

    /// The most levels of parts below the whole gang, segments apart. A gang with more waits in the same way.
    pub const MOST_DEPTH: usize = 8;

    /// The most parts that a gang may declare.
    pub const MOST_PARTS: usize = 10_000;

    /// So many members start together, whatever their roles.
    pub fn new(min_members: u32) -> Self {
        Part::new(min_members).into()
    }

    /// The limit that it is past, as the rest of a sentence about the gang.
    pub(crate) fn excess(&self) -> Option<String> {
        let described = self.root.named_parts().filter(|(_, part)| part.template.is_some());
        if described.fold(0, |sum, (_, part)| part.min_members.saturating_add(sum)) > Self::MOST_STAND_INS {
            let most = Self::MOST_STAND_INS;
            return Some(format!("has templates that stand for more than {most} members; make it smaller"));
        }
        let (mut level, mut count) = (vec![&self.root], 0);
        for _ in 0..=Self::MOST_DEPTH {
            level = level.into_iter().flat_map(Part::declared_parts).collect();
            count += level.len();
        }
        if level.is_empty() {
            let most = Self::MOST_PARTS;
            (count > most).then(|| format!("declares more than {most} parts; declare fewer"))
        } else {
            Some(format!("has more than {} levels of parts; nest them less deeply", Self::MOST_DEPTH))
        }
    }
}

impl From<Part> for GangSpec {
    fn from(root: Part) -> Self {
        Self { root, timeout: None }
    }
}

/// A gang, or a part of one. It is *whole* once it has its minimum of members and its minimum of whole parts.
///
/// The gang starts whole. A part that it can start without starts later, and whole too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// How many members start together, in it and in its parts. Further ones start singly.
    pub min_members: u32,
    /// How many of its parts start together; only those with a member count. With `None`, every part that has a name.
    pub min_parts: Option<u32>,
    /// The domains that it keeps to, within those of the parts above.
    pub topology: Topology,
    /// The parts within it. A member that is in none of them is in this one alone.
    pub parts: Parts,
    /// With this, a named part takes the members whose labels match, and not those whose role is its name.
    pub selector: Option<LabelSelector>,
    /// With this, the gang starts before the part's members exist, and room is held for them until its last pod
    /// ends. It counts only for the named parts of the root.
    pub template: Option<Template>,
    /// When it is evicted whole.
    pub disruption_mode: DisruptionMode,
}

/// When an eviction takes the whole of a [`Part`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DisruptionMode {
    /// When it would be left below its minimum.
    #[default]
    BelowMinimum,
    /// Never: its members, and the parts within it, go one by one.
    Single,
    /// Whenever it loses a member.
    All,
}

impl Part {
    /// So many members, anywhere.
    pub fn new(min_members: u32) -> Self {
        Self { min_members, ..Self::default() }
    }

    /// The same, with these named parts.
    pub fn with_parts(self, parts: impl IntoIterator<Item = (Name, Self)>) -> Self {
        Self { parts: Parts::Named(parts.into_iter().collect()), ..self }
    }

    /// The parts directly within it that have names.
    pub fn named_parts(&self) -> impl Iterator<Item = (&Name, &Self)> {
        match &self.parts {
            Parts::Named(parts) => Some(parts),
            Parts::ByLabels { .. } => None,
        }
        .into_iter()
        .flatten()
    }

    /// Whether a part within it has a topology.
    pub(crate) fn has_topology_within(&self) -> bool {
        self.declared_parts().any(|part| !part.topology.is_empty() || part.has_topology_within())
    }

    fn declared_parts(&self) -> impl Iterator<Item = &Self> {
        let each = if let Parts::ByLabels { each, .. } = &self.parts { Some(&**each) } else { None };
        self.named_parts().map(|(_, part)| part).chain(each)
    }

    /// Takes the higher of its own minimums and those of `other`, and the named parts that it lacks.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.min_members = self.min_members.max(other.min_members);
        self.min_parts = self.min_parts.zip(other.min_parts).map(|(own, other)| own.max(other));
        if let Parts::Named(parts) = &mut self.parts {
            for (name, part) in other.named_parts() {
                parts.entry(name.clone()).or_insert_with(|| part.clone()).raise_to(part);
            }
        }
    }

    /// The fewest members that make it whole.
    pub fn least_members(&self) -> usize {
        self.least_members_of_parts().max(self.min_members as usize)
    }

    /// The fewest members that make enough of its parts whole.
    pub(crate) fn least_members_of_parts(&self) -> usize {
        match (&self.parts, self.min_parts.map(|count| count as usize)) {
            (Parts::Named(parts), None) => {
                parts.values().map(Self::least_members).fold(0, usize::saturating_add)
            }
            (Parts::Named(parts), Some(count)) => {
                let mut sizes: Vec<_> = parts.values().map(|part| part.least_members().max(1)).collect();
                sizes.sort_unstable();
                sizes.into_iter().take(count).fold(0, usize::saturating_add)
            }
            (Parts::ByLabels { each, .. }, count) => {
                each.least_members().max(1).saturating_mul(count.unwrap_or(0))
            }
        }
    }
}

/// How the members of a [`Part`] are divided.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parts {
    /// Into parts that are known beforehand. A member is in the first that takes it, itself or by a part within.
    Named(BTreeMap<Name, Part>),
    /// Into like parts, one for each combination of values of these labels. A member that lacks one is in none.
    ByLabels {
        /// The labels' keys.
        keys: Vec<Name>,
        /// What each of the parts is like.
        each: Box<Part>,
    },
}

impl Default for Parts {
    fn default() -> Self {
        Self::Named(BTreeMap::new())
    }
}

/// What the members of a [`Part`] will be like.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Template {
    /// What each asks for.
    pub shape: Shape,
    /// Their labels.
    pub labels: Labels,
}

impl Template {
    /// Members of this shape, with these labels.
    pub fn new(shape: Shape, labels: Labels) -> Self {
        Self { shape, labels }
    }
}

/// YuniKorn's two styles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GangTimeout {
    /// Its pods go on singly.
    Soft,
    /// Its waiting pods are [failed](crate::Action::Fail).
    Hard,
}

/// A gang that an object of the cluster declares, as a `PodGroup` does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredGang {
    /// What it needs to start.
    pub spec: Arc<GangSpec>,
    /// The declared gang that this one is a part of, under its own name. Its members then belong to the topmost, and
    /// wait until each gang on the way there is declared.
    pub parent: Option<GangKey>,
    /// The queue of its members, whichever they name.
    pub queue: Option<Name>,
    /// The [class](crate::Event::PriorityClass) whose priority its members have, if that exists.
    pub priority_class: Option<Name>,
    /// The priority that its members have, whatever its class.
    pub priority: Option<i32>,
    /// With `Never`, none of its members evicts. Otherwise each follows its own policy.
    pub preemption_policy: PreemptionPolicy,
    /// It is admitted only once the maxima of its queues have room for this, beside the gangs admitted before.
    /// Once it has started, what it has not taken of that is kept for it.
    pub min_resources: Amount,
    /// Whether the object says that it has been admitted.
    pub is_admitted: bool,
    /// While it has no pods, the loop admits it and publishes its status only if a profile has this name.
    pub scheduler_name: Option<Name>,
    /// When it was created. The older is admitted first.
    pub created: SystemTime,
    /// Why it cannot be honoured as it is written, and the way out. Its waiting members say this.
    pub obstacle: Option<Name>,
    /// The claims that are reserved for it as a whole. Only plugins read them.
    #[doc(hidden)]
    pub claims: Option<GroupClaims>,
}

impl DeclaredGang {
    /// A gang that asks for nothing but `spec`.
    pub fn new(spec: GangSpec) -> Self {
        Self {
            spec: Arc::new(spec),
            parent: None,
            queue: None,
            priority_class: None,
            priority: None,
            preemption_policy: PreemptionPolicy::default(),
            min_resources: Amount::new(),
            is_admitted: false,
            scheduler_name: None,
            created: SystemTime::UNIX_EPOCH,
            obstacle: None,
            claims: None,
        }
    }
}

/// How a [declared gang](DeclaredGang) is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GangStatus {
    /// The gang.
    pub gang: GangKey,
    /// How far it has come.
    pub phase: GangPhase,
    /// Its members that are bound.
    pub running: usize,
    /// Those that have succeeded.
    pub succeeded: usize,
    /// Those that have failed.
    pub failed: usize,
    /// Why it waits, once that is known.
    pub message: Option<Name>,
}

/// How far a gang has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GangPhase {
    /// A limit keeps it out.
    Pending,
    /// It may start once its members exist and fit. This is Volcano's `Inqueue`.
    Admitted,
    /// Its minimum is bound, or has finished.
    Running,
    /// Its minimum has finished, and it has no other pod.
    Completed,
}
