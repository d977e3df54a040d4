//! What the loop asks of the engine and its profiles.

use std::sync::Arc;

use bayplan_resources::Amount;
use crossbeam_channel::Receiver;

use super::ExtenderResult;
use crate::engine::{Cycle, Engine, Failure, Sampler};
use crate::model::{Node, Pod, Uid};
use crate::plugin::{Change, Request, Signal, SortKey};
use crate::profile::Profile;
use crate::snapshot::{NodeId, NodeSet, SavedRevisions, Snapshot};

/// What [`EngineExt::restore`] needs to erase the traces of attempts that were made only to explain or forecast.
#[derive(Debug)]
#[must_use = "later decisions may differ unless this is restored"]
pub struct EngineCheckpoint {
    sampler: Sampler,
    snapshot: SavedRevisions,
}

/// The loop's methods on an [`Engine`].
pub trait EngineExt {
    /// Whether any plugin would [reconsider](crate::plugin::Reconsider) a wait for `change`.
    fn reconsiders(&self, change: &Change) -> bool;

    /// Queues a request as if `plugin` had sent it.
    fn signal(&self, plugin: &'static str, pod: Uid, request: Request);

    /// The channel of plugins' signals, for the caller to wait on.
    fn signals(&self) -> &Receiver<Signal>;

    /// The feasible nodes, to [ask the extenders](super::run_extenders) about.
    fn feasible(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Arc<Node>>, Failure>;

    /// The ids of all the feasible nodes, even where the profile samples nodes.
    fn feasible_ids(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<NodeSet, Failure>;

    /// Whether `node` would pass if it had room for the pod's requests. `None` if other pods could keep it off in any other way.
    fn admits_given_room(&self, cycle: &mut Cycle, snapshot: &mut Snapshot, node: NodeId) -> Option<bool>;

    /// The best of the nodes that the extenders accepted and that still pass. `None` means that the
    /// cluster has moved on, so that the extenders have to be asked again.
    fn choose_with_extenders(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        extender_result: &ExtenderResult,
    ) -> Result<Option<NodeId>, Failure>;

    /// Has the next rejection of each shape ask the filters about every node, and not only those that have changed.
    /// That finds out a filter which depends on more than it says.
    fn forget_findings(&mut self);

    /// Saves the sampler's position and the snapshot's revisions, before attempts that must not affect later
    /// decisions.
    fn checkpoint(&self, snapshot: &mut Snapshot) -> EngineCheckpoint;

    /// Restores what [`checkpoint`](Self::checkpoint) saved. The caller must have undone its changes to the snapshot.
    fn restore(&mut self, checkpoint: EngineCheckpoint, snapshot: &mut Snapshot);
}

impl EngineExt for Engine {
    fn reconsiders(&self, change: &Change) -> bool {
        self.profiles().iter().any(|profile| {
            let mut hooks = profile.permit.iter().filter(|hook| hook.call.reconsider.is_some());
            hooks.any(|hook| profile.plugins[hook.slot].wakes_on.intersects(change.events()))
        })
    }

    fn signal(&self, plugin: &'static str, pod: Uid, request: Request) {
        _ = self.signals.0.send(Signal { plugin, pod, request });
    }

    fn admits_given_room(&self, cycle: &mut Cycle, snapshot: &mut Snapshot, node: NodeId) -> Option<bool> {
        Self::admits_given_room(cycle, snapshot, node)
    }

    fn forget_findings(&mut self) {
        self.forget_findings();
    }

    fn signals(&self) -> &Receiver<Signal> {
        &self.signals.1
    }

    #[inline]
    fn feasible(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Arc<Node>>, Failure> {
        self.feasible(cycle, snapshot)
    }

    #[inline]
    fn feasible_ids(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<NodeSet, Failure> {
        self.feasible_ids(cycle, snapshot)
    }

    #[inline]
    fn choose_with_extenders(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        extender_result: &ExtenderResult,
    ) -> Result<Option<NodeId>, Failure> {
        self.choose_with_extenders(cycle, snapshot, extender_result)
    }

    fn checkpoint(&self, snapshot: &mut Snapshot) -> EngineCheckpoint {
        EngineCheckpoint { sampler: self.sampler.clone(), snapshot: snapshot.save_revisions() }
    }

    fn restore(&mut self, checkpoint: EngineCheckpoint, snapshot: &mut Snapshot) {
        self.sampler = checkpoint.sampler;
        snapshot.declare_unchanged_since(checkpoint.snapshot);
    }
}

/// The loop's methods on a [`Profile`].
pub trait ProfileExt {
    /// Whether it has any PostFilter plugin, and so preempts at all.
    fn has_post_filter(&self) -> bool;

    /// What its filters need to be free on a node for `pod`. That leaves out the resources that they ignore.
    fn room_needed(&self, pod: &Pod) -> Option<Amount>;

    /// The pod's sort key, from the QueueSort plugin. If that panics, the pod sorts last.
    fn sort_key(&self, pod: &Pod) -> SortKey;
}

impl ProfileExt for Profile {
    fn has_post_filter(&self) -> bool {
        !self.post_filter.is_empty()
    }

    fn room_needed(&self, pod: &Pod) -> Option<Amount> {
        self.filter
            .iter()
            .find_map(|hook| hook.run(|_| Ok((self.plugins[hook.slot].room_needed)(pod))).ok()?)
    }

    fn sort_key(&self, pod: &Pod) -> SortKey {
        let key = self.queue_sort.first().and_then(|hook| hook.run(|call| Ok(call(pod))).ok());
        key.unwrap_or(SortKey([i64::MAX; 3]))
    }
}
