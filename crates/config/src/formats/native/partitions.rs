//! A partition's keys. Those of `default` may also stand at the top of the file.

use bayplan_objects::QueuePath;
use bayplan_scheduler::{NameList, PlacementRule, QueueSource, UserFilter};

use super::queues;
use crate::field::{Field, Table};
use crate::partitions::{ENDED_GANGS, PartitionDraft, QueueDraft, fixed_queue, may_nest};
use crate::syntax::Value;
use crate::values::namespace;

pub(super) fn read<'a>(table: &mut Table<'a>, partition: &mut PartitionDraft<'a>) {
    match table.take("node-selector") {
        Some(field) if partition.is_default() => field.error(
            "the partition default takes the nodes that no other does; move this to [partitions.NAME], \
             or hide nodes with --node-selector",
        ),
        Some(field) => partition.node_selector = field.items().iter().filter_map(Field::parse).collect(),
        None => {}
    }
    partition
        .default_queue
        .fill(table.take("default-queue"), |field| fixed_queue(field.text()?, field, false));
    partition.placement.fill(table.take("placement"), |field| {
        Some(field.items().iter().filter_map(|field| rule(field, 0)).collect())
    });
    table.table("preemption", |table| {
        let preemption = &mut partition.preemption;
        preemption.reclaim.fill(table.take("reclaim"), Field::flag);
        preemption.priority.fill(table.take("priority"), Field::flag);
        preemption.priority_shields.fill(table.take("priority-shields"), Field::flag);
        preemption.required_node.fill(table.take("required-node"), Field::flag);
        preemption.reclaim_heeds_budgets.fill(table.take("reclaim-heeds-budgets"), Field::flag);
        preemption.priority_heeds_budgets.fill(table.take("priority-heeds-budgets"), Field::flag);
        preemption.foreign_victims.fill(table.take("foreign-victims"), Field::flag);
        preemption.priority_crosses_queues.fill(table.take("priority-crosses-queues"), Field::flag);
        preemption.spared_namespaces.fill(table.take("spared-namespaces"), |field| {
            Some(field.items().iter().filter_map(namespace).map(Into::into).collect())
        });
        preemption
            .reclaim_ends_gangs
            .fill(table.take("reclaim-ends-gangs"), |field| field.one_of(&ENDED_GANGS));
        preemption
            .priority_ends_gangs
            .fill(table.take("priority-ends-gangs"), |field| field.one_of(&ENDED_GANGS));
    });
    for (name, field) in table.entries("queues") {
        match (name.parse::<QueuePath>(), queues::queue(name, &field)) {
            (Ok(path), Some(settings)) => partition.add_queue(path, QueueDraft::new(settings, &field)),
            (Ok(_), None) => {}
            (Err(error), _) => field.error(error),
        }
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Provided,
    User,
    Tag,
    Fixed,
}

const KINDS: [(&str, Kind); 4] =
    [("provided", Kind::Provided), ("user", Kind::User), ("tag", Kind::Tag), ("fixed", Kind::Fixed)];

fn rule(field: &Field<'_>, depth: usize) -> Option<PlacementRule> {
    if !may_nest(field, depth) {
        return None;
    }
    field.table(|table| {
        let (create, filter, parent) =
            (table.flag("create"), table.table("filter", filter), table.take("parent"));
        let source = source(table, parent.is_some());
        let parent = parent.and_then(|field| rule(&field, depth + 1));
        let mut rule = PlacementRule::new(source?);
        (rule.create, rule.filter, rule.parent) = (create, filter, parent.map(Box::new));
        Some(rule)
    })?
}

fn source(table: &mut Table<'_>, has_parent: bool) -> Option<QueueSource> {
    match table.require("rule").and_then(|field| field.one_of(&KINDS)) {
        Some(Kind::Provided) => Some(QueueSource::Provided),
        Some(Kind::User) => Some(QueueSource::User),
        Some(Kind::Tag) => table.require("value")?.string().map(QueueSource::Tag),
        Some(Kind::Fixed) => {
            let value = table.require("value")?;
            fixed_queue(value.text()?, &value, has_parent).map(QueueSource::Fixed)
        }
        None => {
            table.take("value");
            None
        }
    }
}

fn filter(table: &mut Table<'_>) -> UserFilter {
    let mut filter = UserFilter::default();
    filter.denies = table.flag("deny");
    [filter.users, filter.groups] =
        ["users", "groups"].map(|key| table.take(key).as_ref().and_then(name_list).unwrap_or_default());
    filter
}

fn name_list(field: &Field<'_>) -> Option<NameList> {
    match field.value() {
        Value::List(_) => Some(NameList::Exactly(field.strings())),
        Value::Map(_) => field.table(|table| table.require("matching"))??.parse().map(NameList::Matching),
        _ => field.expected(r#"a list of names, or { matching = "PATTERN" }"#),
    }
}
