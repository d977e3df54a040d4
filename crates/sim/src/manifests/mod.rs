//! The objects that have been read, typed and named, in the order of the files.

mod changes;
mod decode;
mod kinds;
mod operators;
mod record;
mod specs;
mod spelling;

mod trim;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::internal::decode_watched;
use bayplan_framework::model::{AnyExtractor, ObjectKey, ObjectUpdate, Watch};
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::wire::operators::{OperatorKind, OperatorObject};
use bayplan_kubernetes::wire::{self, OpenEnum, Text};
use bayplan_kubernetes::{Convert, Converted, Converter};
use bayplan_scheduler::Event;
use foldhash::HashMap;
use serde_json::{Value, json};

pub use self::changes::ChangeError;
use self::changes::NodeObject;
use self::decode::decode;
pub(crate) use self::kinds::{Identity, WorkloadKind, is_read_kind};
use self::kinds::{Kind, known_kind, seems_a_workload};
pub use self::record::{SavedSettings, SnapshotRecord};
pub(crate) use self::specs::{BudgetRule, PriorityClass, RuntimeClass, Workload};
use self::specs::{ClaimTemplate, budget_rule};
pub(crate) use self::trim::is_for_a_scheduler;
pub use self::trim::{SavedKind, Trimmer};
use crate::error::{ManifestError, Origin, Problem, Refusal};
use crate::layout::escape_controls;
use crate::read::RawObject;
use crate::{DrainedPod, PassedOver};

#[derive(Debug)]
pub(crate) struct Manifests {
    pub(crate) converter: Converter,
    pub(crate) entries: Vec<Entry>,
    pub(crate) priority_classes: BTreeMap<Text, PriorityClass>,
    pub(crate) runtime_classes: BTreeMap<Text, RuntimeClass>,
    pub(crate) storage_classes: BTreeMap<Text, wire::StorageClass>,
    /// The claim that each template makes, by namespace and name.
    pub(crate) claim_templates: HashMap<(Text, Text), wire::ResourceClaim>,
    /// The objects that go to the loop as they are, those of plugins' watches among them.
    pub(crate) watched: Vec<ObjectUpdate>,
    /// How many objects of each kind play no part.
    pub(crate) skipped: BTreeMap<String, usize>,
    /// The workloads among those.
    pub(crate) passed_over: Vec<PassedOver>,
    /// Whether an object takes the place of an earlier one of its name.
    pub(crate) replaces: bool,
    /// Whether pods are in the gangs that their owners imply.
    pub(crate) infers_gangs: bool,
    pub(crate) drained: Vec<DrainedPod>,
    /// That of the last snapshot that was read.
    pub(crate) record: Option<SnapshotRecord>,
    /// What is wrong with objects that an API server has taken.
    pub(crate) faults: RefCell<BTreeSet<String>>,
    /// By node.
    node_objects: HashMap<Text, Vec<NodeObject>>,
    watches: Vec<Watch>,
    extractors: Vec<AnyExtractor>,
    origins: HashMap<Identity, Origin>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) origin: Origin,
    pub(crate) identity: Identity,
    pub(crate) body: Body,
    /// The pod, node or template as it was written, if a plugin reads fields of it.
    pub(crate) raw: Option<Value>,
    /// When the last container of a finished pod ended.
    pub(crate) finished: Option<SystemTime>,
    /// Whether a what-if has brought it.
    pub(crate) is_change: bool,
}

#[derive(Debug)]
pub(crate) enum Body {
    Pod(Box<wire::Pod>),
    Node(Box<wire::Node>),
    Namespace(Box<wire::Namespace>),
    Service(Box<wire::Service>),
    Queue(Box<wire::Queue>),
    VolcanoGroup(Box<wire::VolcanoPodGroup>),
    CoschedulingGroup(Box<wire::CoschedulingPodGroup>),
    NativeGroup(Box<wire::NativePodGroup>),
    CompositeGroup(Box<wire::CompositePodGroup>),
    KaiGroup(Box<wire::KaiPodGroup>),
    HyperNode(Box<wire::HyperNode>),
    /// It has a rule where its status is still to be worked out.
    Budget(Box<wire::PodDisruptionBudget>, Option<BudgetRule>),
    Workload(WorkloadKind, Box<Workload>),
    Operator(OperatorObject),
    Volume(Box<wire::PersistentVolume>),
    VolumeClaim(Box<wire::PersistentVolumeClaim>),
    DeviceClaim(Box<wire::ResourceClaim>),
}

