//! Cuts a cluster's objects down to what a simulation reads, so that they can be saved and shared.
//!
//! What stays is found by reading each object as the scheduler does. A field that nothing here knows therefore goes.

use bayplan_framework::internal::{Source, source_of};
use bayplan_framework::model::AnyExtractor;
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::reads_annotation;
use bayplan_kubernetes::wire::tree::fields_read;
use bayplan_kubernetes::wire::{self, Resource, operators};
use bayplan_scheduler::HoldKind;
use serde::de::DeserializeOwned;

use serde_json::{Map, Value, json};

use super::specs::{ClaimTemplate, PriorityClass, RuntimeClass};

/// Annotations with these beginnings are addressed to a scheduler, beside those that say how to schedule a pod.
const ANNOTATIONS: &[&str] = &[
    operators::keys::LWS_EXCLUSIVE,
    wire::ResourceClaim::EXTENDED,
    "alpha.jobset.sigs.k8s.io/",
    "bayplan.io/",
    "yunikorn.apache.org/",
    "scheduling.volcano.sh/",
    "kai.scheduler/topology-",
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.beta.kubernetes.io/storage-class",
    "storageclass.kubernetes.io/is-default-class",
];

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const HAVE_PODS: [&str; 8] = [
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "StatefulSet",
    "Deployment",
    "DaemonSet",
    "Job",
    "CronJob",
];

pub(crate) fn is_for_a_scheduler(annotation: &str) -> bool {
    ANNOTATIONS.iter().any(|prefix| annotation.starts_with(prefix)) || reads_annotation(annotation)
}

/// Drops the long annotations that nothing reads, such as the copy of the object that `kubectl apply` leaves.
pub(super) fn drop_bulk(object: &mut Value, extractors: &[AnyExtractor]) {
    const SHORTEST_DROPPED: usize = 128;
    let is_read = |key: &str| {
        is_for_a_scheduler(key)
            || extractors.iter().any(|extractor| match source_of(extractor) {
                Source::Annotation(name) => **name == *key,
                Source::Field(_) => true,
                Source::Label(_) => false,
            })
    };
    if let Some(annotations) = object["metadata"].get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, value| {
            value.as_str().is_none_or(|text| text.len() < SHORTEST_DROPPED) || is_read(key)
        });
    }
}

type Cut = fn(&Value) -> serde_json::Result<Value>;

/// Says which objects a simulation of a cluster needs, and what of each.
#[derive(Debug)]
pub struct Trimmer {
    kinds: Vec<SavedKind>,
}

/// One kind of object to save.
#[derive(Debug)]
#[non_exhaustive]
pub struct SavedKind {
    /// Its API group.
    pub group: String,
    /// The versions that will do, the best first.
    pub versions: Vec<String>,
    /// Its name.
    pub kind: String,
    /// Whether a simulation is of no use without it.
    pub is_essential: bool,
    /// Whether a plugin watches it, and so it is kept whole.
    is_watched: bool,
    cut: Cut,
    /// What plugins read of it.
    extractors: Vec<AnyExtractor>,
}

