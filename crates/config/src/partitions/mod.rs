//! Partitions and their queues as read so far, from any format, with where each part was given.

mod checks;
mod preemption;
mod promises;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, QueueSettings};
use bayplan_scheduler::{NodeLabel, PartitionSettings, PlacementRule, PreemptionSettings, QueueOutline};

pub(crate) use self::checks::{excess, fixed_queue, may_nest, resource_name};
pub(crate) use self::preemption::ENDED_GANGS;
use self::preemption::PreemptionDraft;
pub(crate) use self::promises::least_guarantee;
use crate::field::Field;
use crate::flavors::Flavors;
use crate::limits::MOST_PARTITIONS;
use crate::names::is_label_value;
use crate::slot::Slot;

const DEFAULT: &str = PartitionSettings::DEFAULT_NAME;

pub(crate) struct Partitions<'a> {
    /// `default`, and then the others in the order written.
    all: Vec<PartitionDraft<'a>>,
    /// What holds in each where no file says otherwise. An imported file puts here whom its system would spare.
    pub(crate) preemption_defaults: PreemptionSettings,
}

impl Default for Partitions<'_> {
    fn default() -> Self {
        Self {
            all: vec![PartitionDraft { name: DEFAULT, ..PartitionDraft::default() }],
            preemption_defaults: PreemptionSettings::default(),
        }
    }
}

impl<'a> Partitions<'a> {
    /// The partition `default`, to which any file may add without naming it.
    pub(crate) fn implicit(&mut self) -> &mut PartitionDraft<'a> {
        &mut self.all[0]
    }

    /// The partition that `field` names, which no other place may.
    pub(crate) fn declare(&mut self, name: &'a str, field: &Field<'a>) -> &mut PartitionDraft<'a> {
        if !is_label_value(name) {
            field
                .error("pods name a partition in a label, so use up to 63 letters, digits, '-', '_' and '.'");
        }
        let name = if name.eq_ignore_ascii_case(DEFAULT) { DEFAULT } else { name };
        let mut namesakes = self.all.iter().filter(|partition| partition.name.eq_ignore_ascii_case(name));
        let first = namesakes.find_map(|partition| partition.declared.as_ref());
        if let Some(first) = first {
            field.error(format!(
                "the partition {name:?} is already given at {}; merge the two",
                first.place()
            ));
        }
        let position = if name == DEFAULT && first.is_none() {
            0
        } else {
            if !field.is_within(self.all.len(), MOST_PARTITIONS, "partitions, default included") {
                // A partition beyond the limit is still read, to report its other mistakes. The next one overwrites it.
                self.all.truncate(MOST_PARTITIONS);
            }
            self.all.push(PartitionDraft { name, ..PartitionDraft::default() });
            self.all.len() - 1
        };
        self.all[position].declared = Some(field.clone());
        &mut self.all[position]
    }

    /// `default` is left out if nothing is said of it.
    pub(crate) fn finish(self, flavors: &Flavors<'_>) -> Vec<PartitionSettings> {
        let all = self.all.into_iter().map(|partition| partition.finish(&self.preemption_defaults, flavors));
        all.filter(|partition| *partition != PartitionSettings::new(DEFAULT)).collect()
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

    fn finish(
        mut self,
        preemption_defaults: &PreemptionSettings,
        flavors: &Flavors<'_>,
    ) -> PartitionSettings {
        if let Some(field) =
            self.declared.as_ref().filter(|_| !self.is_default() && self.node_selector.is_empty())
        {
            field.warn("this partition has no node-selector, so it gets no nodes");
        }
        for queue in self.queues.values_mut() {
            flavors.check_named_by(&mut queue.settings, &queue.field);
        }
        checks::tree(&self.queues);
        promises::check(&self.queues);
        let mut partition = PartitionSettings::new(self.name);
        partition.node_selector = self.node_selector;
        partition.placement = self.placement.get().unwrap_or_default();
        partition.default_queue = self.default_queue.get();
        partition.preemption = self.preemption.finish(preemption_defaults);
        partition.queues = self.queues.into_iter().map(|(path, queue)| (path, queue.settings)).collect();
        partition
    }
}
