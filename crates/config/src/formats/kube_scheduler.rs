//! kube-scheduler's `KubeSchedulerConfiguration`.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bayplan_framework::profile::Point;

use crate::client::ClientDraft;
use crate::diagnostic::Tolerance;
use crate::draft::{DEFAULT_SCHEDULER, Draft};
use crate::field::{Field, LONGEST, Table};
use crate::profiles::{POINTS, ProfileDraft};
use crate::syntax::Value;
use crate::values::{extender_url, extender_verb, namespace, object_name};
use crate::{ExtenderSettings, Pem, Tls};

pub(super) const KIND: &str = "KubeSchedulerConfiguration";
pub(super) const GROUP: &str = "kubescheduler.config.k8s.io/";
const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
/// The extension points at which kube-scheduler places a group of pods, from 1.36 on.
const GROUP_POINTS: [&str; 3] = ["placementGenerate", "placementScore", "podGroupPostFilter"];
/// Where a plugin runs in kube-scheduler and not here, because the loop does that part of its work.
const UNNEEDED: [(Point, &str); 2] =
    [(Point::PreEnqueue, "DefaultPreemption"), (Point::PostFilter, "DynamicResources")];

pub(super) fn read<'a>(root: &Field<'a>, draft: &mut Draft<'a>) {
    draft.gangs.is_imported = true;
    draft.kube_scheduler.get_or_insert_with(|| root.clone());
    draft.is_imported = true;
    draft.reservations.defaults.enabled = false;
    root.table(|top| {
        must_be(top.require("apiVersion"), API_VERSION);
        must_be(top.require("kind"), KIND);
        draft.parallelism.fill(top.take("parallelism"), |field| field.integer(1..=i32::MAX as usize));
        let percentage = number(top, "percentageOfNodesToScore");
        draft.percentage_of_nodes_to_score.fill(percentage, |field| field.integer(0..=100));
        let seconds = |field: &Field<'_>| field.integer(1..=LONGEST.as_secs()).map(Duration::from_secs);
        draft.initial_backoff.fill(top.take("podInitialBackoffSeconds"), seconds);
        draft.max_backoff.fill(top.take("podMaxBackoffSeconds"), seconds);
        for key in ["enableProfiling", "enableContentionProfiling"] {
            no_effect(top.take(key), Field::flag, "there is no profiling endpoint");
        }
        no_effect(top.take("delayCacheUntilActive"), Field::flag, "a standby always keeps its cache filled");
        top.table("clientConnection", |table| client_connection(table, &mut draft.client));
        top.table("leaderElection", |table| leader_election(table, draft));

        let profiles = top.items("profiles");
        for field in &profiles {
            if let Some(profile) = field.table(|table| profile(table, field, profiles.len() == 1)) {
                draft.add_profile(profile);
            }
        }
        for field in top.items("extenders") {
            if let Some(extender) = field.table(|table| extender(table, draft)).flatten() {
                draft.add_extender(field, extender);
            }
        }
    });
}

fn must_be(field: Option<Field<'_>>, wanted: &str) {
    if let Some(field) =
        field.filter(|field| !matches!(field.value(), Value::Text(text, _) if text == wanted))
    {
        field.expected::<()>(wanted);
    }
}

fn no_effect<'a, T>(field: Option<Field<'a>>, check: impl FnOnce(&Field<'a>) -> Option<T>, reason: &str) {
    if let Some(field) = field
        && check(&field).is_some()
    {
        field.warn(format!("this has no effect: {reason}"));
    }
}

/// Go cannot tell an empty text from an absent one.
fn text<'a>(table: &mut Table<'a>, key: &'static str) -> Option<Field<'a>> {
    table.take(key).filter(|field| !matches!(field.value(), Value::Text(text, _) if text.is_empty()))
}

/// Go cannot tell a duration of zero from an absent one.
fn duration<'a>(table: &mut Table<'a>, key: &'static str) -> Option<Field<'a>> {
    table.take(key).filter(|field| field.as_duration() != Some(Duration::ZERO))
}

/// Go cannot tell a zero from an absent number.
fn number<'a>(table: &mut Table<'a>, key: &'static str) -> Option<Field<'a>> {
    table.take(key).filter(|field| !matches!(field.value(), Value::Integer(0)))
}

