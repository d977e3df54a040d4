use std::any::TypeId;
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::Arc;

use super::hooks::{
    FilterHooks, HintHook, Hooks, Normalizer, PermitHooks, PostFilterHook, PreBindHooks, PreFilterHooks,
    PreScoreHook, PublishHook, ReserveHooks, RoomHook, ScoreHooks, State, SubscribeHook,
};
use super::{
    Bind, Events, Filter, Needs, NormalizeScore, Permit, Plugin, PostBind, PostFilter, PreBind, PreEnqueue,
    PreFilter, PreScore, QueueSort, Reconsider, Reserve, Score,
};
use crate::model::{Extractor, Watch};
use crate::snapshot::{Index, IndexKind};

/// Where a plugin [declares](Plugin::register) its extension points and the data that it needs.
/// Declaring a point that it does not implement does not compile.
pub struct Extensions<P> {
    plugin: Arc<P>,
    hooks: Hooks,
    needs: Needs,
    only_with: Vec<TypeId>,
}

impl<P> Debug for Extensions<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extensions").field("needs", &self.needs).finish_non_exhaustive()
    }
}

/// Boxes a closure that has its own reference to the plugin.
macro_rules! erase {
    ($extensions:ident, |$plugin:ident $(, $argument:ident)*| $body:expr) => {{
        let $plugin = Arc::clone(&$extensions.plugin);
        Box::new(move |$($argument),*| $body)
    }};
}

/// The same for a point that returns a future, which must keep the plugin alive.
macro_rules! erase_async {
    ($extensions:ident, $method:ident) => {
        erase!($extensions, |plugin, assignment, state| {
            let plugin = Arc::clone(&plugin);
            Box::pin(async move { plugin.$method(assignment, state.get()).await })
        })
    };
}

