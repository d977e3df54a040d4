//! A standby that wins the lease while its watch lacks a bound pod.

use serde_json::json;

use super::leader::Leader;
use super::server::Fault;
use super::{StandIn, eventually, pod};

#[tokio::test]
async fn a_watch_that_cannot_prove_itself_current_gives_way_to_a_list() {
    let server = cluster().await;
    server.misbehave(|request| (request.is_watch && request.target == "pods").then_some(Fault::Silent));
    let _standby = standby(&server).await;
    sees_the_node_filled_before_it_decides(&server).await;
}

#[tokio::test]
async fn a_watch_that_is_ahead_of_a_restored_store_proves_nothing() {
    let server = cluster().await;
    server.submit(["lost-1", "lost-2"]);
    let _standby = standby(&server).await;
    server.restore(CLUSTER_VERSION);
    sees_the_node_filled_before_it_decides(&server).await;
}

const CLUSTER_VERSION: usize = 3;

/// A node, a pod on it, and one that waits for all of its room.
async fn cluster() -> StandIn {
    let server = StandIn::start().await;
    server.give_lease_to(Some("another"));
    // Enough that the pods are not simply listed again.
    let mut large = pod("large", 0, json!({"nodeName": "a"}));
    large["padding"] = "x".repeat(9 << 20).into();
    server.create("pods", large);
    server.create("pods", pod("waiting", 2, json!({})));
    server
}

async fn standby(server: &StandIn) -> Leader {
    let standby = Leader::start(server, |_| {}).await;
    let watches_pods = || !server.requests(|request| request.is_watch && request.target == "pods").is_empty();
    eventually("the first list", watches_pods).await;
    standby
}

async fn sees_the_node_filled_before_it_decides(server: &StandIn) {
    server.create("pods", pod("unseen", 2, json!({"nodeName": "a"})));
    server.give_lease_to(None);
    let is_refused = || server.writes("status").iter().any(|write| write.body["status"].is_object());
    eventually("a decision", || is_refused() || !server.writes("binding").is_empty()).await;
    assert!(server.writes("binding").is_empty(), "it bound a pod from a stale view");
}
