//! The benchmarks at a fraction of their size. Each checks for itself that its pods are bound.

use std::fs;
use std::process::Command;

#[test]
fn every_part_that_needs_no_cluster_prints_its_table_and_draws_its_plot() {
    let out = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan-bench"));
        let output =
            command.args(arguments.split(' ')).args(["--runs=1", "--out"]).arg(out.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let tables = run("engine waiting --shrink=100") + &run("growth million kernels dump --shrink=1000");
    for row in [
        "| PreemptionAsync |",
        "| SchedulingCSIPVs |",
        "| No two alike | 500 |",
        "| In waves | 1,000 |",
        "| YAML |",
    ] {
        assert!(tables.contains(row), "{row} is missing from {tables}");
    }
    for (plot, label) in [("engine.svg", "SchedulingBasic"), ("growth.svg", "100 shapes")] {
        assert!(fs::read_to_string(out.path().join(plot)).unwrap().contains(label));
    }
}

/// The busy day is left out, since it takes minutes without optimisation.
#[test]
fn untidy_cases_start_and_evict_what_they_should() {
    let (out, mut rows) = (tempfile::tempdir().unwrap(), 0);
    for only in ["join", "limit", "replicas", "budgets", "preempts", "reclaim", "volumes", "CSI"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan-bench"));
        command.args(["untidy", "--shrink=100", "--runs=1", "--seed=2", "--only", only, "--out"]);
        let output = command.arg(out.path()).output().unwrap();
        assert!(output.status.success(), "{only}: {}", String::from_utf8_lossy(&output.stderr));
        let table = String::from_utf8(output.stdout).unwrap();
        rows += table.lines().filter(|row| row.split(" | ").nth(1) == Some("10")).count();
    }
    assert_eq!(rows, 10);
}
