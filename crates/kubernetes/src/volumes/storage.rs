//! The index of claims and free volumes, and of what has been chosen for a claim but is not bound yet.
//!
//! A pod takes its volumes as it is placed, whoever places it. So a gang's trial, a plan and held room all keep two
//! pods from counting on one volume, and Reserve only makes that last.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Node, ObjectKey, Pod, PodSpec, Uid};
use bayplan_framework::snapshot::{
    Index, NodeId, NodeSet, NodeView, ObjectChange, Outdated, PlacedId, PlacedPod, Snapshot,
};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::capacities::Capacities;
use super::free_volumes::FreeVolumes;
use super::model::{Capacity, ClaimPhase, Driver, StorageClass, Volume, VolumeClaim, VolumeRequest};
use super::needs::{Need, Needs, needs_of};
use super::node_groups::NodeGroups;
use super::provisioning::Waiters;
use super::size_index::FEW_NODES;
use crate::pods_by_claim::{AttemptId, PodsByClaim, claims_of, keys_of};
use crate::reach::Reach;

pub(super) const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
pub(super) const NO_ROOM: &str = "node(s) did not have enough free storage";

/// How a claim is to get its volume.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Choice {
    Existing(Name, Reach),
    ProvisionFor(Name),
}

/// A claim that waits for its pod's node.
#[derive(Clone, Debug, Hash)]
pub(super) struct Delayed {
    request: Arc<VolumeRequest>,
    pinned: Option<Choice>,
    /// Where its class makes volumes, and whether only where there is known to be room.
    provision: Option<(Reach, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ChoiceUser {
    Placed(PlacedId),
    Reserved(AttemptId),
}

/// A choice that lasts while a placed pod or a Reserve uses it.
#[derive(Debug)]
struct Assumed {
    choice: Choice,
    users: SmallVec<[ChoiceUser; 2]>,
    /// The capacity from which its volume will come, and its bytes.
    promise: Option<(ObjectKey, u128)>,
}

#[derive(Debug, Default)]
pub(super) struct Storage {
    pods_by_claim: PodsByClaim,
    free: FreeVolumes,
    capacities: Capacities,
    /// The volumes that name each claim.
    kept: HashMap<ObjectKey, SmallVec<[Name; 1]>>,
    assumed: HashMap<ObjectKey, Assumed>,
    /// The existing volumes that are chosen in `assumed`.
    taken: HashSet<Name>,
    /// The placed pods that use each claim that is for one pod.
    sole_users: HashMap<ObjectKey, SmallVec<[(PlacedId, Uid); 1]>>,
    /// The bound pods among those, with their nodes, which may be hidden or not known yet.
    sole_hosts: HashMap<ObjectKey, SmallVec<[(Uid, Name); 1]>>,
    pub(super) waiters: Waiters,
    last_attempt: AttemptId,
    changed: Vec<NodeId>,
    /// Goes up with each change that no node is marked for.
    pub(super) version: u64,
}

impl Storage {
    /// The pod's claims that wait for its node, smallest first.
    pub(super) fn delayed(&self, snapshot: &Snapshot, pod: &Pod) -> Vec<Delayed> {
        let claims = delayed_claims(pod).into_iter();
        claims
            .map(|(key, need, request)| self.describe(snapshot, need.tracked.as_ref().map(|_| &key), request))
            .collect()
    }

    /// A volume for each of `claims`, or why `node` has none.
    pub(super) fn choose(
        &self,
        claims: &[Delayed],
        node: NodeView<'_>,
    ) -> Result<SmallVec<[Choice; 2]>, &'static str> {
        let mut choices: SmallVec<[Choice; 2]> = SmallVec::new();
        for Delayed { request, pinned, provision } in claims {
            let class = &request.traits.class;
            let is_chosen = |name: &Name| {
                choices.iter().any(|choice| matches!(choice, Choice::Existing(volume, _) if volume == name))
            };
            let to_be_made = || {
                let earlier = claims.iter().zip(&choices).filter(|(claim, choice)| {
                    claim.pinned.is_none()
                        && claim.request.traits.class == *class
                        && matches!(choice, Choice::ProvisionFor(_))
                });
                earlier.map(|(claim, _)| claim.request.traits.bytes).sum()
            };
            let choice = match pinned {
                Some(pinned @ Choice::Existing(_, reach)) if reach.admits(&node) => pinned.clone(),
                Some(pinned @ Choice::ProvisionFor(name)) if *name == node.name => pinned.clone(),
                // Until the volume has been made, nobody knows better where it will reach.
                Some(pinned @ Choice::ProvisionFor(_))
                    if request.is_for_many_nodes()
                        && provision.as_ref().is_some_and(|(reach, _)| reach.admits(&node)) =>
                {
                    pinned.clone()
                }
                Some(_) => return Err(NO_VOLUME),
                None if let Some(volume) = self.free.smallest(request, node.id(), is_chosen) => {
                    Choice::Existing(volume.name.clone(), volume.reach.clone())
                }
                None => match provision.as_ref().filter(|(reach, _)| reach.admits(&node)) {
                    None => return Err(NO_VOLUME),
                    Some((_, true))
                        if self.capacities.find(&request.traits, node.id(), to_be_made()).is_none() =>
                    {
                        return Err(NO_ROOM);
                    }
                    Some(_) => Choice::ProvisionFor(node.name.clone()),
                },
            };
            choices.push(choice);
        }
        Ok(choices)
    }

    /// `nodes`, in groups for all of which [`choose`](Self::choose) succeeds, or fails for one reason.
    pub(super) fn group(&self, snapshot: &Snapshot, claims: &[Delayed], nodes: &NodeSet) -> NodeGroups {
        let mut groups = NodeGroups::new(nodes);
        for Delayed { request, pinned, provision } in claims {
            if groups.are_all_single() {
                break;
            }
            let is_rival = |claim: &&Delayed| {
                claim.pinned.is_none() && claim.request.traits.class == request.traits.class
            };
            let is_alone = claims.iter().filter(is_rival).count() == 1;
            match pinned {
                Some(Choice::Existing(_, reach)) => groups.split_by(&reach.nodes(snapshot, nodes)),
                Some(Choice::ProvisionFor(name)) => {
                    groups.split_by(&snapshot.node_named(name).map(NodeView::id).into_iter().collect());
                }
                None => self.free.divide(&mut groups, request, is_alone),
            }
            if let Some((reach, needs_room)) = provision {
                groups.split_by(&reach.nodes(snapshot, nodes));
                if *needs_room && pinned.is_none() {
                    self.capacities.divide(&mut groups, &request.traits, is_alone);
                }
            }
        }
        groups
    }

    /// Keeps what was chosen when the pod was placed until Unreserve, and returns it. `None` if there was nothing to
    /// choose.
    pub(super) fn reserve(&mut self, pod: &Pod) -> Option<(AttemptId, Vec<(ObjectKey, Choice)>)> {
        let chosen = delayed_claims(pod)
            .into_iter()
            .map(|(key, ..)| self.assumed.get(&key).map(|assumed| (key, assumed.choice.clone())));
        let choices: Vec<_> = chosen.collect::<Option<_>>()?;
        let attempt = self.last_attempt.next();
        for (key, _) in &choices {
            self.assumed.get_mut(key)?.users.push(ChoiceUser::Reserved(attempt));
        }
        Some((attempt, choices))
    }

    pub(super) fn unreserve(&mut self, snapshot: &Snapshot, claim: &ObjectKey, attempt: AttemptId) {
        self.waiters.dismiss(claim, attempt);
        self.release(snapshot, claim, |user| user == ChoiceUser::Reserved(attempt));
    }

    /// Whether a pod other than `pod` is placed with a claim that is for one pod.
    pub(super) fn is_used_by_another(&self, snapshot: &Snapshot, claim: &ObjectKey, pod: &Uid) -> bool {
        self.sole_users.get(claim).into_iter().flatten().any(|(_, user)| user != pod)
            || self
                .sole_hosts
                .get(claim)
                .into_iter()
                .flatten()
                .any(|(_, node)| snapshot.node_named(node).is_none())
    }

    fn describe(
        &self,
        snapshot: &Snapshot,
        key: Option<&ObjectKey>,
        request: &Arc<VolumeRequest>,
    ) -> Delayed {
        let class = snapshot.object::<StorageClass>(&ObjectKey::global(request.traits.class.clone()));
        let provision = class.and_then(|class| {
            let driver = snapshot.object::<Driver>(&ObjectKey::global(class.provisioner.clone()?));
            Some((class.reach.clone(), driver.is_some_and(|driver| driver.publishes_capacity)))
        });
        let assumed = key.and_then(|key| Some(self.assumed.get(key)?.choice.clone()));
        Delayed {
            request: Arc::clone(request),
            pinned: assumed.or_else(|| self.recorded(snapshot, key?)),
            provision,
        }
    }

    /// The choice that the cluster already shows for an unbound claim.
    pub(super) fn recorded(&self, snapshot: &Snapshot, key: &ObjectKey) -> Option<Choice> {
        let claim = snapshot.object::<VolumeClaim>(key)?;
        if let ClaimPhase::Selected(node) = &claim.phase {
            return Some(Choice::ProvisionFor(node.clone()));
        }
        let volumes = self
            .kept
            .get(key)?
            .iter()
            .filter_map(|name| snapshot.object::<Volume>(&ObjectKey::global(name.clone())));
        let is_for_it = |volume: &&Volume| {
            volume.claim.as_ref().is_some_and(|(_, uid)| uid.as_ref().is_none_or(|uid| *uid == claim.uid))
                && claim.request.settles_for(volume)
        };
        let volume = volumes.filter(is_for_it).min_by_key(|volume| &volume.name)?;
        Some(Choice::Existing(volume.name.clone(), volume.reach.clone()))
    }

    fn release(&mut self, snapshot: &Snapshot, claim: &ObjectKey, is_leaving: impl Fn(ChoiceUser) -> bool) {
        let Some(Assumed { users, .. }) = self.assumed.get_mut(claim) else { return };
        users.retain(|user| !is_leaving(*user));
        match users.is_empty().then(|| self.assumed.remove(claim)).flatten() {
            Some(Assumed { choice: Choice::Existing(volume, _), .. }) => {
                self.taken.remove(&volume);
                self.update_free(snapshot, &volume);
            }
            Some(Assumed { promise: Some((capacity, bytes)), .. }) => {
                self.capacities.release(snapshot, &capacity, bytes);
                self.note_promise(snapshot, &capacity);
            }
            _ => {}
        }
    }

    /// Takes the volume, or the storage to make it from.
    fn assume(&mut self, snapshot: &Snapshot, claim: &Delayed, choice: Choice, node: NodeId) -> Assumed {
        let (traits, mut promise) = (&claim.request.traits, None);
        if let Choice::Existing(volume, _) = &choice {
            self.taken.insert(volume.clone());
            self.update_free(snapshot, volume);
        } else if let Some(capacity) = self.capacities.find(traits, node, 0).cloned() {
            self.capacities.promise(snapshot, &capacity, traits.bytes);
            self.note_promise(snapshot, &capacity);
            promise = Some((capacity, traits.bytes));
        }
        Assumed { choice, users: SmallVec::new(), promise }
    }

    fn note_promise(&mut self, snapshot: &Snapshot, capacity: &ObjectKey) {
        if let Some(capacity) = snapshot.object::<Capacity>(capacity) {
            self.note_change(snapshot, &capacity.reach);
        }
    }

    /// Adds a volume to `free` or removes it, according to whether it is free now.
    fn update_free(&mut self, snapshot: &Snapshot, name: &Name) {
        let key = ObjectKey::global(name.clone());
        let is_free = |volume: &&Volume| {
            volume.is_available && !volume.is_deleted && volume.claim.is_none() && !self.taken.contains(name)
        };
        let free = snapshot.object::<Volume>(&key).filter(is_free);
        if free == self.free.get(name) {
            return;
        }
        if let Some(old) = self.free.remove(name) {
            self.note_change(snapshot, &old.reach);
        }
        if let Some(new) = free {
            self.free.insert(snapshot, name, new);
            self.note_change(snapshot, &new.reach);
        }
    }

    /// A change that concerns many nodes has all asked again, but only for pods that wait for volumes.
    fn note_change(&mut self, snapshot: &Snapshot, reach: &Reach) {
        let nodes = reach.nodes(snapshot, snapshot.node_ids());
        if nodes.len() > FEW_NODES { self.version += 1 } else { self.changed.extend(nodes.iter()) }
    }

    fn volume_changed(&mut self, snapshot: &Snapshot, change: &ObjectChange) {
        let name = &change.key().name;
        let [old, new] =
            [change.before::<Volume>(), change.after()].map(|volume| Some(&volume?.claim.as_ref()?.0));
        if let Some((key, names)) = old.and_then(|key| Some((key, self.kept.get_mut(key)?))) {
            names.retain(|kept| kept != name);
            if names.is_empty() {
                self.kept.remove(key);
            }
        }
        if let Some(key) = new {
            self.kept.entry(key.clone()).or_default().push(name.clone());
        }
        self.update_free(snapshot, name);
        for key in old.into_iter().chain(new) {
            self.claim_changed(snapshot, key);
        }
    }

    fn claim_changed(&mut self, snapshot: &Snapshot, key: &ObjectKey) {
        self.pods_by_claim.outdate(key);
        let recorded = self.recorded(snapshot, key);
        self.waiters.review(snapshot, key, recorded.is_some());
        // The volume may not show its claim yet, and must not look free meanwhile.
        if snapshot
            .object::<VolumeClaim>(key)
            .is_none_or(|claim| claim.volume(snapshot).is_some_and(|volume| volume.claim.is_some()))
        {
            self.release(snapshot, key, |_| true);
        }
    }
}

impl Index for Storage {
    fn node_changed(&mut self, _: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        if old.map(|node| &node.labels) != new.map(|node| &node.labels) {
            self.free.node_changed(id, new);
            self.capacities.node_changed(id, new);
        }
    }

    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        for key in sole_claims(&pod) {
            self.sole_users.entry(key).or_default().push((pod.id(), pod.uid.clone()));
        }
        let claims = delayed_claims(&pod);
        let delayed: Vec<_> =
            claims.iter().map(|(key, _, request)| self.describe(snapshot, Some(key), request)).collect();
        // Nothing will ever be written for a pod that came with its node.
        let is_bound = pod.node.is_some() && pod.lifecycle != Lifecycle::Expected;
        let choices = self.choose(&delayed, pod.host()).unwrap_or_default();
        for (((key, ..), claim), choice) in claims.into_iter().zip(&delayed).zip(choices) {
            let mut assumed = match self.assumed.remove(&key) {
                Some(known) => known,
                None if is_bound && claim.pinned.is_none() => continue,
                None => self.assume(snapshot, claim, choice, pod.host().id()),
            };
            assumed.users.push(ChoiceUser::Placed(pod.id()));
            self.assumed.insert(key, assumed);
        }
    }

