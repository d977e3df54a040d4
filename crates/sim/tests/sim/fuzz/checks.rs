//! What must hold of each parser on any input. Each check returns whether the input was accepted.
//!
//! They take plain bytes, so that a coverage-guided fuzzer can call them too.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

use bayplan_config::{Config, Source};
use bayplan_kubernetes::wire;
use bayplan_objects::QueuePath;
use bayplan_resources::{Amount, Limit, Quantity, ResourceName};
use bayplan_scheduler::NodeLabel;
use bayplan_sim::{PodPhase, Report, Simulation};
use serde_json::{Map, Value, json};

use crate::live::Live;
use crate::{registry, simulation};

/// A quantity, an amount, a limit, a queue's path or a node selector prints as text that reads as the same.
pub(crate) fn value(bytes: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(bytes);
    let (quantity, path) = (round_trip::<Quantity>(text), round_trip::<QueuePath>(text));
    if let Some(quantity) = quantity {
        check_units(text, quantity);
    }
    if let Some(path) = &path {
        let rebuilt =
            path.as_str().split('.').skip(1).try_fold(QueuePath::root(), |path, name| path.child(name));
        assert_eq!(rebuilt.as_ref(), Ok(path));
    }
    let (amount, limit) = (round_trip::<Amount>(text), round_trip::<Limit>(text));
    if let Some((amount, limit)) = amount.as_ref().zip(limit.as_ref()) {
        assert!(limit.admits(amount) && limit.bounds() == *amount);
    }
    round_trip::<NodeLabel>(text).is_some() || quantity.is_some() || path.is_some() || limit.is_some()
}

fn round_trip<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    Some(value)
}

fn check_units(text: &str, quantity: Quantity) {
    for name in [ResourceName::CPU, ResourceName::MEMORY, ResourceName::PODS] {
        let Ok(units) = quantity.units(&name) else { return assert!(text.starts_with('-')) };
        assert_eq!(name.display(units).to_string().parse::<Quantity>().unwrap().units(&name), Ok(units));
        // The standard library reads those that have no suffix.
        if let Ok(float) = text.parse::<f64>() {
            let (read, float) = (name.to_base_units(units), float.min(1e24));
            assert!(float * (1.0 - 1e-12) <= read && read <= float * (1.0 + 1e-12) + 1.0, "{read}");
        }
    }
}

/// A file of any format is refused with its lines, or else converts without loss and can schedule.
pub(crate) fn configuration(bytes: &[u8]) -> bool {
    let registry = registry();
    let load = |bytes: &[u8]| Config::from_sources(&[Source::new("f", bytes)], &registry);
    let loaded = load(bytes);
    let diagnostics =
        loaded.as_ref().map_or_else(bayplan_config::ConfigError::diagnostics, |loaded| &loaded.warnings);
    let lines = 1 + bytes.split(|byte| b"\r\n".contains(byte)).count();
    for diagnostic in diagnostics {
        assert!(diagnostic.place.line.is_none_or(|line| (1..=lines).contains(&line)), "{diagnostic}");
        assert_one_line(diagnostic);
    }
    let Ok(config) = loaded.map(|loaded| loaded.config) else { return false };

    let native = config.to_toml();
    assert_eq!(load(native.as_bytes()).unwrap_or_else(|errors| panic!("{native}\n{errors}")).config, config);
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\0'])) {
        assert_eq!(
            load(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()).unwrap().config,
            config
        );
    }
    let mut simulation = Simulation::new(&registry, config.settings()).unwrap();
    simulation.read("pods", include_bytes!("samples/small.yaml")).unwrap();
    check_report(&simulation.run().unwrap());
    true
}

/// Manifests are refused in one line, or else run and replay to a sound report.
pub(crate) fn manifests(bytes: &[u8]) -> bool {
    let accepted = [Simulation::run, Simulation::replay].map(|run| {
        let mut simulation = simulation();
        let report = simulation.read("f", bytes).and_then(|()| run(simulation));
        report.inspect(check_report).inspect_err(assert_one_line).is_ok()
    });
    accepted.contains(&true)
}

fn check_report(report: &Report) {
    for pod in report.pods.iter().filter(|pod| pod.phase == PodPhase::Pending) {
        assert!(pod.node.is_none() && pod.message.as_ref().is_some_and(|why| !why.is_empty()), "{pod:?}");
    }
    if report.pods.iter().all(|pod| !pod.already_bound) {
        assert!(
            report.resources.iter().all(|resource| resource.requested <= resource.allocatable),
            "{report}"
        );
    }
    report.to_string().split('\n').for_each(|line| assert_one_line(&line));
    report.warnings.iter().for_each(assert_one_line);
    serde_json::to_string(report).unwrap();
}

fn assert_one_line(message: &impl Display) {
    assert!(!message.to_string().contains(char::is_control), "{:?}", message.to_string());
}

/// Lines of `key=value` go on a namespace and its pods, as labels and as annotations. Whatever they say, a bound
/// pod takes its room, a waiting one runs or says why not, and another tenant is served.
pub(crate) fn annotations(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let marks: Map<_, _> = pairs.map(|(key, value)| (key.to_owned(), value.into())).collect();
    let meta = |name| json!({"name": name, "namespace": "n", "labels": marks, "annotations": marks});
    let pod = |meta: Value, node: &str, resource: &str| json!({"metadata": meta, "spec": {"nodeName": node, "containers": [{"resources": {"requests": {resource: 1}}}]}});
    let mut live = Live::new("");
    for (name, allocatable) in
        [("a", json!({"cpu": 4, "pods": 9})), ("b", json!({"example.com/own": 1, "pods": 1}))]
    {
        let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
        live.put::<wire::Node>(
            &json!({"metadata": {"name": name, "labels": {"rack": name}}, "status": status}),
        );
    }
    live.put::<wire::Namespace>(&json!({"metadata": meta("n")}));
    live.put_pod(pod(json!({"name": "bystander", "namespace": "bystanders"}), "", "example.com/own"));
    live.wait(Duration::ZERO);
    live.put_pod(pod(meta("bound"), "a", "cpu"));
    live.put_pod(pod(meta("new"), "", "cpu"));
    live.wait(Duration::from_secs(1));

    assert_eq!(live.scheduler.audit(), [""; 0]);
    assert_eq!(live.pods["bystander"].0.node(), Some("b"));
    assert!(live.scheduler.snapshot().pods().any(|pod| pod.uid == "bound"));
    let (new, report) = &live.pods["new"];
    let is_placed = new.node().is_some();
    assert!(
        is_placed || new.is_finished() || report.as_ref().is_some_and(|report| !report.message.is_empty())
    );

    for uid in ["bystander", "bound", "new"] {
        live.delete_pod(uid);
    }
    live.wait(Duration::from_hours(1));
    assert_eq!(live.scheduler.snapshot().pods().count(), 0);
    is_placed
}
