//! The manifests among the examples do what their comments say.

use serde_json::Value;
use xtask::manual::repository;

use crate::workspace::Workspace;

/// The sorted nodes of the pods whose names start with each of `workloads`, with `-` for a pod that waits.
fn places<const N: usize>(example: &str, workloads: [&str; N]) -> [String; N] {
    let folder = repository().join("examples/manifests").join(example);
    let output = Workspace::new()
        .command("simulate . --config bayplan.toml -o json")
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    workloads.map(|workload| {
        let pods = report["pods"].as_array().unwrap().iter();
        let members = pods.filter(|pod| pod["name"].as_str().unwrap().starts_with(workload));
        let mut nodes: Vec<_> = members.map(|pod| pod["node"].as_str().unwrap_or("-")).collect();
        nodes.sort_unstable();
        nodes.join(" ")
    })
}

#[test]
fn training_and_serving_keep_to_their_pools() {
    let pools = places("pools", ["inference", "pretrain", "sweep"]).map(|pool| pool.replace(['1', '2'], ""));
    let training = "training- ";
    let expected = ["serving- ".repeat(3), training.repeat(3), "- ".repeat(4) + &training.repeat(4)];
    assert_eq!(pools, expected.map(|pool| pool.trim_end().to_owned()));
}

#[test]
fn a_spark_driver_waits_until_its_executors_would_fit() {
    let [daily, weekly] = places("spark", ["daily", "weekly"]);
    assert_eq!((daily.matches("worker").count(), weekly.as_str()), (2, "-"));
}

#[test]
fn each_training_job_gets_the_tightest_domain() {
    assert_eq!(places("topology", ["large", "small"]), ["b1-1 b1-2 b2-1 b2-2", "a1-1 a1-2"]);
}

#[test]
fn services_notebooks_and_training_share_two_gpu_models() {
    let workloads = ["database", "api", "migrate", "notebook", "pretrain", "sweep", "finetune", "preprocess"];
    let [database, api, migrate, rest @ ..] = places("gpu-models", workloads);
    let on = |nodes: &str| ["cpu-", "h100-", "a100-"].map(|kind| nodes.matches(kind).count());
    assert_eq!((database.as_str(), on(&api), migrate.as_str()), ("cpu-1 cpu-2", [4, 0, 0], "-"));
    // The A100s add up to 14 of 16: the notebooks keep the other two.
    assert_eq!(rest.map(|nodes| on(&nodes)), [[0, 0, 2], [0, 2, 0], [0, 0, 8], [0, 8, 4], [8, 0, 0]]);
}
