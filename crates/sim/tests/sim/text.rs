//! The report for people.

use crate::{node, pod, run};

#[test]
fn it_stays_short_for_many_pods() {
    let pods: Vec<_> = (0..200).map(|index| pod(&format!("p{index}"), "40m", "")).collect();
    let text = run(&[&node("a", ""), &pods.join("\n---\n")]).to_string();
    for part in [
        "1 node: 100 pods placed, 0 already running, 100 waiting, 0 evicted\n",
        "  default/*  100 pods  on a x100\n",
        "default/p103 and 96 more\n    0/1 nodes are available: 1 Insufficient cpu.",
        "  cpu   #################### 100%  4 of 4\n",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
    assert!(text.lines().count() < 20, "{text}");
}

#[test]
fn control_characters_in_names_are_escaped() {
    let [placed, waiting] = [r#""\e[2J""#, r#""b\rc""#];
    let text = run(&[
        &node(r#""\a""#, ""),
        &pod(placed, "1", ""),
        &pod(waiting, "9", ""),
        r#"{kind: X, apiVersion: "\e/v1"}"#,
    ])
    .to_string();
    assert!(text.contains(r"default/\u{1b}[2J") && text.contains(r"default/b\rc"), "{text}");
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}
