//! A partition's `[preemption]`, whichever formats it came in.

use bayplan_framework::model::Name;
use bayplan_scheduler::{EndedGangs, PreemptionSettings};

use crate::slot::Slot;

pub(crate) const ENDED_GANGS: [(&str, EndedGangs); 3] =
    [("any", EndedGangs::Any), ("single-pods", EndedGangs::SinglePods), ("none", EndedGangs::None)];

#[derive(Default)]
pub(crate) struct PreemptionDraft<'a> {
    pub(crate) reclaim: Slot<'a, bool>,
    pub(crate) priority: Slot<'a, bool>,
    pub(crate) priority_shields: Slot<'a, bool>,
    pub(crate) required_node: Slot<'a, bool>,
    pub(crate) reclaim_heeds_budgets: Slot<'a, bool>,
    pub(crate) priority_heeds_budgets: Slot<'a, bool>,
    pub(crate) foreign_victims: Slot<'a, bool>,
    pub(crate) priority_crosses_queues: Slot<'a, bool>,
    pub(crate) spared_namespaces: Slot<'a, Vec<Name>>,
    pub(crate) reclaim_ends_gangs: Slot<'a, EndedGangs>,
    pub(crate) priority_ends_gangs: Slot<'a, EndedGangs>,
}

impl PreemptionDraft<'_> {
    pub(super) fn finish(&self, defaults: &PreemptionSettings) -> PreemptionSettings {
        let mut settings = defaults.clone();
        for (switch, slot) in [
            (&mut settings.reclaim, &self.reclaim),
            (&mut settings.priority, &self.priority),
            (&mut settings.priority_shields, &self.priority_shields),
            (&mut settings.required_node, &self.required_node),
            (&mut settings.reclaim_heeds_budgets, &self.reclaim_heeds_budgets),
            (&mut settings.priority_heeds_budgets, &self.priority_heeds_budgets),
            (&mut settings.foreign_victims, &self.foreign_victims),
            (&mut settings.priority_crosses_queues, &self.priority_crosses_queues),
        ] {
            slot.apply_to(switch);
        }
        self.spared_namespaces.apply_to(&mut settings.spared_namespaces);
        self.reclaim_ends_gangs.apply_to(&mut settings.reclaim_ends_gangs);
        self.priority_ends_gangs.apply_to(&mut settings.priority_ends_gangs);
        settings
    }
}
