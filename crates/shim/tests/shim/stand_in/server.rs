//! Just enough of an API server, which fails as a script says.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bayplan_kubernetes::wire::protobuf;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) time: Instant,
    pub(super) is_write: bool,
    pub(super) is_watch: bool,
    /// The last segment of its path.
    pub(super) target: String,
    pub(super) token: String,
    pub(super) accept: String,
    /// The `resourceVersion` that it names.
    pub(super) version: String,

    pub(super) body: Value,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Unanswered,
    /// A status code, and the seconds of `Retry-After`.
    Refused(u16, Option<u32>),
    /// A success whose body never comes.
    Silent,
    /// A success with this body.
    Says(&'static str),
    /// A status code, and a body that is said to be protobuf.
    Protobuf(u16, &'static [u8]),
}

type Script = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

struct State {
    /// All that has been created, with its resource. Its version is its place here.
    objects: Vec<(&'static str, Value)>,
    lease: Value,
    requests: Vec<Request>,
    script: Script,
}

/// It starts with one node of two cores, and serves native groups in the oldest version that is read. No write but
/// the lease's changes anything.
#[derive(Clone)]
pub(super) struct StandIn {
    pub(super) url: String,
    state: watch::Sender<State>,
}

impl StandIn {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let lease = json!({"metadata": {"name": "lease"}});
        let state = State { objects: Vec::new(), lease, requests: Vec::new(), script: Arc::new(|_| None) };
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: watch::Sender::new(state),
        };
        server.create(
            "nodes",
            json!({"metadata": {"name": "a"}, "status": {"allocatable": {"cpu": 2, "pods": 1000}}}),
        );
        let serving = server.clone();
        let handle = move |method, uri, headers, body| serving.answer(method, uri, headers, body);
        tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        server
    }

    pub(super) fn create(&self, resource: &'static str, mut object: Value) {
        self.state.send_modify(|state| {
            object["metadata"]["resourceVersion"] = (state.objects.len() + 1).to_string().into();
            state.objects.push((resource, object));
        });
    }

    /// Goes back to `version`, as after etcd is restored. A watch from a later one stays silent until that is passed.
    pub(super) fn restore(&self, version: usize) {
        self.state.send_modify(|state| state.objects.truncate(version));
    }

    pub(super) fn give_lease_to(&self, holder: Option<&str>) {
        self.state.send_modify(|state| state.lease["spec"] = json!({"holderIdentity": holder}));
    }

    pub(super) fn misbehave(&self, script: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        self.state.send_modify(|state| state.script = Arc::new(script));
    }

    pub(super) fn requests(&self, is_wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.state.borrow().requests.iter().filter(|request| is_wanted(request)).cloned().collect()
    }

    pub(super) fn writes(&self, target: &str) -> Vec<Request> {
        self.requests(|request| request.is_write && request.target == target)
    }

    async fn answer(self, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Response {
        let parameter =
            |name: &str| uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let header = |name| headers.get(name).map_or("", |header| header.to_str().unwrap());
        let request = Request {
            time: Instant::now(),
            is_write: method != Method::GET,
            is_watch: parameter("watch").is_some(),
            target: uri.path().rsplit('/').next().unwrap().to_owned(),
            token: header(AUTHORIZATION).trim_start_matches("Bearer ").to_owned(),
            accept: header(ACCEPT).to_owned(),
            version: parameter("resourceVersion").unwrap_or_default().to_owned(),
            body: serde_json::from_str(&body).unwrap_or_default(),
        };
        self.state.send_modify(|state| state.requests.push(request.clone()));
        let fault = (self.state.borrow().script)(&request);
        match fault {
            Some(Fault::Unanswered) => pending().await,
            Some(Fault::Refused(code, pause)) => {
                let pause = pause.map(|seconds| [(RETRY_AFTER, seconds)]);
                (StatusCode::from_u16(code).unwrap(), pause, "a fault").into_response()
            }
            Some(Fault::Silent) => {
                Body::from_stream(stream::pending::<Result<String, Infallible>>()).into_response()
            }
            Some(Fault::Says(text)) => text.into_response(),
            Some(Fault::Protobuf(code, body)) => {
                (StatusCode::from_u16(code).unwrap(), [(CONTENT_TYPE, protobuf::MEDIA_TYPE)], body)
                    .into_response()
            }
            None if request.is_watch => {
                let [version, seconds] = ["resourceVersion", "timeoutSeconds"]
                    .map(|name| parameter(name).unwrap().parse().unwrap());
                self.follow(request.target, version, Duration::from_secs(seconds as u64)).into_response()
            }
            None => self.serve(request).to_string().into_response(),
        }
    }

    fn serve(&self, Request { is_write, target, body, .. }: Request) -> Value {
        if is_write && target == "lease" {
            self.state.send_modify(|state| state.lease = body.clone());
        }
        let state = self.state.borrow();
        match &*target {
            _ if is_write => body,
            "lease" => state.lease.clone(),
            "v1alpha2" => {
                let resource =
                    |name| json!({"name": name, "kind": "PodGroup", "namespaced": true, "verbs": ["list"]});
                let resources = ["podgroups", "podgroups/status"].map(resource);
                json!({"groupVersion": "scheduling.k8s.io/v1alpha2", "resources": resources})
            }
            _ => {
                let items: Vec<_> =
                    state.objects.iter().filter(|entry| entry.0 == target).map(|entry| &entry.1).collect();
                json!({"metadata": {"resourceVersion": state.objects.len().to_string()}, "items": items})
            }
        }
    }

    fn follow(self, target: String, version: usize, time: Duration) -> Body {
        let objects = stream::unfold((self.state.subscribe(), version), |(mut state, version)| async move {
            let object =
                state.wait_for(|state| state.objects.len() > version).await.ok()?.objects[version].clone();
            Some((object, (state, version + 1)))
        });
        let lines = objects.filter_map(move |(resource, object)| {
            let line =
                (resource == target).then(|| format!("{{\"type\": \"ADDED\", \"object\": {object}}}\n"));
            async { line.map(Ok::<_, Infallible>) }
        });
        Body::from_stream(lines.take_until(tokio::time::sleep(time)))
    }
}
