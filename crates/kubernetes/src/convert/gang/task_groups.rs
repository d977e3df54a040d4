//! YuniKorn's task groups. Each is a role, whose template is the placeholder that YuniKorn would create.

use std::collections::BTreeMap;
use std::time::Duration;

use bayplan_framework::model::{Labels, Shape};
use bayplan_resources::ResourceName;
use bayplan_scheduler::{GangKind, GangSpec, GangTimeout, Part, Template};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::specs::SpecSource;
use super::{Declared, minimums};
use crate::convert::key::Key;
use crate::convert::key::Malformed;
use crate::convert::known_keys::{GROUP_NAME, GROUPS, PLACEHOLDER_MARKS, POLICY};
use crate::convert::submission::{IntendedScheduler, generated_id};
use crate::convert::{Conversion, InvalidField};
use crate::wire::tree::{FromTree, Tree};
use crate::wire::{self, Meta, OpenEnum, Quantities, Text, TextMap};

const LARGEST: u32 = GangSpec::MOST_STAND_INS;
/// YuniKorn's default for placeholders.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(15);
const RESOURCES_OF_TEMPLATE: &str = "spec.containers[0].resources.requests";

/// Its keys match in any case, so they are read in lower case.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskGroup {
    name: Text,
    #[serde(rename = "minmember")]
    min_member: Option<u32>,
    #[serde(rename = "minresource")]
    min_resource: Option<Quantities>,
    labels: TextMap,
    annotations: TextMap,
    #[serde(rename = "nodeselector")]
    node_selector: TextMap,
    tolerations: Vec<wire::Toleration>,
    affinity: wire::Affinity,
    #[serde(rename = "topologyspreadconstraints")]
    topology_spread_constraints: Vec<wire::SpreadConstraint>,
}

impl FromTree for TaskGroup {
    fn from_tree(tree: Tree<'_, '_>) -> serde_json::Result<Self> {
        Self::deserialize(tree)
    }
}

impl Conversion<'_> {
    pub(super) fn task_groups(&self, pod: &wire::Pod) -> Declared {
        let meta = &pod.metadata;
        let role = GROUP_NAME.of(meta);
        let spec = match GROUPS.of(meta) {
            Some(groups) => {
                let policy = POLICY.of(meta).unwrap_or_default();
                let source = SpecSource::TaskGroups {
                    groups: groups.into(),
                    policy: policy.into(),
                    namespace: meta.namespace.clone(),
                    scheduler: pod.spec.scheduler_name.clone(),
                    priority: pod.spec.priority,
                    preemption: pod.spec.preemption_policy.as_str().into(),
                };
                Some(self.converter.specs.share(source, || self.task_group_spec(groups, policy, pod))?)
            }
            None if role.is_some() => None,
            None => return Ok(None),
        };
        // An empty list asks for no gang.
        if spec.as_ref().is_some_and(|spec| spec.root.named_parts().next().is_none()) {
            return Ok(None);
        }
        let id = self
            .application(meta, IntendedScheduler::YuniKorn)
            .unwrap_or_else(|| generated_id(&meta.namespace).into());
        let mut member = self.member(meta, GangKind::TaskGroups, &id);
        (member.role, member.spec) = (role.map(|role| self.name(role)), spec);
        Ok(Some(member))
    }

    fn task_group_spec(&self, json: &str, policy: &str, pod: &wire::Pod) -> Result<GangSpec, Malformed> {
        let groups: Vec<Map<String, Value>> = serde_json::from_str(json).map_err(|error| {
            GROUPS.invalid(format_args!(
                "{error}; write a JSON list of groups, each with a name, minMember and minResource"
            ))
        })?;
        let mut roles = BTreeMap::new();
        for (index, fields) in groups.iter().enumerate() {
            let wrong = |InvalidField { field, cause }| {
                GROUPS
                    .invalid(format_args!("[{index}].{field}: {cause}; correct it, or remove the annotation"))
            };
            let group = decode(fields).map_err(wrong)?;
            let least = group.min_member.ok_or_else(|| wrong(invalid("minMember", "is missing")))?;
            let (name, mut role) = (self.name(&group.name), Part::new(least));
            // KubeRay writes a zero for workers that scale from none. No room is held for those.
            if least > 0 {
                let (shape, labels) = self.template(group, pod).map_err(wrong)?;
                role.template = Some(Template::new(shape, labels));
            }
            if roles.insert(name, role).is_some() {
                return Err(wrong(invalid("name", "is that of an earlier group")));
            }
        }
        if roles.values().all(|role| role.min_members == 0) {
            return Ok(minimums::spec(0, roles));
        }
        let sum = minimums::total(&roles, LARGEST).ok_or_else(|| {
            GROUPS
                .invalid(format_args!("its groups have more than {LARGEST} members in all; lower minMember"))
        })?;
        let mut spec = minimums::spec(sum, roles);
        spec.timeout = Some(timeout(policy));
        Ok(spec)
    }

    fn template(&self, group: TaskGroup, member: &wire::Pod) -> Result<(Shape, Labels), InvalidField> {
        let mut container = wire::Container::default();
        container.resources.requests = requests(group.min_resource)?;
        let mut pod = wire::Pod::default();
        pod.metadata.namespace.clone_from(&member.metadata.namespace);
        (pod.metadata.labels, pod.metadata.annotations) = (group.labels, group.annotations);
        pod.spec = wire::PodSpec {
            scheduler_name: member.spec.scheduler_name.clone(),
            priority: member.spec.priority,
            preemption_policy: member.spec.preemption_policy.clone(),
            containers: vec![container],
            node_selector: group.node_selector,
            tolerations: group.tolerations,
            affinity: group.affinity,
            topology_spread_constraints: group.topology_spread_constraints,
            ..wire::PodSpec::default()
        };

        let mut conversion = self.converter.conversion(self.extractors, None);
        let mut spec = conversion.spec(&pod);
        spec.images.clear();
        if let Some(InvalidField { field, cause }) = conversion.findings.invalid.first() {
            let field = field.replace(RESOURCES_OF_TEMPLATE, "minResource");
            return Err(invalid(field.trim_start_matches("spec."), cause));
        }
        if let Some(unread) = conversion.findings.unread.first() {
            return Err(invalid("labels or annotations", &unread.to_string()));
        }
        Ok((self.converter.interner.shape(spec), self.converter.labels(&pod.metadata.labels)))
    }
}

