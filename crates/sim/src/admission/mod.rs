//! Manifests to events: the part that the API server and the controllers play in a cluster.

mod budgets;
mod defaults;
mod devices;
mod expand;
mod operators;
mod owners;
mod ownership;
mod priorities;
mod stages;
mod timing;
mod unbound_volumes;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node, Uid};
use bayplan_kubernetes::wire::{self, Parsed, Text};
use bayplan_kubernetes::{Convert, Converted};
use bayplan_scheduler::{Event, Submission};
use foldhash::{HashMap, HashSet};

use self::operators::Owners;
use self::owners::OwnerNames;
use self::ownership::Ownership;
pub(crate) use self::stages::{Milestone, Stage};
use self::timing::created;
pub(crate) use self::timing::{Arrival, Past, Timing};
use self::volumes::Binder;
use crate::PassedOver;
use crate::error::{ManifestError, Origin, Problem, Refusal};
use crate::manifests::{Body, Entry, Manifests};

const BEING_DELETED: &str = "it is being deleted; remove metadata.deletionTimestamp";
const ENDED: &str = "it has ended; remove its status";

/// What part time plays in a simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// All pods arrive at once, and none ends.
    AtOnce,
    /// Pods arrive at their creation times, and end after their run times.
    Replay,
}

/// All that does not depend on the pods.
pub(crate) struct Environment {
    pub(crate) events: Vec<Event>,
    /// The nodes and `PodGroup`s, which a replay may bring in later.
    pub(crate) dated: Vec<Dated>,
}

pub(crate) struct Dated {
    pub(crate) created: Option<SystemTime>,
    pub(crate) event: Event,
}

/// The pods, and the objects that follow from them.
#[derive(Default)]
pub(crate) struct Admitted {
    pub(crate) pods: Vec<AdmittedPod>,
    pub(crate) objects: Vec<Event>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) warnings: BTreeSet<String>,
}

pub(crate) struct AdmittedPod {
    pub(crate) submission: Submission,
    /// Such as `Deployment/web`.
    pub(crate) workload: Option<Name>,
    pub(crate) timing: Timing,
}

impl Dated {
    pub(crate) fn node(manifests: &Manifests, node: &wire::Node, entry: &Entry) -> Result<Self, Refusal> {
        let mut node = node.clone();
        defaults::node(&mut node);
        Self::of(manifests, &node, entry)
    }

    fn of<T: Convert>(manifests: &Manifests, object: &T, entry: &Entry) -> Result<Self, Refusal> {
        let event = manifests.event(object, entry.raw.as_ref())?;
        Ok(Self { created: created(object.meta())?, event })
    }
}

pub(crate) fn environment(
    manifests: &Manifests,
    warnings: &mut Vec<String>,
) -> Result<Environment, ManifestError> {
    let mut events: Vec<_> = manifests.watched.iter().cloned().map(Event::Object).collect();
    events.extend(priorities::classes(manifests, warnings));
    let (mut dated, mut namespaces) = (Vec::new(), BTreeMap::new());
    for entry in &manifests.entries {
        let added = match &entry.body {
            Body::Node(node) => Dated::node(manifests, node, entry).map(|node| dated.push(node)),
            Body::VolcanoGroup(group) => Dated::of(manifests, &**group, entry).map(|group| dated.push(group)),
            Body::CoschedulingGroup(group) => {
                Dated::of(manifests, &**group, entry).map(|group| dated.push(group))
            }
            Body::NativeGroup(group) => {
                let mut group = (**group).clone();
                let (spec, meta) = (&mut group.spec, &group.metadata);
                let (policy, mode) = (&mut spec.preemption_policy, &mut spec.disruption_mode);
                defaults::native_group(manifests, meta, &spec.priority_class_name, policy, mode);
                Dated::of(manifests, &group, entry).map(|group| dated.push(group))
            }
            Body::CompositeGroup(group) => {
                let mut group = (**group).clone();
                let (spec, meta) = (&mut group.spec, &group.metadata);
                let (policy, mode) = (&mut spec.preemption_policy, &mut spec.disruption_mode);
                defaults::native_group(manifests, meta, &spec.priority_class_name, policy, mode);
                Dated::of(manifests, &group, entry).map(|group| dated.push(group))
            }
            Body::KaiGroup(group) => Dated::of(manifests, &**group, entry).map(|group| dated.push(group)),
            Body::HyperNode(domain) => manifests.event(&**domain, None).map(|event| events.push(event)),
            Body::Service(service) => manifests.event(&**service, None).map(|event| events.push(event)),
            Body::Queue(queue) => manifests.event(&**queue, None).map(|event| events.push(event)),
            Body::Namespace(namespace) => {
                namespaces.insert(&entry.identity.name, Some((entry, &**namespace)));
                continue;
            }
            Body::Volume(_) | Body::VolumeClaim(_) | Body::DeviceClaim(_) => continue,
            Body::Operator(_) if entry.identity.namespace.is_empty() => continue,
            Body::Pod(_) | Body::Workload(..) | Body::Operator(_) | Body::Budget(..) => {
                namespaces.entry(&entry.identity.namespace).or_default();
                continue;
            }
        };
        added.map_err(|refusal| entry.error(refusal))?;
    }
    for (name, given) in namespaces {
        let mut namespace = given.map(|(_, namespace)| namespace.clone()).unwrap_or_default();
        namespace.metadata.name.clone_from(name);
        defaults::namespace(&mut namespace);
        let Converted { event, invalid, .. } = manifests.converter.convert(&namespace, None);
        events.push(event);
        // An API server takes any annotation, so a cluster may well have these.
        if let Some((entry, _)) = given {
            let errors = invalid.into_iter().map(|invalid| entry.error(invalid.into()));
            warnings.extend(errors.map(|error| format!("{error}; it is ignored")));
        }
    }
    Ok(Environment { events, dated })
}

