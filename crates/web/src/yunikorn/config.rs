//! The configuration in force, as far as YuniKorn has words for it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use bayplan_locking::detector;
use bayplan_objects::{Acl, QueueOrigin, QueueReport, QueueSettings};
use bayplan_resources::ResourceName;
use bayplan_scheduler::{NameList, PlacementRule, QueueSource, UserFilter};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::queues::properties;
use super::status::node_sorting;
use super::subtrees;
use super::wire::{answers, resource_name};
use crate::View;
use crate::rest::{Answer, Asked, InPath, Problem, Reply};

/// The fields whose keys are the user's.
const FREE_MAPS: [&str; 5] = ["Properties", "Guaranteed", "Max", "MaxResources", "Extra"];

answers! {
    struct Rule {
        name: &'static str;
        parameters: BTreeMap<&'static str, String>,
        filter: Option<Filter>,
        parent_rule: Option<Box<Rule>>,
    }

    struct Filter {
        r#type: &'static str;
        user_list: Vec<String>,
        group_list: Vec<String>,
        user_exp: String,
        group_exp: String,
    }

    struct Validity {
        allowed: bool;
        reason: String,
    }
}

pub(super) async fn current(asked: Asked) -> Answer {
    let wants_json = asked.wants_json();
    asked
        .view(move |view| {
            if wants_json {
                return Reply::json(&document(view));
            }
            let yaml = serde_saphyr::to_string(&as_in_a_file(document(view)));
            let yaml = yaml.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
            Ok(Reply::new("application/x-yaml; charset=UTF-8", yaml))
        })
        .await
}

pub(super) async fn validate(asked: Asked, body: Body) -> Answer {
    let most = asked.rest.limits.body_bytes;
    let too_large = |_| {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body was cut off, or is over {most} bytes"))
    };
    let text = to_bytes(body, most).await.map_err(too_large)?;
    asked
        .plain(move |rest| {
            let validator = rest
                .monitor
                .validator
                .as_ref()
                .ok_or_else(|| Problem::not_found("this scheduler reads no files"))?;
            let decision = (validator.0)(&text);
            Reply::json(&Validity { allowed: decision.is_ok(), reason: decision.err().unwrap_or_default() })
        })
        .await
}

pub(super) async fn placement_rules(asked: Asked, InPath(name): InPath<String>) -> Answer {
    asked.view(move |view| Reply::json(&rules(view, view.partition(&name)?.name().as_str()))).await
}

pub(super) fn rules(view: &View, partition: &str) -> Vec<Rule> {
    let recovery = Rule {
        name: "recovery",
        parameters: [("queue", "root.@recovery@".to_owned())].into(),
        ..Rule::default()
    };
    rules_in_force(view, partition).iter().map(rule).chain([recovery]).collect()
}

/// With none configured, these two say what is done.
fn rules_in_force(view: &View, partition: &str) -> Vec<PlacementRule> {
    let configured = view
        .survey
        .partitions
        .iter()
        .find(|settings| settings.name == partition)
        .map(|settings| settings.placement.clone());
    configured.filter(|rules| !rules.is_empty()).unwrap_or_else(|| {
        let mut by_namespace = PlacementRule::new(QueueSource::Tag("namespace".into()));
        by_namespace.create = true;
        vec![PlacementRule::new(QueueSource::Provided), by_namespace]
    })
}

/// A rule's name, and the name and value of its parameter.
fn source(rule: &PlacementRule) -> (&'static str, Option<(&'static str, String)>) {
    match &rule.source {
        QueueSource::User => ("user", None),
        QueueSource::Tag(tag) => ("tag", Some(("tagName", tag.to_string()))),
        QueueSource::Fixed(queue) => ("fixed", Some(("queue", queue.to_string()))),
        _ => ("provided", None),
    }
}

fn rule(given: &PlacementRule) -> Rule {
    let (name, parameter) = source(given);
    let is_qualified =
        |(_, queue): &(_, String)| ("qualified", (queue == "root" || queue.starts_with("root.")).to_string());
    let qualified = parameter.as_ref().filter(|_| name == "fixed").map(is_qualified);
    Rule {
        name,
        parameters: [("create", given.create.to_string())]
            .into_iter()
            .chain(parameter)
            .chain(qualified)
            .collect(),
        filter: given.filter.as_ref().map(filter),
        parent_rule: given.parent.as_deref().map(|parent| Box::new(rule(parent))),
    }
}

