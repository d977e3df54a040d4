//! YuniKorn's routes, with the names and units that its clients expect.

use serde_json::{Value, json};

use super::{Site, assert_has};
use crate::workspace::{Workspace, pod};

fn site(workspace: &Workspace) -> Site {
    let mut mine = pod("shop", "mine", 2, None);
    mine["metadata"]["labels"]["applicationId"] = "checkout".into();
    mine["metadata"]["annotations"] =
        json!({"yunikorn.apache.org/user.info": r#"{"user": "ada", "groups": ["staff"]}"#});
    workspace.save("more.json", &[mine]);
    Site::start(workspace, "more.json")
}

#[test]
fn partitions_queues_and_nodes() {
    let workspace = Workspace::new();
    let site = site(&workspace);
    assert_has(&site.get("clusters"), &json!([{"partition": "default", "clusterName": "kubernetes"}]));
    let capacity =
        json!({"capacity": {"vcore": 8000}, "usedCapacity": {"vcore": 7000}, "utilization": {"vcore": 87}});
    assert_has(
        &site.get("partitions"),
        &json!([{"name": "default", "totalNodes": 2, "totalContainers": 3, "capacity": capacity}]),
    );
    let research = json!({
        "queuename": "root.research", "parent": "root", "isLeaf": true, "isManaged": true, "status": "Active",
        "maxResource": {"vcore": 4000}, "guaranteedResource": {"vcore": 4000},
        "allocatedResource": {"vcore": 4000}, "pendingResource": {"vcore": 2000},
    });
    assert_has(
        &site.get("partition/default/queues"),
        &json!({"queuename": "root", "partition": "default", "children": [research]}),
    );
    assert_has(&site.get("partition/default/queue/root.research"), &research);
    assert_eq!(site.get("partition/default/queue/root")["children"], Value::Null);
    assert_has(&site.get("partition/default/queue/root?subtree"), &json!({"children": [research]}));
    let node = json!({
        "nodeID": "b", "schedulable": true, "isReserved": false, "allocated": {"vcore": 3000}, "available": {"vcore": 1000},
        "allocations": [{"applicationId": "checkout", "nodeId": "b", "resource": {"vcore": 2000}}],
    });
    assert_has(&site.get("partition/default/node/b"), &node);
    assert_has(&site.get("partition/default/nodes"), &json!([node, {"nodeID": "a"}]));
    let buckets =
        json!([{"bucketName": "70-80%", "nodeNames": ["b"]}, {"bucketName": "90-100%", "numOfNodes": 1}]);
    assert_has(
        &site.get("scheduler/node-utilizations"),
        &json!([{"utilizations": [{"type": "vcore", "utilization": buckets}]}]),
    );

    site.refuses("partition/other/queues", 404, "Partition not found");
    site.refuses("partition/default/queue/root.other", 404, "Queue not found");
    site.refuses("partition/default/queue/root..a", 400, "root..a");
    site.refuses("partition/default/node/c", 404, "Node not found");
}

#[test]
fn applications_and_usage() {
    let workspace = Workspace::new();
    let site = site(&workspace);
    let application = json!({
        "applicationID": "checkout", "partition": "default", "queueName": "root.shop", "applicationState": "Running",
        "user": "ada", "groups": ["staff"], "usedResource": {"vcore": 2000}, "allocations": [{"priority": "0"}],
    });
    for route in ["application/checkout", "queue/root.shop/application/checkout"] {
        assert_has(&site.get(&format!("partition/default/{route}")), &application);
    }
    for route in [
        "queue/root.shop/applications",
        "queue/root.shop/applications/active",
        "applications/active?status=RUNNING",
    ] {
        assert_has(&site.get(&format!("partition/default/{route}")), &json!([application]));
    }
    let waiting = json!([{"pendingResource": {"vcore": 2000}, "requests": [{"resource": {"vcore": 2000}}]}]);
    assert_has(&site.get("partition/default/queue/root.research/applications"), &waiting);
    assert_eq!(site.get("partition/default/applications/completed"), json!([]));
    let below = json!([{"queuePath": "root.shop", "resourceUsage": {"vcore": 2000}, "runningApplications": ["checkout"]}]);
    let user = json!({"userName": "ada", "queues": {"queuePath": "root", "children": below}});
    assert_has(&site.get("partition/default/usage/user/ada"), &user);
    assert_has(&site.get("partition/default/usage/users"), &json!([user]));

    site.refuses("partition/default/application/other", 404, "Application not found");
    site.refuses("partition/default/queue/root.research/application/checkout", 404, "Application not found");
    site.refuses("partition/default/applications/asleep", 400, "active");
    site.refuses("partition/default/usage/user/bob", 404, "User not found");
    site.refuses("partition/default/usage/group/other", 404, "Group not found");
}

#[test]
fn configuration_events_and_metrics() {
    let workspace = Workspace::new();
    let site = site(&workspace);
    let validate = |text: &str| -> Value {
        let mut response = site.agent.post(format!("{}/ws/v1/validate-conf", site.url)).send(text).unwrap();
        serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap()
    };
    let config = site.fetch("/ws/v1/config").1;
    assert!(config.contains("name: research"), "{config}");
    assert_eq!(
        validate("partitions:\n- name: default\n  queues:\n  - name: root\n"),
        json!({"allowed": true})
    );
    let refusal = validate("partitions:\n- name: default\n  queues:\n  - name: a b\n");
    assert!(refusal["allowed"] == false && refusal["reason"].as_str().unwrap().contains("a b"), "{refusal}");
    assert_has(
        &site.get("partition/default/placementrules"),
        &json!([{"name": "provided"}, {"name": "recovery"}]),
    );

    let allocation =
        json!({"type": 2, "objectID": "checkout", "eventChangeType": 2, "eventChangeDetail": 200});
    let node = json!({"type": 3, "objectID": "a", "resource": {"resources": {"vcore": {"value": 4000}}}});
    assert_has(&site.get("events/batch"), &json!({"LowestID": 0, "EventRecords": [allocation, node]}));
    assert_eq!(site.get("events/batch?start=1&count=2")["EventRecords"].as_array().unwrap().len(), 2);
    site.refuses("events/batch?count=0", 400, "count");
    assert_has(&site.get("history/containers"), &json!([{"totalContainers": "3"}]));
    assert_has(
        &site.get("scheduler/healthcheck"),
        &json!({"Healthy": true, "HealthChecks": [{"Succeeded": true}]}),
    );
    assert_has(
        &site.get("fullstatedump"),
        &json!({"nodes": [{"partitionName": "default", "nodesInfo": [{"nodeID": "a"}]}]}),
    );

    let metrics = site.fetch("/ws/v1/metrics").1;
    for line in [
        r#"yunikorn_queue_resource{queue="root.research",resource="vcore",state="pending"} 2000"#,
        r#"yunikorn_queue_app{queue="root.shop",state="running"} 2"#,
        r#"yunikorn_root_shop_queue_container{state="allocated"} 2"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
}
