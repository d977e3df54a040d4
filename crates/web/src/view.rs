//! One survey of the loop, with the indexes that answers need. Each is made when it is first wanted.

use std::sync::{Arc, OnceLock};

use bayplan_framework::model::{Lifecycle, Name};
use bayplan_objects::{Application, Cluster, QueuePath};
use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::{BookingPhase, NodeEntry, PodEntry, Survey};
use foldhash::HashMap;

use crate::api::{Backlog, JobIndex, LabelSpread, timestamp};

/// A scheduler at one moment, from which the answers of [Bayplan's routes](crate::api) are made.
#[derive(Debug)]
pub struct View {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) survey: Survey,
    loads: OnceLock<Vec<Load>>,
    /// By the address of each application.
    applications: OnceLock<HashMap<usize, Vec<usize>>>,
    pub(crate) by_name: OnceLock<Vec<usize>>,
    pub(crate) backlog: OnceLock<Backlog>,
    pub(crate) jobs: OnceLock<JobIndex>,
    pub(crate) label_spreads: OnceLock<Vec<LabelSpread>>,
}

/// What is on one node.
#[derive(Debug, Default)]
pub(crate) struct Load {
    /// Positions in the survey.
    pub(crate) pods: Vec<usize>,
    pub(crate) used: Amount,
    pub(crate) held: Amount,
    pub(crate) holds: Vec<usize>,
    pub(crate) bookings: Vec<usize>,
    /// Whether one of those has begun.
    pub(crate) is_booked: bool,
}

impl Load {
    /// In which tenth, from 0 to 9, its use of a resource lies. Each includes its upper end.
    pub(crate) fn tenth(&self, resource: &ResourceName, offered: u128) -> usize {
        let tenths = self.used.get(resource).saturating_mul(10).div_ceil(offered);
        usize::try_from(tenths).unwrap_or(usize::MAX).clamp(1, 10) - 1
    }
}

impl View {
    /// `survey` is of the loop that keeps `cluster`.
    pub fn new(cluster: Arc<Cluster>, mut survey: Survey) -> Self {
        survey.nodes.sort_unstable_by(|a, b| a.node.name.cmp(&b.node.name));
        let (loads, applications, by_name, backlog, jobs, label_spreads) = Default::default();
        Self { cluster, survey, loads, applications, by_name, backlog, jobs, label_spreads }
    }

    /// The scheduler's time, in RFC 3339.
    pub fn time(&self) -> String {
        timestamp(self.survey.time)
    }

    /// The nodes by name.
    pub(crate) fn loaded_nodes(&self) -> impl Iterator<Item = (&NodeEntry, &Load)> + Clone {
        self.survey.nodes.iter().zip(self.loads.get_or_init(|| self.count_loads()))
    }

    fn count_loads(&self) -> Vec<Load> {
        let Survey { nodes, pods, holds, bookings, .. } = &self.survey;
        let positions: HashMap<&Name, usize> = nodes.iter().map(|entry| &entry.node.name).zip(0..).collect();
        let mut loads: Vec<_> = nodes.iter().map(|_| Load::default()).collect();
        for (position, entry) in pods.iter().enumerate() {
            if let Some(node) = entry.node().and_then(|node| positions.get(node)) {
                loads[*node].pods.push(position);
                loads[*node].used += &**entry.pod.shape.requests.actual();
            }
        }
        for (position, hold) in holds.iter().enumerate() {
            for (size, node) in
                hold.spots.iter().filter_map(|(size, node)| Some((size, positions.get(node.as_ref()?)?)))
            {
                loads[*node].held += &**size;
                loads[*node].holds.push(position);
            }
        }
        for (position, booking) in bookings.iter().enumerate() {
            for node in booking.nodes.iter().filter_map(|node| positions.get(node)) {
                loads[*node].bookings.push(position);
                loads[*node].is_booked |= booking.phase == BookingPhase::Active;
            }
        }
        loads
    }

    pub(crate) fn pods_of(&self, application: &Arc<Application>) -> impl Iterator<Item = &PodEntry> + Clone {
        let index = self.applications.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::default();
            for (position, entry) in self.survey.pods.iter().enumerate() {
                entry.application.iter().for_each(|application| {
                    index.entry(Arc::as_ptr(application).addr()).or_default().push(position);
                });
            }
            index
        });
        let positions = index.get(&Arc::as_ptr(application).addr()).into_iter().flatten();
        positions.map(|position| &self.survey.pods[*position])
    }

    pub(crate) fn partition_name(&self, position: usize) -> &Name {
        &self.survey.partitions[position].name
    }

    pub(crate) fn partition_of(&self, entry: &PodEntry) -> Option<&Name> {
        entry.partition.map(|position| self.partition_name(position))
    }

    /// What the pods that have been evicted still take, in each queue and below.
    pub(crate) fn preempting(&self) -> HashMap<(&Name, &QueuePath), Amount> {
        let mut totals = HashMap::<_, Amount>::default();
        for entry in self.survey.pods.iter().filter(|entry| entry.pod.lifecycle == Lifecycle::Preempted) {
            for key in self.queues_of(entry) {
                *totals.entry(key).or_default() += &**entry.pod.shape.requests.charged();
            }
        }
        totals
    }

    /// A pod's partition with its queue, and with each queue above.
    pub(crate) fn queues_of<'a>(
        &'a self,
        entry: &'a PodEntry,
    ) -> impl Iterator<Item = (&'a Name, &'a QueuePath)> {
        let queues = std::iter::successors(
            entry.application.as_ref().map(|application| application.queue()),
            |queue| queue.parent(),
        );
        self.partition_of(entry).into_iter().cycle().zip(queues.map(|queue| queue.path()))
    }
}

pub(crate) fn queue_of(entry: &PodEntry) -> Option<&QueuePath> {
    entry.application.as_ref().map(|application| application.queue().path())
}
