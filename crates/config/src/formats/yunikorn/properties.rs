//! A queue's `properties`. As in YuniKorn, a bad value stands for the default and is no error.

use std::time::Duration;

use bayplan_objects::{ApplicationOrder, QueueSettings};

use crate::diagnostic::nearest;
use crate::field::{Field, LONGEST};

/// YuniKorn's default.
pub(super) const PREEMPTION_DELAY: Duration = Duration::from_secs(30);

const KNOWN: [&str; 7] = [
    "application.sort.policy",
    "application.sort.priority",
    "priority.policy",
    "priority.offset",
    "preemption.policy",
    "preemption.delay",
    "quota.preemption.delay",
];

pub(super) fn apply(properties: Vec<(&str, Field<'_>)>, preempts_for_quota: bool, queue: &mut QueueSettings) {
    for (key, field) in properties {
        let Some(text) = field.spelling() else { continue };
        let word = text.to_ascii_lowercase();
        let delay = field.as_duration().filter(|delay| !delay.is_zero()).map(|delay| delay.min(LONGEST));
        let fall_back = |wanted: &str, default: &str| {
            field.warn(format!("expected {wanted}, found {text:?}; it counts as {default}"));
        };
        match key {
            "application.sort.policy" => {
                if !["fifo", "fair", "stateaware"].contains(&text) {
                    fall_back("fifo or fair", "fifo");
                }
                queue.order =
                    Some(if text == "fair" { ApplicationOrder::Fair } else { ApplicationOrder::Fifo });
            }
            "application.sort.priority" => {
                if !["enabled", "disabled"].contains(&word.as_str()) {
                    fall_back("enabled or disabled", "enabled");
                }
                queue.priority_first = Some(word != "disabled");
            }
            "priority.policy" => {
                if !["default", "fence"].contains(&word.as_str()) {
                    fall_back("default or fence", "default");
                }
                queue.priority_fence = word == "fence";
            }
            "priority.offset" => match text.parse() {
                Ok(offset) => queue.priority_offset = offset,
                Err(_) => fall_back("a whole number that fits in 32 bits", "0"),
            },
            "preemption.policy" => {
                if !["default", "fence", "disabled"].contains(&word.as_str()) {
                    fall_back("default, fence or disabled", "default");
                }
                // Any other value overrides a `disabled` further up.
                (queue.reclaimable, queue.preemption_fence) = (Some(word != "disabled"), word == "fence");
            }
            "preemption.delay" => {
                if delay.is_none() {
                    fall_back("a duration above zero", "30s");
                }
                queue.preemption_delay = Some(delay.unwrap_or(PREEMPTION_DELAY));
            }
            "quota.preemption.delay" if preempts_for_quota => {
                // To leave it out would inherit a delay, and evict where YuniKorn does not.
                if delay.is_none() {
                    fall_back("a duration above zero", "a year, which stands for off");
                }
                queue.quota_preemption_delay = Some(delay.unwrap_or(LONGEST));
            }
            "quota.preemption.delay" => {
                field.warn(
                    "this takes effect only on a configured queue, with preemption.quotapreemptionenabled",
                );
            }
            _ => {
                if key.starts_with("application.unschedasks.backoff") {
                    field.warn(
                        "this has no effect: a pod that does not fit sleeps until a change could help it",
                    );
                } else if let Some(known) = nearest(key, KNOWN) {
                    field.warn(format!("this has no effect; did you mean {known}?"));
                }
                queue.properties.insert(key.to_owned(), text.to_owned());
            }
        }
    }
}
