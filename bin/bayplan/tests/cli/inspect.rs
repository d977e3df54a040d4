//! `bayplan explain`, `queues`, `nodes` and `completions`, with no cluster.

use serde_json::json;

use crate::workspace::{Workspace, pod};

const OFFLINE: &str = "--config queues.toml --from cluster.json";

#[test]
fn a_waiting_pod_has_one_cause_and_the_smallest_change() {
    let workspace = Workspace::new();
    let advice = "aise the limit of queue root.research from cpu=4 to 6";
    workspace.prints(
        &format!("explain research/second {OFFLINE}"),
        &["root.research is limited to cpu=4", advice],
    );
    let answer = workspace.json(&format!("explain research/second {OFFLINE}"));
    assert_eq!((&answer["cause"], &answer["remedies"][0]["node"]), (&json!("limit"), &json!("b")));
    assert_eq!(
        ["limit", "used", "requested"].map(|key| answer["limit"][key].as_f64()),
        [4.0, 4.0, 2.0].map(Some)
    );
}

#[test]
fn a_job_may_be_named_in_any_of_kubectls_ways() {
    let workspace = Workspace::new();
    for line in ["research/second-job", "second-job -n research", "job/second-job -n research"] {
        assert_eq!(workspace.json(&format!("explain {line} {OFFLINE}"))["pod"], "second");
    }
    workspace.prints(&format!("explain {OFFLINE} research/second-job"), &["research/second"]);
    workspace.refuses(&format!("explain shop/second {OFFLINE}"), "shop/second");
    workspace.refuses(&format!("explain a/b/c {OFFLINE}"), "write NAMESPACE/NAME");
}

#[test]
fn a_placeable_pod_has_the_scores_of_its_turn() {
    let workspace = Workspace::new();
    workspace.save("more.json", &[crate::workspace::node("c", 100), pod("shop", "new", 1, None)]);
    workspace.prints(
        &format!("explain shop/new {OFFLINE} more.json"),
        &["It would go to node c", "NodeResourcesFit"],
    );
    let ranking = &workspace.json(&format!("explain shop/new {OFFLINE} more.json"))["ranking"];
    let points =
        ranking[0]["scores"].as_array().unwrap().iter().map(|score| score["points"].as_u64().unwrap());
    assert_eq!((ranking[0]["total"].as_u64(), &ranking[1]["node"]), (Some(points.sum()), &json!("b")));
}

#[test]
fn queues_and_nodes_at_a_glance() {
    let workspace = Workspace::new();
    workspace.prints(&format!("queues {OFFLINE}"), &["research", "shop"]);
    let queues = &workspace.json(&format!("queues {OFFLINE}"))["partitions"][0]["queues"];
    let research = queues.as_array().unwrap().iter().find(|queue| queue["path"] == "root.research").unwrap();
    let figures = ["used", "entitled", "max", "waiting"].map(|key| research[key]["cpu"].as_f64());
    assert_eq!(figures, [4.0, 4.0, 4.0, 2.0].map(Some));
    workspace.prints(&format!("nodes {OFFLINE}"), &["cpu"]);
}

#[test]
fn idle_room_on_a_cordoned_node_is_no_part_of_a_total() {
    let (workspace, mut cordoned) = (Workspace::new(), crate::workspace::node("c", 100));
    cordoned["spec"]["unschedulable"] = true.into();
    workspace.save("more.json", &[cordoned, pod("shop", "old", 2, Some("c"))]);
    workspace.prints(&format!("nodes {OFFLINE} more.json"), &["7 of 10", "2/100"]);
    workspace.prints(&format!("nodes --by none {OFFLINE} more.json"), &["7/10"]);
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let (workspace, mut odd) = (Workspace::new(), pod("shop", "odd", 1, None));
    odd["spec"]["schedulingGates"] = json!([{"name": "x\u{1b}[2J\nforged"}]);
    workspace.save("more.json", &[odd]);
    let text = workspace.text(&format!("explain shop/odd {OFFLINE} more.json"));
    assert!(text.contains("forged") && !text.contains('\u{1b}') && !text.contains("\nforged"), "{text}");
}

#[test]
fn with_nobody_to_ask_it_names_the_ways() {
    Workspace::new().refuses("queues --kubeconfig missing", "--server");
}

#[test]
fn there_are_completions_and_examples() {
    let workspace = Workspace::new();
    for shell in ["bash", "zsh", "fish"] {
        workspace.prints(&format!("completions {shell}"), &["explain", "try-config"]);
    }
    for command in ["jobs", "explain", "queues", "nodes", "snapshot", "simulate"] {
        workspace.prints(&format!("{command} --help"), &["Examples:"]);
    }
}
