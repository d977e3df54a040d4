//! The index of the volumes that each node uses, by CSI driver.

use bayplan_framework::model::{Name, ObjectKey, Pod};
use bayplan_framework::snapshot::{Index, NodeView, ObjectChange, Outdated, PlacedId, PlacedPod, Snapshot};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::model::{Attachment, InlineDisks, Volume, VolumeClaim, VolumeLimits};
use super::needs::{Need, needs_of};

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

/// One driver on one node.
#[derive(Debug, Default)]
struct DriverUsage {
    driver: Name,
    limit: Option<usize>,
    /// How many pods use each volume.
    used: HashMap<VolumeId, usize>,
    /// The names of the volumes that are attached, which they may still be after their pod has gone.
    attached: Vec<Name>,
}

#[derive(Debug, Default)]
pub(super) struct Attachments {
    nodes: HashMap<Name, SmallVec<[DriverUsage; 1]>>,
    pods: HashMap<PlacedId, Uses>,
    /// The nodes that each volume is attached to.
    hosts: HashMap<Name, SmallVec<[Name; 1]>>,
    changed: Vec<Name>,
}

impl Attachments {
    pub(super) fn would_exceed(&self, snapshot: &Snapshot, node: &str, uses: &Uses) -> bool {
        self.nodes.get(node).into_iter().flatten().any(|usage| {
            let new = uses
                .iter()
                .filter(|(driver, id)| *driver == usage.driver && !usage.used.contains_key(id))
                .count();
            let Some(limit) = usage.limit.filter(|_| new > 0) else { return false };
            let is_left_over = |name: &&Name| {
                let handle = snapshot
                    .object::<Volume>(&ObjectKey::global((*name).clone()))
                    .and_then(|volume| volume.handle.as_ref());
                handle.is_some_and(|handle| !usage.used.contains_key(&VolumeId::Handle(handle.id.clone())))
            };
            let Some(room) = limit.checked_sub(usage.used.len() + new) else { return true };
            usage.attached.len() > room && usage.attached.iter().filter(is_left_over).count() > room
        })
    }

    fn edit(&mut self, node: &Name, driver: &Name, edit: impl FnOnce(&mut DriverUsage)) {
        let usages = self.nodes.entry(node.clone()).or_default();
        let position = usages.iter().position(|usage| usage.driver == *driver).unwrap_or_else(|| {
            usages.push(DriverUsage { driver: driver.clone(), ..DriverUsage::default() });
            usages.len() - 1
        });
        edit(&mut usages[position]);
        usages.retain(|usage| usage.limit.is_some() || !usage.used.is_empty() || !usage.attached.is_empty());
        if usages.is_empty() {
            self.nodes.remove(node);
        }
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
            _ = hosts.iter().position(|host| host == node).map(|at| hosts.swap_remove(at));
            if hosts.is_empty() {
                self.hosts.remove(volume);
            }
            self.changed.push(node.clone());
        }
        if let Some(Attachment { node, driver, volume: Some(volume) }) = change.after() {
            self.edit(node, driver, |usage| usage.attached.push(volume.clone()));
            self.hosts.entry(volume.clone()).or_default().push(node.clone());
            self.changed.push(node.clone());
        }
    }
}

impl Index for Attachments {
    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        let uses = uses(snapshot, &pod, Some(pod.id()));
        for (driver, id) in &uses {
            self.edit(&pod.host().name, driver, |usage| *usage.used.entry(id.clone()).or_default() += 1);
        }
        self.pods.extend((!uses.is_empty()).then_some((pod.id(), uses)));
    }

    fn pod_removed(&mut self, _: &Snapshot, pod: PlacedPod<'_>) {
        for (driver, id) in self.pods.remove(&pod.id()).into_iter().flatten() {
            self.edit(&pod.host().name, &driver, |usage| match usage.used.get_mut(&id) {
                Some(pods @ 2..) => *pods -= 1,
                _ => _ = usage.used.remove(&id),
            });
        }
    }

    fn object_changed(&mut self, _: &Snapshot, change: &ObjectChange) {
        let name = &change.key().name;
        if change.is::<Attachment>() {
            self.attachment_changed(change);
        } else if change.is::<Volume>() {
            self.changed.extend(self.hosts.get(name).into_iter().flatten().cloned());
        } else if change.is::<VolumeLimits>() {
            for (limits, is_in_force) in [(change.before::<VolumeLimits>(), false), (change.after(), true)] {
                for (driver, limit) in limits.into_iter().flat_map(|limits| &limits.0) {
                    self.edit(name, driver, |usage| usage.limit = is_in_force.then_some(*limit));
                }
            }
            self.changed.push(name.clone());
        }
    }

    fn report(&mut self, snapshot: &Snapshot, outdated: &mut Outdated) {
        outdated
            .usage
            .extend(self.changed.drain(..).filter_map(|name| snapshot.node_named(&name).map(NodeView::id)));
    }
}
