//! Answers "why does it wait?" with the code that decides. Every trial is undone, and no later decision differs.

mod ahead;
mod cause;
mod evicted;
mod good_sense;
mod nodes;
mod remedies;
mod trials;

use std::sync::Arc;

use bayplan_framework::model::{Pod, Uid};

use self::cause::{explain_foreign_pod, explain_pending, explain_running, rehearse_start};
use self::evicted::{add_eviction, explain_gone};
use self::remedies::Remedies;
use crate::api::{Charge, Explanation, Siblings, Subject, Submission, UnknownSubject, WaitCause};
use crate::decide::Findings;
use crate::queue::SchedulingQueue;
use crate::state::{Counting, Entry, Phase, PodId, State, Txn, Work};

/// Which of a workload's pods is explained. There is most to say about the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    Waiting,
    Gated,
    Foreign,
    Starting,
    Bound,
}

/// An explanation whose cause is known, and whose remedies may have yet to be sought.
#[derive(Debug)]
pub(crate) struct Explaining {
    answer: Explanation,
    remedies: Option<Remedies>,
}

impl From<Explanation> for Explaining {
    fn from(answer: Explanation) -> Self {
        Self { answer, remedies: None }
    }
}

impl Explaining {
    /// Finds why a pod waits, or where it would go.
    pub(crate) fn begin(
        txn: &mut Txn<'_>,
        scheduling_queue: &SchedulingQueue,
        subject: &Subject,
    ) -> Result<Self, UnknownSubject> {
        let unknown = || UnknownSubject(subject.clone());
        let Some((uid, siblings)) = find(txn, subject) else {
            return explain_gone(txn, subject).map(Self::from).ok_or_else(unknown);
        };
        let txn = &mut txn.what_if();
        let mut explaining = match txn.pending().id(&uid) {
            Some(id) => explain_pending(txn, scheduling_queue, id),
            None => explain_running(txn, &uid)
                .or_else(|| explain_foreign_pod(txn, &uid))
                .ok_or_else(unknown)?
                .into(),
        };
        explaining.answer.siblings = siblings;
        add_eviction(txn, subject, &mut explaining.answer);
        Ok(explaining)
    }

    /// Does one slice of the search for what would let the pod start. Returns whether there is more to do.
    pub(crate) fn go_on(&mut self, txn: &mut Txn<'_>, scheduling_queue: &SchedulingQueue) -> bool {
        let still_waits = |id: &PodId| {
            !txn.is_unadmitted(&self.answer.pod.uid) && !matches!(txn.pending()[*id].phase, Phase::Assumed(_))
        };
        let id = txn.pending().id(&self.answer.pod.uid).filter(still_waits);
        id.zip(self.remedies.as_mut())
            .is_some_and(|(id, remedies)| remedies.go_on(&mut txn.what_if(), scheduling_queue, id))
    }

    pub(crate) fn finish(mut self) -> Explanation {
        if let Some(remedies) = self.remedies {
            remedies.add_to(&mut self.answer);
        }
        self.answer
    }
}

/// The explanation of work whose turn it is, if it has a pod of `subject` and is about to start.
pub(super) fn explain_start(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    subject: &Subject,
    work: &Work,
) -> Option<Explanation> {
    let is_subject = |id: &&PodId| {
        txn.pending()[**id].stand_in.is_none() && covers(subject, &txn.pending()[**id].submission)
    };
    let id = *work.members.iter().find(is_subject)?;
    let pending = &txn.pending()[id];
    let mut answer = outline(txn, &pending.submission, &pending.entry, WaitCause::Placeable, String::new());
    let txn = &mut txn.what_if();
    rehearse_start(txn, scheduling_queue, &mut answer, id, &mut work.clone(), &mut Findings::default())
        .ok()
        .map(|()| answer)
}

/// The pod that stands for `subject` and, unless that names it, how many of its pods wait and run.
fn find(state: &State, subject: &Subject) -> Option<(Uid, Option<Siblings>)> {
    let pending =
        state.pending().iter().filter(|(_, pending)| pending.stand_in.is_none()).map(|(_, pending)| {
            let is_gated =
                pending.entry.account.as_ref().is_none_or(|account| account.counting == Counting::Gated);
            (
                if matches!(pending.phase, Phase::Assumed(_)) {
                    Relevance::Starting
                } else if is_gated {
                    Relevance::Gated
                } else {
                    Relevance::Waiting
                },
                &pending.submission,
            )
        });
    let foreign_pods = state.foreign_pods().values().map(|submission| (Relevance::Foreign, submission));
    let bound = state.bound().iter().map(|bound| (Relevance::Bound, &bound.submission));
    let (mut first, mut waiting, mut running) = (None, 0, 0);
    for (rank, submission) in
        pending.chain(foreign_pods).chain(bound).filter(|(_, submission)| covers(subject, submission))
    {
        if submission.pod.name == subject.name {
            return Some((submission.pod.uid.clone(), None));
        }
        *(if rank < Relevance::Starting { &mut waiting } else { &mut running }) += 1;
        first = first
            .into_iter()
            .chain([(rank, submission.pod.created, &submission.pod.name, &submission.pod.uid)])
            .min();
    }
    first.map(|(.., uid)| (uid.clone(), Some(Siblings { waiting, running })))
}

fn covers(subject: &Subject, Submission { pod, workload, gang, .. }: &Submission) -> bool {
    let names = [Some(&pod.name), workload.as_ref(), gang.as_ref().map(|membership| &membership.gang.name)];
    pod.namespace == subject.namespace && names.contains(&Some(&subject.name))
}

/// An explanation that says no more than `cause` and `message`.
fn outline(
    state: &State,
    submission: &Submission,
    entry: &Entry,
    cause: WaitCause,
    message: String,
) -> Explanation {
    let queues = &state.ledger().queues;
    let id = entry.application().map(|application| state.ledger()[application].queue);
    let queue = id.map(|id| &queues[id]);
    Explanation {
        pod: Arc::<Pod>::clone(&submission.pod),
        siblings: None,
        gang: submission.gang.as_ref().map(|membership| membership.gang.clone()),
        charge: queue.map(|queue| {
            Charge::new(queues[queue.partition_id].catalog.settings.name.clone(), queue.path().clone())
        }),
        now: state.now(),
        cause,
        message,
        reason: None,
        eviction: None,
        node: None,
        ahead: 0,
        limit: None,
        shares: id
            .filter(|id| !queues[queues[*id].partition_id].is_flat)
            .map(|id| queues.standings(id))
            .unwrap_or_default(),
        nodes: queue.map_or(state.snapshot().node_count(), |queue| {
            state.snapshot().partition_size(queue.partition_id)
        }),
        filters: Vec::new(),
        nearest_miss: None,
        preemption: Vec::new(),
        estimated_start: None,
        is_estimate_learnt: false,
        remedies: Vec::new(),
        ranking: Vec::new(),
        is_partial: false,
    }
}
