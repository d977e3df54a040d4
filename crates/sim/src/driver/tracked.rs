//! One pod, through all its runs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Pod, PodSpec};
use bayplan_kubernetes::writes::waiting_message;
use bayplan_scheduler::{Event, WaitReason};

use crate::admission::AdmittedPod;
use crate::report::{PodPhase, PodResult};

pub(super) struct Tracked {
    pub(super) admitted: AdmittedPod,
    pub(super) state: State,
    pub(super) is_bound_before: bool,
    /// When it was first created.
    pub(super) arrived: Option<SystemTime>,
    pub(super) first_start: Option<SystemTime>,
    pub(super) ended: Option<SystemTime>,
    pub(super) restarts: u32,
    /// How often it has had a new uid.
    renewals: u32,
    /// Those of its last run.
    pub(super) devices: Vec<Name>,
    /// Its partition and queue, once they have been looked up.
    pub(super) charge: Option<(Name, Name)>,
}

pub(super) enum State {
    Unborn,
    Waiting(Option<bayplan_scheduler::Report>),
    Running,
    Succeeded,
    /// With the loop's message, if the loop failed it.
    Failed(Option<Name>),
    Evicted,
}

impl Tracked {
    pub(super) fn new(admitted: AdmittedPod) -> Self {
        Self {
            is_bound_before: admitted.submission.pod.node.is_some(),
            admitted,
            state: State::Unborn,
            arrived: None,
            first_start: None,
            ended: None,
            restarts: 0,
            renewals: 0,
            devices: Vec::new(),
            charge: None,
        }
    }

    pub(super) fn pod(&self) -> &Pod {
        &self.admitted.submission.pod
    }

    pub(super) fn pod_mut(&mut self) -> &mut Pod {
        Arc::make_mut(&mut self.admitted.submission.pod)
    }

    pub(super) fn runtime(&self) -> Option<Duration> {
        self.admitted.timing.runtime.or(self.admitted.submission.max_runtime)
    }

    /// Whether anything would create it again. Nothing replaces a placeholder.
    pub(super) fn has_controller(&self) -> bool {
        self.admitted.workload.is_some() && !self.admitted.submission.is_placeholder
    }

    /// Makes it a new pod of the same name. `position` is its own, which keeps uids apart.
    pub(super) fn renew(&mut self, position: usize) {
        self.renewals += 1;
        self.pod_mut().uid = format!("recreated-{position:07}-{}", self.renewals).into();
        self.admitted.submission.earlier_hold = None;
        self.unbind();
    }

    /// Gives it the first of these scheduler names, unless it has one of them. A simulation places every waiting pod.
    pub(super) fn address_to(&mut self, names: &[Name]) {
        if let Some(first) = names.first().filter(|_| !names.contains(&self.pod().shape.scheduler_name)) {
            let mut spec = PodSpec::clone(&self.pod().shape);
            spec.scheduler_name = first.clone();
            self.pod_mut().shape = spec.into();
        }
    }

    /// Makes it a pod that has never had a node.
    pub(super) fn unbind(&mut self) {
        self.devices.clear();
        let pod = self.pod_mut();
        (pod.node, pod.nominated_node, pod.started) = (None, None, None);
        (self.admitted.submission.charge, self.charge, self.is_bound_before) = (None, None, false);
    }

    /// What a watch would show of it now.
    pub(super) fn event(&self) -> Event {
        let submission = &self.admitted.submission;
        match (&self.state, &submission.gang) {
            (State::Waiting(_) | State::Running, _) => Event::Pod(submission.clone()),
            (State::Succeeded | State::Failed(_), Some(membership)) => Event::member_ended(
                self.pod().uid.clone(),
                Arc::clone(membership),
                self.pod().shape.scheduler_name.clone(),
                self.pod().labels.clone(),
                matches!(self.state, State::Succeeded),
            ),
            _ => Event::PodGone(self.pod().uid.clone()),
        }
    }

    /// Its line in the report, if it exists. Only a replay has a `start`, and gives times.
    pub(super) fn result(&self, start: Option<SystemTime>) -> Option<PodResult> {
        let (phase, reason, message) = match &self.state {
            State::Unborn | State::Evicted => return None,
            State::Waiting(Some(report)) => {
                (PodPhase::Pending, Some(report.reason), Some(waiting_message(report)))
            }
            State::Waiting(None) => {
                let message = "the simulation ended before a decision";
                (PodPhase::Pending, Some(WaitReason::SchedulerError), Some(message.into()))
            }
            State::Running => (PodPhase::Running, None, None),
            State::Succeeded => (PodPhase::Succeeded, None, None),
            State::Failed(message) => (PodPhase::Failed, None, message.clone()),
        };
        let (pod, (partition, queue)) = (self.pod(), self.charge.clone().unzip());
        Some(PodResult {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            node: pod.node.clone(),
            phase,
            message,
            reason,
            partition,
            queue,
            devices: self.devices.clone(),
            workload: self.admitted.workload.clone(),
            already_bound: self.is_bound_before,
            arrival: offset(start, self.arrived),
            start: offset(start, pod.started.filter(|_| pod.node.is_some())),
            end: offset(start, self.ended),
            restarts: self.restarts,
        })
    }
}

/// How far into a replay `time` is. What came before its start counts as being at it.
pub(super) fn offset(start: Option<SystemTime>, time: Option<SystemTime>) -> Option<Duration> {
    Some(time?.duration_since(start?).unwrap_or_default())
}
