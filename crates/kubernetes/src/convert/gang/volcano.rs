//! Volcano's `PodGroup`.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::{LabelSelector, Name};
use bayplan_scheduler::{DeclaredGang, Level, Part, Parts, Topology};

use super::{minimums, topology};
use crate::convert::Conversion;
use crate::convert::findings::Field;
use crate::wire::{self, GroupPhase, SubGroupPolicy, Text, TopologyMode};

const VOLCANO: &str = "volcano";
/// Volcano fills this in where a group names no queue, and a cluster without its queues has none of the name.
const DEFAULT_QUEUE: &str = "default";
const TASK_LABEL: &str = "volcano.sh/task-spec";

impl Conversion<'_> {
    pub(super) fn volcano_group(
        &mut self,
        wire::VolcanoPodGroup { spec, status, .. }: &wire::VolcanoPodGroup,
    ) -> DeclaredGang {
        let min_members = self.minimum(Field::Root("spec.minMember"), spec.min_member);
        let mut roles = BTreeMap::new();
        for (role, least) in spec.min_task_member.iter() {
            let least = self.minimum(Field::Root("spec.minTaskMember").key(role), *least);
            roles.insert(self.name(role), Part::new(least));
        }
        if minimums::total(&roles, min_members).is_none() {
            roles.clear();
        }
        let mut root = Part::new(min_members).with_parts(self.with_policies(roles, &spec.sub_group_policy));
        root.topology =
            self.network_topology(spec.network_topology.as_ref(), Field::Root("spec.networkTopology"));

        let mut gang = DeclaredGang::new(root.into());
        gang.min_resources = self.min_resources(&spec.min_resources);
        gang.queue = self.name_unless_empty(&spec.queue).filter(|queue| *queue != DEFAULT_QUEUE);
        gang.priority_class = self.name_unless_empty(&spec.priority_class_name);
        gang.is_admitted = !matches!(status.phase, GroupPhase::Unset | GroupPhase::Pending);
        gang.scheduler_name = Some(self.name(VOLCANO));
        gang
    }

    /// A pod is in one part only. So `roles` stay only if each policy is for one whole task, and then takes its place.
    fn with_policies(
        &mut self,
        mut roles: BTreeMap<Name, Part>,
        policies: &[SubGroupPolicy],
    ) -> BTreeMap<Name, Part> {
        let field = Field::Root("spec.subGroupPolicy");
        let policies = self.bounded(field, policies);
        let tasks: BTreeSet<_> = policies.iter().filter_map(task_of).collect();
        let may_overlap = tasks.len() < policies.len();
        if may_overlap {
            roles.clear();
        }
        let (mut parts, mut names) = (Vec::new(), BTreeSet::new());
        for (policy, field) in field.each(policies) {
            if policy.name.is_empty() || !names.insert(&policy.name) {
                self.object_to(
                    field.key("name"),
                    "is missing, or that of an earlier policy; give each a name of its own",
                );
            }
            let mut part = self.policy(policy, field);
            let role = task_of(policy).and_then(|task| roles.remove(task.as_str()));
            part.min_members = role.map_or(0, |role| role.min_members);
            parts.push((policy.name.as_str(), part));
        }
        // A pod belongs to the first policy that selects it, and parts go by name.

        let needs_numbers = (may_overlap && !parts.is_sorted_by_key(|(name, _)| *name))
            || parts.iter().any(|(name, _)| roles.contains_key(*name));
        let width = parts.len().to_string().len();
        for (position, (name, part)) in parts.into_iter().enumerate() {
            let name =
                if needs_numbers { format!("{position:0width$}:{name}").into() } else { self.name(name) };
            roles.insert(name, part);
        }
        roles
    }

    fn policy(&mut self, policy: &SubGroupPolicy, field: Field<'_>) -> Part {
        let mut each = Part::new(self.minimum(field.key("subGroupSize"), policy.sub_group_size.unwrap_or(1)));
        each.topology = self.network_topology(policy.network_topology.as_ref(), field.key("networkTopology"));
        let mut part = Part::default();
        part.min_parts = Some(self.minimum(field.key("minSubGroups"), policy.min_sub_groups));
        part.parts = Parts::ByLabels { keys: self.names(&policy.match_label_keys), each: Box::new(each) };
        part.selector = Some(match &policy.label_selector {
            None => LabelSelector::default(),
            given => self.selector(given.as_ref(), field.key("labelSelector")),
        });
        part
    }

    fn network_topology(&mut self, given: Option<&wire::NetworkTopology>, field: Field<'_>) -> Topology {
        let Some(given) = given else { return Topology::default() };
        let tier = match (given.highest_tier_allowed, self.name_unless_empty(&given.highest_tier_name)) {
            (Some(_), Some(_)) => {
                self.object_to(field, "has both highestTierAllowed and highestTierName; remove one");
                None
            }
            (Some(tier), None) => Some(Level::Tier(self.minimum(field.key("highestTierAllowed"), tier))),
            (None, name) => name.map(Level::NamedTier),
        };
        if let TopologyMode::Other(mode) = &given.mode {
            self.object_to(field.key("mode"), format_args!("is {mode:?}; write hard or soft"));
        }
        topology::of_tier(tier, given.mode == TopologyMode::Soft)
    }
}

/// The task that a policy selects, if it selects all of one and nothing else, as those of Volcano's own jobs do.
fn task_of(policy: &SubGroupPolicy) -> Option<&Text> {
    let selector = policy.label_selector.as_ref()?;
    let is_alone = selector.match_expressions.is_empty() && selector.match_labels.iter().count() == 1;
    selector.match_labels.get(&TASK_LABEL).filter(|_| is_alone)
}
