//! What the other parts may ask of the accounts and the queues' shares.

use super::State;
use crate::api::{History, Start};

impl State {
    /// Updates the queues' entitlements. In a large tree, small changes may wait for a later call.
    pub(crate) fn refresh_due_shares(&mut self) {
        self.follow_node_sizes();
        self.ledger.queues.refresh();
    }

    /// Updates every entitlement that is out of date, however large the tree.
    pub(crate) fn refresh_all_shares(&mut self) {
        self.follow_node_sizes();
        self.ledger.queues.refresh_fully();
    }

    /// Replaces the queues' recent use with what an earlier run saved.
    pub(crate) fn adopt_history(&mut self, history: History) {
        self.ledger.queues.adopt(history);
    }

    /// Lowers each queue's weight by its recent use, and returns that use if it is worth saving.
    pub(crate) fn apply_recent_use(&mut self) -> Option<History> {
        self.ledger.queues.apply_recent_use()
    }

    /// The pods that have been bound since the last call.
    pub(crate) fn take_starts(&mut self) -> impl Iterator<Item = Start> {
        self.ledger.starts.drain(..)
    }

    /// Recounts the pods and nodes, and returns each way in which the loop's own running totals differ.
    pub(crate) fn audit(&self) -> Vec<String> {
        let pending = self.pods.pending.iter().map(|(_, pending)| &pending.entry);
        self.ledger.audit(pending.chain(self.pods.bound.iter().map(|bound| &bound.entry)))
    }
}
