//! A queue's keys.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use bayplan_objects::{Acl, ApplicationOrder, FlavorSettings, Principal, QueueSettings, UserLimit};
use bayplan_resources::{Amount, Limit, Quantity, ResourceName};

use crate::field::{Field, Table};
use crate::partitions::{excess, least_guarantee, resource_name};
use crate::syntax::Value;
use crate::values::namespace;

pub(crate) const ORDERS: [(&str, ApplicationOrder); 4] = [
    ("fifo", ApplicationOrder::Fifo),
    ("strict-fifo", ApplicationOrder::StrictFifo),
    ("fair", ApplicationOrder::Fair),
    ("response-ratio", ApplicationOrder::ResponseRatio),
];

pub(super) fn queue(name: &str, field: &Field<'_>) -> Option<QueueSettings> {
    field.table(|table| {
        let reserved = resources(table, "reserved").bounds();
        let mut queue = leaf(table, field, reserved);
        queue.is_parent = table.flag("parent");
        queue.template = table.take("template").as_ref().and_then(template).map(Box::new);
        for (key, field) in table.take_lookalikes() {
            let path = format!("{name}.{key}");
            field.error(format!(
                "unknown key; if it is a queue, put its whole path in quotes: queues.{path:?}"
            ));
        }
        queue
    })
}

fn template(field: &Field<'_>) -> Option<QueueSettings> {
    field.table(|table| {
        let template = leaf(table, field, Amount::new());
        for (_, field) in table.take_if(|key, _| key == "reserved") {
            field.error(
                "a queue that is made on demand does not exist while it is idle, so it can keep no room; use \
                 guaranteed, or configure the queue by name",
            );
        }
        let nested = table.take_if(|key, _| ["parent", "template", "queues"].contains(&key));
        for (_, field) in nested.into_iter().chain(table.take_lookalikes()) {
            field.error("a template describes one leaf, which has nothing below it; remove this");
        }
        template
    })
}

/// The keys that a queue and a template share.
fn leaf(table: &mut Table<'_>, field: &Field<'_>, reserved: Amount) -> QueueSettings {
    let mut queue = QueueSettings::default();
    let guaranteed = resources(table, "guaranteed");
    (queue.guaranteed, queue.reserved) = (guaranteed.bounds(), reserved);
    queue.max = resources(table, "max");
    let flavors = table.entries("flavors").into_iter();
    queue.flavors =
        flavors.filter_map(|(name, field)| Some((name.to_owned(), field.table(flavor)?))).collect();
    warn_if_raised(&queue, &guaranteed, field);
    queue.weight = table.take("weight").and_then(|field| field.integer(0..=u32::MAX));
    queue.max_applications = max_applications(table);
    queue.limits = limits(&table.items("limits"));

    let offset = table.take("priority-offset").and_then(|field| field.integer(i32::MIN..=i32::MAX));
    queue.priority_offset = offset.unwrap_or_default();
    queue.priority_fence = table.flag("priority-fence");
    queue.order = table.take("order").and_then(|field| field.one_of(&ORDERS));
    queue.priority_first = table.take("priority-first").and_then(|field| field.flag());
    queue.max_runtime = table.take("max-runtime").and_then(|field| field.duration());

    queue.submit = table.table("submit", |table| {
        let mut acl = Acl::default();
        (acl.users, acl.groups) = (table.strings("users"), table.strings("groups"));
        acl
    });
    queue.namespaces =
        table.take("namespaces").map(|field| field.items().iter().filter_map(namespace).collect());
    queue.is_closed = table.flag("closed");

    queue.reclaimable = table.take("reclaimable").and_then(|field| field.flag());
    queue.preemptable = table.take("preemptable").and_then(|field| field.flag());
    queue.movable = table.take("movable").and_then(|field| field.flag());
    queue.preemption_fence = table.flag("preemption-fence");
    [queue.preemption_delay, queue.min_runtime, queue.quota_preemption_delay] =
        ["preemption-delay", "min-runtime", "quota-preemption-delay"].map(|key| table.take(key)?.delay());

    let properties = table.entries("properties").into_iter();
    queue.properties =
        properties.filter_map(|(key, field)| Some((key.to_owned(), free_text(&field)?))).collect();
    queue
}

fn flavor(table: &mut Table<'_>) -> FlavorSettings {
    let mut flavor = FlavorSettings::default();
    flavor.guaranteed = resources(table, "guaranteed").bounds();
    flavor.max = resources(table, "max");
    flavor
}

/// `written` is the queue's guarantee with its zeros.
fn warn_if_raised(queue: &QueueSettings, written: &Limit, field: &Field<'_>) {
    let least = Limit::only(&least_guarantee(queue));
    let (Some(name), Some(excess)) = (least.first_above(written), excess(&least, written)) else { return };
    let cause = if least.get(name) == Some(queue.reserved.get(name)) {
        "what is reserved is more"
    } else {
        "the guarantees in its flavors add up to more"
    };
    let message = format!("{cause} ({excess}), so this is raised; write that much, or leave it out");
    field.follow("guaranteed").0.warn(message);
}

/// Text that may be empty.
fn free_text(field: &Field<'_>) -> Option<String> {
    if let Value::Text(text, _) = field.value() {
        Some(text.clone())
    } else {
        field.expected("text in quotes")
    }
}

fn max_applications(table: &mut Table<'_>) -> Option<NonZeroU32> {
    NonZeroU32::new(table.take("max-applications")?.integer(1..=u32::MAX)?)
}

fn limits(fields: &[Field<'_>]) -> Vec<UserLimit> {
    let mut named = BTreeSet::new();
    let read = |field: &Field<'_>| {
        let limit = field.table(|table| {
            if !table.has("max") && !table.has("max-applications") {
                field.error("this limits nothing; give max or max-applications");
            }
            let mut limit = UserLimit::default();
            limit.description = table.take("description").as_ref().and_then(free_text).unwrap_or_default();
            (limit.users, limit.groups) = (table.strings("users"), table.strings("groups"));
            (limit.max, limit.max_applications) = (resources(table, "max"), max_applications(table));
            limit
        })?;
        if limit.users.is_empty() && limit.groups.is_empty() {
            field.error("this applies to nobody; give users or groups");
        }
        let users = limit.users.iter().cloned().map(Principal::User);
        for principal in users.chain(limit.groups.iter().cloned().map(Principal::Group)) {
            if let Some(principal) = named.replace(principal) {
                field.error(format!("{principal} already has a limit in this queue; merge the two"));
            }
        }
        Some(limit)
    };
    fields.iter().filter_map(read).collect()
}

fn resources(table: &mut Table<'_>, key: &'static str) -> Limit {
    let Some(entries) = table.take(key).and_then(|field| field.entries()) else { return Limit::NONE };
    let read = |(key, field)| {
        let name = resource_name(key, &field);
        units(&name, &field).map(|units| (name, units))
    };
    entries.into_iter().filter_map(read).collect()
}

fn units(resource: &ResourceName, field: &Field<'_>) -> Option<u128> {
    let text = match field.value() {
        Value::Text(text, _) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => return field.expected(r#"a quantity, such as 2, "500m" or "1.5Gi""#),
    };
    let quantity = text.parse::<Quantity>().map_err(|error| field.error(error)).ok()?;
    let units = quantity.units(resource).map_err(|error| field.error(error)).ok()?;
    // Nobody minds the fraction of a byte in "1.1Gi".
    if units < 1000 && Quantity::from_units(resource, units) != quantity {
        field.warn(format!("{text} is rounded up to {}", resource.display(units)));
    }
    Some(units)
}
