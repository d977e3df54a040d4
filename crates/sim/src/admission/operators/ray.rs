//! The pods of a `RayCluster`, and the cluster and the submitter of a `RayJob`.

use bayplan_kubernetes::wire::operators::keys::{RAY_GROUP, RAY_NODE_TYPE, RAY_REPLICA};
use bayplan_kubernetes::wire::operators::{JobSpec, OperatorObject, RayCluster, RayJob};
use bayplan_kubernetes::wire::{self, Meta, Parsed, Resource};
use bayplan_resources::{Quantity, ResourceName};

use super::pod_set::PodSet;
use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::Entry;

const CLUSTER: &str = "ray.io/cluster";
const MEBIBYTE: u128 = 1 << 20;

impl Admission<'_> {
    /// `field` is the path of the cluster's spec in the entry.
    pub(super) fn ray_cluster(
        &mut self,
        entry: &Entry,
        cluster: &RayCluster,
        field: &str,
    ) -> Result<Vec<usize>, Refusal> {
        let (meta, spec) = (&cluster.metadata, &cluster.spec);
        let siblings = self.marked(meta, CLUSTER);
        let nodes = |name: String, template, field, (node_type, group): (&str, &str)| {
            PodSet::new(meta, name, template, field)
                .controlled_by(cluster)
                .label(CLUSTER, &meta.name)
                .label("ray.io/is-ray-node", "yes")
                .label(RAY_NODE_TYPE, node_type)
                .label(RAY_GROUP, group)
                .among(&siblings, &[RAY_NODE_TYPE, RAY_GROUP])
        };
        let (name, template) = (format!("{}-head", meta.name), &spec.head_group_spec.template);
        let mut head =
            nodes(name, template, format!("{field}.headGroupSpec.template"), ("head", "headgroup"));
        if spec.enable_in_tree_autoscaling {
            let mut autoscaler = container("autoscaler", 512);
            autoscaler.resources = spec.autoscaler_options.resources.clone().unwrap_or(autoscaler.resources);
            head.spec_mut().containers.push(autoscaler);
        }
        let mut pods = self.make(entry, head)?;
        for (position, group) in spec.worker_group_specs.iter().enumerate() {
            let (name, hosts) = (format!("{}-{}-worker", meta.name, group.group_name), group.hosts());
            let field = format!("{field}.workerGroupSpecs[{position}].template");
            let workers = nodes(name, &group.template, field, ("worker", &group.group_name))
                .numbered(0..group.desired().saturating_mul(hosts), None);
            pods.extend(self.make_with(entry, workers, |_, pod, index| {
                if hosts > 1 {
                    let (labels, replica) = (&mut pod.metadata.labels, index / hosts);
                    labels.insert(RAY_REPLICA.into(), format!("{}-{replica}", group.group_name).into());
                    labels.insert("ray.io/worker-group-replica-index".into(), replica.to_string().into());
                    labels.insert("ray.io/replica-host-index".into(), (index % hosts).to_string().into());
                }
                Ok(())
            })?);
        }
        Ok(pods)
    }

    pub(super) fn ray_job(&mut self, entry: &Entry, job: &RayJob) -> Result<(), Refusal> {
        let cluster = match self.cluster_of(job) {
            Some(cluster) => self.ray_cluster(entry, &cluster, "spec.rayClusterSpec")?,
            None => Vec::new(),
        };
        if !matches!(job.spec.submission_mode.as_str(), "" | "K8sJobMode") {
            return Ok(());
        }
        let mut by_default = wire::Pod::default();
        by_default.spec.containers.push(container("ray-job-submitter", 200));
        let (meta, template) =
            (&job.metadata, job.spec.submitter_pod_template.as_ref().unwrap_or(&by_default));
        let submitter =
            PodSet::new(meta, meta.name.clone(), template, "spec.submitterPodTemplate".to_owned())
                .of_job(&JobSpec::default(), false)
                .among(&self.marked(meta, Meta::JOB_NAME), &[]);
        let submitter = self.make(entry, submitter)?;
        self.create_after_start(&cluster, &submitter);
        Ok(())
    }

    /// The cluster that a job makes, unless it uses another or the input has that.
    pub(super) fn cluster_of(&self, job: &RayJob) -> Option<RayCluster> {
        let spec = job.spec.ray_cluster_spec.as_ref().filter(|_| job.spec.cluster_selector.is_empty())?;
        let is_its_own = |meta: &Meta| {
            meta.namespace == job.metadata.namespace
                && meta
                    .controller()
                    .is_some_and(|owner| owner.kind == RayJob::KIND && owner.name == job.metadata.name)
        };
        if self
            .operator_objects()
            .any(|object| matches!(object, OperatorObject::RayCluster(_)) && is_its_own(object.meta()))
        {
            return None;
        }
        let mut cluster = RayCluster::default();
        (cluster.metadata, cluster.spec) = (job.metadata.clone(), spec.clone());
        cluster.metadata.uid.clear();
        cluster.metadata.name = match job.status.ray_cluster_name.as_str() {
            "" => format!("{}-raycluster", job.metadata.name).into(),
            name => name.into(),
        };
        Some(cluster)
    }
}

/// A container of the operator's own making, each of which asks for half a core.
fn container(name: &str, mebibytes: u128) -> wire::Container {
    let mut container = wire::Container::default();
    container.name = name.into();
    for (resource, units) in [(ResourceName::CPU, 500), (ResourceName::MEMORY, mebibytes * MEBIBYTE)] {
        let quantity = Quantity::from_units(&resource, units);
        container.resources.requests.insert(resource, Parsed::Valid(quantity));
    }
    container
}
