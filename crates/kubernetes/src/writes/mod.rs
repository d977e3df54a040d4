//! Every request by which the scheduler changes the cluster, as plain data.
//!
//! One about a pod names its UID, so that none meant for a deleted pod hits a later one of the same name.

mod alternatives;
pub(crate) mod claims;
mod group;
mod job;
pub mod volcano;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Labels, Name, Pod};
use bayplan_scheduler::Report;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub use self::alternatives::Target;
pub use self::group::{Group, Serving};
pub use self::job::{JobIndex, JobPod};
use crate::wire::{Node, Resource};

const EVENTS_API: &str = "/apis/events.k8s.io/v1";
const DISRUPTION_TARGET: &str = "DisruptionTarget";
const PREEMPTION_REASON: &str = "PreemptionByScheduler";
/// The API server refuses an event with a longer note.
const LONGEST_NOTE: usize = 1024;
/// Leaves room for a suffix within the 253 bytes of an object's name.
const LONGEST_NAME_PREFIX: usize = 220;
/// The API server refuses an event with a longer reporting instance.
const LONGEST_INSTANCE: usize = 128;

/// What a [`Request`] does to its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A POST of JSON.
    Create,
    /// A PATCH of type `application/strategic-merge-patch+json`.
    Patch,
    /// A PATCH of type `application/merge-patch+json`, which custom resources take too.
    Merge,
    /// A PUT of a whole object as JSON.
    Update,
    /// A DELETE with its options as JSON.
    Delete,
}

/// One write to the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// What it does.
    pub verb: Verb,
    /// The path, escaped for a URL.
    pub path: String,
    /// The JSON body.
    pub body: String,
}

impl Request {
    fn new(verb: Verb, path: String, body: &Value) -> Self {
        Self { verb, path, body: body.to_string() }
    }
}

/// The path of a pod.
pub fn pod_path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", segment(&pod.namespace), segment(&pod.name))
}

/// The path of an object; `namespace` is empty for one that has none.
pub(crate) fn path_of<T: Resource>(namespace: &str, name: &str) -> String {
    let root = if T::GROUP.is_empty() { "/api".to_owned() } else { format!("/apis/{}", T::GROUP) };
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", segment(namespace)) };
    format!("{root}/{}{scope}/{}/{}", T::VERSION, T::PLURAL, segment(name))
}

/// The path of a node.
pub fn node_path(name: &str) -> String {
    path_of::<Node>("", name)
}

/// The path of a ConfigMap.
pub fn config_map_path(namespace: &str, name: &str) -> String {
    format!("{}/{}", config_maps_path(namespace), segment(name))
}

/// Binds `pod` to `node`. The server copies `annotations` onto the pod in the same step.
pub fn binding(pod: &Pod, node: &str, annotations: &Labels) -> Request {
    let body = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid, "annotations": object(annotations)},
        "target": {"kind": "Node", "name": node},
    });
    Request::new(Verb::Create, pod_path(pod) + "/binding", &body)
}

/// Puts `annotations` on `pod`, by way of its status: a scheduler may patch that, and seldom the pod itself.
pub fn annotation(pod: &Pod, annotations: &Labels) -> Request {
    let body = json!({"metadata": {"uid": pod.uid, "annotations": object(annotations)}});
    Request::new(Verb::Patch, pod_path(pod) + "/status", &body)
}

/// What a waiting pod's status says of it: its `PodScheduled=False` condition and its nominated node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The condition's reason.
    pub reason: Name,
    /// The condition's message.
    pub message: Name,
    /// The node on which room is being made for it.
    pub nominated_node: Option<Name>,
}

/// The message of a waiting pod: why it waits and, where that is known, until when.
pub fn waiting_message(report: &Report) -> Name {
    match report.estimated_start {
        Some(start) => with_estimate(&report.message, start, report.is_estimate_learnt).into(),
        None => report.message.clone(),
    }
}

fn with_estimate(cause: &str, start: SystemTime, is_learnt: bool) -> String {
    // Printing drops the fraction, and "by" must not name too early a second.
    let start = timestamp(start.checked_add(Duration::from_nanos(999_999_999)).unwrap_or(start));
    let cause = cause.trim_end_matches(['.', ' ']);
    if is_learnt {
        format!("{cause}. By learnt run times, it should start about {start:.0}.")
    } else {
        format!("{cause}. It is expected to start by {start:.0}.")
    }
}

