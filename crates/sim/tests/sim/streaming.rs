//! Inputs of several mebibytes, which are parsed a portion at a time.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::{finish, simulation};

const PODS: usize = 160;

/// Its text holds all that a scanner might take for the end of an item.
fn script() -> String {
    "- kind: \"Pod\"]}, {\\ && a &b \u{1f6a2}\n".to_owned() + &"x".repeat(20_000) + "\n"
}

fn json_items() -> Vec<Value> {
    let pod = |i| {
        let spec = json!({"containers": [{"command": [script()]}]});
        json!({"kind": "Pod", "metadata": {"name": format!("p{i:03}")}, "spec": spec})
    };
    (0..PODS).map(pod).collect()
}

fn yaml_items(first: &str, other: &str) -> String {
    let script = script().replace('\n', &format!("\n{other}      "));
    let pod = |i| {
        format!(
            "{first}kind: Pod\n{other}metadata:\n{other}  name: p{i:03}\n{other}spec:\n{other}  containers:\n\
             {other}  - command:\n{other}    - |\n{other}      {script}\n# a comment\n"
        )
    };
    (0..PODS).map(pod).collect()
}

fn json_list() -> String {
    serde_json::to_string_pretty(&json!({"apiVersion": "v1", "items": json_items(), "kind": "List"})).unwrap()
}

fn yaml_list() -> String {
    format!("apiVersion: v1\nitems:\n{}kind: List\n", yaml_items("- ", "  "))
}

struct Counted<R>(R, Arc<AtomicUsize>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|read| _ = self.1.fetch_add(*read, Relaxed))
    }
}

/// Checks that every pod is read, and returns how many bytes were in when the middle one was.
fn read_whole(bytes: Vec<u8>) -> usize {
    let [taken, at_middle] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let (mut simulation, mut seen, counts) = (simulation(), 0, [Arc::clone(&taken), Arc::clone(&at_middle)]);
    simulation.observe(move |_| {
        seen += 1;
        if seen == PODS / 2 {
            counts[1].store(counts[0].load(Relaxed), Relaxed);
        }
    });
    simulation.read_from("dump", Counted(io::Cursor::new(bytes), taken)).unwrap();
    let names: Vec<_> = simulation.run().unwrap().pods.iter().map(|pod| pod.name.to_string()).collect();
    assert_eq!(names, (0..PODS).map(|i| format!("p{i:03}")).collect::<Vec<_>>());
    at_middle.load(Relaxed)
}

#[test]
fn objects_are_read_before_the_stream_has_ended() {
    let lines: Vec<_> = json_items().iter().map(Value::to_string).collect();
    let texts = [
        json_list(),
        format!("[{}]", lines.join(",")),
        format!(r#"{{"kind":"PodList","items":[{}]}}"#, lines.join(",").replace(r#""kind":"Pod","#, "")),
        lines.join("\n"),
        lines.join("\n---\n"),
        yaml_list(),
        format!("kind: Namespace\nmetadata: {{name: once}}\n...\n{}", yaml_list()),
        format!("\u{feff}# title\n---\nkind: List\nitems:\n\n{}", yaml_items("  - ", "    "))
            .replace('\n', "\r\n"),
        yaml_items("- ", "  "),
        yaml_items("---\n", ""),
    ];
    let utf16 = format!("\u{feff}{}", yaml_list()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (case, bytes) in texts.map(String::into_bytes).into_iter().chain([utf16]).enumerate() {
        assert!(bytes.len() > read_whole(bytes), "case {case}");
    }
}

#[test]
fn a_list_whose_parts_need_each_other_is_read_whole() {
    let anchored = yaml_list()
        .replacen("- kind: Pod", "- kind: &kind Pod", 1)
        .replace("\n- kind: Pod", "\n- kind: *kind");
    let late_kind =
        yaml_list().replace("\n- kind: Pod", "\n- apiVersion: v1").replace("kind: List", "kind: PodList");
    let mixed = late_kind.replacen("- apiVersion: v1", "- kind: Pod", 1);
    for text in [anchored, late_kind, mixed] {
        assert_eq!(text.len(), read_whole(text.into_bytes()));
    }
}

#[test]
fn a_late_mistake_is_reported_at_its_line() {
    let line = |text: &str, at: usize| text[..at].matches('\n').count() + 1;
    for (text, item_start, slip) in
        [(json_list(), "\n    {", "p150\"\""), (yaml_list(), "\n- ", "p150: a: b")]
    {
        let at = text.find("p150").unwrap();
        let error = finish(simulation(), text.replace("p150", slip)).unwrap_err();
        assert_eq!(error.origin.line, Some(line(&text, at)), "{error}");

        let error = finish(simulation(), text.replace("p150", "p149")).unwrap_err();
        assert_eq!(
            error.origin.line,
            Some(line(&text, text[..at].rfind(item_start).unwrap() + 1)),
            "{error}"
        );

        let error = finish(simulation(), text.replace("p150", "p150\u{a0}")).unwrap_err();
        assert_eq!(error.origin.line, Some(line(&text, at)), "{error}");

        let mut bytes = text.clone().into_bytes();
        bytes[at] = 0xff;
        assert_eq!(finish(simulation(), bytes).unwrap_err().origin.line, Some(line(&text, at)));
    }
}

#[test]
fn the_items_of_another_kind_are_not_objects() {
    let text = yaml_list()
        .replace("apiVersion: v1", "apiVersion: example.com/v1")
        .replace("kind: List", "kind: Bundle");
    assert!(finish(simulation(), text).unwrap().pods.is_empty());
}

#[test]
fn a_mistake_in_one_long_line_is_reported_at_its_column() {
    let text = json!({"items": json_items()}).to_string();
    let text = text.trim_end_matches("]}");
    let error = finish(simulation(), text).unwrap_err().to_string();
    assert!(error.ends_with(&format!("line 1 column {}", text.len())), "{error}");
}