impl Entry {
    pub(crate) fn error(&self, refusal: Refusal) -> ManifestError {
        refusal.of(Some(self.identity.to_string()), &self.origin)
    }
}

impl Manifests {
    pub(crate) fn new(needs: &Needs, infers_gangs: bool) -> Self {
        Self {
            converter: Converter::new(needs),
            entries: Vec::new(),
            priority_classes: BTreeMap::new(),
            runtime_classes: BTreeMap::new(),
            storage_classes: BTreeMap::new(),
            claim_templates: HashMap::default(),
            watched: Vec::new(),
            skipped: BTreeMap::new(),
            passed_over: Vec::new(),
            replaces: false,
            infers_gangs,
            drained: Vec::new(),
            record: None,
            faults: RefCell::default(),
            node_objects: HashMap::default(),
            watches: needs.watches.clone(),
            extractors: [needs.pod_extractors.clone(), needs.node_extractors.clone()].concat(),
            origins: HashMap::default(),
        }
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &wire::Pod> {
        self.entries
            .iter()
            .filter_map(|entry| if let Body::Pod(pod) = &entry.body { Some(&**pod) } else { None })
    }

    pub(crate) fn has_nodes(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.body, Body::Node(_)))
    }

    /// A time after all that the pods mention, and after the snapshot was taken.
    pub(crate) fn start_time(&self) -> SystemTime {
        let times = self.pods().flat_map(|pod| [&pod.metadata.creation_timestamp, &pod.status.start_time]);
        let taken = self.record.as_ref().map(|record| record.time.into());
        times.flatten().filter_map(wire::Time::valid).chain(taken).fold(SystemTime::UNIX_EPOCH, Ord::max)
            + Duration::from_secs(1)
    }

    pub(crate) fn add(&mut self, RawObject { origin, mut value }: RawObject) -> Result<(), ManifestError> {
        let text = |value: &Value| Text::from(value.as_str().unwrap_or_default());
        let (kind_name, version) = (text(&value["kind"]), text(&value["apiVersion"]));
        let unnamed = |refusal: Refusal| refusal.of(Some(kind_name.to_string()), &origin);

        if let Some(record) = SnapshotRecord::read(&value) {
            self.record = Some(record.map_err(unnamed)?);
            return Ok(());
        }
        let kind = known_kind(&kind_name, &version).map_err(unnamed)?;
        let is_watched = |watch: &&Watch| *watch.kind() == &*kind_name && *watch.api_version() == &*version;
        let watches: Vec<_> = self.watches.iter().filter(is_watched).cloned().collect();
        // A kind from another group, such as Volcano's Job, is told apart by that group.
        let full_kind = match version.split_once('/') {
            Some((group, _))
                if matches!(kind, None | Some(Kind::Operator(OperatorKind::VolcanoJob)))
                    || kind_name == "PodGroup" =>
            {
                format!("{kind_name}.{group}").into()
            }
            _ => kind_name.clone(),
        };
        // A dump has the pods of its workloads.
        let is_new = self.replaces || text(&value["metadata"]["resourceVersion"]).is_empty();
        if kind.is_none() && is_new && seems_a_workload(&value["spec"]) {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&value["metadata"][key]));
            self.passed_over.push(PassedOver {
                object: Identity { kind: full_kind.clone(), namespace, name }.to_string(),
                reason: "this kind is not expanded into pods; give its pods, or a Job like it",
            });
        }
        if kind.is_none() && watches.is_empty() {
            if value["items"].is_array() && kind_name.to_ascii_lowercase().ends_with("list") {
                return Err(unnamed(Refusal::invalid("kind", "write a list's kind like List or PodList")));
            }
            *self.skipped.entry(full_kind.into()).or_default() += 1;
            return Ok(());
        }

        let identity = self.identify(full_kind, kind, &mut value).map_err(unnamed)?;
        let named = |refusal: Refusal| refusal.of(Some(identity.to_string()), &origin);
        if let Some(first) = self.origins.insert(identity.clone(), origin.clone()) {
            if !self.replaces {
                return Err(named(Refusal::new("metadata.name", Problem::Duplicate { first })));
            }
            self.entries.retain(|entry| entry.identity != identity);
        }
        for watch in watches {
            let key = ObjectKey::new(identity.namespace.as_str(), identity.name.as_str());
            self.watched.push(
                decode_watched(&watch, key, &value).map_err(|cause| named(Refusal::invalid("", cause)))?,
            );
        }
        let Some(kind) = kind else { return Ok(()) };
        trim::drop_bulk(&mut value, &self.extractors);
        if let Some(body) = self.body(kind, &identity, &mut value).map_err(named)? {
            let finished = match &body {
                Body::Pod(pod) if pod.is_finished() => finish_time(&value).map_err(named)?,
                _ => None,
            };
            let raw = match kind {
                Kind::Pod | Kind::Operator(_) if self.converter.needs_raw::<wire::Pod>() => Some(value),
                Kind::Node if self.converter.needs_raw::<wire::Node>() => Some(value),
                Kind::Workload(_) if self.converter.needs_raw::<wire::Pod>() => {
                    value.pointer_mut("/spec/template").map(Value::take)
                }
                _ => None,
            };
            self.entries.push(Entry { origin, identity, body, raw, finished, is_change: self.replaces });
        }
        Ok(())
    }

    /// Reads the name and the namespace, and writes their defaults into `value`.
    fn identify(&self, full_kind: Text, kind: Option<Kind>, value: &mut Value) -> Result<Identity, Refusal> {
        let missing = || Refusal::invalid("metadata.name", "is missing; every object needs a name");
        let meta = value.get_mut("metadata").and_then(Value::as_object_mut).ok_or_else(missing)?;
        let text = |key: &str| -> Result<Option<Text>, Refusal> {
            let text: Option<Text> = decode(meta.get(key).unwrap_or(&Value::Null))
                .map_err(|refusal| refusal.under(&format!("metadata.{key}")))?;
            Ok(text.filter(|text| !text.is_empty()))
        };
        let name = match text("name")? {
            Some(name) => name,
            None => format!("{}{:05}", text("generateName")?.ok_or_else(missing)?, self.origins.len()).into(),
        };
        let namespace = match kind.map(Kind::is_namespaced) {
            Some(true) => text("namespace")?.unwrap_or_else(|| "default".into()),
            Some(false) => Text::default(),
            None => text("namespace")?.unwrap_or_default(),
        };
        if !namespace.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            let cause = format!("{namespace:?} may hold only lower-case letters, digits and hyphens");
            return Err(Refusal::invalid("metadata.namespace", cause));
        }
        meta.insert("name".to_owned(), name.as_str().into());
        meta.insert("namespace".to_owned(), namespace.as_str().into());
        Ok(Identity { kind: full_kind, namespace, name })
    }

    /// Classes and templates are kept by name. They give no entry, nor does what no controller changes.
    fn body(&mut self, kind: Kind, identity: &Identity, value: &mut Value) -> Result<Option<Body>, Refusal> {
        let name = &identity.name;
        Ok(Some(match kind {
            Kind::Pod => Body::Pod(decode(value)?),
            Kind::Node => Body::Node(decode(value)?),
            Kind::Namespace => Body::Namespace(decode(value)?),
            Kind::Service => Body::Service(decode(value)?),
            Kind::Queue => Body::Queue(decode(value)?),
            Kind::VolcanoGroup => Body::VolcanoGroup(decode(value)?),
            Kind::CoschedulingGroup => Body::CoschedulingGroup(decode(value)?),
            Kind::NativeGroup => Body::NativeGroup(decode(value)?),
            Kind::CompositeGroup => Body::CompositeGroup(decode(value)?),
            Kind::KaiGroup => Body::KaiGroup(decode(value)?),
            Kind::HyperNode => Body::HyperNode(decode(value)?),
            Kind::Budget => Body::Budget(decode(value)?, budget_rule(value)?),
            Kind::Workload(kind) => {
                if kind == WorkloadKind::ReplicationController
                    && let Some(selector) =
                        value.pointer_mut("/spec/selector").filter(|given| !given.is_null())
                {
                    *selector = json!({ "matchLabels": selector.take() });
                }
                Body::Workload(kind, decode(value)?)
            }
            Kind::Operator(kind) => return self.operator_body(kind, identity, value),
            Kind::PriorityClass => return self.add_priority_class(name, decode(value)?).map(|()| None),
            Kind::Volume => Body::Volume(decode(value)?),
            Kind::VolumeClaim => Body::VolumeClaim(decode(value)?),
            Kind::DeviceClaim => Body::DeviceClaim(decode(value)?),
            Kind::CsiNode => {
                self.node_objects.entry(name.clone()).or_default().push(NodeObject::Drivers(decode(value)?));
                return self.pass_on::<wire::CsiNode>(value);
            }
            Kind::CsiDriver => return self.pass_on::<wire::CsiDriver>(value),
            Kind::StorageCapacity => return self.pass_on::<wire::CsiStorageCapacity>(value),
            Kind::Attachment => return self.pass_on::<wire::VolumeAttachment>(value),
            Kind::DeviceClass => return self.pass_on::<wire::DeviceClass>(value),
            Kind::Slice => {
                let slice: Box<wire::ResourceSlice> = decode(value)?;
                self.node_objects
                    .entry(slice.spec.node_name.clone())
                    .or_default()
                    .push(NodeObject::Slice(slice));
                return self.pass_on::<wire::ResourceSlice>(value);
            }
            Kind::TaintRule => return self.pass_on::<wire::DeviceTaintRule>(value),
            Kind::StorageClass => {
                self.storage_classes.insert(name.clone(), decode(value)?);
                return self.pass_on::<wire::StorageClass>(value);
            }
            Kind::ClaimTemplate => {
                let ClaimTemplate { spec: claim } = decode(value)?;
                self.event(&claim, None).map_err(|refusal| refusal.under("spec"))?;
                self.claim_templates.insert((identity.namespace.clone(), name.clone()), claim);
                return Ok(None);
            }
            Kind::RuntimeClass => {
                self.runtime_classes.insert(name.clone(), decode(value)?);
                return Ok(None);
            }
        }))
    }

    pub(crate) fn event<T: Convert>(&self, object: &T, raw: Option<&Value>) -> Result<Event, Refusal> {
        self.checked(self.converter.convert(object, raw), T::KIND, object.meta())
    }

    /// Apart from [`Self::event`], so that it is not compiled for each kind.
    fn checked(&self, converted: Converted, kind: &'static str, meta: &wire::Meta) -> Result<Event, Refusal> {
        let Converted { event, mut invalid, unread, .. } = converted;
        // The daemon goes on with such an object too, and one must not spoil a whole snapshot.
        let wire::Meta { namespace, name, resource_version, .. } = meta;
        if !resource_version.is_empty() {
            let identity = Identity { kind: kind.into(), namespace: namespace.clone(), name: name.clone() };
            let faults = invalid
                .drain(..)
                .map(|fault| escape_controls(&format!("{identity}: {}: {}", fault.field, fault.cause)));
            self.faults.borrow_mut().extend(faults);
        }
        match (invalid.into_iter().next(), unread.first(), &event) {
            (Some(invalid), ..) => Err(invalid.into()),
            // A pod says so itself, by waiting. A node has no way to.
            (None, Some(unread), Event::Node(_)) => Err(Refusal::invalid("", unread.to_string())),
            _ => Ok(event),
        }
    }

    fn pass_on<T: Convert>(&mut self, value: &Value) -> Result<Option<Body>, Refusal> {
        if let Event::Object(update) = self.event(&decode::<T>(value)?, None)? {
            self.watched.push(update);
        }
        Ok(None)
    }

    fn add_priority_class(&mut self, name: &Text, class: PriorityClass) -> Result<(), Refusal> {
        /// The API server's limit for a class that is not one of the system's.
        const HIGHEST: i32 = 1_000_000_000;
        if class.value > HIGHEST && !name.starts_with("system-") {
            return Err(Refusal::invalid("value", format!("must be at most {HIGHEST}")));
        }
        if let wire::PreemptionPolicy::Other(policy) = &class.preemption_policy {
            let known = wire::PreemptionPolicy::KNOWN.join(", ");
            return Err(Refusal::invalid("preemptionPolicy", format!("{policy:?} is not one of {known}")));
        }
        if class.global_default
            && let Some((other, _)) = self
                .priority_classes
                .iter()
                .find(|(other_name, other)| other.global_default && *other_name != name)
        {
            return Err(Refusal::invalid(
                "globalDefault",
                format!("{other:?} is the default already; keep one"),
            ));
        }
        self.priority_classes.insert(name.clone(), class);
        Ok(())
    }
}

fn finish_time(pod: &Value) -> Result<Option<SystemTime>, Refusal> {
    let mut last = None;
    for (index, status) in pod["status"]["containerStatuses"].as_array().into_iter().flatten().enumerate() {
        let field = || format!("status.containerStatuses[{index}].state.terminated.finishedAt");
        match decode(&status["state"]["terminated"]["finishedAt"])
            .map_err(|refusal| refusal.under(&field()))?
        {
            Some(wire::Time::Valid(time)) => last = last.max(Some(time)),
            Some(wire::Time::Invalid(cause)) => return Err(Refusal::invalid(field(), cause)),
            None => {}
        }
    }
    Ok(last)
}
