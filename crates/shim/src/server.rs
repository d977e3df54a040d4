//! Single calls to the API server. Every write but the lease's passes through here.

use std::fmt;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::{Assignment, BindError};
use bayplan_kubernetes::api::{Api, ApiError, Call, OutsideBind};
use bayplan_kubernetes::writes::{self, Request, Verb};
use http::Method;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::error::explain;

const DEADLINE: Duration = Duration::from_secs(15);
/// With the outbox's writes, this stays within the 100 streams that a server grants one connection. A
/// request beyond those would wait inside the client, where the lease is not checked.
const CONCURRENT_BINDS: usize = 64;
/// A gang's binds all come at once. An extender's have slots of their own, so that a slow one holds up no other.
const CONCURRENT_OUTSIDE_BINDS: usize = 64;

/// The right to change the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mandate {
    /// There is no election.
    Permanent,
    /// The lease is held, and no other process takes it before this time.
    Until(Instant),
    /// The lease is not held, or this is a shadow.
    None,
}

impl Mandate {
    fn covers(self, now: Instant) -> bool {
        match self {
            Self::Permanent => true,
            Self::Until(end) => now < end,
            Self::None => false,
        }
    }
}

pub(crate) struct Server {
    client: kube::Client,
    pub(crate) mandate: watch::Sender<Mandate>,
    bind_slots: Semaphore,
    outside_bind_slots: Semaphore,
}

impl Server {
    pub(crate) fn new(client: kube::Client, mandate: Mandate) -> Self {
        Self {
            client,
            mandate: watch::Sender::new(mandate),
            bind_slots: Semaphore::new(CONCURRENT_BINDS),
            outside_bind_slots: Semaphore::new(CONCURRENT_OUTSIDE_BINDS),
        }
    }

    fn check_mandate(&self) -> Result<(), ApiError> {
        let is_covered = self.mandate.borrow().covers(Instant::now());
        is_covered
            .then_some(())
            .ok_or_else(|| ApiError::NotSent("this scheduler is not the leader".to_owned()))
    }

    pub(crate) async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.check_mandate()?;
        let (method, content_type) = match request.verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Patch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Verb::Merge => (Method::PATCH, "application/merge-patch+json"),
            Verb::Delete => (Method::DELETE, "application/json"),
        };
        let head =
            http::Request::builder().method(method).uri(request.path).header(CONTENT_TYPE, content_type);
        self.call(head, request.body).await.map(drop)
    }

    pub(crate) async fn get<T: for<'de> Deserialize<'de>>(&self, path: String) -> Result<T, ApiError> {
        let text = self.call(http::Request::get(path), String::new()).await?;
        serde_json::from_str(&text).map_err(|error| ApiError::Unanswered(error.to_string()))
    }

    async fn call(&self, head: http::request::Builder, body: String) -> Result<String, ApiError> {
        let request = head.body(body.into_bytes()).map_err(|error| ApiError::NotSent(error.to_string()))?;
        match timeout(DEADLINE, self.client.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => {
                Err(ApiError::Status { code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(ApiError::Unanswered(explain(&error))),
            Err(_) => Err(ApiError::Unanswered(format!("timed out after {DEADLINE:?}"))),
        }
    }
}

impl Api for Server {
    fn bind<'a>(&'a self, Assignment { pod, node, annotations, .. }: &'a Assignment) -> Call<'a, ()> {
        Box::pin(async move {
            // No deadline here: the calls ahead of this one each have theirs.
            let _slot = self.bind_slots.acquire().await;
            self.write(writes::binding(pod, node, annotations)).await
        })
    }

    fn bind_by<'a>(
        &'a self,
        Assignment { pod, annotations, .. }: &'a Assignment,
        bind: OutsideBind<'a>,
    ) -> OutsideBind<'a> {
        Box::pin(async move {
            let _outside_slot = self.outside_bind_slots.acquire().await;
            if !annotations.is_empty() {
                let _slot = self.bind_slots.acquire().await;
                // However this fails, the bind has not been sent.
                (self.write(writes::annotation(pod, annotations)).await)
                    .map_err(|error| BindError::Refused(format!("cannot annotate the pod: {error}")))?;
            }
            self.check_mandate()?;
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
        Box::pin(async { self.get("/api/v1/nodes".to_owned()).await.map(|list: List| list.items) })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("mandate", &*self.mandate.borrow()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use bayplan_framework::model::PodSpec;
    use kube::client::Body;

    use super::*;

    /// Writes through a server that answers everything with 503, and returns the outcome.
    async fn write_under(mandate: Mandate) -> ApiError {
        let unavailable =
            tower::service_fn(async |_| http::Response::builder().status(503).body(Body::empty()));
        let server = Server::new(kube::Client::new(unavailable, "default"), mandate);
        let pod = Pod::new("uid", "default", "p", PodSpec::default().into());
        server.write(writes::deletion(&pod)).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_write_is_sent_only_under_a_mandate() {
        for mandate in [Mandate::Permanent, Mandate::Until(Instant::now() + Duration::from_hours(1))] {
            assert_eq!(write_under(mandate).await.code(), Some(503));
        }
        for mandate in [Mandate::None, Mandate::Until(Instant::now())] {
            assert!(matches!(write_under(mandate).await, ApiError::NotSent(_)), "{mandate:?}");
        }
    }
}
