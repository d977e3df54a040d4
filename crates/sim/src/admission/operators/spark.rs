//! The driver of a `SparkApplication`, and the executors that it first asks for.

use bayplan_kubernetes::wire::operators::{SparkApplication, SparkPod, SparkSpec};
use bayplan_kubernetes::wire::{self, OwnerReference, Parsed, Text};
use bayplan_resources::{Quantity, ResourceName};

use super::pod_set::{PodSet, label_among};
use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::Entry;

const NAME: &str = "sparkoperator.k8s.io/app-name";
const ID: &str = "spark-app-selector";
const ROLE: &str = "spark-role";
const DRIVER: &str = "driver";
const EXECUTOR: &str = "executor";
const MEBIBYTE: u128 = 1 << 20;
const DEFAULT_MEMORY: u128 = 1024 * MEBIBYTE;
const LEAST_OVERHEAD: u128 = 384 * MEBIBYTE;

impl Admission<'_> {
    pub(super) fn spark_application(
        &mut self,
        entry: &Entry,
        application: &SparkApplication,
    ) -> Result<(), Refusal> {
        let (meta, spec) = (&application.metadata, &application.spec);
        let siblings = self.marked(meta, NAME);
        let id = label_among(&siblings, ID).map_or_else(|| format!("spark-{}", meta.name), str::to_owned);
        let pods = |name: &str, settings: Settings<'_>| {
            Ok::<_, Refusal>(
                PodSet::new(meta, name, &settings.template()?, format!("spec.{}.template", settings.role))
                    .label(NAME, &meta.name)
                    .label(ID, &id)
                    .label(ROLE, settings.role)
                    .among(&siblings, &[ROLE]),
            )
        };
        let driver_name = format!("{}-driver", meta.name);
        let driver = pods(&driver_name, Settings { spec, pod: &spec.driver, role: DRIVER })?
            .controlled_by(application);
        let settings = Settings { spec, pod: &spec.executor, role: EXECUTOR };
        let executors = pods(&format!("{}-exec", meta.name), settings)?
            .controller(OwnerReference::controller("v1", "Pod", &driver_name))
            .numbered(1..settings.executors().saturating_add(1), None);
        let driver = self.make(entry, driver)?;
        let executors = self.make(entry, executors)?;
        self.create_after_start(&driver, &executors);
        Ok(())
    }
}

/// What an application says of the pods of one role.
#[derive(Clone, Copy)]
struct Settings<'a> {
    spec: &'a SparkSpec,
    pod: &'a SparkPod,
    role: &'static str,
}

impl<'a> Settings<'a> {
    fn executors(self) -> u32 {
        let (given, dynamic) = (
            self.pod.instances.or_else(|| self.property("instances")?.parse().ok()),
            &self.spec.dynamic_allocation,
        );
        if dynamic.enabled {
            let wanted = given.unwrap_or(0).max(dynamic.initial_executors).max(dynamic.min_executors);
            wanted.min(dynamic.max_executors.unwrap_or(u32::MAX))
        } else {
            given.unwrap_or(1)
        }
    }

    fn template(self) -> Result<wire::Pod, Refusal> {
        let (Self { spec, pod: given, .. }, mut pod) = (self, self.pod.template.clone());
        for (from, to) in
            [(&given.labels, &mut pod.metadata.labels), (&given.annotations, &mut pod.metadata.annotations)]
        {
            from.iter().for_each(|(key, value)| to.insert(key.clone(), value.clone()));
        }
        for (key, value) in spec.node_selector.iter().chain(given.node_selector.iter()) {
            pod.spec.node_selector.insert(key.clone(), value.clone());
        }
        if !spec.batch_scheduler_options.queue.is_empty() {
            let key = if spec.batch_scheduler == "yunikorn" {
                "yunikorn.apache.org/queue"
            } else {
                "scheduling.volcano.sh/queue-name"
            };
            pod.metadata.annotations.insert(key.into(), spec.batch_scheduler_options.queue.clone());
        }
        pod.spec.affinity = given.affinity.clone().unwrap_or(pod.spec.affinity);
        pod.spec.tolerations.extend_from_slice(&given.tolerations);
        set_if_given(&mut pod.spec.scheduler_name, &given.scheduler_name);
        set_if_given(&mut pod.spec.scheduler_name, &spec.batch_scheduler);
        set_if_given(&mut pod.spec.priority_class_name, &given.priority_class_name);

        if pod.spec.containers.is_empty() {
            pod.spec.containers.push(wire::Container::default());
        }
        let containers = &mut pod.spec.containers;
        let main = containers.iter().position(|container| container.name.starts_with("spark-kubernetes-"));
        let container = &mut containers[main.unwrap_or(0)];
        set_if_given(&mut container.image, &spec.image);
        let memory = Quantity::from_units(&ResourceName::MEMORY, self.memory()?);
        let gpu = given
            .gpu
            .iter()
            .map(|gpu| (ResourceName::from(gpu.name.as_str()), Quantity::from(u64::from(gpu.quantity))));
        for (name, quantity) in [(ResourceName::MEMORY, memory)].into_iter().chain(gpu) {
            container.resources.requests.insert(name.clone(), Parsed::Valid(quantity));
            container.resources.limits.insert(name, Parsed::Valid(quantity));
        }
        container.resources.requests.insert(ResourceName::CPU, Parsed::Valid(self.cpu()?));
        Ok(pod)
    }