    fn pod_removed(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        for key in sole_claims(&pod) {
            let Some(users) = self.sole_users.get_mut(&key) else { continue };
            users.retain(|(id, _)| *id != pod.id());
            if users.is_empty() {
                self.sole_users.remove(&key);
            }
        }
        for (key, ..) in delayed_claims(&pod) {
            self.release(snapshot, &key, |user| user == ChoiceUser::Placed(pod.id()));
        }
    }

    fn object_changed(&mut self, snapshot: &Snapshot, change: &ObjectChange) {
        let key = change.key();
        if change.is::<Volume>() {
            self.volume_changed(snapshot, change);
        } else if change.is::<VolumeClaim>() {
            // A relist may show a claim that was deleted and made again as one that has changed.
            if change.before::<VolumeClaim>().map(|claim| &claim.uid)
                != change.after::<VolumeClaim>().map(|claim| &claim.uid)
            {
                self.release(snapshot, key, |_| true);
            }
            self.claim_changed(snapshot, key);
        } else if change.is::<StorageClass>() {
            self.pods_by_claim.outdate_waiting();
        } else if change.is::<Capacity>() {
            if let Some(old) = change.before::<Capacity>() {
                self.capacities.remove(key, old);
                self.note_change(snapshot, &old.reach);
            }
            if let Some(new) = change.after::<Capacity>() {
                self.capacities.update(snapshot, key);
                self.note_change(snapshot, &new.reach);
            }
        }
    }