fn client_connection<'a>(table: &mut Table<'a>, client: &mut ClientDraft<'a>) {
    client.kubeconfig.fill(text(table, "kubeconfig"), Field::string);
    for key in ["acceptContentTypes", "contentType"] {
        no_effect(text(table, key), Field::text, "the API server is spoken to in JSON");
    }
    client.qps.fill(number(table, "qps"), qps);
    client.burst.fill(number(table, "burst"), |field| field.integer(0..=i32::MAX.cast_unsigned()));
}

/// A negative rate is no limit, and a fraction is rounded up.
fn qps(field: &Field<'_>) -> Option<u32> {
    /// What a file has if all its defaults were written out.
    const UPSTREAM_DEFAULT: u32 = 50;
    let qps = match field.value() {
        Value::Integer(rate) => u32::try_from(*rate.max(&0)).unwrap_or(u32::MAX),
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
        Value::Float(rate) => rate.ceil() as u32,
        _ => return field.expected("a number"),
    };
    if qps == UPSTREAM_DEFAULT {
        field.warn(format!(
            "kube-scheduler's default lets at most {qps} pods start a second; remove it to go faster"
        ));
    }
    Some(qps)
}

fn leader_election<'a>(table: &mut Table<'a>, draft: &mut Draft<'a>) {
    let election = &mut draft.election;
    let enabled = table.take("leaderElect");
    let is_off = enabled.as_ref().is_some_and(|field| matches!(field.value(), Value::Bool(false)));
    election.enabled.fill(enabled, Field::flag);
    must_be(text(table, "resourceLock").filter(|_| !is_off), "leases");
    election.lease_name.fill(text(table, "resourceName"), object_name);
    election.lease_namespace.fill(text(table, "resourceNamespace"), namespace);
    election.lease_duration.fill(duration(table, "leaseDuration"), Field::duration);
    election.renew_deadline.fill(duration(table, "renewDeadline"), Field::duration);
    election.retry_period.fill(duration(table, "retryPeriod"), Field::duration);
}

fn profile<'a>(table: &mut Table<'a>, whole: &Field<'a>, is_alone: bool) -> ProfileDraft<'a> {
    let field = if is_alone { table.take("schedulerName") } else { table.require("schedulerName") };
    let name = match field.as_ref().and_then(Field::text) {
        Some(name) => name,
        None if is_alone => DEFAULT_SCHEDULER,
        // An error is logged already. This name keeps it from clashing with another profile as well.
        None => &whole.place().key,
    };
    let mut profile = ProfileDraft::new(field.unwrap_or_else(|| whole.clone()), name);
    profile.stray_arguments = Tolerance::Warn;
    // Zero overrides the global percentage with the default, and the default here is all nodes.
    let percentage = table.take("percentageOfNodesToScore").and_then(|field| field.integer(0..=100));
    profile.spec.percentage_of_nodes_to_score =
        percentage.map(|percent| if percent == 0 { 100 } else { percent });
    table.table("plugins", |table| {
        table.table("multiPoint", |table| plugins(table, None, &mut profile));
        for (point, _, key) in POINTS {
            table.table(key, |table| plugins(table, Some(point), &mut profile));
        }
        GROUP_POINTS.iter().filter_map(|key| table.take(key)).for_each(|field| group_point(&field));
    });
    for entry in table.items("pluginConfig") {
        if let Some((Some(name), arguments)) =
            entry.table(|table| (table.require("name"), table.take("args")))
        {
            plugin_config(name, arguments, &mut profile);
        }
    }
    profile
}

fn plugins<'a>(table: &mut Table<'a>, point: Option<Point>, profile: &mut ProfileDraft<'a>) {
    for (name, weight) in plugin_list(table, "enabled") {
        match (point, name.value()) {
            (Some(point), Value::Text(plugin, _)) if UNNEEDED.contains(&(point, plugin)) => {
                name.warn(format!("this has no effect: the work of {plugin} at this point is built in"));
            }
            _ => profile.enable(point, name, weight),
        }
    }
    for (name, _) in plugin_list(table, "disabled") {
        profile.disable(point, name);
    }
}

