//! The objects that only the API server and the controllers read, and so the daemon does not.

use super::decode::decode;
use crate::error::Refusal;
use bayplan_kubernetes::wire::{self, Condition, Quantities, TextMap, null_as_default};
use serde::Deserialize;
use serde_json::Value;

/// Any of the kinds that make pods from a template.
#[derive(Debug, Deserialize)]
pub(crate) struct Workload {
    pub(crate) metadata: wire::Meta,
    pub(crate) spec: WorkloadSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) status: JobStatus,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map of fields")]
pub(crate) struct WorkloadSpec {
    pub(crate) template: wire::Pod,
    pub(crate) selector: Option<wire::LabelSelector>,
    pub(crate) replicas: Option<u32>,
    pub(crate) ordinals: Option<Ordinals>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) volume_claim_templates: Vec<wire::PersistentVolumeClaim>,
    pub(crate) parallelism: Option<u32>,
    pub(crate) completions: Option<u32>,
    pub(crate) completion_mode: Option<wire::Text>,
    pub(crate) suspend: Option<bool>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Ordinals {
    pub(crate) start: Option<u32>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct ClaimTemplate {
    pub(crate) spec: wire::ResourceClaim,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct JobStatus {
    pub(crate) succeeded: Option<u32>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PriorityClass {
    #[serde(default)]
    pub(crate) value: i32,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) global_default: bool,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) preemption_policy: wire::PreemptionPolicy,
}

#[derive(Debug, Deserialize)]
pub(crate) struct RuntimeClass {
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) overhead: Overhead,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) scheduling: RuntimeScheduling,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overhead {
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) pod_fixed: Quantities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RuntimeScheduling {
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) node_selector: TextMap,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) tolerations: Vec<wire::Toleration>,
}

/// The part of a disruption budget that only its controller reads.
#[derive(Debug, Deserialize)]
pub(super) struct Budget {
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) spec: BudgetSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BudgetSpec {
    pub(super) min_available: Option<Value>,
    pub(super) max_unavailable: Option<Value>,
}

/// How many pods a disruption budget keeps, from which its controller works out the status.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BudgetRule {
    MinAvailable(Count),
    MaxUnavailable(Count),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Count {
    Pods(usize),
    Percent(usize),
}

impl Count {
    pub(super) fn read(value: &Value) -> Option<Self> {
        match value.as_str() {
            Some(text) => {
                text.strip_suffix('%')?.parse().ok().filter(|share| *share <= 100).map(Self::Percent)
            }
            None => value.as_u64()?.try_into().ok().map(Self::Pods),
        }
    }

    pub(crate) fn of(self, total: usize) -> usize {
        match self {
            Self::Pods(count) => count,
            Self::Percent(share) => (total * share).div_ceil(100),
        }
    }
}

pub(super) fn budget_rule(budget: &Value) -> Result<Option<BudgetRule>, Refusal> {
    let Budget { spec } = decode(budget)?;
    let count = |key: &str, given: Option<Value>| {
        let refusal =
            || Refusal::invalid(format!("spec.{key}"), "must be a count, or a share such as \"50%\"");
        given.map(|given| Count::read(&given).ok_or_else(refusal)).transpose()
    };
    let rule =
        match (count("minAvailable", spec.min_available)?, count("maxUnavailable", spec.max_unavailable)?) {
            (Some(_), Some(_)) => {
                return Err(Refusal::invalid("spec", "sets both minAvailable and maxUnavailable; keep one"));
            }
            (least, most) => least.map(BudgetRule::MinAvailable).or(most.map(BudgetRule::MaxUnavailable)),
        };
    // `kubectl create --dry-run` prints a status of zeros that no controller wrote.
    let status = &budget["status"];
    let is_placeholder = status["expectedPods"] == 0 && status["disruptionsAllowed"] == 0;
    Ok(rule.filter(|_| status["disruptionsAllowed"].is_null() || is_placeholder))
}
