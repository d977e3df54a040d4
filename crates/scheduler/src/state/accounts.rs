//! The upkeep of the accounts and shares that the other parts may ask for.

use super::State;
use crate::api::{History, Start};

impl State {
    /// Brings the entitlements up to date, as far as that is due.
    pub(crate) fn refresh_due_shares(&mut self) {
        self.ledger.queues.refresh();
    }

    pub(crate) fn refresh_all_shares(&mut self) {
        self.ledger.queues.refresh_fully();
    }

    pub(crate) fn adopt_history(&mut self, history: History) {
        self.ledger.queues.adopt(history);
    }

    /// Works out what each queue's recent use costs it, and returns that use if it is worth keeping.
    pub(crate) fn weigh_past(&mut self) -> Option<History> {
        self.ledger.queues.weigh_past()
    }

    /// The pods that have been bound since the last call.
    pub(crate) fn take_starts(&mut self) -> impl Iterator<Item = Start> {
        self.ledger.starts.drain(..)
    }

    /// What is off in the running totals, by a recount of the pods and nodes.
    pub(crate) fn audit(&self) -> Vec<String> {
        let pending = self.pods.pending.iter().map(|(_, pending)| &pending.entry);
        self.ledger.audit(pending.chain(self.pods.bound.values().map(|bound| &bound.entry)))
    }
}
