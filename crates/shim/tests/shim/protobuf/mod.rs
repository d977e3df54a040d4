//! Pods and nodes read the same from protobuf as from JSON.

pub(crate) mod encode;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::Converter;
use bayplan_kubernetes::wire::protobuf::{self, Event, Failure, MEDIA_TYPE, Page};
use bayplan_kubernetes::wire::{Node, Pod, Resource};
use serde_json::{Value, json};
use xtask::{Client, ControlPlane};

use self::encode::{envelope, field, message};

const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: &str = "/api/v1/nodes";

/// The fields that are newer than the tests' API server, which a test of their own covers.
const NEWER: [&str; 8] = [
    "NodeStatus.declared_features",
    "PodSpec.scheduling_group",
    "PodSpec.workload_ref",
    "PodStatus.allocated_resources",
    "PodStatus.node_allocatable_resource_claim_statuses",
    "PodStatus.resources",
    "SchedulingGroup.pod_group_name",
    "VolumeMount.bind_mount_options",
];
/// A claim's template has no status.
const NEVER_SENT: [&str; 2] = ["PersistentVolumeClaim.status", "StorageStatus.phase"];

fn decode<T: Resource>(message: &[u8]) -> T {
    T::FROM_PROTOBUF.unwrap()(message).unwrap()
}

fn get(api: &Client, path: &str) -> Vec<u8> {
    let mut body = Vec::new();
    api.in_encoding(MEDIA_TYPE, path, None).unwrap().read_to_end(&mut body).unwrap();
    body
}

/// The frames of a watch, without their lengths.
fn watch(api: &Client, path: &str, query: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let mut stream = api.in_encoding(MEDIA_TYPE, &format!("{path}?watch=1&{query}"), None).unwrap();
    std::iter::from_fn(move || {
        let mut length = [0; 4];
        stream.read_exact(&mut length).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut frame).ok().map(|()| frame)
    })
}

fn cluster() -> Option<ControlPlane> {
    let gates = "--feature-gates=ContainerRestartRules=true,DRAExtendedResource=true".to_owned();
    let plane = ControlPlane::start_with_or_skip(&[gates])?;
    let api = plane.client();
    for object in serde_saphyr::from_str::<Vec<Value>>(include_str!("objects.yaml")).unwrap() {
        api.create(&object).unwrap();
        if let Some(status) = object.get("status") {
            api.patch(&(api.path_of(&object).unwrap() + "/status"), &json!({"status": status})).unwrap();
        }
    }
    api.delete(&format!("{PODS}/full")).unwrap();
    // Only a client that writes protobuf can store text that is not UTF-8.
    let annotation = message(12, [field(1, "note"), field(2, b"a\xf0\x9f\x9ab\xff")]);
    let node = envelope("Node", [message(1, [field(1, "not-utf-8"), annotation])]);
    api.in_encoding(MEDIA_TYPE, NODES, Some((MEDIA_TYPE, &node))).unwrap();
    Some(plane)
}

/// Lists in pages of two, and compares that and a watch with the list in JSON.
fn read_alike<T: Resource + PartialEq>(api: &Client, path: &str) -> Vec<T> {
    let from_json: Vec<T> = serde_json::from_value(api.list(path).unwrap().into()).unwrap();
    let (mut listed, mut token) = (Vec::new(), String::new());
    while listed.is_empty() || !token.is_empty() {
        let body = get(api, &format!("{path}?limit=2&continue={token}"));
        let page = Page::decode(&body).unwrap();
        assert!(page.version.parse::<u64>().is_ok() && page.items.len() <= 2, "{page:?}");
        listed.extend(page.items.iter().map(|item| decode::<T>(item)));
        token = page.continue_token.into();
    }
    let object = |frame: Vec<u8>| match Event::decode(&frame).unwrap() {
        Event::Added(message) | Event::Modified(message) => decode::<T>(message),
        other => panic!("{other:?}"),
    };
    // The watch begins with what the server's cache has, which may be behind.
    let is_current = |object: &T| {
        from_json.iter().any(|other| other.meta().resource_version == object.meta().resource_version)
    };
    let current = watch(api, path, "resourceVersion=0").map(object).filter(is_current);
    let mut watched: Vec<_> = current.take(from_json.len()).collect();
    watched.sort_by_key(|object| object.meta().name.clone());
    assert_eq!(listed, from_json);
    assert_eq!(watched, from_json);
    from_json
}

/// The fields, each as `Struct.field`, that have only their defaults wherever they are in `{:#?}` output.
fn never_set(dump: &str) -> BTreeSet<String> {
    // For each line that has opened a bracket: the field that it begins, and the struct.
    let mut open: Vec<(Option<String>, &str)> = Vec::new();
    let mut is_set = BTreeMap::new();
    for line in dump.lines().map(str::trim) {
        if line.starts_with([')', ']', '}']) {
            open.pop();
            continue;
        }
        let within =
            open.last().map(|(_, name)| *name).filter(|name| !name.is_empty() && *name != "SystemTime");
        let (field, value) = match within.zip(line.split_once(": ")) {
            Some((name, (field, value))) => (Some(format!("{name}.{field}")), value),
            None => (None, line),
        };
        if let Some(field) = &field {
            is_set.entry(field.clone()).or_insert(false);
        }
        if value.ends_with(['(', '[', '{']) {
            open.push((field, value.strip_suffix(" {").unwrap_or_default()));
        } else if !["\"\",", "0,", "false,", "None,", "Unset,", "[],"].contains(&value) {
            is_set.extend(
                open.iter().filter_map(|(field, _)| field.clone()).chain(field).map(|field| (field, true)),
            );
        }
    }
    is_set.into_iter().filter_map(|(field, is_set)| (!is_set).then_some(field)).collect()
}

