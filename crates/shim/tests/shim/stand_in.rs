//! The whole shim and a real loop, against a stand-in that does what a real API server cannot be made to.

use std::future::pending;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::{Method, Uri};
use bayplan_scheduler::{Action, Attempt, Host, Inbox, Scheduler, Settings, Stats};
use bayplan_shim::{Duties, Election, Mode, Outlet, Shim};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;

/// The last segment of a write's path, and its body.
type Write = (String, Value);

/// Lists `pods`, one node with two cores, and the native group `pair` in the oldest version that is read. It never
/// changes them, and never answers the bind of a pod called `stuck`.
async fn serve(pods: Vec<Value>) -> (String, UnboundedReceiver<Write>) {
    let (seen, writes) = unbounded_channel();
    let lease = watch::Sender::new(json!({"metadata": {"name": "lease"}}).to_string());
    // The handler is cloned, with all that it holds, several times for each request.
    let pods = Arc::<[Value]>::from(pods);
    let handle = move |method: Method, uri: Uri, body: String| async move {
        let last = uri.path().rsplit('/').next().unwrap();
        let page = |items: Value| json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string();
        if method != Method::GET {
            _ = seen.send((last.to_owned(), serde_json::from_str(&body).unwrap()));
            if last == "lease" {
                lease.send_replace(body.clone());
            }
            return if uri.path().ends_with("/stuck/binding") { pending().await } else { body };
        }
        match last {
            _ if uri.query().is_some_and(|query| query.contains("watch=true")) => pending().await,
            "pods" => page(pods.to_vec().into()),
            "nodes" => page(
                json!([{"metadata": {"name": "a"}, "status": {"allocatable": {"cpu": 2, "pods": 1000}}}]),
            ),
            "v1alpha2" => {
                let resource =
                    |name| json!({"name": name, "kind": "PodGroup", "namespaced": true, "verbs": ["list"]});
                let resources = ["podgroups", "podgroups/status"].map(resource);
                json!({"groupVersion": "scheduling.k8s.io/v1alpha2", "resources": resources}).to_string()
            }
            "podgroups" => page(json!([{
                "metadata": {"namespace": "n", "name": "pair", "uid": "pair", "resourceVersion": "1"},
                "spec": {"schedulingPolicy": {"gang": {"minCount": 2}}},
            }])),
            "lease" => lease.borrow().clone(),
            _ => page(json!([])),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
    (url, writes)
}

/// A loop that takes its time over the news of a bind.
struct Sluggish(Outlet);

impl Host for Sluggish {
    fn now(&mut self) -> SystemTime {
        SystemTime::now()
    }

    fn act(&mut self, actions: Vec<Action>) {
        if actions.iter().any(|action| matches!(action, Action::Scheduled { .. })) {
            thread::sleep(Duration::from_millis(300));
        }
        self.0.send(actions);
    }

    fn attempted(&mut self, _: &Attempt, _: Duration) {}

    fn turned(&mut self, _: &Stats) {}
}

/// Leads until `count` writes to `subresource` have arrived, then stops. Returns all the writes.
async fn lead(pods: Vec<Value>, count: usize, subresource: &str) -> Vec<Write> {
    let (url, mut arrivals) = serve(pods).await;
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mode = Mode::Elected(Election::new("lease"));
    let (shim, outlet) = Shim::new(Some(kubeconfig.path()), mode).await.unwrap();

    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, shim.api());
    let mut scheduler = Scheduler::new(&registry, Settings::default()).unwrap();
    let duties = Duties::new(&Settings::default(), scheduler.needs());
    let (inbox, feed) = Inbox::bounded(16);
    thread::spawn(move || scheduler.run(&feed, &mut Sluggish(outlet)));

    let mut writes = Vec::new();
    let stop = async {
        while bodies(&writes, subresource).len() < count {
            writes.push(arrivals.recv().await.unwrap());
        }
    };
    let run = shim.run(duties, inbox, || (), stop);
    tokio::time::timeout(Duration::from_mins(1), run).await.unwrap().unwrap();
    writes.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
    writes
}

fn bodies<'a>(writes: &'a [Write], subresource: &str) -> Vec<&'a Value> {
    writes.iter().filter(|(last, _)| last == subresource).map(|(_, body)| body).collect()
}

