//! Someone who may list the pods of one namespace, and has no right to any route.

use serde_json::{Value, json};
use xtask::Browser;

use super::fixture::{Daemon, Fixture, eventually};
use crate::workspace::Workspace;

pub(super) fn see_only_the_jobs_of_their_own_namespaces(fixture: &Fixture) {
    let config = fixture.configure(
        "[queues.team]\n[bookings.firmware]\nnodes = 1\nfrom = 2099-01-01T00:00:00Z\nuntil = 2099-01-02T00:00:00Z",
    );
    let daemon = fixture.start(&[&config, "--auth=token"]);
    fixture
        .api
        .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "theirs"}}))
        .unwrap();
    let containers = json!([{"name": "main", "image": "none", "resources": {"requests": {"cpu": "3"}}}]);
    let metadata =
        json!({"namespace": "theirs", "name": "confidential", "labels": {"bayplan.io/queue": "team"}});
    let spec = json!({"schedulerName": fixture.name, "containers": containers});
    fixture
        .api
        .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .unwrap();
    fixture.enqueue("z-mine", "3", "team");
    fixture.waits("z-mine", "Insufficient cpu");
    let (member, stranger) = (token_of(fixture, "member"), token_of(fixture, "stranger"));
    let_list_pods(fixture, "member");

    let jobs = eventually("the job", || {
        let (_, jobs) = get(&daemon, &member, "jobs");
        jobs["items"][0]["reason"].is_string().then_some(jobs)
    });
    assert_eq!((&jobs["total"], &jobs["items"][0]["name"]), (&json!(1), &json!("z-mine")));
    assert_eq!(get(&daemon, &member, "jobs?search=confidential").1["total"], 0);
    assert_eq!(get(&daemon, &member, "shares").1["partitions"][0]["queues"][0]["waitingPods"], 2);
    let booking = &get(&daemon, &member, "bookings").1["items"][0];
    assert_eq!((&booking["terms"]["name"], &booking["nodes"]), (&json!("firmware"), &json!([])));
    for route in ["jobs?namespace=theirs", "pods", "waiting", "nodes", "settings", "explain/ours/z-mine"] {
        assert_eq!(get(&daemon, &member, route).0, 403, "{route}");
    }
    for route in ["jobs", "shares", "overview", "jobs?namespace=ours"] {
        assert_eq!(get(&daemon, &stranger, route).0, 403, "{route}");
    }

    let workspace = Workspace::new();
    workspace.write("token", &member);
    workspace.prints(
        &format!("jobs --token-file token --server {}", daemon.url()),
        &["z-mine", " of 2", "Only the"],
    );

    let Some(browser) = Browser::start_or_skip() else { return };
    browser.open(&format!("{}/#/jobs", daemon.url()));
    browser.click("#token", "");
    browser.press(&member);
    browser.press(Browser::ENTER);
    browser.sees("#view", "ours/z-mine");
    browser.screenshot("own-namespace");
    let tabs = "[...document.querySelectorAll('#tabs a')].filter((tab) => tab.checkVisibility()).map((tab) => tab.text)";
    assert_eq!(browser.evaluate(tabs), json!(["Queues", "Jobs"]));
    assert_eq!(browser.evaluate("document.body.textContent.includes('confidential')"), false);
}

fn token_of(fixture: &Fixture, account: &str) -> String {
    let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", fixture.name);
    fixture.api.post(&accounts, &json!({"metadata": {"name": account}})).unwrap();
    let issued = fixture.api.post(&format!("{accounts}/{account}/token"), &json!({"spec": {}})).unwrap();
    issued["status"]["token"].as_str().unwrap().to_owned()
}

fn let_list_pods(fixture: &Fixture, account: &str) {
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}", fixture.name);
    let (metadata, rules) =
        (json!({"name": account}), json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    fixture.api.post(&format!("{rbac}/roles"), &json!({"metadata": metadata, "rules": rules})).unwrap();
    let binding = json!({
        "metadata": metadata, "roleRef": {"kind": "Role", "name": account},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": fixture.name}],
    });
    fixture.api.post(&format!("{rbac}/rolebindings"), &binding).unwrap();
    // The daemon would remember a refusal.
    let user = fixture.api.impersonating(&format!("system:serviceaccount:{}:{account}", fixture.name), &[]);
    eventually("the right", || user.list(&format!("/api/v1/namespaces/{}/pods", fixture.name)).ok());
}

fn get(daemon: &Daemon, token: &str, route: &str) -> (u16, Value) {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let request = agent.get(format!("{}/ws/v1/{route}", daemon.url()));
    let mut response = request.header("Authorization", format!("Bearer {token}")).call().unwrap();
    (
        response.status().as_u16(),
        serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap(),
    )
}
