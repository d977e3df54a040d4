//! The HTTP routes.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::Monitor;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `/healthz`, `/livez`, `/readyz` and `/metrics`.
pub fn routes(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/livez", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(monitor)
}

/// Serves the [`routes`] until the future is dropped.
pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>) -> io::Result<()> {
    axum::serve(listener, routes(monitor)).await
}

async fn health(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    match monitor.stuck_for(Instant::now()) {
        None => Ok("ok\n"),
        Some(silence) => {
            let cause = format!("the scheduling loop has not turned for {} s\n", silence.as_secs());
            Err((StatusCode::SERVICE_UNAVAILABLE, cause))
        }
    }
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    if monitor.is_ready() {
        Ok("ok\n")
    } else {
        Err((StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read yet; the log says why\n"))
    }
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    // Off the runtime, which also sends the binds: there may be thousands of queues to read.
    match tokio::task::spawn_blocking(move || monitor.metrics()).await {
        Ok(text) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}
