//! `NodeVolumeLimits`.

use bayplan_framework::model::{Name, ObjectKey, Pod};
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Topics, Verdict,
};
use bayplan_framework::snapshot::{Mask, NodeView, Snapshot};

use super::attachments::{Attachments, Uses, VolumeId, uses};
use super::model::{Attachment, Driver, InlineDisks, VolumeLimits};
use super::needs::{Needs, plain_needs};
use super::storage::Storage;

const FULL: &str = "node(s) exceed max volume count";

#[derive(Default)]
pub(crate) struct NodeVolumeLimits;

/// What a pod needs of a node's CSI drivers.
#[derive(Clone, Debug, Default)]
pub(crate) struct DriverNeeds {
    uses: Uses,
    /// The drivers that have to be installed there.
    required: Vec<Name>,
}

fn not_installed(driver: &Name) -> String {
    format!("{driver} CSI driver is not installed on the node")
}

impl Plugin for NodeVolumeLimits {
    const NAME: &'static str = "NodeVolumeLimits";
    type State = DriverNeeds;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().index::<Storage>().index::<Attachments>();
        extensions.only_with::<Needs>().only_with::<InlineDisks>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::POD_PLACED | Events::POD_REMOVED | Events::POD_RESHAPED | Events::OBJECT
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        match change {
            // A volume that another pod has brought to a node takes no more of its limit.
            Change::Pod { old: None, new: Some(new), .. } => {
                let wanted = uses(cx.snapshot, cx.pod, None);
                shared_uses(cx.snapshot, new).any(|theirs| wanted.contains(&theirs))
            }
            _ => may_free_slots(cx.snapshot, change),
        }
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        topics.add(Topic::FreedSlots);
        shared_uses(cx.snapshot, cx.pod).for_each(|volume| topics.add(Topic::Brought(volume)));
        self.wakes_on() - Events::NODE_ADDED
    }

    fn publish(&self, snapshot: &Snapshot, change: &Change, topics: &mut Topics) {
        match change {
            Change::Pod { old: None, new: Some(new), .. } => {
                shared_uses(snapshot, new).for_each(|volume| topics.add(Topic::Brought(volume)));
            }
            _ if may_free_slots(snapshot, change) => topics.add(Topic::FreedSlots),
            _ => {}
        }
    }
}

#[derive(Hash)]
enum Topic {
    FreedSlots,
    /// A pod that uses this volume of this driver has been placed.
    Brought((Name, VolumeId)),
}

fn shared_uses(snapshot: &Snapshot, pod: &Pod) -> impl Iterator<Item = (Name, VolumeId)> {
    uses(snapshot, pod, None).into_iter().filter(|(_, id)| !matches!(id, VolumeId::Unshared(..)))
}

fn may_free_slots(snapshot: &Snapshot, change: &Change) -> bool {
    match change {
        Change::Object(change) => {
            change.is::<VolumeLimits>()
                || change.before::<Attachment>().is_some()
                || change.before::<Driver>().is_some_and(|driver| driver.must_be_installed)
        }
        Change::Pod { old: Some(old), .. } => !uses(snapshot, old, None).is_empty(),
        _ => true,
    }
}

impl PreFilter for NodeVolumeLimits {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, needs: &mut DriverNeeds) -> Result<Candidates, Status> {
        let uses = uses(cx.snapshot(), cx.pod, None);
        let must_be_installed = |name: &&Name| {
            let driver = cx.snapshot().object::<Driver>(&ObjectKey::global((*name).clone()));
            driver.is_some_and(|driver| driver.must_be_installed)
        };
        let required = uses.iter().map(|(driver, _)| driver).filter(must_be_installed).cloned().collect();
        *needs = DriverNeeds { uses, required };
        Ok(if needs.uses.is_empty() { Candidates::Skip } else { Candidates::All })
    }
}

impl Filter for NodeVolumeLimits {
    fn filter(&self, cx: &Context<'_>, needs: &DriverNeeds, node: NodeView<'_>) -> Verdict {
        let attachments = cx.snapshot.index::<Attachments>();
        if let Some(driver) =
            needs.required.iter().find(|driver| !attachments.is_installed(&node.name, driver))
        {
            return Err(Status::unresolvable(not_installed(driver)));
        }
        let is_full = attachments.would_exceed(cx.snapshot, &node.name, &needs.uses);
        if is_full { Err(Status::unschedulable(FULL)) } else { Ok(()) }
    }

    fn filter_column(&self, cx: &Context<'_>, needs: &DriverNeeds, sieve: &mut Sieve<'_>) -> Verdict {
        let attachments = cx.snapshot.index::<Attachments>();
        for driver in &needs.required {
            let installed = attachments.nodes_with(driver);
            sieve.reject(Code::Unresolvable, not_installed(driver), |block, _| {
                !installed.map_or(Mask::NONE, |nodes| nodes.mask(block))
            });
        }
        sieve.reject(Code::Unschedulable, FULL, |block, mask| {
            attachments.short_of_slots(block, mask, needs.uses.len()).filter(|lane| {
                let node = cx.snapshot.node(block.node(lane));
                node.is_some_and(|node| attachments.would_exceed(cx.snapshot, &node.name, &needs.uses))
            })
        });
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, needs: &DriverNeeds) -> Dependency {
        let mut dependency = Dependency::node_usage();
        if plain_needs(cx.pod).iter().any(|need| need.tracked.is_some()) {
            dependency = dependency.given_hash(&needs.uses);
        }
        if needs.required.is_empty() { dependency } else { dependency.given_hash(&needs.required) }
    }
}
