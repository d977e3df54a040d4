//! The gang that a pod belongs to, in each of the ways to say so.

mod kai;
mod minimums;
mod native;
mod objects;
mod owners;
mod ranks;
mod segments;
mod specs;
mod task_groups;
mod topology;
mod volcano;

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_scheduler::{GangKey, GangKind, GangSpec, Membership};

pub(super) use self::specs::Specs;
pub(super) use self::task_groups::is_placeholder;
use super::Conversion;
use super::key::Key;
use super::key::Malformed;
use super::known_keys::{
    COSCHEDULING_GROUP, COSCHEDULING_MIN_AVAILABLE, GANG, GANG_BY, KAI_GROUP, KAI_MIN_SIBLINGS, KAI_SUBGROUP,
    KUEUE_FAST_ADMISSION, KUEUE_GROUP, KUEUE_PARENT, KUEUE_TOTAL_COUNT, MIN_MEMBERS, MIN_ROLE_MEMBERS, ROLE,
    VOLCANO_GROUP, VOLCANO_MIN_SIBLINGS, VOLCANO_ROLE,
};
use crate::wire::{self, Meta, OwnerReference};

/// The highest minimum. The loop's work for a gang grows with it, whether or not the pods exist.
const LARGEST: u32 = 100_000;

/// A pod's part in a gang that is declared in one way, if it is.
type Declared = Result<Option<Membership>, Malformed>;

