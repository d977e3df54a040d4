//! Bayplan's own TOML. Users keep these files: a key is never removed, and never changes its meaning.

mod batch;
mod partitions;
mod queues;

use std::ops::RangeInclusive;
use std::time::Duration;

use bayplan_framework::profile::Point;
use bayplan_scheduler::DeclaredShares;

pub(crate) use self::queues::ORDERS;
use crate::client::ClientDraft;
use crate::draft::Draft;
use crate::field::{Field, Table};
use crate::preset::PRESETS;
use crate::profiles::{POINTS, ProfileDraft};
use crate::syntax::Value;
use crate::values::{extender_url, extender_verb, namespace, node_label_key, object_name};
use crate::{ExtenderSettings, Pem, Tls};

const REQUEST_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_mins(2);
const MOST_BINDS_IN_FLIGHT: usize = 10_000;

pub(crate) const DECLARED_SHARES: [(&str, DeclaredShares); 3] = [
    ("either", DeclaredShares::Either),
    ("weight", DeclaredShares::Weight),
    ("deserved", DeclaredShares::Deserved),
];

pub(super) fn read<'a>(root: &Field<'a>, draft: &mut Draft<'a>) {
    root.table(|top| {
        draft.parallelism.fill(top.take("parallelism"), |field| field.integer(1..=i32::MAX as usize));
        draft.percentage_of_nodes_to_score.fill(top.take("percentage-of-nodes-to-score"), percentage);
        draft.initial_backoff.fill(top.take("initial-backoff"), Field::duration);
        draft.max_backoff.fill(top.take("max-backoff"), Field::duration);
        draft.forecast_interval.fill(top.take("forecast-interval"), Field::delay);
        top.table("client", |table| client(table, &mut draft.client));
        top.table("leader-election", |table| {
            let election = &mut draft.election;
            election.enabled.fill(table.take("enabled"), Field::flag);
            election.lease_name.fill(table.take("lease-name"), object_name);
            election.lease_namespace.fill(table.take("lease-namespace"), namespace);
            election.lease_duration.fill(table.take("lease-duration"), Field::duration);
            election.renew_deadline.fill(table.take("renew-deadline"), Field::duration);
            election.retry_period.fill(table.take("retry-period"), Field::duration);
        });
        for (name, field) in top.entries("profiles") {
            draft.add_profile(profile(name, &field));
        }
        for field in top.items("extenders") {
            if let Some(extender) = field.table(|table| extender(table, draft)).flatten() {
                draft.add_extender(field, extender);
            }
        }
        draft.scoring.fill(top.take("scoring"), scoring);
        draft.declared_shares.fill(top.take("declared-shares"), |field| field.one_of(&DECLARED_SHARES));
        draft.bare_labels.fill(top.take("bare-labels"), Field::flag);
        top.table("fairness", |table| {
            draft.fairness_half_life.fill(table.take("half-life"), Field::duration);
        });
        top.table("reservations", |table| batch::reservations(table, &mut draft.reservations));
        top.table("gangs", |table| batch::gangs(table, &mut draft.gangs));
        top.table("brakes", |table| draft.brakes.read(table));
        top.table("chargeback", |table| {
            draft.chargeback_label.fill(table.take("node-label"), node_label_key);
        });
        for (name, field) in top.entries("flavors") {
            draft.flavors.read(name, &field);
        }
        for (name, field) in top.entries("bookings") {
            draft.bookings.read(name, &field);
        }
        partitions::read(top, draft.partitions.implicit());
        for (name, field) in top.entries("partitions") {
            field.table(|table| partitions::read(table, draft.partitions.declare(name, &field)));
        }
        draft.preset.fill(top.take("preset"), |field| field.one_of(&PRESETS));
        draft.pack_gpus.fill(top.take("pack-gpus"), Field::flag);
    });
}

fn client<'a>(table: &mut Table<'a>, client: &mut ClientDraft<'a>) {
    client.kubeconfig.fill(table.take("kubeconfig"), Field::string);
    client.qps.fill(table.take("qps"), |field| field.integer(0..=u32::MAX));
    client.burst.fill(table.take("burst"), |field| field.integer(1..=u32::MAX));
    client.request_timeout.fill(table.take("request-timeout"), |field| {
        let timeout = field.duration()?;
        if REQUEST_TIMEOUTS.contains(&timeout) {
            Some(timeout)
        } else {
            field.expected("a duration from 1s to 2m")
        }
    });
    client
        .max_binds_in_flight
        .fill(table.take("max-binds-in-flight"), |field| field.integer(1..=MOST_BINDS_IN_FLIGHT));
}

