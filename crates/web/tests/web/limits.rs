//! What a client can and cannot cost.

use std::sync::Arc;
use std::time::Duration;

use bayplan_web::{Limits, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::client::{Site, await_close, eventually, exchange, get, soon};
use crate::fixture::{Fixture, pod};

const BRIEF: Duration = Duration::from_millis(100);

async fn serve(fixture: &Fixture, edit: impl FnOnce(&mut Limits)) -> Site {
    Site::serve(Server::open(Arc::clone(&fixture.monitor)), edit).await
}

#[tokio::test]
async fn a_large_head_a_body_or_a_write_is_refused_at_once() {
    let fixture = Fixture::new();
    let site = serve(&fixture, |_| {}).await;
    let padded = |bytes| get("/healthz", &format!("X-Padding: {}\r\n", "x".repeat(bytes)));
    assert_eq!(site.send(&padded(31 << 10)).await.status, 200);
    assert_eq!(site.send(&padded(33 << 10)).await.status, 431);
    assert_eq!(site.send(&padded(500 << 10)).await.status, 431);
    assert_eq!(site.send(&get("/healthz", &"X-Again: x\r\n".repeat(100))).await.status, 431);
    for body in ["Content-Length: 99999999999\r\n", "Transfer-Encoding: chunked\r\n"] {
        site.send(&get("/healthz", body)).await.expect(413, "takes no request body");
    }
    assert_eq!(site.send(&get("/healthz", "Content-Length: 0\r\n")).await.status, 200);
    site.send("DELETE /metrics HTTP/1.1\r\n\r\n").await.expect(405, "read-only");
    assert_eq!(site.send("\u{0}\u{1} nonsense\r\n\r\n").await.status, 400);
    eventually(async || {
        ["too_large", "invalid"].map(|cause| fixture.refusals(cause)) == [5.0, 2.0].map(Some)
    })
    .await;
}

#[tokio::test]
async fn a_client_that_is_silent_slow_or_idle_is_dropped() {
    let site = serve(&Fixture::new(), |limits| limits.greeting_time = BRIEF).await;
    await_close(site.connect().await).await;
    let mut dribbler = site.connect().await;
    dribbler.write_all(b"GET /healthz HTTP/1.1\r\nX-Slow: ").await.unwrap();
    eventually(async || dribbler.write_all(b"x").await.is_err()).await;

    let site = serve(&Fixture::new(), |limits| limits.idle_time = BRIEF).await;
    let mut idler = site.connect().await;
    assert_eq!(exchange(&mut idler, &get("/healthz", "")).await.status, 200);
    await_close(idler).await;
}

#[tokio::test]
async fn idle_clients_give_way_to_probes_the_quietest_first() {
    let site = serve(&Fixture::new(), |limits| limits.connections = 4).await;
    let (mut regular, mut idlers) = (site.connect().await, Vec::new());
    for _ in 0..20 {
        assert_eq!(exchange(&mut regular, &get("/healthz", "")).await.status, 200);
        idlers.push(site.connect().await);
    }
    site.get("/healthz").await.expect(200, "ok");
    for idler in idlers.drain(..17) {
        await_close(idler).await;
    }
}

/// Its metrics are more than the kernel will take off the server's hands.
fn with_large_metrics() -> Fixture {
    let (fixture, path) = (Fixture::new(), vec!["q".repeat(64); 15].join("."));
    let size = (0..8).map(|serial| format!("example.com/r{serial}=1")).collect::<Vec<_>>().join(",");
    for serial in 0..300 {
        fixture.submit_to(&format!("{path}.{serial}"), pod("p", &size));
    }
    assert!(fixture.scrape().len() > 10 << 20);
    fixture
}

/// Asks for the metrics, and stops reading once the answer has begun.
async fn stall(site: Site) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(1 << 16).unwrap();
    let mut stream = socket.connect(site.0).await.unwrap();
    stream.write_all(get("/metrics", "").as_bytes()).await.unwrap();
    soon(stream.read_u8()).await.unwrap();
    stream
}

#[tokio::test]
async fn an_answer_keeps_its_place_until_it_is_taken_or_its_time_is_up() {
    let fixture = with_large_metrics();
    let site = serve(&fixture, |limits| (limits.answers, limits.connections) = (1, 3)).await;
    let (reader, mut idlers) = (stall(site).await, Vec::new());
    for _ in 0..5 {
        idlers.push(site.connect().await);
    }
    site.get("/other").await.expect(503, "too many requests");
    site.get("/healthz").await.expect(200, "ok");
    drop(reader);
    eventually(async || site.get("/other").await.status == 404).await;

    let site =
        serve(&fixture, |limits| (limits.answers, limits.answer_time) = (1, Duration::from_secs(2))).await;
    let mut reader = site.connect().await;
    reader.write_all(get("/metrics", "").as_bytes()).await.unwrap();
    // It reads nothing, and finds out that it has been dropped by writing.
    eventually(async || reader.write_all(b"\r\n").await.is_err()).await;
    assert_eq!(site.get("/other").await.status, 404);
}
