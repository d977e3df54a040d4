//! What a pod may ask of another scheduler that Bayplan cannot honour. Such a pod waits, and says so.
//!
//! Only conditions are here. A preference that is not followed harms nobody, and must not keep a pod waiting.

use serde_json::Value;

use super::Conversion;
use super::gang::is_placeholder;
use super::key::Key;
use super::known_keys::{
    KAI_NODE_POOL, KOORDINATOR_CPUS, KOORDINATOR_DEVICES, KOORDINATOR_GANG_GROUP, KOORDINATOR_NUMA,
    KOORDINATOR_RESERVATION, KOORDINATOR_TOPOLOGY, VOLCANO_NUMA_POLICY,
};
use crate::wire::{Meta, Pod};

/// Something that another scheduler would enforce.
pub(super) struct Constraint {
    pub(super) keys: &'static [Key],
    /// Whether a key's value is a condition and not a preference.
    pub(super) is_hard: fn(&str) -> bool,
    pub(super) asks_for: &'static str,
    pub(super) way_out: &'static str,
}

const OTHER_SCHEDULER: &str = "remove it, or set spec.schedulerName to a scheduler that does";
const OWN_TOPOLOGY: &str =
    "remove it, and give the pods the annotation bayplan.io/topology-required with a node label's key";
const NUMA: &str = "a node on which the pod's resources align by NUMA node";

const OF_PODS: &[Constraint] = &[
    Constraint {
        keys: &[KAI_NODE_POOL],
        is_hard: |pool| pool != "default",
        asks_for: "a node pool of KAI's",
        way_out: "replace it with a nodeSelector, or with the label bayplan.io/partition",
    },
    Constraint {
        keys: &[VOLCANO_NUMA_POLICY],
        is_hard: |policy| matches!(policy, "restricted" | "single-numa-node"),
        asks_for: NUMA,
        way_out: OTHER_SCHEDULER,
    },
    Constraint {
        keys: &[KOORDINATOR_NUMA],
        is_hard: |json| {
            demands(json, |spec| {
                matches!(spec["numaTopologyPolicy"].as_str(), Some("Restricted" | "SingleNUMANode"))
            })
        },
        asks_for: NUMA,
        way_out: OTHER_SCHEDULER,
    },
    Constraint {
        keys: &[KOORDINATOR_CPUS],
        is_hard: |json| demands(json, |spec| is_set(&spec["requiredCPUBindPolicy"])),
        asks_for: "CPUs that the scheduler picks",
        way_out: OTHER_SCHEDULER,
    },
    Constraint {
        keys: KOORDINATOR_DEVICES,
        is_hard: |json| demands(json, restricts_devices),
        asks_for: "devices that the scheduler picks",
        way_out: "remove it, and ask for the devices with a ResourceClaim",
    },
    Constraint {
        keys: &[KOORDINATOR_RESERVATION],
        is_hard: |_| true,
        asks_for: "room in a Reservation of Koordinator's",
        way_out: OTHER_SCHEDULER,
    },
];

/// These may be on a pod or on its `PodGroup`.
pub(super) const OF_GANGS: &[Constraint] = &[
    Constraint {
        keys: &[KOORDINATOR_GANG_GROUP],
        is_hard: |json| demands(json, |gangs| gangs.as_array().is_none_or(|gangs| gangs.len() > 1)),
        asks_for: "several gangs that start together",
        way_out: "remove it, and make them one gang with the annotation bayplan.io/min-role-members",
    },
    Constraint {
        keys: &[KOORDINATOR_TOPOLOGY],
        is_hard: |json| {
            let is_required = |rule: &Value| rule["strategy"] == "MustGather";
            demands(json, |spec| {
                spec["gatherStrategy"].as_array().is_some_and(|rules| rules.iter().any(is_required))
            })
        },
        asks_for: "nodes of one layer of Koordinator's network topology",
        way_out: OWN_TOPOLOGY,
    },
];

impl Conversion<'_> {
    /// The first condition of the pod that Bayplan cannot honour, in a sentence with the way out.
    pub(super) fn obstacle(&self, pod: &Pod) -> Option<String> {
        if is_placeholder(&pod.metadata) {
            return Some(
                "YuniKorn left this placeholder, and Bayplan holds a gang's room without one; delete it"
                    .to_owned(),
            );
        }
        if pod.spec.workload_ref.is_some() {
            return Some(
                "spec.workloadRef puts the pod in a gang by an API that Kubernetes has replaced; remove it, and \
                 use spec.schedulingGroup with a PodGroup, or the label bayplan.io/gang"
                    .to_owned(),
            );
        }
        self.unmet(OF_PODS, &pod.metadata).or_else(|| self.unmet(OF_GANGS, &pod.metadata))
    }

    /// The first of `constraints` that an object states and no plugin reads, in a sentence with the way out.
    pub(super) fn unmet(&self, constraints: &[Constraint], meta: &Meta) -> Option<String> {
        constraints.iter().find_map(|Constraint { keys, is_hard, asks_for, way_out }| {
            let is_stated = |key: &&Key| key.of(meta).is_some_and(is_hard);
            let key = keys.iter().filter(is_stated).find(|key| !self.is_extracted(**key))?;
            Some(format!("{key} asks for {asks_for}, which Bayplan does not support; {way_out}"))
        })
    }
}

/// JSON that cannot be read may have been meant as a condition.
fn demands(json: &str, is_hard: impl Fn(&Value) -> bool) -> bool {
    serde_json::from_str(json).map_or(true, |value| is_hard(&value))
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// A joint allocation and a partition have their fields at the top, and hints have them under each type of device.
fn restricts_devices(spec: &Value) -> bool {
    const CONDITIONS: [&str; 4] = ["selector", "vfSelector", "requiredTopologyScope", "exclusivePolicy"];
    let mut hints = spec.as_object().into_iter().flat_map(|types| types.values());
    is_set(&spec["requiredScope"])
        || spec["allocatePolicy"] == "Restricted"
        || hints.any(|hint| CONDITIONS.iter().any(|field| is_set(&hint[field])))
}
