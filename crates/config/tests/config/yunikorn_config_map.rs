//! Finding the queue file in YuniKorn's ConfigMaps.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bayplan_config::{Config, Source};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::{assert_errors, assert_warnings, config, registry};

const QUEUES: &str = "partitions: [{queues: [{name: a, submitacl: '*'}]}]";
const OTHER: &str = "partitions: [{queues: [{name: other, submitacl: '*'}]}]";

fn map(name: &str, mut parts: Value) -> String {
    parts["kind"] = "ConfigMap".into();
    parts["metadata"] = json!({"name": name});
    format!("{parts}\n---\n")
}

fn gzip(text: &str) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}

#[test]
fn every_wrapping_gives_the_same_queues() {
    let configs = |parts| map("yunikorn-configs", parts);
    let defaults = |data: Value| map("yunikorn-defaults", json!({"data": data}));
    let plain = configs(json!({"data": {"queues.yaml": QUEUES}}));
    for text in [
        plain.clone(),
        format!("queues.yaml: |\n  {QUEUES}"),
        map("anything", json!({"data": {"queues.yaml": QUEUES}})),
        configs(json!({"binaryData": {"queues.yaml": BASE64_STANDARD.encode(QUEUES)}})),
        configs(json!({"binaryData": {"queues.yaml.GZ": gzip(QUEUES)}, "data": {"queues.yaml": OTHER}})),
        configs(json!({"data": {"service.policyGroup": "mine", "mine.yaml": QUEUES, "queues.yaml": OTHER}})),
        plain + &defaults(json!({"queues.yaml": OTHER})),
        defaults(json!({"mine.yaml": QUEUES})) + &configs(json!({"data": {"service.policyGroup": "mine"}})),
        defaults(json!({"log.level": "0"})) + QUEUES,
    ] {
        assert_eq!(config(text.as_str()), config(QUEUES), "{text}");
    }
}

#[test]
fn the_overlay_works_across_files_in_either_order() {
    let mut sources = [("yunikorn-configs", QUEUES), ("yunikorn-defaults", OTHER)]
        .map(|(name, queues)| Source::new(name, map(name, json!({"data": {"queues.yaml": queues}}))));
    for _ in 0..2 {
        assert_eq!(Config::from_sources(&sources, &registry()).unwrap().config, config(QUEUES));
        sources.reverse();
    }
}

#[test]
fn with_no_queue_file_each_namespace_gets_a_queue() {
    let built_in = config(
        "partitions: [{queues: [{name: root, submitacl: '*'}], placementrules: [{name: tag, value: namespace, create: true}]}]",
    );
    for data in [Value::Null, json!({"queues.yaml": ""}), json!({"queues.yaml": "# none yet\n"})] {
        let text = map("yunikorn-configs", json!({"data": data}));
        assert_eq!(config(text.as_str()), built_in);
        assert_warnings(
            &text,
            &["f:1: queues.yaml is missing or empty, so YuniKorn's built-in queues apply"],
        );
    }
}

#[test]
fn other_keys_are_warned_of() {
    assert_warnings(
        &map(
            "yunikorn-configs",
            json!({"data": {"queues.yaml": QUEUES, "log.level": "0", "old.yaml": OTHER}}),
        ),
        &[
            r#"f:1: data."log.level": this has no effect: set the level with RUST_LOG"#,
            r#"f:1: data."old.yaml": this has no effect: the queue file is queues.yaml"#,
        ],
    );
}

#[test]
fn a_queue_file_that_cannot_be_read_is_never_taken_for_an_empty_one() {
    let packed = |text: &str| map("yunikorn-configs", json!({"binaryData": {"queues.yaml.gz": text}}));
    for (text, cause) in [
        ("!".to_owned(), "this is not base64"),
        (BASE64_STANDARD.encode(QUEUES), "this is not gzip data"),
        (gzip(&" ".repeat(17 << 20)), "this unpacks to more than 16 MiB"),
    ] {
        assert_errors(packed(&text), &[&format!(r#"f:1: binaryData."queues.yaml.gz": {cause}"#)]);
    }
    assert_errors(
        packed(&gzip(QUEUES)).repeat(2),
        &["f:3: this ConfigMap of YuniKorn's is already given at f:1"],
    );
    assert_errors(
        "queues.yaml: |\n  partitions:\n  - queue: []",
        &["f:3: partitions[0]: queues is missing", "f:3: partitions[0].queue: unknown key"],
    );
    assert_errors("queues.yaml: '['", &["f:1: not valid YAML"]);
}
