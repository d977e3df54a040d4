//! Gangs that nobody declares: what an operator's object says of its pods, and what those say of it.
//!
//! A pod waits for the rest of its gang, so a gang has only pods that exist at once and come to one scheduler.

mod job_set;
mod kubeflow;
mod leader_worker_set;
mod ray;

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};
use bayplan_scheduler::{
    Event, GangKind, GangSpec, OwnedGang, Owner, OwnerKey, OwnerLink, Part, Parts, Topology,
};

use super::topology::asks_by_kueues_keys;
use crate::convert::submission::queue_named_by;
use crate::wire::operators::keys;

use super::{Declared, LARGEST};
use crate::convert::findings::Field;
use crate::convert::key::Key;
use crate::convert::known_keys::{
    COSCHEDULING_GROUP, GANG, GANG_BY, GROUP_NAME, GROUPS, KAI_GROUP, KAI_MIN_SIBLINGS, KUEUE_POD_SET_GROUP,
    MIN_MEMBERS, MIN_ROLE_MEMBERS, PARTITION, VOLCANO_GROUP, VOLCANO_MIN_SIBLINGS,
};
use crate::convert::{Conversion, sealed};
use crate::wire::operators::{JobSet, LeaderWorkerSet, MpiJob, PyTorchJob, RayCluster};
use crate::wire::{self, Meta, Resource};

/// A kind of object that implies gangs.
trait Operated: Resource {
    /// The roles of its pods.
    fn roles(&self) -> Vec<Role<'_>>;

    /// What a pod says of its owner, if that is of this kind.
    fn claim(pod: &Meta) -> Option<Claim>;
}

/// Like pods of an owner.
struct Role<'a> {
    name: String,
    /// Equal for the roles whose pods the operator creates without waiting for one another.
    stage: String,
    part: Part,
    template: &'a wire::Pod,
    scope: Scope,
    /// Whether its pods would be taken for those of another role, were they in no gang.
    needs_gang: bool,
}

/// Which pods a template's topology keeps together.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// Those of the whole gang if every template has the same, and else its own.
    Gang,
    /// The same. The gang's roles are numbered together too, so a segment may have pods of several.
    GangOfOneSeries,
    /// Those of each of so many Jobs.
    Jobs(u32),
}

impl<'a> Role<'a> {
    /// A role of the first stage.
    fn new(name: &str, minimum: u32, template: &'a wire::Pod) -> Self {
        Self {
            name: name.to_owned(),
            stage: String::new(),
            part: Part::new(minimum),
            template,
            scope: Scope::Gang,
            needs_gang: false,
        }
    }

    /// The same role, in a stage of its own if `is_later`.
    fn later_if(self, is_later: bool) -> Self {
        if is_later { Self { stage: self.name.clone(), ..self } } else { self }
    }

    /// Keeps its pods, or those of each of its Jobs, to domains of their own. Kueue's keys are for a whole template.
    fn keep_to(&mut self, wish: Topology) {
        if matches!(self.scope, Scope::Jobs(2..))
            && !wish.is_empty()
            && !asks_by_kueues_keys(&self.template.metadata)
        {
            let mut job = Part::default();
            job.topology = wish;
            self.part.parts =
                Parts::ByLabels { keys: vec![keys::JOB_SET_JOB_INDEX.into()], each: Box::new(job) };
        } else {
            self.part.topology = wish;
        }
    }

    /// Equal for the roles that can be one gang. Pods for another scheduler would never be counted, and a gang has
    /// one queue.
    fn gang(&self) -> (String, &'a str, Option<&'a str>, Option<&'a str>) {
        let wire::Pod { metadata, spec, .. } = self.template;
        let scheduler =
            if spec.scheduler_name == "default-scheduler" { "" } else { spec.scheduler_name.as_str() };
        (self.stage.clone(), scheduler, queue_named_by(self.template), PARTITION.of(metadata))
    }
}

/// What a pod says of its owner.
struct Claim {
    link: OwnerLink,
    /// Tells apart the owner's gangs of one stage, such as its restarts.
    run: String,
}

impl Claim {
    fn new<T: Resource>(pod: &Meta, owner: &str, uid: &str, role: &str) -> Self {
        let mut link = OwnerLink::new(OwnerKey::new(T::KIND, pod.namespace.as_str(), owner), role);
        link.uid = known(uid);
        Self { link, run: String::new() }
    }

    /// For a pod that a `T` controls directly.
    fn on_controller<T: Resource>(pod: &Meta, role: &str) -> Option<Self> {
        let owner = pod.controller().filter(|owner| owner.kind == T::KIND)?;
        let (group, _) = owner.api_version.split_once('/')?;
        (group == T::GROUP).then(|| Self::new::<T>(pod, &owner.name, &owner.uid, role))
    }
}

macro_rules! owners {
    ($($type:ty),*) => {
        $(impl sealed::Convert for $type {
            fn event(&self, conversion: &mut Conversion<'_>) -> Event {
                let owner = conversion.owner(&self.metadata, self.roles());
                Event::Owner(key_of::<Self>(&self.metadata), Some(Arc::new(owner)))
            }

            fn removal(meta: &Meta) -> Event {
                Event::Owner(key_of::<Self>(meta), None)
            }
        })*

        fn claim(pod: &Meta) -> Option<Claim> {
            None$(.or_else(|| <$type>::claim(pod)))*
        }
    };
}

