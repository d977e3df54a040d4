//! Short ways to build pods and nodes, and to run plugins on them, for tests.
//!
//! The builders panic on text that they cannot read, as a test should.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_resources::{Amount, ResourceName};
use serde_json::Value;

use crate::engine::{Cycle, Engine, Failure, Options, Path, Ranked};
use crate::model::{
    Extractor, Labels, Name, Node, Object, ObjectKey, ObjectUpdate, Pod, PodSpec, Requirement, Taint,
};
use crate::plugin::{Extensions, Plugin, QueueSort, SortKey};
use crate::profile::{ProfileSpec, Registry};
use crate::snapshot::{NodeSet, Snapshot};

/// The label whose value is a node's own name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

fn amount(text: &str) -> Amount {
    text.parse()
        .unwrap_or_else(|error| panic!("{text:?} is not an amount such as `cpu=2, memory=1Gi`: {error}"))
}

fn with_label(labels: &Labels, key: &str, value: &str) -> Labels {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([(key, value)]).collect()
}

/// A node that offers `allocatable`, as in `cpu=4, memory=8Gi`, and 110 pods unless that says otherwise.
pub fn node(name: &str, allocatable: &str) -> NodeBuilder {
    let mut allocatable = amount(allocatable);
    if allocatable.get(&ResourceName::PODS) == 0 {
        allocatable.set(ResourceName::PODS, 110);
    }
    NodeBuilder(Node::new(name, allocatable)).label(HOSTNAME, name)
}

/// Builds a [`Node`].
#[derive(Clone, Debug)]
pub struct NodeBuilder(Node);

impl NodeBuilder {
    /// Sets a label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.edit(|node| node.labels = with_label(&node.labels, key, value))
    }

    /// Adds a taint.
    pub fn taint(self, taint: Taint) -> Self {
        self.edit(|node| node.taints.push(taint))
    }

    /// Gives `extractor` a value to find.
    pub fn extracted<T: Debug + Eq + Hash + Send + Sync + 'static>(
        self,
        extractor: &Extractor<T>,
        value: T,
    ) -> Self {
        self.edit(|node| extractor.set(&mut node.extracted, value))
    }

    /// Changes anything else.
    pub fn edit(mut self, edit: impl FnOnce(&mut Node)) -> Self {
        edit(&mut self.0);
        self
    }

    /// The node.
    pub fn build(self) -> Arc<Node> {
        Arc::new(self.0)
    }
}

/// A pod in the namespace `default` that requests `requests`, as in `cpu=500m`. Its name is its UID.
pub fn pod(name: &str, requests: &str) -> PodBuilder {
    let spec = PodSpec { requests: amount(requests).into(), ..PodSpec::default() };
    PodBuilder { pod: Pod::new(name, "default", name, PodSpec::default().into()), spec }
}

/// Builds a [`Pod`].
#[derive(Clone, Debug)]
pub struct PodBuilder {
    pod: Pod,
    spec: PodSpec,
}

impl PodBuilder {
    /// Sets a label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.edit(|pod| pod.labels = with_label(&pod.labels, key, value))
    }

    /// Sets the namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.edit(|pod| pod.namespace = namespace.into())
    }

    /// Sets the creation time, in seconds since the Unix epoch.
    pub fn created(self, seconds: u64) -> Self {
        self.edit(|pod| pod.created = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    /// Makes it a pod that is already bound to `node`.
    pub fn on(self, node: &str) -> Self {
        self.edit(|pod| pod.node = Some(node.into()))
    }

    /// Sets the priority.
    pub fn priority(self, priority: i32) -> Self {
        self.spec(|spec| spec.priority = priority)
    }

    /// Adds to its node selector.
    pub fn selects(self, key: &str, value: &str) -> Self {
        self.spec(|spec| spec.node_affinity.selector.extend([Requirement::equals(key, value)]))
    }

    /// Gives `extractor` a value to find.
    pub fn extracted<T: Debug + Eq + Hash + Send + Sync + 'static>(
        self,
        extractor: &Extractor<T>,
        value: T,
    ) -> Self {
        self.spec(|spec| extractor.set(&mut spec.extracted, value))
    }

    /// Changes anything else in its shape.
    pub fn spec(mut self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        edit(&mut self.spec);
        self
    }

    /// Changes anything else outside its shape.
    pub fn edit(mut self, edit: impl FnOnce(&mut Pod)) -> Self {
        edit(&mut self.pod);
        self
    }

    /// The pod.
    pub fn build(self) -> Arc<Pod> {
        Arc::new(Pod { shape: self.spec.into(), ..self.pod })
    }
}

/// Runs one profile, or one plugin alone, on a small cluster.
///
/// Every question goes down both [paths](Path), and the bench panics if they disagree. That catches a
/// whole-column method that differs from its per-node twin, and a dependency that claims too much.
#[derive(Debug)]
pub struct Bench {
    twins: [(Engine, Snapshot); 2],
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
        let create = |path| {
            Engine::new(registry, std::slice::from_ref(profile), Options { path, ..Options::default() })
        };
        Self {
            twins: [Path::Fast, Path::Plain]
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

    /// Adds or replaces an object.
    pub fn object<T: Object>(&mut self, key: ObjectKey, object: T) -> &mut Self {
        let update = ObjectUpdate::set(key, object);
        self.change(|snapshot| _ = snapshot.update_object(update.clone()))
    }

    /// Changes anything else. `change` is called once for each path's snapshot.
    pub fn change(&mut self, mut change: impl FnMut(&mut Snapshot)) -> &mut Self {
        self.twins.iter_mut().for_each(|(_, snapshot)| change(snapshot));
        self
    }

    /// The cluster.
    pub fn snapshot(&self) -> &Snapshot {
        &self.twins[0].1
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
            ranked.sort_by_key(|own| own.node);
            let named = ranked.iter().filter_map(|own| Some((self.snapshot().node(own.node)?, own.total())));
            named.map(|(node, total)| format!("{}={total}", node.name)).collect::<Vec<_>>().join(" ")
        })
    }

    fn on_both_paths<T: Debug + PartialEq>(
        &mut self,
        pod: &Arc<Pod>,
        ask: fn(&mut Engine, &mut Cycle, &mut Snapshot) -> Result<T, Failure>,
    ) -> Result<T, String> {
        let [fast, plain] = self.twins.each_mut().map(|(engine, snapshot)| {
            let cycle = Cycle::new(Arc::clone(&engine.profiles()[0]), Arc::clone(pod));
            let answer = cycle.map_err(Failure::from).and_then(|mut cycle| ask(engine, &mut cycle, snapshot));
            answer.map_err(|failure| match &failure {
                Failure::Rejected(own) => {
                    (failure.to_string(), own.resolvable().clone(), own.blame().plugins().collect())
                }
                Failure::Fault(fault) => (fault.to_string(), NodeSet::new(), Vec::new()),
            })
        });
        assert_eq!(fast, plain, "the fast path (left) and the plain path (right) disagree about {pod:#?}");
        fast.map_err(|(message, ..)| message)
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
