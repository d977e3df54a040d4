//! An engine with one plugin, whose answers a test dictates and whose calls it sees.

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Engine, Options, Ranked};
use bayplan_framework::model::Pod;
use bayplan_framework::plugin::{
    Context, Dependency, Extensions, Filter, Plugin, QueueSort, Score, SortKey, Status, Verdict,
};
use bayplan_framework::profile::{NoArguments, ProfileSpec, Registry};
use bayplan_framework::snapshot::{NodeView, PlacedId, Snapshot};
use bayplan_framework::testing::{NodeBuilder, PodBuilder, node, pod};
use crossbeam_channel::{Receiver, Sender, unbounded};

pub(crate) const ZONES: usize = 4;

#[derive(Default)]
pub(crate) struct Fifo;

impl Plugin for Fifo {
    const NAME: &'static str = "Fifo";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.queue_sort();
    }
}

impl QueueSort for Fifo {
    fn sort_key(&self, _: &Pod) -> SortKey {
        SortKey::default()
    }
}

/// The least that makes a profile valid.
pub(crate) fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register::<Fifo>().enable_by_default::<Fifo>(1);
    registry
}

type Answer<T> = Arc<dyn Fn(&Context<'_>, NodeView<'_>) -> Result<T, Status> + Send + Sync>;

/// By default it passes every node, gives no points and depends on anything.
#[derive(Clone)]
pub(crate) struct Probe {
    filter: Answer<()>,
    score: Answer<i32>,
    dependency: fn(&Context<'_>) -> Dependency,
    needs: fn(&mut Extensions<Self>),
    filtered: (Sender<usize>, Receiver<usize>),
    scored: (Sender<usize>, Receiver<usize>),
}

impl Probe {
    pub(crate) fn new() -> Self {
        Self {
            filter: Arc::new(|_, _| Ok(())),
            score: Arc::new(|_, _| Ok(0)),
            dependency: |_| Dependency::anything(),
            needs: |_| (),
            filtered: unbounded(),
            scored: unbounded(),
        }
    }

    pub(crate) fn filtering(
        self,
        filter: impl Fn(&Context<'_>, NodeView<'_>) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self { filter: Arc::new(filter), ..self }
    }

    pub(crate) fn scoring(
        self,
        score: impl Fn(&Context<'_>, NodeView<'_>) -> Result<i32, Status> + Send + Sync + 'static,
    ) -> Self {
        Self { score: Arc::new(score), ..self }
    }

    pub(crate) fn depending(self, dependency: fn(&Context<'_>) -> Dependency) -> Self {
        Self { dependency, ..self }
    }

    pub(crate) fn needing(self, needs: fn(&mut Extensions<Self>)) -> Self {
        Self { needs, ..self }
    }

    /// A registry in which it is a default.
    pub(crate) fn registry(&self) -> Registry {
        let (mut registry, probe) = (registry(), self.clone());
        registry.register_with(move |_: NoArguments, _| Ok(probe.clone())).enable_by_default::<Self>(1);
        registry
    }
}

impl Plugin for Probe {
    const NAME: &'static str = "Probe";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        (self.needs)(extensions.filter().score());
    }
}

impl Filter for Probe {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        self.filtered.0.send(node.id().index())?;
        (self.filter)(cx, node)
    }

    fn filter_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        (self.dependency)(cx)
    }
}

impl Score for Probe {
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        self.scored.0.send(node.id().index())?;
        (self.score)(cx, node)
    }

    fn score_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        (self.dependency)(cx)
    }
}

/// The node `n{number}`. The zones take turns.
pub(crate) fn numbered(number: usize) -> NodeBuilder {
    node(&format!("n{number}"), "cpu=8").label("zone", &(number % ZONES).to_string())
}

pub(crate) fn any_pod() -> PodBuilder {
    pod("any", "cpu=1")
}

/// Its nodes are [`numbered`] by their ids.
pub(crate) struct Rig {
    pub(crate) engine: Engine,
    pub(crate) snapshot: Snapshot,
    probe: Probe,
}

impl Rig {
    pub(crate) fn new(probe: Probe, nodes: usize) -> Self {
        Self::with(probe, nodes, ProfileSpec::new("rig"), Options::default())
    }

    pub(crate) fn with(probe: Probe, nodes: usize, profile: ProfileSpec, options: Options) -> Self {
        let (engine, mut snapshot) = Engine::new(&probe.registry(), &[profile], options).unwrap();
        (0..nodes).for_each(|number| _ = snapshot.set_node(numbered(number).build()));
        Self { engine, snapshot, probe }
    }

    pub(crate) fn place(&mut self, name: &str, node: usize) -> PlacedId {
        self.snapshot.place(pod(name, "cpu=1").build(), &format!("n{node}").into())
    }

    pub(crate) fn cycle(&self, pod: PodBuilder) -> Cycle {
        Cycle::new(Arc::clone(&self.engine.profiles()[0]), pod.build()).unwrap()
    }

    pub(crate) fn rank(&mut self, pod: PodBuilder) -> Result<Vec<Ranked>, String> {
        self.engine.rank(&mut self.cycle(pod), &mut self.snapshot).map_err(|failure| failure.to_string())
    }

    /// The nodes that the probe has filtered, and those that it has scored, since this was last called.
    pub(crate) fn calls(&self) -> [Vec<usize>; 2] {
        [&self.probe.filtered.1, &self.probe.scored.1].map(|calls| {
            let mut nodes: Vec<_> = calls.try_iter().collect();
            nodes.sort_unstable();
            nodes
        })
    }

    /// The nodes that an attempt asks about, for a probe that passes them all.
    #[track_caller]
    pub(crate) fn asked_for(&mut self, pod: PodBuilder) -> Vec<usize> {
        self.rank(pod).unwrap();
        let [filtered, scored] = self.calls();
        assert_eq!(filtered, scored, "filters and scores are kept by the same rules");
        filtered
    }
}