/// The pods that are given and those that workloads lack, in the order of the files.
pub(crate) fn pods(
    manifests: &Manifests,
    nodes: &[Arc<Node>],
    mode: Mode,
) -> Result<Admitted, ManifestError> {
    let live = manifests.pods().filter(|pod| is_live(pod));
    let mut admission = Admission {
        manifests,
        nodes,
        mode,
        joined: (manifests.entries.iter())
            .filter_map(|entry| match &entry.body {
                Body::Node(node) => Some((entry.identity.name.as_str(), created(&node.metadata).ok()??)),
                _ => None,
            })
            .collect(),
        unreplayed: 0,
        ownership: Ownership::new(manifests),
        names: live.map(|pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone())).collect(),
        uids: HashMap::default(),
        owner_names: OwnerNames::default(),
        owners: Owners::default(),
        has_stored_pods: manifests.pods().any(|pod| defaults::is_stored(&pod.metadata)),
        binder: Binder::new(manifests),
        device_claims: HashSet::default(),
        group_claims: HashMap::default(),
        made: 0,
        clock: manifests.start_time(),
        admitted: Admitted::default(),
    };
    admission.given_volume_claims()?;
    admission.given_device_claims()?;
    for entry in &manifests.entries {
        match &entry.body {
            Body::Pod(pod) if is_live(pod) => admission.admit(entry, (**pod).clone()),
            Body::Pod(pod) if pod.is_finished() => admission.admit_finished(entry, pod),
            Body::Pod(pod) => {
                admission.pass_over(entry, &pod.metadata, BEING_DELETED);
                Ok(())
            }
            Body::Workload(kind, workload) => admission.expand(entry, *kind, workload),
            Body::Operator(object) => admission.operate(entry, object),
            _ => Ok(()),
        }
        .map_err(|refusal| entry.error(refusal))?;
    }
    admission.budgets()?;
    admission.owner_names.resolve(&mut admission.admitted.pods);
    admission.owners.give_gangs(&mut admission.admitted);
    admission.binder.finish(&mut admission.admitted)?;
    if admission.unreplayed > 0 {
        let warning =
            format!("finished pods that have no run time, and are not replayed: {}", admission.unreplayed);
        admission.admitted.warnings.insert(warning);
    }
    Ok(admission.admitted)
}

/// Has a claim belong to whichever pod has its owner's name, so that one which is created again keeps it.
fn loosen_owner(claim: &mut wire::Meta) {
    claim.owner_references.iter_mut().for_each(|owner| owner.uid.clear());
}

/// The metadata of a claim that is made for `pod`.
fn owned_by(pod: &wire::Meta, template: &wire::Meta, name: Text) -> wire::Meta {
    let mut meta = wire::Meta::default();
    (meta.namespace, meta.name, meta.annotations) =
        (pod.namespace.clone(), name, template.annotations.clone());
    meta.owner_references.push(wire::OwnerReference::controller("v1", "Pod", &pod.name));
    meta
}

/// A pod that is being deleted counts as gone: no kubelet is there to finish the job.
fn is_live(pod: &wire::Pod) -> bool {
    !pod.is_finished() && pod.metadata.deletion_timestamp.is_none()
}

