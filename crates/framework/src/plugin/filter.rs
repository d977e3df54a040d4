//! The extension points that find the nodes on which a pod can run.

use super::{Context, ContextMut, Dependency, Plugin, Sieve, Status, Verdict};
use crate::model::{Name, Pod};
use crate::preemption::{Impasse, Remedy};
use crate::snapshot::NodeView;

/// What [`PreFilter`] knows about the nodes before any is looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "PreFilterResult")]
pub enum Candidates {
    /// Each has to be filtered.
    All,
    /// This plugin's filter would pass them all, and is not run.
    Skip,
    /// Only the nodes with these names can pass; no filter looks at the others.
    Only(Vec<Name>),
    /// Each has to be filtered, but the node with this name is taken unscored if it passes. A nomination goes first.
    Prefer(Name),
}

/// Prepares for filtering, once per attempt.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait PreFilter: Plugin {
    /// A status rejects the pod for every node. After an unresolvable one, no further plugin runs.
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut Self::State) -> Result<Candidates, Status>;

    /// A trial has put `added` on `node`. The snapshot and its indexes already show it; this is for
    /// what was worked out in `state`.
    fn add_pod(&self, cx: &Context<'_>, state: &mut Self::State, added: &Pod, node: NodeView<'_>) -> Verdict {
        Ok(())
    }

    /// A trial has taken `removed` off `node`; see [`add_pod`](Self::add_pod).
    fn remove_pod(
        &self,
        cx: &Context<'_>,
        state: &mut Self::State,
        removed: &Pod,
        node: NodeView<'_>,
    ) -> Verdict {
        Ok(())
    }
}

/// Rules nodes out. Filters run in the profile's order, and the first to reject a node gives its reason.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Filter: Plugin {
    /// Whether the pod can run on `node`. It may be called for several nodes at once.
    fn filter(&self, cx: &Context<'_>, state: &Self::State, node: NodeView<'_>) -> Verdict;

    /// The same answers for many nodes in one call. Override it to work on bitsets and columns.
    fn filter_column(&self, cx: &Context<'_>, state: &Self::State, sieve: &mut Sieve<'_>) -> Verdict {
        sieve.each_node(|node| self.filter(cx, state, node))
    }

    /// What the answers depend on, asked after [`PreFilter`].
    fn filter_depends_on(&self, cx: &Context<'_>, state: &Self::State) -> Dependency {
        Dependency::anything()
    }
}

/// Runs when no node passed, and looks for something that would let the pod run, such as
/// [preemption](crate::preemption).
pub trait PostFilter: Plugin {
    /// Whether it gives the same answer for all [equivalent pods](crate::model::EquivalenceKey). If so, they are parked
    /// with a pod that it cannot help, rather than each being tried.
    #[doc(alias = "equivalence")]
    const TREATS_TWINS_ALIKE: bool = false;

    /// Whether any pod of lower priority may be its victim, and no other. The loop then need not ask it about gangs.
    #[doc(hidden)]
    const EVICTS_BY_PRIORITY: bool = false;

    /// A remedy, an unresolvable status or an error ends the list of plugins. The reasons of other
    /// statuses are added to the pod's message.
    fn post_filter(&self, impasse: &mut Impasse<'_>, state: &Self::State) -> Result<Remedy, Status>;
}