impl Conversion<'_> {
    /// A declaration that cannot be read keeps the pod waiting, and gives no gang.
    pub(super) fn membership(&mut self, pod: &wire::Pod) -> Option<Arc<Membership>> {
        // It carries its gang's annotations, but is no member.
        if is_placeholder(&pod.metadata) {
            return None;
        }
        let declared = self.declared(pod);
        self.findings.accept(declared)?.map(Arc::new)
    }

    fn declared(&self, pod: &wire::Pod) -> Declared {
        let meta = &pod.metadata;
        let topology = self.topology(meta)?;
        let (rank, segments) = self.rank_and_segments(meta)?;
        let has_topology = !segments.is_empty()
            || !(topology.is_empty() || topology::is_left_to_volcano(&topology, &pod.spec.scheduler_name));
        // The first way of declaring a gang that the pod uses counts. Bayplan's is first, since controllers add the
        // others without being asked.
        let ways: [&dyn Fn() -> Declared; _] = [
            &|| self.bayplan(meta, has_topology),
            &|| Ok(self.native(pod)),
            &|| Ok(self.volcano(meta)),
            &|| self.coscheduling(meta),
            &|| self.task_groups(pod),
            &|| self.kueue(meta),
            &|| self.kai(meta),
            &|| self.owned(pod, has_topology),
            &|| self.implied(meta, has_topology),
        ];
        let Some(mut member) = ways.into_iter().find_map(|way| way().transpose()).transpose()? else {
            return Ok(None);
        };
        member.role = member.role.or_else(|| ROLE.of(meta).map(|role| self.name(role)));
        member.controller = meta.controller().map(|owner| self.identity(owner).as_str().into());
        member.topology = topology;
        (member.rank, member.segments) = (rank, segments);
        Ok(Some(member))
    }

    fn bayplan(&self, meta: &Meta, has_topology: bool) -> Declared {
        let Some((mark, _)) = Key::first(&[GANG, MIN_MEMBERS, MIN_ROLE_MEMBERS, GANG_BY], meta) else {
            return Ok(None);
        };
        let spec = match self.minimums(meta)? {
            Some(spec) => spec,
            None if has_topology => self.plain_spec(1),
            None => {
                return Err(Malformed(format!(
                    "{mark} puts the pod in a gang that has no minimum; add {MIN_MEMBERS} with the number of \
                     pods that must start together"
                )));
            }
        };
        let mut member = match GANG.of(meta) {
            Some(name) => self.member(meta, GangKind::Labels, name),
            None => self.with_siblings(meta, mark, &spec)?,
        };
        member.spec = Some(spec);
        if let Some(keys) = GANG_BY.of(meta) {
            member.gang.run = self.run(meta, &member.gang.run, keys)?;
        }
        Ok(Some(member))
    }

    /// What tells one run of a gang from another: `start`, followed by the values of the labels that `keys` lists.
    fn run(&self, meta: &Meta, start: &str, keys: &str) -> Result<Name, Malformed> {
        let value = |key| {
            let wanted = "only the keys of labels that the pod has, with commas between them";
            meta.labels.get(&key).map(wire::Text::as_str).ok_or_else(|| GANG_BY.expected(wanted, key))
        };
        let values = (!start.is_empty()).then_some(Ok(start)).into_iter().chain(items(keys).map(value));
        // No label's value has a comma, so different values never join to the same text.
        Ok(self.name(&values.collect::<Result<Vec<_>, _>>()?.join(",")))
    }

    fn native(&self, pod: &wire::Pod) -> Option<Membership> {
        let name = &pod.spec.scheduling_group.pod_group_name;
        (!name.is_empty()).then(|| self.member(&pod.metadata, GangKind::Native, name))
    }

    fn volcano(&self, meta: &Meta) -> Option<Membership> {
        let mut member = self.member(meta, GangKind::Volcano, VOLCANO_GROUP.of(meta)?);
        member.role = Key::first(VOLCANO_ROLE, meta).map(|(_, role)| self.name(role));
        Some(member)
    }

    fn coscheduling(&self, meta: &Meta) -> Declared {
        let Some((_, name)) = Key::first(COSCHEDULING_GROUP, meta) else { return Ok(None) };
        let mut member = self.member(meta, GangKind::Coscheduling, name);
        member.spec =
            minimums::first_count(COSCHEDULING_MIN_AVAILABLE, meta)?.map(|(_, least)| self.plain_spec(least));
        Ok(Some(member))
    }

    fn kueue(&self, meta: &Meta) -> Declared {
        let Some((mark, name)) = Key::first(KUEUE_GROUP, meta) else { return Ok(None) };
        // The later pods of such a group may be created only once the first one runs.
        if KUEUE_FAST_ADMISSION.of(meta) == Some("true") || KUEUE_PARENT.of(meta).is_some() {
            return Ok(None);
        }
        let size = minimums::count(KUEUE_TOTAL_COUNT, meta)?.ok_or_else(|| {
            Malformed(format!(
                "{mark} puts the pod in a group of unknown size; add {KUEUE_TOTAL_COUNT} with the number of its pods"
            ))
        })?;
        let mut member = self.member(meta, GangKind::Kueue, name);
        member.spec = Some(self.plain_spec(size));
        Ok(Some(member))
    }

    fn kai(&self, meta: &Meta) -> Declared {
        let Some(name) = KAI_GROUP.of(meta) else { return Ok(None) };
        let mut member = self.member(meta, GangKind::Kai, name);
        member.role = KAI_SUBGROUP.of(meta).map(|subgroup| self.name(subgroup));
        // The pod's own minimum lets it start where the cluster does not serve KAI's groups.
        member.spec = minimums::count(KAI_MIN_SIBLINGS, meta)?.map(|least| self.plain_spec(least));
        Ok(Some(member))
    }

    /// The gang of a pod that names none, but asks for what only a gang has.
    fn implied(&self, meta: &Meta, has_topology: bool) -> Declared {
        let (mark, least) = match minimums::first_count(&[VOLCANO_MIN_SIBLINGS, KAI_MIN_SIBLINGS], meta)? {
            Some(stated) => stated,
            None if KAI_SUBGROUP.of(meta).is_some() && !self.is_extracted(KAI_SUBGROUP) => {
                return Err(Malformed(format!(
                    "{KAI_SUBGROUP} puts the pod in a part of a gang that it does not name; add {KAI_GROUP} with \
                     the name of its PodGroup, or {MIN_MEMBERS} with the number of pods that must start together"
                )));
            }
            None if has_topology => (MIN_MEMBERS, 1),
            None => return Ok(None),
        };
        let spec = self.plain_spec(least);
        let mut member = self.with_siblings(meta, mark, &spec)?;
        member.spec = Some(spec);
        Ok(Some(member))
    }

    /// The pods of one controller as a gang, whose minimum `mark` sets. A bare pod is alone in its own.
    fn with_siblings(&self, meta: &Meta, mark: Key, spec: &GangSpec) -> Result<Membership, Malformed> {
        let (name, run) = match meta.controller() {
            Some(owner) => (&owner.name, self.identity(owner)),
            None if spec.root.min_members <= 1 => (&meta.name, meta.uid.as_str().into()),
            None => {
                return Err(Malformed(format!(
                    "{mark} asks for {} pods, but the pod has no controller and names no gang; give all \
                     of them {GANG} and {MIN_MEMBERS}",
                    spec.root.min_members,
                )));
            }
        };
        let mut member = self.member(meta, GangKind::Controller, name);
        member.gang.run = run;
        Ok(member)
    }

    fn member(&self, meta: &Meta, kind: GangKind, name: &str) -> Membership {
        Membership::new(GangKey::new(self.name(&meta.namespace), kind, self.name(name)))
    }

    /// A controller's UID, or its kind and name in a manifest that no server has seen.
    fn identity(&self, owner: &OwnerReference) -> Name {
        self.name_unless_empty(&owner.uid)
            .unwrap_or_else(|| self.name(&format!("{}/{}", owner.kind, owner.name)))
    }
}

/// The items of a list with commas between them.
fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
