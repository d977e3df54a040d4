//! Groups the pods of a survey into jobs, and puts those in order.

use std::cmp::Ordering;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_scheduler::{PlaceInLine, PodEntry, Survey};
use foldhash::HashMap;

use super::{JobKind, JobState, Place};
use crate::view::queue_of;

/// All jobs, in the order of their list.
#[derive(Debug)]
pub(crate) struct JobIndex(Vec<IndexedJob>);

/// Its pods and its hold are positions in the survey.
#[derive(Debug)]
pub(super) struct IndexedJob {
    pub(super) name: Name,
    pub(super) kind: JobKind,
    /// Pods that are leaving count only if the job has no others.
    pub(super) members: Vec<usize>,
    /// The first that waits, else the oldest.
    pub(super) first: usize,
    pub(super) running: usize,
    pub(super) waiting: usize,
    pub(super) hold: Option<usize>,
    pub(super) place: Option<Place>,
    pub(super) end: Option<SystemTime>,
}

#[derive(PartialEq, Eq, Hash)]
struct JobKey<'a> {
    namespace: &'a Name,
    kind: JobKind,
    name: &'a str,
    /// Tells apart a Job and a Deployment of one name, and the pods of a workload that has changed its queue.
    workload: Option<(bool, Option<&'a QueuePath>)>,
}

impl<'a> JobKey<'a> {
    fn of(entry: &'a PodEntry) -> Self {
        let application = entry.application.as_ref().filter(|_| entry.names_application);
        let (kind, name) = match (&entry.gang, application, &entry.workload) {
            (Some(member), ..) => (JobKind::Gang, member.gang.name.as_str()),
            (_, Some(application), _) => (JobKind::Application, application.id().as_str()),
            (.., Some(workload)) => (JobKind::Workload, workload.as_str()),
            _ => (JobKind::Pod, entry.pod.name.as_str()),
        };
        let workload = (kind == JobKind::Workload).then(|| (entry.is_service, queue_of(entry)));
        Self { namespace: &entry.pod.namespace, kind, name, workload }
    }
}

impl JobIndex {
    pub(super) fn of(survey: &Survey) -> Self {
        let (pods, mut groups) = (&survey.pods, HashMap::<_, Vec<usize>>::default());
        for (position, entry) in pods.iter().enumerate().filter(|(_, entry)| is_part_of_a_job(entry)) {
            groups.entry(JobKey::of(entry)).or_default().push(position);
        }
        let holds: HashMap<_, _> =
            survey.holds.iter().map(|hold| JobKey::of(&hold.holder)).zip(0..).collect();
        let job =
            |(key, members): (JobKey<'_>, _)| IndexedJob::new(&key, members, holds.get(&key).copied(), pods);
        let mut jobs: Vec<_> = groups.into_iter().filter_map(job).collect();
        number_places(&mut jobs, pods);
        jobs.sort_by_cached_key(|job| {
            let first = &pods[job.first];
            let place = job.place.map_or(usize::MAX, |place| place.number);
            let waiting = (job.waiting > 0).then(|| (place, queue_of(first)));
            let end = (first.is_service, job.end.is_none(), job.end);
            (job.waiting == 0, waiting, end, &first.pod.namespace, job.name.clone(), &first.pod.name)
        });
        Self(jobs)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &IndexedJob> {
        self.0.iter()
    }
}

impl IndexedJob {
    fn new(
        key: &JobKey<'_>,
        mut members: Vec<usize>,
        hold: Option<usize>,
        pods: &[PodEntry],
    ) -> Option<Self> {
        let stays =
            |position: &usize| pods[*position].node().is_none() || !pods[*position].pod.is_terminating();
        let is_leaving = !members.iter().any(stays);
        members.retain(|position| is_leaving || stays(position));
        let waiting = members.iter().filter(|position| pods[**position].node().is_none()).count();
        let mut ends = members.iter().map(|position| pods[*position].estimated_end);
        Some(Self {
            name: key.name.into(),
            kind: key.kind,
            first: members.iter().copied().min_by(|a, b| turn_order(&pods[*a], &pods[*b]))?,
            running: if is_leaving { 0 } else { members.len() - waiting },
            waiting,
            hold,
            place: None,
            end: ends
                .try_fold(SystemTime::UNIX_EPOCH, |last, end| Some(last.max(end?)))
                .filter(|_| !is_leaving),
            members,
        })
    }

    pub(super) fn state(&self) -> JobState {
        match (self.running, self.waiting) {
            (0, 0) => JobState::Leaving,
            (0, _) => JobState::Waiting,
            (_, 0) => JobState::Running,
            _ => JobState::Partial,
        }
    }
}

/// Other schedulers' pods have no application. A DaemonSet's are of interest only while they wait.
fn is_part_of_a_job(entry: &PodEntry) -> bool {
    entry.node().is_none() || (entry.application.is_some() && !entry.is_node_agent)
}

/// Pods that are in line come first, by line and place. Then come the others that wait, and then those that have a node.
fn turn_order<'a>(a: &'a PodEntry, b: &'a PodEntry) -> Ordering {
    let stage = |entry: &PodEntry| (entry.node().is_some(), entry.place.is_none(), line_of(entry));
    let age = |entry: &'a PodEntry| (entry.pod.created, &entry.pod.name, &entry.pod.namespace);
    let places = a.place.as_ref().zip(b.place.as_ref());
    stage(a)
        .cmp(&stage(b))
        .then_with(|| places.map_or(Ordering::Equal, |(ours, theirs)| ours.order(theirs)))
        .then_with(|| age(a).cmp(&age(b)))
}

fn line_of(entry: &PodEntry) -> Option<bayplan_scheduler::Line> {
    entry.place.as_deref().map(PlaceInLine::line)
}

fn number_places(jobs: &mut [IndexedJob], pods: &[PodEntry]) {
    let mut in_line: Vec<_> =
        jobs.iter_mut().filter(|job| job.waiting > 0 && pods[job.first].place.is_some()).collect();
    in_line.sort_unstable_by(|a, b| turn_order(&pods[a.first], &pods[b.first]));
    for line in in_line.chunk_by_mut(|a, b| line_of(&pods[a.first]) == line_of(&pods[b.first])) {
        let of = line.len();
        line.iter_mut().zip(1..).for_each(|(job, number)| job.place = Some(Place { number, of }));
    }
}