struct Admission<'a> {
    manifests: &'a Manifests,
    nodes: &'a [Arc<Node>],
    mode: Mode,
    /// When each node was created, where it says.
    joined: HashMap<&'a str, SystemTime>,
    /// How many finished pods a replay has to leave out.
    unreplayed: usize,
    ownership: Ownership<'a>,
    /// The namespace and name of each pod.
    names: HashSet<(Text, Text)>,
    uids: HashMap<Uid, Origin>,
    owner_names: OwnerNames,
    owners: Owners,
    /// Whether the input has a dump of pods.
    has_stored_pods: bool,
    binder: Binder<'a>,
    /// The namespace and name of each resource claim.
    device_claims: HashSet<(Text, Text)>,
    /// The groups that have claims, by namespace and name. The status of each names those that have been made.
    group_claims: HashMap<(Text, Text), wire::NativePodGroup>,
    /// How many pods workloads have expanded to.
    made: usize,
    /// The latest creation time handed out.
    clock: SystemTime,
    admitted: Admitted,
}

impl Admission<'_> {
    /// Reports that an object brings no pod, unless it is from a dump: then it has none in the cluster either.
    fn pass_over(&mut self, entry: &Entry, meta: &wire::Meta, reason: &'static str) {
        if entry.is_change || !defaults::is_stored(meta) {
            self.admitted.passed_over.push(PassedOver { object: entry.identity.to_string(), reason });
        }
    }

    fn admit(&mut self, entry: &Entry, pod: wire::Pod) -> Result<(), Refusal> {
        let timing = self.timing(entry, &pod)?;
        self.admit_on(timing, entry, pod)
    }

    fn timing(&self, entry: &Entry, pod: &wire::Pod) -> Result<Timing, Refusal> {
        if self.mode == Mode::Replay { Timing::of(entry, pod) } else { Ok(Timing::default()) }
    }

    /// A finished pod runs again if its run time is known. Otherwise it matters only to its gang.
    fn admit_finished(&mut self, entry: &Entry, pod: &wire::Pod) -> Result<(), Refusal> {
        let (timing, mut pod) = (self.timing(entry, pod)?, pod.clone());
        if timing.runtime.is_some() {
            (pod.status, pod.metadata.deletion_timestamp) = (wire::PodStatus::default(), None);
            return self.admit_on(timing, entry, pod);
        }
        if entry.is_change {
            self.pass_over(entry, &pod.metadata, ENDED);
        }
        self.unreplayed += usize::from(self.mode == Mode::Replay);
        if pod.metadata.uid.is_empty() {
            pod.metadata.uid = format!("finished-{:07}", self.admitted.objects.len()).into();
        }
        if let ended @ Event::MemberEnded { .. } = self.manifests.converter.convert(&pod, None).event {
            self.admitted.objects.push(ended);
        }
        Ok(())
    }

    fn admit_on(&mut self, timing: Timing, entry: &Entry, mut pod: wire::Pod) -> Result<(), Refusal> {
        let meta = &mut pod.metadata;
        if meta.uid.is_empty() {
            meta.uid = format!("simulated-{:07}", self.admitted.pods.len()).into();
        }
        if let Some(first) = self.uids.insert(meta.uid.as_str().into(), entry.origin.clone()) {
            return Err(Refusal::new("metadata.uid", Problem::Duplicate { first }));
        }
        self.clock += Duration::from_micros(1);
        meta.creation_timestamp.get_or_insert(Parsed::Valid(self.clock));
        let workload = meta.workload().map(|(kind, name)| format!("{kind}/{name}").into());
        self.owner_names.note(self.admitted.pods.len(), meta);
        self.make_ephemeral_claims(&pod)?;
        self.make_device_claims(&mut pod)?;
        let submission = self.submission(entry, pod)?;
        self.admitted.pods.push(AdmittedPod { submission, workload, timing });
        Ok(())
    }

    fn submission(&mut self, entry: &Entry, mut pod: wire::Pod) -> Result<Submission, Refusal> {
        let class = &pod.spec.runtime_class_name;
        if !class.is_empty()
            && !defaults::is_stored(&pod.metadata)
            && !self.manifests.runtime_classes.contains_key(class)
        {
            let warning =
                format!("RuntimeClass {class:?} is not in the input, so its overhead is not counted");
            self.admitted.warnings.insert(warning);
        }
        defaults::pod(&mut pod, self.manifests)?;
        match self.manifests.event(&pod, entry.raw.as_ref())? {
            Event::Pod(submission) => Ok(submission),
            _ => Err(Refusal::invalid("status.phase", "says that the pod has finished")),
        }
    }
}
