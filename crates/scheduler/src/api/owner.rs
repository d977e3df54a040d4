//! Gangs that nobody declares: the object that owns some pods says which of them start together.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};

use super::gang::{GangKey, GangSpec, Membership, Parts};
use super::settings::Settings;
use super::topology::Topology;

/// Names an [`Owner`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct OwnerKey {
    /// Its kind, such as `JobSet`.
    pub kind: Name,
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

impl OwnerKey {
    /// The object of this kind and name.
    pub fn new(kind: impl Into<Name>, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// An object for which an operator makes pods, such as a `JobSet`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Tells it from an earlier object of its name.
    pub uid: Option<Uid>,
    /// The gang of each role's pods. The pods of any other role are in none.
    pub gangs: BTreeMap<Name, OwnedGang>,
}

/// One of the gangs of an [`Owner`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnedGang {
    /// Tells it from the owner's other gangs; empty if there are none.
    pub stage: Name,
    /// What it needs to start. A role may be a named part.
    pub spec: Arc<GangSpec>,
    /// What each of its roles adds to its minimum.
    pub minimums: BTreeMap<Name, u32>,
}

impl OwnedGang {
    /// The gang of this stage.
    pub fn new(
        stage: impl Into<Name>,
        spec: impl Into<Arc<GangSpec>>,
        minimums: BTreeMap<Name, u32>,
    ) -> Self {
        Self { stage: stage.into(), spec: spec.into(), minimums }
    }

    /// Its spec for a member that says that `role` has this minimum.
    fn spec_with(&self, (role, minimum): &(Name, u32)) -> Arc<GangSpec> {
        let mut spec = Arc::clone(&self.spec);
        if let Some(former) = self.minimums.get(role).copied().filter(|former| former != minimum) {
            let root = &mut Arc::make_mut(&mut spec).root;
            root.min_members = root.min_members.saturating_sub(former).saturating_add(*minimum);
            if let Parts::Named(parts) = &mut root.parts
                && let Some(part) = parts.get_mut(role)
            {
                part.min_members = *minimum;
            }
        }
        spec
    }
}

/// What a pod says of its [`Owner`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnerLink {
    /// The owner.
    pub owner: OwnerKey,
    /// Its UID, if the pod knows that.
    pub uid: Option<Uid>,
    /// The pod has the first of these roles for which the owner has a gang.
    pub roles: Vec<Name>,
    /// A role and its minimum, in place of the owner's: in a rolling update, the owner describes only the newer pods.
    pub minimum: Option<(Name, u32)>,
    /// The pod's gang if the owner gives it none.
    pub fallback: Option<GangKey>,
}

impl OwnerLink {
    /// A pod of this role, which has no gang without its owner.
    pub fn new(owner: OwnerKey, role: impl Into<Name>) -> Self {
        Self { owner, uid: None, roles: vec![role.into()], minimum: None, fallback: None }
    }

    /// Whether `owner` is the pod's, and not another object of that name.
    pub(crate) fn is_to(&self, owner: &Owner) -> bool {
        self.uid.as_ref().zip(owner.uid.as_ref()).is_none_or(|(named, actual)| named == actual)
    }
}

impl Membership {
    /// The place that a pod with an [owner](Self::owner) has, given the object of that name or that there is none.
    pub fn under(&self, owner: Option<&Owner>) -> Option<Self> {
        let mut member = Self { owner: None, ..self.clone() };
        let Some(link) = &self.owner else { return Some(member) };
        let owner = owner.filter(|owner| link.is_to(owner));
        let found =
            owner.and_then(|owner| link.roles.iter().find_map(|role| owner.gangs.get_key_value(role)));
        let (Some(owner), Some((role, gang))) = (owner, found) else {
            member.gang = link.fallback.clone()?;
            return Some(member);
        };
        let identity = owner.uid.as_ref().map_or(link.owner.kind.as_str(), Uid::as_str);
        let run = [identity, self.gang.run.as_str(), gang.stage.as_str()];
        member.gang.run =
            run.into_iter().filter(|item| !item.is_empty()).collect::<Vec<_>>().join(",").into();
        member.role = Some(role.clone());
        // A success then counts toward every later member, whichever of the owner's Jobs has made that.
        member.controller = Some(identity.into());
        member.spec =
            Some(link.minimum.as_ref().map_or_else(|| Arc::clone(&gang.spec), |given| gang.spec_with(given)));
        if gang.spec.root.has_topology_within() {
            member.topology = Topology::default();
        }
        Some(member)
    }
}

impl Settings {
    /// Whether gangs are [inferred from owners](crate::GangSettings::from_owners). An extender cannot be asked about a
    /// gang, so with one none is.
    pub fn infers_gangs(&self) -> bool {
        self.gangs.from_owners && self.engine.extenders.is_empty()
    }
}
