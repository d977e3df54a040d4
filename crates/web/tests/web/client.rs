//! A server on a loopback port, and a client that sends exactly what it is told to.

use std::net::SocketAddr;
use std::time::Duration;

use bayplan_web::{Limits, Server};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

#[derive(Clone, Copy)]
pub(crate) struct Site(pub(crate) SocketAddr);

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    /// In lower case.
    pub(crate) head: String,
    pub(crate) body: String,
}

/// Limits under which nothing times out on a busy machine.
pub(crate) fn limits(edit: impl FnOnce(&mut Limits)) -> Limits {
    let (mut limits, long) = (Limits::default(), Duration::from_hours(1));
    (limits.greeting_time, limits.answer_time, limits.idle_time) = (long, long, long);
    (limits.review_time, limits.access_cache_time, limits.turn_time) = (long, long, long);
    edit(&mut limits);
    limits
}

impl Site {
    pub(crate) async fn serve(server: Server, edit: impl FnOnce(&mut Limits)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self(listener.local_addr().unwrap());
        tokio::spawn(server.limits(limits(edit)).serve(listener));
        site
    }

    pub(crate) async fn connect(self) -> TcpStream {
        TcpStream::connect(self.0).await.unwrap()
    }

    pub(crate) async fn send(self, request: &str) -> Answer {
        exchange(&mut self.connect().await, request).await
    }

    pub(crate) async fn get(self, path: &str) -> Answer {
        self.send(&get(path, "")).await
    }

    pub(crate) async fn get_as(self, token: &str, path: &str) -> Answer {
        self.send(&get(path, &format!("Authorization: Bearer {token}\r\n"))).await
    }
}

impl Answer {
    #[track_caller]
    pub(crate) fn expect(&self, status: u16, words: &str) {
        assert!(
            self.status == status && (self.body.contains(words) || self.head.contains(words)),
            "{self:?}"
        );
    }
}

pub(crate) fn get(path: &str, headers: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
}

pub(crate) async fn exchange(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str) -> Answer {
    soon(async {
        stream.write_all(request.as_bytes()).await.unwrap();
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(reader.read_line(&mut head).await.unwrap() > 0, "closed after {head:?}");
        }
        let (head, mut body) = (head.to_ascii_lowercase(), String::new());
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let length = if request.starts_with("HEAD") { 0 } else { length.unwrap_or(u64::MAX) };
        reader.take(length).read_to_string(&mut body).await.unwrap();
        Answer { status: head[9..12].parse().unwrap(), head, body }
    })
    .await
}

pub(crate) async fn await_close(mut stream: TcpStream) {
    _ = soon(stream.read_to_end(&mut Vec::new())).await;
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(xtask::WAIT_TIMEOUT, work).await.expect("it never happened")
}

pub(crate) async fn eventually(mut is_so: impl AsyncFnMut() -> bool) {
    soon(async {
        while !is_so().await {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
