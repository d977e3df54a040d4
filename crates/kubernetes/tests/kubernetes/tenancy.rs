//! What pods, namespaces and Volcano's objects say about queues.

use bayplan_kubernetes::{Converted, Converter, wire};
use bayplan_objects::{ApplicationOrder, User};
use bayplan_scheduler::{Charge, DeclaredQueue, Event, Submission, Tenant};
use serde_json::{Value, json};

use crate::convert::{convert, pod};

fn marked(labels: &Value, annotations: &Value) -> Submission {
    pod(&json!({"metadata": {"namespace": "ns", "uid": "u1", "labels": labels, "annotations": annotations}}))
}

fn invalid(converted: &Converted) -> Vec<String> {
    converted.invalid.iter().map(|invalid| invalid.field.clone()).collect()
}

/// Sets all of `sources` to their own index, then empties one after another.
fn assert_precedence(sources: &[(&str, &str)], read: fn(Submission) -> Option<String>) {
    let mut meta = json!({});
    for (index, (map, key)) in sources.iter().enumerate() {
        meta[map][key] = index.to_string().into();
    }
    for (index, (map, key)) in sources.iter().enumerate() {
        assert_eq!(read(pod(&json!({"metadata": meta}))), Some(index.to_string()), "{key}");
        meta[map][key] = "".into();
    }
    assert_eq!(read(pod(&json!({"metadata": meta}))), None);
}

#[test]
fn the_first_source_of_a_queue_or_an_application_counts() {
    let queue = [
        ("labels", "bayplan.io/queue"),
        ("labels", "yunikorn.apache.org/queue"),
        ("annotations", "yunikorn.apache.org/queue"),
        ("labels", "queue"),
        ("annotations", "scheduling.volcano.sh/queue-name"),
    ];
    assert_precedence(&queue, |pod| Some(pod.queue?.to_string()));
    let application = [
        ("labels", "bayplan.io/application"),
        ("labels", "yunikorn.apache.org/app-id"),
        ("annotations", "yunikorn.apache.org/app-id"),
        ("labels", "applicationId"),
        ("labels", "spark-app-selector"),
    ];
    assert_precedence(&application, |pod| Some(pod.application?.to_string()));
}

#[test]
fn yunikorns_generated_ids_are_not_taken_at_their_word() {
    let id = |namespace: &str, id: &str| {
        let meta = json!({"namespace": namespace, "uid": "u1", "labels": {"applicationId": id}});
        pod(&json!({"metadata": meta})).application
    };
    assert_eq!(id("ns", "etl-uniqueautogen"), Some("etl-u1".into()));
    assert_eq!(id("ns", "yunikorn-ns-autogen"), None);
    assert_eq!(id("ns", "yunikorn-other-autogen"), Some("yunikorn-other-autogen".into()));
    let long = "n".repeat(50);
    assert_eq!(id(&long, &format!("yunikorn-{long}-aut")), None);
}

