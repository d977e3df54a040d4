//! The attempts of a pod that extenders have a say in. Each ends, holding nothing, while they are asked.

use bayplan_framework::engine::{Cycle, Failure, Rejection};
use bayplan_framework::internal::{ExtenderResult, RejectionExt};
use bayplan_framework::model::Uid;
use bayplan_framework::preemption::{Candidate, Remedy};
use bayplan_framework::snapshot::NodeView;

use super::decision::{Decision, ExtendedRejection, ExtenderQuestion, Findings, Preemption, WaitDecision};
use super::fall_back;
use super::fit::FitError;
use super::preempt::{awaits_only, choose_candidate, harm_of, is_allowed, post_filter};
use crate::api::{Plans, Reply};
use crate::queue::SchedulingQueue;
use crate::state::{ChangeCursor, Txn, Work};

/// Assigns the pod if the extenders' `reply` leaves it a node. It borrows from nobody.
#[expect(clippy::result_large_err, reason = "the decision is returned as it is")]
pub(super) fn room_with_extenders(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    reply: Option<(Reply, ChangeCursor)>,
    findings: &mut Findings,
) -> Result<Vec<Uid>, Decision> {
    let mut cycle =
        txn.start_cycle(work.head).map_err(|error| Decision::Wait(WaitDecision::PluginError(error)))?;
    let (failure, replied) = match reply {
        None => match txn.feasible(&mut cycle) {
            Ok(nodes) => return Err(Decision::AskExtenders(ExtenderQuestion::Nodes(nodes))),
            Err(failure) => (failure, None),
        },
        Some((Reply::Nodes(extender_result), asked_at)) => {
            match txn.choose_with_extenders(&mut cycle, &extender_result) {
                Ok(Some(node)) => {
                    return match txn.assign(work.head, cycle, node) {
                        Ok(()) => Ok(Vec::new()),
                        Err(failure) => Err(fall_back(
                            txn,
                            scheduling_queue,
                            work,
                            FitError::of_assignment(failure),
                            findings,
                        )),
                    };
                }
                Ok(None) => return Err(Decision::Wait(WaitDecision::Again(Vec::new()))),
                Err(failure) => (failure, Some((extender_result, asked_at))),
            }
        }
        Some((Reply::Victims(vetted), asked_at)) => {
            return Err(preempt_vetted(txn, work, cycle, vetted, asked_at, findings));
        }
    };
    Err(match failure {
        Failure::Rejected(rejection) => {
            reject(txn, scheduling_queue, work, &cycle, *rejection, replied, findings)
        }
        Failure::Error(error) => Decision::Wait(WaitDecision::PluginError(error)),
    })
}

/// No node has passed. `replied` is given if the extenders had a part in that.
fn reject(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    cycle: &Cycle,
    mut rejection: Rejection,
    replied: Option<(ExtenderResult, ChangeCursor)>,
    findings: &mut Findings,
) -> Decision {
    // It cannot be tried with reservations lifted, since extenders have to be asked. So those that yield end.
    let mut yielding = scheduling_queue.passable(txn, work).yielding;
    yielding.retain(|id| txn.holds().reservations.contains(id));
    if !yielding.is_empty() {
        return Decision::Wait(WaitDecision::Again(yielding));
    }
    let (extender_result, asked_at) = replied.unzip();
    let (result, _) = post_filter(txn, work, cycle, &mut rejection, findings);
    let applies_to_class = rejection.applies_to_equivalent_pods()
        && result.remedy.is_none()
        && cycle.pod().nominated_node.is_none();
    if let Some(Remedy::Evict(mut candidates)) = result.remedy {
        candidates.retain(|candidate| is_allowed(txn, work, candidate));
        return choose_candidate(txn, work, rejection, Plans { candidates, extender_result });
    }
    findings.drops_nomination = !result.keeps_nomination;
    let message = result.message + findings.explanation();
    Decision::Wait(WaitDecision::Rejected(Box::new(ExtendedRejection {
        rejection,
        message,
        applies_to_class,
        asked_at,
    })))
}

/// The extenders have narrowed the candidates. The best that still works is taken.
fn preempt_vetted(
    txn: &mut Txn<'_>,
    work: &Work,
    mut cycle: Cycle,
    Plans { candidates: mut vetted, extender_result }: Plans,
    asked_at: ChangeCursor,
    findings: &mut Findings,
) -> Decision {
    let room = match &extender_result {
        Some(extender_result) => txn.choose_with_extenders(&mut cycle, extender_result).map(drop),
        None => txn.choose(&mut cycle).map(drop),
    };
    let is_braked = txn.brake_for(work).is_some() && !vetted.iter().all(awaits_only);
    let rejection = match room {
        Err(Failure::Error(error)) => return Decision::Wait(WaitDecision::PluginError(error)),
        Err(Failure::Rejected(rejection)) if !is_braked => rejection,
        _ => return Decision::Wait(WaitDecision::Again(Vec::new())),
    };
    vetted.sort_by_cached_key(|candidate| harm_of(txn, candidate));
    if let Some(best) = vetted.into_iter().find(|candidate| still_works(txn, &cycle, candidate)) {
        return Decision::Preempt(Preemption::Nominated(rejection, best));
    }
    findings.drops_nomination = true;
    let message = format!("{} preemption: the extenders left no way to make room.", rejection.message());
    let rejection = rejection.waking_on_any_change();
    Decision::Wait(WaitDecision::Rejected(Box::new(ExtendedRejection {
        rejection,
        message,
        applies_to_class: false,
        asked_at: Some(asked_at),
    })))
}

fn still_works(txn: &mut Txn<'_>, cycle: &Cycle, candidate: &Candidate) -> bool {
    let Some(node) = txn.snapshot().node_named(&candidate.node).map(NodeView::id) else {
        return false;
    };
    let victims: Vec<_> =
        candidate.victims.iter().filter_map(|victim| Some(txn.on_node(&victim.uid)?.placed)).collect();
    let mut dry_run = txn.dry_run(cycle);
    victims
        .into_iter()
        .try_for_each(|victim| dry_run.remove(victim))
        .and_then(|()| dry_run.filter(node))
        .is_ok()
}