/// Has `pod` say that it waits, if it is still at `resource_version`: the server answers 409 for a pod
/// that was bound meanwhile. `since` is for a pod whose condition is not `False` yet.
pub fn waiting(pod: &Pod, resource_version: &str, status: &Waiting, since: Option<SystemTime>) -> Request {
    let mut condition = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": status.reason,
        "message": status.message,
        "observedGeneration": pod.generation,
    });
    if let Some(since) = since {
        condition["lastTransitionTime"] = format!("{:.0}", timestamp(since)).into();
    }
    let body = json!({
        "metadata": {"uid": pod.uid, "resourceVersion": resource_version},
        "status": {"conditions": [condition], "nominatedNodeName": status.nominated_node},
    });
    Request::new(Verb::Patch, pod_path(pod) + "/status", &body)
}

/// Fails a pod whose gang has timed out, if it is still at `resource_version` and so has not been bound.
pub fn failure(pod: &Pod, resource_version: &str, message: &str) -> Request {
    let body = json!({
        "metadata": {"uid": pod.uid, "resourceVersion": resource_version},
        "status": {"phase": "Failed", "reason": "ResourceReservationTimeout", "message": message},
    });
    Request::new(Verb::Patch, pod_path(pod) + "/status", &body)
}

/// Tells `victim`'s controller that its end is a preemption and no fault of its own.
pub fn disruption_target(victim: &Pod, preemption: &Preemption, now: SystemTime) -> Request {
    let conditions = [disruption_condition(victim, preemption, now)];
    let body = json!({"metadata": {"uid": victim.uid}, "status": {"conditions": conditions}});
    Request::new(Verb::Patch, pod_path(victim) + "/status", &body)
}

fn disruption_condition(victim: &Pod, preemption: &Preemption, now: SystemTime) -> Value {
    let scheduler = &preemption.by.as_deref().unwrap_or(victim).shape.scheduler_name;
    json!({
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": PREEMPTION_REASON,
        "message": format!("{scheduler}: {}", preemption.message),
        "observedGeneration": victim.generation,
        "lastTransitionTime": format!("{:.0}", timestamp(now)),
    })
}

/// Deletes `pod` with its own grace period.
pub fn deletion(pod: &Pod) -> Request {
    let body = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}});
    Request::new(Verb::Delete, pod_path(pod), &body)
}

/// What an event tells of a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodEvent {
    /// It was bound to this node.
    Scheduled(Name),
    /// It waits, for this cause.
    FailedScheduling(Name),
    /// It was evicted.
    Preempted(Preemption),
}

/// What a victim is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// The pod that takes its place, if one does.
    pub by: Option<Arc<Pod>>,
    /// Who takes its place and why.
    pub message: Name,
}

/// Records `news` of `pod`, from the scheduler on `host`. The event's name follows from the pod and
/// `time`, so the server answers 409 to a repeat instead of storing it twice.
pub fn event(pod: &Pod, news: &PodEvent, time: SystemTime, host: &str) -> Request {
    let (kind, reason, action, note, related) = match news {
        PodEvent::Scheduled(node) => {
            ("Normal", "Scheduled", "Binding", format!("Successfully assigned {pod} to {node}"), None)
        }
        PodEvent::FailedScheduling(cause) => {
            ("Warning", "FailedScheduling", "Scheduling", shorten(cause), None)
        }
        PodEvent::Preempted(Preemption { by, message }) => {
            ("Normal", "Preempted", "Preempting", shorten(message), by.as_deref())
        }
    };
    let controller = &related.unwrap_or(pod).shape.scheduler_name;
    let time = timestamp(time);
    let prefix = cut(&pod.name, LONGEST_NAME_PREFIX).trim_end_matches(['.', '-']);
    // Pods that are bound together share the time, and may share the prefix.
    let salt = BuildHasherDefault::<DefaultHasher>::new().hash_one((&pod.uid, reason)) >> 32;
    let body = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{prefix}.{:x}{salt:08x}", time.as_nanosecond())},
        "eventTime": format!("{time:.6}"),
        "type": kind,
        "reason": reason,
        "action": action,
        "note": note,
        "regarding": reference(pod),
        "related": related.map(reference),
        "reportingController": controller,
        "reportingInstance": cut(&format!("{controller}-{host}"), LONGEST_INSTANCE),
    });
    let path = format!("{EVENTS_API}/namespaces/{}/events", segment(&pod.namespace));
    Request::new(Verb::Create, path, &body)
}

