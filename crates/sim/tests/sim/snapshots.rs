//! What a snapshot keeps of the fields of newer releases.

use bayplan_framework::plugin::Needs;
use bayplan_sim::Trimmer;
use serde_json::json;

#[test]
fn the_fields_of_newer_releases_are_kept() {
    let container = json!({
        "restartPolicyRules": [{"action": "RestartAllContainers"}],
        "volumeMounts": [{"bindMountOptions": ["noexec"]}],
    });
    let pod = json!({
        "spec": {"hostUsers": false, "containers": [container], "tolerations": [{"operator": "Gt", "value": "9"}]},
        "status": {
            "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"},
            "nodeAllocatableResourceClaimStatuses": [{"mapping": [{"name": "cpu", "quantity": "1"}]}],
        },
    });
    let group = json!({"spec": {"disruptionMode": {"all": {}}, "priority": 7, "preemptionPolicy": "Never"}});
    let trimmer = Trimmer::new(&Needs::default());
    for (api_group, kind, mut object) in [
        ("", "Pod", pod),
        ("", "Node", json!({"status": {"declaredFeatures": ["VolumeBindMountOptions"]}})),
        ("storage.k8s.io", "CSIDriver", json!({"spec": {"preventPodSchedulingIfMissing": true}})),
        ("scheduling.k8s.io", "PodGroup", group.clone()),
        ("scheduling.k8s.io", "CompositePodGroup", group),
    ] {
        object["metadata"] = json!({"name": "x"});
        let saved =
            trimmer.kinds().iter().find(|saved| saved.group == api_group && saved.kind == kind).unwrap();
        let kept = saved.trim("v1", &object).unwrap();
        assert_eq!([&kept["spec"], &kept["status"]], [&object["spec"], &object["status"]], "{kind}");
    }
}
