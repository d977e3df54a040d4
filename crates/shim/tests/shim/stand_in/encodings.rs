//! Which encoding is asked for, and watches that answer in protobuf.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bayplan_kubernetes::wire::protobuf::MEDIA_TYPE;
use futures::future::join_all;

use super::leader::Leader;
use super::server::{Fault, Request};
use super::{StandIn, eventually};
use crate::protobuf::encode::{envelope, field, frame, message, status};

fn asks_for_protobuf(request: &Request) -> bool {
    request.accept.contains(MEDIA_TYPE)
}

/// Gives `answer` to the first watch of pods, or the first list, and returns the read of pods that follows.
async fn read_after(is_watch: bool, code: u16, answer: Vec<u8>) -> (StandIn, Leader, Request) {
    let (server, is_first) = (StandIn::start().await, AtomicBool::new(true));
    let fault = Fault::Protobuf(code, answer.leak());
    server.misbehave(move |request| {
        (request.target == "pods" && request.is_watch == is_watch && is_first.swap(false, SeqCst))
            .then_some(fault)
    });
    let leader = Leader::start(&server, |_| ()).await;
    let next = || server.requests(|request| request.target == "pods").get(1 + usize::from(is_watch)).cloned();
    eventually("another read", || next().is_some()).await;
    let next = next().unwrap();
    (server, leader, next)
}

static BOOKMARK: LazyLock<Vec<u8>> =
    LazyLock::new(|| frame("BOOKMARK", &envelope("Pod", [message(1, [field(6, "77")])])));

#[tokio::test]
async fn only_pods_and_nodes_are_read_in_protobuf_and_json_will_do() {
    let server = StandIn::start().await;
    server.submit(["p"]);
    let _leader = Leader::start(&server, |_| ()).await;
    server.receives(1, "binding").await;
    for request in server.requests(|request| !request.is_write) {
        assert_eq!(asks_for_protobuf(&request), ["pods", "nodes"].contains(&&*request.target), "{request:?}");
    }
}

#[tokio::test]
async fn a_watch_goes_on_from_its_bookmark_even_if_the_next_frame_is_cut_short() {
    join_all([0, 2, 9].map(async |cut| {
        let (.., next) = read_after(true, 200, [&BOOKMARK, &BOOKMARK[..cut]].concat()).await;
        assert!(next.is_watch && asks_for_protobuf(&next) && next.version == "77", "{next:?}");
    }))
    .await;
}

#[tokio::test]
async fn a_watch_that_ends_inside_a_frame_has_not_failed() {
    join_all([2, 4, 9].map(async |cut| {
        let (server, is_first) = (StandIn::start().await, AtomicBool::new(true));
        let watches_pods = |request: &Request| request.target == "pods" && request.is_watch;
        let cut_short = Fault::Protobuf(200, &BOOKMARK[..cut]);
        // An answer to the next watch would clear a failure.
        server.misbehave(move |request| {
            watches_pods(request)
                .then(|| if is_first.swap(false, SeqCst) { cut_short } else { Fault::Unanswered })
        });
        let leader = Leader::start(&server, |_| ()).await;
        eventually("another watch", || server.requests(watches_pods).len() > 1).await;
        assert!(!leader.health.watches()["pods"].is_failing, "cut after {cut} bytes");
    }))
    .await;
}

#[tokio::test]
async fn an_expired_watch_is_followed_by_a_list_in_protobuf() {
    let expired = status(410, "too old");
    join_all([(200, frame("ERROR", &expired)), (410, expired)].map(async |(code, answer)| {
        let (.., next) = read_after(true, code, answer).await;
        assert!(!next.is_watch && asks_for_protobuf(&next), "{next:?}");
    }))
    .await;
}

#[tokio::test]
async fn after_damaged_protobuf_the_resource_is_listed_in_json() {
    let pod = envelope("Pod", [field(1, [0x0a, 0x7f])]);
    let answers = [
        (true, frame("ADDED", &pod)),
        (true, frame("ADDED", b"{}")),
        (true, frame("RENAMED", &pod)),
        (true, b"<html>Bad gateway</html>".to_vec()),
        (false, envelope("PodList", [field(2, [0xff])])),
        (false, b"{}".to_vec()),
    ];
    join_all(answers.map(async |(is_watch, answer)| {
        let (server, _leader, next) = read_after(is_watch, 200, answer).await;
        assert!(!next.is_watch && !asks_for_protobuf(&next), "{next:?}");
        server.submit(["p"]);
        server.receives(1, "binding").await;
    }))
    .await;
}

#[tokio::test]
async fn a_refusal_in_protobuf_is_quoted_on_the_pod() {
    let (server, refusal) = (StandIn::start().await, &*status(403, "a webhook says no").leak());
    server.misbehave(move |request| {
        (request.target == "binding" && asks_for_protobuf(request)).then_some(Fault::Protobuf(403, refusal))
    });
    server.submit(["p"]);
    let _leader = Leader::start(&server, |_| ()).await;
    let status = server.receives(1, "status").await.remove(0).body.to_string();
    assert!(status.contains("answered 403: a webhook says no\""), "{status}");
}
