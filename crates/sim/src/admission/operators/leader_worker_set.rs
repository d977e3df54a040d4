//! The groups of a `LeaderWorkerSet`.

use bayplan_kubernetes::wire::operators::LeaderWorkerSet;
use bayplan_kubernetes::wire::operators::keys::{
    LWS_GROUP_INDEX, LWS_GROUP_KEY, LWS_NAME, LWS_REVISION, LWS_SIZE, LWS_WORKER_INDEX,
};
use bayplan_kubernetes::wire::{self, OwnerReference, Text};

use super::pod_set::{PodSet, label_among};
use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::Entry;

const TEMPLATES: &str = "spec.leaderWorkerTemplate";

impl Admission<'_> {
    pub(super) fn leader_worker_set(&mut self, entry: &Entry, set: &LeaderWorkerSet) -> Result<(), Refusal> {
        let (meta, group, count) =
            (&set.metadata, &set.spec.leader_worker_template, set.spec.replicas.unwrap_or(1));
        let size = group.workers().saturating_add(1);
        self.check_count(count, size, "spec.replicas")?;
        let siblings = self.marked(meta, LWS_NAME);
        let leader_field = if group.leader_template.is_some() { "leaderTemplate" } else { "workerTemplate" };
        let add_claims = |admission: &mut Self, pod: &mut wire::Pod, _| {
            admission.make_member_claims(pod, &group.volume_claim_templates)
        };
        for index in 0..count {
            let (name, index) = (format!("{}-{index}", meta.name), Text::from(index.to_string()));
            // A group stays as it is until it is rolled out.
            if siblings.iter().any(|pod| pod.metadata.labels.get(&LWS_GROUP_INDEX) == Some(&index)) {
                continue;
            }
            let pods = |template, field: &str, stateful_set: &str| {
                PodSet::new(meta, &*name, template, format!("{TEMPLATES}.{field}"))
                    .controller(OwnerReference::controller("apps/v1", "StatefulSet", stateful_set))
                    .label(LWS_NAME, &meta.name)
                    .label(LWS_GROUP_INDEX, &index)
                    .label(LWS_GROUP_KEY, &name)
                    .label(LWS_REVISION, label_among(&siblings, LWS_REVISION).unwrap_or("sim"))
                    .annotation(LWS_SIZE, &size)
                    .exclusive(LWS_GROUP_KEY, set.exclusive_topology())
            };
            let leader = pods(group.leader(), leader_field, &meta.name).label(LWS_WORKER_INDEX, "0");
            let leader = self.make_with(entry, leader, add_claims)?;
            let workers = pods(&group.worker_template, "workerTemplate", &name)
                .numbered(1..size, Some(LWS_WORKER_INDEX));
            let workers = self.make_with(entry, workers, add_claims)?;
            if set.leader_goes_first() {
                self.create_after_start(&leader, &workers);
            }
        }
        Ok(())
    }
}
