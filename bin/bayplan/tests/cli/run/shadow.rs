//! `--shadow`, beside a scheduler that the test plays.

use serde_json::{Value, json};

use super::fixture::Fixture;

pub(super) fn reports_differences_and_writes_nothing(fixture: &Fixture) {
    let before = [
        fixture.submit("low", "1", json!({"nodeName": fixture.name})),
        fixture.submit("fits", "0", json!({})),
        fixture.submit("huge", "3", json!({})),
        fixture.submit("high", "2", fixture.high_priority()),
    ];
    let mut daemon = fixture.start(&["--shadow"]);
    daemon.logs("would leave shadow/huge waiting");
    daemon.logs("would evict shadow/low from shadow: Preempted by pod shadow/high");
    daemon.logs("differs on shadow/fits: would have started it on shadow, and it still waits");
    assert_eq!(["low", "fits", "huge", "high"].map(|pod| fixture.pod(pod)), before);

    fixture.bind_by_hand("fits");
    fixture.bind_by_hand("huge");
    for outcome in ["same_node", "would_wait", "would_start"] {
        daemon.shows(&format!("bayplan_shadow_comparisons_total{{outcome=\"{outcome}\"}}"), 1.0);
    }
    let report: Value = serde_json::from_str(&daemon.get("/ws/v1/shadow").unwrap()).unwrap();
    let newest = &report["differences"][0];
    assert_eq!(
        [&newest["name"], &newest["outcome"], &newest["actualNode"]],
        ["huge", "would_wait", "shadow"]
    );
    assert!(newest["message"].as_str().unwrap().contains("Insufficient cpu"), "{newest}");

    let metrics = daemon.get("/metrics").unwrap();
    let mut requests =
        metrics.lines().filter(|line| line.starts_with("rest_client_requests_total")).peekable();
    assert!(requests.peek().is_some() && requests.all(|line| line.contains(r#"method="GET""#)), "{metrics}");
    daemon.signal("INT");
    assert_eq!(daemon.exit_code(), Some(0));
}
