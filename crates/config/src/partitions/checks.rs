//! Checks of queues and placement rules that apply in every format.

use std::collections::BTreeMap;
use std::iter::successors;

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, QueueSettings};
use bayplan_resources::{Limit, ResourceName};

use super::{QueueDraft, least_guarantee};
use crate::diagnostic::nearest;
use crate::field::Field;

pub(super) fn tree(queues: &BTreeMap<QueuePath, QueueDraft<'_>>) {
    for (path, queue) in queues {
        let upward = || {
            successors(Some(path.clone()), QueuePath::parent)
                .filter_map(|ancestor| queues.get_key_value(&ancestor))
        };
        let above_a_max = |limit: &Limit| {
            upward().find_map(|(path, ancestor)| Some((path, excess(limit, &ancestor.settings.max)?)))
        };
        if let Some((path, excess)) = above_a_max(&Limit::only(&queue.settings.guaranteed)) {
            let message = format!("this is more than the max of {path} ({excess}), so it cannot be kept");
            queue.resources.follow("guaranteed").0.error(message);
        }
        if let Some((path, excess)) = above_a_max(&queue.settings.max) {
            let message = format!("this is more than the max of {path} ({excess}), which still applies");
            queue.resources.follow("max").0.warn(message);
        }
        if path.depth() == 0 && !queue.settings.reserved.is_zero() {
            let message =
                "this has no effect, since root has no other queue to lend to; set it on a queue below";
            queue.field.follow("reserved").0.warn(message);
        }
        if queue.settings.quota_preemption_delay.is_some() && is_protected_throughout(path, queues) {
            let message =
                "this has no effect, since the queue's pods are not preemptable; remove one of the two";
            queue.field.follow("quota-preemption-delay").0.warn(message);
        }

        let Some(template) = &queue.settings.template else { continue };
        let guaranteed = Limit::only(&template.guaranteed.max_each(&least_guarantee(template)));
        if let Some(excess) = excess(&guaranteed, &template.max).or_else(|| Some(above_a_max(&guaranteed)?.1))
        {
            queue.field.warn(format!("its template guarantees more than a max allows ({excess})"));
        }
        // A queue's descendants sort right after it.
        let next = queues.range(path..).nth(1).map(|(next, _)| next.clone());
        let has_children = successors(next, QueuePath::parent).any(|ancestor| ancestor == *path);
        if !has_children && !queue.settings.is_parent && path.depth() > 0 {
            queue.field.warn("its template has no effect, since it is a leaf; set parent to true");
        }
    }
}

/// Whether a queue has or inherits `preemptable = false`, and nothing below it says otherwise.
fn is_protected_throughout(path: &QueuePath, queues: &BTreeMap<QueuePath, QueueDraft<'_>>) -> bool {
    let upward = |path: &QueuePath| successors(Some(path.clone()), QueuePath::parent);
    let allows = |settings: &QueueSettings| settings.preemptable == Some(true);
    let mut below =
        queues.range(path..).take_while(|(other, _)| upward(other).any(|ancestor| ancestor == *path));
    upward(path).find_map(|ancestor| queues.get(&ancestor)?.settings.preemptable) == Some(false)
        && !below.any(|(_, queue)| {
            allows(&queue.settings) || queue.settings.template.as_deref().is_some_and(allows)
        })
}

/// The first resource that both name and of which `inner` has more, as in `cpu: 8 against 4`.
pub(crate) fn excess(inner: &Limit, outer: &Limit) -> Option<String> {
    let name = inner.first_above(outer)?;
    Some(format!("{name}: {} against {}", name.display(inner.get(name)?), name.display(outer.get(name)?)))
}

/// The resource that is the key of `field`.
pub(crate) fn resource_name(key: &str, field: &Field<'_>) -> ResourceName {
    const WELL_KNOWN: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
    let name = ResourceName::new(key);
    if !WELL_KNOWN.contains(&key) && !name.is_scalar() {
        let hint = match key {
            "vcore" => Some("cpu"),
            "gpu" => Some("nvidia.com/gpu"),
            _ => nearest(key, WELL_KNOWN),
        };
        let hint = hint.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        field.warn(format!("no pod can request this resource{hint}"));
    }
    name
}

/// Whether a placement rule may be `depth` parents below the outermost.
pub(crate) fn may_nest(rule: &Field<'_>, depth: usize) -> bool {
    if depth >= QueuePath::MAX_DEPTH {
        rule.error(format!(
            "rules are nested too deeply; a queue has at most {} levels",
            QueuePath::MAX_DEPTH
        ));
    }
    depth < QueuePath::MAX_DEPTH
}

/// The queue that `value` names outright, as a fixed rule's value does.
pub(crate) fn fixed_queue(value: &str, field: &Field<'_>, has_parent: bool) -> Option<Name> {
    let value = value.to_ascii_lowercase();
    match value.parse::<QueuePath>() {
        Err(error) => field.error(error),
        Ok(path) if path.depth() == 0 => field.error("name a queue below root"),
        Ok(_) if has_parent && value.starts_with("root.") => {
            field.error("a full path cannot have a parent rule; remove the parent, or \"root.\"");
        }
        Ok(_) => return Some(value.into()),
    }
    None
}
