//! Sits between one resource's requests and the connection. kube's client keeps headers and bytes to itself, and
//! those are what tell a quiet resource from a dead one.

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
use super::freshness::{Freshness, Timing};
use crate::backoff;
use crate::throttle::Gate;

/// A watch that ends sooner than this has failed, whatever it said.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(super) struct WatchMonitor {
    reader: Reader,
    resource: String,
    pub(super) freshness: Freshness,
    gate: Gate,
    /// How many watches in a row were too short.
    short_watches: AtomicU32,
}

impl WatchMonitor {
    pub(super) fn new(reader: Reader, resource: String) -> Self {
        let freshness = Freshness::new(Instant::now() + Timing::new(reader.throttle.request_timeout()).grace);
        Self { reader, resource, freshness, gate: Gate::default(), short_watches: AtomicU32::new(0) }
    }

    pub(super) fn timing(&self) -> Timing {
        Timing::new(self.reader.throttle.request_timeout())
    }

    /// A list is in, so the view is current until `end`.
    pub(super) fn listed(&self, end: Instant) {
        if self.freshness.restore(Some(end)) {
            tracing::info!("the view of {} is current again", self.resource);
        }
        self.reader.recorder.update(&self.resource, |health| health.is_stale = false);
        self.heard();
    }

    /// The resource is done without, so there is no view that could go stale.
    pub(super) fn dropped(&self) {
        self.freshness.restore(None);
        self.reader.recorder.forget(&self.resource);
    }

    /// A try to read the resource has failed. That stands until the server is heard again.
    pub(super) fn failed(&self) {
        self.reader.recorder.update(&self.resource, |health| health.is_failing = true);
    }

    fn heard(&self) {
        self.reader.recorder.update(&self.resource, |health| {
            (health.last_heard, health.is_failing) = (Some(SystemTime::now()), false);
        });
    }

    /// Says so each time that the view goes stale, whatever its reflector is waiting for just then.
    pub(super) async fn report_staleness(&self) -> Infallible {
        loop {
            self.freshness.lapsed().await;
            tracing::warn!(
                "the view of {} is stale; nothing is decided until they are listed",
                self.resource
            );
            self.reader.recorder.update(&self.resource, |health| health.is_stale = true);
            self.freshness.restored().await;
        }
    }

    /// A client whose requests pass through here.
    pub(super) fn client(self: &Arc<Self>, timing: Timing) -> kube::Client {
        let monitor = Arc::clone(self);
        let service = tower::service_fn(move |request| {
            let monitor = Arc::clone(&monitor);
            async move {
                let (response, mut watch) = monitor.send(request, timing).await?;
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
        self.gate.close_if_asked(&response);
        let watch = (is_watch && response.status().is_success()).then(|| OpenWatch::new(self, timing));
        Ok((response, watch))
    }
}

/// Lives for as long as a watch's body can be read.
struct OpenWatch {
    monitor: Arc<WatchMonitor>,
    timing: Timing,
    opened: Instant,
    reported: Instant,
    /// When freshness would have lapsed without it.
    before: Option<Instant>,
}

impl OpenWatch {
    fn new(monitor: Arc<WatchMonitor>, timing: Timing) -> Self {
        let (now, before) = (Instant::now(), monitor.freshness.end());
        monitor.freshness.move_to(now + timing.silence);
        monitor.heard();
        Self { monitor, timing, opened: now, reported: now, before }
    }

    fn hear(&mut self) {
        let now = Instant::now();
        self.monitor.freshness.move_to(now + self.timing.silence);
        if now >= self.reported + REPORT_EVERY {
            self.reported = now;
            self.monitor.heard();
        }
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        let (monitor, now) = (&self.monitor, Instant::now());
        if now >= self.opened + SHORTEST_WATCH {
            monitor.short_watches.store(0, Relaxed);
            monitor.freshness.move_to(now + self.timing.grace);
        } else if let Some(before) = self.before {
            // The next would be opened at once.
            let failures = monitor.short_watches.fetch_add(1, Relaxed).saturating_add(1);
            monitor.gate.close_for(backoff::jittered(backoff::after(failures)));
            monitor.freshness.move_to(before);
        }
    }
}
