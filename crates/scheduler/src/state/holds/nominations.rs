//! Nominations: the room that a PostFilter plugin's victims leave, kept as kube-scheduler keeps it.
//!
//! Unlike a hold, a nomination keeps out only pods of no higher priority, and plugins see it as a nomination.

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_framework::plugin::Change;

use crate::state::State;
use crate::state::pods::PodId;

impl State {
    /// Keeps room for a pending pod on `node`, in place of wherever it was kept before. Returns what that frees.
    pub(crate) fn replace_nomination(&mut self, id: PodId, node: Option<Name>) -> Option<Change> {
        let pending = &mut self.pods.pending[id];
        if pending.pod().nominated_node == node {
            return None;
        }
        let old = Arc::clone(pending.pod());
        Arc::make_mut(&mut pending.submission.pod).nominated_node = node;
        pending.attempts.last_report = None;
        self.update_counting(id);
        let pod = self.pods.pending[id].pod();
        if let Some(node) = &pod.nominated_node {
            self.snapshot.nominate(Arc::clone(pod), node);
        }
        let node = old.nominated_node.clone()?;
        self.snapshot.withdraw_nomination(&old.uid, &node);
        Some(Change::Pod { node, old: Some(old), new: None })
    }
}
