use std::fmt::Debug;
use std::sync::Arc;

use serde_json::Value;

use super::{NodeBuilder, PodBuilder};
use crate::engine::{Cycle, Engine, Failure, Options, Path, Ranked};
use crate::model::{Name, Object, ObjectKey, ObjectUpdate, Pod};
use crate::plugin::{Extensions, Plugin, QueueSort, SortKey};
use crate::profile::{ProfileSpec, Registry};
use crate::snapshot::{LANES, PlacedPod, Snapshot};

/// Runs one profile, or one plugin alone, on a small cluster.
///
/// Every question goes down both [paths](Path), and the bench panics if they disagree. That catches a whole-column
/// method that differs from the per-node one, and a dependency that leaves out something that the plugin reads.
#[derive(Debug)]
pub struct Bench {
    /// For the fast path, then the plain path.
    engines: [(Engine, Snapshot); 2],
}

impl Bench {
    /// A bench for the plugin `name` of `registry` alone, with weight 1 and these arguments (or null).
    ///
    /// # Panics
    /// If the plugin cannot be created.
    pub fn for_plugin(registry: &Registry, name: &str, arguments: Value) -> Self {
        let mut registry = registry.clone();
        registry.register::<InOrderOfCreation>().clear_defaults();
        let profile = ProfileSpec::new("bench").enable(InOrderOfCreation::NAME, 1).enable(name, 1);
        Self::for_profile(&registry, &profile.with_arguments(name, arguments))
    }

    /// A bench for a whole profile.
    ///
    /// # Panics
    /// If the profile is not valid.
    pub fn for_profile(registry: &Registry, profile: &ProfileSpec) -> Self {
        Self::with_options(registry, profile, &Options::default())
    }

    /// The same with other `options`, whose path is ignored.
    ///
    /// # Panics
    /// If the profile is not valid.
    pub fn with_options(registry: &Registry, profile: &ProfileSpec, options: &Options) -> Self {
        let create =
            |path| Engine::new(registry, std::slice::from_ref(profile), Options { path, ..options.clone() });
        Self {
            engines: [Path::Fast, Path::Plain]
                .map(|path| create(path).unwrap_or_else(|errors| panic!("{errors}"))),
        }
    }

    /// Adds or replaces a node.
    pub fn node(&mut self, node: NodeBuilder) -> &mut Self {
        let node = node.build();
        self.change(|snapshot| _ = snapshot.set_node(Arc::clone(&node)))
    }

    /// Puts a pod on the node called `node`.
    pub fn place(&mut self, pod: PodBuilder, node: &str) -> &mut Self {
        let pod = pod.on(node).build();
        self.change(|snapshot| _ = snapshot.place(Arc::clone(&pod), &node.into()))
    }

    /// Takes the pods called `name` off their nodes.
    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.change(|snapshot| {
            for id in snapshot.pods().filter(|pod| pod.name == name).map(PlacedPod::id).collect::<Vec<_>>() {
                snapshot.unplace(id);
            }
        })
    }

    /// Adds or replaces an object.
    pub fn object<T: Object>(&mut self, key: ObjectKey, object: T) -> &mut Self {
        let update = ObjectUpdate::set(key, object);
        self.change(|snapshot| _ = snapshot.update_object(update.clone()))
    }

    /// Changes anything else. `change` is called once for each path's snapshot.
    pub fn change(&mut self, mut change: impl FnMut(&mut Snapshot)) -> &mut Self {
        self.engines.iter_mut().for_each(|(_, snapshot)| change(snapshot));
        self
    }

    /// The cluster.
    pub fn snapshot(&self) -> &Snapshot {
        &self.engines[0].1
    }

    /// The feasible nodes with each plugin's points, best first, or the message of the failure.
    ///
    /// # Panics
    /// If the two paths disagree.
    pub fn rank(&mut self, pod: &Arc<Pod>) -> Result<Vec<Ranked>, String> {
        self.on_both_paths(pod, Engine::rank)
    }

    /// The name of the node that the pod would get, or the message of the failure.
    ///
    /// # Panics
    /// If the two paths disagree.
    pub fn choose(&mut self, pod: &Arc<Pod>) -> Result<Name, String> {
        let node = self.on_both_paths(pod, Engine::choose)?;
        Ok(self.snapshot().node(node).map(|node| node.name.clone()).unwrap_or_default())
    }

    /// The outcome in one line: `a=75 b=50`, the feasible nodes and their totals in the order in which
    /// they were added, or the message of the failure.
    ///
    /// # Panics
    /// If the two paths disagree.
    pub fn outcome(&mut self, pod: PodBuilder) -> String {
        self.rank(&pod.build()).map_or_else(std::convert::identity, |mut ranked| {
            ranked.sort_by_key(|scored| scored.node);
            let named =
                ranked.iter().filter_map(|scored| Some((self.snapshot().node(scored.node)?, scored.total())));
            named.map(|(node, total)| format!("{}={total}", node.name)).collect::<Vec<_>>().join(" ")
        })
    }

    /// The raw score that the plugin `name` gives each node, with no filter run: by its whole-column method on the
    /// fast `path`, and by its per-node method on the plain one. There is a row for each block.
    ///
    /// # Panics
    /// If the plugin is no Score of the profile, or fails.
    pub fn raw_scores(&mut self, name: &str, pod: &Arc<Pod>, path: Path) -> Vec<[i32; LANES]> {
        let (engine, snapshot) = &mut self.engines[usize::from(path == Path::Plain)];
        let cycle = Cycle::new(Arc::clone(&engine.profiles()[0]), Arc::clone(pod));
        let rows =
            cycle.map_err(Failure::from).and_then(|mut cycle| engine.raw_scores(&mut cycle, snapshot, name));
        rows.unwrap_or_else(|failure| panic!("{failure}"))
    }

    fn on_both_paths<T: Debug + PartialEq>(
        &mut self,
        pod: &Arc<Pod>,
        ask: fn(&mut Engine, &mut Cycle, &mut Snapshot) -> Result<T, Failure>,
    ) -> Result<T, String> {
        let [fast, plain] = self.engines.each_mut().map(|(engine, snapshot)| {
            let cycle = Cycle::new(Arc::clone(&engine.profiles()[0]), Arc::clone(pod));
            cycle.map_err(Failure::from).and_then(|mut cycle| ask(engine, &mut cycle, snapshot))
        });
        // Of several faults, the paths may meet different ones first.
        let [left, right] = [&fast, &plain].map(|answer| {
            answer.as_ref().map_err(|failure| match failure {
                Failure::Rejected(rejection) => Some((
                    rejection.message(),
                    rejection.resolvable(),
                    rejection.rejecting_plugins().plugins().collect::<Vec<_>>(),
                )),
                Failure::Error(_) => None,
            })
        });
        assert_eq!(left, right, "the fast path (left) and the plain path (right) disagree about {pod:#?}");
        fast.map_err(|failure| failure.to_string())
    }
}

/// The QueueSort plugin that every profile must have.
#[derive(Default)]
struct InOrderOfCreation;

impl Plugin for InOrderOfCreation {
    const NAME: &'static str = "InOrderOfCreation";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.queue_sort();
    }
}

impl QueueSort for InOrderOfCreation {
    fn sort_key(&self, _: &Pod) -> SortKey {
        SortKey::default()
    }
}
