//! The priority classes that groups may name.

use std::collections::BTreeMap;

use bayplan_scheduler::Event;

use super::defaults::SYSTEM_CLASSES;
use crate::manifests::{Body, Manifests};

/// An event for each class in the input, and for those that every cluster has.
pub(super) fn classes(manifests: &Manifests, warnings: &mut Vec<String>) -> Vec<Event> {
    let given = manifests.priority_classes.iter().map(|(name, class)| (name.as_str(), class.value));
    let values: BTreeMap<_, _> = given.chain(SYSTEM_CLASSES).collect();
    for entry in &manifests.entries {
        let class = match &entry.body {
            Body::VolcanoGroup(group) => group.spec.priority_class_name.as_str(),
            Body::KaiGroup(group) => group.spec.priority_class_name.as_str(),
            Body::NativeGroup(group) if group.spec.priority.is_none() => {
                group.spec.priority_class_name.as_str()
            }
            Body::CompositeGroup(group) if group.spec.priority.is_none() => {
                group.spec.priority_class_name.as_str()
            }
            _ => continue,
        };
        if !class.is_empty() && !values.contains_key(class) {
            warnings.push(format!(
                "PriorityClass {class:?} is not in the input, so the pods of {} keep their own priorities",
                entry.identity
            ));
        }
    }
    values.into_iter().map(|(name, value)| Event::PriorityClass(name.into(), Some(value))).collect()
}
