//! The index of devices and claims: what the plugins ask of it.

mod completion;
mod extended;
mod relied_on;
mod reserve;
mod updates;

use std::sync::Arc;

use bayplan_framework::internal::GroupClaims;
use bayplan_framework::model::{Name, ObjectKey, Pod, Uid};
use bayplan_framework::plugin::Dependency;
use bayplan_framework::snapshot::{NodeId, NodeView, PlacedId, Snapshot};
use bayplan_resources::Amount;
use foldhash::HashMap;

use self::extended::{ExtendedResources, spec_for};
use self::relied_on::ReliedOn;
pub(super) use self::reserve::Reserved;
use super::WHOLE;
use super::claim_states::{ClaimState, ClaimStates};
use super::inventory::Inventory;
use super::model::{ClaimSpec, Count, DeviceClaim, Group, GroupMember};
use super::needs::{Need, Want, Wants, needs_of};
use super::resolved::ResolvedSpec;
use super::search::{DeviceRanker, Search};
use super::shortcut::{CountRequest, Shortcut};
use crate::pods_by_claim::{AttemptId, keys_of};

/// The API's limit on the users of one claim.
const MOST_USERS: usize = 256;
/// Once the resolved specs have this many entries in all, they are dropped, and resolved again as they are needed.
const MOST_ENTRIES: usize = 4 << 20;
/// They are also dropped once there are more than this many.
const MOST_RESOLVED_SPECS: usize = 8192;

#[derive(Debug, Default)]
pub(crate) struct Devices {
    inventory: Inventory,
    claim_states: ClaimStates,
    extended: ExtendedResources,
    resolved_specs: HashMap<Arc<ClaimSpec>, Arc<ResolvedSpec>>,
    entry_count: usize,
    /// The pods that are placed on a node but have no devices yet, such as those of a plan and those for which room is
    /// held. Devices are set aside for each whenever the node is searched.
    unallocated_pods: HashMap<NodeId, Vec<(PlacedId, Arc<Pod>)>>,
    /// The inventory's revision at which the specs of those pods were last resolved.
    unallocated_resolved_at: Option<u64>,
    /// How many devices of each class a model has.
    counts: HashMap<u64, Amount>,
    class_revision: u64,
    /// Whether devices have changed since the last report.
    have_devices_changed: bool,
    relied_on: ReliedOn,

    next_ranker: Option<(Uid, Arc<dyn DeviceRanker>)>,
    last_attempt: AttemptId,
    /// The pods that pass over some alternatives for the sake of their gang, during one trial.
    fallbacks: HashMap<Uid, usize>,
}

/// The pod's group, if the claim is to be reserved for that in place of the pod.
fn group_of(snapshot: &Snapshot, pod: &Pod, claim: &ObjectKey) -> Option<Group> {
    let GroupMember { group, entries } = pod.shape.extracted.attached()?;
    let owner = snapshot.object::<DeviceClaim>(claim)?.owner_group.as_ref();
    owner.filter(|owner| owner.name == *group).cloned().or_else(|| {
        let declared =
            snapshot.object::<GroupClaims>(&ObjectKey::new(pod.namespace.clone(), group.clone()))?;
        let is_named =
            declared.entries.iter().any(|(entry, name)| *name == claim.name && entries.contains(entry));
        is_named.then(|| Group { name: group.clone(), uid: declared.uid.clone() })
    })
}

impl Devices {
    /// Has `ranker` say which devices the next Reserve picks, if that is for `pod`.
    pub(crate) fn set_ranker(&mut self, pod: &Uid, ranker: Arc<dyn DeviceRanker>) {
        self.next_ranker = Some((pod.clone(), ranker));
    }

    /// What an answer about `wants` depends on.
    pub(crate) fn dependency(&self, wants: &[Want]) -> Dependency {
        let is_wide = |want: &Want| {
            want.existing.is_some() || want.resolved.as_ref().is_some_and(|resolved| resolved.is_wide)
        };
        // Which of a node's own devices are set aside for its unallocated pods may depend on the pools that several
        // nodes share too.
        let sees_wide = wants.iter().any(is_wide) || !self.unallocated_pods.is_empty();
        let revisions = [self.class_revision, if sees_wide { self.inventory.wide_revision } else { 0 }];
        let fallbacks = wants.iter().enumerate().filter(|(_, want)| want.fallback > 0);
        let dependency = fallbacks
            .fold(Dependency::node_usage().given(revisions), |all, (position, want)| {
                all.given_hash((position, want.fallback))
            });
        let tracked = wants.iter().filter(|want| want.claim.is_some());
        tracked.fold(dependency, |all, want| {
            all.given_hash((&want.claim, &want.existing, want.resolved.is_some()))
        })
    }