    fn cpu(self) -> Result<Quantity, Refusal> {
        if self.pod.core_request.is_empty() {
            let cores = self.pod.cores.or_else(|| self.property("cores")?.parse().ok());
            return Ok(u64::from(cores.unwrap_or(1)).into());
        }
        let field = || format!("spec.{}.coreRequest", self.role);
        self.pod
            .core_request
            .parse::<Quantity>()
            .map_err(|error| Refusal::invalid(field(), error.to_string()))
    }

    /// The heap, and what Spark adds to it.
    fn memory(self) -> Result<u128, Refusal> {
        let heap = self.size(&self.pod.memory, "memory")?.unwrap_or(DEFAULT_MEMORY);
        let overhead = match self.size(&self.pod.memory_overhead, "memoryOverhead")? {
            Some(overhead) => overhead,
            None => (heap.saturating_mul(self.overhead_per_mille()?) / 1000).max(LEAST_OVERHEAD),
        };
        let python = if self.role == EXECUTOR { self.size("", "pyspark.memory")? } else { None };
        Ok(heap.saturating_add(overhead).saturating_add(python.unwrap_or(0)) / MEBIBYTE * MEBIBYTE)
    }

    fn overhead_per_mille(self) -> Result<u128, Refusal> {
        let factor = &self.spec.memory_overhead_factor;
        if factor.is_empty() {
            return Ok(if matches!(self.spec.r#type.as_str(), "Python" | "R") { 400 } else { 100 });
        }
        // The units of a CPU are thousandths.
        factor.parse::<Quantity>().ok().and_then(|factor| factor.units(&ResourceName::CPU).ok()).ok_or_else(
            || {
                Refusal::invalid(
                    "spec.memoryOverheadFactor",
                    format!("{factor:?} is not a fraction; write it like \"0.1\""),
                )
            },
        )
    }

    /// The bytes that the field `name` has `given`, else Spark's property of that name.
    fn size(self, given: &str, name: &str) -> Result<Option<u128>, Refusal> {
        let (text, field) = match self.property(name) {
            _ if !given.is_empty() => (given, format!("spec.{}.{name}", self.role)),
            Some(text) => (text, format!("spec.sparkConf.spark.{}.{name}", self.role)),
            None => return Ok(None),
        };
        let cause = || format!("{text:?} is not a size that Spark takes; write it like 512m or 4g");
        bytes(text).map(Some).ok_or_else(|| Refusal::invalid(field, cause()))
    }

    fn property(self, name: &str) -> Option<&'a str> {
        self.spec.spark_conf.get(&format!("spark.{}.{name}", self.role).as_str()).map(Text::as_str)
    }
}

/// A size as the JVM writes it. A bare number is in mebibytes.
fn bytes(text: &str) -> Option<u128> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit {
        "b" => 0,
        "k" | "kb" => 10,
        "" | "m" | "mb" => 20,
        "g" | "gb" => 30,
        "t" | "tb" => 40,
        _ => return None,
    };
    Some(u128::from(number.parse::<u32>().ok()?) << shift)
}

fn set_if_given(field: &mut Text, given: &Text) {
    if !given.is_empty() {
        field.clone_from(given);
    }
}