fn pod(name: &str, cpu: u32, mut spec: Value) -> Value {
    spec["schedulerName"] = "bayplan".into();
    spec["containers"] = json!([{"resources": {"requests": {"cpu": cpu}}}]);
    json!({"metadata": {"namespace": "n", "name": name, "uid": name, "resourceVersion": "1"}, "spec": spec})
}

fn releases_the_lease(writes: &[Write]) -> bool {
    bodies(writes, "lease").iter().any(|lease| lease["spec"]["holderIdentity"].is_null())
}

#[tokio::test]
async fn a_pod_that_does_not_decode_keeps_its_room_or_says_why_it_waits() {
    let pods = vec![
        pod("bound", 2, json!({"nodeName": "a", "priority": [], "tolerations": [7, {"key": 7}]})),
        pod("odd", 0, json!({"nodeSelector": {"zone": 7}})),
        pod("plain", 1, json!({})),
    ];
    let writes = lead(pods, 2, "status").await;
    let message = |uid| {
        let status = bodies(&writes, "status").into_iter().find(|body| body["metadata"]["uid"] == uid);
        status.unwrap()["status"]["conditions"][0]["message"].as_str().unwrap()
    };
    assert!(message("odd").starts_with("spec.nodeSelector.zone: invalid type"), "{writes:?}");
    assert!(message("plain").starts_with("0/1 nodes are available: 1 Insufficient cpu."), "{writes:?}");
    assert!(bodies(&writes, "binding").is_empty());
}

#[tokio::test]
async fn the_last_bind_gets_its_event_before_the_lease_is_released() {
    let writes = lead(vec![pod("p", 1, json!({}))], 1, "binding").await;
    assert_eq!(
        bodies(&writes, "events").iter().map(|event| &event["reason"]).collect::<Vec<_>>(),
        ["Scheduled"]
    );
    assert!(releases_the_lease(&writes), "{writes:?}");
}

#[tokio::test]
async fn the_lease_is_left_to_expire_while_a_bind_may_still_land() {
    let writes = lead(vec![pod("stuck", 1, json!({}))], 1, "binding").await;
    assert!(!releases_the_lease(&writes), "{writes:?}");
}

#[tokio::test]
async fn a_native_group_is_found_in_the_version_that_is_served_and_told_of_its_start() {
    let member = |name| pod(name, 1, json!({"schedulingGroup": {"podGroupName": "pair"}}));
    let writes = lead(vec![member("a"), member("b")], 1, "status").await;
    let [status] = bodies(&writes, "status")[..] else { panic!("{writes:?}") };
    let condition = &status["status"]["conditions"][0];
    assert_eq!(status["metadata"]["uid"], "pair");
    assert_eq!([&condition["type"], &condition["status"]], ["PodGroupScheduled", "True"]);
    assert_eq!(bodies(&writes, "binding").len(), 2);
}

#[tokio::test]
async fn a_large_gangs_binds_do_not_all_go_out_at_once() {
    let member = |index: usize| {
        let mut pod = pod("stuck", 0, json!({}));
        pod["metadata"]["uid"] = index.to_string().into();
        pod["metadata"]["labels"] = json!({"bayplan.io/gang": "g"});
        pod["metadata"]["annotations"] = json!({"bayplan.io/min-members": "1000"});
        pod
    };
    let writes = lead((0..1000).map(member).collect(), 64, "binding").await;
    // On a slow machine the first lot may time out before the shim has stopped.
    assert!(bodies(&writes, "binding").len() <= 2 * 64);
}
