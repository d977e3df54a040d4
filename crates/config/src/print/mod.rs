//! A configuration as native TOML, laid out as a person would write it.

mod partitions;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_framework::profile::{Disabled, Enabled, PluginChoice, ProfileSpec};
use bayplan_scheduler::{Booking, Brakes, GangSettings, NodeLabel, PartitionSettings, ReservationSettings};
use jiff::fmt::friendly::{Spacing, SpanPrinter};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use toml_writer::{ToTomlKey, ToTomlValue};

use crate::brakes::EVICTION_MODES;
use crate::formats::DECLARED_SHARES;
use crate::preset::PRESETS;
use crate::profiles::POINTS;
use crate::{ClientSettings, Config, ExtenderSettings, LeaderElection, Pem, Scoring};

const WIDTH: usize = 100;

pub(crate) fn native(config: &Config) -> String {
    let mut page = Page::default();
    page.set("preset", config.preset.and_then(|preset| word_for(&preset, &PRESETS)));
    page.set("pack-gpus", config.pack_gpus);
    page.set("parallelism", config.parallelism.map(|threads| threads.get() as u64));
    page.percentage(config.percentage_of_nodes_to_score);
    page.set("initial-backoff", config.initial_backoff.map(duration));
    page.set("max-backoff", config.max_backoff.map(duration));
    page.set("forecast-interval", config.forecast_interval.map(duration));
    page.set(
        "declared-shares",
        config.declared_shares.and_then(|shares| word_for(&shares, &DECLARED_SHARES)),
    );
    page.set("bare-labels", changed(config.bare_labels, &false));

    let (default, others): (Vec<_>, Vec<_>) =
        config.partitions.iter().partition(|partition| partition.name == PartitionSettings::DEFAULT_NAME);
    for partition in default.into_iter().chain(others) {
        page.partition(partition);
    }
    for flavor in &config.flavors {
        page.table(&format!("[flavors.{}]", flavor.name.as_str().to_toml_key()));
        page.node_selector(&flavor.node_selector);
    }
    for booking in &config.bookings {
        page.booking(booking);
    }
    page.optional_table("[fairness]".to_owned());
    page.set("half-life", config.fairness_half_life.map(duration));
    page.reservations(&config.reservations);
    page.gangs(&config.gangs);
    page.brakes(&config.brakes);
    page.optional_table("[chargeback]".to_owned());
    page.set("node-label", config.chargeback_label.as_deref());

    page.client(&config.client);

    let (election, defaults) = (&config.leader_election, LeaderElection::default());
    page.optional_table("[leader-election]".to_owned());
    page.set("enabled", election.enabled);
    page.set("lease-name", election.lease_name.as_ref());
    page.set("lease-namespace", election.lease_namespace.as_ref());
    page.set("lease-duration", changed(election.lease_duration, &defaults.lease_duration).map(duration));
    page.set("renew-deadline", changed(election.renew_deadline, &defaults.renew_deadline).map(duration));
    page.set("retry-period", changed(election.retry_period, &defaults.retry_period).map(duration));

    if let Some(scoring) = &config.scoring {
        page.scoring(scoring);
    }
    for profile in &config.profiles {
        page.profile(profile);
    }
    for extender in &config.extenders {
        page.extender(extender);
    }
    page.text
}

pub(crate) fn duration(duration: Duration) -> String {
    let duration = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    SpanPrinter::new().spacing(Spacing::None).duration_to_string(&duration)
}

/// In UTC, as RFC 3339 and TOML write it.
pub(crate) fn time(time: SystemTime) -> String {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX).to_string()
}

fn changed<T: PartialEq>(value: T, default: &T) -> Option<T> {
    (value != *default).then_some(value)
}

