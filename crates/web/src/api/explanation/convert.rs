//! From the loop's explanation to the one that is served.

use bayplan_objects::Principal;
use bayplan_resources::ResourceName;
use bayplan_scheduler as scheduler;

use super::{
    ChangeKind, Eviction, Explanation, Filter, LimitStanding, NearMiss, Objection, ReasonCount, Score,
    ScoredNode, ShareStanding, Siblings, SuggestedChange, Suggestion, WaitCause,
};
use crate::api::{resources, timestamp};

impl From<scheduler::Explanation> for Explanation {
    fn from(given: scheduler::Explanation) -> Self {
        let pod = &given.pod;
        Self {
            namespace: pod.namespace.to_string(),
            pod: pod.name.to_string(),
            siblings: given
                .siblings
                .map(|siblings| Siblings { waiting: siblings.waiting, running: siblings.running }),
            gang: given.gang.map(|gang| gang.name.to_string()),
            partition: given.charge.as_ref().map(|charge| charge.partition.to_string()),
            queue: given.charge.map(|charge| charge.queue.to_string()),
            priority: pod.shape.priority,
            requests: resources(
                pod.shape.requests.charged().iter().filter(|(name, _)| **name != ResourceName::PODS),
            ),
            created: timestamp(pod.created),
            time: timestamp(given.now),
            cause: cause(given.cause),
            message: given.message,
            reason: given.reason.map(|reason| reason.as_str().to_owned()),
            eviction: given.eviction.as_ref().map(eviction),
            node: given.node.map(|node| node.to_string()),
            ahead: given.ahead,
            limit: given.limit.as_ref().map(limit),
            shares: given.shares.iter().map(share).collect(),
            nodes: given.nodes,
            filters: given.filters.into_iter().map(filter).collect(),
            nearest_miss: given.nearest_miss.map(near_miss),
            preemption: given.preemption,
            estimated_start: given.estimated_start.map(timestamp),
            estimate_is_learnt: given.is_estimate_learnt,
            remedies: given.remedies.iter().map(suggestion).collect(),
            ranking: given.ranking.iter().map(scored_node).collect(),
            partial: given.is_partial,
        }
    }
}

fn eviction(scheduler::PastEviction { time, eviction, .. }: &scheduler::PastEviction) -> Eviction {
    Eviction {
        time: timestamp(*time),
        pod: eviction.victim.name.to_string(),
        node: eviction.node.to_string(),
        preemptor: eviction.preemptor.as_ref().map(ToString::to_string),
        cause: eviction.cause.as_str().to_owned(),
        message: eviction.message.to_string(),
    }
}

fn cause(given: scheduler::WaitCause) -> WaitCause {
    match given {
        scheduler::WaitCause::Running => WaitCause::Running,
        scheduler::WaitCause::Evicted => WaitCause::Evicted,
        scheduler::WaitCause::Starting => WaitCause::Starting,
        scheduler::WaitCause::Placeable => WaitCause::Placeable,
        scheduler::WaitCause::PlaceInLine => WaitCause::PlaceInLine,
        scheduler::WaitCause::Gate => WaitCause::Gate,
        scheduler::WaitCause::Unsupported => WaitCause::Unsupported,
        scheduler::WaitCause::Queue => WaitCause::Queue,
        scheduler::WaitCause::Gang => WaitCause::Gang,
        scheduler::WaitCause::Limit => WaitCause::Limit,
        scheduler::WaitCause::HeldRoom => WaitCause::HeldRoom,
        scheduler::WaitCause::Evictions => WaitCause::Evictions,
        scheduler::WaitCause::Nodes => WaitCause::Nodes,
        scheduler::WaitCause::Setback => WaitCause::Setback,
        scheduler::WaitCause::OtherScheduler => WaitCause::OtherScheduler,
        scheduler::WaitCause::NotDeciding => WaitCause::NotDeciding,
        _ => WaitCause::Unknown,
    }
}

/// Applications are counted in whole units, as pods are.
fn in_base_units(resource: Option<&ResourceName>, units: u128) -> f64 {
    resource.unwrap_or(&ResourceName::PODS).to_base_units(units)
}

fn limit(given: &scheduler::LimitStanding) -> LimitStanding {
    let figure = |units| in_base_units(given.resource.as_ref(), units);
    let (user, group) = match &given.principal {
        Some(Principal::User(name)) => (Some(name.to_string()), None),
        Some(Principal::Group(name)) => (None, Some(name.to_string())),
        None => (None, None),
    };
    LimitStanding {
        queue: given.queue.to_string(),
        user,
        group,
        resource: given.resource.as_ref().map(ToString::to_string),
        limit: figure(given.limit),
        used: figure(given.used),
        held: figure(given.held),
        requested: figure(given.requested),
    }
}

