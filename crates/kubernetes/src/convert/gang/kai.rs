//! KAI's `PodGroup`, whose subgroups name their parents.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_config::is_label_key;
use bayplan_scheduler::{DeclaredGang, GangSpec, Level, Part};

use crate::convert::Conversion;
use crate::convert::findings::Field;
use crate::convert::submission::KAI_DEFAULT_QUEUE;
use crate::wire::{self, KaiSubGroup, KaiTopology};

const SUBGROUPS: Field<'_> = Field::Root("spec.subGroups");

/// The subgroups that have yet to be put in the tree, by their parent's name. That of the group itself is empty.
type Children<'a> = BTreeMap<&'a str, Vec<(&'a KaiSubGroup, Field<'a>)>>;

impl Conversion<'_> {
    pub(super) fn kai_group(&mut self, wire::KaiPodGroup { spec, .. }: &wire::KaiPodGroup) -> DeclaredGang {
        let mut children = self.children(&spec.sub_groups);
        let whole = KaiSubGroup {
            min_member: spec
                .min_member
                .or((spec.sub_groups.is_empty() && spec.min_sub_group.is_none()).then_some(1)),
            min_sub_group: spec.min_sub_group,
            topology_constraint: spec.topology_constraint.clone(),
            ..KaiSubGroup::default()
        };
        let root = self.subtree(&whole, Field::Root("spec"), 0, &mut children);
        if let Some((_, field)) = children.values().flatten().next() {
            self.object_to(
                field.key("parent"),
                "leads into a cycle of parents; remove the parent of one subgroup in it",
            );
        }

        let mut gang = DeclaredGang::new(root.into());
        gang.queue = self.name_unless_empty(&spec.queue).filter(|queue| *queue != KAI_DEFAULT_QUEUE);
        gang.priority_class = self.name_unless_empty(&spec.priority_class_name);
        gang
    }

    fn children<'a>(&mut self, subgroups: &'a [KaiSubGroup]) -> Children<'a> {
        let subgroups = self.bounded(SUBGROUPS, subgroups);
        let (mut names, mut children) = (BTreeSet::new(), Children::new());
        for (subgroup, field) in SUBGROUPS.each(subgroups) {
            if subgroup.name.is_empty() || !names.insert(subgroup.name.as_str()) {
                self.object_to(
                    field.key("name"),
                    "is missing, or that of an earlier subgroup; give each a name of its own",
                );
                return children;
            }
        }
        names.insert("");
        for (subgroup, field) in SUBGROUPS.each(subgroups) {
            let parent = &subgroup.parent;
            // KAI looks a parent up in lower case.
            match names.get(parent.as_str()).or_else(|| names.get(parent.to_lowercase().as_str())) {
                Some(parent) => children.entry(parent).or_default().push((subgroup, field)),
                None => self.object_to(
                    field.key("parent"),
                    format_args!("is {parent:?}, which is no subgroup; name one, or none"),
                ),
            }
        }
        children
    }

    /// Takes the subgroups below `given` out of `children`. Those in a cycle are never reached.
    fn subtree(
        &mut self,
        given: &KaiSubGroup,
        field: Field<'_>,
        depth: usize,
        children: &mut Children<'_>,
    ) -> Part {
        if depth > GangSpec::MOST_DEPTH {
            let most = GangSpec::MOST_DEPTH;
            self.object_to(field, format_args!("is more than {most} levels deep; nest the subgroups less"));
            return Part::default();
        }
        let within = children.remove(given.name.as_str()).unwrap_or_default();
        let mut part = self.kai_minimums(given, field, within.len());
        let KaiTopology { required_topology_level: required, preferred_topology_level: preferred } =
            &given.topology_constraint;
        part.topology.required =
            self.kai_level(required, field.key("topologyConstraint.requiredTopologyLevel"));
        part.topology
            .preferred
            .extend(self.kai_level(preferred, field.key("topologyConstraint.preferredTopologyLevel")));
        part.with_parts(
            within.into_iter().map(|(child, field)| {
                (self.name(&child.name), self.subtree(child, field, depth + 1, children))
            }),
        )
    }

    fn kai_minimums(&mut self, given: &KaiSubGroup, field: Field<'_>, children: usize) -> Part {
        let mut part = Part::new(self.minimum(field.key("minMember"), given.min_member.unwrap_or(0)));
        part.min_parts = given.min_sub_group.map(|count| self.minimum(field.key("minSubGroup"), count));
        match (given.min_member, part.min_parts) {
            (Some(1..), Some(_)) => self.object_to(field, "has both minMember and minSubGroup; remove one"),
            (_, Some(count)) if count as usize > children => self.object_to(
                field.key("minSubGroup"),
                format_args!(
                    "is {count}, but {children} subgroup(s) are directly within it; lower it, or add some"
                ),
            ),
            (None, None) if children == 0 && !given.name.is_empty() => {
                self.object_to(
                    field.key("minMember"),
                    "is missing; write the number of its pods that must start together",
                );
            }
            _ => {}
        }
        part
    }

    fn kai_level(&mut self, key: &str, field: Field<'_>) -> Option<Level> {
        if !key.is_empty() && !is_label_key(key) {
            self.object_to(
                field,
                "is not a node label's key; write one, such as topology.kubernetes.io/zone",
            );
        }
        self.name_unless_empty(key).map(Level::Label)
    }
}
