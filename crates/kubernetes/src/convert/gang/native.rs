//! Kubernetes' own `PodGroup` and `CompositePodGroup`.

use bayplan_scheduler::{DeclaredGang, DisruptionMode, GangKind, Part, Topology};

use crate::convert::Conversion;
use crate::convert::findings::Field;
use crate::wire::{self, Meta};

const POLICY: Field<'_> = Field::Root("spec.schedulingPolicy");

impl Conversion<'_> {
    pub(super) fn native_group(
        &mut self,
        wire::NativePodGroup { metadata, spec, .. }: &wire::NativePodGroup,
    ) -> DeclaredGang {
        let policy = &spec.scheduling_policy;
        let count = policy.gang.as_ref().map(|gang| gang.min_count);
        let mut root = Part::new(self.policy_minimum("gang.minCount", count, policy.basic.is_some()));
        root.disruption_mode = self.disruption_mode(spec.disruption_mode.as_ref());
        let mut gang =
            self.nested(metadata, root, &spec.scheduling_constraints, &spec.parent_composite_pod_group_name);
        gang.claims = self.group_claims(metadata, &spec.resource_claims);
        self.with_priority(gang, spec.priority, &spec.priority_class_name, &spec.preemption_policy)
    }

    pub(super) fn composite_group(
        &mut self,
        wire::CompositePodGroup { metadata, spec }: &wire::CompositePodGroup,
    ) -> DeclaredGang {
        let policy = &spec.scheduling_policy;
        let count = policy.gang.as_ref().map(|gang| gang.min_group_count);
        let mut root = Part::default();
        root.min_parts = Some(self.policy_minimum("gang.minGroupCount", count, policy.basic.is_some()));
        root.disruption_mode = self.disruption_mode(spec.disruption_mode.as_ref());
        let gang =
            self.nested(metadata, root, &spec.scheduling_constraints, &spec.parent_composite_pod_group_name);
        self.with_priority(gang, spec.priority, &spec.priority_class_name, &spec.preemption_policy)
    }

    /// The `count` at `key` in the policy, or zero if that is `basic`.
    fn policy_minimum(&mut self, key: &str, count: Option<i64>, is_basic: bool) -> u32 {
        match (count, is_basic) {
            (Some(count), false) => self.minimum(POLICY.key(key), count),
            (None, true) => 0,
            _ => {
                self.findings.refuse(POLICY, "must have exactly one of basic and gang");
                0
            }
        }
    }

    fn disruption_mode(&mut self, given: Option<&wire::DisruptionMode>) -> DisruptionMode {
        let (is_single, is_all) = match given {
            // An API server that has the field fills in its default. One that drops it leaves no way to ask for `all`.
            None => return DisruptionMode::BelowMinimum,
            Some(wire::DisruptionMode::Named(name)) => (name == "Pod", name == "PodGroup"),
            Some(wire::DisruptionMode::Chosen(choice)) => (choice.single.is_some(), choice.all.is_some()),
        };
        match (is_single, is_all) {
            (true, false) => DisruptionMode::Single,
            (false, true) => DisruptionMode::All,
            _ => {
                self.findings
                    .refuse(Field::Root("spec.disruptionMode"), "must have exactly one of single and all");
                DisruptionMode::BelowMinimum
            }
        }
    }

    /// The API server fills in `priority` from the class. A manifest has only the class.
    ///
    /// With no class it fills in 0. Nobody asked for that, so it must not lower the pods' own priorities.
    fn with_priority(
        &mut self,
        mut gang: DeclaredGang,
        priority: Option<i32>,
        class: &str,
        policy: &wire::PreemptionPolicy,
    ) -> DeclaredGang {
        gang.priority = priority.filter(|priority| *priority != 0 || !class.is_empty());
        gang.priority_class = self.name_unless_empty(class);
        gang.preemption_policy = self.preemption_policy(policy);
        gang
    }

    fn nested(
        &mut self,
        meta: &Meta,
        mut root: Part,
        constraints: &wire::SchedulingConstraints,
        parent: &str,
    ) -> DeclaredGang {
        match constraints.topology.as_slice() {
            [] => {}
            [only] if !only.key.is_empty() => root.topology = Topology::required(self.name(&only.key)),
            _ => self.findings.refuse(
                Field::Root("spec.schedulingConstraints.topology"),
                "must have one entry, with a node label's key",
            ),
        }
        let mut gang = DeclaredGang::new(root.into());
        gang.parent = (!parent.is_empty()).then(|| self.member(meta, GangKind::Composite, parent).gang);
        gang
    }
}
