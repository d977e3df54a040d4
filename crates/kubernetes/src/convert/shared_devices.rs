//! Requests for a device, or part of one, that a scheduler has to pick and record on the pod.
//!
//! Bound without that record, the pod gets no device, the wrong one, or is refused by its node. Some of these systems
//! do the work in an extender, so the loop lets the pod through if one is asked about it.

use bayplan_resources::Amount;

use super::Conversion;
use super::known_keys::{GPU_FRACTION, HAMI_GPU_CHOICE, HAMI_NUMA_BIND};
use super::unsupported::Constraint;
use crate::wire::Meta;

const WHOLE_GPU: &str = "nvidia.com/gpu";

const RESOURCES: &[&str] = &[
    "aliyun.com/gpu-mem",
    "koordinator.sh/fpga",
    "koordinator.sh/gpu",
    "koordinator.sh/gpu-core",
    "koordinator.sh/gpu-memory",
    "koordinator.sh/gpu-memory-ratio",
    "koordinator.sh/gpu.shared",
    "koordinator.sh/rdma",
    "nvidia.com/gpucores",
    "nvidia.com/gpumem",
    "nvidia.com/gpumem-percentage",
    "volcano.sh/gpu-memory",
    "volcano.sh/gpu-number",
];

const WITHOUT_A_GPU: &[Constraint] = &[Constraint {
    keys: GPU_FRACTION,
    is_hard: |size| size.trim().parse::<f64>() != Ok(0.0),
    asks_for: "part of a GPU",
    way_out: "remove it, and request a whole GPU, or part of one with a ResourceClaim",
}];

const GPU_CHOICE: &str = "GPUs that the scheduler picks";
const SELECT_OR_EXTEND: &str =
    "replace it with a nodeSelector or a ResourceClaim, or configure HAMi's extender";
const WITH_A_GPU: &[Constraint] = &[
    Constraint { keys: HAMI_GPU_CHOICE, is_hard: |_| true, asks_for: GPU_CHOICE, way_out: SELECT_OR_EXTEND },
    Constraint {
        keys: &[HAMI_NUMA_BIND],
        is_hard: |value| super::lifetime::flag(value) == Some(true),
        asks_for: GPU_CHOICE,
        way_out: SELECT_OR_EXTEND,
    },
];

impl Conversion<'_> {
    /// The pod's first request for a device that Bayplan cannot pick, in a sentence with the way out.
    pub(super) fn shared_device(&self, meta: &Meta, requests: &Amount) -> Option<String> {
        let mut names = requests.iter().map(|(name, _)| name.as_str());
        if let Some(name) = names.clone().find(|name| needs_assignment(name)) {
            return Some(format!(
                "the resource {name} needs a scheduler to assign a device and record it on the pod, which Bayplan \
                 does not do; request whole devices or use a ResourceClaim, or leave the pod to a scheduler or an \
                 extender that does"
            ));
        }
        self.unmet(if names.any(|name| name == WHOLE_GPU) { WITH_A_GPU } else { WITHOUT_A_GPU }, meta)
    }
}

fn needs_assignment(resource: &str) -> bool {
    RESOURCES.contains(&resource)
        || resource.starts_with("volcano.sh/vgpu-")
        || (resource.starts_with("huawei.com/Ascend") && resource.ends_with("-memory"))
}
