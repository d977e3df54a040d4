//! The probes, and the formats of the metrics.

use std::sync::Arc;
use std::time::Duration;

use bayplan_scheduler::Stats;
use bayplan_web::{Role, Server};

use crate::client::{Site, eventually, get};
use crate::fixture::Fixture;

#[tokio::test]
async fn health_fails_while_the_loop_does_not_turn() {
    let fixture = Fixture::new();
    let server = Server::open(Arc::clone(&fixture.monitor));
    let site = Site::serve(server, |limits| limits.turn_time = Duration::from_millis(300)).await;
    eventually(async || site.get("/healthz").await.status != 200).await;
    site.get("/livez").await.expect(503, "the scheduling loop has not turned");
    eventually(async || {
        fixture.monitor.turned(&Stats::default());
        site.get("/healthz").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn readiness_waits_for_the_lists_and_names_each_stale_watch() {
    let fixture = Fixture::new();
    let site = Site::serve(Server::open(Arc::clone(&fixture.monitor)), |_| {}).await;
    let gauges = || {
        ["pods", "nodes"]
            .map(|resource| fixture.value(&format!(r#"bayplan_watch_stale{{resource="{resource}"}}"#)))
    };
    site.get("/readyz").await.expect(503, "has not been read yet");
    fixture.monitor.mark_ready();

    fixture.link.set(Role::Leader, &["pods", "services"]);
    site.get("/readyz").await.expect(503, "the watch of pods, services is stale");
    site.get("/healthz").await.expect(200, "ok");
    assert_eq!(gauges(), [1.0, 0.0].map(Some));

    fixture.link.set(Role::Standby, &[]);
    site.get("/readyz").await.expect(200, "ok");
    assert_eq!(gauges(), [Some(0.0); 2]);
}

#[test]
fn the_role_the_requests_and_the_source_of_the_configuration_show() {
    let fixture = Fixture::new();
    for (role, expected) in [
        (Role::Leader, [Some(1.0), Some(0.0)]),
        (Role::Standby, [Some(0.0), Some(0.0)]),
        (Role::Shadow, [None, Some(1.0)]),
    ] {
        fixture.link.set(role, &[]);
        let series = [r#"leader_election_master_status{name="bayplan"}"#, "bayplan_shadow"];
        assert_eq!(series.map(|series| fixture.value(series)), expected);
    }
    let requests = |labels| fixture.value(&format!("rest_client_requests_total{{{labels}}}"));
    let labels = [r#"code="201",method="POST""#, r#"code="<error>",method="GET""#];
    assert_eq!(labels.map(requests), [7.0, 2.0].map(Some));
    let config = || {
        ["from_cluster", "last_reload_successful"]
            .map(|name| fixture.value(&format!("bayplan_config_{name}")))
    };
    fixture.monitor.fell_back();
    fixture.monitor.reloaded(false);
    assert_eq!(config(), [1.0, 0.0].map(Some));
    fixture.monitor.reloaded(true);
    assert_eq!(config(), [0.0, 1.0].map(Some));
}

#[tokio::test]
async fn open_metrics_text_goes_only_to_those_who_prefer_it() {
    let site = Site::serve(Server::open(Fixture::new().monitor), |_| {}).await;
    for (accept, is_open_metrics) in [
        ("", false),
        ("*/*", false),
        ("text/html,application/xml;q=0.9", false),
        ("application/openmetrics-text;q=0", false),
        ("application/openmetrics-text;q=0.2, text/plain;version=0.0.4;q=0.5", false),
        ("Application/OpenMetrics-Text", true),
        ("application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2", true),
    ] {
        let answer = site.send(&get("/metrics", &format!("Accept: {accept}\r\n"))).await;
        let (kind, name) = if is_open_metrics {
            ("application/openmetrics-text; version=1.0.0", "bayplan_evictions")
        } else {
            ("text/plain; version=0.0.4", "bayplan_evictions_total")
        };
        answer.expect(200, &format!("content-type: {kind}"));
        answer.expect(
            200,
            &format!("# HELP {name} The evictions that were ordered, by cause.\n# TYPE {name} counter\n"),
        );
        assert_eq!(answer.body.ends_with("# EOF\n"), is_open_metrics, "{accept}");
    }
    let head = site.send("HEAD /metrics HTTP/1.1\r\n\r\n").await;
    assert!(head.status == 200 && !head.head.contains("content-length: 0"), "{head:?}");
}
