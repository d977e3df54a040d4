//! The argument `packed`.

use bayplan_framework::model::{Controller, ControllerKind, ControllerRef};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::testing::{Bench, Generator, PodBuilder, node, pod};

use crate::{ZONE, app, packing_gpus};

const GPU_NODE: &str = "cpu=96, memory=1Ti, nvidia.com/gpu=8";

fn cluster(profile: &ProfileSpec, nodes: usize, size: &str) -> Bench {
    let mut bench = Bench::for_profile(&bayplan_plugins::registry(), profile);
    for number in 0..nodes {
        bench.node(node(&format!("n{number}"), size).label(ZONE, &format!("z{}", number % 3)));
    }
    bench
}

/// Places the pod, and returns its node.
fn start(bench: &mut Bench, pod: PodBuilder) -> String {
    let node = bench.choose(&pod.clone().build()).unwrap();
    bench.place(pod, &node);
    node.to_string()
}

fn owned(pod: PodBuilder) -> PodBuilder {
    let reference = ControllerRef::new(ControllerKind::ReplicaSet, "web");
    pod.label("app", "web").edit(|pod| pod.controller = Some(reference))
}

#[test]
fn a_pod_goes_to_the_node_with_the_fewest_gpus_left_however_uneven_its_cpu_and_memory() {
    let mut bench = cluster(&packing_gpus(), 3, GPU_NODE);
    bench.place(pod("heavy", "cpu=60, memory=16Gi, nvidia.com/gpu=1"), "n1");
    bench.place(pod("wide", "cpu=20, memory=200Gi, nvidia.com/gpu=5"), "n2");
    assert_eq!(start(&mut bench, pod("a", "cpu=4, memory=16Gi, nvidia.com/gpu=2")), "n2");
    assert_eq!(start(&mut bench, pod("b", "cpu=30, memory=16Gi, nvidia.com/gpu=2")), "n1");
    assert_eq!(start(&mut bench, pod("c", "nvidia.com/gpu=1")), "n2");
}

#[test]
fn whole_devices_are_packed_if_their_class_is_of_gpus() {
    for (class, amount, second_node) in [
        ("gpu.nvidia.com", "1", "n0"),
        ("shared-gpu", "1", "n0"),
        ("shared-gpu", "500m", "n1"),
        ("nic.example.com", "1", "n1"),
    ] {
        let devices = format!("{class}.deviceclass.resource.k8s.io/devices");
        let mut bench = cluster(&packing_gpus(), 2, &format!("cpu=8, memory=8Gi, {devices}=4"));
        let nodes =
            ["a", "b"].map(|name| start(&mut bench, pod(name, &format!("cpu=1, {devices}={amount}"))));
        assert_eq!(nodes, ["n0", second_node], "{amount} of {class}");
    }
}

#[test]
fn a_pod_with_no_gpu_keeps_its_scores() {
    let mut benches =
        [ProfileSpec::new("plain"), packing_gpus()].map(|profile| cluster(&profile, 5, GPU_NODE));
    let mut random = Generator::new(1);
    for step in 0..30 {
        let size = format!("cpu={}, memory={}Gi", random.below(9), random.below(90));
        let (with_gpu, node) =
            (pod(&format!("g{step}"), &format!("{size}, nvidia.com/gpu=1")), random.node_name(5));
        let [plain, packing] =
            benches.each_mut().map(|bench| bench.place(with_gpu.clone(), &node).outcome(pod("p", &size)));
        assert_eq!(plain, packing);
    }
}

#[test]
fn replicas_are_spread_over_the_fullest_nodes() {
    for gpus in [1, 2, 4] {
        let mut bench = cluster(&packing_gpus(), 30, GPU_NODE);
        let mut controller = Controller::default();
        controller.selector = app("web");
        bench.object(ControllerRef::new(ControllerKind::ReplicaSet, "web").key("default".into()), controller);
        bench.place(pod("job", "cpu=8, nvidia.com/gpu=4"), "n17");
        let replica = |number| owned(pod(&format!("web-{number}"), &format!("cpu=8, nvidia.com/gpu={gpus}")));
        let mut nodes: Vec<_> = (0..30).map(|number| start(&mut bench, replica(number))).collect();
        assert_eq!(nodes[0], "n17");
        nodes.sort();
        nodes.dedup();
        assert_eq!(nodes.len(), 30, "replicas of {gpus} GPUs");
    }
}

/// The bench compares each answer with the plain path's. New shapes take the bounded search, and those that recur a
/// ranking, which pods with and without a controller share.
#[test]
fn the_fast_path_agrees_on_a_large_cluster() {
    for seed in 0..2 {
        let (mut bench, mut random) = (cluster(&packing_gpus(), 0, ""), Generator::new(seed));
        for number in 0..600 {
            let gpus = random.pick(&[0, 4, 8, 8, 8, 16, 1_u64 << 50]);
            let size = format!("cpu=96, memory=1Ti, nvidia.com/gpu={gpus}, amd.com/gpu={}", number % 3 * 2);
            bench.node(node(&format!("n{number}"), &size));
        }
        for step in 0..200 {
            let cpu = if random.one_in(2) { 1000 } else { 1000 + step };
            let (nvidia, amd) = (random.pick(&[0, 1, 3, 8]), random.pick(&[0, 0, 0, 1]));
            let made =
                pod(&format!("p{step}"), &format!("cpu={cpu}m, nvidia.com/gpu={nvidia}, amd.com/gpu={amd}"));
            let made = if random.one_in(2) { owned(made) } else { made };
            if random.one_in(4) {
                assert!(!bench.rank(&made.clone().build()).unwrap().is_empty());
            }
            start(&mut bench, made);
            if step > 0 && random.one_in(3) {
                bench.remove(&format!("p{}", step - 1));
            }
        }
    }
}