fn share(given: &scheduler::ShareStanding) -> ShareStanding {
    ShareStanding {
        flavor: given.flavor.as_ref().map(ToString::to_string),
        used: resources(given.used.iter()),
        entitled: resources(given.entitled.iter()),
        guaranteed: resources(given.guaranteed.iter()),
        reserved: resources(given.reserved.iter()),
        max: resources(given.max.iter()),
    }
}

fn filter(given: scheduler::FilterCount) -> Filter {
    let reasons = given.reasons.into_iter().map(|(reason, count)| ReasonCount { reason, count }).collect();
    Filter { plugin: given.plugin.map(str::to_owned), nodes: given.nodes, reasons }
}

fn near_miss(given: scheduler::NearMiss) -> NearMiss {
    let objections =
        given.objections.into_iter().map(|(plugin, reason)| Objection { plugin: plugin.to_owned(), reason });
    NearMiss {
        node: given.node.to_string(),
        objections: objections.collect(),
        lacks: resources(given.lacks.iter()),
    }
}

fn scored_node(given: &scheduler::ScoredNode) -> ScoredNode {
    let scores: Vec<_> =
        given.points.iter().map(|&(plugin, points)| Score { plugin: plugin.to_owned(), points }).collect();
    ScoredNode { node: given.node.to_string(), total: scores.iter().map(|score| score.points).sum(), scores }
}

fn suggestion(given: &scheduler::Suggestion) -> Suggestion {
    Suggestion {
        changes: given.changes.iter().map(change).collect(),
        node: given.node.as_ref().map(ToString::to_string),
        after: given.after,
        contested: given.is_contested,
    }
}

fn change(given: &scheduler::SuggestedChange) -> SuggestedChange {
    fn names<T: ToString>(all: &[T]) -> Vec<String> {
        all.iter().map(T::to_string).collect()
    }
    let plain =
        |kind, names| SuggestedChange { kind, text: given.to_string(), names, resource: None, value: None };
    let sized = |kind, names, resource: Option<&ResourceName>, units| SuggestedChange {
        resource: resource.map(ToString::to_string),
        value: Some(in_base_units(resource, units)),
        ..plain(kind, names)
    };
    match given {
        scheduler::SuggestedChange::RemoveGates(gates) => plain(ChangeKind::RemoveGates, names(gates)),
        scheduler::SuggestedChange::LowerRequest(name, units) => {
            sized(ChangeKind::LowerRequest, Vec::new(), Some(name), *units)
        }
        scheduler::SuggestedChange::Tolerate(taint) => plain(ChangeKind::Tolerate, names(&[&taint.key])),
        scheduler::SuggestedChange::DropNodeSelector(keys) => {
            plain(ChangeKind::DropNodeSelector, names(keys))
        }
        scheduler::SuggestedChange::DropNodeAffinity => plain(ChangeKind::DropNodeAffinity, Vec::new()),
        scheduler::SuggestedChange::DropHostPorts => plain(ChangeKind::DropHostPorts, Vec::new()),
        scheduler::SuggestedChange::DropPodAffinity => plain(ChangeKind::DropPodAffinity, Vec::new()),
        scheduler::SuggestedChange::DropPodAntiAffinity => plain(ChangeKind::DropPodAntiAffinity, Vec::new()),
        scheduler::SuggestedChange::SoftenSpread => plain(ChangeKind::SoftenSpread, Vec::new()),
        scheduler::SuggestedChange::RaisePriority(priority) => SuggestedChange {
            value: Some(f64::from(*priority)),
            ..plain(ChangeKind::RaisePriority, Vec::new())
        },
        scheduler::SuggestedChange::LowerMinimum(least) => {
            sized(ChangeKind::LowerMinimum, Vec::new(), None, *least as u128)
        }
        scheduler::SuggestedChange::DropTopology(key) => plain(ChangeKind::DropTopology, names(&[key])),
        scheduler::SuggestedChange::RaiseLimit(limit) => {
            sized(ChangeKind::RaiseLimit, names(&[&limit.queue]), limit.resource.as_ref(), limit.needed())
        }
        scheduler::SuggestedChange::LowerReserved(queue, name, units) => {
            sized(ChangeKind::LowerReserved, names(&[queue]), Some(name), *units)
        }
        scheduler::SuggestedChange::ResumeQueue(queue) => plain(ChangeKind::ResumeQueue, names(&[queue])),
        scheduler::SuggestedChange::RelaxOrder(queue) => plain(ChangeKind::RelaxOrder, names(&[queue])),
        scheduler::SuggestedChange::Uncordon(node) => plain(ChangeKind::Uncordon, names(&[node])),
        scheduler::SuggestedChange::MovePods(pods) => plain(ChangeKind::MovePods, names(pods)),
        scheduler::SuggestedChange::EndPods(pods) => plain(ChangeKind::EndPods, names(pods)),
        scheduler::SuggestedChange::AddNodes(like, count) => {
            sized(ChangeKind::AddNodes, names(&[like]), None, *count as u128)
        }
        _ => plain(ChangeKind::Unknown, Vec::new()),
    }
}
