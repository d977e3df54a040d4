//! A standby takes over without listing what is large.

use serde_json::json;
use xtask::ready_node;

use super::fixture::{Fixture, eventually};

/// So many objects with this padding are more than a new leader would simply list again.
const PADDED: usize = 48;
const PADDING: usize = 200_000;

pub(super) fn proves_busy_and_quiet_watches_current(fixture: &Fixture) {
    let annotations = json!({"padding": "x".repeat(PADDING)});
    for name in (0..PADDED).map(|number| format!("large-{number}")) {
        fixture.submit_with(
            &name,
            "0",
            json!({"annotations": annotations}),
            json!({"nodeName": fixture.name}),
        );
        let mut node = ready_node(&name, &json!({}));
        node["metadata"]["annotations"] = annotations.clone();
        fixture.api.create(&node).unwrap();
    }
    fixture
        .api
        .create(&json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": fixture.name, "namespace": fixture.name},
        }))
        .unwrap();
    let give_lease_to = |holder: Option<&str>| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600});
        fixture.api.patch(&fixture.lease_path(), &json!({"spec": spec})).unwrap();
    };

    // On a busy machine the proof may come too late, and then a list is right.
    let mut pods = (0..).map(|number| format!("waiting-{number}"));
    eventually("a takeover with no list", || {
        let pod = pods.next()?;
        give_lease_to(Some("another"));
        fixture.submit(&pod, "0", json!({}));
        let standby = fixture.start(&[]);
        give_lease_to(None);
        fixture.binds(&pod);
        let is_proved =
            |name| standby.log().contains(&format!("the watch of {name} has proved to be current"));
        let is_marked = fixture.pod(&pod)["metadata"]["annotations"]["bayplan.io/takeover"].is_string();
        (is_marked && is_proved("pods") && is_proved("nodes")).then_some(())
    });
}
