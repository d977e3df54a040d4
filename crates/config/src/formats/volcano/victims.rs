//! Whose pods Volcano would evict.
//!
//! It asks its tiers in turn, and takes the victims of the first that offers any. The plugin `gang` offers no member
//! of a gang at its minimum, so such a gang is safe only if `gang` sits in every tier that can offer.

use bayplan_scheduler::{EndedGangs, PreemptionSettings};

use super::Actions;
use super::plugin::Plugin;

/// The plugin `conformance` spares its pods.
const SYSTEM_NAMESPACE: &str = "kube-system";

/// One of Volcano's two reasons to evict.
pub(super) struct Eviction {
    action: &'static str,
    /// The action that takes gangs whole.
    gang_action: &'static str,
    /// What lets a plugin choose its victims.
    pub(super) switch: &'static str,
    chooses_victims: fn(&Plugin<'_>) -> bool,
}

pub(super) const RECLAIM: Eviction = Eviction {
    action: "reclaim",
    gang_action: "gangreclaim",
    switch: "enableReclaimable",
    chooses_victims: |plugin| match plugin.name {
        "drf" => plugin.written_switch("enableHierarchy") == Some(true),
        "extender" => plugin.has_argument("extender.reclaimableVerb"),
        name => ["gang", "conformance", "proportion", "capacity", "pdb", "cdp"].contains(&name),
    },
};

pub(super) const PREEMPT: Eviction = Eviction {
    action: "preempt",
    gang_action: "gangpreempt",
    switch: "enablePreemptable",
    chooses_victims: |plugin| match plugin.name {
        "extender" => plugin.has_argument("extender.preemptableVerb"),
        name => ["gang", "conformance", "priority", "drf", "pdb", "cdp", "tdm"].contains(&name),
    },
};

pub(super) fn restate(actions: &Actions<'_>, tiers: &[Vec<Plugin<'_>>], settings: &mut PreemptionSettings) {
    settings.foreign_victims = false;
    settings.priority_crosses_queues = false;
    settings.spared_namespaces = vec![SYSTEM_NAMESPACE.into()];
    settings.reclaim_ends_gangs = RECLAIM.ended_gangs(actions, tiers);
    settings.priority_ends_gangs = PREEMPT.ended_gangs(actions, tiers);
}

impl Eviction {
    pub(super) fn is_among(&self, actions: &Actions<'_>) -> bool {
        actions.has(self.action) || actions.has(self.gang_action)
    }

    fn ended_gangs(&self, actions: &Actions<'_>, tiers: &[Vec<Plugin<'_>>]) -> EndedGangs {
        let Self { action, gang_action, .. } = self;
        if actions.has(gang_action) {
            return EndedGangs::Any;
        }
        if tiers.iter().all(|tier| self.spares_gangs(tier)) {
            return EndedGangs::None;
        }
        if actions.has(action) {
            actions.field.warn(format!(
                "with these tiers, Volcano's {action} would take single members of a gang at its minimum; \
                 Bayplan never does, and spares such a gang; add the action {gang_action} to let it go whole"
            ));
        }
        EndedGangs::SinglePods
    }

    fn spares_gangs(&self, tier: &[Plugin<'_>]) -> bool {
        let has_say = |plugin: &&Plugin<'_>| {
            (self.chooses_victims)(plugin) && plugin.written_switch(self.switch) != Some(false)
        };
        let deciders: Vec<_> = tier.iter().filter(has_say).map(|plugin| plugin.name).collect();
        deciders.is_empty() || deciders.contains(&"gang")
    }
}