#[test]
fn a_user_that_cannot_be_read_is_none() {
    let user = |info: &str| {
        let pod = marked(&json!({}), &json!({"yunikorn.apache.org/user.info": info}));
        assert_eq!(pod.obstacle, None);
        pod.user.as_deref().cloned()
    };
    let ada = |groups: &[&str]| Some(User::new("ada".into(), groups.iter().map(|&own| own.into()).collect()));
    assert_eq!(user(r#"{"user": "ada", "groups": ["staff", "ml"]}"#), ada(&["staff", "ml"]));
    assert_eq!(user(r#"{"user": "ada", "groups": null}"#), ada(&["ada"]));
    for malformed in ["ada", "{}", r#"{"user": ""}"#, r#"{"user": "ada", "groups": "staff"}"#] {
        assert_eq!(user(malformed), None, "{malformed}");
    }
}

#[test]
fn a_recorded_charge_is_read_back() {
    let charge = |queue: &str, partition: &str| {
        marked(&json!({}), &json!({Charge::QUEUE_KEY: queue, Charge::PARTITION_KEY: partition})).charge
    };
    assert_eq!(charge("root.a.b", ""), Some(Charge::new("default".into(), "a.b".parse().unwrap())));
    assert_eq!(charge("root.a", "edge"), Some(Charge::new("edge".into(), "a".parse().unwrap())));
    assert_eq!((charge("root..a", "edge"), charge("", "edge")), (None, None));
}

/// The annotations are given without YuniKorn's prefix.
fn tenant(annotations: &[(&str, &str)]) -> (Tenant, Vec<String>) {
    let mut meta = json!({"name": "ns", "labels": {"bayplan.io/queue": "q", "bayplan.io/partition": "p"}});
    for (key, value) in annotations {
        meta["annotations"][format!("yunikorn.apache.org/{key}")] = (*value).into();
    }
    let converted = convert::<wire::Namespace>(&json!({"metadata": meta}));
    let Event::Namespace(_, Some(tenant)) = &converted.event else { panic!("{converted:?}") };
    (Tenant::clone(tenant), invalid(&converted))
}

#[test]
fn a_namespace_gives_defaults_limits_and_tags() {
    let (tenant, invalid) = tenant(&[
        ("namespace.quota", r#"{"cpu": "1.5", "nvidia.com/gpu": "0"}"#),
        ("namespace.max.memory", "1Gi"),
        ("namespace.guaranteed", r#"{"memory": "4Gi"}"#),
        ("namespace.maxApps", "3"),
        ("parentqueue", "root.teams"),
    ]);
    assert_eq!(invalid, [""; 0]);
    assert_eq!((tenant.queue, tenant.partition), (Some("q".into()), Some("p".into())));
    assert_eq!(tenant.labels.iter().count(), 2);
    assert_eq!(tenant.max, "cpu=1500m, nvidia.com/gpu=0".parse().ok());
    assert_eq!(tenant.guaranteed, "memory=4Gi".parse().ok());
    assert_eq!(tenant.max_applications.unwrap().get(), 3);
    assert_eq!(tenant.tags.get("namespace.parentqueue").unwrap(), &"root.teams");
    assert_eq!(tenant.tags.iter().count(), 4);
}

#[test]
fn the_older_quota_annotations_count_where_the_newer_is_missing() {
    let (tenant, invalid) = tenant(&[("namespace.max.cpu", "2"), ("namespace.max.memory", "much")]);
    assert_eq!(tenant.max, "cpu=2".parse().ok());
    assert_eq!(invalid, ["metadata.annotations.yunikorn.apache.org/namespace.max.memory"]);
}

#[test]
fn an_annotation_that_cannot_be_read_is_reported_and_ignored() {
    for (key, value) in [
        ("namespace.quota", "cpu=1"),
        ("namespace.quota", r#"{"cpu": "1", "memory": "much"}"#),
        ("namespace.guaranteed", r#"{"cpu": "-1"}"#),
        ("namespace.maxApps", "-1"),
    ] {
        let field = format!("metadata.annotations.yunikorn.apache.org/{key}");
        assert_eq!(tenant(&[(key, value)]), (tenant(&[]).0, vec![field]), "{value}");
    }
    assert_eq!(tenant(&[("namespace.maxApps", "0"), ("namespace.quota", "{}")]), tenant(&[]));
}

fn queue(name: &str, spec: &Value, state: &str) -> (DeclaredQueue, Vec<String>) {
    let object = json!({"metadata": {"name": name}, "spec": spec, "status": {"state": state}});
    let converted = convert::<wire::Queue>(&object);
    let Event::Queue(_, Some(queue)) = &converted.event else { panic!("{converted:?}") };
    (DeclaredQueue::clone(queue), invalid(&converted))
}

#[test]
fn a_volcano_queue_keeps_its_meaning() {
    let spec = json!({
        "parent": "team", "weight": 3, "priority": 7, "reclaimable": false, "dequeueStrategy": "fifo",
        "capability": {"cpu": 0, "memory": "8Gi", "nvidia.com/gpu": 0},
        "deserved": {"cpu": 4}, "guarantee": {"resource": {"cpu": "500m"}},
    });
    let (DeclaredQueue { parent, settings, deserved, .. }, invalid) = queue("q", &spec, "Open");
    assert_eq!((parent, deserved, invalid), (Some("team".into()), "cpu=4".parse().unwrap(), vec![]));
    assert_eq!((settings.weight, settings.priority_offset, settings.priority_fence), (Some(3), 7, true));
    assert_eq!(settings.max, "memory=8Gi, nvidia.com/gpu=0".parse().unwrap());
    assert_eq!(settings.guaranteed, "cpu=500m".parse().unwrap());
    assert_eq!((settings.reclaimable, settings.order), (Some(false), Some(ApplicationOrder::StrictFifo)));
    assert_eq!(queue("root", &spec, "Closed").0, DeclaredQueue::default());
}

#[test]
fn a_volcano_queue_has_volcanos_defaults() {
    let (plain, _) = queue("q", &json!({"parent": "root", "capability": {"cpu": 0}}), "");
    assert_eq!((plain.settings.weight, plain.settings.reclaimable), (Some(1), Some(true)));
    assert!(plain.parent.is_none() && plain.settings.max.is_none() && !plain.settings.is_closed);
    for state in ["Closing", "Closed", "Unknown", "Draining"] {
        assert!(queue("q", &json!({}), state).0.settings.is_closed, "{state}");
    }

    let odd = json!({"deserved": {"cpu": "lots"}, "weight": -2, "priority": -1, "dequeueStrategy": "lifo"});
    let fields = ["spec.deserved.cpu", "spec.weight", "spec.priority", "spec.dequeueStrategy"];
    assert_eq!(queue("q", &odd, "Open"), (plain, fields.map(String::from).into()));
}

#[test]
fn a_removal_names_the_namespace_or_the_queue() {
    let meta = serde_json::from_value(json!({"name": "x"})).unwrap();
    assert!(
        matches!(Converter::removal::<wire::Namespace>(&meta), Event::Namespace(name, None) if name == "x")
    );
    assert!(matches!(Converter::removal::<wire::Queue>(&meta), Event::Queue(name, None) if name == "x"));
}