    /// The pod's claims as they are now, or why no node will do.
    pub(crate) fn prepare(&mut self, snapshot: &Snapshot, pod: &Pod) -> Result<Wants, String> {
        if self.entry_count > MOST_ENTRIES || self.resolved_specs.len() > MOST_RESOLVED_SPECS {
            self.forget_resolved_specs();
        }
        if self.unallocated_resolved_at.replace(self.inventory.revision) != Some(self.inventory.revision) {
            let unallocated_pods: Vec<_> =
                self.unallocated_pods.values().flatten().map(|(_, pod)| Arc::clone(pod)).collect();
            for unallocated in &unallocated_pods {
                self.resolve_specs_of(snapshot, unallocated);
            }
        }
        self.resolve_specs_of(snapshot, pod);
        let wants = self.wants(snapshot, pod).ok_or("one of its resourceclaims has been deleted")?;
        let unusable = needs_of(pod)
            .iter()
            .find_map(|need| if let Need::Unusable(why) = need { Some(why.clone()) } else { None });
        let flaw = || {
            wants
                .iter()
                .filter(|want| want.existing.is_none() && want.resource.is_none())
                .filter_map(|want| want.resolved.as_ref())
                .find_map(|resolved| resolved.obstacle.clone().or_else(|| resolved.flaw.clone()))
        };
        let full = || {
            let key = wants.iter().filter_map(|want| want.claim.as_ref()).find(|key| {
                group_of(snapshot, pod, key).is_none() && self.has_most_users(snapshot, key, &pod.uid)
            })?;
            Some(format!(
                "resourceclaim {:?} is in use by {MOST_USERS} pods, which is the most that it can be",
                key.name
            ))
        };
        // A write for a pod that has been deleted may land after its devices have gone to another.
        let stale = || {
            let is_stale = |want: &&Want| {
                want.existing.as_ref().is_some_and(|existing| {
                    existing.is_counted && self.inventory.is_overbooked(&existing.allocation)
                })
            };
            let mut keys = wants.iter().filter(is_stale).filter_map(|want| want.claim.as_ref());
            let key = keys.find(|key| !self.claim_states.get(key).is_some_and(ClaimState::is_in_use))?;
            Some(format!(
                "resourceclaim {:?} has devices that are in use by another, and has to be freed first",
                key.name
            ))
        };
        unusable.or_else(flaw).or_else(full).or_else(stale).map_or(Ok(wants), Err)
    }

    /// The pod's claims, from the specs that are resolved already; `None` if one is not.
    pub(super) fn wants(&self, snapshot: &Snapshot, pod: &Pod) -> Option<Wants> {
        let resolved = |spec: &Arc<ClaimSpec>| {
            self.resolved_specs
                .get(spec)
                .filter(|resolved| resolved.revision == self.inventory.revision)
                .cloned()
        };
        let mut digits = self.fallbacks.get(&pod.uid).copied().unwrap_or(0);
        let mut fallback_for = |spec: &ClaimSpec| {
            let base = if digits == 0 { 1 } else { spec.combinations() };
            let fallback = digits % base;
            digits /= base;
            fallback
        };
        let mut wants = Wants::new();
        for need in needs_of(pod) {
            match need {
                Need::Unshared(spec) => {
                    wants.push(Want { fallback: fallback_for(spec), ..Want::new(resolved(spec)?) });
                }
                Need::Tracked(name, spec) => {
                    let key = ObjectKey::new(pod.namespace.clone(), name.clone());
                    let claim = snapshot.object::<DeviceClaim>(&key)?;
                    let (existing, may_change) = self.claim_states.existing(&key, claim);
                    let resolved = if may_change { Some(resolved(spec)?) } else { None };
                    wants.push(Want {
                        claim: Some(key),
                        existing,
                        resolved,
                        fallback: fallback_for(spec),
                        resource: None,
                    });
                }
                Need::Unmade | Need::Unusable(_) | Need::Settled(_) => {}
            }
        }
        for demand in self.extended.demands(pod) {
            let resource = Some(demand.resource.clone());
            wants.push(Want { resource, ..Want::new(resolved(&spec_for(&[demand]))?) });
        }
        Some(wants)
    }

