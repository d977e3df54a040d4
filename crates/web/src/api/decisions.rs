//! The latest starts and evictions.

use bayplan_objects::QueuePath;
use bayplan_scheduler::Journal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Facets, Page, Selection, describe, timestamp};

/// A start or an eviction.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Decision {
    /// Which of the two.
    pub kind: DecisionKind,
    /// When.
    pub time: String,
    /// The pod's namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its node.
    pub node: String,
    /// Its queue, unless it is another scheduler's.
    pub queue: Option<String>,
    /// The name of its gang.
    pub gang: Option<String>,
    /// The workload that it is part of.
    pub workload: Option<String>,
    /// For a start, the seconds since the pod's creation.
    pub waited: Option<f64>,
    /// For an eviction, its cause, as in `bayplan_evictions_total`.
    pub cause: Option<String>,
    /// For an eviction, who takes the pod's place and why.
    pub message: Option<String>,
}

/// The kinds of decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DecisionKind {
    /// A pod was bound.
    Start,
    /// A pod was evicted.
    Eviction,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

impl Decision {
    /// The newest first.
    pub(crate) fn page(journal: &Journal, selection: &Selection) -> Page<Self> {
        let (mut finds, selection) = (selection.finder(), Selection { partition: None, ..selection.clone() });
        let matches = journal.decisions().into_iter().filter(|decision| {
            let (queue, node) =
                (decision.queue.as_ref().map(QueuePath::as_str), Some(decision.node.as_str()));
            let kind = Some(if decision.eviction.is_some() { "eviction" } else { "start" });
            let message = decision.eviction.as_ref().map(|eviction| eviction.message.as_str());
            let words = [queue, node, decision.gang.as_deref(), decision.workload.as_deref(), message];
            selection.admits(Facets {
                partition: None,
                queue,
                namespace: Some(&decision.namespace),
                node,
                states: [kind, None],
            }) && finds(&|text| describe(text, [&decision.namespace, &decision.name], words))
        });
        selection.page(matches, |decision| Self {
            kind: if decision.eviction.is_some() { DecisionKind::Eviction } else { DecisionKind::Start },
            time: timestamp(decision.time),
            namespace: decision.namespace.to_string(),
            name: decision.name.to_string(),
            node: decision.node.to_string(),
            queue: decision.queue.map(|queue| queue.to_string()),
            gang: decision.gang.map(|gang| gang.to_string()),
            workload: decision.workload.map(|workload| workload.to_string()),
            waited: decision.waited.map(|waited| waited.as_secs_f64()),
            cause: decision.eviction.as_ref().map(|eviction| eviction.cause.as_str().to_owned()),
            message: decision.eviction.map(|eviction| eviction.message.to_string()),
        })
    }
}
