//! Runs beside another scheduler, and says where the loop would have agreed with it.
//!
//! A shadow starts nothing, not even in memory. So each comparison is made on the cluster as it really is, and one
//! difference does not breed others.

use std::sync::Arc;

use bayplan_framework::engine::{Failure, Ranked};
use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::{NodeId, NodeView};

use crate::api::{Agreement, Comparison};
use crate::decide::{Findings, FitError, domains_to_clear, try_start};
use crate::state::{MemberState, PodId, Txn, Work};

/// Judges the other scheduler's bind of a waiting pod, before the pod is counted on `node`.
pub(crate) fn compare_bind(txn: &mut Txn<'_>, uid: &Uid, node: &Name) -> Option<Comparison> {
    let id = txn.pending().id(uid).filter(|id| !txn.pending()[*id].submission.is_placeholder)?;
    let (agreement, preferred, message) = match rehearse(txn, id) {
        Err(cause) => {
            (Agreement::WouldWait, None, format!("would have left it waiting, not on {node}: {cause}"))
        }
        Ok((_, chosen)) if chosen == *node => {
            (Agreement::SameNode, Some(chosen), format!("would have chosen {node} too"))
        }
        Ok((work, chosen)) => match drawback_of(txn, &work, node) {
            None => (Agreement::EqualNode, Some(chosen.clone()), format!("{node} is as good as {chosen}")),
            Some(drawback) => {
                let message = format!("would have chosen {chosen}, because {node} {drawback}");
                (Agreement::OtherNode, Some(chosen), message)
            }
        },
    };
    let (pod, actual) = (Arc::clone(txn.pending()[id].pod()), Some(node.clone()));
    Some(Comparison { pod, agreement, actual, preferred, message: message.into() })
}

/// The work that a pod would start as and its node, or why it would wait.
fn rehearse(txn: &mut Txn<'_>, id: PodId) -> Result<(Work, Name), Name> {
    txn.gate_reason(id).map_or(Ok(()), |(_, message, _)| Err(message))?;
    let work = txn.single_pod_work(id).ok_or("no queue takes it")?;
    // A gang is judged at its first member, since the others have to follow.
    let unstarted = txn
        .gangs()
        .forming(&txn.pending()[id].submission)
        .filter(|forming| txn.gangs()[forming.gang].members.count_in(forming.part, MemberState::PLACED) == 0);
    if let Some(gang) = unstarted.filter(|_| !txn.has_placeholders(&work)) {
        let members = txn.minimum_members(gang, None).map_err(|(_, message)| message)?;
        if let Some(whole) = txn.gang_work(id, members).filter(|whole| !whole.members.is_empty()) {
            let spots = try_out(txn, &whole)?;
            if let Some((_, node)) = spots.into_iter().find(|(member, _)| *member == id) {
                return Ok((work, node));
            }
        }
    }
    let (_, node) = try_out(txn, &work)?.pop().ok_or("no node was found")?;
    Ok((work, node))
}

fn try_out(txn: &mut Txn<'_>, work: &Work) -> Result<Vec<(PodId, Name)>, Name> {
    let txn = &mut txn.checkpoint();
    let cause = match try_start(txn, work, &mut Findings::default()) {
        Ok(()) => return Ok(txn.unassign()),
        Err(FitError::Limit(_)) => {
            let request = txn.limit_request_of(work).unwrap_or_default();
            txn.ledger().breach(&request).map(|breach| breach.to_string()).unwrap_or_default()
        }
        Err(FitError::Nodes(failed, placed)) => {
            [failed.1.message(), &txn.shortage_of_gang(work, placed, &failed.0.pod().uid).unwrap_or_default()]
                .concat()
        }
        Err(FitError::Refused(rejection)) => rejection.message().to_owned(),
        Err(FitError::PluginError(error)) => error.to_string(),
    };
    Err(cause.into())
}

/// What is wrong with `node` for one pod, as the rest of a sentence about the node.
fn drawback_of(txn: &mut Txn<'_>, work: &Work, node: &Name) -> Option<String> {
    let actual = txn.snapshot().node_named(node).map(NodeView::id);
    let Some(actual) = actual.filter(|_| txn.is_in(work.partition_id, node)) else {
        return Some("is outside the pod's partition, or the node selector".to_owned());
    };
    let domains = domains_to_clear(txn, work, &mut Findings::default());
    if !domains.iter().any(|domain| domain.as_ref().is_none_or(|nodes| nodes.contains(actual))) {
        return Some("is outside the gang's topology domain".to_owned());
    }
    let mut cycle = txn.start_cycle(work.head).ok()?;
    let ranking = txn.rank(&mut cycle).unwrap_or_default();
    match ranking.first().zip(ranking.iter().find(|ranked| ranked.node == actual)) {
        Some((best, ranked)) => lost_points(ranked, best),
        None => objection_to(txn, work.head, actual),
    }
}

fn objection_to(txn: &mut Txn<'_>, id: PodId, node: NodeId) -> Option<String> {
    let mut cycle = txn.cycle_in(id, &Some([node].into_iter().collect())).ok()?;
    Some(match txn.choose(&mut cycle) {
        Ok(_) => "was not among the nodes that the profile samples".to_owned(),
        Err(Failure::Rejected(rejection)) => {
            format!(
                "does not pass {}",
                rejection.rejecting_plugins().plugins().collect::<Vec<_>>().join(" and ")
            )
        }
        Err(error) => format!("could not be judged: {error}"),
    })
}

fn lost_points(actual: &Ranked, best: &Ranked) -> Option<String> {
    let pairs = actual.points.iter().zip(&best.points).filter(|(actual, best)| actual.1 != best.1);
    let parts: Vec<_> =
        pairs.map(|((plugin, actual), (_, best))| format!("{plugin} {actual} against {best}")).collect();
    (actual.total() < best.total())
        .then(|| format!("scores {} against {} ({})", actual.total(), best.total(), parts.join(", ")))
}
