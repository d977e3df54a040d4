//! What pods, namespaces and Volcano's objects say about queues.

use bayplan_kubernetes::{Converted, Converter, wire};
use bayplan_objects::User;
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
    let mut meta = json!({"annotations": {"yunikorn.apache.org/allow-preemption": "true"}});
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
fn yunikorns_keys_count_only_where_they_are_addressed_to_a_scheduler() {
    let read = |scheduler: &str, annotations: Value| {
        let labels = json!({"queue": "bare", "applicationId": "bare", "spark-app-selector": "spark"});
        let meta = json!({"labels": labels, "annotations": annotations});
        pod(&json!({"metadata": meta, "spec": {"schedulerName": scheduler}}))
    };
    let (queue, id, user) =
        ("yunikorn.apache.org/queue", "yunikorn.apache.org/app-id", "yunikorn.apache.org/user.info");
    let (group, volcanos) = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/queue-name");
    for (pod, expected) in [
        (read("yunikorn", json!({})), [Some("bare"), Some("bare")]),
        (read("bayplan", json!({user: "{}"})), [Some("bare"), Some("bare")]),
        (read("volcano", json!({queue: "q", id: "a"})), [None, None]),
        (read("volcano", json!({queue: "q", volcanos: "v"})), [Some("v"), None]),
        (read("yunikorn", json!({queue: "q", id: "a", group: "g"})), [None, None]),
    ] {
        assert_eq!([pod.queue.as_deref(), pod.application.as_deref()], expected);
        assert_eq!(pod.bare_labels, None);
    }

    let plain = read("bayplan", json!({volcanos: "v"}));
    assert_eq!([plain.queue.as_deref(), plain.application.as_deref()], [Some("v"), Some("spark")]);
    let bare = plain.bare_labels.unwrap();
    assert_eq!([bare.queue.as_deref(), bare.application.as_deref()], [Some("bare"); 2]);
}

#[test]
fn yunikorns_generated_ids_are_not_taken_at_their_word() {
    let id = |namespace: &str, id: &str| {
        let meta = json!({"namespace": namespace, "uid": "u1", "labels": {"applicationId": id}});
        pod(&json!({"metadata": meta, "spec": {"schedulerName": "yunikorn"}})).application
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
    let ada =
        |groups: &[&str]| Some(User::new("ada".into(), groups.iter().map(|&group| group.into()).collect()));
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
    assert_eq!((settings.reclaimable, settings.order), (Some(false), None));
    let mut root = DeclaredQueue::default();
    root.settings.max = settings.max;
    assert_eq!(queue("root", &spec, "Closed").0, root);
}

#[test]
fn a_volcano_queue_has_volcanos_defaults() {
    let (plain, _) = queue("q", &json!({"parent": "root", "capability": {"cpu": 0}}), "");
    assert_eq!((plain.settings.weight, plain.settings.reclaimable), (Some(1), Some(true)));
    assert!(plain.parent.is_none() && plain.settings.max.is_none() && !plain.settings.is_closed);
    for state in ["Closing", "Closed", "Unknown", "Draining"] {
        assert!(queue("q", &json!({}), state).0.settings.is_closed, "{state}");
    }

    let odd = json!({"deserved": {"cpu": "lots"}, "weight": -2, "priority": -1});
    let fields = ["spec.deserved.cpu", "spec.weight", "spec.priority"];
    assert_eq!(queue("q", &odd, "Open"), (plain, fields.map(String::from).into()));
}

#[test]
fn a_volcano_queue_counts_devices_by_class_and_warns_of_their_capacities() {
    let devices = |count: u32| json!({"deviceclass/gpu.a.io": count, "memory.deviceclass/gpu.a.io": "8Gi"});
    let spec =
        json!({"capability": devices(3), "deserved": devices(2), "guarantee": {"resource": devices(1)}});
    let (DeclaredQueue { settings, deserved, warnings, obstacle, .. }, invalid) = queue("q", &spec, "Open");
    let expected = |count: u32| format!("gpu.a.io.deviceclass.resource.k8s.io/devices={count}");
    assert_eq!(settings.max, expected(3).parse().unwrap());
    assert_eq!([deserved, settings.guaranteed], [2, 1].map(|count| expected(count).parse().unwrap()));
    assert_eq!((warnings.len(), obstacle, invalid), (3, None, vec![]));
    assert!(
        warnings[0]
            .starts_with("in the Queue q, memory.deviceclass/gpu.a.io in spec.capability has no effect")
    );
}

#[test]
fn required_node_groups_are_an_obstacle_and_preferred_ones_a_warning() {
    for side in ["nodeGroupAffinity", "nodeGroupAntiAffinity"] {
        let with = |name: &str, strength: &str, groups: Value| {
            let list = format!("{strength}DuringSchedulingIgnoredDuringExecution");
            queue(name, &json!({"capability": {"cpu": 1}, "affinity": {side: {list: groups}}}), "Open").0
        };
        let required = with("q", "required", json!(["g"]));
        assert!(required.obstacle.unwrap().starts_with(&format!("in the Queue q, spec.affinity.{side} ")));
        assert_eq!(required.settings.max, "cpu=1".parse().unwrap());
        assert!(with("root", "required", json!(["g"])).obstacle.is_some());
        assert_eq!(with("q", "required", json!([])).obstacle, None);
        let preferred = with("q", "preferred", json!(["g"]));
        assert_eq!((preferred.obstacle, preferred.warnings.len()), (None, 1));
    }
    for (limits, is_obstacle) in [(r#"{"g": {"cpu": "1"}}"#, true), ("{}", false)] {
        let meta = json!({"name": "q", "annotations": {"volcano.sh/nodegroup-resource-limits": limits}});
        let Event::Queue(_, Some(queue)) = convert::<wire::Queue>(&json!({"metadata": meta})).event else {
            panic!()
        };
        assert_eq!(queue.obstacle.is_some(), is_obstacle);
    }
}

#[test]
fn a_removal_names_the_namespace_or_the_queue() {
    let meta = serde_json::from_value(json!({"name": "x"})).unwrap();
    assert!(
        matches!(Converter::removal::<wire::Namespace>(&meta), Event::Namespace(name, None) if name == "x")
    );
    assert!(matches!(Converter::removal::<wire::Queue>(&meta), Event::Queue(name, None) if name == "x"));
}
