//! Like pods of an operator's object, and how those that the input lacks are made.

use std::collections::BTreeSet;
use std::ops::Range;

use bayplan_kubernetes::wire::operators::JobSpec;
use bayplan_kubernetes::wire::operators::keys::COMPLETION_INDEX;
use bayplan_kubernetes::wire::{self, Meta, Operator, OwnerReference, Requirement, Resource, Text};

use crate::admission::timing::created;
use crate::admission::{Admission, Arrival, Mode, Timing, is_live};
use crate::error::Refusal;
use crate::manifests::{Body, Entry};

pub(super) struct PodSet<'a> {
    /// The path of the template in the object.
    field: String,
    /// Each pod, but for its index. Its name is the start of theirs.
    pod: wire::Pod,
    /// The indexes of all its pods. With `None` there is one pod, which has the name as it is.
    indexes: Option<Range<u32>>,
    index_label: Option<&'static str>,
    /// How many run at once.
    at_once: u32,
    /// Those of its pods that are in the input.
    existing: Vec<&'a wire::Pod>,
}

impl<'a> PodSet<'a> {
    /// One pod in the namespace of `object`, and as old as that.
    pub(super) fn new(object: &Meta, name: impl Into<Text>, template: &wire::Pod, field: String) -> Self {
        let mut pod = wire::Pod::default();
        (pod.metadata.namespace, pod.metadata.name) = (object.namespace.clone(), name.into());
        pod.metadata.creation_timestamp.clone_from(&object.creation_timestamp);
        pod.metadata.labels = template.metadata.labels.clone();
        pod.metadata.annotations = template.metadata.annotations.clone();
        pod.spec = template.spec.clone();
        Self { field, pod, indexes: None, index_label: None, at_once: u32::MAX, existing: Vec::new() }
    }

    /// A pod for each index, which has that in its name and in `label`.
    pub(super) fn numbered(self, indexes: Range<u32>, label: Option<&'static str>) -> Self {
        Self { indexes: Some(indexes), index_label: label, ..self }
    }

    /// As the pods of a Job that has the set's name.
    pub(super) fn of_job(mut self, spec: &JobSpec, is_indexed: bool) -> Self {
        let (name, all) = (self.pod.metadata.name.clone(), spec.completions.unwrap_or(spec.pods_at_once()));
        self.at_once = spec.pods_at_once();
        let uid = format!("simulated-job-{name}");
        self.numbered(0..all, is_indexed.then_some(COMPLETION_INDEX))
            .label(Meta::JOB_NAME, &name)
            .label("job-name", &name)
            .label("batch.kubernetes.io/controller-uid", &uid)
            .label("controller-uid", &uid)
            .controller(OwnerReference::controller("batch/v1", "Job", &name))
    }

    pub(super) fn label(mut self, key: &str, value: &(impl ToString + ?Sized)) -> Self {
        self.pod.metadata.labels.insert(key.into(), value.to_string().into());
        self
    }

    pub(super) fn annotation(mut self, key: &str, value: &(impl ToString + ?Sized)) -> Self {
        self.pod.metadata.annotations.insert(key.into(), value.to_string().into());
        self
    }

    pub(super) fn controller(mut self, owner: OwnerReference) -> Self {
        self.pod.metadata.owner_references = vec![owner];
        self
    }

    pub(super) fn controlled_by<T: Resource>(self, object: &T) -> Self {
        let api_version = format!("{}/{}", T::GROUP, T::VERSION);
        let mut owner = OwnerReference::controller(&api_version, T::KIND, &object.meta().name);
        owner.uid.clone_from(&object.meta().uid);
        self.controller(owner)
    }