    /// A search on `node` for the pod that has `wants`, with what is held there for others set aside.
    pub(crate) fn search<'a>(
        &'a self,
        snapshot: &Snapshot,
        node: NodeView<'a>,
        wants: &[Want],
    ) -> Search<'a> {
        self.search_among(snapshot, node, None, wants, &[])
    }

    /// A fast path to the answers of [`search`](Self::search), if one applies.
    #[inline]
    pub(crate) fn shortcut<'a>(
        &'a self,
        snapshot: &Snapshot,
        node: NodeId,
        wants: Option<CountRequest<'a>>,
    ) -> Option<Shortcut<'a>> {
        let mut pools = self.inventory.local_pools_by_id(node);
        let (pool, wants) = (pools.next(), wants?);
        let is_plain = pools.len() == 0
            && pool.is_none_or(|pool| pool.drawn.is_empty())
            && !self.unallocated_pods.contains_key(&node);
        is_plain.then(|| Shortcut::new(pool, wants.on(snapshot, node)))
    }

    /// A search on `node` as if it had no pods.
    pub(super) fn search_vacant<'a>(&'a self, node: NodeView<'a>) -> Search<'a> {
        Search::new(&self.inventory, node, true)
    }

    pub(super) fn given_to(&self, snapshot: &Snapshot, pod: &Pod) -> Vec<Name> {
        let keys = keys_of::<DeviceClaim>(pod).take(pod.claims.len()).flatten();
        let keys = keys.chain(self.extended.key(&pod.uid).cloned());
        let allocations =
            keys.filter_map(|key| self.claim_states.allocation(&key, snapshot.object(&key)).cloned());
        allocations
            .flat_map(|allocation| {
                allocation.devices.iter().map(|allocated| allocated.device.clone()).collect::<Vec<_>>()
            })
            .collect()
    }

    pub(crate) fn resolve(&mut self, snapshot: &Snapshot, spec: &Arc<ClaimSpec>) -> Arc<ResolvedSpec> {
        let known = self.resolved_specs.get(spec);
        if let Some(resolved) = known.filter(|resolved| resolved.revision == self.inventory.revision) {
            return Arc::clone(resolved);
        }
        let resolved = Arc::new(ResolvedSpec::new(snapshot, &self.inventory, spec, known.map(Arc::as_ref)));
        self.entry_count += resolved.entry_count();
        self.entry_count -= self
            .resolved_specs
            .insert(Arc::clone(&resolved.spec), Arc::clone(&resolved))
            .map_or(0, |old| old.entry_count());
        resolved
    }

    /// How many of the node's own devices `resolved` would take, of a driver that `is_wanted`, and how much of each.
    pub(crate) fn demand(
        &self,
        resolved: &ResolvedSpec,
        node: NodeId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<(usize, u16)> {
        let choices = resolved
            .spec
            .requests
            .iter()
            .flat_map(|request| &request.choices)
            .zip(resolved.offers_by_choice.iter().flatten());
        choices.filter(|(choice, _)| !choice.is_admin).find_map(|(choice, choice_offers)| {
            let pools = self.inventory.local_pools_by_id(node).filter(|pool| is_wanted(&pool.key.driver));
            let (offers, share) = pools
                .flat_map(|pool| choice_offers.offers(pool))
                .fold((0, WHOLE), |(offers, share), offer| (offers + 1, share.min(offer.share.most)));
            (offers > 0)
                .then_some((if let Count::Exactly(count) = choice.count { count } else { offers }, share))
        })
    }

    /// `placed` is the pod that has `wants`, if it is placed on the node already.
    fn search_among<'a>(
        &'a self,
        snapshot: &Snapshot,
        node: NodeView<'a>,
        placed: Option<&Uid>,
        wants: &[Want],
        others: &[Arc<Pod>],
    ) -> Search<'a> {
        let mut search = Search::new(&self.inventory, node, false);
        let unallocated_pods =
            self.unallocated_pods.get(&node.id()).into_iter().flatten().map(|(_, unallocated)| unallocated);
        let mut served = Wants::new();
        for unallocated in
            unallocated_pods.filter(|unallocated| Some(&unallocated.uid) != placed).chain(others)
        {
            let mut theirs = self.wants(snapshot, unallocated).unwrap_or_default();
            theirs.retain(|want| {
                want.claim.is_none() || !wants.iter().chain(&served).any(|known| known.claim == want.claim)
            });
            search.set_aside(&theirs);
            served.extend(theirs.into_iter().filter(|want| want.claim.is_some()));
        }
        search
    }

    fn resolve_specs_of(&mut self, snapshot: &Snapshot, pod: &Pod) {
        for need in needs_of(pod) {
            if let Need::Unshared(spec) | Need::Tracked(_, spec) = need {
                self.resolve(snapshot, spec);
            }
        }
        for demand in self.extended.demands(pod).collect::<Vec<_>>() {
            self.resolve(snapshot, &spec_for(&[demand]));
        }
    }

    fn forget_resolved_specs(&mut self) {
        (self.resolved_specs, self.entry_count, self.unallocated_resolved_at) = (HashMap::default(), 0, None);
    }

    fn has_most_users(&self, snapshot: &Snapshot, key: &ObjectKey, pod: &Uid) -> bool {
        let stored = snapshot.object::<DeviceClaim>(key).map_or(&[][..], |claim| &claim.reserved_for);
        let users = self.claim_states.get(key).map_or(&[][..], |state| &state.users);
        if stored.len() + users.len() < MOST_USERS {
            return false;
        }
        let distinct: foldhash::HashSet<_> =
            stored.iter().chain(users.iter().map(|user| &user.pod)).collect();
        distinct.len() >= MOST_USERS && !distinct.contains(pod)
    }

    fn edit(&mut self, snapshot: &Snapshot, key: &ObjectKey, edit: impl FnOnce(&mut ClaimState)) {
        self.claim_states.edit(snapshot, &mut self.inventory, key, edit);
    }

    fn remove_unallocated(&mut self, node: NodeId, is_leaving: impl Fn(PlacedId, &Pod) -> bool) {
        let Some(unallocated_pods) = self.unallocated_pods.get_mut(&node) else { return };
        unallocated_pods.retain(|(id, unallocated)| !is_leaving(*id, unallocated));
        if unallocated_pods.is_empty() {
            self.unallocated_pods.remove(&node);
        }
    }
}
