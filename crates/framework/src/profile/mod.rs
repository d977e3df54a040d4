//! Which plugins exist, and which of them run for whom.

mod build;
mod error;
mod plugin_set;
mod registry;
mod spec;

use std::fmt;
use std::sync::Arc;

pub(crate) use build::BuildContext;
pub use error::{ArgumentError, Problem, ProfileError, ProfileErrors};
pub(crate) use plugin_set::PluginSet;
pub use registry::{NoArguments, Registry};
pub use spec::{Disabled, Enabled, PluginChoice, Point, ProfileSpec};

use crate::extender::Extender;
use crate::model::{Name, Shape};
use crate::plugin::hooks::{
    AsyncHook, FilterHooks, PermitHooks, PostFilterHook, PreBindHooks, PreEnqueueHook, PreFilterHooks,
    PreScoreHook, QueueSortHook, ReserveHooks, ScoreHooks,
};
use crate::plugin::{BindError, Bound, PluginInfo};

/// The plugins that decide for the pods that give one scheduler name, in order at each point.
pub struct Profile {
    pub(crate) name: Name,
    /// Its position among the profiles of its framework.
    pub(crate) number: usize,
    pub(crate) percentage_of_nodes_to_score: Option<u8>,
    pub(crate) extenders: Arc<[Arc<dyn Extender>]>,
    pub(crate) plugins: Vec<PluginInfo>,
    /// Those that run [only with](crate::plugin::Extensions::only_with) something attached.
    pub(crate) conditional: PluginSet,
    pub(crate) pre_enqueue: Vec<Hook<PreEnqueueHook>>,
    pub(crate) queue_sort: Vec<Hook<QueueSortHook>>,
    pub(crate) pre_filter: Vec<Hook<PreFilterHooks>>,
    pub(crate) filter: Vec<Hook<FilterHooks>>,
    pub(crate) post_filter: Vec<Hook<PostFilterHook>>,
    pub(crate) pre_score: Vec<Hook<PreScoreHook>>,
    pub(crate) score: Vec<Hook<ScoreHooks>>,
    pub(crate) reserve: Vec<Hook<ReserveHooks>>,
    pub(crate) permit: Vec<Hook<PermitHooks>>,
    pub(crate) pre_bind: Vec<Hook<PreBindHooks>>,
    pub(crate) bind: Vec<Hook<AsyncHook<Result<Bound, BindError>>>>,
    pub(crate) post_bind: Vec<Hook<AsyncHook<()>>>,
    listing: Vec<(Point, &'static str, u32)>,
}

/// One plugin at one extension point.
pub(crate) struct Hook<T> {
    pub(crate) plugin: &'static str,
    pub(crate) point: Point,
    /// The plugin's position in [`Profile::plugins`], and its state's in a cycle.
    pub(crate) slot: usize,
    pub(crate) weight: u32,
    pub(crate) call: T,
}

impl Profile {
    /// The scheduler name that it answers to.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The plugins that have nothing to do for pods of this shape.
    pub(crate) fn inactive_for(&self, shape: &Shape) -> PluginSet {
        if shape.extracted.is_empty() {
            return self.conditional;
        }
        let has_work = |slot: &usize| {
            self.plugins[*slot].only_with.iter().any(|kind| shape.extracted.has_attached(*kind))
        };
        self.conditional.iter().filter(|slot| !has_work(slot)).collect()
    }

    /// The plugins at `point`, in order, each with its weight.
    pub fn plugins_at(&self, point: Point) -> impl Iterator<Item = (&'static str, u32)> {
        self.listing
            .iter()
            .filter(move |(listed_at, ..)| *listed_at == point)
            .map(|(_, name, weight)| (*name, *weight))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Profile").field(&self.name).finish()
    }
}
