//! Every configuration and manifest in the manual is read.

use serde_json::{Value, json};
use xtask::manual::{Page, repository};

use crate::workspace::{Workspace, node};

#[test]
fn every_configuration_is_valid_and_every_manifest_is_placed() {
    let workspace = Workspace::new();
    let mut large = node("large", 1000);
    large["status"]["capacity"]["nvidia.com/gpu"] = 1000.into();
    workspace.save("node.json", &[large]);
    // It needs the example's binary, whose tests read it.
    let with_plugin = Page::read(repository().join("examples/custom-plugin/bayplan.toml")).text;

    for page in Page::all() {
        for block in page.blocks("toml").chain(page.blocks("yaml")).filter(|block| *block != with_plugin) {
            workspace.write("example", block);
            if block.starts_with("labels:") || block.starts_with("annotations:") {
                workspace.save("example", &members(&serde_saphyr::from_str(block).unwrap()));
            } else if !block.contains("containers:") {
                let output = workspace.command("validate example").output().unwrap();
                // The dates in an example pass.
                let warnings = String::from_utf8_lossy(&output.stderr);
                let is_clean = warnings.lines().all(|warning| warning.contains("this booking ended at"));
                assert!(output.status.success() && is_clean, "{block}\n{output:?}");
                continue;
            }
            let report = workspace.json("simulate node.json example");
            let pods = report["pods"].as_array().unwrap();
            assert!(pods.len() > 1 && pods.iter().all(|pod| pod["node"] == "large"), "{block}\n{report}");
        }
    }
}

/// A launcher and eight workers with the `metadata` of a gang's recipe, and the labels that their controller adds.
fn members(metadata: &Value) -> Vec<Value> {
    let member = |number: u32| {
        let mut metadata = metadata.clone();
        let keys = metadata["annotations"]["bayplan.io/gang-by"].as_str().unwrap_or("run").to_owned();
        keys.split(',').for_each(|key| metadata["labels"][key] = "1".into());
        if number == 0 {
            metadata["labels"]["bayplan.io/role"] = "launcher".into();
        }
        metadata["name"] = format!("member-{number}").into();
        metadata["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": true}]);
        json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "main"}]}})
    };
    (0..9).map(member).collect()
}
