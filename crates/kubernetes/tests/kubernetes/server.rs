//! As much of an API server as claims need: versions, patches, a watch, and answers that get lost.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::time::Duration;

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Assignment;
use bayplan_kubernetes::api::{Api, ApiError, Call, Offline, OutsideBind, Store};
use bayplan_kubernetes::writes::{Request, Verb};
use crossbeam_channel::{Receiver, Sender};
use dashmap::DashMap;
use futures::future::{BoxFuture, poll_fn};
use serde_json::value::RawValue;
use serde_json::{Value, json};

type Channel<T> = (Sender<T>, Receiver<T>);

/// What becomes of one write.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    Stored,
    Refused,
    StoredButUnanswered,
}

#[derive(Debug)]
pub(super) struct Server {
    /// By the plural of their kind, and their name.
    objects: DashMap<(String, String), Value>,
    version: AtomicU64,
    /// Each change, and whether the object still exists.
    pub(super) watch: Channel<(Value, bool)>,
    /// Those of the next writes.
    pub(super) fates: Channel<Fate>,
    pub(super) refuses_binds: AtomicBool,
    /// Ends every long sleep.
    pub(super) is_late: AtomicBool,
}

fn key(kind: &str, name: &str) -> (String, String) {
    (kind.to_lowercase() + "s", name.to_owned())
}

fn status(code: u16) -> ApiError {
    ApiError::Status { code, message: "no".to_owned() }
}

/// Lets other tasks run.
async fn breathe() {
    let mut has_breathed = false;
    poll_fn(|_| if std::mem::replace(&mut has_breathed, true) { Poll::Ready(()) } else { Poll::Pending })
        .await;
}

fn merge(object: &mut Value, patch: &Value, joins_lists: bool) {
    match (object, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/") {
                    fields[list]
                        .as_array_mut()
                        .unwrap()
                        .retain(|item| !change.as_array().unwrap().contains(item));
                    continue;
                }
                merge(fields.entry(key).or_insert(Value::Null), change, joins_lists);
            }
            fields.retain(|_, value| !value.is_null());
        }
        (Value::Array(items), Value::Array(more)) if joins_lists => {
            items.extend(more.iter().filter(|item| !items.contains(item)).cloned().collect::<Vec<_>>());
        }
        (object, patch) => *object = patch.clone(),
    }
}

impl Server {
    pub(super) fn new() -> Self {
        Self {
            objects: DashMap::new(),
            version: AtomicU64::new(0),
            watch: crossbeam_channel::unbounded(),
            fates: crossbeam_channel::unbounded(),
            refuses_binds: false.into(),
            is_late: false.into(),
        }
    }

