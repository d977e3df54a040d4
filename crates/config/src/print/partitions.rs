//! Partitions, with their placement rules and queues.

use std::num::NonZeroU32;

use bayplan_objects::{GroupName, QueuePath, QueueSettings, UserName};
use bayplan_resources::{Amount, Limit};
use bayplan_scheduler::{
    NameList, PartitionSettings, PlacementRule, PreemptionSettings, QueueSource, UserFilter,
};
use toml_writer::{ToTomlKey, ToTomlValue};

use super::{Page, changed, duration, inline_table, word_for};
use crate::formats::ORDERS;
use crate::partitions::ENDED_GANGS;

impl Page {
    /// The keys of `default` go at the top level, so it must come before any other table.
    pub(super) fn partition(&mut self, partition: &PartitionSettings) {
        let mut prefix = String::new();
        if partition.name != PartitionSettings::DEFAULT_NAME {
            prefix = format!("partitions.{}", partition.name.as_str().to_toml_key());
            self.table(&format!("[{prefix}]"));
            prefix.push('.');
        }
        self.node_selector(&partition.node_selector);
        self.set("default-queue", partition.default_queue.as_deref());

        let (settings, default) = (&partition.preemption, PreemptionSettings::default());
        self.optional_table(format!("[{prefix}preemption]"));
        self.set("reclaim", changed(settings.reclaim, &default.reclaim));
        self.set("priority", changed(settings.priority, &default.priority));
        self.set("priority-shields", changed(settings.priority_shields, &default.priority_shields));
        self.set("required-node", changed(settings.required_node, &default.required_node));
        self.set(
            "reclaim-heeds-budgets",
            changed(settings.reclaim_heeds_budgets, &default.reclaim_heeds_budgets),
        );
        self.set(
            "priority-heeds-budgets",
            changed(settings.priority_heeds_budgets, &default.priority_heeds_budgets),
        );
        self.set("foreign-victims", changed(settings.foreign_victims, &default.foreign_victims));
        self.set(
            "priority-crosses-queues",
            changed(settings.priority_crosses_queues, &default.priority_crosses_queues),
        );
        self.list(
            "spared-namespaces",
            settings.spared_namespaces.iter().map(|name| name.as_str().to_toml_value()),
        );
        for (key, ended) in [
            ("reclaim-ends-gangs", changed(settings.reclaim_ends_gangs, &default.reclaim_ends_gangs)),
            ("priority-ends-gangs", changed(settings.priority_ends_gangs, &default.priority_ends_gangs)),
        ] {
            self.set(key, ended.and_then(|ended| word_for(&ended, &ENDED_GANGS)));
        }

        for rule in &partition.placement {
            self.table(&format!("[[{prefix}placement]]"));
            self.rule("", rule);
        }
        for (path, queue) in &partition.queues {
            self.queue(&format!("{prefix}queues.{}", shortest(path).to_toml_key()), queue);
        }
    }

    fn rule(&mut self, prefix: &str, rule: &PlacementRule) {
        let (kind, value) = match &rule.source {
            QueueSource::User => ("user", None),
            QueueSource::Tag(tag) => ("tag", Some(tag.as_str())),
            QueueSource::Fixed(queue) => ("fixed", Some(queue.as_str())),
            _ => ("provided", None),
        };
        self.set(&format!("{prefix}rule"), Some(kind));
        self.set(&format!("{prefix}value"), value);
        self.set(&format!("{prefix}create"), rule.create.then_some(true));
        if let Some(users) = &rule.filter {
            self.line(&format!("{prefix}filter"), &filter(users));
        }
        if let Some(parent) = &rule.parent {
            self.rule(&format!("{prefix}parent."), parent);
        }
    }

