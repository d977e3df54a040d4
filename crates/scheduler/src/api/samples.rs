//! The state over time. A long span is kept at a coarser grain, so that it takes no more room than a short one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_resources::ResourceName;

use super::waits::PartitionWaits;

/// A day at one a minute, with some to spare.
const MOST_SAMPLES: usize = 1500;

/// The first interval between samples. Doubled five times, it is a minute.
const FINEST_GRAIN: Duration = Duration::from_millis(1875);

/// The loop's totals at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// From when it holds.
    pub time: SystemTime,
    /// The applications that have pods.
    pub applications: usize,
    /// The pods that have started since the sample before.
    pub starts: u32,
    /// The sum of their waits, each from the pod's creation.
    pub total_wait: Duration,
    /// The longest of those.
    pub longest_wait: Duration,
    /// The waits, ended or not, in each partition that has any.
    pub waits: BTreeMap<Name, PartitionWaits>,
    /// The partitions.
    pub partitions: Vec<PartitionSample>,
}

/// One partition at one moment. Its figures are in cores, bytes or units, in the order of `resources`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PartitionSample {
    /// Its name.
    pub name: Name,
    /// How many of its pods are on nodes.
    pub running: usize,
    /// How many wait.
    pub waiting: usize,
    /// Up to eight of the resources that its nodes offer.
    pub resources: Vec<ResourceName>,
    /// What its queues share.
    pub usable: Vec<f64>,
    /// What they use.
    pub used: Vec<f64>,
    /// The same for each of the twelve leaf queues with the largest shares.
    pub queues: Vec<(QueuePath, Vec<f64>)>,
}

/// The samples, thinned out as they grow.
#[derive(Debug)]
pub(super) struct Trends {
    samples: VecDeque<Arc<Sample>>,
    /// How long a sample is kept.
    memory: Duration,
    /// The interval between samples.
    grain: Duration,
    /// When the next sample is due.
    pub(super) due: SystemTime,
    /// The starts that no sample has yet.
    open: Sample,
}

impl Sample {
    pub(crate) fn empty(time: SystemTime) -> Self {
        let (total_wait, longest_wait) = (Duration::ZERO, Duration::ZERO);
        let (waits, partitions) = Default::default();
        Self { time, applications: 0, starts: 0, total_wait, longest_wait, waits, partitions }
    }

    /// Adds the starts of an earlier stretch of time.
    fn absorb(&mut self, earlier: &Self) {
        self.count_starts(earlier.starts, earlier.total_wait, earlier.longest_wait);
        for (partition, waits) in &earlier.waits {
            self.waits.entry(partition.clone()).or_default().count_starts(waits);
        }
        for waits in self.waits.values_mut() {
            waits.keep_longest(self.time);
        }
    }

    fn count_starts(&mut self, starts: u32, total_wait: Duration, longest_wait: Duration) {
        self.starts = self.starts.saturating_add(starts);
        self.total_wait = self.total_wait.saturating_add(total_wait);
        self.longest_wait = self.longest_wait.max(longest_wait);
    }
}

impl Trends {
    pub(super) fn new(memory: Duration) -> Self {
        let due = SystemTime::UNIX_EPOCH;
        Self { samples: VecDeque::new(), memory, grain: FINEST_GRAIN, due, open: Sample::empty(due) }
    }

    pub(super) fn samples(&self) -> Vec<Arc<Sample>> {
        self.samples.iter().cloned().collect()
    }

    pub(super) fn note_start(&mut self, waited: Duration, place: Option<(&Name, &QueuePath)>) {
        self.open.count_starts(1, waited, waited);
        if let Some((partition, queue)) = place {
            self.open.waits.entry(partition.clone()).or_default().note_start(queue, waited);
        }
    }

    /// Adds a sample, with the starts since the last. The next is due one interval after `next_from`.
    pub(super) fn push(&mut self, mut sample: Sample, next_from: SystemTime) {
        let open = std::mem::replace(&mut self.open, Sample::empty(sample.time));
        sample.absorb(&open);
        let oldest = sample.time.checked_sub(self.memory);
        while self.samples.pop_front_if(|kept| Some(kept.time) < oldest).is_some() {}
        self.samples.push_back(Arc::new(sample));
        while self.samples.len() > MOST_SAMPLES {
            self.grain *= 2;
            self.thin_out();
        }
        self.due = next_from + self.grain;
    }

    /// Keeps the last sample of each stretch of one grain, since that one may hold for long.
    fn thin_out(&mut self) {
        let stretch = |sample: &Sample| {
            sample.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis()
                / self.grain.as_millis()
        };
        let mut kept = VecDeque::<Arc<Sample>>::new();
        for mut sample in std::mem::take(&mut self.samples) {
            if let Some(former) = kept.pop_back_if(|former| stretch(former) == stretch(&sample)) {
                Arc::make_mut(&mut sample).absorb(&former);
            }
            kept.push_back(sample);
        }
        self.samples = kept;
    }
}