    pub(super) fn put(&self, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = self.version.fetch_add(1, SeqCst).to_string().into();
        let key = key(object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        self.objects.insert(key, object.clone());
        self.watch.0.send((object.clone(), true)).unwrap();
        object
    }

    /// Null if there is none.
    pub(super) fn find(&self, kind: &str, name: &str) -> Value {
        self.objects.get(&key(kind, name)).map(|object| object.clone()).unwrap_or_default()
    }

    pub(super) fn all(&self, kind: Option<&str>) -> Vec<Value> {
        let mut all: Vec<_> = self
            .objects
            .iter()
            .filter(|object| kind.is_none_or(|kind| object["kind"] == kind))
            .map(|object| (object.key().clone(), object.clone()))
            .collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.into_iter().map(|(_, object)| object).collect()
    }

    pub(super) fn patch(&self, kind: &str, name: &str, patch: &Value) {
        let mut object = self.find(kind, name);
        merge(&mut object, patch, false);
        self.put(object);
    }

    pub(super) fn delete(&self, kind: &str, name: &str) {
        if let Some((_, object)) = self.objects.remove(&key(kind, name)) {
            self.watch.0.send((object, false)).unwrap();
        }
    }

    fn at(&self, path: &str) -> Result<Value, ApiError> {
        let mut steps = path.trim_end_matches("/status").rsplit('/').map(str::to_owned);
        let (name, plural) = (steps.next().unwrap(), steps.next().unwrap());
        self.objects.get(&(plural, name)).map(|object| object.clone()).ok_or_else(|| status(404))
    }

    fn apply(&self, request: &Request) -> Result<Value, ApiError> {
        let mut patch: Value = serde_json::from_str(&request.body).unwrap();
        if request.verb == Verb::Create {
            let created = format!("{}/{}", request.path, patch["metadata"]["name"].as_str().unwrap());
            patch["metadata"]["uid"] = format!("made-{}", self.version.load(SeqCst)).into();
            return if self.at(&created).is_ok() { Err(status(409)) } else { Ok(self.put(patch)) };
        }
        let old = self.at(&request.path)?;
        if request.verb == Verb::Delete {
            if patch["preconditions"]["uid"] != old["metadata"]["uid"] {
                return Err(status(409));
            }
            assert_eq!(old["metadata"]["finalizers"], json!([]), "no controller would finish the deletion");
            self.delete(old["kind"].as_str().unwrap(), old["metadata"]["name"].as_str().unwrap());
            return Ok(old);
        }
        if ["resourceVersion", "uid"]
            .iter()
            .any(|key| patch["metadata"].get(key).is_some_and(|required| *required != old["metadata"][key]))
        {
            return Err(status(409));
        }
        let mut new = old.clone();
        // Its list is replaced, and not merged.
        if patch["status"].get("extendedResourceClaimStatus").is_some() {
            new["status"]["extendedResourceClaimStatus"] = Value::Null;
        }
        merge(&mut new, &patch, request.verb == Verb::Patch);
        let [before, after] = [&old, &new].map(|claim| &claim["status"]["allocation"]);
        assert!(before.is_null() || after.is_null() || before == after, "an allocation cannot be changed");
        assert!(!after.is_null() || new["status"]["reservedFor"].is_null(), "a user needs an allocation");
        Ok(if new == old { old } else { self.put(new) })
    }
}

impl Store for Server {
    fn get(&self, path: String) -> Call<'_, Value> {
        Box::pin(async move {
            breathe().await;
            self.at(&path)
        })
    }

    fn write(&self, request: Request) -> Call<'_, Value> {
        Box::pin(async move {
            breathe().await;
            match self.fates.1.try_recv().unwrap_or(Fate::Stored) {
                Fate::Stored => self.apply(&request),
                Fate::Refused => Err(status(403)),
                Fate::StoredButUnanswered => {
                    self.apply(&request).and(Err(ApiError::Unanswered("lost".to_owned())))
                }
            }
        })
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'_, ()> {
        let is_over = move || time < Duration::from_secs(1) || self.is_late.load(SeqCst);
        Box::pin(poll_fn(move |_| if is_over() { Poll::Ready(()) } else { Poll::Pending }))
    }
}

impl Api for Server {
    fn bind<'a>(&'a self, Assignment { pod, node, .. }: &'a Assignment) -> Call<'a, ()> {
        Box::pin(async move {
            breathe().await;
            if self.refuses_binds.load(SeqCst) {
                return Err(status(403));
            }
            self.at(&format!("pods/{}", pod.name))?;
            self.patch("Pod", &pod.name, &json!({"spec": {"nodeName": node}}));
            Ok(())
        })
    }

    fn bind_by<'a>(&'a self, _: &'a Assignment, bind: OutsideBind<'a>) -> OutsideBind<'a> {
        bind
    }

    fn pod<'a>(&'a self, pod: &'a Pod) -> Call<'a, Value> {
        Offline.pod(pod)
    }

    fn node<'a>(&'a self, name: &'a Name) -> Call<'a, Value> {
        Offline.node(name)
    }

    fn nodes(&self) -> Call<'_, Vec<Box<RawValue>>> {
        Offline.nodes()
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }
}
