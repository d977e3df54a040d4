//! What a connection is doing, which decides how long it may stay and which one gives way to a new one.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, timeout};

use crate::Limits;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It has yet to send a request.
    New,
    /// Its request is being checked or refused, or is a probe.
    Asking,
    /// Its request is one of the few that are being answered.
    Served,
    /// Its answer is [`Endless`].
    Streaming,
    Idle,
}

/// Marks an answer that goes on for as long as its client listens, and so is bounded by other limits.
#[derive(Clone, Copy)]
pub(crate) struct Endless;

/// A connection's phase, and when that began.
#[derive(Clone)]
pub(super) struct ConnectionState(watch::Sender<(Phase, Instant)>);

impl ConnectionState {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new((Phase::New, Instant::now())))
    }

    /// How much the connection deserves to stay open. The one with the least is closed to make room for a new one.
    pub(super) fn claim(&self) -> impl Ord + use<> {
        let (phase, since) = *self.0.borrow();
        (matches!(phase, Phase::Served | Phase::Streaming), since)
    }

    /// Ends once a phase has gone on for too long.
    pub(super) async fn expiry(&self, limits: &Limits) {
        let mut phases = self.0.subscribe();
        loop {
            let (phase, since) = *phases.borrow_and_update();
            let allowance = match phase {
                Phase::New => limits.greeting_time,
                Phase::Asking | Phase::Served => limits.answer_time,
                Phase::Streaming => limits.stream_time,
                Phase::Idle => limits.idle_time,
            };
            if timeout(allowance.saturating_sub(since.elapsed()), phases.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(super) fn begin_exchange(&self) -> Exchange {
        self.0.send_replace((Phase::Asking, Instant::now()));
        Exchange { state: self.clone(), permit: None }
    }
}

/// One request, until the last byte of its answer has been written.
pub(super) struct Exchange {
    state: ConnectionState,
    permit: Option<OwnedSemaphorePermit>,
}

impl Exchange {
    pub(super) fn serve(&mut self, permit: OwnedSemaphorePermit) {
        self.permit = Some(permit);
        self.state.0.send_modify(|(phase, _)| *phase = Phase::Served);
    }

    /// Has the exchange last for as long as any of `response` is in memory. The body alone would not do: hyper
    /// drops it once its bytes are queued, however slowly the client reads.
    pub(super) fn end_with(mut self, response: Response) -> Response {
        if response.extensions().get::<Endless>().is_some() {
            self.permit = None;
            self.state.0.send_modify(|(phase, _)| *phase = Phase::Streaming);
        }
        let (exchange, (mut head, body)) = (Arc::new(self), response.into_parts());
        if let Some(length) = body.size_hint().exact() {
            head.headers.entry(CONTENT_LENGTH).or_insert(length.into());
        }
        let tie = move |bytes| Bytes::from_owner(Chunk { bytes, _exchange: Arc::clone(&exchange) });
        Response::from_parts(head, Body::new(body.map_frame(move |frame| frame.map_data(&tie))))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.state.0.send_replace((Phase::Idle, Instant::now()));
    }
}

struct Chunk {
    bytes: Bytes,
    _exchange: Arc<Exchange>,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
