//! Answers "why does it wait?" with the code that decides. Every trial is undone, and no later decision differs.

mod cause;
mod nodes;
mod remedies;
mod rivals;
mod trials;

use std::sync::Arc;

use bayplan_framework::model::{Pod, Uid};

use self::cause::{explain_foreign_pod, explain_pending, explain_running, rehearse_start};
use crate::api::{Cause, Charge, Explanation, Siblings, Subject, Submission};
use crate::queue::SchedulingQueue;
use crate::state::{Counting, Entry, Phase, PodId, State, Txn, Work};

/// The pod that stands for `subject` and, unless that names it, how many of its pods wait and run.
fn find(state: &State, subject: &Subject) -> Option<(Uid, Option<Siblings>)> {
    // The lower the rank, the more there is to say of the pod.
    let pending = state.pending().iter().filter(|(_, own)| own.stand_in.is_none()).map(|(_, own)| {
        let is_gated = own.entry.account.as_ref().is_none_or(|account| account.stance == Counting::Gated);
        (if matches!(own.phase, Phase::Assumed(_)) { 3 } else { u8::from(is_gated) }, &own.submission)
    });
    let foreign_pods = state.foreign_pods().values().map(|own| (2, own));
    let bound = state.bound().values().map(|own| (4, &own.submission));
    let (mut first, mut waiting, mut running) = (None, 0, 0);
    for (rank, own) in pending.chain(foreign_pods).chain(bound).filter(|(_, own)| covers(subject, own)) {
        if own.pod.name == subject.name {
            return Some((own.pod.uid.clone(), None));
        }
        *(if rank < 3 { &mut waiting } else { &mut running }) += 1;
        first = first.into_iter().chain([(rank, own.pod.created, &own.pod.name, &own.pod.uid)]).min();
    }
    first.map(|(.., uid)| (uid.clone(), Some(Siblings { waiting, running })))
}

/// An explanation that says no more than `cause` and `message`.
fn outline(
    state: &State,
    submission: &Submission,
    entry: &Entry,
    cause: Cause,
    message: String,
) -> Explanation {
    let queues = &state.ledger().queues;
    let queue = entry.application().map(|application| &queues[state.ledger()[application].queue]);
    Explanation {
        pod: Arc::<Pod>::clone(&submission.pod),
        siblings: None,
        gang: submission.gang.as_ref().map(|own| own.gang.clone()),
        charge: queue
            .map(|own| Charge::new(queues[own.pool].catalog.settings.name.clone(), own.path().clone())),
        now: state.now(),
        cause,
        message,
        node: None,
        ahead: 0,
        limit: None,
        nodes: queue.map_or(state.snapshot().node_count(), |own| state.snapshot().pool_size(own.pool)),
        filters: Vec::new(),
        nearest_miss: None,
        preemption: Vec::new(),
        estimated_start: None,
        remedies: Vec::new(),
        ranking: Vec::new(),
        is_partial: false,
    }
}

/// Why a pod waits and what would let it start, or where it would go.
pub(crate) fn explain(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    subject: &Subject,
) -> Option<Explanation> {
    let (uid, siblings) = find(txn, subject)?;
    let txn = &mut txn.question();
    let explanation = match txn.pending().id(&uid) {
        Some(id) => explain_pending(txn, scheduling_queue, id),
        None => explain_running(txn, &uid).or_else(|| explain_foreign_pod(txn, &uid))?,
    };
    Some(Explanation { siblings, ..explanation })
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
    let mut answer = outline(txn, &pending.submission, &pending.entry, Cause::Placeable, String::new());
    let txn = &mut txn.question();
    rehearse_start(txn, scheduling_queue, &mut answer, id, &mut work.clone()).ok().map(|()| answer)
}

fn covers(subject: &Subject, Submission { pod, workload, gang, .. }: &Submission) -> bool {
    let names = [Some(&pod.name), workload.as_ref(), gang.as_ref().map(|membership| &membership.gang.name)];
    pod.namespace == subject.namespace && names.contains(&Some(&subject.name))
}
