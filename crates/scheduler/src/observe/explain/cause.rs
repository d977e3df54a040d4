//! Finds the one thing that keeps a pod waiting, by asking in the order in which a decision does.

use bayplan_framework::internal::RejectedBy;
use bayplan_framework::model::{Name, Uid};

use super::Explaining;
use super::ahead::{PodAhead, first_in_strict_queue, pods_ahead_of};
use super::nodes::{Examination, best_nodes, examine_afresh, examine_failure, rank_afresh};
use super::outline;
use super::remedies::Remedies;
use super::trials::waivers_for;
use crate::api::{Explanation, HoldKind, NearMiss, WaitCause, WaitReason, listed, sentence};
use crate::decide::{
    Findings, FitError, HeldRoom, eviction_prospects, find_room, hint_of_other_partition, holder_in_the_way,
    room_limits_in_words,
};
use crate::queue::{SchedulingQueue, SubQueue};
use crate::state::{CountedAhead, Entry, Hold, HoldPurpose, Phase, PodId, State, Txn, Work};

pub(super) fn explain_pending(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    id: PodId,
) -> Explaining {
    let pending = &txn.pending()[id];
    let last_report = pending.attempts.last_report.as_ref();
    let outline = |cause, message| outline(txn, &pending.submission, &pending.entry, cause, message);
    if let Phase::Assumed(assumed) = &pending.phase {
        let doing = last_report.map_or("is being bound there", |(_, message, _)| message);
        let message = format!("It has been given node {}, and {doing}.", assumed.node);
        return Explanation { node: Some(assumed.node.clone()), ..outline(WaitCause::Starting, message) }
            .into();
    }
    if txn.is_unadmitted(&pending.pod().uid) {
        let message = "This scheduler does not decide now: it is a standby, or is still reading the cluster.";
        return outline(WaitCause::NotDeciding, message.to_owned()).into();
    }
    let estimate = last_report.and_then(|(reason, ..)| txn.estimated_start(pending, *reason));
    let mut answer = Explanation {
        reason: last_report.map(|(reason, ..)| *reason),
        estimated_start: estimate.map(|estimate| estimate.time),
        is_estimate_learnt: estimate.is_some_and(|estimate| estimate.is_learnt),
        ..outline(WaitCause::Placeable, String::new())
    };
    let pods_ahead = pods_ahead_of(txn, scheduling_queue, id);
    answer.ahead = pods_ahead.iter().filter(|pod_ahead| pod_ahead.is_surely_ahead).count();
    match work_for(txn, id) {
        Ok(work) => explain_work(txn, scheduling_queue, &mut answer, id, &work, &pods_ahead),
        Err((reason, message)) => {
            answer.cause = match reason {
                WaitReason::SchedulingGated => WaitCause::Gate,
                WaitReason::QueueUnavailable => WaitCause::Queue,
                WaitReason::WaitingForGang => WaitCause::Gang,
                WaitReason::QuotaExceeded => WaitCause::Limit,
                _ => WaitCause::Unsupported,
            };
            answer.message = sentence(&message);
        }
    }
    let needs_remedy =
        answer.node.is_none() && !matches!(answer.cause, WaitCause::Evictions | WaitCause::Setback);
    let remedies = needs_remedy.then(|| Remedies::new(txn, scheduling_queue, id, pods_ahead)).flatten();
    Explaining { answer, remedies }
}

pub(super) fn explain_running(txn: &mut Txn<'_>, uid: &Uid) -> Option<Explanation> {
    let bound = txn.bound().get(uid)?;
    let verb = if bound.submission.pod.is_terminating() { "is leaving" } else { "runs on" };
    let message = format!("It {verb} node {}.", bound.node);
    let outline = outline(txn, &bound.submission, &bound.entry, WaitCause::Running, message);
    Some(Explanation { node: Some(bound.node.clone()), ranking: rank_afresh(txn, uid), ..outline })
}

pub(super) fn explain_foreign_pod(state: &State, uid: &Uid) -> Option<Explanation> {
    let submission = state.foreign_pods().get(uid)?;
    let profiles = listed(state.engine().profiles().iter().map(|profile| profile.name()));
    let named = &submission.pod.shape.scheduler_name;
    let message = format!("It asks for the scheduler {named:?}, and this one answers to {profiles}.");
    Some(outline(state, submission, &Entry::default(), WaitCause::OtherScheduler, message))
}

