//! A rejected pod hears, by its topics, of every change that lets it pass, and of few others.

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Engine, Failure, Options, RejectingPlugins};
use bayplan_framework::internal::{RejectingPluginsExt, SnapshotExt, published, subscribed};
use bayplan_framework::model::{Lifecycle, Name, Pod};
use bayplan_framework::plugin::Change;
use bayplan_framework::profile::{Disabled, ProfileSpec};
use bayplan_framework::snapshot::{PlacedId, Snapshot};
use bayplan_framework::testing::{Generator, node, pod};

use crate::{ZONE, term};

struct Cluster {
    engine: Engine,
    snapshot: Snapshot,
}

impl Cluster {
    fn new(plugin: &str) -> Self {
        let mut profile = ProfileSpec::new("alone").enable("PrioritySort", 1).enable(plugin, 1);
        profile.multi_point.disabled = Disabled::All;
        let (engine, snapshot) =
            Engine::new(&bayplan_plugins::registry(), &[profile], Options::default()).unwrap();
        Self { engine, snapshot }
    }

    /// `None` if some node passes.
    fn reject(&mut self, pod: &Arc<Pod>) -> Option<RejectingPlugins> {
        let mut cycle = Cycle::new(Arc::clone(&self.engine.profiles()[0]), Arc::clone(pod)).unwrap();
        match self.engine.choose(&mut cycle, &mut self.snapshot).err()? {
            Failure::Rejected(rejection) => {
                Some(subscribed(rejection.rejecting_plugins(), pod, &self.snapshot))
            }
            Failure::Error(error) => panic!("{error}"),
        }
    }

    fn concerns(&self, plugins: &RejectingPlugins, change: &Change) -> bool {
        let (topics, subscription) =
            (published(&self.engine, &self.snapshot, change).unwrap(), plugins.subscription());
        !subscription.events().contains(change.events())
            || topics.iter().any(|topic| subscription.topics().contains(topic))
    }

    fn disturb(
        &mut self,
        random: &mut Generator,
        placed: &mut Vec<(PlacedId, Arc<Pod>, Name)>,
        name: &str,
    ) -> Option<Change> {
        let some_pod = random.below(placed.len());
        match random.below(8) {
            0 => self.snapshot.update_object(random.object()),
            1 if !placed.is_empty() => {
                let (id, pod, node) = &mut placed[some_pod];
                let (old, changed) = (Some(Arc::clone(pod)), Arc::make_mut(pod));
                changed.labels = [("app", random.pick(&["web", "db"]))].into_iter().collect();
                changed.lifecycle = random.pick(&[Lifecycle::Active, Lifecycle::Terminating]);
                self.snapshot.replace_pod(*id, Arc::clone(pod));
                Some(Change::Pod { node: node.clone(), old, new: Some(Arc::clone(pod)) })
            }
            _ if random.below(16) < placed.len() => {
                let (id, pod, node) = placed.swap_remove(some_pod);
                self.snapshot.unplace(id);
                Some(Change::Pod { node, old: Some(pod), new: None })
            }
            _ => {
                let (shape, node) = (random.shape(NODES), Name::from(format!("n{}", random.below(NODES))));
                let pod = random.labelled(shape, name).build();
                placed.push((self.snapshot.place(Arc::clone(&pod), &node), Arc::clone(&pod), node.clone()));
                Some(Change::Pod { node, old: None, new: Some(pod) })
            }
        }
    }
}

const NODES: usize = 2;

#[test]
fn no_change_that_lets_a_pod_pass_is_kept_from_its_hint() {
    for plugin in ["InterPodAffinity", "PodTopologySpread", "NodePorts"] {
        let mut helped = 0;
        for seed in 0..12 {
            let (mut random, mut cluster) = (Generator::new(seed), Cluster::new(plugin));
            (0..NODES).for_each(|i| _ = cluster.snapshot.set_node(random.node(&format!("n{i}")).build()));
            let mut waiting = Vec::new();
            for i in 0..40 {
                let shape = random.shape(NODES);
                waiting.push((random.labelled(shape, &format!("w{i}")).build(), None::<RejectingPlugins>));
            }
            let mut placed = Vec::new();
            for step in 0..150 {
                let Some(change) = cluster.disturb(&mut random, &mut placed, &format!("p{step}")) else {
                    continue;
                };
                for (pod, parked) in &mut waiting {
                    let now = cluster.reject(pod);
                    let is_hinted = parked
                        .as_ref()
                        .is_some_and(|plugins| plugins.could_help(pod, &cluster.snapshot, &change));
                    let is_woken = is_hinted
                        && parked.as_ref().is_some_and(|plugins| cluster.concerns(plugins, &change));
                    assert!(
                        is_woken || !is_hinted || now.is_some(),
                        "{plugin}, seed {seed}: {pod:#?} missed {change:#?}"
                    );
                    helped += usize::from(is_woken && now.is_none());
                    // A pod that is not woken keeps the topics of its last attempt.
                    if is_woken || parked.is_none() || now.is_none() {
                        *parked = now;
                    }
                }
            }
        }
        assert!(helped > 5, "changes helped only {helped} pods past {plugin}");
    }
}

#[test]
fn a_stuck_replica_hears_only_of_its_own_service() {
    let mut cluster = Cluster::new("InterPodAffinity");
    cluster.snapshot.set_node(node("a", "cpu=4").label(ZONE, "1").build());
    let replica = |name, app| {
        pod(name, "cpu=1")
            .label("app", app)
            .spec(|spec| spec.pod_anti_affinity.required = vec![term(app, ZONE)])
    };
    cluster.snapshot.place(replica("first", "web").build(), &"a".into());
    let plugins = cluster.reject(&replica("second", "web").build()).unwrap();
    let ends = |old| cluster.concerns(&plugins, &Change::Pod { node: "a".into(), old: Some(old), new: None });
    assert!(ends(replica("first", "web").build()));
    assert!(!ends(replica("other", "db").build()));
    assert!(!ends(pod("namesake", "cpu=1").label("app", "web").namespace("blue").build()));
}
