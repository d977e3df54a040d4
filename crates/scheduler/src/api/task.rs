//! Slow work, which leaves the loop as an action and comes back as an event.

use std::sync::Arc;

use bayplan_framework::engine::{BindFailure, Cycle};
use bayplan_framework::extender::ExtenderError;
use bayplan_framework::internal::{ExtenderResult, ExtenderSet, run_extenders, run_preempt_extenders};
use bayplan_framework::model::{Name, Node, Pod, Uid};
use bayplan_framework::plugin::BindError;
use bayplan_framework::preemption::Candidate;
use bayplan_framework::profile::Profile;

use super::event::Event;

/// Tells the answer to a task from that to an earlier one for the same pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TaskId(u64);

impl TaskId {
    /// Advances this counter, and returns the new id.
    pub(crate) fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A pod on its way to its node. If its profile has PreBind plugins, they run in a binding of their own
/// first. The loop waits for the event, so each binding must be [run](Self::run) or [finished](Self::finish).
#[derive(Debug)]
#[must_use]
pub struct Binding {
    pub(crate) cycle: Cycle,
    pub(crate) node: Name,
    pub(crate) task_id: TaskId,
    pub(crate) task_limit: TaskLimit,
    pub(crate) is_pre_bind: bool,
}

impl Binding {
    /// The pod.
    pub fn pod(&self) -> &Arc<Pod> {
        self.cycle.pod()
    }

    /// The name of its node.
    pub fn node(&self) -> &Name {
        &self.node
    }

    /// Whether this is the step that precedes the bind, which may take minutes.
    pub fn is_pre_bind(&self) -> bool {
        self.is_pre_bind
    }

    /// Runs the plugins. It needs no particular runtime.
    pub async fn run(self) -> Event {
        let result = if self.is_pre_bind {
            self.cycle.pre_bind(&self.node).await
        } else {
            self.cycle.bind(&self.node).await
        };
        Outcome::event(Done::Bound(self, result))
    }

    /// Reports the result of a bind that the caller made by itself, in place of the plugins.
    pub fn finish(self, result: Result<(), BindError>) -> Event {
        Outcome::event(Done::Bound(Self { is_pre_bind: false, ..self }, result.map_err(BindFailure::Bind)))
    }
}

/// A question for the extenders. The loop waits for the event, so each one must be [run](Self::run).
#[derive(Debug)]
#[must_use]
pub struct Consultation {
    pub(crate) profile: Arc<Profile>,
    pub(crate) pod: Arc<Pod>,
    pub(crate) question: Question,
    pub(crate) task_id: TaskId,
    pub(crate) task_limit: TaskLimit,
}

/// What the extenders are asked: to filter and score nodes, or to check candidates for preemption.
#[derive(Debug)]
pub(crate) enum Question {
    Nodes(Vec<Arc<Node>>),
    Victims(Plans),
}

/// The extenders' answer to the [`Question`] of the same name.
#[derive(Debug)]
pub(crate) enum Reply {
    Nodes(ExtenderResult),
    Victims(Plans),
}

/// Ways to make room for a pod.
#[derive(Debug)]
pub(crate) struct Plans {
    pub(crate) candidates: Vec<Candidate>,
    /// What the extenders said of the nodes that have room already, if there were any.
    pub(crate) extender_result: Option<ExtenderResult>,
}

impl Consultation {
    /// The pod that it is about.
    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    /// Asks the extenders.
    pub async fn run(self) -> Event {
        let Self { profile, pod, question, task_id, task_limit } = self;
        let reply = match question {
            Question::Nodes(nodes) => run_extenders(&profile, &pod, nodes).await.map(Reply::Nodes),
            Question::Victims(Plans { candidates, extender_result }) => {
                run_preempt_extenders(&profile, &pod, candidates)
                    .await
                    .map(|candidates| Reply::Victims(Plans { candidates, extender_result }))
            }
        };
        Outcome::event(Done::Consulted { pod: pod.uid.clone(), task_id, task_limit, reply })
    }
}

/// The result of a [`Binding`] or a [`Consultation`].
#[derive(Debug)]
pub struct Outcome(pub(crate) Box<Done>);

/// A task that has run, with its result.
#[derive(Debug)]
pub(crate) enum Done {
    Bound(Binding, Result<(), BindFailure>),
    Consulted { pod: Uid, task_id: TaskId, task_limit: TaskLimit, reply: Result<Reply, ExtenderError> },
}

/// Whether a bind that ended in `failure` may have been stored, or may yet be.
pub(crate) fn may_take_effect(failure: &BindFailure) -> bool {
    !matches!(failure, BindFailure::PreBind(_) | BindFailure::Bind(BindError::Refused(_)))
}

impl Outcome {
    /// The pod of a bind that has failed in such a way that it may take effect all the same.
    pub fn doubtful_bind(&self) -> Option<&Arc<Pod>> {
        match &*self.0 {
            Done::Bound(binding, Err(failure)) if may_take_effect(failure) => Some(binding.pod()),
            _ => None,
        }
    }

    fn event(done: Done) -> Event {
        Event::Done(Self(Box::new(done)))
    }
}

/// What a task counts against while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TaskLimit {
    /// Nothing: a slow PreBind plugin holds up its own pod alone.
    Free,
    /// The binds in flight.
    Binds,
    /// The filter and prioritize calls to this set of extenders.
    Extenders(ExtenderSet),
    /// The extenders' checks of candidates for preemption.
    ExtenderPreemption,
}