    fn complete_pod(&mut self, snapshot: &Snapshot, pod: &Pod, is_ours: bool, spec: &mut PodSpec) {
        self.pods_by_claim.update_pod::<VolumeClaim>(pod, is_ours);
        let claims = claims_of::<VolumeClaim>(pod).zip(keys_of::<VolumeClaim>(pod));
        let needs = claims.filter_map(|(claim, key)| {
            let key = key?;
            let is_reserved =
                |assumed: &Assumed| assumed.users.iter().any(|user| matches!(user, ChoiceUser::Reserved(_)));
            let is_pinned =
                self.assumed.get(&key).is_some_and(is_reserved) || self.recorded(snapshot, &key).is_some();
            let is_pinned = pod.node.is_none() && self.pods_by_claim.note_pin(&key, is_pinned);
            let need = Need::new(snapshot, pod, claim, self.pods_by_claim.is_shared(&key), is_pinned);
            if let Some(node) = pod.node.as_ref().filter(|_| need.is_for_one_pod) {
                let hosts = self.sole_hosts.entry(key).or_default();
                hosts.retain(|(user, _)| *user != pod.uid);
                hosts.push((pod.uid.clone(), node.clone()));
            }
            Some(need)
        });
        let needs: Vec<_> = needs.collect();
        if !needs.is_empty() {
            spec.extracted.attach(Needs(needs));
        }
    }

