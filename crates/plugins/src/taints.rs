//! `NodeUnschedulable` and `TaintToleration`, and the index that they share.

use std::sync::LazyLock;

use bayplan_framework::model::{Node, Taint, Toleration};
use bayplan_framework::plugin::{
    Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreScore, Scale,
    Score, Scoring, Sheet, Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::{Index, NodeId, NodeSet, NodeView, Snapshot};
use foldhash::HashMap;

const CORDONED: &str = "node(s) were unschedulable";
const TAINTED: &str = "node(s) had untolerated taint(s)";

static CORDON: LazyLock<Taint> = LazyLock::new(Taint::cordon);

/// The nodes that carry each taint.
#[derive(Default)]
pub(crate) struct Taints {
    hard: HashMap<Taint, NodeSet>,
    soft: HashMap<Taint, NodeSet>,
    cordoned: NodeSet,
}

impl Taints {
    /// The nodes that a pod with `tolerations` may not be placed on.
    pub(crate) fn untolerated_nodes(&self, tolerations: &[Toleration]) -> NodeSet {
        let mut tainted = NodeSet::new();
        untolerated(&self.hard, tolerations).for_each(|nodes| tainted.union_with(nodes));
        tainted
    }

    fn table(&mut self, taint: &Taint) -> &mut HashMap<Taint, NodeSet> {
        if taint.is_hard() { &mut self.hard } else { &mut self.soft }
    }
}

fn untolerated<'a>(
    taints: &'a HashMap<Taint, NodeSet>,
    tolerations: &[Toleration],
) -> impl Iterator<Item = &'a NodeSet> {
    taints.iter().filter(|(taint, _)| !taint.is_tolerated_by(tolerations)).map(|(_, nodes)| nodes)
}

impl Index for Taints {
    fn node_changed(&mut self, _: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        for taint in old.iter().flat_map(|old| &old.taints) {
            let table = self.table(taint);
            table.get_mut(taint).into_iter().for_each(|nodes| nodes.remove(id));
            if table.get(taint).is_some_and(NodeSet::is_empty) {
                table.remove(taint);
            }
        }
        for taint in new.iter().flat_map(|new| &new.taints) {
            self.table(taint).entry(taint.clone()).or_default().insert(id);
        }
        self.cordoned.set(id, new.is_some_and(|new| new.unschedulable));
    }
}

/// Whether a pod with `tolerations` may be placed on `node`.
pub(crate) fn tolerates(tolerations: &[Toleration], node: &Node) -> bool {
    node.taints.iter().all(|taint| !taint.is_hard() || taint.is_tolerated_by(tolerations))
}

/// Whether `change` has made a node pass `test` that did not, or was not there, before.
pub(crate) fn newly_passes(change: &Change, test: impl Fn(&Node) -> bool) -> bool {
    matches!(change, Change::Node { old, new: Some(new) } if test(new) && !old.as_deref().is_some_and(&test))
}

#[derive(Default)]
pub(crate) struct NodeUnschedulable;

fn is_open_to(cx: &Context<'_>, node: &Node) -> bool {
    !node.unschedulable || CORDON.is_tolerated_by(&cx.pod.shape.tolerations)
}

impl Plugin for NodeUnschedulable {
    const NAME: &'static str = "NodeUnschedulable";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().index::<Taints>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_TAINTS
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        newly_passes(change, |node| is_open_to(cx, node))
    }
}

impl Filter for NodeUnschedulable {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        if is_open_to(cx, &node) { Ok(()) } else { Err(Status::unresolvable(CORDONED)) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        if !CORDON.is_tolerated_by(&cx.pod.shape.tolerations) {
            sieve.reject_set(Code::Unresolvable, CORDONED, &cx.snapshot.index::<Taints>().cordoned);
        }
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}

#[derive(Default)]
pub(crate) struct TaintToleration;

impl Plugin for TaintToleration {
    const NAME: &'static str = "TaintToleration";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().pre_score().score().index::<Taints>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_TAINTS
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        newly_passes(change, |node| tolerates(&cx.pod.shape.tolerations, node))
    }
}

impl Filter for TaintToleration {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        if tolerates(&cx.pod.shape.tolerations, &node) { Ok(()) } else { Err(Status::unresolvable(TAINTED)) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        let tainted = cx.snapshot.index::<Taints>().untolerated_nodes(&cx.pod.shape.tolerations);
        sieve.reject_set(Code::Unresolvable, TAINTED, &tainted);
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}

impl PreScore for TaintToleration {
    fn pre_score(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &NodeSet) -> Result<Scoring, Status> {
        let mut tainted = untolerated(&cx.snapshot().index::<Taints>().soft, &cx.pod.shape.tolerations);
        Ok(if tainted.next().is_some() { Scoring::PerNode } else { Scoring::Uniform(0) })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Score for TaintToleration {
    const SCALE: Scale = Scale::REVERSE_SHARE_OF_MAX;

    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let distinct =
            node.taints.iter().enumerate().filter(|(at, taint)| !node.taints[..*at].contains(taint));
        let soft = distinct
            .filter(|(_, taint)| !taint.is_hard() && !taint.is_tolerated_by(&cx.pod.shape.tolerations));
        Ok(soft.count().try_into()?)
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        untolerated(&cx.snapshot.index::<Taints>().soft, &cx.pod.shape.tolerations)
            .for_each(|nodes| sheet.add(nodes, 1));
        Ok(())
    }

    fn score_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}