fn decode(fields: &Map<String, Value>) -> Result<TaskGroup, InvalidField> {
    let given = || fields.iter().filter(|(_, value)| !value.is_null());
    let folded: Value = given().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    let group = wire::tree::read(&folded, None, TaskGroup::from_tree).map_err(|mismatch| {
        let path = mismatch.field();
        let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let as_written =
            given().map(|(written, _)| written.as_str()).find(|written| written.eq_ignore_ascii_case(key));
        invalid(&[as_written.unwrap_or(key), rest].concat(), &mismatch.error.to_string())
    })?;
    // An empty name is that of the pods that name no group, but a missing one is a mistake.
    if folded.get("name").is_none() { Err(invalid("name", "is missing")) } else { Ok(group) }
}

/// `vcore` is YuniKorn's name for `cpu`.
fn requests(given: Option<Quantities>) -> Result<Quantities, InvalidField> {
    let given = given.ok_or_else(|| invalid("minResource", "is missing"))?;
    let mut requests = Quantities::default();
    for (name, quantity) in given.iter() {
        let name = if name.as_str() == "vcore" { ResourceName::CPU } else { name.clone() };
        if requests.get(&name).is_some() {
            return Err(invalid("minResource", "has both cpu and vcore"));
        }
        requests.insert(name, quantity.clone());
    }
    Ok(requests)
}

/// As in YuniKorn, what cannot be read stands for the default.
fn timeout(policy: &str) -> (Duration, GangTimeout) {
    let value = |key: &str| {
        policy.split_whitespace().rev().find_map(|parameter| parameter.strip_prefix(key)?.strip_prefix('='))
    };
    let seconds = value("placeholderTimeoutInSeconds").and_then(|text| text.parse::<u64>().ok());
    let seconds = seconds.filter(|seconds| *seconds > 0).map(|seconds| seconds.min(u32::MAX.into()));
    let style =
        if value("gangSchedulingStyle") == Some("Hard") { GangTimeout::Hard } else { GangTimeout::Soft };
    (seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs), style)
}

fn invalid(field: &str, cause: &str) -> InvalidField {
    InvalidField { field: field.to_owned(), cause: cause.to_owned() }
}

/// Whether YuniKorn has made the pod to hold room for a task group.
pub(in crate::convert) fn is_placeholder(meta: &Meta) -> bool {
    Key::first(PLACEHOLDER_MARKS, meta).is_some_and(|(_, value)| value == "true")
}
