//! The policy that sends the pods of labelled namespaces to Bayplan.

use serde_json::{Value, json};

use crate::cluster::{Cluster, TEAM, pod};
use crate::helm::NAMESPACE;
use crate::{eventually, replica, text};

const DEFAULT: &str = "default-scheduler";

#[test]
fn a_namespaces_label_sets_the_scheduler_name() {
    let Some(cluster) = Cluster::start_with_mutation_or_skip() else { return };
    let values = json!({"scheduler": {"names": ["bayplan", "gpu"]}, "admission": {"schedulerName": {"enabled": true}}});
    assert!(cluster.install("bayplan", &values).contains("bayplan.io/scheduler=bayplan"));
    for (namespace, name) in [(TEAM, "bayplan"), (NAMESPACE, "bayplan"), ("kube-system", "bayplan")] {
        let labels = json!({"metadata": {"labels": {"bayplan.io/scheduler": name}}});
        cluster.admin().patch(&format!("/api/v1/namespaces/{namespace}"), &labels).unwrap();
    }
    cluster.namespace("training", &json!({"bayplan.io/scheduler": "gpu"}));
    cluster.namespace("theirs", &json!({"bayplan.io/scheduler": "another-release"}));

    let scheduler_of = |namespace: &str, mut pod: Value| {
        pod["metadata"]["namespace"] = namespace.into();
        let admitted = cluster.admin().post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod);
        text(&admitted.unwrap()["spec"]["schedulerName"]).to_owned()
    };
    let plain = || pod("plain", &json!({}));
    let with = |field: &str, value: &str| {
        let mut pod = plain();
        pod["spec"][field] = value.into();
        pod
    };
    eventually("the policy", || (scheduler_of("training", plain()) == "gpu").then_some(()));
    assert_eq!(scheduler_of(TEAM, plain()), "bayplan");
    assert_eq!(scheduler_of(NAMESPACE, plain()), "bayplan");
    assert_eq!(scheduler_of(TEAM, with("schedulerName", "chosen")), "chosen");
    assert_eq!(scheduler_of(TEAM, with("nodeName", "node")), DEFAULT);
    for namespace in ["default", "theirs", "kube-system"] {
        assert_eq!(scheduler_of(namespace, plain()), DEFAULT, "{namespace}");
    }
    let mut bayplan_pod = replica::template(&cluster, "bayplan");
    bayplan_pod["metadata"]["name"] = "own".into();
    assert_eq!(scheduler_of(NAMESPACE, bayplan_pod), DEFAULT);
}