    /// Takes those of `siblings` that have its values of these labels for pods that it has already.
    pub(super) fn among(mut self, siblings: &[&'a wire::Pod], keys: &[&str]) -> Self {
        let labels = &self.pod.metadata.labels;
        let is_own =
            |pod: &&wire::Pod| keys.iter().all(|key| pod.metadata.labels.get(key) == labels.get(key));
        self.existing = siblings.iter().copied().filter(is_own).collect();
        self
    }

    /// Keeps the pods with its value of the label `key` to one domain of `topology`, and all others with that label
    /// out of it.
    pub(super) fn exclusive(mut self, key: &str, topology: Option<&Text>) -> Self {
        let Some((topology, own)) = topology.zip(self.pod.metadata.labels.get(&key)) else { return self };
        let term = |requirements| {
            let (mut term, mut selector) = (wire::PodAffinityTerm::default(), wire::LabelSelector::default());
            selector.match_expressions = requirements;
            (term.label_selector, term.topology_key) = (Some(selector), topology.clone());
            term
        };
        let mut has_key = Requirement::new(key, Operator::Exists, "");
        has_key.values.clear();
        let affinity = &mut self.pod.spec.affinity;
        affinity.pod_affinity.required.push(term(vec![Requirement::new(key, Operator::In, own)]));
        affinity
            .pod_anti_affinity
            .required
            .push(term(vec![has_key, Requirement::new(key, Operator::NotIn, own)]));
        self
    }

    pub(super) fn spec_mut(&mut self) -> &mut wire::PodSpec {
        &mut self.pod.spec
    }

    /// The indexes that have no pod in the input.
    fn lacking(&self) -> impl Iterator<Item = u32> + use<> {
        let index_of = |pod: &&wire::Pod| pod.metadata.labels.get(&self.index_label?)?.parse().ok();
        let taken: BTreeSet<u32> = self.existing.iter().filter_map(index_of).collect();
        let unnumbered = self.existing.iter().filter(|pod| index_of(pod).is_none()).count();
        self.indexes.clone().unwrap_or(0..1).filter(move |index| !taken.contains(index)).skip(unnumbered)
    }

    /// A plugin that reads raw fields finds those of the template.
    fn entry_with_template(&self, entry: &Entry) -> Option<Entry> {
        let pointer = format!("/{}", self.field.replace(['.', '['], "/").replace(']', ""));
        Some(Entry {
            raw: entry.raw.as_ref()?.pointer(&pointer).cloned(),
            origin: entry.origin.clone(),
            identity: entry.identity.clone(),
            body: Body::Pod(Box::default()),
            ..*entry
        })
    }
}

/// The value that the first of `pods` with this label has.
pub(super) fn label_among<'a>(pods: &[&'a wire::Pod], key: &str) -> Option<&'a str> {
    pods.iter().find_map(|pod| pod.metadata.labels.get(&key)).map(Text::as_str)
}

impl<'a> Admission<'a> {
    /// The pods in the input that run, wait or have succeeded, and that have the name of `object` in the label `key`.
    pub(super) fn marked(&self, object: &Meta, key: &str) -> Vec<&'a wire::Pod> {
        let counts = |pod: &wire::Pod| is_live(pod) || pod.status.phase == wire::Phase::Succeeded;
        let is_marked =
            |meta: &Meta| meta.namespace == object.namespace && meta.labels.get(&key) == Some(&object.name);
        self.manifests.pods().filter(|pod| is_marked(&pod.metadata) && counts(pod)).collect()
    }

    /// Refuses `groups` of `size` pods if they would be too many, before any is made.
    pub(super) fn check_count(&mut self, groups: u32, size: u32, field: &str) -> Result<(), Refusal> {
        let made = self.made;
        self.reserve((groups as usize).saturating_mul(size as usize), field)?;
        self.made = made;
        Ok(())
    }

    /// Makes the pods that a set lacks, and returns their positions.
    pub(super) fn make(&mut self, entry: &Entry, set: PodSet<'a>) -> Result<Vec<usize>, Refusal> {
        self.make_with(entry, set, |_, _, _| Ok(()))
    }

    /// The same, with `finish` called on each pod and its index.
    pub(super) fn make_with(
        &mut self,
        entry: &Entry,
        mut set: PodSet<'a>,
        finish: impl Fn(&mut Self, &mut wire::Pod, u32) -> Result<(), Refusal>,
    ) -> Result<Vec<usize>, Refusal> {
        let meta = &mut set.pod.metadata;
        let is_dated = self.mode == Mode::Replay && set.existing.is_empty();
        meta.creation_timestamp = if is_dated { created(meta)?.map(wire::Time::Valid) } else { None };
        // A gang tells controllers apart by UID, so new pods say what their siblings say.
        if let Some(owner) = set.existing.iter().find_map(|pod| pod.metadata.controller()) {
            meta.owner_references = vec![owner.clone()];
        }
        let lacking =
            set.indexes.as_ref().map_or(1, ExactSizeIterator::len).saturating_sub(set.existing.len());
        let wave =
            (set.at_once as usize).saturating_sub(set.existing.iter().filter(|pod| is_live(pod)).count());
        let count = if self.mode == Mode::Replay && set.at_once > 0 { lacking } else { lacking.min(wave) };
        self.reserve(count, &set.field)?;

        let (first, with_template) = (self.admitted.pods.len(), set.entry_with_template(entry));
        let entry = with_template.as_ref().unwrap_or(entry);
        for (position, index) in set.lacking().take(count).enumerate() {
            let mut pod = set.pod.clone();
            let meta = &mut pod.metadata;
            if set.indexes.is_some() {
                meta.name = format!("{}-{index}", meta.name).into();
            }
            while !self.names.insert((meta.namespace.clone(), meta.name.clone())) {
                meta.name.push_str("-new");
            }
            if let Some(key) = set.index_label {
                meta.labels.insert(key.into(), index.to_string().into());
            }
            finish(self, &mut pod, index)?;
            let admitted = self.timing(entry, &pod).and_then(|timing| {
                let arrival = if position < wave { timing.arrival } else { Arrival::InTurn };
                self.admit_on(Timing { arrival, ..timing }, entry, pod)
            });
            admitted.map_err(|refusal| refusal.under(&set.field))?;
        }
        Ok((first..self.admitted.pods.len()).collect())
    }
}
