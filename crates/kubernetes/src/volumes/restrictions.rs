//! `VolumeRestrictions`.

use bayplan_framework::model::Pod;
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Topics, Verdict,
};
use bayplan_framework::snapshot::{NodeView, Snapshot};

use super::model::{ExclusiveDisk, InlineDisks};
use super::needs::{Need, Needs, needs_of, plain_needs};
use super::storage::Storage;

const DISK_TAKEN: &str = "node(s) had no available disk";
const CLAIM_TAKEN: &str = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";

#[derive(Default)]
pub(crate) struct VolumeRestrictions;

fn disks(pod: &Pod) -> &[ExclusiveDisk] {
    pod.shape.extracted.attached::<InlineDisks>().map_or(&[], |disks| &disks.exclusive)
}

fn clashes(pod: &Pod, other: &Pod) -> bool {
    let clash = |a: &ExclusiveDisk, b: &ExclusiveDisk| a.id == b.id && !(a.is_read_only && b.is_read_only);
    disks(pod).iter().any(|disk| disks(other).iter().any(|theirs| clash(disk, theirs)))
}

fn has_clash(pod: &Pod, node: NodeView<'_>) -> bool {
    node.pods().any(|other| clashes(pod, &other))
}

/// Whether other pods name a claim that only one may use.
fn is_contested(need: &Need) -> bool {
    need.is_for_one_pod && need.tracked.is_some()
}

fn is_claim_taken(cx: &Context<'_>) -> bool {
    let mut contested = needs_of(cx.pod).filter_map(|(need, key)| key.filter(|_| is_contested(need)));
    contested.any(|key| cx.snapshot.index::<Storage>().is_used_by_another(cx.snapshot, &key, &cx.pod.uid))
}

fn add_claims_and_disks(pod: &Pod, topics: &mut Topics) {
    pod.claims.iter().for_each(|claim| topics.add((&pod.namespace, &claim.name)));
    for disk in disks(pod) {
        topics.add(&disk.id);
    }
}

impl Plugin for VolumeRestrictions {
    const NAME: &'static str = "VolumeRestrictions";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().index::<Storage>().only_with::<Needs>().only_with::<InlineDisks>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_REMOVED | Events::POD_REMOVED
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let Change::Pod { old: Some(old), .. } = change else { return true };
        let is_rival = old.namespace == cx.pod.namespace
            && old.claims.iter().any(|theirs| cx.pod.claims.iter().any(|claim| claim.name == theirs.name));
        is_rival || clashes(cx.pod, old)
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        add_claims_and_disks(cx.pod, topics);
        Events::POD_REMOVED
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        if let Change::Pod { old: Some(old), .. } = change {
            add_claims_and_disks(old, topics);
        }
    }
}

impl PreFilter for VolumeRestrictions {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        let needs = plain_needs(cx.pod);
        match needs.iter().find_map(Need::unusable_reason) {
            Some(reason) => Err(Status::unresolvable(reason.to_owned())),
            None if disks(cx.pod).is_empty() && !needs.iter().any(is_contested) => Ok(Candidates::Skip),
            None => Ok(Candidates::All),
        }
    }
}

impl Filter for VolumeRestrictions {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        if has_clash(cx.pod, node) {
            return Err(Status::unschedulable(DISK_TAKEN));
        }
        if is_claim_taken(cx) { Err(Status::unschedulable(CLAIM_TAKEN)) } else { Ok(()) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        if !disks(cx.pod).is_empty() {
            sieve.reject_nodes(Code::Unschedulable, DISK_TAKEN, |node| has_clash(cx.pod, node));
        }
        if is_claim_taken(cx) {
            sieve.reject(Code::Unschedulable, CLAIM_TAKEN, |_, all| all);
        }
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        // Of two pods of one shape, one may be the pod that has the claim.
        if is_claim_taken(cx) {
            Dependency::node_usage().given([1]).personal()
        } else {
            Dependency::node_usage()
        }
    }
}
