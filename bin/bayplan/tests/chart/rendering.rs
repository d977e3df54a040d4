//! What the values come to, with no cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::helm::{Helm, Manifest};
use crate::{read, run, text};

const KUBE_SCHEDULER: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

fn everything() -> Value {
    json!({
        "http": {"readers": [{"kind": "Group", "name": "sre"}], "pluginUsers": [{"kind": "Group", "name": "staff"}]},
        "monitoring": {"serviceMonitor": {"enabled": true}, "alerts": {"enabled": true}, "dashboard": {"enabled": true}},
    })
}

fn pod_spec(manifest: &Manifest) -> &Value {
    &manifest.first("Deployment")["spec"]["template"]["spec"]
}

#[test]
fn the_chart_passes_lint_and_agrees_with_the_image() {
    let Some(helm) = Helm::find_or_skip() else { return };
    run(&mut helm.command(&["lint", "--strict", "--kube-version=1.30.0"], &everything())).unwrap();

    let manifest = helm.template("bayplan", &json!({})).unwrap();
    let (spec, dockerfile) = (pod_spec(&manifest), read("bin/bayplan/deploy/Dockerfile"));
    assert_eq!(
        spec["containers"][0]["image"],
        format!("example.invalid/bayplan:{}", env!("CARGO_PKG_VERSION"))
    );
    let ids = &spec["securityContext"];
    assert!(dockerfile.contains(&format!("\nUSER {}:{}\n", ids["runAsUser"], ids["runAsGroup"])));
    let toolchain = read("rust-toolchain.toml");
    assert!(dockerfile.contains(&format!("BUILDER=rust:{}-", toolchain.split('"').nth(1).unwrap())));
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let workload =
        json!({"group": "example.com", "resource": "jobs", "templates": ["spec.a[].b[].template"]});
    for (values, expected) in [
        (json!({"image": {"repository": ""}}), "no image is published"),
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"brakes": {"evictions": "never"}}), "evictions"),
        (json!({"config": {"brakes": ""}}), "brakes"),
        (json!({"scheduler": {"names": []}}), "names"),
        (json!({"scheduler": {"nodeSelector": ["pool"]}}), "nodeSelector"),
        (json!({"scheduler": {"lease": "x".repeat(245)}}), "scheduler.lease"),
        (json!({"scheduler": {"names": ["default-scheduler"]}}), "could not start while it is down"),
        (json!({"config": {"main": KUBE_SCHEDULER}}), "could not start while it is down"),
        (json!({"admission": {"identity": {"extraWorkloads": [workload]}}}), "templates"),
        (json!({"admission": {"schedulerName": {"enabled": true}}}), "does not serve"),
        (
            json!({"monitoring": {"alerts": {"enabled": true, "disabled": ["Typo"]}}}),
            "Typo, which is no alert",
        ),
    ] {
        let said = helm.template("bayplan", &values).map(drop).expect_err(&values.to_string());
        assert!(said.contains(expected), "{values}: {said}");
    }
}

#[test]
fn files_reach_the_daemon_as_they_are_with_the_brakes_beside_them() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let dir = tempfile::tempdir().unwrap();
    // A bare `off` in a values file is this boolean.
    let brakes =
        json!({"evictions": false, "evictionsPerMinute": 1_000_000, "holds": false, "pausedQueues": ["a.b"]});
    for file in [
        "",
        "\u{feff}  # {{ .Release.Name }} \"é\" \\\r\n[queues.a]\r\n\tweight = 2",
        "partitions:\n- name: default\n  queues:\n  - name: root\n",
        "actions: enqueue, allocate\ntiers: []\n",
        &format!("{KUBE_SCHEDULER}profiles:\n- schedulerName: bayplan\n"),
    ] {
        let manifest =
            helm.template("bayplan", &json!({"config": {"main": file}, "brakes": brakes})).unwrap();
        let data = &manifest.first("ConfigMap")["data"];
        assert_eq!(data["main"], file);
        for name in ["brakes", "main"] {
            fs::write(dir.path().join(name), text(&data[name])).unwrap();
        }
        let mut convert = Command::new(env!("CARGO_BIN_EXE_bayplan"));
        let native = run(convert.current_dir(&dir).args(["convert", "brakes", "main"])).unwrap();
        for setting in [r#"evictions = "off""#, "evictions-per-minute = 1000000", "holds = false", "a.b\"]"] {
            assert!(native.contains(setting), "{setting} is not in {native}");
        }
    }
}

#[test]
fn the_default_brakes_are_the_daemons_own() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let (manifest, dir) = (helm.template("bayplan", &json!({})).unwrap(), tempfile::tempdir().unwrap());
    let [charted, bare] = [text(&manifest.first("ConfigMap")["data"]["brakes"]), ""].map(|content| {
        fs::write(dir.path().join("file"), content).unwrap();
        run(Command::new(env!("CARGO_BIN_EXE_bayplan")).current_dir(&dir).args(["convert", "file"])).unwrap()
    });
    assert_eq!(charted, bare);
}

