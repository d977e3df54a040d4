//! The HTTP server: who gets a connection, and for how long.

mod connection;
mod gate;
mod limits;
mod state;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet, yield_now};
use tokio::time::sleep;

use self::gate::Gate;
pub use self::limits::Limits;
use self::state::ConnectionState;
pub(crate) use self::state::Endless;
pub use self::tls::{Tls, TlsError};
use crate::access::{AnyReviewer, Guard};
use crate::routes::routes;
use crate::{Monitor, Reviewer};

/// After a failure to accept, such as for want of file descriptors.
const PAUSE: Duration = Duration::from_secs(1);

/// Serves a [`Monitor`]'s routes over HTTP/1.1.
#[derive(Debug)]
pub struct Server {
    monitor: Arc<Monitor>,
    reviewer: Option<Box<dyn AnyReviewer>>,
    are_metrics_open: bool,
    is_local: bool,
    tls: Option<Tls>,
    limits: Limits,
}

impl Server {
    /// Every path but the probes `/healthz`, `/livez` and `/readyz` and the files of the page needs a token
    /// that `reviewer` allows.
    pub fn guarded(monitor: Arc<Monitor>, reviewer: impl Reviewer) -> Self {
        Self { reviewer: Some(Box::new(reviewer)), ..Self::open(monitor) }
    }

    /// Anybody who can connect may read everything.
    pub fn open(monitor: Arc<Monitor>) -> Self {
        Self {
            monitor,
            reviewer: None,
            are_metrics_open: false,
            is_local: false,
            tls: None,
            limits: Limits::default(),
        }
    }

    /// As [`open`](Self::open), for a loopback address. It answers only to `localhost` and to IP addresses, so that no
    /// web site can read it by pointing its own name here.
    pub fn local(monitor: Arc<Monitor>) -> Self {
        Self { is_local: true, ..Self::open(monitor) }
    }

    /// Whether `/metrics` and `/ws/v1/metrics` need no token.
    pub fn metrics_without_token(self, are_metrics_open: bool) -> Self {
        Self { are_metrics_open, ..self }
    }

    /// With `Some`, the port speaks only HTTPS, to probes too.
    pub fn tls(self, tls: Option<Tls>) -> Self {
        Self { tls, ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Serves until the future is dropped, which closes every connection.
    pub async fn serve(self, listener: TcpListener) {
        let Self { monitor, reviewer, are_metrics_open, is_local, tls, limits } = self;
        let gate = Arc::new(Gate {
            routes: routes(Arc::clone(&monitor), limits),
            monitor,
            guard: reviewer.map(|reviewer| Guard::new(reviewer, limits)),
            are_metrics_open,
            is_local,
            answers: Arc::new(Semaphore::new(limits.answers.min(Semaphore::MAX_PERMITS))),
            limits,
        });
        let mut tasks = JoinSet::new();
        let acceptor = tls.map(|tls| tls.follow(&mut tasks));
        let mut states = Vec::<(ConnectionState, AbortHandle)>::new();
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    tracing::warn!("cannot accept an HTTP connection: {error}");
                    sleep(PAUSE).await;
                    continue;
                }
            };
            while tasks.try_join_next().is_some() {}
            states.retain(|(_, task)| !task.is_finished());
            if states.len() >= limits.connections
                && let Some(weakest) = (0..states.len()).min_by_key(|index| states[*index].0.claim())
            {
                states.remove(weakest).1.abort();
            }
            let (state, acceptor) =
                (ConnectionState::new(), acceptor.as_ref().map(|latest| latest.borrow().clone()));
            let task =
                tasks.spawn(connection::serve_connection(stream, acceptor, Arc::clone(&gate), state.clone()));
            states.push((state, task));
            // However many are waiting, each has its turn to speak before the next is let in.
            yield_now().await;
        }
    }
}
