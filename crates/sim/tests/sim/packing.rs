//! GPU packing: the default, and `preset = "gpu"`.

use bayplan_config::{Config, Source};
use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::profile::Point;
use bayplan_sim::Report;

use crate::devices::{given, host, run_under, wanting};
use crate::{configured, finish, places, registry};

const PRESET: &str = "preset = 'gpu'\n[reservations]\nenabled = false\n";

fn gpu_node(name: &str, cpu: u32, gpus: u32, model: &str) -> String {
    format!(
        "{{kind: Node, metadata: {{name: {name}, labels: {{model: {model}}}}}, status: {{capacity: {{cpu: {cpu}, nvidia.com/gpu: {gpus}}}}}}}"
    )
}

fn gpu_pod(name: &str, cpu: u32, gpus: u32, spec: &str) -> String {
    format!(
        "{{kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{{resources: {{limits: {{cpu: {cpu}, nvidia.com/gpu: {gpus}}}}}}}], {spec}}}}}"
    )
}

fn under(config: &str, documents: &[String]) -> String {
    places(&finish(configured(config), documents.join("\n---\n")).unwrap())
}

fn shared_gpus(name: &str, count: usize) -> String {
    let device = |number| {
        format!("{{name: g{number}, allowMultipleAllocations: true, capacity: {{share: {{value: 100}}}}}}")
    };
    host(name, &format!("devices: [{}]", (0..count).map(device).collect::<Vec<_>>().join(", ")))
}

fn share(name: &str, share: u32) -> String {
    wanting(name, &format!("capacity: {{requests: {{share: {share}}}}}"))
}

#[test]
fn small_pods_leave_a_node_whole_for_a_large_one() {
    let small = ["a", "b", "c", "d"].map(|name| gpu_pod(name, 4, 1, ""));
    let documents = [
        &[gpu_node("n1", 32, 4, "x"), gpu_node("n2", 32, 4, "x")][..],
        &small,
        &[gpu_pod("large", 16, 4, "")],
    ]
    .concat();
    assert!(under("pack-gpus = false", &documents).ends_with("large@-"));
    assert_eq!(under("", &documents), "a@n1 b@n1 c@n1 d@n1 large@n2");
    assert_eq!(under(PRESET, &documents), "a@n1 b@n1 c@n1 d@n1 large@n2");
}

#[test]
fn by_default_jobs_are_packed_and_services_spread() {
    let claims = "{kind: DeviceClass, metadata: {name: gpu}}\n---\n{kind: ResourceClaimTemplate, metadata: {name: one}, \
                  spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}";
    let names = ["n1", "n2", "n3", "n4"];
    for (nodes, spec) in [
        (
            names.map(|name| gpu_node(name, 32, 8, "x")),
            "containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]",
        ),
        (
            names.map(|name| shared_gpus(name, 4)),
            "containers: [{}], resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]",
        ),
    ] {
        for (kind, count, nodes_used) in
            [("Job", "parallelism", 1), ("Deployment", "replicas", 4), ("StatefulSet", "replicas", 4)]
        {
            let workload = format!(
                "{{kind: {kind}, metadata: {{name: w}}, spec: {{{count}: 4, template: \
                 {{metadata: {{labels: {{app: w}}}}, spec: {{{spec}}}}}}}}}"
            );
            let documents = [&nodes[..], &[claims.to_owned(), workload]].concat().join("\n---\n");
            let pods = finish(configured(""), documents).unwrap().pods;
            let used: std::collections::BTreeSet<_> = pods.into_iter().map(|pod| pod.node.unwrap()).collect();
            assert_eq!(used.len(), nodes_used, "{kind} with {spec}");
        }
    }
}

#[test]
fn a_service_is_spread_unless_its_replicas_take_gpus() {
    let nodes_of = |config: &str, nodes: [String; 4], spec: &str| {
        let service = format!(
            "{{kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 4, template: \
             {{metadata: {{labels: {{app: web}}}}, spec: {{{spec}}}}}}}}}"
        );
        let claims = "{kind: DeviceClass, metadata: {name: gpu}}\n---\n{kind: ResourceClaimTemplate, metadata: {name: one}, \
                      spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}}";
        let documents = [&nodes[..], &[claims.to_owned(), service]].concat().join("\n---\n");
        let pods = finish(configured(config), documents).unwrap().pods;
        pods.into_iter().map(|pod| pod.node.unwrap()).collect::<std::collections::BTreeSet<_>>().len()
    };
    let names = ["n1", "n2", "n3", "n4"];
    let with_gpus = |gpus| names.map(|name| gpu_node(name, 32, gpus, "x"));
    let asking = |limits: &str| format!("containers: [{{resources: {{limits: {{{limits}}}}}}}]");
    assert_eq!(nodes_of(PRESET, with_gpus(0), &asking("cpu: 1")), 4);
    assert_eq!(nodes_of(PRESET, with_gpus(4), &asking("cpu: 1")), 4);
    assert_eq!(nodes_of(PRESET, with_gpus(4), &asking("cpu: 1, nvidia.com/gpu: 1")), 1);

    let claiming = "containers: [{}], resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]";
    assert_eq!(nodes_of(PRESET, names.map(|name| shared_gpus(name, 4)), claiming), 1);
    let other = format!("{PRESET}[profiles.bayplan.arguments.GpuPacking]\nresources = ['example.com/gpu']");
    let nodes = with_gpus(4).map(|node| node.replace("nvidia", "example"));
    assert_eq!(nodes_of(&other, nodes, &asking("example.com/gpu: 1")), 1);
}

