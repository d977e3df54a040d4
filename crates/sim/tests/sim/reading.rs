//! Every way of saving the same objects gives the same result.

use std::fs;

use crate::{finish, node, places, pod, run, simulation};

const YAML: &str = "\
metadata:
  name: a
status:
  capacity:
    cpu: 1
kind: Node
---
kind: Pod
metadata:
  name: p
spec:
  containers:
    - resources:
        requests:
          cpu: 0.5
";
const NODE: &str = r#""metadata": {"name": "a"}, "status": {"capacity": {"cpu": "1"}}"#;
const POD: &str =
    r#""metadata": {"name": "p"}, "spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}"#;

#[test]
fn encodings_and_layouts_read_like_a_clean_file() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{YAML}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let (node, pod) = (format!(r#"{{{NODE}, "kind": "Node"}}"#), format!(r#"{{{POD}, "kind": "Pod"}}"#));
    let texts = [
        format!("\u{feff}{YAML}"),
        YAML.replace('\n', "\r\n"),
        YAML.replace("name: p", "name: p\n  annotations: {commit: 1234e5678}"),
        format!("# title\n---\n---\n{YAML}...\n---\n# nothing\n---\nnull\n"),
        format!("{node}{pod}\n"),
        format!("{node}\n---\n{pod}"),
        format!("[{node}, {pod}]"),
        format!("- {node}\n- {pod}"),
        format!(r#"{{"items": [{node}, {pod}], "kind": "List"}}"#),
        format!(
            r#"{{"items": [{{{NODE}}}], "kind": "NodeList"}} {{"kind": "PodList", "items": [{{{POD}}}]}}"#
        ),
        format!(
            "items:\n- {{kind: NodeList, items: [{{{NODE}}}]}}\n- {pod}\nkind: List\n---\nkind: List\nitems:\n"
        ),
        format!("kind: List\nbase: &base {{{POD}}}\nitems:\n- {node}\n- {{<<: *base, kind: Pod}}"),
    ];
    let clean = run(&[YAML]);
    assert_eq!((places(&clean).as_str(), clean.resources[0].requested), ("p@a", 500));
    for bytes in
        texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(
            finish(simulation(), &bytes).unwrap_or_else(|error| panic!("{text}: {error}")),
            clean,
            "{text}"
        );
    }
}

#[test]
fn a_no_break_space_in_place_of_any_space_is_harmless_or_named_with_its_line() {
    let gang = "  name: p # the pod\n  labels: {bayplan.io/gang: g}\n  annotations:\n    bayplan.io/min-members: '2'";
    let json = format!("{{{NODE},\n \"kind\": \"Node\"}}\n");
    for clean in [YAML.replace("  name: p", gang), format!("kind: List\nitems:\n- {}\n", node("a", "")), json]
    {
        let expected = run(&[&clean]);
        let spaces = clean.match_indices(' ').map(|(at, _)| at..at + 1);
        for range in spaces.chain(clean.match_indices('\n').map(|(at, _)| at..at)) {
            let (mut text, line) = (clean.clone(), clean[..range.start].split('\n').count());
            text.replace_range(range, "\u{a0}");
            match finish(simulation(), &text) {
                Ok(report) => assert_eq!(report, expected, "line {line} of\n{text}"),
                Err(error) => {
                    let named = format!("in.yaml:{line}: this line has a no-break space (U+00A0)");
                    assert!(error.to_string().starts_with(&named), "line {line}: {error}\n{text}");
                }
            }
        }
    }
}

#[test]
fn a_no_break_space_is_allowed_in_free_text_and_in_what_a_cluster_has_taken() {
    let report = run(&[
        &node("a", ""),
        "kind: ConfigMap\ndata: {note: \u{a0}a}",
        "{kind: Pod, metadata: {name: new, annotations: {note: a\u{a0}}}, spec: {containers: [{args: [\u{a0}a]}]}}",
        "{kind: Pod, metadata: {name: old, resourceVersion: '1'}, spec: {containers: [{workingDir: /a\u{a0}}]}}",
    ]);
    assert_eq!(places(&report), "new@a old@a");
}

#[test]
fn a_hash_that_looks_like_a_huge_number_keeps_its_text() {
    let node = node("a", "").replace("name: a", "name: a, labels: {é: x, commit: &own 1234e5678}");
    let wants = |name, commit: &str| pod(name, "1", &format!("nodeSelector: {{commit: {commit}}}"));
    let report = run(&[&node, &wants("same", "'1234e5678'"), &wants("other", "8765e4321")]);
    assert_eq!(places(&report), "same@a other@-");
}

#[test]
fn a_leading_zero_means_octal_as_it_does_to_kubectl() {
    assert_eq!(run(&[&node("a", ""), &pod("p", "010", "nodeName: a")]).resources[0].requested, 8000);
}

#[test]
fn a_list_in_place_of_a_map_is_refused() {
    let error = finish(simulation(), pod("p", "1", "affinity: [{nodeAffinity: {}}]")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "in.yaml:1: Pod default/p: spec.affinity: invalid type: sequence, expected a map of fields"
    );
}

#[test]
fn a_dump_may_be_larger_than_the_parser_allows_by_default() {
    let map = format!("kind: ConfigMap\ndata: [{}]\n---\n", "1,".repeat(250));
    assert_eq!(run(&[&map.repeat(1100)]).skipped["ConfigMap"], 1100);
}

#[test]
fn aliases_that_multiply_the_text_are_refused() {
    let levels =
        (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    let text = ["kind: ConfigMap\nl0: &l0 [x]\n".to_owned()].into_iter().chain(levels).collect::<String>();
    assert!(finish(simulation(), text).unwrap_err().to_string().contains("its aliases stand for far more"));
}

#[test]
fn a_folder_is_read_in_order_of_name_without_its_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    assert!(simulation().read_path(folder.path()).unwrap_err().to_string().contains("holds no .yaml"));

    fs::create_dir(path("b")).unwrap();
    fs::write(path("c.YAML"), pod("third", "2", "")).unwrap();
    fs::write(path("b/pod.yml"), pod("second", "2", "")).unwrap();
    fs::write(path("a.yaml"), format!("{}\n---\n{}", node("a", ""), pod("first", "2", ""))).unwrap();
    fs::write(path("README.md"), "text").unwrap();
    fs::write(path(".hidden.yaml"), "text").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), path("b/loop")).unwrap();

    let mut simulation = simulation();
    simulation.read_path(folder.path()).unwrap();
    assert_eq!(places(&simulation.run().unwrap()), "first@a second@a third@-");
}

#[test]
fn other_kinds_are_counted() {
    let report = run(&["{kind: Secret}", "{kind: Secret}", "{apiVersion: example.com/v1, kind: Job}"]);
    assert_eq!(Vec::from_iter(report.skipped), [("Job.example.com".to_owned(), 1), ("Secret".to_owned(), 2)]);
}

#[test]
fn an_empty_file_and_a_missing_node_get_warnings() {
    assert_eq!(run(&["# nothing"]).warnings[0], "in.yaml holds no object");
    let stray = run(&[&node("a", ""), &pod("p", "1", "nodeName: b")]);
    assert_eq!(stray.warnings, ["pods on nodes that are not in the input, or not selected: 1"]);
}
