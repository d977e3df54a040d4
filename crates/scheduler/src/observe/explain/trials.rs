//! Makes a remedy's changes in a transaction, and plays the work that waits ahead before the pod's own.

use std::cmp::Reverse;
use std::sync::Arc;

use bayplan_framework::internal::ClaimedResources;
use bayplan_framework::model::{Name, Node, PodSpec, Shape, Taint};
use bayplan_framework::snapshot::{NodeView, PartitionId};
use foldhash::HashSet;

use super::ahead::PodAhead;
use super::cause::work_for;
use crate::api::{Submission, SuggestedChange, Suggestion, WaitReason};
use crate::decide::{Findings, find_room, reservation_delay};
use crate::queue::SchedulingQueue;
use crate::state::{MemberState, PodId, State, Txn, Waiver, Work};

/// A pod ahead that fails costs so much effort, since the reasons are counted over all nodes.
const FAILURE_EFFORT: usize = 5;

/// Whether the pod starts after `changes`, once `pods_ahead` have had their turn. The limits that have to be raised
/// for that are added to the changes.
pub(super) fn play(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    id: PodId,
    changes: &[SuggestedChange],
    pods_ahead: &[PodAhead],
    findings: &mut Findings,
) -> Option<Suggestion> {
    with_changes(txn, id, changes, |txn, mut work| {
        let mut waivers = waivers_for(txn, scheduling_queue, &work);
        loop {
            let txn = &mut txn.checkpoint();
            txn.waive(&waivers);
            let is_open_to_all = changes.iter().any(|change| !change.is_own()) || !work.holds.is_empty();
            let is_contested =
                play_pods_ahead(txn, scheduling_queue, pods_ahead, is_open_to_all, &waivers, findings);
            let after = txn.assignments().count();
            let breach =
                txn.limit_request_of(&work).and_then(|request| Some(txn.ledger().breach(&request)?.waiver()));
            if find_room(txn, scheduling_queue, &mut work, findings).is_err() {
                // Those that went first may have used up another limit.
                waivers.push(breach?);
                work.passed.clear();
                continue;
            }
            let overrun =
                txn.limit_request_of(&work).map(|request| txn.ledger().overrun(&request)).unwrap_or_default();
            let is_foreseeable = !changes.iter().any(|change| {
                matches!(change, SuggestedChange::AddNodes(..) | SuggestedChange::DropTopology(_))
            }) && !work.is_minimum
                && work.holds.is_empty();
            return Some(Suggestion {
                changes: changes
                    .iter()
                    .cloned()
                    .chain(overrun.into_iter().map(SuggestedChange::RaiseLimit))
                    .collect(),
                node: txn
                    .assignments()
                    .nth(after)
                    .filter(|_| is_foreseeable)
                    .map(|assignment| assignment.node.clone()),
                after,
                is_contested: is_contested || work.asks_extenders,
            });
        }
    })
}