macro_rules! points {
    ($extensions:ident; $($(#[$doc:meta])* $method:ident: $point:ident => $field:ident = $hook:expr;)*) => {$(
        #[doc = concat!("The plugin implements [`", stringify!($point), "`].")]
        $(#[$doc])*
        pub fn $method(&mut $extensions) -> &mut Self
        where
            P: $point,
        {
            $extensions.hooks.$field = Some($hook);
            $extensions
        }
    )*};
}

impl<P: Plugin> Extensions<P> {
    points! { self;
           pre_enqueue: PreEnqueue => pre_enqueue = erase!(self, |plugin, cx| plugin.pre_enqueue(cx));
           queue_sort: QueueSort => queue_sort = erase!(self, |plugin, pod| plugin.sort_key(pod));
           pre_filter: PreFilter => pre_filter = PreFilterHooks {
               run: erase!(self, |plugin, cx, state| plugin.pre_filter(cx, state.get_mut())),
               add_pod: erase!(self, |plugin, cx, state, pod, node| plugin.add_pod(cx, state.get_mut(), pod, node)),
               remove_pod: erase!(self, |plugin, cx, state, pod, node| {
                   plugin.remove_pod(cx, state.get_mut(), pod, node)
               }),
           };
           filter: Filter => filter = FilterHooks {
               node: erase!(self, |plugin, cx, state, node| plugin.filter(cx, state.get(), node)),
               column: erase!(self, |plugin, cx, state, sieve| plugin.filter_column(cx, state.get(), sieve)),
               depends_on: erase!(self, |plugin, cx, state| plugin.filter_depends_on(cx, state.get())),
           };
           post_filter: PostFilter => post_filter = PostFilterHook {
               run: erase!(self, |plugin, impasse, state| plugin.post_filter(impasse, state.get())),
               treats_equivalent_pods_alike: P::TREATS_TWINS_ALIKE,
    evicts_by_priority: P::EVICTS_BY_PRIORITY,
           };
           pre_score: PreScore => pre_score = PreScoreHook {
               run: erase!(self, |plugin, cx, state, nodes| plugin.pre_score(cx, state.get_mut(), nodes)),
               reads_feasible: erase!(self, |plugin, cx| plugin.reads_feasible(cx)),
           };
           score: Score => score = self.score_hooks(Normalizer::Scale(P::SCALE));
           /// Declare this in place of [`score`](Self::score).
           normalized_score: NormalizeScore => score = self.score_hooks(Normalizer::Custom(
               erase!(self, |plugin, cx, state, scores| plugin.normalize_score(cx, state.get(), scores)),
           ));
           reserve: Reserve => reserve = ReserveHooks {
               reserve: erase!(self, |plugin, cx, state, node| plugin.reserve(cx, state.get_mut(), node)),
               unreserve: erase!(self, |plugin, cx, state, node| {
                   plugin.unreserve(cx, state.get_mut(), node);
                   Ok(())
               }),
           };
           permit: Permit => permit = PermitHooks {
               permit: erase!(self, |plugin, cx, state, node| plugin.permit(cx, state.get_mut(), node)),
               reconsider: None,
           };
           /// Declare this in place of [`permit`](Self::permit).
           reconsidered_permit: Reconsider => permit = PermitHooks {
               permit: erase!(self, |plugin, cx, state, node| plugin.permit(cx, state.get_mut(), node)),
               reconsider: Some(erase!(self, |plugin, cx, state, change| plugin.reconsider(cx, state.get(), change))),
           };
           pre_bind: PreBind => pre_bind = PreBindHooks {
               run: erase_async!(self, pre_bind),
               is_needed: erase!(self, |plugin, state| plugin.needs_pre_bind(state.get())),
           };
           bind: Bind => bind = erase_async!(self, bind);
           post_bind: PostBind => post_bind = erase_async!(self, post_bind);
       }

    /// Has `extractor` run on every pod.
    pub fn reads_pod<T: Debug + Eq + Hash + Send + Sync + 'static>(
        &mut self,
        extractor: &Extractor<T>,
    ) -> &mut Self {
        self.needs.pod_extractors.push(extractor.erased().clone());
        self
    }

    /// Has `extractor` run on every node.
    pub fn reads_node<T: Debug + Eq + Hash + Send + Sync + 'static>(
        &mut self,
        extractor: &Extractor<T>,
    ) -> &mut Self {
        self.needs.node_extractors.push(extractor.erased().clone());
        self
    }

    /// Has the objects of a resource kept in the snapshot.
    pub fn watches(&mut self, watch: Watch) -> &mut Self {
        self.needs.watches.push(watch);
        self
    }

    /// Has the snapshot keep an index of type `T`. All plugins and profiles that ask for it share one.
    pub fn index<T: Index + Default>(&mut self) -> &mut Self {
        self.needs.indexes.push(IndexKind::of::<T>());
        self
    }

    /// Has the plugin run only for the pods whose shape has a `T` [attached](crate::model::Extracted::attach), or a
    /// value of another type that is named in this way. It then costs other pods nothing.
    pub fn only_with<T: 'static>(&mut self) -> &mut Self {
        self.only_with.push(TypeId::of::<T>());
        self
    }

    fn score_hooks(&self, normalizer: Normalizer) -> ScoreHooks
    where
        P: Score,
    {
        ScoreHooks {
            node: erase!(self, |plugin, cx, state, node| plugin.score(cx, state.get(), node)),
            column: erase!(self, |plugin, cx, state, sheet| plugin.score_column(cx, state.get(), sheet)),
            add_ceilings: erase!(self, |plugin, cx, state, weight, sums| {
                let state = state.get();
                for (region, sum) in sums {
                    sum.add(&plugin.score_ceiling(cx, state, region)?, weight);
                }
                Some(())
            }),
            depends_on: erase!(self, |plugin, cx, state| plugin.score_depends_on(cx, state.get())),
            normalizer,
        }
    }
}

/// A plugin that has been created, ready to be listed in a profile.
pub(crate) struct Instance {
    pub(crate) info: PluginInfo,
    pub(crate) hooks: Hooks,
    pub(crate) needs: Needs,
}

/// What every plugin has, whatever its extension points.
pub(crate) struct PluginInfo {
    pub(crate) name: &'static str,
    pub(crate) new_state: fn() -> State,
    pub(crate) wakes_on: Events,
    pub(crate) could_help: HintHook,
    pub(crate) subscribe: SubscribeHook,
    pub(crate) publish: PublishHook,
    pub(crate) room_needed: RoomHook,
    /// Empty if it runs for every pod.
    pub(crate) only_with: Vec<TypeId>,
}

impl Instance {
    pub(crate) fn new<P: Plugin>(plugin: P) -> Self {
        let plugin = Arc::new(plugin);
        let mut declared = Extensions {
            plugin: Arc::clone(&plugin),
            hooks: Hooks::default(),
            needs: Needs::default(),
            only_with: Vec::new(),
        };
        plugin.register(&mut declared);
        let info = PluginInfo {
            name: P::NAME,
            new_state: State::new::<P::State>,
            wakes_on: plugin.wakes_on(),
            could_help: erase!(declared, |plugin, cx, change| plugin.could_help(cx, change)),
            subscribe: erase!(declared, |plugin, cx, topics| plugin.subscribe(cx, topics)),
            publish: erase!(declared, |plugin, snapshot, change, topics| plugin
                .publish(snapshot, change, topics)),
            room_needed: erase!(declared, |plugin, pod| plugin.room_needed(pod)),
            only_with: declared.only_with,
        };
        Self { info, hooks: declared.hooks, needs: declared.needs }
    }
}
