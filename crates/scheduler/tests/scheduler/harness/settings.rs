//! Short ways to write settings.

use std::time::Duration;

use bayplan_framework::profile::ProfileSpec;
use bayplan_objects::{Acl, ApplicationOrder, QueueSettings, UserLimit};
use bayplan_scheduler::{Flavor, PartitionSettings, PlacementRule, QueueSource, Settings};

/// The values of the node label `model` that are flavors.
pub(crate) const MODELS: [&str; 2] = ["h100", "a100"];

/// The test builders' pods have an empty scheduler name.
pub(crate) fn profile() -> ProfileSpec {
    ProfileSpec::new("")
}

pub(crate) fn settings(profile: ProfileSpec) -> Settings {
    let mut settings = Settings::default();
    settings.profiles = vec![profile];
    settings
}

/// Settings with these queues in the partition `default`, each written `path: clauses`.
pub(crate) fn queues(queues: &[&str]) -> Settings {
    let mut settings = settings(profile());
    settings.partitions = vec![partition(PartitionSettings::DEFAULT_NAME, queues)];
    // The periodic retry of all waiting pods would hide a missed wake-up.
    settings.sweep_after = Duration::MAX;
    settings
}

/// The same, with a flavor for the nodes of each of the [`MODELS`].
pub(crate) fn queues_with_flavors(tree: &[&str]) -> Settings {
    let mut settings = queues(tree);
    settings.flavors =
        MODELS.map(|model| Flavor::new(model, vec![format!("model={model}").parse().unwrap()])).into();
    settings
}

/// A partition other than `default` takes the nodes labelled `pool=NAME`.
pub(crate) fn partition(name: &str, queues: &[impl AsRef<str>]) -> PartitionSettings {
    let mut partition = PartitionSettings::new(name);
    if name != PartitionSettings::DEFAULT_NAME {
        partition.node_selector = vec![format!("pool={name}").parse().unwrap()];
    }
    for text in queues.iter().map(AsRef::as_ref) {
        let (path, clauses) = text.split_once(':').unwrap_or((text, ""));
        partition.queues.insert(path.parse().unwrap(), queue(clauses));
    }
    partition
}

/// Splits `a 1; b` into keys and values.
pub(super) fn clauses(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let clauses = text.split(';').map(str::trim).filter(|clause| !clause.is_empty());
    clauses.map(|clause| clause.split_once(' ').unwrap_or((clause, "")))
}

pub(super) fn seconds(text: &str) -> Duration {
    Duration::from_secs(text.parse().unwrap())
}

/// Reads clauses such as `weight 2; max cpu=4; max-in h100 gpu=1; user ada 2; template max cpu=1`.
pub(super) fn queue(text: &str) -> QueueSettings {
    let mut queue = QueueSettings::default();
    apply(&mut queue, text);
    queue
}

fn apply(queue: &mut QueueSettings, text: &str) {
    for (key, value) in clauses(text) {
        match key {
            "guaranteed" => queue.guaranteed = value.parse().unwrap(),
            "max" => queue.max = value.parse().unwrap(),
            "reserved" => queue.reserved = value.parse().unwrap(),
            "guaranteed-in" | "max-in" => {
                let (flavor, amount) = value.split_once(' ').unwrap();
                let flavor = queue.flavors.entry(flavor.into()).or_default();
                match key {
                    "max-in" => flavor.max = amount.parse().unwrap(),
                    _ => flavor.guaranteed = amount.parse().unwrap(),
                }
            }
            "protected" => queue.preemptable = Some(false),
            "movable" => queue.movable = Some(value != "false"),
            "weight" => queue.weight = Some(value.parse().unwrap()),
            "applications" => queue.max_applications = Some(value.parse().unwrap()),
            "user" | "group" => queue.limits.push(limit(key, value)),
            "offset" => queue.priority_offset = value.parse().unwrap(),
            "priority-fence" => queue.priority_fence = true,
            "priority-last" => queue.priority_first = Some(false),
            "fifo" => queue.order = Some(ApplicationOrder::Fifo),
            "strict" => queue.order = Some(ApplicationOrder::StrictFifo),
            "fair" => queue.order = Some(ApplicationOrder::Fair),
            "response-ratio" => queue.order = Some(ApplicationOrder::ResponseRatio),
            "max-runtime" => queue.max_runtime = Some(seconds(value)),
            "reclaimable" => queue.reclaimable = Some(value.parse().unwrap()),
            "preemption-fence" => queue.preemption_fence = true,
            "delay" => queue.preemption_delay = Some(seconds(value)),
            "min-runtime" => queue.min_runtime = Some(seconds(value)),
            "trim-after" => queue.quota_preemption_delay = Some(seconds(value)),
            "namespaces" => queue.namespaces = Some(value.split(' ').map(Into::into).collect()),
            "submit" => queue.submit = Some(acl(value)),
            "parent" => queue.is_parent = true,
            "closed" => queue.is_closed = true,
            "template" => apply(queue.template.get_or_insert_default(), value),
            _ => panic!("{key:?} is not a clause for a queue"),
        }
    }
}

/// A name, and then resources or a number of applications.
fn limit(kind: &str, text: &str) -> UserLimit {
    let ((name, most), mut limit) = (text.split_once(' ').unwrap(), UserLimit::default());
    match kind {
        "user" => limit.users.push(name.into()),
        _ => limit.groups.push(name.into()),
    }
    match most.parse() {
        Ok(applications) => limit.max_applications = Some(applications),
        Err(_) => limit.max = most.parse().unwrap(),
    }
    limit
}

/// Users, and groups after `@`.
fn acl(names: &str) -> Acl {
    let mut acl = Acl::default();
    for name in names.split_whitespace() {
        _ = match name.strip_prefix('@') {
            Some(group) => acl.groups.insert(group.into()),
            None => acl.users.insert(name.into()),
        };
    }
    acl
}

/// Reads `user+ under fixed=root.teams`, where `+` lets a rule make its queue.
pub(crate) fn rule(text: &str) -> PlacementRule {
    let (first, parent) = text.split_once(" under ").unzip();
    let first = first.unwrap_or(text);
    let name = first.trim_end_matches('+');
    let mut parsed = PlacementRule::new(match name.split_once('=') {
        Some(("tag", key)) => QueueSource::Tag(key.into()),
        Some(("fixed", value)) => QueueSource::Fixed(value.into()),
        None if name == "user" => QueueSource::User,
        None if name == "provided" => QueueSource::Provided,
        _ => panic!("{text:?} is not a rule"),
    });
    (parsed.create, parsed.parent) = (name != first, parent.map(|parent| Box::new(rule(parent))));
    parsed
}
