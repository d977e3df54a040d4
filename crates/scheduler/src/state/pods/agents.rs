//! A pod that belongs to one node, as a DaemonSet's does, belongs to that node's partition.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bayplan_framework::model::{Name, Uid};

use crate::api::Submission;
use crate::state::State;
use crate::state::ledger::{Entry, Ledger};

/// The agents that are not bound yet, by their nodes, which may be unknown so far.
#[derive(Debug, Default)]
pub(crate) struct WaitingAgents(BTreeSet<(Name, Uid)>);

impl WaitingAgents {
    pub(crate) fn insert(&mut self, submission: &Submission) {
        self.0.extend(submission.agent_node().map(|node| (node, submission.pod.uid.clone())));
    }

    pub(crate) fn remove(&mut self, submission: &Submission) {
        if let Some(node) = submission.agent_node() {
            self.0.remove(&(node, submission.pod.uid.clone()));
        }
    }

    fn of<'a>(&'a self, node: &'a Name) -> impl Iterator<Item = &'a Uid> {
        self.0
            .range((node.clone(), Uid::from(""))..)
            .take_while(move |(other, _)| other == node)
            .map(|(_, pod)| pod)
    }
}

impl Submission {
    /// The node that it belongs to, if it is an agent.
    fn agent_node(&self) -> Option<Name> {
        let named =
            || <[Name; 1]>::try_from(self.pod.shape.node_affinity.named_nodes()?).ok().map(|[only]| only);
        self.is_node_agent.then(|| self.pod.node.clone().or_else(named)).flatten()
    }
}

impl Ledger {
    /// The submission, naming the partition of its node if it is an agent.
    pub(super) fn with_partition<'a>(&self, mut submission: Cow<'a, Submission>) -> Cow<'a, Submission> {
        if let Some(partition_id) = submission.agent_node().and_then(|node| self.partition_of(&node)) {
            submission.to_mut().partition = Some(self.queues[partition_id].catalog.settings.name.clone());
        }
        submission
    }
}

impl State {
    pub(crate) fn has_waiting_agent(&self, node: &Name) -> bool {
        self.pods.agents.of(node).next().is_some()
    }

    /// Has the agents of a node admitted again if they are charged to another partition than it is in now.
    pub(in crate::state) fn follow_node_with_agents(&mut self, node: &Name) {
        let Some(partition_id) = self.ledger.partition_of(node) else { return };
        // One whose charge is on record stays where it was bound.
        let is_unrecorded_agent = |uid: &Uid| {
            self.pods.bound.get(uid).is_some_and(|bound| {
                bound.submission.is_node_agent
                    && bound.submission.charge.is_none()
                    && bound.entry.account.is_some()
            })
        };
        let running = self.pods_on(node).into_iter().filter(is_unrecorded_agent);
        let is_elsewhere = |uid: &Uid| {
            let application = self.entry_of(uid).and_then(Entry::application);
            application
                .is_none_or(|id| self.ledger.queues[self.ledger[id].queue].partition_id != partition_id)
        };
        let agents: Vec<_> = self.pods.agents.of(node).cloned().chain(running).filter(is_elsewhere).collect();
        self.pods.unadmitted.extend(agents);
    }
}
