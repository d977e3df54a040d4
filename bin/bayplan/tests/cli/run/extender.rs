//! The daemon with an HTTP extender, configured by a kube-scheduler file.

use std::sync::mpsc::{self, Receiver};

use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use serde_json::{Value, json};
use xtask::{Client, ready_node};

use super::fixture::Fixture;

/// Lets through the nodes whose annotation matches the pod's host name, which the scheduler keeps
/// neither of, and binds pods itself. The receiver gets the name of each pod that it binds.
fn serve(runtime: &tokio::runtime::Runtime, api: Client) -> (String, Receiver<Value>) {
    let (bound, binds) = mpsc::channel();
    let handle = move |Path(verb): Path<String>, body: String| async move {
        let request: Value = serde_json::from_str(&body).unwrap();
        if verb == "filter" {
            let nodes = request["Nodes"]["items"].as_array().unwrap().iter();
            let wanted = &request["Pod"]["spec"]["hostname"];
            let passed: Vec<_> =
                nodes.filter(|node| node["metadata"]["annotations"]["for"] == *wanted).collect();
            return json!({"nodes": {"items": passed}}).to_string();
        }
        let [namespace, name] = ["PodNamespace", "PodName"].map(|key| request[key].as_str().unwrap());
        let binding = json!({"metadata": {"name": name, "uid": request["PodUID"]}, "target": {"name": request["Node"]}});
        bound.send(name.into()).unwrap();
        api.post(&format!("/api/v1/namespaces/{namespace}/pods/{name}/binding"), &binding).unwrap();
        "{}".to_owned()
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, Router::new().route("/{verb}", post(handle))).into_future());
    (url, binds)
}

pub(super) fn filters_and_binds_but_not_for_a_shadow(fixture: &Fixture) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let (url, binds) = serve(&runtime, fixture.api.clone());
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));

    // Enough roomier nodes that the daemon lists them.
    for number in 0..12 {
        let mut node =
            ready_node(&format!("{}-{number}", fixture.name), &json!({"cpu": "64", "pods": "110"}));
        node["metadata"]["labels"]["kubernetes.io/hostname"] = fixture.name.into();
        fixture.api.create(&node).unwrap();
    }
    let annotation = json!({"metadata": {"annotations": {"for": "welcome"}}});
    fixture.api.patch(&format!("/api/v1/nodes/{}", fixture.name), &annotation).unwrap();
    let file = fixture.dir.join("extender.json");
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": fixture.name}],
        "extenders": [{"urlPrefix": url, "filterVerb": "filter", "bindVerb": "bind", "httpTimeout": "1m"}],
    });
    std::fs::write(&file, config.to_string()).unwrap();
    let flag = format!("--config={}", file.display());
    fixture.submit("a", "1", json!({"hostname": "welcome"}));
    fixture.submit("b", "1", json!({"hostname": "stranger"}));

    fixture.start(&[&flag, "--shadow"]).logs(&format!("{0}/a: would have started it on {0}", fixture.name));
    assert!(binds.try_recv().is_err());

    let _daemon = fixture.start(&[&flag]);
    fixture.binds("a");
    assert_eq!(fixture.pod("a")["metadata"]["annotations"]["bayplan.io/charged-queue"], "root.extender");
    assert_eq!(fixture.waits("b", "13 node(s) were filtered out by an extender"), "Unschedulable");
    assert_eq!(binds.try_iter().collect::<Vec<_>>(), ["a"]);
}
