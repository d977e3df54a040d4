//! Sits between one resource's watcher and the connection. kube's watcher keeps bookmarks, headers and the
//! ends of watches to itself, and those are what tell a quiet resource from a dead one.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use http::{Request, Response};
use http_body_util::{BodyStream, StreamBody};
use kube::client::Body;
use tokio::time::timeout;
use tower::BoxError;

use super::Reader;
use super::trust::{Timing, Trust};
use crate::backoff;
use crate::throttle::Gate;

/// A watch that ends sooner than this has failed, whatever it said.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Tap {
    reader: Reader,
    resource: String,
    pub(super) trust: Trust,
    gate: Gate,
    /// How many watches in a row were too short.
    short_watches: AtomicU32,
}

impl Tap {
    pub(super) fn new(reader: Reader, resource: String) -> Self {
        let trust = Trust::new(Instant::now() + Timing::new(reader.throttle.request_timeout()).grace);
        Self { reader, resource, trust, gate: Gate::default(), short_watches: AtomicU32::new(0) }
    }

    pub(super) fn timing(&self) -> Timing {
        Timing::new(self.reader.throttle.request_timeout())
    }

    /// A list is in, so the view is current until `end`.
    pub(super) fn listed(&self, end: Instant) {
        if self.trust.restore(Some(end)) {
            tracing::info!("the view of {} is current again", self.resource);
        }
        self.reader.records.update(&self.resource, |health| health.is_stale = false);
        self.heard();
    }

    /// The resource is done without, so there is no view that could go stale.
    pub(super) fn dropped(&self) {
        self.trust.restore(None);
        self.reader.records.forget(&self.resource);
    }

    fn heard(&self) {
        self.reader.records.update(&self.resource, |health| health.last_heard = Some(SystemTime::now()));
    }

    /// Says so each time that the view goes stale, whatever its follower is waiting for just then.
    pub(super) async fn raise_alarms(&self) -> Infallible {
        loop {
            self.trust.lapsed().await;
            tracing::warn!(
                "the view of {} is stale; nothing is decided until they are listed",
                self.resource
            );
            self.reader.records.update(&self.resource, |health| health.is_stale = true);
            self.trust.restored().await;
        }
    }

    /// A client whose requests pass through here.
    pub(super) fn client(self: &Arc<Self>, timing: Timing) -> kube::Client {
        let tap = Arc::clone(self);
        let service = tower::service_fn(move |request| {
            let tap = Arc::clone(&tap);
            async move {
                let (response, mut watch) = tap.send(request, timing).await?;
                Ok::<_, BoxError>(response.map(|body| {
                    StreamBody::new(BodyStream::new(body).inspect(move |frame| match (frame, &mut watch) {
                        (Ok(_), Some(watch)) => watch.hear(),
                        _ => watch = None,
                    }))
                }))
            }
        });
        kube::Client::new(service, self.reader.client.default_namespace())
    }

    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
        timing: Timing,
    ) -> Result<(Response<Body>, Option<OpenWatch>), BoxError> {
        let query = request.uri().query().unwrap_or("");
        let has = |start| query.split('&').any(|pair| pair.starts_with(start));
        let (is_watch, is_list) = (has("watch=true"), has("limit="));
        if is_list {
            self.reader.throttle.turn(&self.gate).await;
        } else {
            self.reader.throttle.pass(&self.gate).await;
        }
        let deadline = if is_watch { timing.grace } else { timing.page };
        let response = timeout(deadline, self.reader.client.send(request))
            .await
            .map_err(|_| format!("no answer within {deadline:?}"))??;
        self.gate.heed(&response);
        let watch = (is_watch && response.status().is_success()).then(|| OpenWatch::new(self, timing));
        Ok((response, watch))
    }
}

/// Lives for as long as a watch's body can be read.
struct OpenWatch {
    tap: Arc<Tap>,
    timing: Timing,
    opened: Instant,
    reported: Instant,
    /// When the trust would have lapsed without it.
    before: Option<Instant>,
}

impl OpenWatch {
    fn new(tap: Arc<Tap>, timing: Timing) -> Self {
        let (now, before) = (Instant::now(), tap.trust.end());
        tap.trust.move_to(now + timing.silence);
        tap.heard();
        Self { tap, timing, opened: now, reported: now, before }
    }

    fn hear(&mut self) {
        let now = Instant::now();
        self.tap.trust.move_to(now + self.timing.silence);
        if now >= self.reported + REPORT_EVERY {
            self.reported = now;
            self.tap.heard();
        }
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        let (tap, now) = (&self.tap, Instant::now());
        if now >= self.opened + SHORTEST_WATCH {
            tap.short_watches.store(0, Relaxed);
            tap.trust.move_to(now + self.timing.grace);
        } else if let Some(before) = self.before {
            // The watcher would open the next at once.
            let failures = tap.short_watches.fetch_add(1, Relaxed).saturating_add(1);
            tap.gate.close_for(backoff::jittered(backoff::after(failures)));
            tap.trust.move_to(before);
        }
    }
}
