//! The alerts and the dashboard, against `promtool`, the served metrics and the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use serde_json::{Value, json};
use xtask::Tool;

use crate::helm::{CHART, Helm};
use crate::{file, items, read, run, run_on, text};

const ALERT_TESTS: &str = "bin/bayplan/tests/chart/alerts.yaml";

fn alerts() -> Vec<Value> {
    let rules: Value = serde_saphyr::from_str(&read(&format!("{CHART}/files/alerts.yaml"))).unwrap();
    items(&rules["groups"][0]["rules"]).to_vec()
}

/// The queries of the dashboard's panels and variables.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read(&format!("{CHART}/files/dashboard.json"))).unwrap();
    let panels = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let variables =
        items(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query");
    let label_values = Regex::new(r"^label_values\((.*), (\w+)\)$").unwrap();
    let variables =
        variables.map(|variable| label_values.replace(text(&variable["query"]), "count by ($2) ($1)"));
    panels.map(|target| text(&target["expr"]).to_owned()).chain(variables.map(String::from)).collect()
}

#[track_caller]
fn check_rules(promtool: &Path, groups: &Value) {
    let rules = tempfile::NamedTempFile::new().unwrap();
    fs::write(&rules, json!({"groups": groups}).to_string()).unwrap();
    run(Command::new(promtool).args(["check", "rules"]).arg(rules.path()))
        .unwrap_or_else(|said| panic!("{said}"));
}

#[test]
fn each_alert_fires_when_it_should_and_has_its_section_in_the_manual() {
    let Some(promtool) = Tool::Promtool.find_or_skip() else { return };
    run(Command::new(promtool).args(["test", "rules"]).arg(file(ALERT_TESTS)))
        .unwrap_or_else(|said| panic!("{said}"));

    let (alerts, tests, manual) = (alerts(), read(ALERT_TESTS), read("docs/operations.md"));
    let names: Vec<_> = alerts.iter().map(|alert| text(&alert["alert"])).collect();
    for name in &names {
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "no test sees {name} fire");
    }
    let sections = manual
        .lines()
        .filter_map(|line| line.strip_prefix("### "))
        .filter(|name| name.starts_with("Bayplan"));
    assert_eq!(sections.collect::<Vec<_>>(), names);
}

#[test]
fn a_releases_alerts_keep_to_its_own_job() {
    let (Some(helm), Some(promtool)) = (Helm::find_or_skip(), Tool::Promtool.find_or_skip()) else { return };
    let options = json!({"enabled": true, "disabled": ["BayplanBrakeEngaged"], "manualUrl": "https://example.invalid/m"});
    let manifest = helm.template("gpu", &json!({"replicas": 1, "monitoring": {"alerts": options}})).unwrap();
    let groups = &manifest.first("PrometheusRule")["spec"]["groups"];
    check_rules(&promtool, groups);

    let rules = items(&groups[0]["rules"]);
    // With one replica, there is no standby to miss.
    assert_eq!(rules.len(), alerts().len() - 2);
    assert_eq!(rules[0]["annotations"]["runbook_url"], "https://example.invalid/m#bayplandown");
    let job = format!("job={}", manifest.first("Service")["metadata"]["name"]);
    for (metric, matchers) in rules.iter().flat_map(|rule| selectors(text(&rule["expr"]))) {
        assert!(matchers.starts_with(&job), "{metric}{{{matchers}}}");
    }
}

#[test]
fn the_dashboards_queries_are_valid() {
    let Some(promtool) = Tool::Promtool.find_or_skip() else { return };
    let as_rule = |(index, query): (usize, &String)| {
        let query = query.replace("$__rate_interval", "5m").replace("$__range", "6h");
        json!({"record": format!("query:{index}"), "expr": query})
    };
    let rules: Vec<_> = dashboard_queries().iter().enumerate().map(as_rule).collect();
    check_rules(&promtool, &json!([{"name": "dashboard", "rules": rules}]));
}

/// Each metric that a query names, with what it has in braces. No function or keyword starts as these do.
fn selectors(query: &str) -> Vec<(String, String)> {
    let selector = Regex::new(r"\b((?:bayplan|scheduler|rest|leader|process)_\w+)(?:\{([^}]*)\})?").unwrap();
    let found = selector.captures_iter(query);
    let found: Vec<_> = found
        .map(|captures| {
            (captures[1].to_owned(), captures.get(2).map_or("", |matchers| matchers.as_str()).to_owned())
        })
        .collect();
    assert!(!found.is_empty(), "{query} names no metric");
    found
}

/// Checks what the replicas served, and that it has every metric and label that the alerts and the dashboard name.
pub(crate) fn check_served(promtool: &Path, scrapes: &[String]) {
    let pair = Regex::new(r#"(\w+)(=~?)"([^"]*)""#).unwrap();
    let mut served: BTreeMap<&str, BTreeMap<String, BTreeSet<String>>> = BTreeMap::new();
    for scrape in scrapes {
        let copy = tempfile::NamedTempFile::new().unwrap();
        fs::write(&copy, scrape).unwrap();
        run_on(File::open(&copy).unwrap(), Command::new(promtool).args(["check", "metrics"]))
            .unwrap_or_else(|said| panic!("{said}"));
        for sample in scrape.lines().filter(|line| !line.starts_with('#')) {
            let labels = served.entry(sample.split(['{', ' ']).next().unwrap()).or_default();
            for found in pair.captures_iter(sample) {
                labels.entry(found[1].to_owned()).or_default().insert(found[3].to_owned());
            }
        }
    }

    let grouping = Regex::new(r"\b(?:by|on) \(([^)]*)\)").unwrap();
    let is_added_by_prometheus = |label: &str| ["job", "instance"].contains(&label);
    for query in alerts().iter().map(|alert| text(&alert["expr"]).to_owned()).chain(dashboard_queries()) {
        let mut known = BTreeSet::new();
        for (metric, matchers) in selectors(&query) {
            let labels = served.get(metric.as_str()).unwrap_or_else(|| panic!("{metric} is not served"));
            known.extend(labels.keys().map(String::as_str));
            for matcher in
                pair.captures_iter(&matchers).filter(|matcher| !is_added_by_prometheus(&matcher[1]))
            {
                let values =
                    labels.get(&matcher[1]).unwrap_or_else(|| panic!("{metric} has no {}", &matcher[1]));
                // A status shows only once there was such an answer, and `$` begins a variable of Grafana's.
                if &matcher[1] != "code" && !matcher[3].starts_with('$') {
                    assert!(
                        matcher[3].split('|').all(|value| values.contains(value)),
                        "{metric} has no {}",
                        &matcher[0]
                    );
                }
            }
        }
        for labels in grouping.captures_iter(&query) {
            for label in labels[1].split(", ") {
                assert!(
                    is_added_by_prometheus(label) || known.contains(label),
                    "{label} is no label in {query}"
                );
            }
        }
    }
}