fn percentage(field: &Field<'_>) -> Option<u8> {
    match field.value() {
        Value::Text(text, _) if text == "adaptive" => Some(0),
        Value::Integer(1..=100) => field.integer(1..=100),
        _ => field.expected(r#"a whole number from 1 to 100, or "adaptive""#),
    }
}

fn profile<'a>(name: &str, field: &Field<'a>) -> ProfileDraft<'a> {
    if name.is_empty() {
        field.error("a profile needs a name, which pods give as their schedulerName");
    }
    let mut profile = ProfileDraft::new(field.clone(), name);
    field.table(|table| {
        profile.spec.percentage_of_nodes_to_score =
            table.take("percentage-of-nodes-to-score").as_ref().and_then(percentage);
        plugins(table, None, &mut profile);
        for (point, key, _) in POINTS {
            table.table(key, |table| plugins(table, Some(point), &mut profile));
        }
        arguments(table, &mut profile);
    });
    profile
}

fn scoring<'a>(field: &Field<'a>) -> Option<ProfileDraft<'a>> {
    field.table(|table| {
        let mut scoring = ProfileDraft::scoring(field);
        let plugins = table.require("plugins").map(|field| field.items()).unwrap_or_default();
        enable(plugins, Some(Point::Score), &mut scoring);
        arguments(table, &mut scoring);
        scoring
    })
}

fn arguments<'a>(table: &mut Table<'a>, profile: &mut ProfileDraft<'a>) {
    for (plugin, field) in table.entries("arguments") {
        if let Some(values) = field.opaque() {
            profile.configure(plugin, field.clone(), field, values);
        }
    }
}

fn enable<'a>(entries: Vec<Field<'a>>, point: Option<Point>, profile: &mut ProfileDraft<'a>) {
    for (name, weight) in entries.into_iter().filter_map(|entry| named(entry, |table| table.take("weight"))) {
        profile.enable(point, name, weight);
    }
}

fn plugins<'a>(table: &mut Table<'a>, point: Option<Point>, profile: &mut ProfileDraft<'a>) {
    enable(table.items("enable"), point, profile);
    for name in table.items("disable") {
        profile.disable(point, name);
    }
}

/// An entry that is `"Name"`, or `{ name = "Name" }` with more keys for `rest` to read.
fn named<'a, T: Default>(entry: Field<'a>, rest: impl FnOnce(&mut Table<'a>) -> T) -> Option<(Field<'a>, T)> {
    if !matches!(entry.value(), Value::Map(_)) {
        return Some((entry, T::default()));
    }
    let (name, rest) = entry.table(|table| (table.require("name"), rest(table)))?;
    Some((name?, rest))
}

fn extender<'a>(table: &mut Table<'a>, draft: &mut Draft<'a>) -> Option<ExtenderSettings> {
    let url = table.require("url").as_ref().and_then(extender_url);
    let mut extender = ExtenderSettings::new(url.clone().unwrap_or_default());
    [extender.filter, extender.prioritize, extender.preempt, extender.bind] =
        ["filter", "prioritize", "preempt", "bind"].map(|key| extender_verb(&table.take(key)?));
    extender.weight =
        table.take("weight").and_then(|field| field.integer(1..=u32::MAX)).unwrap_or(extender.weight);
    extender.timeout = table.take("timeout").and_then(|field| field.duration()).unwrap_or(extender.timeout);
    extender.node_cache_capable = table.flag("node-cache-capable");
    extender.ignorable = table.flag("ignorable");
    for entry in table.items("managed-resources") {
        let resource = named(entry, |table| table.flag("ignored-by-scheduler"));
        extender
            .managed_resources
            .extend(resource.and_then(|(name, ignored)| draft.managed_resource(&name, ignored)));
    }
    if let Some(field) = table.take("tls") {
        extender.tls = field.table(tls).unwrap_or_default();
        if extender.url.starts_with("http:") {
            field.warn("this has no effect, since the URL is not https");
        }
    }
    url.map(|_| extender)
}

fn tls(table: &mut Table<'_>) -> Tls {
    let [ca, cert, key] =
        [("ca", "ca-file"), ("cert", "cert-file"), ("key", "key-file")].map(|(text, file)| {
            match (table.take(text), table.take(file)) {
                (Some(inline), in_file) => {
                    in_file.inspect(|field| field.error(format!("{text} is given too; remove one")));
                    inline.string().map(Pem::Text)
                }
                (None, in_file) => in_file?.string().map(Pem::File),
            }
        });
    let server_name = table.take("server-name").and_then(|field| field.string());
    Tls { insecure: table.flag("insecure"), server_name, ca, cert, key }
}
