//! A standby that wins the lease while its watch lags.

use serde_json::json;

use super::leader::Leader;
use super::server::Fault;
use super::{StandIn, eventually, pod};

#[tokio::test]
async fn a_watch_that_cannot_prove_itself_current_gives_way_to_a_list() {
    let server = StandIn::start().await;
    server.give_lease_to(Some("another"));
    // Enough that the pods are not simply listed again.
    let mut large = pod("large", 0, json!({"nodeName": "a"}));
    large["padding"] = "x".repeat(9 << 20).into();
    server.create("pods", large);
    server.create("pods", pod("waiting", 2, json!({})));
    server.misbehave(|request| (request.is_watch && request.target == "pods").then_some(Fault::Silent));
    let _standby = Leader::start(&server, |_| {}).await;
    let watches_pods = || !server.requests(|request| request.is_watch && request.target == "pods").is_empty();
    eventually("the first list", watches_pods).await;

    server.create("pods", pod("unseen", 2, json!({"nodeName": "a"})));
    server.give_lease_to(None);
    let is_refused = || server.writes("status").iter().any(|write| write.body["status"].is_object());
    eventually("a decision", || is_refused() || !server.writes("binding").is_empty()).await;
    assert!(server.writes("binding").is_empty(), "the node's room was given away twice");
}
