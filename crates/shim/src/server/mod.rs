//! Single calls to the API server. Every write but the lease's passes through here.

mod alternatives;

use std::fmt;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::{Assignment, BindError};
use bayplan_kubernetes::api::{Api, ApiError, Call, OutsideBind, Store};
use bayplan_kubernetes::writes::{self, Request, Verb};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, watch};

use self::alternatives::Preferences;
use crate::client::{Accept, decode, exchange};
use crate::leadership::Leadership;
use crate::throttle::{Gate, Throttle};

/// A gang's binds all come at once. An extender's have slots of their own, so that a slow one holds up no other.
const CONCURRENT_OUTSIDE_BINDS: usize = 64;

/// Any number of pods may be in PreBind at once. Their requests take at most this many of the binds' slots, so that
/// slow ones hold up no bind.
const CONCURRENT_CLAIM_CALLS: usize = 24;

pub(crate) struct Server {
    client: kube::Client,
    pub(crate) leadership: watch::Sender<Leadership>,
    /// From the end of this process's leadership to the earliest takeover.
    margin: Duration,
    pub(crate) throttle: Throttle,
    /// Binds have their own, so that a `Retry-After` on an event or a status delays no bind.
    bind_gate: Gate,
    gate: Gate,
    outside_bind_slots: Semaphore,
    claim_turns: Semaphore,
    preferences: Preferences,
}

impl Server {
    pub(crate) fn new(client: kube::Client, leadership: Leadership, margin: Duration) -> Self {
        Self {
            client,
            leadership: watch::Sender::new(leadership),
            margin,
            throttle: Throttle::new(),
            bind_gate: Gate::default(),
            gate: Gate::default(),
            outside_bind_slots: Semaphore::new(CONCURRENT_OUTSIDE_BINDS),
            claim_turns: Semaphore::new(CONCURRENT_CLAIM_CALLS),
            preferences: Preferences::default(),
        }
    }

    /// How long a write that starts now may take: never past the time at which another process may lead.
    fn time_to_write(&self) -> Result<Duration, ApiError> {
        let (leadership, now, usual) =
            (*self.leadership.borrow(), Instant::now(), self.throttle.request_timeout());
        match leadership {
            _ if !leadership.covers(now) => {
                Err(ApiError::NotSent("this scheduler is not the leader".to_owned()))
            }
            Leadership::Until(end) => Ok(usual.min(end - now + self.margin)),
            Leadership::Permanent | Leadership::None => Ok(usual),
        }
    }

    /// The server answers with the whole object, which is not read, so it may send that in the cheaper encoding.
    pub(crate) async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.write_through(&self.gate, request, Accept::ProtobufOrJson).await.map(drop)
    }

    /// Writes, and returns the object as it then is.
    pub(crate) async fn change(&self, request: Request) -> Result<Value, ApiError> {
        decode(&self.write_through(&self.gate, request, Accept::Json).await?)
    }

    /// The object at `path`, by a get or else a list.
    pub(crate) async fn object(&self, path: &str) -> Result<Value, ApiError> {
        self.read(&self.gate, path).await
    }

    async fn write_as_bind(&self, request: Request) -> Result<(), ApiError> {
        let _slot = self.throttle.bind_slot().await;
        self.write_through(&self.bind_gate, request, Accept::ProtobufOrJson).await.map(drop)
    }

    async fn send(
        &self,
        gate: &Gate,
        Request { verb, path, body }: Request,
        accept: Accept,
    ) -> Result<Bytes, ApiError> {
        // Fail early if this process does not lead. Leadership is checked again after any wait.
        self.time_to_write()?;
        let (method, content_type) = match verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Patch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Verb::Merge => (Method::PATCH, "application/merge-patch+json"),
            Verb::Update => (Method::PUT, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
        };
        let head = || {
            http::Request::builder()
                .method(method.clone())
                .header(CONTENT_TYPE, content_type)
                .header(ACCEPT, accept.header())
        };
        self.call(gate, &path, body.into(), || Ok((head(), self.time_to_write()?))).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T, ApiError> {
        self.get_within(&self.gate, &path, self.throttle.request_timeout()).await
    }

    async fn get_within<T: DeserializeOwned>(
        &self,
        gate: &Gate,
        path: &str,
        deadline: Duration,
    ) -> Result<T, ApiError> {
        decode(&self.call(gate, path, Bytes::new(), || Ok((http::Request::builder(), deadline))).await?)
    }

    /// `prepare` gives the head and the deadline once there is nothing more to wait for. A request that the
    /// server turns away until later has had no effect, so it is repeated for a while.
    async fn call(
        &self,
        gate: &Gate,
        path: &str,
        body: Bytes,
        prepare: impl Fn() -> Result<(http::request::Builder, Duration), ApiError>,
    ) -> Result<Bytes, ApiError> {
        let last_try = Instant::now() + self.throttle.request_timeout();
        loop {
            self.throttle.turn(gate).await;
            let (head, deadline) = prepare()?;
            // The server gives up when the client does, rather than carry the request out later.
            let separator = if path.contains('?') { '&' } else { '?' };
            let uri = format!("{path}{separator}timeout={}ms", deadline.as_millis().max(1));
            let request =
                head.uri(uri).body(body.clone()).map_err(|error| ApiError::NotSent(error.to_string()))?;
            match exchange(&self.client, request, deadline, gate).await {
                Err(ApiError::Status { code: 429, .. }) if gate.is_closed() && Instant::now() < last_try => {}
                outcome => return outcome,
            }
        }
    }
}

