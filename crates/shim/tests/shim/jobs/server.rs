//! An API server in memory that stores pods, heeds preconditions, and fails as a script says.

use std::collections::BTreeMap;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::{Request, Target, Verb};
use bayplan_scheduler::History;
use bayplan_shim::steps::TaskApi;
use serde_json::{Value, json};
use tokio::sync::watch;

pub(super) const FINALIZER: &str = "batch.kubernetes.io/job-tracking";

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Refused(u16),
    /// The write is stored, and its answer is lost.
    Unanswered,
    /// There is no answer, and the write is kept in [`Store::late`].
    Late,
}

/// It is given each write before that is applied, as [`Store::writes`] names it.
type Script = Box<dyn FnMut(&str, &mut Store) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
pub(super) struct Store {
    pub(super) pods: BTreeMap<String, Value>,
    /// What the watch has yet to bring.
    pub(super) changes: Vec<Value>,
    /// The writes that have been stored, such as `delete a`, but for those that say why a pod waits.
    pub(super) writes: Vec<String>,
    pub(super) late: Vec<Request>,
    pub(super) script: Option<Script>,
    version: u32,
}

impl Store {
    pub(super) fn put(&mut self, mut pod: Value) -> Value {
        self.version += 1;
        pod["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.pods.insert(pod["metadata"]["name"].as_str().unwrap().to_owned(), pod.clone());
        self.changes.push(pod.clone());
        pod
    }

    pub(super) fn set_phase(&mut self, name: &str, phase: &str) {
        let mut pod = self.pods[name].clone();
        pod["status"]["phase"] = phase.into();
        self.put(pod);
    }

    pub(super) fn apply(&mut self, request: &Request) -> Result<Value, ApiError> {
        let mut pod = self.get(&request.path)?;
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let stated = body.get("preconditions").unwrap_or(&body["metadata"]);
        let holds = |key| stated.get(key).is_none_or(|value| *value == pod["metadata"][key]);
        if !["uid", "resourceVersion"].into_iter().all(holds) {
            return Err(refusal(409));
        }
        if request.verb == Verb::Delete {
            pod["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z".into();
        } else {
            pod = serde_json::from_str(&request.as_update_of(pod).unwrap().body).unwrap();
        }
        self.writes.extend(describe(request));
        Ok(self.put(pod))
    }

    fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.pods.get(&name_in(path)).cloned().ok_or_else(|| refusal(404))
    }

    fn serve(&mut self, request: Request) -> Result<Value, ApiError> {
        if request.is_event() {
            return Ok(json!({}));
        }
        let mut script = self.script.take();
        let fault = script.as_mut().zip(describe(&request)).and_then(|(script, write)| script(&write, self));
        self.script = script;
        match fault {
            None => return self.apply(&request),
            Some(Fault::Refused(code)) => return Err(refusal(code)),
            Some(Fault::Unanswered) => _ = self.apply(&request),
            Some(Fault::Late) => self.late.push(request),
        }
        Err(ApiError::Unanswered("timed out".to_owned()))
    }
}

#[derive(Default)]
pub(super) struct Server(watch::Sender<Store>);

impl Server {
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut Store) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|store| result = Some(call(store)));
        result.unwrap()
    }
}

impl TaskApi for Server {
    fn host(&self) -> &'static str {
        "test"
    }

    async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.change(request).await.map(drop)
    }

    async fn change(&self, request: Request) -> Result<Value, ApiError> {
        self.with(|store| store.serve(request))
    }

    async fn read(&self, path: String) -> Result<Value, ApiError> {
        self.with(|store| store.get(&path))
    }

    async fn store(&self, _: &History) -> Result<(), ApiError> {
        Ok(())
    }

    async fn load(&self) -> Option<History> {
        None
    }
}

fn describe(request: &Request) -> Option<String> {
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let has = |key| body["metadata"].get(key).is_some();
    let what = match request.verb {
        Verb::Delete => "delete",
        _ if has("$deleteFromPrimitiveList/finalizers") => "untrack",
        _ if has("finalizers") => "retrack",
        _ if has("annotations") => "annotate",
        _ if body["status"]["conditions"][0]["type"] == "DisruptionTarget" => "mark",
        _ => return None,
    };
    Some(format!("{what} {}", name_in(&request.path)))
}

fn name_in(path: &str) -> String {
    Target::of(path).unwrap().object_path().rsplit('/').next().unwrap().to_owned()
}

fn refusal(code: u16) -> ApiError {
    ApiError::Status { code, message: String::new() }
}
