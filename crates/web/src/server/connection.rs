//! One connection, from its first byte to its last.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::gate::Gate;
use super::state::ConnectionState;
use crate::refusal::RefusalKind;

/// The first byte of every TLS connection.
const HANDSHAKE: u8 = 0x16;
const USE_HTTPS: &[u8] = b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\n\
    this port speaks TLS; use https://\n";

/// Closing with bytes unread resets the connection, and the client may then never see why it was refused. So
/// that much more is read first, for that long.
const LINGER: (u64, Duration) = (1 << 20, Duration::from_secs(1));

pub(super) async fn serve_connection(
    mut stream: TcpStream,
    tls: Option<TlsAcceptor>,
    gate: Arc<Gate>,
    state: ConnectionState,
) {
    let talk = async {
        stream.set_nodelay(true)?;
        let mut first = [0];
        match tls {
            None => serve_http(&mut stream, &gate, &state).await,
            Some(_) if stream.peek(&mut first).await? == 1 && first != [HANDSHAKE] => {
                gate.monitor.refused(RefusalKind::Invalid);
                stream.write_all(USE_HTTPS).await
            }
            Some(tls) => serve_http(tls.accept(&mut stream).await?, &gate, &state).await,
        }
    };
    tokio::select! {
        outcome = talk => {
            if let Err(error) = outcome {
                tracing::debug!("lost an HTTP client: {error}");
            }
        }
        () = state.expiry(&gate.limits) => return,
    }
    _ = stream.shutdown().await;
    _ = timeout(LINGER.1, tokio::io::copy(&mut stream.take(LINGER.0), &mut tokio::io::sink())).await;
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    gate: &Gate,
    state: &ConnectionState,
) -> io::Result<()> {
    let service = service_fn(|request| {
        let answer = gate.answer(request, state.begin_exchange());
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut http = http1::Builder::new();
    // `ConnectionState` enforces the deadlines. With `writev`, an answer is queued and not copied, so its exchange
    // lasts until it has been sent.
    http.header_read_timeout(None).max_header_size(gate.limits.head_bytes).writev(true);
    http.serve_connection(TokioIo::new(stream), service).await.map_err(|error| {
        if error.is_parse() {
            gate.monitor.refused(if error.is_parse_too_large() {
                RefusalKind::TooLarge
            } else {
                RefusalKind::Invalid
            });
        }
        io::Error::other(error)
    })
}