#[test]
fn a_pod_without_a_gpu_starves_none() {
    let documents = [
        gpu_node("gpus", 16, 2, "x"),
        gpu_node("plain", 8, 0, "x"),
        gpu_pod("web", 8, 0, ""),
        gpu_pod("a", 8, 1, ""),
        gpu_pod("b", 8, 1, ""),
    ];
    assert_eq!(under("", &documents), "web@gpus a@gpus b@-");
    assert_eq!(under(PRESET, &documents), "web@plain a@gpus b@gpus");
}

#[test]
fn a_model_that_some_pods_need_is_left_to_them() {
    let picky = |name| gpu_pod(name, 1, 1, "nodeSelector: {model: rare}");
    let documents = [
        gpu_node("a-rare", 8, 2, "rare"),
        gpu_node("common", 8, 2, "common"),
        picky("a"),
        gpu_pod("any", 1, 1, ""),
        picky("b"),
    ];
    assert_eq!(under(PRESET, &documents), "a@a-rare any@common b@a-rare");
}

#[test]
fn a_share_goes_to_the_device_that_it_fills() {
    let documents = [shared_gpus("n1", 2), share("a", 50), share("b", 70), share("c", 30), share("d", 50)];
    assert_eq!(given(&run_under("", &documents)), "a:g0 b:g1 c:g0 d:-");
    assert_eq!(given(&run_under(PRESET, &documents)), "a:g0 b:g1 c:g1 d:g0");
}

#[test]
fn what_comes_later_changes_no_earlier_choice() {
    let replay = |count: u32| -> Report {
        let mut random = fastrand::Rng::with_seed(1);
        let nodes = (0..6).map(|number| shared_gpus(&format!("n{number}"), 2));
        let pods = (0..count).map(|number| {
            let size = if number < 20 { random.choice([20, 35, 45, 100]).unwrap() } else { 10 };
            share(&format!("p{number}"), size)
                .replace("labels:", &format!("creationTimestamp: '2026-01-01T00:00:{number:02}Z', labels:"))
        });
        let documents: Vec<_> =
            nodes.chain(pods).chain(["{kind: DeviceClass, metadata: {name: gpu}}".to_owned()]).collect();
        let mut simulation = configured(PRESET);
        simulation.read("in", documents.join("\n---\n").as_bytes()).unwrap();
        simulation.replay().unwrap()
    };
    let (short, long) = (replay(20), replay(60));
    assert!(places(&long).starts_with(&places(&short)) && given(&long).starts_with(&given(&short)));
}

#[test]
fn the_preset_takes_the_place_of_the_scores_that_spread() {
    let scores = |texts: &[&str]| {
        let sources: Vec<_> = texts.iter().map(|text| Source::new("config", *text)).collect();
        let config = Config::from_sources(&sources, &registry()).unwrap().config;
        assert_eq!(
            Config::from_sources(&[Source::new("printed", config.to_toml())], &registry()).unwrap().config,
            config
        );
        let (engine, _) = Engine::new(&registry(), &config.settings().profiles, Options::default()).unwrap();
        let scores =
            engine.profiles()[0].plugins_at(Point::Score).map(|(name, weight)| format!("{name}={weight}"));
        scores
            .filter(|score| {
                score.starts_with("NodeResources")
                    || score.starts_with("NodeUsage")
                    || score.starts_with("Gpu")
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(scores(&[PRESET]), "GpuPacking=2");
    assert_eq!(
        scores(&[
            PRESET,
            "[profiles.bayplan]\nenable = [{ name = 'GpuPacking', weight = 5 }, 'NodeResourcesFit']"
        ]),
        "NodeResourcesFit=1 GpuPacking=5"
    );
    assert_eq!(
        scores(&[PRESET, "[profiles.bayplan]\ndisable = ['GpuPacking']"]),
        "NodeResourcesFit=1 NodeResourcesBalancedAllocation=1"
    );
    assert_eq!(
        scores(&["preset = 'gpu'", "partitions: [{name: default, queues: [{name: root}]}]"]),
        "GpuPacking=2"
    );
}
