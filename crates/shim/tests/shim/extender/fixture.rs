//! A real scheduling loop, a real HTTP server for its extenders, and a stand-in for the API server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use bayplan_config::{Config, Source};
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Assignment;
use bayplan_framework::testing::{NodeBuilder, PodBuilder};
use bayplan_kubernetes::api::{Api, Call, OutsideBind};
use bayplan_scheduler::{Action, Channel, Event, Scheduler};
use bayplan_shim::extender::Extenders;
use futures::FutureExt;
use futures::future::ready;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;

/// What an extender does with a request.
pub(super) enum Reply {
    Json(Value),
    Raw(StatusCode, String),
    Never,
}

pub(super) struct Extender {
    pub(super) url: String,
    requests: UnboundedReceiver<Value>,
}

impl Extender {
    /// Serves `/x/verb`.
    pub(super) async fn start(answer: impl Fn(&Value) -> Reply + Clone + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/x/", listener.local_addr().unwrap());
        let (app, requests) = app(answer);
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, requests }
    }

    pub(super) async fn answering(reply: Value) -> Self {
        Self::start(move |_| Reply::Json(reply.clone())).await
    }

    pub(super) async fn request(&mut self) -> Value {
        tokio::time::timeout(xtask::WAIT_TIMEOUT, self.requests.recv()).await.unwrap().unwrap()
    }

    pub(super) fn is_undisturbed(&self) -> bool {
        self.requests.is_empty()
    }
}

pub(super) fn app(
    answer: impl Fn(&Value) -> Reply + Clone + Send + Sync + 'static,
) -> (Router, UnboundedReceiver<Value>) {
    let (seen, requests) = unbounded_channel();
    let handle = move |headers: HeaderMap, body: String| async move {
        assert_eq!(headers["content-type"], "application/json");
        let request: Value = serde_json::from_str(&body).unwrap();
        let reply = answer(&request);
        _ = seen.send(request);
        match reply {
            Reply::Json(value) => (StatusCode::OK, value.to_string()),
            Reply::Raw(status, text) => (status, text),
            Reply::Never => std::future::pending().await,
        }
    };
    (Router::new().route("/x/verb", post(handle)), requests)
}

#[derive(Debug, Default)]
pub(super) struct Cluster {
    node_names: Vec<Name>,
    pub(super) binds: AtomicUsize,
    pub(super) node_gets: AtomicUsize,
    pub(super) node_lists: AtomicUsize,
}

pub(super) fn whole_node(name: &str) -> Value {
    json!({"metadata": {"name": name, "annotations": {"rack": "7"}}})
}

impl Api for Cluster {
    fn store(&self) -> Option<&dyn bayplan_kubernetes::api::Store> {
        None
    }

    fn bind<'a>(&'a self, _: &'a Assignment) -> Call<'a, ()> {
        self.binds.fetch_add(1, Ordering::Relaxed);
        ready(Ok(())).boxed()
    }

    fn bind_by<'a>(&'a self, _: &'a Assignment, bind: OutsideBind<'a>) -> OutsideBind<'a> {
        bind
    }

    fn pod<'a>(&'a self, pod: &'a Pod) -> Call<'a, Value> {
        ready(Ok(json!({"metadata": {"name": pod.name, "uid": pod.uid}, "spec": {"hostname": "h"}}))).boxed()
    }

    fn node<'a>(&'a self, name: &'a Name) -> Call<'a, Value> {
        self.node_gets.fetch_add(1, Ordering::Relaxed);
        ready(Ok(whole_node(name))).boxed()
    }

    fn nodes(&self) -> Call<'_, Vec<Box<RawValue>>> {
        self.node_lists.fetch_add(1, Ordering::Relaxed);
        ready(Ok(self.node_names.iter().map(|name| to_raw_value(&whole_node(name)).unwrap()).collect()))
            .boxed()
    }
}

/// The loop's clock stands still, so nothing is tried twice.
pub(super) struct Fixture {
    pub(super) cluster: Arc<Cluster>,
    scheduler: Scheduler,
    tasks: JoinSet<Event>,
    outcomes: BTreeMap<Name, String>,
}

impl Fixture {
    /// One extender at `url`, with the rest of its settings in `toml`.
    pub(super) fn new(url: &str, toml: &str, nodes: impl IntoIterator<Item = NodeBuilder>) -> Self {
        let nodes: Vec<_> = nodes.into_iter().map(NodeBuilder::build).collect();
        let node_names = nodes.iter().map(|node| node.name.clone()).collect();
        let cluster = Arc::new(Cluster { node_names, ..Cluster::default() });
        let mut registry = bayplan_plugins::registry();
        bayplan_kubernetes::register(&mut registry, cluster.clone());

        let config = config(url, toml);
        let mut settings = config.settings();
        settings.adopts_all_pods = true;
        settings.engine.extenders = Extenders::new(&config.extenders, cluster.clone()).unwrap().to_vec();
        let scheduler = Scheduler::new(&registry, settings).unwrap();
        let mut fixture = Self { cluster, scheduler, tasks: JoinSet::new(), outcomes: BTreeMap::new() };
        fixture.send(nodes.into_iter().map(Event::from).chain(Channel::ALL.map(Event::Synced)));
        fixture
    }

    pub(super) fn send(&mut self, events: impl IntoIterator<Item = Event>) {
        let mut actions = Vec::new();
        self.scheduler.step(SystemTime::UNIX_EPOCH, events, &mut actions);
        for action in actions {
            let (pod, outcome) = match action {
                Action::Bind(binding) => {
                    self.tasks.spawn(binding.run());
                    continue;
                }
                Action::Consult(consultation) => {
                    self.tasks.spawn(consultation.run());
                    continue;
                }
                Action::Scheduled { pod, node, .. } => (pod, format!("on {node}")),
                Action::Evict(eviction) => (eviction.victim, "evicted".to_owned()),
                Action::Report(report) => {
                    (report.pod, format!("{}: {}", report.reason.as_str(), report.message))
                }
                other => panic!("{other:?}"),
            };
            self.outcomes.insert(pod.name.clone(), outcome);
        }
    }

    /// Runs until something has become of `pod`.
    pub(super) async fn schedule(&mut self, pod: PodBuilder) -> String {
        let pod = pod.build();
        let name = pod.name.clone();
        self.send([pod.into()]);
        while !self.outcomes.contains_key(&name) {
            assert!(self.finish_a_task().await, "nothing became of {name}");
        }
        self.outcomes[&name].clone()
    }

    /// Whether there was one.
    pub(super) async fn finish_a_task(&mut self) -> bool {
        let next = tokio::time::timeout(xtask::WAIT_TIMEOUT, self.tasks.join_next()).await.unwrap();
        next.map(|event| self.send([event.unwrap()])).is_some()
    }

    pub(super) fn outcome(&self, pod: &str) -> Option<&str> {
        self.outcomes.get(pod).map(String::as_str)
    }
}

pub(super) fn config(url: &str, toml: &str) -> Config {
    let source = Source::new("test.toml", format!("[[extenders]]\nurl = '{url}'\n{toml}"));
    Config::from_sources(&[source], &bayplan_plugins::registry()).unwrap().config
}