    fn queue(&mut self, key: &str, queue: &QueueSettings) {
        self.table(&format!("[{key}]"));
        self.set("parent", queue.is_parent.then_some(true));
        self.set("closed", queue.is_closed.then_some(true));
        self.set("weight", queue.weight);
        self.amount("guaranteed", &queue.guaranteed);
        self.amount("reserved", &queue.reserved);
        self.resources("max", &queue.max);
        self.set("max-applications", queue.max_applications.map(NonZeroU32::get));
        self.set("order", queue.order.and_then(|order| word_for(&order, &ORDERS)));
        self.set("priority-first", queue.priority_first);
        self.set("priority-offset", changed(queue.priority_offset, &0));
        self.set("priority-fence", queue.priority_fence.then_some(true));
        if let Some(acl) = &queue.submit {
            let users = names(acl.users.iter().map(UserName::as_str));
            let groups = names(acl.groups.iter().map(GroupName::as_str));
            self.line("submit", &given_fields([("users", users), ("groups", groups)]));
        }
        self.set("namespaces", queue.namespaces.as_ref().map(Vec::from_iter));
        self.set("reclaimable", queue.reclaimable);
        self.set("preemptable", queue.preemptable);
        self.set("movable", queue.movable);
        self.set("preemption-fence", queue.preemption_fence.then_some(true));
        self.set("preemption-delay", queue.preemption_delay.map(duration));
        self.set("min-runtime", queue.min_runtime.map(duration));
        self.set("max-runtime", queue.max_runtime.map(duration));
        self.set("quota-preemption-delay", queue.quota_preemption_delay.map(duration));
        for (name, text) in &queue.properties {
            self.set(&format!("properties.{}", name.to_toml_key()), Some(text));
        }
        for (name, flavor) in &queue.flavors {
            self.table(&format!("[{key}.flavors.{}]", name.to_toml_key()));
            self.amount("guaranteed", &flavor.guaranteed);
            self.resources("max", &flavor.max);
        }
        for limit in &queue.limits {
            self.table(&format!("[[{key}.limits]]"));
            self.set("description", changed(limit.description.as_str(), &""));
            self.list("users", limit.users.iter().map(|name| name.as_str().to_toml_value()));
            self.list("groups", limit.groups.iter().map(|name| name.as_str().to_toml_value()));
            self.resources("max", &limit.max);
            self.set("max-applications", limit.max_applications.map(NonZeroU32::get));
        }
        if let Some(template) = &queue.template {
            self.queue(&format!("{key}.template"), template);
        }
    }

    fn amount(&mut self, key: &str, amount: &Amount) {
        if !amount.is_zero() {
            self.resources(key, &Limit::only(amount));
        }
    }

    fn resources(&mut self, key: &str, limit: &Limit) {
        let fields = limit.iter().map(|(name, units)| {
            let text = name.display(units).to_string();
            (
                name.as_str().to_toml_key(),
                if text.parse::<i64>().is_ok() { text } else { text.to_toml_value() },
            )
        });
        if !limit.is_none() {
            self.line(key, &inline_table(fields));
        }
    }
}

/// The path without `root.`, unless it would then name another queue.
pub(super) fn shortest(path: &QueuePath) -> &str {
    let short = path.as_str().strip_prefix("root.");
    short.filter(|short| short.parse().as_ref() == Ok(path)).unwrap_or(path.as_str())
}

fn filter(filter: &UserFilter) -> String {
    let [users, groups] = [&filter.users, &filter.groups].map(|list| match list {
        NameList::Exactly(list) => names(list.iter().map(|name| &**name)),
        NameList::Matching(pattern) => Some(inline_table([("matching", pattern.as_str().to_toml_value())])),
    });
    given_fields([
        ("deny", filter.denies.then(|| true.to_toml_value())),
        ("users", users),
        ("groups", groups),
    ])
}

fn names<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect();
    (!names.is_empty()).then(|| names.to_toml_value())
}

fn given_fields<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    inline_table(fields.into_iter().filter_map(|(key, value)| Some((key, value?))))
}
