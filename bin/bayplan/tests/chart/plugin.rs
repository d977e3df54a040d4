//! `kubectl bayplan`, with the rights that the chart gives its users.
//!
//! An API server proxies to no loopback address, so a server in front of it takes that part over.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{Cluster, trusting_agent};
use crate::helm::NAMESPACE;
use crate::replica::{Replica, template};
use crate::running::may;
use crate::{eventually, run};

/// A user's terminal, whose kubeconfig leads to the server in front.
struct Terminal<'a> {
    cluster: &'a Cluster,
    front: String,
    dir: TempDir,
}

pub(crate) fn reaches_the_leader(cluster: &Cluster, leader: &Replica, standby: &Replica) {
    let dir = tempfile::tempdir().unwrap();
    symlink(env!("CARGO_BIN_EXE_bayplan"), dir.path().join("kubectl-bayplan")).unwrap();
    let terminal = Terminal { cluster, front: start_front(cluster, leader, standby), dir };
    terminal.asks_through_the_service();
    terminal.asks_a_pod_and_sends_no_token_in_the_clear();
    terminal.asks_by_address(leader);
    its_users_reach_nothing_else(cluster);
}

impl Terminal<'_> {
    fn kubectl(&self, account: &str, arguments: &[&str]) -> Result<String, String> {
        let (path, kubeconfig) = (self.dir.path().join("config"), self.cluster.kubeconfig(account));
        let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
        config["clusters"][0]["cluster"] = json!({"server": self.front});
        fs::write(&path, config.to_string()).unwrap();
        let mut command = Command::new(self.cluster.plane.programs().kubectl.as_ref().unwrap());
        command.env_clear().env("PATH", self.dir.path()).env("KUBECONFIG", path);
        run(command.arg("bayplan").args(arguments))
    }

    /// The flag that gives a token which may read the routes.
    fn token_flag(&self) -> String {
        let path = self.dir.path().join("token");
        fs::write(&path, self.cluster.token("bayplan-reader")).unwrap();
        format!("--token-file={}", path.display())
    }

    fn asks_through_the_service(&self) {
        assert!(self.kubectl("reader", &["queues"]).unwrap().contains("research"));
        // Only the leader gives pods a queue, and the standby is picked first.
        let answer = self.kubectl("reader", &["explain", "training", "-n", "team", "--output=json"]).unwrap();
        assert!(answer.contains("root.research") && answer.contains("node first"), "{answer}");
        assert!(self.kubectl("reader", &["--help"]).unwrap().contains("Usage: kubectl bayplan"));
        let refusal = self.kubectl("member", &["jobs"]).unwrap_err();
        assert!(refusal.contains("give --token-file"), "{refusal}");
        assert!(self.kubectl("member", &["jobs", &self.token_flag()]).unwrap().contains("team/training"));
        let refusal = self.kubectl("stranger", &["queues"]).unwrap_err();
        assert!(refusal.contains("no Lease called \"bayplan\" that you may read"), "{refusal}");
    }

    /// As for an installation that is not the chart's.
    fn asks_a_pod_and_sends_no_token_in_the_clear(&self) {
        let (admin, pods) = (self.cluster.admin(), format!("/api/v1/namespaces/{NAMESPACE}/pods"));
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}");
        let metadata = json!({"name": "operator"});
        admin
            .post(&format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts"), &json!({"metadata": metadata}))
            .unwrap();
        let resources = ["leases", "pods", "pods/proxy", "serviceaccounts/token"];
        let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "create"]}]);
        admin.post(&format!("{rbac}/roles"), &json!({"metadata": metadata, "rules": rules})).unwrap();
        let binding = json!({
            "metadata": metadata, "roleRef": {"kind": "Role", "name": "operator"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": NAMESPACE}],
        });
        admin.post(&format!("{rbac}/rolebindings"), &binding).unwrap();

        let mut pod =
            json!({"metadata": {"name": "leader"}, "spec": template(self.cluster, "bayplan")["spec"]});
        pod["spec"].as_object_mut().unwrap().remove("priorityClassName");
        admin.post(&pods, &pod).unwrap();
        assert!(
            eventually("the operator's rights", || self.kubectl("operator", &["queues"]).ok())
                .contains("research")
        );

        admin.delete_now(&format!("{pods}/leader")).unwrap();
        pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["scheme"] = "HTTP".into();
        admin.post(&pods, &pod).unwrap();
        // The server in front would pass a token on, and the daemon would then answer.
        for arguments in [&["queues"][..], &["queues", &self.token_flag()]] {
            let refusal = self.kubectl("operator", arguments).unwrap_err();
            assert!(refusal.contains("none is sent over plain HTTP"), "{refusal}");
        }
    }

    fn asks_by_address(&self, leader: &Replica) {
        let (token, server) = (self.token_flag(), format!("--server=https://127.0.0.1:{}", leader.port));
        let answer = self.kubectl("stranger", &["queues", &server, &token, "--insecure-skip-tls-verify"]);
        assert!(answer.unwrap().contains("research"));
        let authority = format!("--certificate-authority={}/serving.crt", self.cluster.plane.dir().display());
        let refusal = self.kubectl("stranger", &["queues", &server, &token, &authority]).unwrap_err();
        assert!(refusal.contains("cannot trust the scheduler"), "{refusal}");
        let refusal = self.kubectl("stranger", &["queues", &server.replace("https", "http")]).unwrap_err();
        assert!(refusal.contains("use https://"), "{refusal}");
    }
}

