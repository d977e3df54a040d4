//! The pods that the loop knows: waiting, bound, and those that wait for another scheduler.

mod admission;
mod agents;
mod assumed;
mod bound;
mod claims;
mod owners;
mod pending;
mod updates;
mod workloads;

use std::collections::BTreeSet;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_framework::snapshot::PlacedId;
use foldhash::{HashMap, HashSet};

use self::agents::WaitingAgents;
pub(crate) use self::bound::{Bound, BoundPods};
use self::claims::PodsWithClaims;
use self::owners::Owners;
pub(crate) use self::pending::{Assumed, Pending, PendingPods, Phase, PodId, Stage, waits_for_room};
pub(crate) use self::workloads::WorkloadKey;
use self::workloads::Workloads;
use super::State;
use super::ledger::Entry;
use super::node_classes::is_pinned;
use super::queues::QueueId;
use crate::api::{Consent, Event, Submission};

/// The tables of pods.
#[derive(Debug, Default)]
pub(crate) struct Pods {
    pub(super) pending: PendingPods,
    pub(super) bound: BoundPods,
    /// The waiting pods of other schedulers. New settings may make them ours.
    pub(super) foreign: HashMap<Uid, Submission>,
    /// The pods that are new, or may belong in another queue now.
    pub(super) unadmitted: HashSet<Uid>,
    /// The waiting pods that no queue takes.
    refused: BTreeSet<PodId>,
    agents: WaitingAgents,
    pub(super) with_claims: PodsWithClaims,
    /// The pods that are in a gang, or have asked to be spared.
    guarded: HashSet<Uid>,
    owners: Owners,
    workloads: Workloads,
}

/// A pod that is bound or assumed, or is a gang's member with room on a node.
#[derive(Clone, Copy)]
pub(crate) struct PodOnNode<'a> {
    pub(crate) submission: &'a Submission,
    pub(crate) entry: &'a Entry,
    pub(crate) node: &'a Name,
    pub(crate) placed: PlacedId,
    /// When it started.
    pub(crate) since: SystemTime,
}

impl PodOnNode<'_> {
    /// What it says about being evicted, unless its queue is not preemptable.
    pub(crate) fn consent(&self) -> Consent {
        if self.entry.is_protected() { Consent::Refused } else { self.submission.consent }
    }
}

impl State {
    /// Where a pod is, if it is bound or assumed, or is a gang's member with room.
    pub(crate) fn on_node(&self, uid: &Uid) -> Option<PodOnNode<'_>> {
        if let Some(bound) = self.pods.bound.get(uid) {
            return Some(self.on_its_node(bound));
        }
        let pending = &self.pods.pending[self.pods.pending.id(uid)?];
        let (node, placed) = match &pending.phase {
            Phase::Assumed(assumed) => (&assumed.node, assumed.placed),
            _ => self.holds.spot_of(pending).filter(|_| self.holds.has_room(pending))?,
        };
        Some(PodOnNode {
            submission: &pending.submission,
            entry: &pending.entry,
            node,
            placed,
            since: self.now,
        })
    }

    /// The same for a pod in the snapshot. `None` for a copy that only holds room.
    pub(crate) fn on_node_at(&self, placed: PlacedId) -> Option<PodOnNode<'_>> {
        match self.pods.bound.at(placed) {
            Some(bound) => Some(self.on_its_node(bound)),
            None => self.on_node(&self.snapshot.placed(placed)?.pod().uid).filter(|pod| pod.placed == placed),
        }
    }

    pub(crate) fn on_its_node<'a>(&self, bound: &'a Bound) -> PodOnNode<'a> {
        let Bound { submission, node, placed, entry, since, .. } = bound;
        let since = submission.pod.started.unwrap_or(*since).min(self.now);
        PodOnNode { submission, entry, node, placed: *placed, since }
    }

    /// A bound or pending pod.
    pub(crate) fn submission_of(&self, uid: &Uid) -> Option<&Submission> {
        let pending = || Some(&self.pods.pending[self.pods.pending.id(uid)?].submission);
        self.pods.bound.get(uid).map(|bound| &bound.submission).or_else(pending)
    }

    pub(crate) fn entry_of(&self, uid: &Uid) -> Option<&Entry> {
        self.pods
            .bound
            .get(uid)
            .map(|bound| &bound.entry)
            .or_else(|| Some(&self.pods.pending[self.pods.pending.id(uid)?].entry))
    }

    pub(crate) fn queue_of_pod(&self, placed_pod: &PodOnNode<'_>) -> Option<QueueId> {
        placed_pod.entry.application().map(|application| self.ledger[application].queue)
    }

    pub(crate) fn is_unadmitted(&self, uid: &Uid) -> bool {
        self.pods.unadmitted.contains(uid)
    }

    /// Whether a pod is in a gang, or has asked to be spared.
    pub(crate) fn is_guarded(&self, uid: &Uid) -> bool {
        !self.pods.guarded.is_empty() && self.pods.guarded.contains(uid)
    }

    /// Whether a pod is evicted after its equals: it owns other pods, or can run on no other node.
    pub(crate) fn goes_last(&self, pod: &Pod) -> bool {
        self.pods.owners.owns_any(&pod.uid) || is_pinned(&pod.shape)
    }

    /// Whether a pod is the first of its application, and so has usually started the others.
    pub(crate) fn leads_application(&self, placed_pod: &PodOnNode<'_>) -> bool {
        placed_pod
            .entry
            .application()
            .is_some_and(|id| self.ledger[id].depends_on(&placed_pod.submission.pod.uid))
    }

    /// Whether the event only shows a waiting pod's new status, as the watch does after each report that the loop
    /// writes.
    pub(crate) fn is_echo(&self, event: &Event) -> bool {
        let Event::Pod(new) = event else { return false };
        let old = self.pods.pending.id(&new.pod.uid).map(|id| &self.pods.pending[id].submission);
        new.pod.node.is_none()
            && !new.pod.is_terminating()
            && old.is_some_and(|old| new.has_same_ownership(old) && new.has_same_needs(old))
    }
}
