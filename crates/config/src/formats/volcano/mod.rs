//! Volcano's scheduler file. Its queues are objects in the cluster, so this gives only how they are treated.
//!
//! Volcano refuses little but a value of the wrong type, so whatever else is amiss is a warning.

mod plugin;
mod scoring;
mod victims;

use std::collections::BTreeMap;

use bayplan_objects::{ApplicationOrder, QueuePath, QueueSettings};
use bayplan_scheduler::DeclaredShares;

use self::plugin::Plugin;
use self::scoring::Scorers;
use self::victims::{PREEMPT, RECLAIM};
use crate::diagnostic::typo_hint;
use crate::draft::Draft;
use crate::field::{Field, Table};
use crate::partitions::QueueDraft;
use crate::syntax::Value;

/// Its name in Volcano's ConfigMap.
pub(super) const FILE: &str = "volcano-scheduler.conf";

const ACTIONS: [&str; 7] =
    ["enqueue", "allocate", "backfill", "reclaim", "gangreclaim", "preempt", "gangpreempt"];
const PLUGINS: [&str; 11] = [
    "priority",
    "gang",
    "conformance",
    "predicates",
    "drf",
    "proportion",
    "capacity",
    "pdb",
    "nodeorder",
    "binpack",
    "sla",
];
/// Plugins whose job is done here by other means, which their settings do not translate to.
const REPLACED_PLUGINS: [(&str, &str); 3] = [
    (
        "overcommit",
        "only a queue's limits keep a group from Inqueue, so that the cluster can scale up for it",
    ),
    ("cdp", "to spare pods that have just started, give their queues a min-runtime"),
    (
        "network-topology-aware",
        "HyperNodes and networkTopology count without it, and a gang takes the tightest domain that fits",
    ),
];

pub(super) fn read<'a>(root: &Field<'a>, draft: &mut Draft<'a>) {
    draft.gangs.is_imported = true;
    root.passing_over_unknown_keys().table(|top| {
        draft.partitions.implicit().default_queue.set(root, "default".into());
        let actions = Actions::read(top.take("actions").as_ref(), root);
        let preemption = &mut draft.partitions.implicit().preemption;
        preemption.reclaim.set(&actions.field, RECLAIM.is_among(&actions));
        preemption.priority.set(&actions.field, PREEMPT.is_among(&actions));
        let tiers = items(top, "tiers").filter_map(|tier| tier.table(|tier| items(tier, "plugins")));
        let tiers: Vec<Vec<_>> =
            tiers.map(|tier| tier.filter_map(|field| Plugin::read(&field)).collect()).collect();
        victims::restate(&actions, &tiers, &mut draft.partitions.preemption_defaults);
        plugins(tiers.into_iter().flatten().collect(), root, draft);
        for field in items(top, "configurations") {
            field.table(|table| {
                table.take("name");
                table.entries("arguments").iter().for_each(|(_, field)| field.warn(plugin::NO_EQUIVALENT));
            });
        }
        if let Some(field) = top.take("metrics") {
            field.warn("this has no effect: nodes are judged by their pods' requests, not by measured use");
        }
    });
}

/// The items of a list, but for the dashes that have nothing after them.
fn items<'a>(table: &mut Table<'a>, key: &'static str) -> impl Iterator<Item = Field<'a>> + use<'a> {
    table.items(key).into_iter().filter(|item| !matches!(item.value(), Value::Null))
}

struct Actions<'a> {
    field: Field<'a>,
    names: Vec<&'a str>,
}