    fn pod_ended(&mut self, _: &Snapshot, pod: &Uid) {
        for key in self.pods_by_claim.end(pod) {
            self.waiters.abandon(&key, pod);
            let mut hosts = self.sole_hosts.remove(&key).unwrap_or_default();
            hosts.retain(|(user, _)| user != pod);
            self.sole_hosts.extend((!hosts.is_empty()).then_some((key, hosts)));
        }
    }

    fn report(&mut self, _: &Snapshot, outdated: &mut Outdated) {
        outdated.pods.extend(std::mem::take(&mut self.pods_by_claim.outdated));
        outdated.usage.append(&mut self.changed);
    }
}

/// Smallest first. A pod that the loop has made up gets keys that no claim can have.
fn delayed_claims(pod: &Pod) -> Vec<(ObjectKey, &Need, &Arc<VolumeRequest>)> {
    let delayed = needs_of(pod).enumerate().filter_map(|(position, (need, key))| {
        let (request, made_up) = (need.request()?, || format!("{}/{position}", pod.uid).into());
        let key = key.unwrap_or_else(|| {
            ObjectKey::new(pod.namespace.clone(), need.tracked.clone().unwrap_or_else(made_up))
        });
        Some((key, need, request))
    });
    let mut delayed: Vec<_> = delayed.collect();
    delayed.sort_by_key(|(.., request)| request.traits.bytes);
    delayed
}

fn sole_claims(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    needs_of(pod).filter_map(|(need, key)| key.filter(|_| need.is_for_one_pod))
}
