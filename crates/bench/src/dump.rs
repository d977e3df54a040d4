//! `simulate` on a large cluster's dump, as `kubectl get -o json` and `-o yaml` write it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bayplan_scheduler::Settings;
use bayplan_sim::Simulation;
use serde_json::{Value, json};

use crate::objects::{Object, node, one_of_100};
use crate::subprocess::Job;
use crate::table::{figure, heading, row};
use crate::{Options, harness};

const NODES: usize = 5000;
const PODS: usize = 50_000;
/// Stands in the template for a pod's number, and for its node's.
const NUMBER: usize = 77_777_700;
const NODE: usize = 88_888_888;

#[derive(Clone, Copy, Debug)]
enum Format {
    Json,
    Yaml,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    heading(
        "Simulating one cluster from dumps of two sizes",
        &["Format", "File, MiB", "Seconds", "Peak memory, MiB"],
    );
    for format in [Format::Json, Format::Yaml] {
        let name = format!("{format:?}").to_uppercase();
        for bytes_per_pod in [0, (1 << 30) / PODS].into_iter().filter(|_| options.wants(&name)) {
            let file = tempfile::NamedTempFile::new_in(&options.out)?;
            format.write(file.as_file(), options, bytes_per_pod)?;
            let cost = Job::Simulate(file.path().to_owned()).run()?;
            let size = file.as_file().metadata()?.len() as f64 / f64::from(1 << 20);
            row(&name, [size, cost.seconds, cost.peak_mib].map(figure));
        }
    }
    Ok(())
}

pub(crate) fn simulate(file: &Path) -> Result<Duration> {
    let (started, mut simulation) =
        (Instant::now(), Simulation::new(&harness::registry(), Settings::default())?);
    simulation.read_path(file)?;
    let report = simulation.run()?;
    ensure!(!report.pods.is_empty() && report.pods.iter().all(|pod| pod.node.is_some()), "pods were lost");
    Ok(started.elapsed())
}

/// A running pod with so many variables, which the API server and `kubectl apply` each keep a record of.
fn bulky_pod(variables: usize) -> Value {
    let mut pod =
        one_of_100(NUMBER).on(NODE).with("metadata.resourceVersion", "1").with("status.phase", "Running");
    let names = (0..variables).map(|i| format!("SERVICE_SETTING_{i}"));
    let variable =
        |name| json!({"name": name, "value": "https://service.example.com/a/path?and=query&more=1"});
    pod["spec"]["containers"][0]["env"] = names.clone().map(variable).collect();
    let owned: Value = names
        .map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({"f:name": {}, "f:value": {}})))
        .collect();
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": pod["spec"].to_string()});
    pod.with("metadata.annotations", applied).with("metadata.managedFields", json!([{"fieldsV1": owned}]))
}

impl Format {
    fn item(self, object: &Value) -> Result<String> {
        Ok(match self {
            Self::Json => format!("{object:#}"),
            Self::Yaml => serde_saphyr::to_string(&[object])?,
        })
    }

    fn write(self, file: &File, options: &Options, bytes_per_pod: usize) -> Result<()> {
        let mut templates = (0..).map(|variables| self.item(&bulky_pod(variables)));
        let template = templates.find(|item| item.as_ref().map_or(true, |text| text.len() >= bytes_per_pod));
        let (template, nodes) = (template.unwrap_or_else(|| Ok(String::new()))?, options.count(NODES));
        let [opener, separator, closer] = match self {
            Self::Json => [r#"{"apiVersion": "v1", "items": ["#, ",\n", r#"], "kind": "List"}"#],
            Self::Yaml => ["apiVersion: v1\nitems:\n", "", "kind: List\n"],
        };
        let mut out = BufWriter::new(file);
        for number in 0..nodes {
            write!(out, "{}{}", if number == 0 { opener } else { separator }, self.item(&node(number))?)?;
        }
        for number in 0..options.count(PODS) {
            let pod = template.replace(&NUMBER.to_string(), &number.to_string());
            write!(out, "{separator}{}", pod.replace(&NODE.to_string(), &(number % nodes).to_string()))?;
        }
        out.write_all(closer.as_bytes())?;
        Ok(out.flush()?)
    }
}
