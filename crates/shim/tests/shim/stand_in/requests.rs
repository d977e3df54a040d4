//! How much the shim asks of a server, and what it leaves behind. Only the least that a pause lasts is checked, so
//! a slow machine fails nothing here.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use bayplan_scheduler::{EvictionMode, Settings};
use serde_json::json;

use super::leader::Leader;
use super::server::{Fault, Request};
use super::{StandIn, eventually, pod};

fn fail_binds(server: &StandIn, fault: Fault) {
    server.misbehave(move |request| (request.target == "binding").then_some(fault));
}

fn has_released_the_lease(server: &StandIn) -> bool {
    server.writes("lease").iter().any(|lease| lease.body["spec"]["holderIdentity"].is_null())
}

#[tokio::test]
async fn the_last_bind_gets_its_event_before_the_lease_is_released() {
    let server = StandIn::start().await;
    server.submit(["p"]);
    let leader = Leader::start(&server, |_| {}).await;
    server.receives(1, "binding").await;
    leader.stop().await;
    let reasons: Vec<_> = server.writes("events").iter().map(|event| event.body["reason"].clone()).collect();
    assert_eq!(reasons, ["Scheduled"]);
    assert!(has_released_the_lease(&server));
}

#[tokio::test]
async fn the_lease_is_left_to_expire_while_a_bind_may_still_land() {
    let case = async |fault, is_released| {
        let server = StandIn::start().await;
        fail_binds(&server, fault);
        server.submit(["p"]);
        let leader = Leader::start(&server, |_| {}).await;
        server.receives(1, "binding").await;
        leader.stop().await;
        assert_eq!(has_released_the_lease(&server), is_released, "{fault:?}");
    };
    tokio::join!(
        case(Fault::Unanswered, false),
        case(Fault::Refused(504, None), false),
        case(Fault::Refused(403, None), true)
    );
}

#[tokio::test]
async fn a_large_gangs_binds_do_not_all_go_out_at_once() {
    let case = async |cap: usize, expected| {
        let server = StandIn::start().await;
        fail_binds(&server, Fault::Unanswered);
        for index in 0..300 {
            let mut pod = pod(&index.to_string(), 0, json!({}));
            pod["metadata"]["labels"] = json!({"bayplan.io/gang": "g"});
            pod["metadata"]["annotations"] = json!({"bayplan.io/min-members": "300"});
            server.create("pods", pod);
        }
        let leader =
            Leader::start(&server, |limits| limits.max_binds_in_flight = NonZeroUsize::new(cap).unwrap())
                .await;
        server.receives(expected, "binding").await;
        leader.stop().await;
        // On a slow machine the first lot may time out before the shim has stopped.
        assert!(server.writes("binding").len() <= 2 * expected);
    };
    tokio::join!(case(1000, 64), case(5, 5));
}

#[tokio::test]
async fn a_bind_that_is_never_answered_is_sent_again_and_holds_up_no_other() {
    let server = StandIn::start().await;
    server.misbehave(|request| {
        (request.target == "binding" && request.body["metadata"]["name"] == "stuck")
            .then_some(Fault::Unanswered)
    });
    server.submit(["stuck"]);
    let _leader = Leader::start(&server, |limits| limits.request_timeout = Duration::from_secs(2)).await;
    server.receives(1, "binding").await;
    server.submit(["other"]);
    let binds = |name| {
        server
            .requests(|request| request.target == "binding" && request.body["metadata"]["name"] == name)
            .len()
    };
    eventually("a repeat, and the other pod's bind", || binds("stuck") > 1 && binds("other") > 0).await;
}

#[tokio::test]
async fn no_bind_is_sent_until_the_pause_that_the_server_asked_for_is_over() {
    let server = StandIn::start().await;
    fail_binds(&server, Fault::Refused(429, Some(3)));
    server.submit(["first"]);
    let leader = Leader::start(&server, |_| {}).await;
    eventually("the refusal", || leader.health.requests().iter().any(|(_, code, _)| *code == Some(429)))
        .await;
    server.misbehave(|_| None);
    server.submit(["second"]);
    let binds = server.receives(3, "binding").await;
    assert!(binds[1].time - binds[0].time >= Duration::from_secs(3));
}

#[tokio::test]
async fn requests_keep_to_the_rate() {
    let server = StandIn::start().await;
    server.submit(0..21);
    let started = std::time::Instant::now();
    let _leader = Leader::start(&server, |limits| {
        (limits.qps, limits.burst) = (NonZeroU32::new(10), NonZeroU32::new(1));
    })
    .await;
    let binds = server.receives(21, "binding").await;
    // Counted from before the first was sent, so that a delay on its way cannot shorten the time.
    assert!(binds[20].time - started >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_refused_token_is_read_again_from_its_file() {
    let server = StandIn::start().await;
    server.submit(["before"]);
    let leader = Leader::start(&server, |_| {}).await;
    assert_eq!(server.receives(1, "binding").await[0].token, "first");

    leader.rotate_token("second\n");
    server.misbehave(|request| (request.token != "second").then_some(Fault::Refused(401, None)));
    server.submit(["after"]);
    for target in ["binding", "lease"] {
        eventually(target, || server.writes(target).iter().any(|write| write.token == "second")).await;
    }
    leader.stop().await;
    assert!(has_released_the_lease(&server));
}

#[tokio::test]
async fn binds_that_wait_for_the_rate_are_still_sent_before_a_hand_over() {
    let server = StandIn::start().await;
    server.submit(0..30);
    let leader = Leader::start(&server, |limits| limits.qps = NonZeroU32::new(15)).await;
    // The loop has placed them all before the second goes out.
    server.receives(10, "binding").await;
    leader.stop().await;
    assert_eq!((server.writes("binding").len(), has_released_the_lease(&server)), (30, true));
}

#[tokio::test]
async fn turning_evictions_off_stops_a_plan_that_is_under_way() {
    let server = StandIn::start().await;
    for index in 0..80 {
        let mut victim = pod(&index.to_string(), 0, json!({"nodeName": "a"}));
        victim["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "25m".into();
        server.create("pods", victim);
    }
    server.create("pods", pod("high", 2, json!({"priority": 9})));
    server.misbehave(|request| (request.target == "status").then_some(Fault::Unanswered));
    let leader = Leader::start(&server, |limits| limits.request_timeout = Duration::from_secs(2)).await;
    server.receives(16, "status").await;

    let mut settings = Settings::default();
    settings.brakes.evictions = EvictionMode::Off;
    leader.reload(settings);
    server.misbehave(|_| None);
    let says_off = |status: &Request| status.body.to_string().contains("because evictions are off");
    eventually("the preemptor to give up", || server.writes("status").iter().any(says_off)).await;
    leader.stop().await;
    let deletions = server.requests(|request| request.is_write && request.target.parse::<u8>().is_ok());
    assert!(deletions.len() <= 16, "{}", deletions.len());
}