impl Trimmer {
    /// For plugins with these `needs`.
    pub fn new(needs: &Needs) -> Self {
        let essential = |kind, extractors: &Vec<_>| SavedKind {
            is_essential: true,
            extractors: extractors.clone(),
            ..kind
        };
        let mut kinds = vec![
            essential(SavedKind::of::<wire::Node>(), &needs.node_extractors),
            SavedKind::of::<wire::Namespace>(),
            SavedKind::named("scheduling.k8s.io/v1", "PriorityClass", fields_read::<PriorityClass>),
            SavedKind::named("node.k8s.io/v1", "RuntimeClass", fields_read::<RuntimeClass>),
            SavedKind::of::<wire::Service>(),
            SavedKind {
                cut: controller::<wire::ReplicationController>,
                ..SavedKind::of::<wire::ReplicationController>()
            },
            SavedKind { cut: controller::<wire::ReplicaSet>, ..SavedKind::of::<wire::ReplicaSet>() },
            SavedKind { cut: controller::<wire::StatefulSet>, ..SavedKind::of::<wire::StatefulSet>() },
            SavedKind { cut: budget, ..SavedKind::of::<wire::PodDisruptionBudget>() },
            SavedKind::of::<wire::Queue>(),
            SavedKind::of::<wire::VolcanoPodGroup>(),
            SavedKind::of::<wire::CoschedulingPodGroup>(),
            SavedKind::of::<wire::NativePodGroup>(),
            SavedKind::of::<wire::CompositePodGroup>(),
            SavedKind::of::<wire::KaiPodGroup>(),
            SavedKind::of::<wire::HyperNode>(),
            // Only those that imply gangs, and that new TrainJobs need. The others' pods say all that there is to say.
            SavedKind::of::<operators::JobSet>(),
            SavedKind::of::<operators::LeaderWorkerSet>(),
            SavedKind::of::<operators::RayCluster>(),
            SavedKind::of::<operators::PyTorchJob>(),
            SavedKind::of::<operators::MpiJob>(),
            SavedKind::of::<operators::TrainingRuntime>(),
            SavedKind::of::<operators::ClusterTrainingRuntime>(),
            essential(SavedKind { cut: pod, ..SavedKind::of::<wire::Pod>() }, &needs.pod_extractors),
            // After the pods, so that none names a claim that was made too late to be saved.
            SavedKind::of::<wire::PersistentVolumeClaim>(),
            SavedKind::of::<wire::PersistentVolume>(),
            SavedKind::of::<wire::StorageClass>(),
            SavedKind::of::<wire::CsiNode>(),
            SavedKind::of::<wire::CsiDriver>(),
            SavedKind::of::<wire::CsiStorageCapacity>(),
            SavedKind::of::<wire::VolumeAttachment>(),
            SavedKind::of::<wire::DeviceClass>(),
            SavedKind::of::<wire::ResourceSlice>(),
            SavedKind::of::<wire::ResourceClaim>(),
            SavedKind::named("resource.k8s.io/v1", "ResourceClaimTemplate", fields_read::<ClaimTemplate>),
            SavedKind::of::<wire::DeviceTaintRule>(),
        ];
        for watch in needs.watches.iter().filter(|watch| *watch.kind() != "Secret") {
            // There is no telling which fields a plugin's own type reads.
            let whole = SavedKind::named(watch.api_version(), watch.kind(), |object| Ok(object.clone()));
            // Pods and workloads are never kept whole, since their environment variables may be secret.
            match kinds.iter_mut().find(|saved| (&saved.group, &saved.kind) == (&whole.group, &whole.kind)) {
                Some(saved) => saved.is_watched = !HAVE_PODS.contains(&&*saved.kind),
                None if HAVE_PODS.contains(&&*whole.kind) => kinds.push(SavedKind { cut: workload, ..whole }),
                None => kinds.push(SavedKind { is_watched: true, ..whole }),
            }
        }
        Self { kinds }
    }

    /// The kinds, in the order in which to list them.
    pub fn kinds(&self) -> &[SavedKind] {
        &self.kinds
    }
}

impl SavedKind {
    fn of<T: Resource>() -> Self {
        Self {
            group: T::GROUP.to_owned(),
            versions: [&[T::VERSION], T::OLDER_VERSIONS].concat().into_iter().map(str::to_owned).collect(),
            ..Self::named("", T::KIND, fields_read::<T>)
        }
    }

    fn named(api_version: &str, kind: &str, cut: Cut) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (group, versions, kind) = (group.to_owned(), vec![version.to_owned()], kind.to_owned());
        Self { group, versions, kind, is_essential: false, is_watched: false, cut, extractors: Vec::new() }
    }

    /// What is to be saved of an object that the API server serves under `api_version`.
    pub fn trim(&self, api_version: &str, object: &Value) -> serde_json::Result<Value> {
        let mut kept = if self.is_watched { object.clone() } else { (self.cut)(object)? };
        put(&mut kept, "/apiVersion", api_version.into());
        put(&mut kept, "/kind", self.kind.as_str().into());
        if self.is_watched {
            // These repeat the object, or an earlier one.
            for (parent_path, key) in
                [("/metadata", "managedFields"), ("/metadata/annotations", LAST_APPLIED)]
            {
                kept.pointer_mut(parent_path).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
            }
        } else {
            put(&mut kept, "/metadata", fields_read::<wire::Meta>(&object["metadata"])?);
            redact(&mut kept, "");
        }
        for extractor in &self.extractors {
            match source_of(extractor) {
                Source::Annotation(key) => {
                    carry_over(object, &mut kept, &below("/metadata/annotations", key));
                }
                Source::Field(pointer) => carry_over(object, &mut kept, pointer),
                Source::Label(_) => {}
            }
        }
        Ok(kept)
    }
}

