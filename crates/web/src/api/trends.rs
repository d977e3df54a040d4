//! Utilisation, the queues' usage and waits, over time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{PartitionSample, Sample};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MOST_QUEUES: usize = 8;

/// Series over time. Each has one item for each of `times`, which holds until the next.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Trends {
    /// Unix times, in seconds.
    pub times: Vec<f64>,
    /// The pods that have started since the time before.
    pub starts: Vec<u32>,
    /// The mean of their waits; null if none has.
    pub mean_wait: Vec<Option<f64>>,
    /// The longest of their waits.
    pub longest_wait: Vec<Option<f64>>,
    /// The partitions, by name.
    pub partitions: Vec<PartitionTrend>,
}

/// One partition over time.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PartitionTrend {
    /// Its name.
    pub name: String,
    /// How many of its pods are on nodes.
    pub running: Vec<usize>,
    /// How many wait.
    pub waiting: Vec<usize>,
    /// What its queues share, by resource.
    pub usable: BTreeMap<String, Vec<f64>>,
    /// What they use.
    pub used: BTreeMap<String, Vec<f64>>,
    /// The eight leaf queues that have used the most, by path.
    pub queues: Vec<QueueTrend>,
}

/// One queue over time.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueTrend {
    /// Its full path.
    pub path: String,
    /// What it uses, by resource. It reads 0 while it is not among the twelve largest.
    pub used: BTreeMap<String, Vec<f64>>,
}

impl Trends {
    pub(crate) fn of(samples: &[Arc<Sample>]) -> Self {
        let names: BTreeSet<_> =
            samples.iter().flat_map(|sample| &sample.partitions).map(|partition| &partition.name).collect();
        let since_epoch =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        Self {
            times: samples.iter().map(|sample| since_epoch(sample.time)).collect(),
            starts: samples.iter().map(|sample| sample.starts).collect(),
            mean_wait: samples
                .iter()
                .map(|sample| Some(sample.total_wait.checked_div(sample.starts)?.as_secs_f64()))
                .collect(),
            longest_wait: samples
                .iter()
                .map(|sample| (sample.starts > 0).then_some(sample.longest_wait.as_secs_f64()))
                .collect(),
            partitions: names.into_iter().map(|name| PartitionTrend::of(samples, name)).collect(),
        }
    }
}

impl PartitionTrend {
    fn of(samples: &[Arc<Sample>], name: &Name) -> Self {
        let parts: Vec<_> =
            samples.iter().map(|sample| sample.partitions.iter().find(|part| part.name == *name)).collect();
        let resources: BTreeSet<&ResourceName> =
            parts.iter().flatten().flat_map(|part| &part.resources).collect();
        let series = |figures: &dyn Fn(&PartitionSample) -> Option<&Vec<f64>>| {
            let figure = |part: &PartitionSample, resource| {
                figures(part)?.get(part.resources.iter().position(|name| name == resource)?).copied()
            };
            let over_time = |resource| {
                parts
                    .iter()
                    .map(|part| part.and_then(|sampled| figure(sampled, resource)).unwrap_or(0.0))
                    .collect()
            };
            resources.iter().map(|resource| (resource.to_string(), over_time(*resource))).collect()
        };
        let queues = busiest(&parts).into_iter().map(|path| QueueTrend {
            path: path.to_string(),
            used: series(&|part| part.queues.iter().find(|(queue, _)| queue == path).map(|(_, used)| used)),
        });
        Self {
            name: name.to_string(),
            running: parts.iter().map(|part| part.map_or(0, |sampled| sampled.running)).collect(),
            waiting: parts.iter().map(|part| part.map_or(0, |sampled| sampled.waiting)).collect(),
            usable: series(&|part| Some(&part.usable)),
            used: series(&|part| Some(&part.used)),
            queues: queues.collect(),
        }
    }
}

fn busiest<'a>(parts: &[Option<&'a PartitionSample>]) -> BTreeSet<&'a QueuePath> {
    let mut shares = BTreeMap::<_, f64>::new();
    for part in parts.iter().flatten() {
        for (path, used) in &part.queues {
            *shares.entry(path).or_default() +=
                used.iter().zip(&part.usable).map(|(amount, all)| amount / all).fold(0.0, f64::max);
        }
    }
    let mut shares: Vec<_> = shares.into_iter().filter(|(_, share)| *share > 0.0).collect();
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares.into_iter().take(MOST_QUEUES).map(|(path, _)| path).collect()
}
