//! Makes a call under whichever of two verbs the role allows, so that Bayplan works under Volcano's role as well as
//! under its own or kube-scheduler's.

use bayplan_kubernetes::api::{ApiError, Call};
use bayplan_kubernetes::writes::{Request, Target, Verb};
use bytes::Bytes;
use foldhash::HashSet;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use super::Server;
use crate::client::Accept;
use crate::throttle::Gate;

/// Unlike a patch, an update fails if the object changes between the read and the write.
const MOST_UPDATE_TRIES: u32 = 5;

/// A kind of call that has an alternative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    /// A get, or else a list, under this [rule](Target::rule).
    Read(String),
    /// A patch, or else an update, under this rule.
    Change(String),
    /// An event in `events.k8s.io`, or else in the core group.
    Event,
}

/// The kinds of call whose alternative was allowed last, and so goes first.
#[derive(Debug, Default)]
pub(super) struct Preferences(watch::Sender<HashSet<Kind>>);

impl Preferences {
    /// Makes the second call only if the first is forbidden. If both are, the error is the first one's.
    async fn either<T>(
        &self,
        kind: Kind,
        usual: Call<'_, T>,
        alternative: Call<'_, T>,
    ) -> Result<T, ApiError> {
        let is_swapped = self.0.borrow().contains(&kind);
        let (first, second) = if is_swapped { (alternative, usual) } else { (usual, alternative) };
        let denial = match first.await {
            Err(denial) if denial.code() == Some(403) => denial,
            outcome => return outcome,
        };
        match second.await {
            Ok(answer) => {
                self.0.send_modify(|kinds| {
                    _ = if is_swapped { kinds.remove(&kind) } else { kinds.insert(kind) }
                });
                Ok(answer)
            }
            Err(error) => Err(if error.code() == Some(403) { denial } else { error }),
        }
    }
}

impl Server {
    pub(super) async fn write_through(
        &self,
        gate: &Gate,
        request: Request,
        accept: Accept,
    ) -> Result<Bytes, ApiError> {
        let (kind, alternative): (_, Call<'_, Bytes>) = match Target::of(&request.path) {
            Some(target) if matches!(request.verb, Verb::Patch | Verb::Merge) => {
                (Kind::Change(target.rule()), Box::pin(self.update(gate, target, &request, accept)))
            }
            _ if request.is_event() => {
                let send = async {
                    self.send(gate, request.as_core_event().map_err(|error| not_sent(&error))?, accept).await
                };
                (Kind::Event, Box::pin(send))
            }
            _ => return self.send(gate, request.clone(), accept).await,
        };
        self.preferences.either(kind, Box::pin(self.send(gate, request.clone(), accept)), alternative).await
    }

    /// The object at `path`.
    pub(super) async fn read(&self, gate: &Gate, path: &str) -> Result<Value, ApiError> {
        let get = self.get_within(gate, path, self.throttle.request_timeout());
        let Some(target) = Target::of(path) else { return get.await };
        let absent = || ApiError::Status { code: 404, message: format!("{path} does not exist") };
        let list = async { self.list_one(gate, target).await?.ok_or_else(absent) };
        self.preferences.either(Kind::Read(target.rule()), Box::pin(get), Box::pin(list)).await
    }

    /// Whether there is an object at `path`. Unlike a get, this fails if its resource is not served.
    pub(crate) async fn lists(&self, path: &str) -> Result<bool, ApiError> {
        let Some(target) = Target::of(path) else { return Ok(false) };
        Ok(self.list_one(&self.gate, target).await?.is_some())
    }

    async fn list_one(&self, gate: &Gate, target: Target<'_>) -> Result<Option<Value>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Value>,
        }
        let mut list: List =
            self.get_within(gate, &target.list_path(), self.throttle.request_timeout()).await?;
        Ok(list.items.pop())
    }

    async fn update(
        &self,
        gate: &Gate,
        target: Target<'_>,
        patch: &Request,
        accept: Accept,
    ) -> Result<Bytes, ApiError> {
        let mut tries = 1;
        loop {
            self.time_to_write()?;
            let object = self.read(gate, &target.object_path()).await?;
            match self.send(gate, patch.as_update_of(object).map_err(|error| not_sent(&error))?, accept).await
            {
                Err(error)
                    if error.code() == Some(409) && tries < MOST_UPDATE_TRIES && !patch.names_version() =>
                {
                    tries += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

fn not_sent(error: &serde_json::Error) -> ApiError {
    ApiError::NotSent(error.to_string())
}
