//! Writes a claim's choice, and waits for the cluster to bind it.
//!
//! The wait makes no request and holds no thread: the index, which sees the watch, ends it.

use bayplan_framework::model::{Name, ObjectKey, Uid};
use bayplan_framework::snapshot::Snapshot;
use foldhash::HashMap;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;

use super::model::{ClaimPhase, VolumeClaim};
use super::storage::Choice;
use crate::api::Store;
use crate::converge::{WriteError, converge, fetch};
use crate::pods_by_claim::AttemptId;
use crate::wire::{PersistentVolume, PersistentVolumeClaim};
use crate::writes::claims::{keep_volume, select_node};

/// Bounds the memory of a claim that is never provisioned. The oldest refusals are dropped.
const MOST_REFUSALS: usize = 256;

type Outcome = Result<(), &'static str>;

/// What is to be done for one claim before its pod is bound.
#[derive(Clone, Debug)]
pub(super) struct PreBindTask {
    pub(super) claim: ObjectKey,
    uid: Uid,
    choice: Choice,
    outcome: Shared<oneshot::Receiver<Outcome>>,
}

impl PreBindTask {
    pub(super) async fn write(&self, store: &dyn Store) -> Result<(), WriteError> {
        let ObjectKey { namespace, name } = &self.claim;
        match &self.choice {
            Choice::Existing(volume, _) => {
                let next = |volume: &PersistentVolume| match &volume.spec.claim_ref {
                    None => Ok(Some(keep_volume(volume, &self.claim, &self.uid))),
                    Some(recorded) if *namespace == &*recorded.namespace && *name == &*recorded.name => {
                        Ok(None)
                    }
                    Some(_) => Err(WriteError::Superseded("its volume has gone to another claim")),
                };
                converge(store, fetch(store, "", volume).await?, next).await
            }
            Choice::ProvisionFor(node) => {
                let next = |claim: &PersistentVolumeClaim| match claim.selected_node() {
                    _ if self.uid != &*claim.metadata.uid => Err(WriteError::Superseded("it was deleted")),
                    _ if !claim.spec.volume_name.is_empty() => Ok(None),
                    None => Ok(Some(select_node(claim, node))),
                    Some(recorded) if *node == recorded => Ok(None),
                    Some(_) => Err(WriteError::Superseded("another node has been selected for it")),
                };
                converge(store, fetch(store, namespace, name).await?, next).await
            }
        }
    }

    pub(super) async fn bound(&self) -> Result<(), WriteError> {
        self.outcome
            .clone()
            .await
            .unwrap_or(Err("the pod no longer waits for it"))
            .map_err(WriteError::Superseded)
    }

    pub(super) fn is_over(&self) -> bool {
        self.outcome.clone().now_or_never().is_some()
    }
}

#[derive(Debug)]
struct Waiter {
    pod: Uid,
    attempt: AttemptId,
    node: Name,
    claim: Uid,
    /// Whether the watch has shown the choice.
    was_recorded: bool,
    outcome: oneshot::Sender<Outcome>,
}

#[derive(Debug, Default)]
pub(super) struct Waiters {
    waiting: HashMap<ObjectKey, Vec<Waiter>>,
    /// The last nodes for which each unbound claim got no volume. A node is there once for each time.
    refusals: HashMap<ObjectKey, Vec<Name>>,
}

impl Waiters {
    pub(super) fn add(
        &mut self,
        snapshot: &Snapshot,
        (pod, attempt, node): (&Uid, AttemptId, &Name),
        (claim, choice): (ObjectKey, Choice),
        was_recorded: bool,
    ) -> PreBindTask {
        let uid = snapshot.object::<VolumeClaim>(&claim).map(|stored| stored.uid.clone()).unwrap_or_default();
        let (outcome, receiver) = oneshot::channel();
        let waiter = Waiter {
            pod: pod.clone(),
            attempt,
            node: node.clone(),
            claim: uid.clone(),
            was_recorded,
            outcome,
        };
        self.waiting.entry(claim.clone()).or_default().push(waiter);
        PreBindTask { claim, uid, choice, outcome: receiver.shared() }
    }

    /// Ends the waits that a change to a claim or its volume has settled.
    pub(super) fn review(&mut self, snapshot: &Snapshot, key: &ObjectKey, is_recorded: bool) {
        let claim = snapshot.object::<VolumeClaim>(key);
        let mut refusals = self.refusals.remove(key).unwrap_or_default();
        self.settle(key, |waiter| {
            let Some(claim) = claim.filter(|claim| claim.uid == waiter.claim && !claim.is_deleted) else {
                return Some(Err("it was deleted"));
            };
            if let Some(volume) = claim.volume(snapshot) {
                let is_usable =
                    snapshot.node_named(&waiter.node).is_some_and(|node| volume.reach.admits(&node));
                return Some(if is_usable {
                    Ok(())
                } else {
                    Err("it was bound to a volume that the node cannot use")
                });
            }
            // This is how a provisioner asks for another node.
            let is_withdrawn = waiter.was_recorded && !is_recorded && claim.phase == ClaimPhase::Unbound;
            waiter.was_recorded |= is_recorded;
            refusals.extend(is_withdrawn.then(|| waiter.node.clone()));
            is_withdrawn.then_some(Err("provisioning failed, or its volume was taken back"))
        });
        if !refusals.is_empty() && claim.is_some_and(|claim| claim.volume(snapshot).is_none()) {
            refusals.drain(..refusals.len().saturating_sub(MOST_REFUSALS));
            self.refusals.insert(key.clone(), refusals);
        }
    }

    pub(super) fn refusals(&self, claim: &ObjectKey) -> &[Name] {
        self.refusals.get(claim).map_or(&[], Vec::as_slice)
    }

    pub(super) fn dismiss(&mut self, key: &ObjectKey, attempt: AttemptId) {
        self.settle(key, |waiter| (waiter.attempt == attempt).then_some(Err("the attempt has failed")));
    }

    pub(super) fn abandon(&mut self, key: &ObjectKey, pod: &Uid) {
        self.settle(key, |waiter| (waiter.pod == *pod).then_some(Err("the pod was deleted")));
    }

    fn settle(&mut self, key: &ObjectKey, mut judge: impl FnMut(&mut Waiter) -> Option<Outcome>) {
        let mut left = Vec::new();
        for mut waiter in self.waiting.remove(key).unwrap_or_default() {
            match judge(&mut waiter) {
                Some(outcome) => _ = waiter.outcome.send(outcome),
                // Nobody listens where nothing is written, as in a simulation.
                None if waiter.outcome.is_canceled() => {}
                None => left.push(waiter),
            }
        }
        if !left.is_empty() {
            self.waiting.insert(key.clone(), left);
        }
    }
}
