//! The index of the volumes that each node uses, by CSI driver.

use bayplan_framework::model::{Name, Node, ObjectKey, ObjectKind, ObjectUpdate, Pod, Uid};
use bayplan_framework::snapshot::{
    Block, Index, Mask, NodeId, NodeSet, NodeView, ObjectChange, Outdated, PlacedId, PlacedPod, Snapshot,
};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::model::{Attachment, InlineDisks, Volume, VolumeClaim, VolumeLimits};
use super::needs::{Need, needs_of};
use super::node_column::NodeColumn;
use crate::pods_by_claim::{claims_of, keys_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VolumeId {
    Handle(Name),
    /// The volume that this claim is yet to get.
    Claim(ObjectKey),
    /// One of a pod's that no other pod has.
    Unshared(Option<PlacedId>, usize),
}

/// A pod's distinct volumes, each with its driver.
pub(super) type Uses = SmallVec<[(Name, VolumeId); 2]>;

/// `placed` is `None` for a pod that waits. Its volumes are then told apart only as far as its shape does.
pub(super) fn uses(snapshot: &Snapshot, pod: &Pod, placed: Option<PlacedId>) -> Uses {
    let identify = |position, need: &Need, key: Option<ObjectKey>| {
        let Some(key) = key.filter(|_| placed.is_some() || need.tracked.is_some()) else {
            return VolumeId::Unshared(placed, position);
        };
        let handle =
            snapshot.object::<VolumeClaim>(&key).and_then(|claim| claim.volume(snapshot)?.handle.as_ref());
        handle.map_or(VolumeId::Claim(key), |handle| VolumeId::Handle(handle.id.clone()))
    };
    let claimed = needs_of(pod).enumerate();
    let claimed = claimed
        .filter_map(|(position, (need, key))| Some((need.driver.clone()?, identify(position, need, key))));
    let inline = pod.shape.extracted.attached::<InlineDisks>().into_iter().flat_map(|disks| &disks.handles);
    let mut uses = Uses::new();
    for volume in
        claimed.chain(inline.map(|handle| (handle.driver.clone(), VolumeId::Handle(handle.id.clone()))))
    {
        if !uses.contains(&volume) {
            uses.push(volume);
        }
    }
    uses
}

/// The removals of the attachments of a bound pod's volumes, for a simulation to send once the pod has gone.
pub fn detachments_of(snapshot: &Snapshot, pod: &Pod) -> Vec<ObjectUpdate> {
    let volume_of = |(_, key): (_, Option<ObjectKey>)| {
        Some(&snapshot.object::<VolumeClaim>(&key?)?.volume(snapshot)?.name)
    };
    // Without the index, no plugin looks at attachments.
    let Some(Attachments { hosts, .. }) = snapshot.try_index() else { return Vec::new() };
    let attachments_of = |volume| {
        hosts.get::<Name>(volume).into_iter().flatten().filter(|(node, _)| pod.node.as_ref() == Some(node))
    };
    let attachments = claims_of::<VolumeClaim>(pod)
        .zip(keys_of::<VolumeClaim>(pod))
        .filter_map(volume_of)
        .flat_map(attachments_of);
    attachments.map(|(_, key)| ObjectUpdate::remove(ObjectKind::of::<Attachment>(), key.clone())).collect()
}

/// One driver on one node.
#[derive(Debug, Default)]
struct DriverUsage {
    driver: Name,
    is_installed: bool,
    limit: Option<usize>,
    /// How many pods use each volume.
    used: HashMap<VolumeId, usize>,
    /// The names of the volumes that are attached, which they may still be after their pod has gone.
    attached: Vec<Name>,
    /// The volumes of the bound pods that a trial has taken off the node. Evicting those would detach them.
    of_victims: Vec<(Uid, VolumeId)>,
}

impl DriverUsage {
    /// The volumes that are attached, and that no pod on the node uses.
    fn unused<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = VolumeId> + 'a {
        let id_of = |name: &Name| {
            let volume = snapshot.object::<Volume>(&ObjectKey::global(name.clone()))?;
            Some(VolumeId::Handle(volume.handle.as_ref()?.id.clone()))
        };
        self.attached.iter().filter_map(id_of).filter(|id| !self.used.contains_key(id))
    }

    /// Whether a volume is still attached whose pod has really gone.
    fn is_detaching(&self, snapshot: &Snapshot) -> bool {
        self.unused(snapshot).any(|id| self.of_victims.iter().all(|(_, theirs)| *theirs != id))
    }

    fn is_blank(&self) -> bool {
        !self.is_installed && self.used.is_empty() && self.attached.is_empty() && self.of_victims.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Attachments {
    nodes: HashMap<Name, SmallVec<[DriverUsage; 1]>>,
    pods: HashMap<PlacedId, Uses>,
    /// The nodes that each volume is attached to, each with the attachment's key.
    hosts: HashMap<Name, SmallVec<[(Name, ObjectKey); 1]>>,
    /// For the nodes that have a limit: how many more volumes surely fit under each.
    spare_slots: NodeColumn,
    /// The nodes on which each driver is installed.
    installed: HashMap<Name, NodeSet>,
    /// The nodes of the bound pods that have been taken off them, and have not ended.
    victims: HashMap<Uid, Name>,
    changed: Vec<Name>,
}

impl Attachments {
    pub(super) fn is_installed(&self, node: &str, driver: &Name) -> bool {
        self.nodes.get(node).into_iter().flatten().any(|usage| usage.is_installed && usage.driver == *driver)
    }

    pub(super) fn nodes_with(&self, driver: &Name) -> Option<&NodeSet> {
        self.installed.get(driver)
    }

    /// Those of some nodes on which so many more `volumes` [may exceed](Self::would_exceed) a limit.
    #[inline]
    pub(super) fn short_of_slots(&self, block: Block, among: Mask, volumes: usize) -> Mask {
        self.spare_slots.filter(block, among, |spare| spare < volumes as u128)
    }

    /// A victim frees its slots only while no volume is being detached. That one may free the slot by itself, and if
    /// it is stuck then the victim's would be too.
    pub(super) fn would_exceed(&self, snapshot: &Snapshot, node: &str, uses: &Uses) -> bool {
        self.nodes.get(node).into_iter().flatten().any(|usage| {
            let new = uses
                .iter()
                .filter(|(driver, id)| *driver == usage.driver && !usage.used.contains_key(id))
                .count();
            let Some(limit) = usage.limit.filter(|_| new > 0) else { return false };
            let Some(room) = limit.checked_sub(usage.used.len() + new) else { return true };
            usage.attached.len() > room
                && usage.unused(snapshot).count() > room
                && usage.is_detaching(snapshot)
        })
    }

    fn edit(&mut self, node: &Name, driver: &Name, edit: impl FnOnce(&mut DriverUsage)) {
        let usages = self.nodes.entry(node.clone()).or_default();
        let position = usages.iter().position(|usage| usage.driver == *driver).unwrap_or_else(|| {
            usages.push(DriverUsage { driver: driver.clone(), ..DriverUsage::default() });
            usages.len() - 1
        });
        edit(&mut usages[position]);
        usages.retain(|usage| !usage.is_blank());
        if usages.is_empty() {
            self.nodes.remove(node);
        }
    }

    /// Brings `spare_slots` up to date for a node. Its `name` is `None` if it has left.
    fn count_spare_slots(&mut self, id: NodeId, name: Option<&Name>) {
        let usages = name.and_then(|name| self.nodes.get(name)).into_iter().flatten();
        let spare = usages
            .filter_map(|usage| Some(usage.limit?.saturating_sub(usage.used.len() + usage.attached.len())));
        self.spare_slots.set(id, spare.min().map(|spare| spare as u128));
    }

    /// The same for `installed` too.
    fn follow_node(&mut self, id: NodeId, name: Option<&Name>) {
        self.count_spare_slots(id, name);
        self.installed.values_mut().for_each(|nodes| nodes.remove(id));
        let usages = name.and_then(|name| self.nodes.get(name)).into_iter().flatten();
        for usage in usages.filter(|usage| usage.is_installed) {
            self.installed.entry(usage.driver.clone()).or_default().insert(id);
        }
        self.installed.retain(|_, nodes| !nodes.is_empty());
    }

    /// Forgets that a pod was taken off its node, and returns that node.
    fn forget_victim(&mut self, pod: &Uid) -> Option<Name> {
        let node = self.victims.remove(pod)?;
        let drivers: SmallVec<[Name; 1]> =
            self.nodes.get(&node)?.iter().map(|usage| usage.driver.clone()).collect();
        for driver in &drivers {
            self.edit(&node, driver, |usage| usage.of_victims.retain(|(victim, _)| victim != pod));
        }
        Some(node)
    }

    fn attachment_changed(&mut self, change: &ObjectChange) {
        if let Some(Attachment { node, driver, volume: Some(volume) }) = change.before() {
            self.edit(node, driver, |usage| {
                _ = usage
                    .attached
                    .iter()
                    .position(|attached| attached == volume)
                    .map(|at| usage.attached.swap_remove(at));
            });
            let hosts = self.hosts.entry(volume.clone()).or_default();
            _ = hosts.iter().position(|(_, key)| key == change.key()).map(|at| hosts.swap_remove(at));
            if hosts.is_empty() {
                self.hosts.remove(volume);
            }
            self.changed.push(node.clone());
        }
        if let Some(Attachment { node, driver, volume: Some(volume) }) = change.after() {
            self.edit(node, driver, |usage| usage.attached.push(volume.clone()));
            self.hosts.entry(volume.clone()).or_default().push((node.clone(), change.key().clone()));
            self.changed.push(node.clone());
        }
    }
}

impl Index for Attachments {
    fn node_changed(&mut self, _: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        if old.is_some() != new.is_some() {
            self.follow_node(id, new.map(|node| &node.name));
        }
    }

    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        let uses = uses(snapshot, &pod, Some(pod.id()));
        for (driver, id) in &uses {
            self.edit(&pod.host().name, driver, |usage| *usage.used.entry(id.clone()).or_default() += 1);
        }
        // A trial may put a victim on another node, and it is then still a victim on its own.
        if !self.victims.is_empty() && self.victims.get(&pod.uid) == Some(&pod.host().name) {
            self.forget_victim(&pod.uid);
        }
        if !uses.is_empty() {
            self.pods.insert(pod.id(), uses);
            self.count_spare_slots(pod.host().id(), Some(&pod.host().name));
        }
    }

    fn pod_removed(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        let Some(uses) = self.pods.remove(&pod.id()) else { return };
        // Only for a pod with claims does the index hear of its end.
        let is_victim = pod.node.as_ref() == Some(&pod.host().name) && !pod.claims.is_empty();
        self.victims.extend(is_victim.then(|| (pod.uid.clone(), pod.host().name.clone())));
        for (driver, id) in uses {
            self.edit(&pod.host().name, &driver, |usage| {
                match usage.used.get_mut(&id) {
                    Some(pods @ 2..) => *pods -= 1,
                    _ => _ = usage.used.remove(&id),
                }
                usage.of_victims.extend(is_victim.then(|| (pod.uid.clone(), id)));
            });
        }
        self.count_spare_slots(pod.host().id(), Some(&pod.host().name));
    }

    fn pod_ended(&mut self, _: &Snapshot, pod: &Uid) {
        let node = self.forget_victim(pod);
        self.changed.extend(node);
    }

    fn is_releasing(&self, snapshot: &Snapshot, pod: &Pod, node: &Name) -> bool {
        let uses = uses(snapshot, pod, None);
        self.nodes.get(node).into_iter().flatten().any(|usage| {
            usage.limit.is_some()
                && uses.iter().any(|(driver, _)| *driver == usage.driver)
                && usage.is_detaching(snapshot)
        })
    }

    fn object_changed(&mut self, snapshot: &Snapshot, change: &ObjectChange) {
        let (name, known) = (&change.key().name, self.changed.len());
        if change.is::<Attachment>() {
            self.attachment_changed(change);
        } else if change.is::<Volume>() {
            self.changed.extend(self.hosts.get(name).into_iter().flatten().map(|(node, _)| node.clone()));
        } else if change.is::<VolumeLimits>() {
            for (limits, is_in_force) in [(change.before::<VolumeLimits>(), false), (change.after(), true)] {
                for (driver, limit) in limits.into_iter().flat_map(|limits| &limits.0) {
                    self.edit(name, driver, |usage| {
                        (usage.is_installed, usage.limit) = (is_in_force, limit.filter(|_| is_in_force));
                    });
                }
            }
            self.changed.push(name.clone());
        }
        let changed: SmallVec<[_; 2]> =
            self.changed[known..].iter().filter_map(|name| snapshot.node_named(name)).collect();
        for node in changed {
            self.follow_node(node.id(), Some(&node.name));
        }
    }

    fn report(&mut self, snapshot: &Snapshot, outdated: &mut Outdated) {
        outdated
            .usage
            .extend(self.changed.drain(..).filter_map(|name| snapshot.node_named(&name).map(NodeView::id)));
    }
}
