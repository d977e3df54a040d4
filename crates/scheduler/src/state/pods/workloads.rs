//! What the pods of one controller have in common: a place in line and, for a service, the right to pass holds.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{ControllerRef, Lifecycle, Name};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::pending::PodId;
use crate::api::Submission;
use crate::state::State;

/// A controller has replaced a pod within this time, if it is going to. A Job's longest back-off is ten minutes.
const REPLACED_WITHIN: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WorkloadKey {
    namespace: Name,
    name: Name,
    is_service: bool,
}

impl WorkloadKey {
    pub(crate) fn of(submission: &Submission) -> Option<Self> {
        let Submission { pod, workload, is_service, .. } = submission;
        Some(Self { name: workload.clone()?, namespace: pod.namespace.clone(), is_service: *is_service })
    }
}

/// Whether a pod has a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Waiting,
    OnNode,
}

/// A version of a pod, as its workload counts it.
pub(super) type Counted<'a> = (&'a Submission, Placement);

#[derive(Debug)]
struct Workload {
    /// When its oldest pod was created.
    submitted: SystemTime,
    pods: usize,
    was_evicted: bool,
    /// For a service: how many pods of each revision have a node and have not been deleted.
    running: SmallVec<[(Option<ControllerRef>, usize); 1]>,
    /// For a service: how many of those it has lost and not replaced.
    lost: usize,
    /// When it last lost a pod, if it is a service or was evicted.
    lost_at: Option<SystemTime>,
}

impl Workload {
    fn awaits_replacement_at(&self, time: SystemTime) -> bool {
        self.lost_at.is_some_and(|lost_at| time < lost_at + REPLACED_WITHIN)
    }

    fn gain(&mut self, revision: Option<&ControllerRef>) {
        match self.running.iter_mut().find(|(known, _)| known.as_ref() == revision) {
            Some((_, count)) => *count += 1,
            None => self.running.push((revision.cloned(), 1)),
        }
        self.lost = self.lost.saturating_sub(1);
    }

    fn lose(&mut self, revision: Option<&ControllerRef>, now: SystemTime) {
        if !self.awaits_replacement_at(now) {
            // Earlier losses for which no pod waits were a scale-down.
            let running: usize = self.running.iter().map(|(_, count)| count).sum();
            self.lost = self.lost.min(self.pods.saturating_sub(running));
        }
        self.running.retain(|(known, count)| {
            *count -= usize::from(known.as_ref() == revision);
            *count > 0
        });
        (self.lost, self.lost_at) = (self.lost + 1, Some(now));
    }
}

/// The workloads that have pods, or are about to have them again.
#[derive(Debug, Default)]
pub(super) struct Workloads {
    all: HashMap<WorkloadKey, Workload>,
    /// Those that were left with no pod, and when to forget them if they still have none.
    emptied: VecDeque<(SystemTime, WorkloadKey)>,
}

impl Workloads {
    /// Counts a pod that has come, changed or gone.
    pub(super) fn update(&mut self, old: Option<Counted<'_>>, new: Option<Counted<'_>>, now: SystemTime) {
        let [old_key, new_key] = [old, new].map(|counted| WorkloadKey::of(counted?.0));
        let stays = old_key == new_key;
        if let Some(key) = old_key.filter(|_| !stays) {
            self.count(key, old, None, now);
        }
        if let Some(key) = new_key {
            self.count(key, old.filter(|_| stays), new, now);
        }
    }

    /// Has the pods that take the place of this victim keep its place in line.
    pub(super) fn note_eviction(&mut self, victim: &Submission, now: SystemTime) {
        let key = WorkloadKey::of(victim).filter(|key| !key.is_service);
        if let Some(workload) = key.and_then(|key| self.all.get_mut(&key)) {
            (workload.was_evicted, workload.lost_at) = (true, Some(now));
        }
    }

    fn count(
        &mut self,
        key: WorkloadKey,
        old: Option<Counted<'_>>,
        new: Option<Counted<'_>>,
        now: SystemTime,
    ) {
        let [ran, runs] = [old, new].map(|counted| running_revision(counted?));
        let Some((submission, _)) = new.or(old).filter(|_| old.is_none() || new.is_none() || ran != runs)
        else {
            return;
        };
        self.forget_emptied(now);
        let workload = self.all.entry(key.clone()).or_insert_with(|| Workload {
            submitted: submission.pod.created,
            pods: 0,
            was_evicted: false,
            running: SmallVec::new(),
            lost: 0,
            lost_at: None,
        });
        workload.submitted = workload.submitted.min(submission.pod.created);
        if let Some(revision) = ran {
            workload.lose(revision, now);
        }
        if let Some(revision) = runs {
            workload.gain(revision);
        }
        workload.pods = (workload.pods + usize::from(new.is_some())).saturating_sub(old.is_some().into());
        match workload.pods {
            0 if workload.awaits_replacement_at(now) => self.emptied.push_back((now + REPLACED_WITHIN, key)),
            0 => _ = self.all.remove(&key),
            _ => {}
        }
    }

    fn forget_emptied(&mut self, now: SystemTime) {
        while let Some((_, key)) = self.emptied.pop_front_if(|(due, _)| *due <= now) {
            if self
                .all
                .get(&key)
                .is_some_and(|workload| workload.pods == 0 && !workload.awaits_replacement_at(now))
            {
                self.all.remove(&key);
            }
        }
    }

    fn of(&self, submission: &Submission) -> Option<&Workload> {
        self.all.get(&WorkloadKey::of(submission)?)
    }
}

/// The revision of a service's pod that has a node and has not been deleted.
#[expect(clippy::option_option, reason = "a pod need not name its revision")]
fn running_revision((submission, placement): Counted<'_>) -> Option<Option<&ControllerRef>> {
    let is_running = placement == Placement::OnNode && submission.pod.lifecycle != Lifecycle::Terminating;
    (submission.is_service && is_running).then_some(submission.pod.controller.as_ref())
}

impl State {
    /// When the job of a pending pod was submitted: when the oldest pod of its controller was created.
    pub(crate) fn job_submitted(&self, id: PodId) -> SystemTime {
        let submission = &self.pods.pending[id].submission;
        self.pods.workloads.of(submission).map_or(submission.pod.created, |workload| workload.submitted)
    }

    /// How old a pending pod counts as: its own age or, if the loop has evicted pods of its job, that of the job.
    pub(crate) fn place_in_line(&self, id: PodId) -> SystemTime {
        let submission = &self.pods.pending[id].submission;
        let evicted = self.pods.workloads.of(submission).filter(|workload| workload.was_evicted);
        evicted.map_or(submission.pod.created, |workload| workload.submitted)
    }

    /// Whether a pending pod keeps a service going: the service runs, or the pod replaces one that did. A pod that
    /// asks for devices does so only as a replacement, or as the surge of a new revision.
    pub(crate) fn sustains_service(&self, id: PodId) -> bool {
        let submission = &self.pods.pending[id].submission;
        let service = submission.is_service.then(|| self.pods.workloads.of(submission)).flatten();
        service.is_some_and(|service| {
            let is_replacement = service.lost > 0 && service.awaits_replacement_at(submission.pod.created);
            let mut revisions = service.running.iter().map(|(revision, _)| revision);
            is_replacement
                || revisions
                    .any(|revision| *revision != submission.pod.controller || !submission.asks_for_devices())
        })
    }
}