/// The work that a waiting pod would start as, or why it may not be tried.
pub(super) fn work_for(state: &State, id: PodId) -> Result<Work, (WaitReason, Name)> {
    state.gate_reason(id).map_or(Ok(()), |(reason, message, _)| Err((reason, message)))?;
    let forming = state.gangs().forming(&state.pending()[id].submission);
    let work = match forming.map(|gang| state.minimum_members(gang, None)).transpose()? {
        Some(members) if !members.is_empty() => state.gang_work(id, members),
        _ => state.single_pod_work(id),
    };
    work.ok_or_else(|| (WaitReason::QueueUnavailable, "no queue takes it".into()))
}

fn explain_work(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    answer: &mut Explanation,
    id: PodId,
    work: &Work,
    pods_ahead: &[PodAhead],
) {
    let (txn, mut tried, mut findings) = (&mut txn.what_if(), work.clone(), Findings::default());
    let outcome = rehearse_start(txn, scheduling_queue, answer, id, &mut tried, &mut findings);
    // Several things may be in its way at once. The cause is then the one that its condition names.
    let is_told_otherwise = match answer.reason {
        Some(reason) => outcome.is_err() && reason != WaitReason::WaitingInLine,
        None => matches!(outcome, Err(FitError::Limit(_))),
    };
    match (outcome, first_in_strict_queue(txn, scheduling_queue, id).filter(|_| !is_told_otherwise)) {
        (_, Some(first)) => {
            let (path, first) = (txn.ledger().queues[work.queue].path(), txn.pending()[first].pod());
            (answer.cause, answer.node) = (WaitCause::PlaceInLine, None);
            answer.message = format!("Queue {path} starts work strictly in order, and {first} still waits.");
        }
        (Ok(()), None) => explain_delay(txn, scheduling_queue, answer, id, work, pods_ahead),
        (Err(error), None) => {
            explain_fit_error(txn, scheduling_queue, answer, &tried, error);
            prefer_report(txn, scheduling_queue, answer, id);
            if findings.is_cut_short {
                answer.message.push_str(
                    " The search for an arrangement of its members met its bound, so there may be one.",
                );
            }
        }
    }
}

/// Names what the pod has been told, where a trial of the pod alone cannot see that: a limit that the pods ahead of
/// it use up, or an error that it backs off from.
fn prefer_report(state: &State, scheduling_queue: &SchedulingQueue, answer: &mut Explanation, id: PodId) {
    let (Some((reason, message, _)), Some(class)) =
        (&state.pending()[id].attempts.last_report, scheduling_queue.class_of(id))
    else {
        return;
    };
    let lacks_nodes = matches!(answer.cause, WaitCause::Nodes | WaitCause::HeldRoom);
    match (reason, scheduling_queue.sub_queue(class)) {
        (WaitReason::QuotaExceeded, _) if lacks_nodes && scheduling_queue.is_counted(class) => {
            (answer.cause, answer.message) = (WaitCause::Limit, sentence(message));
        }
        (WaitReason::SchedulerError, SubQueue::Backoff(_)) => {
            answer.cause = WaitCause::Setback;
            answer.message = format!("Its last attempt failed: {}", sentence(message));
        }
        _ => {}
    }
}

