//! Manifests to events: the part that the API server and the controllers play in a cluster.

mod defaults;
mod expand;
mod holdings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node, Uid};
use bayplan_kubernetes::wire::{self, Parsed, Text};
use bayplan_kubernetes::{Convert, Converted};
use bayplan_scheduler::{Event, Submission};
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use self::holdings::Holdings;
use crate::error::{ManifestError, Origin, Problem, Refusal};
use crate::manifests::{Body, BudgetRule, Entry, Manifests};

/// The pods, and the objects that follow from them.
#[derive(Default)]
pub(crate) struct Admitted {
    pub(crate) pods: Vec<AdmittedPod>,
    pub(crate) objects: Vec<Event>,
    pub(crate) warnings: BTreeSet<String>,
}

pub(crate) struct AdmittedPod {
    pub(crate) submission: Submission,
    /// Such as `Deployment/web`.
    pub(crate) workload: Option<Name>,
}

/// The events for all that does not depend on the pods.
pub(crate) fn surroundings(
    manifests: &Manifests,
    warnings: &mut Vec<String>,
) -> Result<Vec<Event>, ManifestError> {
    let mut events: Vec<_> = manifests.watched.iter().cloned().map(Event::Object).collect();
    let mut namespaces = BTreeMap::new();
    for entry in &manifests.entries {
        let converted = match &entry.body {
            Body::Node(node) => {
                let mut node = (**node).clone();
                defaults::node(&mut node);
                event(manifests, &node, entry.raw.as_ref())
            }
            Body::Service(service) => event(manifests, &**service, None),
            Body::Queue(queue) => event(manifests, &**queue, None),
            Body::Namespace(namespace) => {
                namespaces.insert(&entry.identity.name, Some((entry, &**namespace)));
                continue;
            }
            Body::Pod(_) | Body::Workload(..) | Body::Budget(..) => {
                namespaces.entry(&entry.identity.namespace).or_default();
                continue;
            }
        };
        events.push(converted.map_err(|refusal| entry.error(refusal))?);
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
    Ok(events)
}

/// The pods that are given and those that workloads lack, in the order of the files.
pub(crate) fn pods(manifests: &Manifests, nodes: &[Arc<Node>]) -> Result<Admitted, ManifestError> {
    let live = manifests.pods().filter(|pod| is_live(pod));
    let mut admission = Admission {
        manifests,
        nodes,
        holdings: Holdings::new(manifests),
        names: live.map(|pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone())).collect(),
        uids: HashMap::default(),
        made: 0,
        clock: manifests.start_time(),
        admitted: Admitted::default(),
    };
    for entry in &manifests.entries {
        match &entry.body {
            Body::Pod(pod) if is_live(pod) => admission.admit(entry, (**pod).clone()),
            Body::Workload(kind, workload) => admission.expand(entry, *kind, workload),
            _ => Ok(()),
        }
        .map_err(|refusal| entry.error(refusal))?;
    }
    for entry in &manifests.entries {
        if let Body::Budget(budget, rule) = &entry.body {
            admission.budget((**budget).clone(), *rule).map_err(|refusal| entry.error(refusal))?;
        }
    }
    Ok(admission.admitted)
}

/// A pod that is being deleted counts as gone: no kubelet is there to finish the job.
fn is_live(pod: &wire::Pod) -> bool {
    !pod.is_finished() && pod.metadata.deletion_timestamp.is_none()
}

fn event<T: Convert>(manifests: &Manifests, object: &T, raw: Option<&Value>) -> Result<Event, Refusal> {
    let Converted { event, invalid, unread, .. } = manifests.converter.convert(object, raw);
    match (invalid.into_iter().next(), unread.first(), &event) {
        (Some(invalid), ..) => Err(invalid.into()),
        // A pod says so itself, by waiting. A node has no way to.
        (None, Some(unread), Event::Node(_)) => Err(Refusal::invalid("", unread.to_string())),
        _ => Ok(event),
    }
}

struct Admission<'a> {
    manifests: &'a Manifests,
    nodes: &'a [Arc<Node>],
    holdings: Holdings<'a>,
    /// The namespace and name of each pod.
    names: HashSet<(Text, Text)>,
    uids: HashMap<Uid, Origin>,
    /// How many pods workloads have expanded to.
    made: usize,
    /// The latest creation time handed out.
    clock: SystemTime,
    admitted: Admitted,
}

impl Admission<'_> {
    fn admit(&mut self, entry: &Entry, mut pod: wire::Pod) -> Result<(), Refusal> {
        let meta = &mut pod.metadata;
        if meta.uid.is_empty() {
            meta.uid = format!("simulated-{:07}", self.admitted.pods.len()).into();
        }
        if let Some(first) = self.uids.insert(meta.uid.as_str().into(), entry.origin.clone()) {
            return Err(Refusal::new("metadata.uid", Problem::Duplicate { first }));
        }
        self.clock += Duration::from_micros(1);
        meta.creation_timestamp.get_or_insert(Parsed::Valid(self.clock));
        let workload = holdings::workload_of(meta).map(|(kind, name)| format!("{kind}/{name}").into());
        let submission = self.submission(entry, pod)?;
        self.admitted.pods.push(AdmittedPod { submission, workload });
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
        match event(self.manifests, &pod, entry.raw.as_ref())? {
            Event::Pod(submission) => Ok(submission),
            _ => Err(Refusal::invalid("status.phase", "says that the pod has finished")),
        }
    }

    /// Where the status is to be worked out, the pods that are bound at the start count as healthy.
    fn budget(
        &mut self,
        mut budget: wire::PodDisruptionBudget,
        rule: Option<BudgetRule>,
    ) -> Result<(), Refusal> {
        if let Some(rule) = rule {
            let selector = self.manifests.converter.selector(budget.spec.selector.as_ref())?;
            let covered =
                (self.admitted.pods.iter().map(|admitted| &admitted.submission.pod)).filter(|pod| {
                    pod.namespace == budget.metadata.namespace.as_str() && selector.matches(&pod.labels)
                });
            let (expected, healthy) =
                (covered.clone().count(), covered.filter(|pod| pod.node.is_some()).count());
            let needed = match rule {
                BudgetRule::MinAvailable(count) => count.of(expected),
                BudgetRule::MaxUnavailable(count) => expected.saturating_sub(count.of(expected)),
            };
            budget.status.disruptions_allowed = healthy.saturating_sub(needed).try_into().unwrap_or(i32::MAX);
        }
        self.admitted.objects.push(event(self.manifests, &budget, None)?);
        Ok(())
    }
}
