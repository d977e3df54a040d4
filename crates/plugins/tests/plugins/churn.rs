//! The fast path against the plain one, score for score, while the cluster changes under them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::engine::Ranked;
use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{Enforcement, Lifecycle, Name, Pod};
use bayplan_framework::profile::{Disabled, Enabled, Point, ProfileSpec};
use bayplan_framework::snapshot::{NodeId, PlacedId, Snapshot};
use bayplan_framework::testing::{Bench, Generator};
use serde_json::json;

use crate::{ZONE, definition};

struct Churn {
    random: Generator,
    bench: Bench,
    nodes: usize,
    placed: Vec<(PlacedId, Arc<Pod>)>,
    nominated: Vec<(Arc<Pod>, Name)>,
}

impl Churn {
    fn disturb(&mut self) {
        let (name, kind) = (self.random.node_name(self.nodes), self.random.below(16));
        let some_pod = self.random.below(self.placed.len());
        match kind {
            0 => _ = self.bench.node(self.random.node(&name)),
            1 => _ = self.bench.change(|cluster| _ = cluster.remove_node(&name)),
            2 => {
                let update = self.random.object();
                self.bench.change(|cluster| _ = cluster.update_object(update.clone()));
            }
            3..=6 if !self.placed.is_empty() => {
                let (id, _) = self.placed.swap_remove(some_pod);
                self.bench.change(|cluster| cluster.unplace(id));
            }
            7 if !self.placed.is_empty() => {
                let (id, pod) = &mut self.placed[some_pod];
                let changed = Arc::make_mut(pod);
                changed.labels = [("app", self.random.pick(&["web", "db"]))].into_iter().collect();
                changed.lifecycle = self.random.pick(&[Lifecycle::Active, Lifecycle::Terminating]);
                self.bench.change(|cluster| _ = cluster.replace_pod(*id, Arc::clone(pod)));
            }
            8 => {
                if let Some((pod, node)) = self.nominated.pop() {
                    self.bench.change(|cluster| cluster.withdraw_nomination(&pod.uid, &node));
                }
            }
            _ => {}
        }
    }

    /// Returns how many pods found a node.
    fn run(profile: &ProfileSpec, seed: u64, nodes: usize, steps: usize, check: Option<Check>) -> usize {
        let bench = Bench::for_profile(&bayplan_plugins::registry(), profile);
        let random = Generator::new(seed);
        let mut churn = Self { random, bench, nodes, placed: Vec::new(), nominated: Vec::new() };
        // Some nodes join only later, and the columns have to grow.
        for i in 0..nodes * 3 / 4 {
            churn.bench.node(churn.random.node(&format!("n{i}")));
        }
        let mut shapes: Vec<_> = (0..8).map(|_| churn.random.shape(nodes)).collect();
        let mut found = 0;
        for step in 0..steps {
            churn.disturb();
            if churn.random.one_in(8) {
                shapes[step % 8] = churn.random.shape(nodes);
            }
            let shape = churn.random.pick(&shapes);
            let pod = churn.random.labelled(shape, &format!("seed-{seed}-step-{step}")).build();
            // Not always: a ranking must also catch up after attempts that scored nothing.
            if let Some(check) = check {
                let ranked = churn.bench.rank(&pod).unwrap_or_default();
                check(&pod, &ranked, churn.bench.snapshot());
            } else if churn.random.one_in(2) {
                _ = churn.bench.rank(&pod);
            }
            let Ok(node) = churn.bench.choose(&pod) else { continue };
            found += 1;
            if check.is_none() && churn.random.one_in(10) {
                churn.bench.change(|cluster| cluster.nominate(Arc::clone(&pod), &node));
                churn.nominated.push((pod, node));
            } else {
                let mut id = None;
                churn.bench.change(|cluster| id = Some(cluster.place(Arc::clone(&pod), &node)));
                churn.placed.push((id.unwrap(), pod));
            }
        }
        found
    }
}

type Check = fn(&Pod, &[Ranked], &Snapshot);

fn agrees(profile: &ProfileSpec, seeds: std::ops::Range<u64>, check: Option<Check>) {
    let sizes = if check.is_some() { [6, 20, 45] } else { [6, 40, 200] };
    let runs = seeds.end - seeds.start;
    let found: usize = seeds
        .zip(sizes.iter().cycle())
        .map(|(seed, nodes)| Churn::run(profile, seed, *nodes, 200, check))
        .sum();
    let steps = usize::try_from(runs).unwrap() * 200;
    assert!(found > steps / 5 && found < steps, "{found} of {steps} placed: one outcome is hardly tried");
}