impl Api for Server {
    fn bind<'a>(&'a self, Assignment { pod, node, annotations, .. }: &'a Assignment) -> Call<'a, ()> {
        Box::pin(async move { self.write_as_bind(writes::binding(pod, node, annotations)).await })
    }

    fn bind_by<'a>(
        &'a self,
        Assignment { pod, annotations, .. }: &'a Assignment,
        bind: OutsideBind<'a>,
    ) -> OutsideBind<'a> {
        Box::pin(async move {
            let _outside_slot = self.outside_bind_slots.acquire().await;
            if !annotations.is_empty() {
                // However this fails, the bind has not been sent.
                (self.write_as_bind(writes::annotation(pod, annotations)).await)
                    .map_err(|error| BindError::Refused(format!("cannot annotate the pod: {error}")))?;
            }
            self.time_to_write()?;
            bind.await
        })
    }

    fn pod<'a>(&'a self, pod: &'a Pod) -> Call<'a, Value> {
        Box::pin(self.get(writes::pod_path(pod)))
    }

    fn node<'a>(&'a self, name: &'a Name) -> Call<'a, Value> {
        Box::pin(self.get(writes::node_path(name)))
    }

    fn nodes(&self) -> Call<'_, Vec<Box<RawValue>>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let deadline = self.throttle.request_timeout().saturating_mul(4);
        Box::pin(async move {
            self.get_within(&self.gate, "/api/v1/nodes", deadline).await.map(|list: List| list.items)
        })
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }
}

/// These calls lead up to a bind, so they share its gate and its slots.
impl Store for Server {
    fn get(&self, path: String) -> Call<'_, Value> {
        Box::pin(async move {
            let _slot = (self.claim_turns.acquire().await, self.throttle.bind_slot().await);
            self.read(&self.bind_gate, &path).await
        })
    }

    fn write(&self, request: Request) -> Call<'_, Value> {
        Box::pin(async move {
            let _slot = (self.claim_turns.acquire().await, self.throttle.bind_slot().await);
            decode(&self.write_through(&self.bind_gate, request, Accept::Json).await?)
        })
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'_, ()> {
        Box::pin(tokio::time::sleep(time))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("leadership", &*self.leadership.borrow()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use bayplan_framework::model::PodSpec;
    use kube::client::Body;

    use super::*;

    const MARGIN: Duration = Duration::from_secs(5);

    /// A server that answers everything with 503, and quotes the query.
    fn server(leadership: Leadership) -> Server {
        let unavailable = tower::service_fn(async |request: http::Request<Body>| {
            let query = request.uri().query().unwrap().as_bytes().to_vec();
            http::Response::builder().status(503).body(Body::from(query))
        });
        Server::new(kube::Client::new(unavailable, "default"), leadership, MARGIN)
    }

    async fn write(server: &Server) -> ApiError {
        let pod = Pod::new("uid", "default", "p", PodSpec::default().into());
        server.write(writes::deletion(&pod)).await.unwrap_err()
    }

    async fn write_under(leadership: Leadership) -> ApiError {
        write(&server(leadership)).await
    }

    #[tokio::test]
    async fn the_server_is_told_to_give_a_write_up_before_any_takeover() {
        let milliseconds = async |leadership| {
            let ApiError::Status { message, .. } = write_under(leadership).await else { panic!("not sent") };
            message.strip_prefix("timeout=").unwrap().strip_suffix("ms").unwrap().parse::<u32>().unwrap()
        };
        assert_eq!(milliseconds(Leadership::Permanent).await, 15_000);
        assert!((5000..=10_000).contains(&milliseconds(Leadership::Until(Instant::now() + MARGIN)).await));
    }

    #[tokio::test]
    async fn leadership_is_checked_again_after_waiting_for_the_rate_or_a_pause() {
        for is_rate_limited in [true, false] {
            let server = server(Leadership::Permanent);
            if is_rate_limited {
                server.throttle.set(crate::Limits { qps: 1.try_into().ok(), ..Default::default() });
                assert_eq!(write(&server).await.code(), Some(503));
            } else {
                server.gate.close_for(Duration::from_secs(1));
            }
            let depose = async { server.leadership.send_replace(Leadership::None) };
            let (outcome, _) = futures::future::join(write(&server), depose).await;
            assert!(matches!(outcome, ApiError::NotSent(_)), "{outcome}");
        }
    }

    #[tokio::test]
    async fn a_write_is_sent_only_while_leading() {
        for leadership in [Leadership::Permanent, Leadership::Until(Instant::now() + Duration::from_hours(1))]
        {
            assert_eq!(write_under(leadership).await.code(), Some(503));
        }
        for leadership in [Leadership::None, Leadership::Until(Instant::now())] {
            assert!(matches!(write_under(leadership).await, ApiError::NotSent(_)), "{leadership:?}");
        }
    }
}