/// Sets one key of a ConfigMap that is still at `resource_version`, or, without one, creates the map.
pub fn config_map_entry(
    namespace: &str,
    name: &str,
    resource_version: Option<&str>,
    (key, text): (&str, &str),
) -> Request {
    let body = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "resourceVersion": resource_version},
        "data": {key: text},
    });
    match resource_version {
        Some(_) => Request::new(Verb::Merge, config_map_path(namespace, name), &body),
        None => Request::new(Verb::Create, config_maps_path(namespace), &body),
    }
}

fn config_maps_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/configmaps", segment(namespace))
}

fn object(labels: &Labels) -> Value {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn reference(pod: &Pod) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid})
}

fn shorten(note: &str) -> String {
    const MARK: &str = " ...";
    if note.len() <= LONGEST_NOTE {
        note.to_owned()
    } else {
        [cut(note, LONGEST_NOTE - MARK.len()), MARK].concat()
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or_default()
}

fn segment(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use bayplan_framework::model::PodSpec;

    use super::*;

    fn pod(name: &str) -> Pod {
        Pod::new("uid-1", "team", name, PodSpec::default().into())
    }

    fn body(request: &Request) -> Value {
        serde_json::from_str(&request.body).unwrap()
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(
            binding(&pod("a/b?c"), "n", &Labels::default()).path,
            "/api/v1/namespaces/team/pods/a%2Fb%3Fc/binding"
        );
    }

    #[test]
    fn every_change_to_a_pod_names_its_uid() {
        let (pod, now) = (pod("p"), SystemTime::UNIX_EPOCH);
        let status = Waiting { reason: "r".into(), message: "m".into(), nominated_node: None };
        for request in [
            binding(&pod, "n", &Labels::default()),
            annotation(&pod, &Labels::default()),
            waiting(&pod, "7", &status, None),
            failure(&pod, "7", "m"),
            disruption_target(&pod, &Preemption { by: None, message: "m".into() }, now),
        ] {
            assert_eq!(body(&request)["metadata"]["uid"], "uid-1", "{}", request.path);
        }
        assert_eq!(body(&deletion(&pod))["preconditions"]["uid"], "uid-1");
    }

    #[test]
    fn an_estimate_is_a_sentence_of_its_own_and_never_early() {
        let start = SystemTime::UNIX_EPOCH + Duration::from_millis(4200);
        for cause in ["No room", "No room."] {
            assert_eq!(
                with_estimate(cause, start, false),
                "No room. It is expected to start by 1970-01-01T00:00:05Z."
            );
            assert_eq!(
                with_estimate(cause, start, true),
                "No room. By learnt run times, it should start about 1970-01-01T00:00:05Z."
            );
        }
    }

    #[test]
    fn a_queues_usage_drops_the_resources_that_it_no_longer_has() {
        let published = serde_json::from_value(json!({"cpu": 1, "nvidia.com/gpu": 2})).unwrap();
        let request = volcano::queue_usage("q", &"cpu=1500m, memory=1Gi".parse().unwrap(), &published);
        let allocated = json!({"cpu": "1500m", "memory": "1Gi", "nvidia.com/gpu": null});
        assert_eq!(body(&request), json!({"status": {"allocated": allocated}}));
    }

    #[test]
    fn an_event_keeps_to_the_servers_limits() {
        let pod = pod(&"a-".repeat(126));
        let news = PodEvent::FailedScheduling(format!("x{}", "é".repeat(600)).into());
        let event = body(&event(&pod, &news, SystemTime::now(), &"h".repeat(253)));
        let text = |pointer| event.pointer(pointer).unwrap().as_str().unwrap();
        assert!(text("/note").len() <= 1024 && text("/note").ends_with("é ..."));
        assert!(text("/metadata/name").len() <= 253 && !text("/metadata/name").contains("-."));
        assert_eq!(text("/reportingInstance").len(), 128);
    }
}