fn its_users_reach_nothing_else(cluster: &Cluster) {
    for (verb, resource, subresource, name) in [
        ("get", "pods", "", "leader"),
        ("get", "pods", "proxy", "https:leader:9080"),
        ("create", "pods", "portforward", "leader"),
        ("get", "services", "", "another"),
        ("get", "services", "proxy", "https:another:routes"),
        ("get", "services", "proxy", "https:routes-bayplan:443"),
        ("create", "services", "proxy", "https:routes-bayplan:routes"),
        ("create", "serviceaccounts", "token", "bayplan"),
    ] {
        let object = json!({"verb": verb, "resource": resource, "subresource": subresource, "name": name, "namespace": NAMESPACE});
        for account in ["reader", "member", "bayplan-reader"] {
            assert!(!may(cluster, account, &json!({"resourceAttributes": object})), "{account}: {object}");
        }
    }
}

/// Returns its address. The API server still says who may use its proxy. Of three requests to the Service, the
/// first two go to the standby.
fn start_front(cluster: &Cluster, leader: &Replica, standby: &Replica) -> String {
    let (agent, server) = (cluster.agent(), cluster.admin().url().to_owned());
    let (ports, picks) = ([standby.port, standby.port, leader.port], Arc::new(AtomicUsize::new(0)));
    let proxied = regex_lite::Regex::new(
        "/(?:(services)/https:routes-bayplan:routes|pods/https?:leader:9080)/proxy(/.*)",
    )
    .unwrap();
    // In a pod, the host's name is the pod's.
    let holder = regex_lite::Regex::new(r#""holderIdentity":\s*"[^"]*_"#).unwrap();
    let forward = move |method: Method, uri: Uri, mut headers: HeaderMap, body: String| {
        headers.remove("accept-encoding");
        let send = |agent: &ureq::Agent, target: String, headers: &HeaderMap| {
            let mut request =
                ureq::http::Request::builder().method(&method).uri(target).body(body.clone()).unwrap();
            request.headers_mut().clone_from(headers);
            agent.run(request).unwrap()
        };
        let mut response = send(&agent, format!("{server}{uri}"), &headers);
        if let Some(found) = proxied.captures(&uri.to_string()).filter(|_| response.status() != 403) {
            let port = ports[if found.get(1).is_some() { picks.fetch_add(1, Relaxed) % 3 } else { 2 }];
            headers.remove("authorization").unwrap();
            response = send(&trusting_agent(), format!("https://127.0.0.1:{port}{}", &found[2]), &headers);
        }
        let body = response.body_mut().read_to_string().unwrap();
        std::future::ready((
            response.status(),
            holder.replace(&body, r#""holderIdentity":"leader_"#).into_owned(),
        ))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        runtime.block_on(axum::serve(listener, axum::Router::new().fallback(forward)).into_future())
    });
    url
}