#[test]
fn a_real_server_s_pods_and_nodes_read_as_their_json_does_in_every_field() {
    let Some(plane) = cluster() else { return };
    let objects = (read_alike::<Pod>(plane.client(), PODS), read_alike::<Node>(plane.client(), NODES));
    let mut unset = never_set(&format!("{objects:#?}"));
    // This only groups fields that a newer server would set.
    unset.remove("Container.volume_mounts");
    assert_eq!(
        unset,
        NEWER.into_iter().chain(NEVER_SENT).map(str::to_owned).collect(),
        "set these in objects.yaml"
    );
}

#[test]
fn a_real_server_s_changes_and_errors_are_read() {
    let Some(mut plane) = cluster() else { return };
    let api = plane.client();
    let version = Page::decode(&get(api, PODS)).unwrap().version;
    let changed = api.patch(&format!("{PODS}/bare"), &json!({"metadata": {"labels": {"a": "b"}}})).unwrap();
    api.delete(&format!("{PODS}/bare")).unwrap();
    let frames: Vec<_> = watch(api, PODS, &format!("resourceVersion={version}")).take(3).collect();
    let events: Vec<_> = frames.iter().map(|frame| Event::decode(frame).unwrap()).collect();
    let [Event::Modified(modified), _, Event::Deleted(deleted)] = events[..] else { panic!("{events:?}") };
    assert_eq!(decode::<Pod>(modified), serde_json::from_value(changed).unwrap());
    assert_eq!(decode::<Pod>(deleted).metadata.name, "bare");

    // The cache of a new server begins at the present.
    plane.restart_api_server().unwrap();
    let frame = watch(plane.client(), PODS, &format!("resourceVersion={version}")).next().unwrap();
    let Event::Error(failure) = Event::decode(&frame).unwrap() else { panic!("not an error") };
    assert!(failure.code == 410 && failure.message.contains("too old"), "{failure:?}");
}

#[test]
fn a_damaged_pod_is_refused_or_converted_without_a_panic() {
    let Some(plane) = cluster() else { return };
    let whole = get(plane.client(), &format!("{PODS}/full"));
    let converter = Converter::new(&Needs::default());
    let read = |bytes: &[u8]| {
        _ = (Page::decode(bytes), Event::decode(bytes), Failure::decode(bytes));
        let pod = protobuf::object(bytes).and_then(Pod::FROM_PROTOBUF.unwrap());
        pod.map(|pod| converter.convert(&pod, None)).is_ok()
    };
    assert!(read(&whole));
    assert!(!read(&whole[..whole.len() / 2]) && !read(&whole[1..]));
    let mut refused = 0;
    for at in 0..whole.len() {
        for byte in [0xff, whole[at] ^ 0x02] {
            let mut damaged = whole.clone();
            damaged[at] = byte;
            refused += usize::from(!read(&damaged));
        }
    }
    assert!(refused > 100, "only {refused} were refused");
}

#[test]
fn the_fields_of_newer_releases_read_as_their_json_does() {
    let quantity = |number, text| message(number, [field(1, text)]);
    let cpu = |number, text| message(number, [field(1, "cpu"), quantity(2, text)]);
    let overhead = message(5, [field(1, "memory"), quantity(2, "1Mi"), quantity(3, "2Mi")]);
    let claimed = message(21, [field(1, "claim"), field(2, "main"), cpu(3, "3"), cpu(4, "4"), overhead]);
    let container = message(2, [message(9, [field(8, "noexec")])]);
    let spec = message(2, [container, message(42, [field(1, "job")]), message(43, [field(1, "group")])]);
    let status = message(3, [cpu(19, "1"), message(20, [cpu(2, "2")]), claimed]);
    let pod = json!({
        "spec": {
            "containers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}],
            "workloadRef": {"name": "job"}, "schedulingGroup": {"podGroupName": "group"},
        },
        "status": {
            "allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "2"}},
            "nodeAllocatableResourceClaimStatuses": [{
                "containers": ["main"], "resources": {"cpu": "3"}, "mapping": [{"name": "cpu", "quantity": "4"}],
                "overhead": [{"name": "memory", "perPod": "1Mi", "perContainer": "2Mi"}],
            }],
        },
    });
    assert_eq!(decode::<Pod>(&[spec, status].concat()), serde_json::from_value(pod).unwrap());
    let node = json!({"status": {"declaredFeatures": ["Feature"]}});
    assert_eq!(decode::<Node>(&message(3, [field(14, "Feature")])), serde_json::from_value(node).unwrap());
}