/// Runs `trial` on the pod's work, as it would be after `changes`.
pub(super) fn with_changes<T>(
    txn: &mut Txn<'_>,
    id: PodId,
    changes: &[SuggestedChange],
    trial: impl FnOnce(&mut Txn<'_>, Work) -> Option<T>,
) -> Option<T> {
    let (partition_id, txn) = (txn.single_pod_work(id)?.partition_id, &mut txn.what_if());
    set_pods(txn, id, changes);
    for change in changes {
        set_cluster(txn, partition_id, change);
    }
    let work = changed_work(txn, id, changes)?;
    trial(txn, work)
}

fn set_pods(txn: &mut Txn<'_>, id: PodId, changes: &[SuggestedChange]) {
    if !changes.iter().any(SuggestedChange::is_own) {
        return;
    }
    let mut shapes = foldhash::HashMap::default();
    for id in unplaced_members(txn, id) {
        let pod = txn.pending()[id].pod();
        let edited = shapes.entry(pod.shape.clone()).or_insert_with(|| {
            let mut spec = PodSpec::clone(&pod.shape);
            for change in changes {
                change.edit(&mut spec);
            }
            spec.into()
        });
        txn.set_shape(id, Shape::clone(edited));
    }
}

fn set_cluster(txn: &mut Txn<'_>, partition_id: PartitionId, change: &SuggestedChange) {
    let facts = |name: &Name| txn.snapshot().node_named(name).map(NodeView::facts).cloned();
    match change {
        SuggestedChange::Uncordon(name) if let Some(former) = facts(name) => {
            txn.set_node(partition_id, uncordoned(&former));
        }
        SuggestedChange::AddNodes(like, count) if let Some(model) = facts(like) => {
            let is_agent =
                |submission: &&Submission| submission.is_node_agent && submission.pod.claims.is_empty();
            let neighbours = txn.pods_on(like);
            let agents = neighbours.iter().filter_map(|uid| txn.submission_of(uid)).filter(is_agent);
            let agents: Vec<_> = agents.map(|agent| Arc::clone(&agent.pod)).collect();
            for number in 0..*count {
                // No real node has a space in its name.
                let name = Name::from(format!("{like} {number}"));
                let mut node = uncordoned(&model);
                let labels = model.labels.iter().map(|(key, value)| {
                    (key, if value == like || key.ends_with("/hostname") { &name } else { value })
                });
                node.labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
                (node.name, node.images) = (name.clone(), Vec::new());
                // The copy has no devices to pick from, so its extended resources are only counted.
                node.extracted.detach::<ClaimedResources>();
                txn.set_node(partition_id, node);
                if let Some(node) = txn.snapshot().node_named(&name).map(NodeView::id) {
                    for agent in &agents {
                        txn.place(Arc::clone(agent), node);
                    }
                }
            }
        }
        SuggestedChange::LowerReserved(path, name, units)
            if let Some(queue) = txn.ledger().queues.find(partition_id, path) =>
        {
            txn.set_reserved(queue, name, *units);
        }
        SuggestedChange::EndPods(pods) => {
            for pod in pods {
                txn.end_pod(&pod.uid);
            }
        }
        _ => {}
    }
}

fn uncordoned(node: &Node) -> Node {
    let (mut node, cordon) = (node.clone(), Taint::cordon());
    node.unschedulable = false;
    node.taints.retain(|taint| taint.key != cordon.key);
    node
}

fn changed_work(state: &State, id: PodId, changes: &[SuggestedChange]) -> Option<Work> {
    let is_resumed = changes.iter().any(|change| matches!(change, SuggestedChange::ResumeQueue(_)));
    let is_free = |id: &PodId| {
        state.gate_reason(*id).is_none_or(|(reason, ..)| is_resumed && reason == WaitReason::QueueUnavailable)
            && state.pending()[*id].entry.account.is_some()
    };
    let lowered = changes.iter().find_map(|change| {
        if let SuggestedChange::LowerMinimum(least) = change { Some(*least) } else { None }
    });
    let gang = state.gangs().forming(&state.pending()[id].submission);
    let mut work = match (gang, work_for(state, id)) {
        _ if !is_free(&id) => return None,
        (_, Ok(work)) if lowered.is_none() => work,
        (None, _) => state.single_pod_work(id)?,
        (Some(forming), _) => {
            let (minimum, present) = state.gangs()[forming.gang].plain_minimum()?;
            let needed = lowered.unwrap_or(minimum).checked_sub(present).filter(|needed| *needed > 0)?;
            let mut members = unplaced_members(state, id);
            members.retain(is_free);
            members.sort_by_cached_key(|member| {
                (Reverse(state.pending()[*member].pod().shape.priority), state.dominant_share_of(*member))
            });
            state.gang_work(id, members.get(..needed)?.to_vec())?
        }
    };
    work.gang.take_if(|_| changes.iter().any(|change| matches!(change, SuggestedChange::DropTopology(_))));
    Some(work)
}

/// The members of the pod's gang that have no node, if that has yet to start, or else the pod alone.
pub(super) fn unplaced_members(state: &State, id: PodId) -> Vec<PodId> {
    let gang = state.gangs().forming(&state.pending()[id].submission);
    let mut unplaced = gang.map_or_else(Vec::new, |gang| {
        state.pending_members_of(gang, &[MemberState::Waiting, MemberState::Gated])
    });
    unplaced
        .sort_by_key(|member| (state.pending()[*member].pod().created, &state.pending()[*member].pod().name));
    if unplaced.is_empty() { vec![id] } else { unplaced }
}

/// The limits that have no room for the work.
pub(super) fn waivers_for(txn: &mut Txn<'_>, scheduling_queue: &SchedulingQueue, work: &Work) -> Vec<Waiver> {
    let (mut waivers, txn) = (Vec::new(), &mut txn.checkpoint());
    let request =
        txn.limit_request_of(&Work { passed: scheduling_queue.passable(txn, work).yielding, ..work.clone() });
    while let Some(waiver) = request.as_ref().and_then(|request| Some(txn.ledger().breach(request)?.waiver()))
    {
        txn.waive(std::slice::from_ref(&waiver));
        waivers.push(waiver);
    }
    waivers
}

/// Assigns those of the pods ahead that the changes concern and that fit. Returns whether the outcome is in doubt.
fn play_pods_ahead(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    pods_ahead: &[PodAhead],
    is_open_to_all: bool,
    waivers: &[Waiver],
    findings: &mut Findings,
) -> bool {
    let (mut is_contested, mut done) = (false, HashSet::default());
    for pod_ahead in pods_ahead {
        let application = txn.pending()[pod_ahead.id].entry.application();
        let is_under = |(quota, _): &Waiver| application.is_some_and(|id| txn.ledger().is_under(id, *quota));
        let is_concerned = pod_ahead.is_awake || is_open_to_all || waivers.iter().any(is_under);
        if !is_concerned || done.contains(&pod_ahead.class) {
            continue;
        }
        let Ok(mut work) = work_for(txn, pod_ahead.id) else { continue };
        let (request, mut trial) = (txn.limit_request_of(&work), txn.checkpoint());
        let fits = find_room(&mut trial, scheduling_queue, &mut work, findings).is_ok();
        trial.keep_assignments();
        findings.effort += if fits { 1 } else { FAILURE_EFFORT };
        if fits {
            txn.lift_holds(&work.holds);
            if let Some(request) = &request {
                txn.count_as_started(request);
            }
            // Its spare members follow singly, and a strict queue lets others in behind it.
            is_contested |= !pod_ahead.is_surely_ahead || work.is_minimum || work.asks_extenders;
            done.extend(work.is_minimum.then_some(pod_ahead.class));
        } else {
            is_contested |= may_hold_room(txn, &work);
            done.insert(pod_ahead.class);
        }
    }
    is_contested
}

/// Whether work that does not fit may yet keep others from room, by holding it or by evicting around it.
fn may_hold_room(state: &State, work: &Work) -> bool {
    let settings = &state.settings().reservations;
    let waited = state.now().duration_since(state.pending()[work.head].first_seen).unwrap_or_default();
    (settings.enabled && waited >= reservation_delay(state, work))
        || state.may_preempt_lower_priority(work)
        || state.may_ever_reclaim(work)
}
