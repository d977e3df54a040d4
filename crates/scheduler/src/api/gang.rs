//! How gangs are declared, and what is said of them.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Labels, Name, Shape, Uid};
use bayplan_resources::Amount;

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
            GangKind::Controller => self.run.split_once(',').map_or("", |(_, rest)| rest),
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
}

/// A pod's part in a gang.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Membership {
    /// The gang.
    pub gang: GangKey,
    /// Its role, for the [minimums by role](GangSpec::roles). With none, it is of the role whose name is empty.
    pub role: Option<Name>,
    /// The UID of its controller. A member that has succeeded counts toward later members of the same.
    pub controller: Option<Uid>,
    /// What the pod itself says of the gang. Where members differ, the highest minimums hold. Without it the
    /// pod waits until the gang is [declared](crate::Event::Gang).
    pub spec: Option<Arc<GangSpec>>,
    /// The domains that the pod asks for. One member's choice holds for the whole gang, unless that declares its
    /// own.
    pub topology: Topology,
}

impl Membership {
    /// A member with no role or controller that says nothing of its gang.
    pub fn new(gang: GangKey) -> Self {
        Self { gang, role: None, controller: None, spec: None, topology: Topology::default() }
    }

    /// Its role, or the empty name if it has none.
    pub(crate) fn role_name(&self) -> Name {
        self.role.clone().unwrap_or_default()
    }
}

/// What a gang needs to start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GangSpec {
    /// How many members start together. Further ones start singly.
    pub min_members: u32,
    /// What each role needs, within that or beyond it.
    pub roles: BTreeMap<Name, Role>,
    /// What becomes of it if nodes are short for too long.
    pub timeout: Option<(Duration, GangTimeout)>,
}

impl GangSpec {
    /// The most members that the [templates](Role::template) of one gang may stand for, since room is held for each
    /// whether or not it exists. A gang with more waits as [`Unsupported`](crate::WaitReason::Unsupported).
    pub const MOST_STAND_INS: u32 = 10_000;

    /// So many members start together, whatever their roles.
    pub fn new(min_members: u32) -> Self {
        Self { min_members, ..Self::default() }
    }

    pub(crate) fn has_too_many_stand_ins(&self) -> bool {
        let described = self.roles.values().filter(|role| role.template.is_some());
        described.fold(0, |sum, role| role.min_members.saturating_add(sum)) > Self::MOST_STAND_INS
    }
}

/// One role of a gang.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Role {
    /// How many of its members start together.
    pub min_members: u32,
    /// With this, the gang starts before they all exist, and room is held
    /// for the rest until its last pod ends.
    pub template: Option<Template>,
}

/// What the members of a [`Role`] will be like.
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

/// The domains that a gang keeps to. Each is named by a node label's key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// All members run on nodes with one value of this.
    pub required: Option<Name>,
    /// Tried in order, and then the wider [levels](crate::GangSettings::topology_levels).
    pub preferred: Vec<Name>,
}

/// A gang that an object of the cluster declares, as a `PodGroup` does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredGang {
    /// What it needs to start.
    pub spec: Arc<GangSpec>,
    /// The domains that it keeps to.
    pub topology: Topology,
    /// The queue of its members, whichever they name.
    pub queue: Option<Name>,
    /// The [class](crate::Event::PriorityClass) whose priority its members have, if that exists.
    pub priority_class: Option<Name>,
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
}

impl DeclaredGang {
    /// A gang that asks for nothing but `spec`.
    pub fn new(spec: GangSpec) -> Self {
        Self {
            spec: Arc::new(spec),
            topology: Topology::default(),
            queue: None,
            priority_class: None,
            min_resources: Amount::new(),
            is_admitted: false,
            scheduler_name: None,
            created: SystemTime::UNIX_EPOCH,
            obstacle: None,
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
