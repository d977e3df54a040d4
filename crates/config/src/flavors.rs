//! The flavors as read so far, and the check that queues name no other.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bayplan_objects::QueueSettings;
use bayplan_scheduler::{Flavor, NodeLabel};

use crate::diagnostic::nearest;
use crate::field::Field;
use crate::names::is_label_value;
use crate::syntax::Value;

#[derive(Default)]
pub(crate) struct Flavors<'a> {
    /// In the order written, up to the limit.
    all: Vec<Flavor>,
    /// Each name as it is written and where, by its lower case. Those past the limit are here too.
    names: BTreeMap<String, (&'a str, Field<'a>)>,
    /// The flavor that lists each node label first, and where.
    labels: BTreeMap<String, (&'a str, Field<'a>)>,
}

impl<'a> Flavors<'a> {
    /// Reads the flavor that `field` defines, which no other place may.
    pub(crate) fn read(&mut self, name: &'a str, field: &Field<'a>) {
        if !is_label_value(name) {
            field.error(
                "a flavor's name has up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each \
                 end; rename it",
            );
        }
        match self.names.entry(name.to_ascii_lowercase()) {
            Entry::Vacant(entry) => _ = entry.insert((name, field.clone())),
            Entry::Occupied(first) => {
                let first = first.get().1.place();
                return field
                    .error(format!("the flavor {name:?} is already given at {first}; merge the two"));
            }
        }
        let selector = field.table(|table| self.selector(name, field, table.take("node-selector")));
        if field.is_within(self.all.len(), Flavor::MOST, "flavors") {
            self.all.push(Flavor::new(name, selector.unwrap_or_default()));
        }
    }

    fn selector(&mut self, name: &'a str, flavor: &Field<'a>, list: Option<Field<'a>>) -> Vec<NodeLabel> {
        let Some(list) = list.filter(|list| !matches!(list.value(), Value::List(items) if items.is_empty()))
        else {
            flavor.error("this flavor would have no nodes; list their labels in node-selector, as key=value");
            return Vec::new();
        };
        let read = |field: Field<'a>| {
            let label: NodeLabel = field.parse()?;
            let (first, at) = self.labels.entry(label.to_string()).or_insert_with(|| (name, field.clone()));
            if *first != name {
                field.error(format!(
                    "the flavor {first:?} already takes these nodes at {}, and a node has only one; remove one \
                     of the two entries",
                    at.place()
                ));
            }
            Some(label)
        };
        list.items().into_iter().filter_map(read).collect()
    }

    /// Refuses what the queue or template at `field` says of flavors that no file defines. Drops it too, so that
    /// the later checks meet a bounded number.
    pub(crate) fn check_named_by(&self, queue: &mut QueueSettings, field: &Field<'_>) {
        if let Some(template) = &mut queue.template {
            self.check_named_by(template, &field.follow("template").0);
        }
        if queue.flavors.is_empty() {
            return;
        }
        for (name, field) in field.follow("flavors").0.entries().unwrap_or_default() {
            let defined = self.names.get(&name.to_ascii_lowercase());
            if defined.is_none_or(|(written, _)| *written != name) && !field.is_log_full() {
                let way_out = match nearest(name, self.all.iter().map(|flavor| flavor.name.as_str())) {
                    Some(nearest) => format!("did you mean {}?", nearest.escape_debug()),
                    None => "define it under [flavors], or remove this".to_owned(),
                };
                field.error(format!("there is no such flavor; {way_out}"));
            }
        }
        queue.flavors.retain(|name, _| self.all.iter().any(|flavor| flavor.name == name.as_str()));
    }

    pub(crate) fn finish(self) -> Vec<Flavor> {
        self.all
    }
}
