//! Finds the eviction that bears on a question: the pod's own, or that of the pod which it replaces.

use std::time::Duration;

use super::outline;
use crate::api::{Explanation, JournalDecision, PastEviction, Subject, Submission, WaitCause};
use crate::state::{Entry, State};

/// Kubernetes records a pod's creation to the second, and by another clock.
const CLOCK_ERROR: Duration = Duration::from_secs(5);
/// A Job makes the replacement only once the victim has gone, and may back off before that.
const LATEST_REPLACEMENT: Duration = Duration::from_mins(15);

/// Adds the eviction to the explanation of a pod that exists.
pub(super) fn add_eviction(state: &State, subject: &Subject, answer: &mut Explanation) {
    let Some(journal) = state.journal() else { return };
    let (pod, submission) = (&answer.pod, state.submission_of(&answer.pod.uid));
    let workload = submission.and_then(|submission| submission.workload.as_ref());
    let is_replaced = |past: &JournalDecision| {
        past.namespace == pod.namespace
            && workload.is_some_and(|workload| past.workload.as_ref() == Some(workload))
            && (past.time..past.time + LATEST_REPLACEMENT).contains(&(pod.created + CLOCK_ERROR))
    };
    let past = journal.last_eviction(|past| is_of(subject, past));
    answer.eviction = past.or_else(|| journal.last_eviction(is_replaced)).and_then(past_eviction);
    if let Some(past) = answer.eviction.as_ref().filter(|past| past.eviction.victim.uid == pod.uid) {
        answer.cause = WaitCause::Evicted;
        answer.message = format!("It is leaving node {}.", past.eviction.node);
        answer.ranking.clear();
    }
}

/// Explains a pod that has been evicted and is gone, or a gang or workload that has no pod left.
pub(super) fn explain_gone(state: &State, subject: &Subject) -> Option<Explanation> {
    let past = past_eviction(state.journal()?.last_eviction(|past| is_of(subject, past))?)?;
    let (victim, node) = (Submission::new(past.eviction.victim.clone()), past.eviction.node.clone());
    let outline =
        outline(state, &victim, &Entry::default(), WaitCause::Evicted, format!("It has left node {node}."));
    Some(Explanation { node: Some(node), eviction: Some(past), ..outline })
}

fn is_of(subject: &Subject, past: &JournalDecision) -> bool {
    let names = [Some(&past.name), past.workload.as_ref(), past.gang.as_ref()];
    past.namespace == subject.namespace && names.contains(&Some(&subject.name))
}

fn past_eviction(decision: JournalDecision) -> Option<PastEviction> {
    Some(PastEviction { time: decision.time, eviction: decision.eviction? })
}
