//! Watches that hang, fail or talk nonsense.

use std::time::Duration;

use futures::future::join_all;

use super::leader::Leader;
use super::server::{Fault, Request};
use super::{StandIn, eventually};

const EXPIRED: &str = r#"{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "message": "too old", "code": 410}}
"#;
const BARE_STATUS: &str = r#"{"kind": "Status", "status": "Failure", "reason": "InternalError", "message": "no", "code": 500}
"#;

fn reads_pods(request: &Request) -> bool {
    request.target == "pods" && !request.is_write
}

/// A leader that has bound one pod, and whose watches last for two seconds.
async fn start() -> (StandIn, Leader) {
    let server = StandIn::start().await;
    server.submit(["before"]);
    let leader = Leader::start(&server, |limits| limits.request_timeout = Duration::from_secs(1)).await;
    server.receives(1, "binding").await;
    (server, leader)
}

async fn binds(server: &StandIn, pod: &str) {
    eventually(pod, || server.writes("binding").iter().any(|bind| bind.body["metadata"]["name"] == pod))
        .await;
}

#[tokio::test]
async fn no_pod_is_missed_while_only_lists_work_and_none_is_asked_for_in_a_tight_loop() {
    let faults = [
        Fault::Unanswered,
        Fault::Silent,
        Fault::Refused(410, None),
        Fault::Refused(500, None),
        Fault::Says(EXPIRED),
        Fault::Says(BARE_STATUS),
        Fault::Says("<html>Bad gateway</html>\n"),
        Fault::Says(""),
    ];
    join_all(faults.map(async |fault| {
        let (server, _leader) = start().await;
        let watches = || server.requests(|request| reads_pods(request) && request.is_watch).len();
        server.misbehave(move |request| (reads_pods(request) && request.is_watch).then_some(fault));
        let before = watches();
        eventually("a faulty watch", || watches() > before).await;
        for pod in ["during", "later"] {
            server.submit([pod]);
            binds(&server, pod).await;
        }
        let reads = server.requests(reads_pods);
        let seconds = (reads[reads.len() - 1].time - reads[0].time).as_secs();
        assert!(reads.len() as u64 <= 12 + 3 * seconds, "{fault:?}: {} reads in {seconds} s", reads.len());
    }))
    .await;
}

#[tokio::test]
async fn an_outage_shows_as_a_stale_watch_until_a_list_is_in() {
    join_all([Fault::Refused(503, None), Fault::Unanswered, Fault::Silent].map(async |fault| {
        let (server, leader) = start().await;
        let is_stale = |resource| leader.health.watches()[resource].is_stale;
        server.misbehave(move |request| (request.target == "nodes").then_some(fault));
        eventually("the alarm", || is_stale("nodes")).await;
        let lists = || server.requests(|request| request.target == "nodes" && !request.is_watch).len();
        eventually("a list", || lists() > 1).await;

        // The watch of pods works, but nothing may be decided on nodes that could be long gone.
        server.submit(["during"]);
        let before = lists();
        eventually("another list", || lists() > before).await;
        assert_eq!(server.writes("binding").len(), 1, "{fault:?}");

        server.misbehave(|_| None);
        binds(&server, "during").await;
        eventually("the all-clear", || !is_stale("nodes")).await;
    }))
    .await;
}