fn filter(given: &UserFilter) -> Filter {
    let [(user_list, user_exp), (group_list, group_exp)] =
        [&given.users, &given.groups].map(|names| match names {
            NameList::Exactly(names) => (names.iter().map(ToString::to_string).collect(), String::new()),
            NameList::Matching(pattern) => (Vec::new(), pattern.as_str().to_owned()),
        });
    Filter { r#type: if given.denies { "deny" } else { "allow" }, user_list, group_list, user_exp, group_exp }
}

/// Under the names of Go's fields.
pub(super) fn document(view: &View) -> Value {
    let partitions = view.survey.partitions.iter().filter_map(|settings| {
        let mut tree = view.cluster.partition(&settings.name)?.queue_tree();
        tree.retain(|queue| queue.origin == QueueOrigin::Configured);
        Some(json!({
            "Name": settings.name,
            "Queues": [configured_queue(&tree)?],
            "PlacementRules": rules_in_force(view, &settings.name).iter().map(configured_rule).collect::<Vec<_>>(),
            "Preemption": {
                "Enabled": settings.preemption.reclaim,
                "QuotaPreemptionEnabled": tree.iter().any(|queue| queue.settings.quota_preemption_delay.is_some()),
            },
            "NodeSortPolicy": {"Type": node_sorting(view)},
        }))
    });
    let (partitions, detection) = (partitions.collect::<Value>(), detector::settings());
    let sum = digest(&SHA256, partitions.to_string().as_bytes());
    json!({
        "Partitions": partitions,
        "Checksum": sum.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().concat(),
        "Extra": {},
        "DeadlockDetectionEnabled": detection.enabled,
        "DeadlockTimeoutSeconds": detection.timeout.unwrap_or_default().as_secs(),
    })
}

fn configured_queue(tree: &[QueueReport]) -> Option<Value> {
    let (top, settings) = tree.first().map(|queue| (queue, &queue.settings))?;
    let limits = settings.limits.iter().map(|limit| {
        json!({
            "Limit": limit.description,
            "Users": limit.users.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "Groups": limit.groups.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "MaxResources": quantities(limit.max.iter()),
            "MaxApplications": limit.max_applications.map_or(0, NonZeroU32::get),
        })
    });
    let mut queue = terms(settings);
    queue["Name"] = top.path.name().into();
    queue["Parent"] = (settings.is_parent || top.path.depth() == 0).into();
    queue["SubmitACL"] = settings
        .submit
        .as_ref()
        .map_or_else(
            || {
                if top.path.depth() == 0 && tree.iter().all(|other| other.settings.submit.is_none()) {
                    "*"
                } else {
                    ""
                }
                .to_owned()
            },
            acl,
        )
        .into();
    queue["ChildTemplate"] = settings.template.as_deref().map_or_else(|| json!({}), terms);
    queue["Queues"] = subtrees(tree).filter_map(configured_queue).collect();
    queue["Limits"] = limits.collect();
    Some(queue)
}

/// What a queue and a template have in common.
fn terms(settings: &QueueSettings) -> Value {
    json!({
        "Resources": {"Guaranteed": quantities(settings.guaranteed.iter()), "Max": quantities(settings.max.iter())},
        "MaxApplications": settings.max_applications.map_or(0, NonZeroU32::get),
        "Properties": properties(settings),
    })
}

fn configured_rule(given: &PlacementRule) -> Value {
    let (name, parameter) = source(given);
    let filter = given.filter.as_ref().map(filter).map(|shown| {
        let names = |list: Vec<_>, pattern: String| if pattern.is_empty() { list } else { vec![pattern] };
        json!({"Type": shown.r#type, "Users": names(shown.user_list, shown.user_exp), "Groups": names(shown.group_list, shown.group_exp)})
    });
    json!({
        "Name": name,
        "Create": given.create,
        "Filter": filter,
        "Parent": given.parent.as_deref().map(configured_rule),
        "Value": parameter.map(|(_, value)| value).unwrap_or_default(),
    })
}

fn acl(given: &Acl) -> String {
    let users: Vec<_> = given.users.iter().map(ToString::to_string).collect();
    let groups: Vec<_> = given.groups.iter().map(ToString::to_string).collect();
    format!("{} {}", users.join(","), groups.join(",")).trim_end().to_owned()
}

fn quantities<'a>(all: impl Iterator<Item = (&'a ResourceName, u128)>) -> BTreeMap<&'a str, String> {
    all.map(|(name, units)| (resource_name(name), name.display(units).to_string())).collect()
}

/// In a file the fields are in lower case, and empty ones are left out.
fn as_in_a_file(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(as_in_a_file).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, field)| {
                let field = if FREE_MAPS.contains(&key.as_str()) { field } else { as_in_a_file(field) };
                (key.to_ascii_lowercase(), field)
            });
            fields
                .filter(|(_, field)| {
                    ![json!(null), json!(0), json!(""), json!([]), json!({})].contains(field)
                })
                .collect()
        }
        other => other,
    }
}
