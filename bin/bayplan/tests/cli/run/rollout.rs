//! A service's rollout, under the real Deployment and ReplicaSet controllers.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

/// Acts as the node's kubelet until the Deployment at `path` has rolled out.
fn rolls_out(fixture: &Fixture, path: &str) {
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    eventually("the rollout", || {
        for pod in fixture.pods_labelled("app") {
            if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending" {
                let status = fixture.path(pod["metadata"]["name"].as_str().unwrap()) + "/status";
                fixture.api.patch(&status, &ready).unwrap();
            }
        }
        fixture.api.reap().unwrap();
        let deployment = fixture.api.get(path).unwrap();
        let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
        let is_current = status["observedGeneration"] == deployment["metadata"]["generation"];
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        (is_current && counts.iter().all(|count| status[count] == *wanted)).then_some(())
    });
}

fn template(fixture: &Fixture, image: &str) -> Value {
    let container = json!({"name": "main", "image": image, "resources": {"requests": {"cpu": "500m"}}});
    json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"schedulerName": fixture.name, "containers": [container]},
    })
}

pub(super) fn goes_on_while_a_gang_holds_the_free_room(fixture: &Fixture) {
    let _daemon = fixture.start(&[&fixture.configure("[reservations]\nafter = \"1s\"")]);
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": fixture.name, "name": "web"},
        "spec": {
            "replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template(fixture, "old"),
            // No old pod goes before a new one runs, so the rollout needs room that is free.
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        },
    });
    fixture.api.create(&deployment).unwrap();
    let path = fixture.api.path_of(&deployment).unwrap();
    rolls_out(fixture, &path);

    let member = json!({"labels": {"bayplan.io/gang": "g"}, "annotations": {"bayplan.io/min-members": "2"}});
    for pod in ["a", "b"] {
        fixture.submit_with(pod, "1", member.clone(), json!({}));
    }
    fixture.waits("a", "held");
    fixture.api.patch(&path, &json!({"spec": {"template": template(fixture, "new")}})).unwrap();
    rolls_out(fixture, &path);

    // The room is still held against other work, and the gang gets it once the service has gone.
    fixture.submit("late", "500m", json!({}));
    assert_eq!(fixture.waits("late", ""), "Unschedulable");
    fixture.api.patch(&path, &json!({"spec": {"replicas": 0}})).unwrap();
    eventually("the service's end", || {
        fixture.api.reap().unwrap();
        fixture.pods_labelled("app").is_empty().then_some(())
    });
    fixture.binds("a");
    fixture.binds("b");
}
