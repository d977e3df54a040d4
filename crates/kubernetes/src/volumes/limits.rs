//! `NodeVolumeLimits`.

use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::NodeView;

use super::attachments::{Attachments, Uses, VolumeId, uses};
use super::model::{Attachment, InlineDisks, VolumeLimits};
use super::needs::{Needs, plain_needs};
use super::storage::Storage;

const FULL: &str = "node(s) exceed max volume count";

#[derive(Default)]
pub(crate) struct NodeVolumeLimits;

impl Plugin for NodeVolumeLimits {
    const NAME: &'static str = "NodeVolumeLimits";
    type State = Uses;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().index::<Storage>().index::<Attachments>();
        extensions.only_with::<Needs>().only_with::<InlineDisks>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::POD_PLACED | Events::POD_REMOVED | Events::POD_RESHAPED | Events::OBJECT
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        match change {
            Change::Object(change) => change.is::<VolumeLimits>() || change.before::<Attachment>().is_some(),
            Change::Pod { old: Some(old), .. } => !uses(cx.snapshot, old, None).is_empty(),
            // A volume that another pod has brought to a node takes no more of its limit.
            Change::Pod { new: Some(new), .. } => {
                let wanted = uses(cx.snapshot, cx.pod, None);
                uses(cx.snapshot, new, None)
                    .iter()
                    .any(|theirs| !matches!(theirs.1, VolumeId::Unshared(..)) && wanted.contains(theirs))
            }
            _ => true,
        }
    }
}

impl PreFilter for NodeVolumeLimits {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut Uses) -> Result<Candidates, Status> {
        *state = uses(cx.snapshot(), cx.pod, None);
        Ok(if state.is_empty() { Candidates::Skip } else { Candidates::All })
    }
}

impl Filter for NodeVolumeLimits {
    fn filter(&self, cx: &Context<'_>, uses: &Uses, node: NodeView<'_>) -> Verdict {
        let is_full = cx.snapshot.index::<Attachments>().would_exceed(cx.snapshot, &node.name, uses);
        if is_full { Err(Status::unschedulable(FULL)) } else { Ok(()) }
    }

    fn filter_column(&self, cx: &Context<'_>, uses: &Uses, sieve: &mut Sieve<'_>) -> Verdict {
        let attachments = cx.snapshot.index::<Attachments>();
        sieve.reject_nodes(Code::Unschedulable, FULL, |node| {
            attachments.would_exceed(cx.snapshot, &node.name, uses)
        });
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, uses: &Uses) -> Dependency {
        let is_tracked = plain_needs(cx.pod).iter().any(|need| need.tracked.is_some());
        if is_tracked { Dependency::node_usage().given_hash(uses) } else { Dependency::node_usage() }
    }
}
