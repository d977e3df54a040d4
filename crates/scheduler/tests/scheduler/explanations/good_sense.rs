//! Advice that would work, and that nobody would follow.

use bayplan_framework::model::{Taint, TaintEffect};
use bayplan_framework::testing::{node, pod};

use super::advice;
use crate::harness::{TestCluster, queues};

fn new_cluster(nodes: usize) -> TestCluster {
    TestCluster::new(queues(&["a:"])).with_nodes(nodes, "cpu=4")
}

fn all_advice(cluster: &mut TestCluster, name: &str) -> String {
    cluster.run(0);
    advice(&cluster.explain(name)).join("; ")
}

#[test]
fn a_gang_that_has_lost_a_node_is_not_told_to_end_its_own_members() {
    let mut cluster = new_cluster(3);
    cluster.create_many(3, "m", "cpu=4; queue a; gang g 3").run(0);
    let lost = cluster.node_of("m2");
    cluster.remove_node(&lost).delete("m2").create("m3", "cpu=4; queue a; gang g 3");
    let said = all_advice(&mut cluster, "m3");
    assert!(said.contains("add a node") && !said.contains("default/m"), "{said}");
}

#[test]
fn a_job_is_told_to_wait_for_others_and_not_for_itself() {
    let mut cluster = new_cluster(2);
    cluster.create("own", "cpu=4; queue a; job sweep").run(0);
    cluster.create("other", "cpu=4; queue a").run(0);
    cluster.create("p", "cpu=4; queue a; job sweep");
    let said = all_advice(&mut cluster, "p");
    assert!(said.contains("end or wait for default/other") && !said.contains("default/own"), "{said}");
}

#[test]
fn only_a_pod_that_is_of_use_elsewhere_is_told_to_leave_its_node() {
    let mut cluster = new_cluster(2);
    cluster.create("first", "cpu=4; queue a; on n0; critical").run(0);
    cluster.create("agent", "cpu=1; queue a; only n0; agent").create("plain", "cpu=1; queue a; only n0");
    assert!(all_advice(&mut cluster, "plain").contains("node selector"));
    assert!(!all_advice(&mut cluster, "agent").contains("node selector"));
}

#[test]
fn a_higher_priority_is_suggested_only_if_some_pod_has_it() {
    let mut cluster = new_cluster(2);
    cluster.create_many(2, "low", "cpu=3; queue a").run(0);
    cluster.create("p", "cpu=3; queue a");
    assert!(!all_advice(&mut cluster, "p").contains("priority"));
    cluster.create("dormant", "cpu=1; queue a; priority 5000; gated later");
    cluster.create("important", "cpu=1; queue a; priority 1000");
    let said = all_advice(&mut cluster, "p");
    assert!(said.contains("raise its priority to 1000"), "{said}");
}

#[test]
fn nobody_is_sent_to_the_control_plane_or_told_to_ask_for_a_sliver() {
    let mut cluster = new_cluster(1);
    let taint = Taint::new("node-role.kubernetes.io/control-plane", "", TaintEffect::NoSchedule);
    cluster.node(node("master", "cpu=4").taint(taint)).create("first", "cpu=3900m; queue a").run(0);
    cluster.create("p", "cpu=4; queue a");
    assert_eq!(all_advice(&mut cluster, "p"), "end or wait for default/first; add a node like n0");
}

#[test]
fn nobody_is_told_to_run_on_another_architecture() {
    let mut cluster = new_cluster(1);
    cluster
        .pod(pod("arm", "cpu=1").selects("kubernetes.io/arch", "arm64"))
        .pod(pod("zoned", "cpu=1").selects("zone", "b"));
    for name in ["arm", "zoned"] {
        cluster.edit_pod(name, |pod| pod.queue("a"));
        assert_eq!(all_advice(&mut cluster, name).contains("node selector"), name == "zoned");
    }
}

#[test]
fn nobody_is_told_to_end_a_service_or_a_protected_pod() {
    for (running, is_named) in [("a; job other", true), ("a; service web 1", false), ("safe", false)] {
        let mut cluster = TestCluster::new(queues(&["a:", "safe: protected"])).with_nodes(1, "cpu=4");
        cluster.create("first", &format!("cpu=4; queue {running}")).run(0);
        cluster.create("p", "cpu=4; queue a");
        let said = all_advice(&mut cluster, "p");
        assert!(
            said.contains("add a node") && said.contains("default/first") == is_named,
            "{running}: {said}"
        );
    }
}

#[test]
fn only_a_pod_that_asks_for_gpus_is_told_to_tolerate_their_taint() {
    let mut cluster = new_cluster(0);
    let taint = Taint::new("nvidia.com/gpu", "", TaintEffect::NoSchedule);
    cluster.node(node("gpus", "cpu=4,nvidia.com/gpu=4").taint(taint));
    cluster.create("plain", "cpu=1; queue a").create("trains", "nvidia.com/gpu=1; queue a");
    assert!(all_advice(&mut cluster, "trains").contains("tolerate"));
    assert!(!all_advice(&mut cluster, "plain").contains("tolerate"));
}
