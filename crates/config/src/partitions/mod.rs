//! Partitions and their queues with the places of their parts, whichever formats they came in.

mod checks;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, QueueSettings};
use bayplan_scheduler::{NodeLabel, PartitionSettings, PlacementRule, PreemptionSettings, QueueOutline};

pub(crate) use self::checks::{excess, fixed_queue, may_nest, resource_name};
use crate::field::Field;
use crate::limits::MOST_PARTITIONS;
use crate::names::is_label_value;
use crate::slot::Slot;

const DEFAULT: &str = PartitionSettings::DEFAULT_NAME;

/// `default`, and then the others in the order written.
pub(crate) struct Partitions<'a>(Vec<PartitionDraft<'a>>);

impl Default for Partitions<'_> {
    fn default() -> Self {
        Self(vec![PartitionDraft { name: DEFAULT, ..PartitionDraft::default() }])
    }
}

impl<'a> Partitions<'a> {
    /// Any file may add to this one without naming it.
    pub(crate) fn implicit(&mut self) -> &mut PartitionDraft<'a> {
        &mut self.0[0]
    }

    /// The partition that `field` names, which no other place may.
    pub(crate) fn declare(&mut self, name: &'a str, field: &Field<'a>) -> &mut PartitionDraft<'a> {
        if !is_label_value(name) {
            field
                .error("pods name a partition in a label, so use up to 63 letters, digits, '-', '_' and '.'");
        }
        let name = if name.eq_ignore_ascii_case(DEFAULT) { DEFAULT } else { name };
        let mut namesakes = self.0.iter().filter(|own| own.name.eq_ignore_ascii_case(name));
        let first = namesakes.find_map(|own| own.declared.as_ref());
        if let Some(first) = first {
            field.error(format!(
                "the partition {name:?} is already given at {}; merge the two",
                first.place()
            ));
        }
        let position = if name == DEFAULT && first.is_none() {
            0
        } else {
            if !field.is_within(self.0.len(), MOST_PARTITIONS, "partitions, default included") {
                // It is still read, for its other mistakes, in a place that the next one takes over.
                self.0.truncate(MOST_PARTITIONS);
            }
            self.0.push(PartitionDraft { name, ..PartitionDraft::default() });
            self.0.len() - 1
        };
        self.0[position].declared = Some(field.clone());
        &mut self.0[position]
    }

    /// `default` is left out if nothing is said of it.
    pub(crate) fn finish(self) -> Vec<PartitionSettings> {
        let all = self.0.into_iter().map(PartitionDraft::finish);
        all.filter(|own| *own != PartitionSettings::new(DEFAULT)).collect()
    }
}

#[derive(Default)]
pub(crate) struct PartitionDraft<'a> {
    name: &'a str,
    declared: Option<Field<'a>>,
    pub(crate) node_selector: Vec<NodeLabel>,
    pub(crate) placement: Slot<'a, Vec<PlacementRule>>,
    pub(crate) default_queue: Slot<'a, Name>,
    pub(crate) preemption: PreemptionDraft<'a>,
    queues: BTreeMap<QueuePath, QueueDraft<'a>>,
    outline: QueueOutline,
}

#[derive(Default)]
pub(crate) struct PreemptionDraft<'a> {
    pub(crate) reclaim: Slot<'a, bool>,
    pub(crate) priority: Slot<'a, bool>,
    pub(crate) priority_shields: Slot<'a, bool>,
    pub(crate) required_node: Slot<'a, bool>,
    pub(crate) reclaim_heeds_budgets: Slot<'a, bool>,
    pub(crate) priority_heeds_budgets: Slot<'a, bool>,
}

pub(crate) struct QueueDraft<'a> {
    pub(crate) settings: QueueSettings,
    pub(crate) field: Field<'a>,
    /// The table with the keys `guaranteed` and `max`.
    pub(crate) resources: Field<'a>,
}

impl<'a> QueueDraft<'a> {
    pub(crate) fn new(settings: QueueSettings, field: &Field<'a>) -> Self {
        Self { settings, field: field.clone(), resources: field.clone() }
    }
}

impl<'a> PartitionDraft<'a> {
    pub(crate) fn is_default(&self) -> bool {
        self.name == DEFAULT
    }

    pub(crate) fn add_queue(&mut self, path: QueuePath, queue: QueueDraft<'a>) {
        if let Err(error) = self.outline.add(&path) {
            return queue.field.error(error);
        }
        let is_root = path.depth() == 0;
        let is_bare_root = |queue: &QueueDraft<'_>| is_root && queue.settings == QueueSettings::default();
        match self.queues.entry(path) {
            Entry::Vacant(entry) => _ = entry.insert(queue),
            // A bare root says that its file has no queues, which holds beside any other file.
            Entry::Occupied(_) if is_bare_root(&queue) => {}
            Entry::Occupied(mut first) if is_bare_root(first.get()) => _ = first.insert(queue),
            Entry::Occupied(first) => {
                let (path, first) = (first.key(), first.get().field.place());
                queue.field.error(format!("the queue {path} is already given at {first}; merge the two"));
            }
        }
    }

    fn finish(self) -> PartitionSettings {
        if let Some(field) =
            self.declared.as_ref().filter(|_| !self.is_default() && self.node_selector.is_empty())
        {
            field.warn("this partition has no node-selector, so it gets no nodes");
        }
        checks::tree(&self.queues);
        let mut partition = PartitionSettings::new(self.name);
        partition.node_selector = self.node_selector;
        partition.placement = self.placement.get().unwrap_or_default();
        partition.default_queue = self.default_queue.get();
        partition.preemption = self.preemption.finish();
        partition.queues = self.queues.into_iter().map(|(path, queue)| (path, queue.settings)).collect();
        partition
    }
}

impl PreemptionDraft<'_> {
    fn finish(&self) -> PreemptionSettings {
        let mut settings = PreemptionSettings::default();
        for (switch, slot) in [
            (&mut settings.reclaim, &self.reclaim),
            (&mut settings.priority, &self.priority),
            (&mut settings.priority_shields, &self.priority_shields),
            (&mut settings.required_node, &self.required_node),
            (&mut settings.reclaim_heeds_budgets, &self.reclaim_heeds_budgets),
            (&mut settings.priority_heeds_budgets, &self.priority_heeds_budgets),
        ] {
            slot.apply_to(switch);
        }
        settings
    }
}
