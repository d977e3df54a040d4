//! YuniKorn's `queues.yaml`, held to YuniKorn's rules and restated in native settings.

pub(super) mod config_map;
mod limits;
mod placement;
mod properties;
mod queues;
mod values;

use std::time::Duration;

use bayplan_framework::profile::Enabled;
use bayplan_scheduler::PartitionSettings;
use serde_json::{Value as Json, json};

use self::queues::Queue;
use crate::draft::Draft;
use crate::field::{Field, Table};
use crate::profiles::ProfileDraft;
use crate::scoring::NODE_USAGE;

/// What the default node sort policy prefers.
const FAIR: &str = "LeastUsed";
/// A pod of this age reserves a node. No file of YuniKorn's can change it.
const RESERVATION_DELAY: Duration = Duration::from_secs(2);

pub(super) fn read<'a>(root: &Field<'a>, draft: &mut Draft<'a>) {
    draft.gangs.is_imported = true;
    draft.reservations.defaults.after = Some(RESERVATION_DELAY);
    (draft.is_imported, draft.implies_bare_labels) = (true, true);
    draft.partitions.preemption_defaults.foreign_victims = false;
    root.table(|top| {
        top.take("checksum");
        let mut has_default = false;
        for field in top.require("partitions").map(|field| field.items()).unwrap_or_default() {
            has_default |= field.table(|table| partition(table, &field, draft)).unwrap_or_default();
        }
        if !has_default {
            root.warn(
                "no partition is called default, so nothing here applies to pods that name no partition",
            );
        }
    });
}

/// Returns whether it is `default`, the only one that YuniKorn gives nodes to.
fn partition<'a>(table: &mut Table<'a>, field: &Field<'a>, draft: &mut Draft<'a>) -> bool {
    let name = values::text(table, "name").map_or(PartitionSettings::DEFAULT_NAME, |(name, _)| name);
    let partition = draft.partitions.declare(name, field);

    let switches = table.table("preemption", |table| {
        (table.take("enabled").and_then(|field| field.flag()), table.flag("quotapreemptionenabled"))
    });
    let (reclaim, preempts_for_quota) = switches.unwrap_or_default();
    partition.preemption.reclaim.set(field, reclaim.unwrap_or(true));
    partition.preemption.priority.set(field, false);
    partition.preemption.priority_shields.set(field, true);
    partition.preemption.required_node.set(field, true);

    let mut root = Queue::root(table.require("queues").as_ref(), field, preempts_for_quota);
    root.adopt_limits(table.items("limits"));
    root.check();
    let rules = placement::rules(&table.items("placementrules"), &root);
    root.set_defaults(rules.iter().any(|rule| rule.create));
    root.add_to(partition);
    partition.placement.set(field, rules);

    if let Some((_, field)) = table.table("usergroupresolver", |table| values::text(table, "type")).flatten()
    {
        field.warn("this has no effect: a user's groups are those on the pod, else one with the user's name");
    }

    let is_default = partition.is_default();
    let policy = table.take("nodesortpolicy");
    let arguments = policy.as_ref().and_then(|field| field.table(node_sort_policy));
    if is_default {
        let field = policy.as_ref().unwrap_or(field);
        let mut scoring = ProfileDraft::scoring(field);
        let arguments = arguments.unwrap_or_else(|| json!({ "prefer": FAIR }));
        scoring.score_with(Enabled::new(NODE_USAGE, 0), Some(arguments));
        draft.scoring.set(field, scoring);
    } else if let Some(field) = policy {
        field.warn("this has no effect: the policy of the partition default applies to all");
    }
    is_default
}

/// The arguments of the plugin that sorts nodes alike.
fn node_sort_policy(table: &mut Table<'_>) -> Json {
    let preferences = [("fair", FAIR), ("binpacking", "MostUsed")];
    let prefer = values::text(table, "type").and_then(|(_, field)| field.one_of(&preferences));
    let mut arguments = json!({ "prefer": prefer.unwrap_or(FAIR) });

    let weights = table.entries("resourceweights");
    let resource = |(key, field): &(&str, Field<'_>)| {
        let weight = field.spelling()?.parse::<serde_json::Number>().ok();
        let weight = weight.filter(|weight| weight.as_f64().is_some_and(|weight| weight >= 0.0));
        let weight = weight.or_else(|| field.expected("a number that is not negative"))?;
        Some(json!({ "name": values::resource(key, field)?.as_str(), "weight": weight }))
    };
    if !weights.is_empty() {
        arguments["resources"] = weights.iter().filter_map(resource).collect();
    }
    arguments
}
