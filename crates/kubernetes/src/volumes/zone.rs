//! `VolumeZone`.

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::plugin::{
    Candidates, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter, Sieve,
    Status, Verdict,
};
use bayplan_framework::snapshot::NodeView;

use super::model::ZONE_LABELS;
use super::needs::{BindingState, Needs, plain_needs};
use super::storage::Storage;

const ELSEWHERE: &str = "node(s) had no available volume zone";

#[derive(Default)]
pub(crate) struct VolumeZone;

fn zones(pod: &Pod) -> impl Iterator<Item = &(&'static str, Vec<Name>)> {
    let zones = plain_needs(pod)
        .iter()
        .map(|need| if let BindingState::Bound(_, zones) = &need.state { &zones[..] } else { &[] });
    zones.flatten()
}

fn is_elsewhere(pod: &Pod, node: &Node) -> bool {
    let value = |label: &str| {
        let successor = || {
            ZONE_LABELS
                .iter()
                .find(|(known, _)| *known == label)
                .and_then(|(_, successor)| node.labels.get(successor))
        };
        node.labels.get(label).or_else(successor)
    };
    // The nodes of a cluster with one zone often do not name it.
    zones(pod).any(|(label, values)| value(label).is_none_or(|zone| !values.contains(zone)))
        && ZONE_LABELS.iter().any(|(label, _)| node.labels.get(label).is_some())
}

impl Plugin for VolumeZone {
    const NAME: &'static str = "VolumeZone";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().index::<Storage>().only_with::<Needs>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_LABELS
    }
}

impl PreFilter for VolumeZone {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        Ok(if zones(cx.pod).next().is_some() { Candidates::All } else { Candidates::Skip })
    }
}

impl Filter for VolumeZone {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        if is_elsewhere(cx.pod, &node) { Err(Status::unresolvable(ELSEWHERE)) } else { Ok(()) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        sieve.reject_nodes(Code::Unresolvable, ELSEWHERE, |node| is_elsewhere(cx.pod, &node));
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}