/// If the work would start, says where.
pub(super) fn rehearse_start(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    answer: &mut Explanation,
    id: PodId,
    work: &mut Work,
    findings: &mut Findings,
) -> Result<(), FitError> {
    let outcome = find_room(txn, scheduling_queue, work, findings);
    let spots = txn.unassign();
    // The ranking below is then drawn from the same sample of nodes.
    txn.rewind_sampling();
    outcome?;
    answer.node = spots.iter().find(|(member, _)| *member == id).map(|(_, node)| node.clone());
    answer.message = if work.is_minimum && spots.len() > 1 {
        let mut nodes: Vec<_> = spots.iter().map(|(_, node)| node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        format!("Its gang would start {} members together, on {}.", spots.len(), listed(nodes))
    } else {
        format!("It would go to node {}.", listed(spots.iter().map(|(_, node)| node)))
    };
    if spots.len() == 1 && !txn.keeps_to_domains(work) {
        answer.ranking = txn.start_cycle(id).map(|cycle| best_nodes(txn, cycle)).unwrap_or_default();
    }

    Ok(())
}

/// Says what stands between work that would fit and its start.
fn explain_delay(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    answer: &mut Explanation,
    id: PodId,
    work: &Work,
    pods_ahead: &[PodAhead],
) {
    let pending = &state.pending()[id];
    let is_inactive = scheduling_queue
        .class_of(id)
        .is_some_and(|class| !matches!(scheduling_queue.sub_queue(class), SubQueue::Active));
    let has_failed = (pending.attempts.failures > 0 || work.asks_extenders) && is_inactive;
    let awake = pods_ahead.iter().filter(|pod_ahead| pod_ahead.is_awake).count();
    if let Some((_, message, _)) = pending.attempts.last_report.as_ref().filter(|_| has_failed) {
        (answer.cause, answer.node) = (WaitCause::Setback, None);
        answer.message =
            format!("A node passes the filters, but its last attempt failed: {}", sentence(message));
    } else if work.asks_extenders {
        (answer.cause, answer.node) = (WaitCause::PlaceInLine, None);
        "A node passes the filters, and the extenders are yet to have their say."
            .clone_into(&mut answer.message);
    } else if awake > 0 {
        answer.cause = WaitCause::PlaceInLine;
        answer.message =
            format!("{awake} pod(s) may be tried before it. As things stand: {}", answer.message);
    }
}

fn explain_fit_error(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    answer: &mut Explanation,
    work: &Work,
    error: FitError,
) {
    let head = &txn.pending()[work.head];
    let is_making_room = head.pod().nominated_node.is_some()
        || txn.holds().of(head).is_some_and(|hold| matches!(hold.purpose, HoldPurpose::Preemption(..)));
    let own_hold = txn.holds().of(head).map(Hold::kind);
    let (mut examination, room_limits) = (None, txn.room_limits(work));
    (answer.cause, answer.message) = match error {
        FitError::Limit(_) => {
            let request = txn.limit_request_of(work).unwrap_or_default();
            let Some(breach) = txn.ledger().breach(&request) else { return };
            answer.limit = Some(breach.standing());
            let message = sentence(&breach.to_string());
            examination = examine_without_limits(txn, scheduling_queue, work);
            (WaitCause::Limit, message)
        }
        FitError::Nodes(failed, placed) => {
            let shortage = txn.shortage_of_gang(work, placed, &failed.0.pod().uid).unwrap_or_default();
            let hint = hint_of_other_partition(txn, work, &failed.0, &failed.1).unwrap_or_default();
            let limits = room_limits_in_words(txn, work, &room_limits) + &txn.bookings_in_words(work);
            let message = [failed.1.message(), &shortage, &hint, &limits].concat();
            let is_quota = txn.room_quota_breach(work, &CountedAhead::default()).is_some();
            examination = examine_failure(txn, work, failed.0, placed);
            held_room_in_the_way(txn, work, examination.as_ref())
                .map_or((if is_quota { WaitCause::Limit } else { WaitCause::Nodes }, message), |message| {
                    (WaitCause::HeldRoom, message)
                })
        }
        FitError::Refused(rejection) => (WaitCause::Setback, rejection.message().to_owned()),
        FitError::PluginError(error) => (WaitCause::Setback, sentence(&error.to_string())),
    };
    if let Some(examination) = &examination {
        answer.filters = examination.counts();
        let is_informative = |miss: &&NearMiss| !miss.objections.is_empty() || room_limits.is_empty();
        answer.nearest_miss = examination.misses.iter().find(is_informative).cloned();
    }
    if is_making_room {
        answer.cause = WaitCause::Evictions;
        answer.message =
            format!("Other pods are leaving to make room for it. Until then: {}", answer.message);
    } else if answer.cause != WaitCause::Setback {
        answer.message.extend(own_hold.map(HoldKind::sentence));
        // The filters have not seen the nodes that a room limit or a booking closes.
        let is_hopeless = examination.is_some_and(|examination| examination.is_hopeless)
            && room_limits.is_empty()
            && txn.bookings_in_words(work).is_empty();
        answer.preemption = if is_hopeless {
            vec!["No node would take it even if it were empty.".to_owned()]
        } else {
            eviction_prospects(txn, work, &mut Findings::default())
        };
    }
}

/// Why the filters would reject work that a limit blocks, if they would.
fn examine_without_limits(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
) -> Option<Examination> {
    let (waivers, txn) = (waivers_for(txn, scheduling_queue, work), &mut txn.checkpoint());
    txn.waive(&waivers);
    examine_afresh(txn, work, &mut Findings::default())
}

/// Says for whom the room is held without which the work would start.
fn held_room_in_the_way(txn: &mut Txn<'_>, work: &Work, examination: Option<&Examination>) -> Option<String> {
    let mut reports = examination.into_iter().flat_map(|examination| &examination.reports);
    if let Some(report) =
        reports.find(|report| report.rejected_by == RejectedBy::Nominees && !work.is_minimum)
    {
        let node = txn.snapshot().nodes_in(&report.rejected).next()?;
        let nominees = listed(txn.snapshot().nominees(&node.name));
        return Some(format!(
            "It would fit on {}, but that is kept for {nominees}, which preempted there.",
            node.name
        ));
    }
    holder_in_the_way(txn, work, HeldRoom::Any, &mut Findings::default())
}
