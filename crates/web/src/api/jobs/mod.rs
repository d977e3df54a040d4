//! Jobs: the pods that people think of as one piece of work.

mod index;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_resources::Amount;
use bayplan_scheduler::{self as scheduler, PodEntry};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::index::IndexedJob;
pub(crate) use self::index::JobIndex;
use super::work::{hold_kind, said, words};
use super::{Facets, HoldKind, Page, Resources, Selection, resources, timestamp, with_root};
use crate::view::queue_of;
use crate::{Namespaces, View};

/// A gang, else an application that its pods name, else a workload such as a Job or a Deployment, else one pod.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Job {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What has that name.
    pub kind: JobKind,
    /// Whether its workload keeps it running, as a Deployment does.
    pub service: bool,
    /// Its partition.
    pub partition: Option<String>,
    /// Its queue, if any takes it.
    pub queue: Option<String>,
    /// The user that its pods name.
    pub user: Option<String>,
    /// How far it has come.
    pub state: JobState,
    /// How many of its pods have a node, and are not leaving it.
    pub running_pods: usize,
    /// How many wait.
    pub waiting_pods: usize,
    /// What those pods request together or, once all are leaving, what these do.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub requests: Resources,
    /// The pod to ask `explain` about: the first that waits, else the oldest.
    pub pod: String,
    /// When its oldest pod was created.
    pub created: String,
    /// When the first of its pods that have a node started.
    pub started: Option<String>,
    /// The reason for which `pod` waits, as in its `PodScheduled` condition.
    pub reason: Option<String>,
    /// The same in words.
    pub message: Option<String>,
    /// Why room is held for it, if any is.
    pub hold: Option<HoldKind>,
    /// Its place in line, unless a gate, its gang or its queue keeps it from being tried.
    pub place: Option<Place>,
    /// When `pod` should start, where run times tell.
    pub estimated_start: Option<String>,
    /// When the last of its pods should end, where run times tell of all.
    pub estimated_end: Option<String>,
    /// Whether either rests on run times that were learnt, and not declared.
    pub estimate_is_learnt: bool,
}

/// What makes some pods one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum JobKind {
    /// They are a gang.
    Gang,
    /// They name one application, as Spark's pods do.
    Application,
    /// One workload controls them.
    Workload,
    /// It is a single pod.
    Pod,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum JobState {
    /// None of its pods runs.
    Waiting,
    /// Some run, and some wait. Asking for the state `waiting` gives these jobs too.
    Partial,
    /// None waits.
    Running,
    /// All have been deleted or evicted, and still take their room.
    Leaving,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// A place among the jobs that wait in one queue or, with no queues configured, in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Place {
    /// The job that is tried first has 1.
    pub number: usize,
    /// How many jobs are in that line.
    pub of: usize,
}

impl JobState {
    /// Its name in the routes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Partial => "partial",
            Self::Running => "running",
            Self::Leaving => "leaving",
            Self::Unknown => "unknown",
        }
    }
}

impl View {
    /// The answer of `/ws/v1/jobs`: those that wait, by their place in line, and then the others, by their end.
    pub fn jobs(&self, selection: &Selection, namespaces: &Namespaces) -> Page<Job> {
        let (pods, mut finds) = (&self.survey.pods, selection.finder());
        let queue = selection.queue.clone().map(with_root);
        let selection = Selection { queue, node: None, ..selection.clone() };
        let matches = self.jobs.get_or_init(|| JobIndex::of(&self.survey)).iter().filter(|job| {
            let (first, user) = (&pods[job.first], user_of(job, pods));
            let facets = Facets {
                partition: self.partition_of(first).map(Name::as_str),
                queue: queue_of(first).map(QueuePath::as_str),
                namespace: Some(&first.pod.namespace),
                node: None,
                states: [Some(job.state().as_str()), (job.waiting > 0).then_some(JobState::Waiting.as_str())],
            };
            namespaces.contains(&first.pod.namespace)
                && selection.admits(facets)
                && selection.user.as_deref().is_none_or(|wanted| user == Some(wanted))
                && finds(&|text| {
                    words(text, first);
                    let others = [Some(job.name.as_str()), first.workload.as_deref(), user];
                    others.into_iter().flatten().for_each(|word| text.extend([" ", word]));
                })
        });
        selection.page(matches, |job| self.job(job))
    }

    fn job(&self, job: &IndexedJob) -> Job {
        let pods = &self.survey.pods;
        let (first, members) = (&pods[job.first], job.members.iter().map(|position| &pods[*position]));
        let (said, hold) = (said(first), job.hold.map(|position| &self.survey.holds[position]));
        let size: Amount = members.clone().map(|entry| &**entry.pod.shape.requests.charged()).sum();
        let with_node = members.clone().filter(|entry| entry.node().is_some());
        let start = match first.state {
            scheduler::PodState::Waiting { estimated_start: Some(start), is_estimate_learnt, .. } => {
                Some((start, is_estimate_learnt))
            }
            _ => hold.and_then(|hold| Some((hold.estimated_start?, hold.is_estimate_learnt))),
        };
        let is_end_learnt = job.end.is_some() && members.clone().any(|entry| entry.is_end_learnt);
        Job {
            namespace: first.pod.namespace.to_string(),
            name: job.name.to_string(),
            kind: job.kind,
            service: first.is_service,
            partition: self.partition_of(first).map(ToString::to_string),
            queue: queue_of(first).map(ToString::to_string),
            user: user_of(job, pods).map(str::to_owned),
            state: job.state(),
            running_pods: job.running,
            waiting_pods: job.waiting,
            requests: resources(size.iter()),
            pod: first.pod.name.to_string(),
            created: timestamp(members.map(|entry| entry.pod.created).fold(first.pod.created, Ord::min)),
            started: with_node.map(|entry| entry.pod.started.unwrap_or(entry.since)).min().map(timestamp),
            reason: said.map(|said| said.0.to_owned()),
            message: said.map(|said| said.1.to_owned()),
            hold: hold.map(|hold| hold_kind(hold).0),
            place: job.place,
            estimated_start: start.map(|(start, _)| timestamp(start)),
            estimated_end: job.end.map(timestamp),
            estimate_is_learnt: is_end_learnt || start.is_some_and(|(_, is_learnt)| is_learnt),
        }
    }
}

/// A driver may name the user while its executors do not.
fn user_of<'a>(job: &IndexedJob, pods: &'a [PodEntry]) -> Option<&'a str> {
    job.members.iter().find_map(|position| Some(pods[*position].user.as_ref()?.name.as_str()))
}
