//! Each vector kernel beside the scalar code that it stands for.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use bayplan_framework::engine::{self, Path};
use bayplan_framework::profile::ProfileSpec;
use bayplan_framework::testing::{Bench, node, pod};

use crate::Options;
use crate::table::{figure, heading, row};

const PLUGINS: [&str; 3] = ["NodeResourcesFit", "NodeResourcesBalancedAllocation", "NodeUsage"];

pub(crate) fn run(options: &Options) -> Result<()> {
    let title = format!("Scoring every node, with {}", instructions());
    heading(&title, &["Plugin", "Nodes", "Scalar, µs", "Vector, µs", "On all cores, µs"]);
    for nodes in [5000, 150_000].map(|nodes| options.count(nodes)) {
        let [mut alone, mut shared] =
            [NonZeroUsize::MIN, NonZeroUsize::MAX].map(|threads| cluster(nodes, threads));
        let pod = pod("new", "cpu=250m, memory=700Mi").build();
        for plugin in PLUGINS.into_iter().filter(|name| options.wants(name)) {
            let mut answers = Vec::new();
            let mut time = |bench: &mut Bench, path| {
                answers.push(bench.raw_scores(plugin, &pod, path).as_flattened()[..nodes].to_vec());
                crate::median((0..51).map(|_| {
                    let started = Instant::now();
                    std::hint::black_box(bench.raw_scores(plugin, &pod, path));
                    started.elapsed().as_secs_f64() * 1e6
                }))
            };
            let times =
                [time(&mut alone, Path::Plain), time(&mut alone, Path::Fast), time(&mut shared, Path::Fast)];
            ensure!(answers.iter().all(|answer| *answer == answers[0]), "the scores of {plugin} differ");
            row(plugin, [nodes as f64].into_iter().chain(times).map(figure));
        }
    }
    Ok(())
}

fn cluster(nodes: usize, threads: NonZeroUsize) -> Bench {
    let (mut options, mut random) = (engine::Options::default(), fastrand::Rng::with_seed(1));
    options.parallelism = threads;
    let profile = ProfileSpec::new("kernels").enable("NodeUsage", 1);
    let mut bench = Bench::with_options(&bayplan_plugins::registry(), &profile, &options);
    for name in (0..nodes).map(|number| format!("n{number}")) {
        bench.node(node(&name, &format!("cpu={}, memory={}Gi", random.u32(4..64), random.u32(8..256))));
        bench.place(
            pod(&name, &format!("cpu={}m, memory={}Mi", random.u32(1..4000), random.u32(1..8000))),
            &name,
        );
    }
    bench
}

/// The widest vector instructions that the kernels can use on this machine.
fn instructions() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl") {
        return "AVX-512";
    } else if is_x86_feature_detected!("avx2") {
        return "AVX2";
    }
    "portable code"
}