#[test]
fn releases_share_no_object() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let mut seen = BTreeSet::new();
    for release in ["bayplan", "gpu.eu", &"x".repeat(53)] {
        let mut values = everything();
        values["scheduler"] = json!({"names": [format!("{release}.scheduler")]});
        let manifest = helm.template(release, &values).unwrap();
        for service in manifest.all("Service").map(|service| text(&service["metadata"]["name"])) {
            assert!(service.len() <= 63 && !service.contains('.'), "{service}");
        }
        for object in &manifest.0 {
            assert!(seen.insert(format!("{} {}", object["kind"], object["metadata"]["name"])), "{object}");
        }
    }
}

#[test]
fn a_release_may_hold_the_lease_of_a_scheduler_only_if_it_answers_to_its_name() {
    let Some(helm) = Helm::find_or_skip() else { return };
    for (mut values, expected) in [
        (json!({"config": {"main": "# [profiles.volcano]"}}), &[][..]),
        (json!({"scheduler": {"names": ["volcano"]}}), &["volcano"]),
        (json!({"scheduler": {"names": ["volcano"]}, "shadow": true}), &[]),
        (json!({"config": {"a": KUBE_SCHEDULER}}), &["kube-scheduler"]),
        (
            json!({"config": {"a": "[profiles.volcano]\n[profiles.\"default-scheduler\".score]"}}),
            &["kube-scheduler", "volcano"],
        ),
    ] {
        values["pod"] = json!({"schedulerName": "another"});
        let manifest = helm.template("bayplan", &values).unwrap();
        let rules = manifest.all("ClusterRole").flat_map(|role| crate::items(&role["rules"]));
        let leases =
            rules.filter(|rule| rule["resources"][0] == "leases").map(|rule| text(&rule["resourceNames"][0]));
        assert_eq!(leases.collect::<Vec<_>>(), expected, "{values}");
    }
}

#[test]
fn a_shadow_cannot_disturb_the_cluster() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let mut values = everything();
    values["shadow"] = true.into();
    values["scheduler"] = json!({"names": ["default-scheduler"]});
    values["admission"] = json!({"schedulerName": {"enabled": true}, "identity": {"write": true}});
    let manifest = helm.template("trial", &values).unwrap();
    assert_eq!(manifest.first("Deployment")["spec"]["replicas"], 1);
    assert_eq!(pod_spec(&manifest).get("priorityClassName"), None);
    for kind in manifest.0.iter().map(|object| text(&object["kind"])) {
        assert!(
            !["Admission", "Budget", "FlowSchema", "PrometheusRule"].iter().any(|word| kind.contains(word)),
            "{kind}"
        );
    }
}

#[test]
fn prometheus_reaches_a_replica_that_is_not_ready() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let manifest = helm.template("bayplan", &everything()).unwrap();
    let service = manifest.all("Service").find(|service| service["metadata"]["name"] == "bayplan").unwrap();
    let monitor = &manifest.first("ServiceMonitor")["spec"];
    assert_eq!(service["spec"]["publishNotReadyAddresses"], true);
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(
        monitor["endpoints"][0]["authorization"]["credentials"]["name"],
        manifest.first("Secret")["metadata"]["name"]
    );
    let pod = &manifest.first("Deployment")["spec"]["template"];
    let budget = &manifest.first("PodDisruptionBudget")["spec"];
    for (selector, object) in [
        (&monitor["selector"]["matchLabels"], service),
        (&service["spec"]["selector"], pod),
        (&budget["selector"]["matchLabels"], pod),
    ] {
        for (key, value) in selector.as_object().unwrap() {
            assert_eq!(&object["metadata"]["labels"][key], value);
        }
    }
}

#[test]
fn probes_and_scrapes_speak_what_the_daemon_serves() {
    let Some(helm) = Helm::find_or_skip() else { return };
    let (unverified, verified) = (json!({"insecureSkipVerify": true}), json!({"serverName": "bayplan"}));
    for (http, given, scheme, expected) in [
        (json!({}), json!({}), "https", &unverified),
        (json!({"openMetrics": true}), json!({}), "https", &unverified),
        (json!({"tlsSecret": "tls"}), json!({}), "https", &Value::Null),
        (json!({"tlsSecret": "tls", "auth": "none"}), verified.clone(), "https", &verified),
        (json!({"auth": "none"}), json!({}), "http", &Value::Null),
    ] {
        let values =
            json!({"http": http, "monitoring": {"serviceMonitor": {"enabled": true, "tlsConfig": given}}});
        let manifest = helm.template("bayplan", &values).unwrap();
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            assert_eq!(
                pod_spec(&manifest)["containers"][0][probe]["httpGet"]["scheme"],
                scheme.to_uppercase()
            );
        }
        let endpoint = &manifest.first("ServiceMonitor")["spec"]["endpoints"][0];
        assert_eq!(
            (endpoint["scheme"].as_str().unwrap_or("http"), &endpoint["tlsConfig"]),
            (scheme, expected),
            "{http}"
        );
    }
}
