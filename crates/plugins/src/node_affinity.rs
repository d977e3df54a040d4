//! `NodeAffinity`, which also applies a pod's node selector.

use bayplan_framework::model::{self, NodeSelectorTerm, Weighted};
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Handle, Plugin,
    PreFilter, PreScore, Scale, Score, Scoring, Sheet, Sieve, Status, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{NodeSet, NodeView, Snapshot};
use serde::Deserialize;

use crate::selector_arguments::Affinity;
use crate::taints::newly_passes;

const ENFORCED: &str = "node(s) didn't match scheduler-enforced node affinity";
const MISMATCH: &str = "node(s) didn't match Pod's node affinity/selector";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    added_affinity: Option<Affinity>,
}

pub(crate) struct NodeAffinity {
    /// What the profile asks of every pod's node.
    added: model::NodeAffinity,
}

impl NodeAffinity {
    #[expect(clippy::unnecessary_wraps, reason = "the signature of a factory")]
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        Ok(Self { added: arguments.added_affinity.unwrap_or_default().into() })
    }

    fn preferences<'a>(
        &'a self,
        pod: &'a model::Pod,
    ) -> impl Iterator<Item = &'a Weighted<NodeSelectorTerm>> {
        self.added.preferred.iter().chain(&pod.shape.node_affinity.preferred)
    }
}

/// Those of `nodes` that `affinity` admits, from the label index.
pub(crate) fn admitted(affinity: &model::NodeAffinity, snapshot: &Snapshot, mut nodes: NodeSet) -> NodeSet {
    snapshot.labels().select(&affinity.selector, &mut nodes);
    match &affinity.required {
        Some(terms) => snapshot.nodes_matching(terms, &nodes),
        None => nodes,
    }
}

impl Plugin for NodeAffinity {
    const NAME: &'static str = "NodeAffinity";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().pre_score().score();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_LABELS
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        newly_passes(change, |node| self.added.admits(node) && cx.pod.shape.node_affinity.admits(node))
    }
}

impl PreFilter for NodeAffinity {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, (): &mut ()) -> Result<Candidates, Status> {
        let affinity = &cx.pod.shape.node_affinity;
        match affinity.named_nodes() {
            Some(names) if names.is_empty() => Err(Status::unresolvable("pod affinity terms conflict")),
            Some(names) => Ok(Candidates::Only(names)),
            None if affinity.restricts() || self.added.restricts() => Ok(Candidates::All),
            None => Ok(Candidates::Skip),
        }
    }
}

impl Filter for NodeAffinity {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        let mut checks = [(&self.added, ENFORCED), (&cx.pod.shape.node_affinity, MISMATCH)].into_iter();
        checks
            .find(|(affinity, _)| !affinity.admits(&node))
            .map_or(Ok(()), |(_, why)| Err(Status::unresolvable(why)))
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        for (affinity, why) in [(&self.added, ENFORCED), (&cx.pod.shape.node_affinity, MISMATCH)] {
            if affinity.restricts() {
                let admitted = admitted(affinity, cx.snapshot, sieve.passing().clone());
                sieve.reject(Code::Unresolvable, why, |block, _| !admitted.mask(block));
            }
        }
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}

impl PreScore for NodeAffinity {
    fn pre_score(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &NodeSet) -> Result<Scoring, Status> {
        Ok(if self.preferences(cx.pod).next().is_some() { Scoring::PerNode } else { Scoring::Skip })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Score for NodeAffinity {
    const SCALE: Scale = Scale::SHARE_OF_MAX;

    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let met = self.preferences(cx.pod).filter(|preference| preference.term.matches(&node));
        Ok(met.map(|preference| i32::from(preference.weight)).sum())
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        for Weighted { weight, term } in self.preferences(cx.pod) {
            sheet.add(&cx.snapshot.nodes_matching([term], sheet.nodes()), i32::from(*weight));
        }
        Ok(())
    }

    fn score_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}