owners!(JobSet, LeaderWorkerSet, RayCluster, PyTorchJob, MpiJob);

impl Conversion<'_> {
    /// The gang of a pod that states none, but has an owner that may imply one. With `asks_for_domains` it is
    /// otherwise in a gang with the pods of its controller.
    pub(super) fn owned(&self, pod: &wire::Pod, asks_for_domains: bool) -> Declared {
        let meta = &pod.metadata;
        let Some(Claim { mut link, run }) = claim(meta).filter(|_| !states_gang(pod)) else {
            return Ok(None);
        };
        let (mut member, spec) = (self.member(meta, GangKind::Owned, &link.owner.name), self.plain_spec(1));
        if asks_for_domains {
            link.fallback = Some(self.with_siblings(meta, MIN_MEMBERS, &spec)?.gang);
        }
        (member.gang.run, member.spec, member.owner) = (self.name(&run), Some(spec), Some(Box::new(link)));
        Ok(Some(member))
    }

    fn owner(&mut self, meta: &Meta, roles: Vec<Role<'_>>) -> Owner {
        let mut gangs = BTreeMap::<_, Vec<_>>::new();
        for role in roles.into_iter().filter(|role| !states_gang(role.template)) {
            gangs.entry(role.gang()).or_default().push(role);
        }
        let (mut owner, is_only_gang) = (Owner::default(), gangs.len() == 1);
        owner.uid = known(&meta.uid);
        for roles in gangs.into_values() {
            let names: Vec<_> = roles.iter().map(|role| self.name(&role.name)).collect();
            let stage = names.first().filter(|_| !is_only_gang).cloned().unwrap_or_default();
            let minimums =
                names.iter().cloned().zip(roles.iter().map(|role| role.part.min_members)).collect();
            if let Some(root) = self.root(roles) {
                let gang = OwnedGang::new(stage, GangSpec::from(root), minimums);
                owner.gangs.extend(names.into_iter().map(|name| (name, gang.clone())));
            }
        }
        owner
    }

    /// `None` if the pods of these roles need not wait for one another.
    fn root(&mut self, mut roles: Vec<Role<'_>>) -> Option<Part> {
        let total = roles.iter().map(|role| role.part.min_members).fold(0, u32::saturating_add);
        if total > LARGEST || roles.len() > GangSpec::MOST_PARTS {
            let cause = format_args!("is too large for a gang; have at most {LARGEST} pods start together");
            self.findings.tolerate(Field::Root("spec"), cause);
            return None;
        }
        // A wish that cannot be read keeps the pods waiting by itself.
        let wishes: Vec<_> =
            roles.iter().map(|role| self.topology(&role.template.metadata).unwrap_or_default()).collect();
        if is_one_wish(&roles, &wishes) {
            let is_flat = |role: &Role<'_>| {
                role.part.parts == Parts::default()
                    && (roles.len() == 1 || role.scope == Scope::GangOfOneSeries)
            };
            if roles.iter().all(is_flat) {
                return (total > 1 || roles[0].needs_gang || !wishes[0].is_empty()).then(|| Part::new(total));
            }
        } else {
            for (role, wish) in roles.iter_mut().zip(wishes) {
                role.keep_to(wish);
            }
        }
        Some(Part::new(total).with_parts(roles.into_iter().map(|role| (Name::from(role.name), role.part))))
    }
}

/// Whether all the pods of these roles are to share the domain that they wish for. A launcher may be in no rack at all.
fn is_one_wish(roles: &[Role<'_>], wishes: &[Topology]) -> bool {
    let set_of = |role: &Role<'_>| KUEUE_POD_SET_GROUP.of(&role.template.metadata).map(str::to_owned);
    let is_shared = |role: &Role<'_>| match role.scope {
        _ if asks_by_kueues_keys(&role.template.metadata) => {
            roles.len() == 1 || set_of(role).is_some_and(|set| Some(set) == set_of(&roles[0]))
        }
        Scope::Jobs(jobs) => roles.len() == 1 && jobs <= 1,
        Scope::Gang | Scope::GangOfOneSeries => true,
    };
    wishes.iter().all(|wish| *wish == wishes[0]) && (wishes[0].is_empty() || roles.iter().all(is_shared))
}

fn key_of<T: Resource>(meta: &Meta) -> OwnerKey {
    OwnerKey::new(T::KIND, meta.namespace.as_str(), meta.name.as_str())
}

/// A manifest that no server has seen has no UID.
fn known(uid: &str) -> Option<Uid> {
    (!uid.is_empty()).then(|| uid.into())
}

/// Whether a pod or a template names a gang or a minimum of its own.
fn states_gang(pod: &wire::Pod) -> bool {
    let own = [GANG, MIN_MEMBERS, MIN_ROLE_MEMBERS, GANG_BY, VOLCANO_GROUP, GROUPS, GROUP_NAME];
    !pod.spec.scheduling_group.pod_group_name.is_empty()
        || [&own[..], COSCHEDULING_GROUP, &[VOLCANO_MIN_SIBLINGS, KAI_MIN_SIBLINGS, KAI_GROUP]]
            .iter()
            .any(|keys| Key::first(keys, &pod.metadata).is_some())
}

/// Whether a Job has made the pod. Programs that start pods of their own may copy their labels to them.
fn is_of_a_job(pod: &Meta) -> bool {
    pod.controller().is_some_and(|owner| owner.kind == "Job")
}