#[test]
fn the_default_profile() {
    agrees(&ProfileSpec::new("default"), 0..18, None);
}

#[test]
fn packed_gpus() {
    agrees(&crate::packing_gpus(), 700..709, None);
}

#[test]
fn packing_by_weighted_resources() {
    let resources =
        json!([{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": "nvidia.com/gpu", "weight": 7}]);
    let balanced = json!({"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": "nvidia.com/gpu"}]});
    let profile = ProfileSpec::new("packing")
        .enable("NodeResourcesFit", 100_000)
        .with_arguments(
            "NodeResourcesFit",
            json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}}),
        )
        .with_arguments("NodeResourcesBalancedAllocation", balanced)
        .with_arguments("InterPodAffinity", json!({"hardPodAffinityWeight": 100}));
    agrees(&profile, 100..109, None);
}

#[test]
fn a_curve_with_listed_defaults_and_reordered_filters() {
    let shape = json!([{"utilization": 10, "score": 0}, {"utilization": 47, "score": 9}, {"utilization": 90, "score": 2}]);
    let strategy = json!({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}});
    let defaults = json!([
        {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"},
        {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"},
    ]);
    let mut profile = ProfileSpec::new("curve")
        .with_arguments("NodeResourcesFit", json!({"scoringStrategy": strategy}))
        .with_arguments(
            "PodTopologySpread",
            json!({"defaultingType": "List", "defaultConstraints": defaults}),
        );
    profile.points.entry(Point::Filter).or_default().enabled =
        ["InterPodAffinity", "NodeResourcesFit"].map(|name| Enabled::new(name, 0)).into();
    agrees(&profile, 200..209, None);
}

#[test]
fn ranking_by_usage() {
    let resources =
        json!([{"name": "cpu", "weight": 0.3}, {"name": "memory"}, {"name": "nvidia.com/gpu", "weight": 7}]);
    for (seed, prefer, with_pod) in [(600, "LeastUsed", false), (603, "MostUsed", true)] {
        let arguments = json!({"prefer": prefer, "withPod": with_pod, "resources": resources});
        let profile =
            ProfileSpec::new("usage").enable("NodeUsage", 50).with_arguments("NodeUsage", arguments);
        agrees(&profile, seed..seed + 3, None);
    }
}

#[test]
fn a_sample_of_the_nodes() {
    let mut profile = ProfileSpec::new("sampling");
    profile.percentage_of_nodes_to_score = Some(30);
    // The smaller cluster keeps crossing the size at which sampling starts.
    assert!(
        [(300, 134), (301, 400)]
            .into_iter()
            .all(|(seed, nodes)| Churn::run(&profile, seed, nodes, 300, None) > 100)
    );
}

fn only(plugin: &str) -> ProfileSpec {
    let mut profile = ProfileSpec::new("alone").enable("PrioritySort", 1).enable(plugin, 1);
    profile.multi_point.disabled = Disabled::All;
    profile
}

/// The feasible nodes and their totals, in the order of their ids.
fn by_id(ranked: &[Ranked]) -> (Vec<NodeId>, Vec<u32>) {
    ranked.iter().map(|scored| (scored.node, scored.total())).collect::<BTreeMap<_, _>>().into_iter().unzip()
}

#[test]
fn running_counts_give_what_pod_affinity_is_defined_as() {
    let check: Check = |pod, ranked, cluster| {
        let feasible: Vec<_> =
            cluster.nodes().filter(|node| definition::affinity_admits(pod, *node, cluster)).collect();
        let (nodes, points) = by_id(ranked);
        assert_eq!(nodes, feasible.iter().map(|node| node.id()).collect::<Vec<_>>(), "{pod:#?}");
        assert!(
            nodes.is_empty() || points == definition::affinity_points(pod, &feasible, cluster),
            "{pod:#?}"
        );
    };
    agrees(&only("InterPodAffinity"), 400..406, Some(check));
}

#[test]
fn running_counts_give_what_spread_is_defined_as() {
    let check: Check = |pod, ranked, cluster| {
        let feasible: Vec<_> =
            cluster.nodes().filter(|node| definition::spread_admits(pod, *node, cluster)).collect();
        let (nodes, points) = by_id(ranked);
        assert_eq!(nodes, feasible.iter().map(|node| node.id()).collect::<Vec<_>>(), "{pod:#?}");
        if pod.shape.spread.iter().any(|constraint| constraint.enforcement == Enforcement::ScheduleAnyway) {
            assert_eq!(points, definition::spread_points(pod, &feasible, cluster), "{pod:#?}");
        }
    };
    agrees(&only("PodTopologySpread"), 500..506, Some(check));
}
