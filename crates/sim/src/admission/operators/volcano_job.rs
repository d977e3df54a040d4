//! The `PodGroup` and the pods of Volcano's `Job`.

use bayplan_kubernetes::wire::operators::{VolcanoJob, VolcanoTask};
use bayplan_kubernetes::wire::{self, Text};

use super::pod_set::PodSet;
use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::{Body, Entry};

const JOB_NAME: &str = "volcano.sh/job-name";
const TASK: &str = "volcano.sh/task-spec";
const PARTITION: &str = "volcano.sh/partition-id";
const GROUP: &str = "scheduling.k8s.io/group-name";

impl Admission<'_> {
    pub(super) fn volcano_job(&mut self, entry: &Entry, job: &VolcanoJob) -> Result<(), Refusal> {
        let (meta, spec) = (&job.metadata, &job.spec);
        let siblings = self.marked(meta, JOB_NAME);
        let of_siblings = siblings.iter().find_map(|pod| pod.metadata.annotations.get(&GROUP)).cloned();
        let by_uid = || format!("{}-{}", meta.name, meta.uid).trim_end_matches('-').into();
        let group = pod_group(job, of_siblings.unwrap_or_else(by_uid));
        let is_this_group =
            |other: &wire::Meta| other.namespace == meta.namespace && other.name == group.metadata.name;
        let mut entries = self.manifests.entries.iter();
        if !entries
            .any(|entry| matches!(&entry.body, Body::VolcanoGroup(given) if is_this_group(&given.metadata)))
        {
            self.admitted.objects.push(self.manifests.event(&group, None)?);
        }
        for (position, task) in spec.tasks.iter().enumerate() {
            let (name, field) = (task_name(task, position), format!("spec.tasks[{position}].template"));
            let mut pods = PodSet::new(meta, format!("{}-{name}", meta.name), &task.template, field)
                .controlled_by(job)
                .numbered(0..task.replicas, Some("volcano.sh/task-index"))
                .label(JOB_NAME, &meta.name)
                .label("volcano.sh/job-namespace", &meta.namespace)
                .label(TASK, &name)
                .annotation(TASK, &name)
                .annotation(GROUP, &group.metadata.name)
                .among(&siblings, &[TASK]);
            let of_pod = pods.spec_mut();
            for (own, of_job) in [
                (
                    &mut of_pod.scheduler_name,
                    if spec.scheduler_name.is_empty() { "volcano" } else { &spec.scheduler_name },
                ),
                (&mut of_pod.priority_class_name, &spec.priority_class_name),
            ] {
                if own.is_empty() {
                    *own = of_job.into();
                }
            }
            self.make_with(entry, pods, |_, pod, index| {
                let size = task.partition_policy.as_ref().map(|policy| policy.partition_size);
                if let Some(partition) = size.and_then(|size| index.checked_div(size)) {
                    pod.metadata.labels.insert(PARTITION.into(), partition.to_string().into());
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

fn pod_group(VolcanoJob { metadata, spec, .. }: &VolcanoJob, name: Text) -> wire::VolcanoPodGroup {
    let mut group = wire::VolcanoPodGroup::default();
    (group.metadata.namespace, group.metadata.name) = (metadata.namespace.clone(), name);
    group.metadata.creation_timestamp.clone_from(&metadata.creation_timestamp);
    for (position, task) in spec.tasks.iter().enumerate() {
        let partitions = task.partition_policy.as_ref().filter(|policy| policy.min_partitions > 0);
        let of_partitions =
            partitions.map(|policy| policy.min_partitions.saturating_mul(policy.partition_size));
        let minimum = i64::from(task.min_available.or(of_partitions).unwrap_or(task.replicas));
        group.spec.min_task_member.insert(task_name(task, position), minimum);
        group.spec.min_member += minimum;
        group.spec.sub_group_policy.extend(subgroups(task, position));
    }
    if spec.min_available > 0 {
        group.spec.min_member = spec.min_available.into();
    }
    group.spec.queue.clone_from(&spec.queue);
    group.spec.priority_class_name.clone_from(&spec.priority_class_name);
    group.spec.network_topology.clone_from(&spec.network_topology);
    group
}

/// One subgroup for each partition of a task.
fn subgroups(task: &VolcanoTask, position: usize) -> Option<wire::SubGroupPolicy> {
    let (partitions, name) = (task.partition_policy.as_ref()?, task_name(task, position));
    let (mut policy, mut of_task) = (wire::SubGroupPolicy::default(), wire::TextMap::default());
    of_task.insert(TASK.into(), name.clone());
    policy.name = name;
    policy.sub_group_size = Some(partitions.partition_size.into());
    policy.min_sub_groups = partitions.min_partitions.into();
    policy.label_selector = Some(of_task.into());
    policy.match_label_keys = vec![PARTITION.into()];
    policy.network_topology.clone_from(&partitions.network_topology);
    Some(policy)
}

fn task_name(task: &VolcanoTask, position: usize) -> Text {
    if task.name.is_empty() { format!("default{position}").into() } else { task.name.clone() }
}