/// A replay needs to know when a pod has finished.
fn pod(object: &Value) -> serde_json::Result<Value> {
    let mut kept = fields_read::<wire::Pod>(object)?;
    for position in 0..object["status"]["containerStatuses"].as_array().map_or(0, Vec::len) {
        carry_over(
            object,
            &mut kept,
            &format!("/status/containerStatuses/{position}/state/terminated/finishedAt"),
        );
    }
    Ok(kept)
}

/// All but what its pods run.
fn workload(object: &Value) -> serde_json::Result<Value> {
    let mut kept = object.clone();
    for pointer in ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let Some(spec) = kept.pointer_mut(pointer) {
            *spec = fields_read::<wire::PodSpec>(spec)?;
        }
    }
    Ok(kept)
}

fn budget(object: &Value) -> serde_json::Result<Value> {
    let mut kept = fields_read::<wire::PodDisruptionBudget>(object)?;
    carry_over(object, &mut kept, "/status/disruptedPods");
    Ok(kept)
}

/// Its selector spreads its pods. It is saved with no replicas, so that it makes none beside those that exist.
fn controller<T: DeserializeOwned>(object: &Value) -> serde_json::Result<Value> {
    let mut kept = fields_read::<T>(object)?;
    put(&mut kept, "/spec/replicas", 0.into());
    put(&mut kept, "/spec/template", json!({}));
    carry_over(object, &mut kept, "/spec/template/metadata/labels");
    Ok(kept)
}

/// Removes the free text that is read along with the rest and decides nothing. `field` is the name of what holds `value`.
fn redact(value: &mut Value, field: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, field)),
        // Each group may have annotations of its own.
        Value::String(text) if field == "yunikorn.apache.org/task-groups" => {
            let mut groups = serde_json::from_str(text).unwrap_or_else(|_| json!("unreadable"));
            redact(&mut groups, "");
            *text = groups.to_string();
        }
        Value::Object(fields) => {
            match field {
                "annotations" | "Annotations" => {
                    fields.retain(|key, _| is_for_a_scheduler(key));
                }
                "status" | "conditions" => {
                    let message = fields.remove("message");
                    // A waiting pod's message is the record of its hold, for a simulation as for a new leader.
                    if fields.get("type").is_some_and(|kind| kind == "PodScheduled")
                        && let Some(hold) =
                            message.as_ref().and_then(Value::as_str).and_then(HoldKind::told_of_in)
                    {
                        fields.insert("message".to_owned(), hold.sentence().into());
                    }
                }
                "config" => _ = fields.remove("opaque"),
                _ => {}
            }
            fields.iter_mut().for_each(|(key, child)| redact(child, key));
        }
        _ => {}
    }
}

fn carry_over(from: &Value, to: &mut Value, pointer: &str) {
    if let Some(value) = from.pointer(pointer) {
        put(to, pointer, value.clone());
    }
}

/// Sets a field, and makes the maps that lead to it.
fn put(object: &mut Value, pointer: &str, value: Value) {
    if let Some(place) = object.pointer_mut(pointer) {
        *place = value;
    } else if let Some((parent, key)) = pointer.rsplit_once('/') {
        let field = (key.replace("~1", "/").replace("~0", "~"), value);
        match object.pointer_mut(parent).and_then(Value::as_object_mut) {
            Some(fields) => fields.extend([field]),
            None => put(object, parent, Map::from_iter([field]).into()),
        }
    }
}

fn below(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