/// Each plugin's name and weight.
fn plugin_list<'a>(table: &mut Table<'a>, key: &'static str) -> Vec<(Field<'a>, Option<Field<'a>>)> {
    let entries = table.items(key).into_iter();
    let entries = entries.filter_map(|entry| entry.table(|keys| (keys.require("name"), keys.take("weight"))));
    entries.filter_map(|(name, weight)| Some((name?, weight))).collect()
}

fn group_point(field: &Field<'_>) {
    let listed =
        field.table(|table| plugin_list(table, "enabled").len() + plugin_list(table, "disabled").len());
    if listed.is_some_and(|count| count > 0) {
        field.warn("this has no effect: a gang is placed, and preempts, by the plugins for single pods");
    }
}

fn plugin_config<'a>(name: Field<'a>, arguments: Option<Field<'a>>, profile: &mut ProfileDraft<'a>) {
    let Some(plugin) = name.text() else { return };
    let mut values = arguments.as_ref().and_then(Field::opaque).unwrap_or_default();
    let arguments = arguments.unwrap_or_else(|| name.clone());
    for (key, wanted) in [("apiVersion", API_VERSION), ("kind", &format!("{plugin}Args"))] {
        if values.remove(key).is_some() {
            must_be(Some(arguments.follow(key).0), wanted);
        }
    }
    profile.configure(plugin, name, arguments, values);
}

fn extender<'a>(table: &mut Table<'a>, draft: &mut Draft<'a>) -> Option<ExtenderSettings> {
    let url = table.require("urlPrefix").as_ref().and_then(extender_url);
    let mut extender = ExtenderSettings::new(url.clone().unwrap_or_default());
    [extender.filter, extender.prioritize, extender.preempt, extender.bind] =
        ["filterVerb", "prioritizeVerb", "preemptVerb", "bindVerb"]
            .map(|key| extender_verb(&text(table, key)?));
    if extender.prioritize.is_some() {
        extender.weight = table.require("weight").and_then(|field| field.integer(1..=u32::MAX)).unwrap_or(1);
    } else {
        table.take("weight").and_then(|field| field.integer(i64::MIN..=i64::MAX));
    }
    extender.timeout =
        duration(table, "httpTimeout").and_then(|field| field.duration()).unwrap_or(extender.timeout);
    extender.node_cache_capable = table.flag("nodeCacheCapable");
    extender.ignorable = table.flag("ignorable");
    for entry in table.items("managedResources") {
        if let Some((Some(name), ignored)) =
            entry.table(|resource| (resource.require("name"), resource.flag("ignoredByScheduler")))
        {
            extender.managed_resources.extend(draft.managed_resource(&name, ignored));
        }
    }
    extender.tls = table.table("tlsConfig", tls).unwrap_or_default();
    let https = table.take("enableHTTPS").filter(|field| field.flag() == Some(true));
    if let Some(field) = https.filter(|_| extender.tls.ca.is_none() && !extender.tls.insecure) {
        field.warn(
            "with no CA the server's certificate goes unchecked, as in kube-scheduler; set tlsConfig.caFile",
        );
        extender.tls.insecure = true;
    }
    url.map(|_| extender)
}

fn tls(table: &mut Table<'_>) -> Tls {
    let keys = [("caData", "caFile"), ("certData", "certFile"), ("keyData", "keyFile")];
    let [ca, cert, key] = keys.map(|(data, file)| match (text(table, data), text(table, file)) {
        (Some(inline), in_file) => {
            no_effect(in_file, Field::text, &format!("{data} is used in its place"));
            let decoded = BASE64_STANDARD.decode(inline.text()?.replace(['\r', '\n'], "")).ok();
            let pem = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|pem| !pem.is_empty());
            if pem.is_none() {
                inline.error("expected PEM text in base64");
            }
            Some(Pem::Text(pem.unwrap_or_default()))
        }
        (None, in_file) => in_file?.string().map(Pem::File),
    });
    let server_name = text(table, "serverName").and_then(|field| field.string());
    Tls { insecure: table.flag("insecure"), server_name, ca, cert, key }
}
