//! Flavors and reserved room, in what the commands print.

use serde_json::{Value, json};

use crate::workspace::Workspace;

const OFFLINE: &str = "--config queues.toml --from cluster.json";
const SIMULATE: &str = "simulate cluster.json --config queues.toml";

/// Expects `rows` to follow one another in `text`, however its columns are padded. Bars are left out.
#[track_caller]
fn assert_rows(text: &str, rows: &[&str]) {
    let is_bar = |word: &str| word.chars().all(|c| "#.".contains(c));
    let row = |line: &str| line.split(' ').filter(|word| !is_bar(word)).collect::<Vec<_>>().join(" ");
    let all: Vec<_> = text.lines().map(row).collect();
    assert!(all.windows(rows.len()).any(|window| window == rows), "{rows:#?} is not in\n{text}");
}

fn queue<'a>(answer: &'a Value, path: &str) -> &'a Value {
    answer["partitions"][0]["queues"].as_array().unwrap().iter().find(|queue| queue["path"] == path).unwrap()
}

/// The CPU that is used, entitled, guaranteed and allowed.
fn cpu(figures: &Value) -> [Option<f64>; 4] {
    ["used", "entitled", "guaranteed", "max"].map(|key| figures[key]["cpu"].as_f64())
}

#[test]
fn queues_has_a_row_for_each_flavor_below_its_resource() {
    let workspace = Workspace::with_flavors();
    assert_rows(
        &workspace.text(&format!("queues {OFFLINE}")),
        &[
            "queue resource of its share used entitled guaranteed reserved max asked for running waiting",
            "root cpu 50% 8 16 - - - 5 3 1",
            "on fast 37% 3 8 - -",
            "on slow 62% 5 8 - -",
            "research cpu 175% 7 4 4 - - 5 2 1",
            "on fast 75% 3 4 4 6",
            "on slow 50% 4 - - -",
            "shop cpu 50% 1 2 2 2 - - 1 0",
            "on fast 0% 0 - - 0",
            "on slow 12% 1 - - -",
        ],
    );
    let answer = workspace.json(&format!("queues {OFFLINE}"));
    assert_eq!(cpu(&queue(&answer, "root.research")["flavors"][0]), [3.0, 4.0, 4.0, 6.0].map(Some));
    assert_eq!(queue(&answer, "root.shop")["reserved"], json!({"cpu": 2.0}));
}

#[test]
fn an_explanation_has_the_queues_share_by_flavor() {
    let (workspace, line) = (Workspace::with_flavors(), format!("explain research/second {OFFLINE}"));
    assert_rows(
        &workspace.text(&line),
        &["Its queue's share", "used entitled max", "cpu 7 4 -", "on fast 3 4 6", "on slow 4 - -"],
    );
    let shares = &workspace.json(&line)["shares"];
    assert_eq!([0, 1, 2].map(|at| shares[at]["flavor"].as_str()), [None, Some("fast"), Some("slow")]);
    assert_eq!(cpu(&shares[1]), [3.0, 4.0, 4.0, 6.0].map(Some));
}

#[test]
fn the_report_has_them_too() {
    let workspace = Workspace::with_flavors();
    assert_rows(
        &workspace.text(SIMULATE),
        &[
            "queue resource guaranteed reserved entitled used waiting max",
            "root cpu 16 8 5",
            "on fast 8 3",
            "on slow 8 5",
            "research cpu 4 4 7 5",
            "on fast 4 4 3 6",
            "on slow - 4",
            "shop cpu 2 2 2 1 0",
            "on fast - 0 0",
            "on slow - 1",
        ],
    );
    let report = workspace.json(SIMULATE);
    let fast = &queue(&report, "root.research")["flavors"][0];
    assert_eq!((&fast["name"], cpu(fast)), (&json!("fast"), [3000.0, 4000.0, 4000.0, 6000.0].map(Some)));
    assert_eq!(queue(&report, "root.shop")["reserved"], json!({"cpu": 2000}));
}

#[test]
fn a_difference_says_what_moves_in_each_flavor() {
    let workspace = Workspace::with_flavors();
    let today = std::fs::read_to_string(workspace.0.path().join("queues.toml")).unwrap();
    let wider = today.replace("guaranteed.cpu = 4, max.cpu = 6", "guaranteed.cpu = 8");
    workspace.write("wider.toml", &wider.replace("reserved.cpu = 2", "reserved.cpu = 1"));
    let line = format!("{SIMULATE} --try-config wider.toml");
    let text = workspace.text(&line);
    assert_rows(&text, &["root.shop cpu entitled 2 -> 1 uses 1 reserved 2 -> 1"]);
    assert_rows(
        &text,
        &[
            "Shares by flavor",
            "root cpu on fast entitled 8 uses 3 -> 8",
            "root.research cpu on fast entitled 4 -> 8 uses 3 -> 8 guaranteed 4 -> 8 max 6 -> -",
        ],
    );
    assert_eq!(
        workspace.json(&line)["flavorShares"][1],
        json!({
            "partition": "default", "queue": "root.research", "flavor": "fast", "resource": "cpu",
            "entitled": [4000, 8000], "used": [3000, 8000], "guaranteed": [4000, 8000], "max": [6000, null],
        })
    );
    assert_eq!(workspace.json(&format!("{SIMULATE} --try-config queues.toml"))["flavorShares"], json!([]));
}

#[test]
fn without_them_the_text_has_no_column_or_section_for_them() {
    let workspace = Workspace::new();
    for line in [&format!("queues {OFFLINE}"), &format!("explain research/second {OFFLINE}"), SIMULATE] {
        let text = workspace.text(line);
        assert!(
            ["  guaranteed", "  reserved", "queue's share"].iter().all(|part| !text.contains(part)),
            "{text}"
        );
    }
}
