//! `NodeName`.

use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Plugin, PreFilter,
    Sieve, Status, Verdict,
};
use bayplan_framework::snapshot::{NodeSet, NodeView};

const MISMATCH: &str = "node(s) didn't match the requested node name";

#[derive(Default)]
pub(crate) struct NodeName;

impl Plugin for NodeName {
    const NAME: &'static str = "NodeName";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        change.node_name() == cx.pod.shape.required_node.as_ref()
    }
}

impl PreFilter for NodeName {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        Ok(if cx.pod.shape.required_node.is_some() { Candidates::All } else { Candidates::Skip })
    }
}

impl Filter for NodeName {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        let is_named = cx.pod.shape.required_node.as_ref().is_none_or(|name| *name == node.name);
        if is_named { Ok(()) } else { Err(Status::unresolvable(MISMATCH)) }
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        if let Some(name) = &cx.pod.shape.required_node {
            let named: NodeSet = cx.snapshot.node_named(name).map(NodeView::id).into_iter().collect();
            sieve.reject(Code::Unresolvable, MISMATCH, |block, _| !named.mask(block));
        }
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}
