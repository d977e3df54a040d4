//! Plugins with their types erased, so that a profile can list them.

use std::any::Any;

use bayplan_resources::Amount;
use futures::future::BoxFuture;

use super::{
    Assignment, BindError, Bound, Candidates, Ceiling, Change, Context, ContextMut, Dependency, Events,
    Permission, Region, Scale, Scoring, Sheet, Sieve, SortKey, Status, Topics, Verdict,
};
use crate::model::{Name, Pod};
use crate::preemption::{Impasse, Remedy};
use crate::snapshot::{NodeId, NodeSet, NodeView, Snapshot};

/// One plugin's [`State`](super::Plugin::State).
pub(crate) struct State(Box<dyn AnyState>);

trait AnyState: Any + Send + Sync {
    fn duplicate(&self) -> State;
}

impl<T: Any + Clone + Send + Sync> AnyState for T {
    fn duplicate(&self) -> State {
        State(Box::new(self.clone()))
    }
}

const STATE_TYPE_MATCHES: &str = "a plugin is given the state that it created";

impl State {
    pub(crate) fn new<T: Any + Clone + Default + Send + Sync>() -> Self {
        Self(Box::new(T::default()))
    }

    pub(super) fn get<T: Any>(&self) -> &T {
        (&*self.0 as &dyn Any).downcast_ref().expect(STATE_TYPE_MATCHES)
    }

    pub(super) fn get_mut<T: Any>(&mut self) -> &mut T {
        (&mut *self.0 as &mut dyn Any).downcast_mut().expect(STATE_TYPE_MATCHES)
    }
}

impl Clone for State {
    fn clone(&self) -> Self {
        (*self.0).duplicate()
    }
}

macro_rules! hook {
    ($($signature:tt)*) => { Box<dyn $($signature)* + Send + Sync> };
}

pub(crate) type HintHook = hook!(Fn(&Context<'_>, &Change) -> bool);
pub(crate) type SubscribeHook = hook!(Fn(&Context<'_>, &mut Topics) -> Events);
pub(crate) type PublishHook = hook!(Fn(&Snapshot, &Change, &mut Topics));
pub(crate) type PreEnqueueHook = hook!(Fn(&Context<'_>) -> Verdict);
pub(crate) type QueueSortHook = hook!(Fn(&Pod) -> SortKey);
pub(crate) type TrialHook = hook!(Fn(&Context<'_>, &mut State, &Pod, NodeView<'_>) -> Verdict);
pub(crate) type DependencyHook = hook!(Fn(&Context<'_>, &State) -> Dependency);
pub(crate) type NodeHook<T> = hook!(Fn(&Context<'_>, &State, NodeView<'_>) -> Result<T, Status>);
pub(crate) type RoomHook = hook!(Fn(&Pod) -> Option<Amount>);
pub(crate) type NormalizeHook = hook!(Fn(&Context<'_>, &State, &mut [(NodeId, i32)]) -> Verdict);
pub(crate) type ReconsiderHook = hook!(Fn(&Context<'_>, &State, &Change) -> Result<bool, Status>);
pub(crate) type PlacedHook<T> = hook!(Fn(&mut ContextMut<'_>, &mut State, &Name) -> Result<T, Status>);
pub(crate) type AsyncHook<T> = hook!(for<'a> Fn(&'a Assignment, &'a State) -> BoxFuture<'a, T>);

pub(crate) struct PreFilterHooks {
    pub(crate) run: hook!(Fn(&mut ContextMut<'_>, &mut State) -> Result<Candidates, Status>),
    pub(crate) add_pod: TrialHook,
    pub(crate) remove_pod: TrialHook,
}

pub(crate) struct FilterHooks {
    pub(crate) node: NodeHook<()>,
    pub(crate) column: hook!(Fn(&Context<'_>, &State, &mut Sieve<'_>) -> Verdict),
    pub(crate) depends_on: DependencyHook,
}

pub(crate) struct PostFilterHook {
    pub(crate) run: hook!(Fn(&mut Impasse<'_>, &State) -> Result<Remedy, Status>),
    pub(crate) treats_equivalent_pods_alike: bool,
    pub(crate) evicts_by_priority: bool,
}

pub(crate) struct PreScoreHook {
    pub(crate) run: hook!(Fn(&mut ContextMut<'_>, &mut State, &NodeSet) -> Result<Scoring, Status>),
    pub(crate) reads_feasible: hook!(Fn(&Context<'_>) -> bool),
}

pub(crate) struct ScoreHooks {
    pub(crate) node: NodeHook<i32>,
    pub(crate) column: hook!(Fn(&Context<'_>, &State, &mut Sheet<'_>) -> Verdict),
    pub(crate) depends_on: DependencyHook,
    /// Adds each region's ceiling, with a weight, to its sum.
    pub(crate) add_ceilings: hook!(Fn(&Context<'_>, &State, u32, &mut [(Region, Ceiling)]) -> Option<()>),
    pub(crate) normalizer: Normalizer,
}

pub(crate) enum Normalizer {
    Scale(Scale),
    Custom(NormalizeHook),
}

pub(crate) struct ReserveHooks {
    pub(crate) reserve: PlacedHook<()>,
    pub(crate) unreserve: PlacedHook<()>,
}

pub(crate) struct PermitHooks {
    pub(crate) permit: PlacedHook<Permission>,
    pub(crate) reconsider: Option<ReconsiderHook>,
}

pub(crate) struct PreBindHooks {
    pub(crate) run: AsyncHook<Verdict>,
    pub(crate) is_needed: hook!(Fn(&State) -> bool),
}

/// The extension points that one plugin implements.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) pre_enqueue: Option<PreEnqueueHook>,
    pub(crate) queue_sort: Option<QueueSortHook>,
    pub(crate) pre_filter: Option<PreFilterHooks>,
    pub(crate) filter: Option<FilterHooks>,
    pub(crate) post_filter: Option<PostFilterHook>,
    pub(crate) pre_score: Option<PreScoreHook>,
    pub(crate) score: Option<ScoreHooks>,
    pub(crate) reserve: Option<ReserveHooks>,
    pub(crate) permit: Option<PermitHooks>,
    pub(crate) pre_bind: Option<PreBindHooks>,
    pub(crate) bind: Option<AsyncHook<Result<Bound, BindError>>>,
    pub(crate) post_bind: Option<AsyncHook<()>>,
}