impl<'a> Actions<'a> {
    fn read(list: Option<&Field<'a>>, root: &Field<'a>) -> Self {
        let text = list.and_then(Field::spelling).unwrap_or_default();
        let field = list.unwrap_or(root);
        let actions: Vec<_> = text.split(',').map(str::trim).filter(|action| !action.is_empty()).collect();
        for action in actions.iter().filter(|action| !ACTIONS.contains(action)) {
            field.warn(no_equivalent("action", action, &ACTIONS));
        }
        for action in
            ACTIONS.iter().filter(|known| actions.iter().filter(|action| action == known).count() > 1)
        {
            field.warn(format!("the action {action} is listed again, which has no effect"));
        }
        if !actions.contains(&"allocate") {
            field.warn("pods are placed even though allocate is not among the actions; --shadow places none");
        }
        Self { field: field.clone(), names: actions }
    }

    fn has(&self, action: &str) -> bool {
        self.names.contains(&action)
    }
}

fn plugins<'a>(plugins: Vec<Plugin<'a>>, root: &Field<'a>, draft: &mut Draft<'a>) {
    let (mut seen, mut scorers) = (Vec::new(), Scorers::default());
    let (mut reclaim_heeds_budgets, mut priority_heeds_budgets) = (false, false);
    // In Volcano a later entry takes the place of an earlier one.
    let last_entries: BTreeMap<_, _> = plugins.iter().map(|plugin| plugin.name).zip(0_usize..).collect();
    for (position, mut plugin) in plugins.into_iter().enumerate() {
        if let Some((name, instead)) = REPLACED_PLUGINS.iter().find(|(name, _)| *name == plugin.name) {
            plugin.field.warn(format!("the plugin {name} has no effect: {instead}"));
            continue;
        }
        if !PLUGINS.contains(&plugin.name) {
            plugin.field.warn(no_equivalent("plugin", plugin.name, &PLUGINS));
            continue;
        }
        if last_entries[plugin.name] != position {
            plugin.field.warn("this has no effect: the plugin is listed again below");
            continue;
        }
        seen.push(plugin.name);
        match plugin.name {
            "proportion" | "capacity" if seen.contains(&"proportion") && seen.contains(&"capacity") => {
                plugin
                    .field
                    .warn("this has no effect: of proportion and capacity, the first sets the shares");
                continue;
            }
            "proportion" => draft.declared_shares.set(&plugin.field, DeclaredShares::Weight),
            "capacity" => {
                // A queue's parent always counts.
                plugin.accept_switch("enableHierarchy", true);
                draft.declared_shares.set(&plugin.field, DeclaredShares::Deserved);
            }
            "drf" => {
                // Shares never evict within a queue.
                plugin.accept_switch("enablePreemptable", false);
                if plugin.switch("enableJobOrder") {
                    let mut settings = QueueSettings::default();
                    settings.order = Some(ApplicationOrder::Fair);
                    draft
                        .partitions
                        .implicit()
                        .add_queue(QueuePath::root(), QueueDraft::new(settings, &plugin.field));
                }
            }
            // These have had their effect, on which gangs may be ended.
            "gang" => _ = [RECLAIM.switch, PREEMPT.switch].map(|key| plugin.switch(key)),
            "pdb" => {
                reclaim_heeds_budgets = plugin.switch(RECLAIM.switch);
                priority_heeds_budgets = plugin.switch(PREEMPT.switch);
            }
            "sla" => {
                if let Some((field, waiting_time)) = plugin.duration("sla-waiting-time") {
                    draft.reservations.after.set(&field, waiting_time);
                }
            }
            "nodeorder" => scorers.node_order(&mut plugin),
            "binpack" => scorers.binpack(&mut plugin),
            _ => {}
        }
        plugin.warn_of_the_rest();
    }
    let preemption = &mut draft.partitions.implicit().preemption;
    preemption.reclaim_heeds_budgets.set(root, reclaim_heeds_budgets);
    preemption.priority_heeds_budgets.set(root, priority_heeds_budgets);
    draft.scoring.set(root, scorers.finish(root));
}

fn no_equivalent(kind: &str, name: &str, known: &[&str]) -> String {
    let hint = typo_hint(name, known.iter().copied());
    format!("the {kind} {} has no equivalent here, and no effect{hint}", name.escape_debug())
}
