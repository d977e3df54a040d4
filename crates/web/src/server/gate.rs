//! What every request passes before it is routed. A new route is thus guarded and limited like the rest.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::http::header::{CACHE_CONTROL, HOST, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, Request};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tower::ServiceExt;

use super::state::Exchange;
use crate::access::Guard;
use crate::refusal::Refusal;
use crate::routes::{METRICS, PROBES};
use crate::{Limits, Monitor, Namespaces, Role, page, yunikorn};

/// A client that cannot choose its replica sends this header, and asks again if it is turned away.
const LEADER_ONLY: &str = "x-bayplan-leader-only";

pub(super) struct Gate {
    pub(super) monitor: Arc<Monitor>,
    pub(super) routes: Router,
    pub(super) guard: Option<Arc<Guard>>,
    pub(super) are_metrics_open: bool,
    pub(super) is_local: bool,
    pub(super) answers: Arc<Semaphore>,
    pub(super) limits: Limits,
}

impl Gate {
    pub(super) async fn answer(&self, mut request: Request<Incoming>, mut exchange: Exchange) -> Response {
        let mut response = match self.admit(&request, &mut exchange).await {
            Ok(restriction) => {
                if let Some(namespaces) = restriction {
                    request.extensions_mut().insert(namespaces);
                }
                self.routes.clone().oneshot(request).await.into_response()
            }
            Err(refusal) => {
                self.monitor.refused(refusal.kind());
                refusal.into_response()
            }
        };
        // Answers quote what users wrote, and are for one reader at one moment.
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        exchange.end_with(response)
    }

    /// Returns the namespaces that the reader is restricted to, if they are.
    async fn admit(
        &self,
        request: &Request<Incoming>,
        exchange: &mut Exchange,
    ) -> Result<Option<Namespaces>, Refusal> {
        // A review asks only about the verb `get`. The one route that takes a body changes nothing either.
        let path = request.uri().path();
        if (request.method(), path) != (&Method::POST, yunikorn::VALIDATE) {
            if !matches!(*request.method(), Method::GET | Method::HEAD) {
                return Err(Refusal::Method);
            }
            if !request.body().is_end_stream() {
                return Err(Refusal::Body);
            }
        }
        // The page's files hold nothing of the cluster, and a browser needs them before it can ask for a token.
        if PROBES.contains(&path) || page::has_file(path) {
            return Ok(None);
        }
        if self.is_local && request.headers().get(HOST).is_some_and(|host| !is_unforgeable(host)) {
            return Err(Refusal::ForeignHost);
        }
        let is_open = self.are_metrics_open && [METRICS, yunikorn::METRICS].contains(&path);
        let restriction = match self.guard.as_ref().filter(|_| !is_open) {
            Some(guard) => guard.check(request.headers(), request.uri()).await?,
            None => None,
        };
        if request.headers().contains_key(LEADER_ONLY) && self.monitor.link.role() != Role::Leader {
            return Err(Refusal::NotLeader);
        }
        exchange.serve(Arc::clone(&self.answers).try_acquire_owned().map_err(|_| Refusal::TooManyAnswers)?);
        Ok(restriction)
    }
}

/// Whether no DNS server has a say in where `host` leads.
fn is_unforgeable(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        authority.host().eq_ignore_ascii_case("localhost")
            || authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
