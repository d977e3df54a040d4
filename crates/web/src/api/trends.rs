//! Utilisation, the queues' usage and waits, over time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_resources::ResourceName;
use bayplan_scheduler::{PartitionSample, PartitionWaits, Sample, Waits};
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
    /// The waits in all its queues.
    #[serde(default)]
    pub waits: WaitTrend,
    /// The eight leaf queues that have had the longest waits, by path.
    #[serde(default)]
    pub queue_waits: Vec<QueueWaits>,
}

/// The waits of some pods over time, each from the pod's creation.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WaitTrend {
    /// The mean wait of those that have started since the time before; null if none has.
    pub mean: Vec<Option<f64>>,
    /// The longest wait of those.
    pub longest: Vec<Option<f64>>,
    /// How long the oldest that has not started has waited so far; null if none waits.
    pub unfinished: Vec<Option<f64>>,
}

/// The waits in one queue.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueWaits {
    /// Its full path.
    pub path: String,
    /// They read null while they are not among the twelve longest.
    pub waits: WaitTrend,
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
        let queue_waits = longest_waiting(samples, name).into_iter().map(|path| QueueWaits {
            path: path.to_string(),
            waits: WaitTrend::of(samples, name, |waits| waits.queues.get(path)),
        });
        Self {
            name: name.to_string(),
            running: parts.iter().map(|part| part.map_or(0, |sampled| sampled.running)).collect(),
            waiting: parts.iter().map(|part| part.map_or(0, |sampled| sampled.waiting)).collect(),
            usable: series(&|part| Some(&part.usable)),
            used: series(&|part| Some(&part.used)),
            queues: queues.collect(),
            waits: WaitTrend::of(samples, name, |waits| Some(&waits.all)),
            queue_waits: queue_waits.collect(),
        }
    }
}

impl WaitTrend {
    fn of(
        samples: &[Arc<Sample>],
        partition: &Name,
        pick: impl Fn(&PartitionWaits) -> Option<&Waits>,
    ) -> Self {
        let series = |figure: fn(&Waits, SystemTime) -> Option<Duration>| {
            let at = |sample: &Arc<Sample>| figure(pick(sample.waits.get(partition)?)?, sample.time);
            samples.iter().map(|sample| at(sample).as_ref().map(Duration::as_secs_f64)).collect()
        };
        Self {
            mean: series(|waits, _| waits.total.checked_div(waits.starts)),
            longest: series(|waits, _| (waits.starts > 0).then_some(waits.longest)),
            unfinished: series(Waits::longest_unfinished),
        }
    }
}

fn longest_waiting<'a>(samples: &'a [Arc<Sample>], partition: &Name) -> BTreeSet<&'a QueuePath> {
    let mut longest = BTreeMap::<_, Duration>::new();
    for sample in samples {
        for (path, waits) in sample.waits.get(partition).into_iter().flat_map(|waits| &waits.queues) {
            let wait = longest.entry(path).or_default();
            *wait = waits.longest_by(sample.time).max(*wait);
        }
    }
    let mut longest = Vec::from_iter(longest);
    longest.sort_by_key(|(_, wait)| Reverse(*wait));
    longest.into_iter().take(MOST_QUEUES).map(|(path, _)| path).collect()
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