fn word_for<T: PartialEq>(value: &T, words: &[(&'static str, T)]) -> Option<&'static str> {
    words.iter().find(|(_, meaning)| meaning == value).map(|(word, _)| *word)
}

#[derive(Default)]
struct Page {
    text: String,
    /// The header of a table that is written only if it gets a key.
    pending: Option<String>,
}

impl Page {
    fn table(&mut self, header: &str) {
        self.pending = None;
        self.text.extend([if self.text.is_empty() { "" } else { "\n" }, header, "\n"]);
    }

    fn optional_table(&mut self, header: String) {
        self.pending = Some(header);
    }

    fn line(&mut self, key: &str, value: &str) {
        if let Some(header) = self.pending.take() {
            self.table(&header);
        }
        self.text.extend([key, " = ", value, "\n"]);
    }

    fn set(&mut self, key: &str, value: Option<impl ToTomlValue>) {
        if let Some(value) = value {
            self.line(key, &value.to_toml_value());
        }
    }

    fn list(&mut self, key: &str, items: impl Iterator<Item = String>) {
        let items: Vec<_> = items.collect();
        match format!("[{}]", items.join(", ")) {
            _ if items.is_empty() => {}
            short if key.len() + short.len() < WIDTH => self.line(key, &short),
            _ => self.line(key, &format!("[\n    {},\n]", items.join(",\n    "))),
        }
    }

    fn node_selector(&mut self, labels: &[NodeLabel]) {
        self.list("node-selector", labels.iter().map(|label| label.to_string().to_toml_value()));
    }

    fn booking(&mut self, booking: &Booking) {
        self.table(&format!("[bookings.{}]", booking.name.as_str().to_toml_key()));
        self.node_selector(&booking.node_selector);
        self.set("nodes", booking.nodes.map(|nodes| nodes.get() as u64));
        self.line("from", &time(booking.from));
        self.line("until", &time(booking.until));
        self.set("queue", booking.queue.as_ref().map(partitions::shortest));
    }

    fn percentage(&mut self, percentage: Option<u8>) {
        match percentage {
            Some(0) => self.set("percentage-of-nodes-to-score", Some("adaptive")),
            other => self.set("percentage-of-nodes-to-score", other),
        }
    }

    fn reservations(&mut self, settings: &ReservationSettings) {
        let default = ReservationSettings::default();
        self.optional_table("[reservations]".to_owned());
        self.set("enabled", changed(settings.enabled, &default.enabled));
        self.set("after", settings.after.map(duration));
        self.set("backfill", changed(settings.backfill, &default.backfill));
        self.set("lapse-after", changed(settings.lapse_after, &default.lapse_after).map(duration));
        self.set("max-percent", changed(settings.max_percent, &default.max_percent));
        self.set(
            "max-holders",
            changed(settings.max_holders, &default.max_holders).map(|most| most.get() as u64),
        );
    }

    fn gangs(&mut self, settings: &GangSettings) {
        let default = GangSettings::default();
        self.optional_table("[gangs]".to_owned());
        self.set("bind-timeout", changed(settings.bind_timeout, &default.bind_timeout).map(duration));
        self.set("below-minimum-timeout", settings.below_minimum_timeout.map(duration));
        self.set(
            "replacement-grace",
            changed(settings.replacement_grace, &default.replacement_grace).map(duration),
        );
        self.list("topology-levels", settings.topology_levels.iter().map(|key| key.as_str().to_toml_value()));
        self.set(
            "controller-wait",
            changed(settings.controller_wait, &default.controller_wait).map(duration),
        );
        self.set("priority-classes", changed(settings.priority_classes, &default.priority_classes));
        self.set("from-owners", changed(settings.from_owners, &default.from_owners));
    }

    fn brakes(&mut self, brakes: &Brakes) {
        let default = Brakes::default();
        self.optional_table("[brakes]".to_owned());
        let evictions = changed(brakes.evictions, &default.evictions);
        self.set("evictions", evictions.and_then(|mode| word_for(&mode, &EVICTION_MODES)));
        let rate = changed(brakes.evictions_per_minute, &default.evictions_per_minute);
        self.set("evictions-per-minute", rate.map(|rate| rate.map_or(0, NonZeroU32::get)));
        self.set("holds", changed(brakes.holds, &default.holds));
        self.list("paused-queues", brakes.paused_queues.iter().map(|path| path.as_str().to_toml_value()));
    }

    fn client(&mut self, client: &ClientSettings) {
        self.optional_table("[client]".to_owned());
        self.set("kubeconfig", client.kubeconfig.as_ref().map(|path| path.display().to_string()));
        self.set("qps", client.qps);
        self.set("burst", client.burst.map(NonZeroU32::get));
        self.set("request-timeout", client.request_timeout.map(duration));
        self.set("max-binds-in-flight", client.max_binds_in_flight.map(|most| most.get() as u64));
    }

    fn profile(&mut self, profile: &ProfileSpec) {
        let name = profile.name.as_str().to_toml_key();
        self.table(&format!("[profiles.{name}]"));
        self.percentage(profile.percentage_of_nodes_to_score);
        self.plugins("", &profile.multi_point);
        for (point, key, _) in POINTS {
            if let Some(choice) = profile.points.get(&point) {
                self.plugins(&format!("{key}."), choice);
            }
        }
        self.arguments(&format!("profiles.{name}"), &profile.arguments);
    }

    fn scoring(&mut self, scoring: &Scoring) {
        self.table("[scoring]");
        if scoring.plugins.is_empty() {
            self.line("plugins", "[]");
        }
        self.list("plugins", scoring.plugins.iter().map(enabled));
        self.arguments("scoring", &scoring.arguments);
    }

    fn arguments(&mut self, owner: &str, arguments: &BTreeMap<Name, Value>) {
        for (plugin, arguments) in arguments {
            self.table(&format!("[{owner}.arguments.{}]", plugin.as_str().to_toml_key()));
            for (key, value) in fields(arguments) {
                self.argument(&key, value);
            }
        }
    }

    fn plugins(&mut self, prefix: &str, choice: &PluginChoice) {
        let disabled = match &choice.disabled {
            Disabled::Named(names) => names.iter().map(|name| name.as_str().to_toml_value()).collect(),
            Disabled::All => vec!["*".to_toml_value()],
        };
        self.list(&format!("{prefix}disable"), disabled.into_iter());
        self.list(&format!("{prefix}enable"), choice.enabled.iter().map(enabled));
    }

    fn argument(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(_) if fields(value).next().is_some() => {
                fields(value).for_each(|(inner, value)| self.argument(&format!("{key}.{inner}"), value));
            }
            Value::Array(items) if !items.is_empty() => self.list(key, items.iter().map(inline)),
            _ => self.line(key, &inline(value)),
        }
    }

    fn extender(&mut self, extender: &ExtenderSettings) {
        let defaults = ExtenderSettings::new("");
        self.table("[[extenders]]");
        self.set("url", Some(&extender.url));
        self.set("filter", extender.filter.as_ref());
        self.set("prioritize", extender.prioritize.as_ref());
        self.set("preempt", extender.preempt.as_ref());
        self.set("bind", extender.bind.as_ref());
        self.set("weight", changed(extender.weight, &defaults.weight));
        self.set("timeout", changed(extender.timeout, &defaults.timeout).map(duration));
        self.set("node-cache-capable", extender.node_cache_capable.then_some(true));
        self.set("ignorable", extender.ignorable.then_some(true));
        let managed =
            extender.managed_resources.iter().map(|resource| match resource.name.as_str().to_toml_value() {
                name if resource.ignored_by_scheduler => {
                    format!("{{ name = {name}, ignored-by-scheduler = true }}")
                }
                name => name,
            });
        self.list("managed-resources", managed);

        let tls = &extender.tls;
        self.set("tls.insecure", tls.insecure.then_some(true));
        self.set("tls.server-name", tls.server_name.as_ref());
        for (key, pem) in [("tls.ca", &tls.ca), ("tls.cert", &tls.cert), ("tls.key", &tls.key)] {
            match pem {
                Some(Pem::File(path)) => self.set(&format!("{key}-file"), Some(path.display().to_string())),
                Some(Pem::Text(text)) => self.set(key, Some(text)),
                None => {}
            }
        }
    }
}

fn enabled(plugin: &Enabled) -> String {
    match (plugin.name.as_str().to_toml_value(), plugin.weight) {
        (name, 0) => name,
        (name, weight) => format!("{{ name = {name}, weight = {weight} }}"),
    }
}

/// TOML has no null, and to a plugin an absent key means the same.
fn fields(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(key, value)| (key.to_toml_key(), value))
}

fn inline(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.to_toml_value(),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(_) | Value::Null => {
            inline_table(fields(value).map(|(key, value)| (key, inline(value))))
        }
    }
}

/// The keys and values are TOML already.
fn inline_table(fields: impl IntoIterator<Item = (impl Display, String)>) -> String {
    let fields: Vec<_> = fields.into_iter().map(|(key, value)| format!("{key} = {value}")).collect();
    if fields.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", fields.join(", ")) }
}
