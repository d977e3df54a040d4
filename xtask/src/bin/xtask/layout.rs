//! The rules for how the workspace's crates depend on each other.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{cargo, parts};

const NO_KUBERNETES: &[&str] = &["k8s-openapi", "kube", "kube-client", "kube-core", "kube-runtime", "tokio"];
const NO_CLIENT: &[&str] = &["kube-client", "kube-runtime", "tokio"];
const LOCKING: &str = "bayplan-locking";

/// Each crate may use only those before it, and must build without the packages beside it.
const LAYERS: [(&str, &[&str]); 20] = [
    ("xtask", NO_KUBERNETES),
    ("bayplan-resources", NO_KUBERNETES),
    (LOCKING, NO_KUBERNETES),
    ("bayplan-objects", NO_KUBERNETES),
    ("bayplan-framework", NO_KUBERNETES),
    ("bayplan-plugins", NO_KUBERNETES),
    ("bayplan-scheduler", NO_KUBERNETES),
    ("bayplan-config", NO_KUBERNETES),
    ("bayplan-kubernetes", NO_CLIENT),
    ("bayplan-shim", &[]),
    ("bayplan-sim", NO_CLIENT),
    ("bayplan-soak", &[]),
    ("bayplan-bench", &[]),
    ("bayplan-web", &[]),
    ("bayplan", &[]),
    ("custom-plugin", &[]),
    ("permit-plugin", &[]),
    ("embed", NO_KUBERNETES),
    ("resources-alone", NO_KUBERNETES),
    ("locking-alone", NO_KUBERNETES),
];

/// The parts of `cargo metadata` that the rules need.
#[derive(Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_members")]
    members: Vec<String>,
    packages: Vec<Package>,
    resolve: Resolve,
}

#[derive(Default, Deserialize)]
pub(crate) struct Package {
    id: String,
    pub(crate) name: String,
    pub(crate) manifest_path: PathBuf,
    /// The only registries that it may go to.
    publish: Option<Vec<String>>,
    dependencies: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    name: String,
    kind: Option<Kind>,
    features: Vec<String>,
}

/// A normal dependency has no kind.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Dev,
    Build,
}

#[derive(Deserialize)]
struct Resolve {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    deps: Vec<Edge>,
}

#[derive(Deserialize)]
struct Edge {
    pkg: String,
    dep_kinds: Vec<EdgeKind>,
}

#[derive(Deserialize)]
struct EdgeKind {
    kind: Option<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Build {
    Library,
    Tests,
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let json = cargo::output(
            "metadata --locked --format-version 1 --all-features --filter-platform host-tuple",
        )?;
        serde_json::from_slice(&json).context("cannot read the output of `cargo metadata`")
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problems = self.problems();
        ensure!(problems.is_empty(), "the workspace breaks its layout:\n  {}", problems.join("\n  "));
        eprintln!("The {} crates keep to their layers.", self.members.len());
        parts::check()
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.members().filter(|package| package.publish.is_none())
    }

    fn members(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| self.members.contains(&package.id))
    }

    fn problems(&self) -> Vec<String> {
        let layer_of = |name: &str| LAYERS.iter().position(|(layer, _)| *layer == name);
        let mut problems = Vec::new();
        for package in self.members() {
            let name = &package.name;
            let Some(layer) = layer_of(name) else {
                problems.push(format!("{name} has no layer; add it to LAYERS in {}", file!()));
                continue;
            };
            for used in &package.dependencies {
                if layer_of(&used.name).is_some_and(|other| other > layer) {
                    problems.push(format!("{name} uses {}, which is a later layer", used.name));
                }
            }
            if let Some(chain) = self.chain(package, Build::Library, LAYERS[layer].1) {
                problems.push(format!("{name} must build without what it reaches by {chain}"));
            }
            problems.extend(self.detection_problem(package));
        }
        problems
    }

    /// Deadlock detection is on in every test that can take a lock, and never forced on outside tests.
    fn detection_problem(&self, package: &Package) -> Option<String> {
        let name = &package.name;
        let strict = |kind| {
            let mut declared =
                package.dependencies.iter().filter(|used| used.name == LOCKING && used.kind == kind);
            declared.any(|used| used.features.iter().any(|feature| feature == "strict"))
        };
        if strict(None) {
            return Some(format!(
                "{name} enables {LOCKING}'s `strict` outside tests; move it to [dev-dependencies]"
            ));
        }
        let chain = self.chain(package, Build::Tests, &[LOCKING]).filter(|_| !strict(Some(Kind::Dev)))?;
        Some(format!(
            "{name} is tested without deadlock detection ({chain}); add to its [dev-dependencies]: \
             {LOCKING} = {{ workspace = true, features = [\"strict\"] }}"
        ))
    }

    /// The shortest chain of dependencies from `start` to a package named in `targets`.
    fn chain(&self, start: &Package, build: Build, targets: &[&str]) -> Option<String> {
        let mut unvisited: BTreeMap<_, _> =
            self.packages.iter().map(|package| (&package.id, package)).collect();
        let mut queue = VecDeque::from([(start, start.name.clone())]);
        while let Some((package, chain)) = queue.pop_front() {
            if targets.contains(&package.name.as_str()) {
                return Some(chain);
            }
            let with_dev = build == Build::Tests && package.id == start.id;
            let linked = |edge: &EdgeKind| edge.kind.is_none() || (with_dev && edge.kind == Some(Kind::Dev));
            let edges =
                self.resolve.nodes.iter().filter(|node| node.id == package.id).flat_map(|node| &node.deps);
            for edge in edges.filter(|edge| edge.dep_kinds.iter().any(linked)) {
                queue.extend(
                    unvisited.remove(&edge.pkg).map(|next| (next, format!("{chain} -> {}", next.name))),
                );
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The problems of a workspace given as lines of `USER USED [dev] [strict]`.
    fn problems(lines: &[&str]) -> Vec<String> {
        let edges: Vec<Vec<_>> = lines.iter().map(|line| line.split(' ').collect()).collect();
        let names: BTreeSet<_> = edges.iter().flat_map(|words| [words[0], words[1]]).collect();
        let mut workspace =
            Workspace { members: vec![], packages: vec![], resolve: Resolve { nodes: vec![] } };
        for name in names {
            let (mut dependencies, mut deps) = (vec![], vec![]);
            for words in edges.iter().filter(|words| words[0] == name) {
                let kind = words.contains(&"dev").then_some(Kind::Dev);
                let features = words.contains(&"strict").then(|| "strict".to_owned()).into_iter().collect();
                dependencies.push(Declared { name: words[1].into(), kind, features });
                deps.push(Edge { pkg: words[1].into(), dep_kinds: vec![EdgeKind { kind }] });
            }
            workspace.members.extend(name.starts_with("bayplan").then(|| name.to_owned()));
            workspace.packages.push(Package {
                id: name.into(),
                name: name.into(),
                dependencies,
                ..Package::default()
            });
            workspace.resolve.nodes.push(Node { id: name.into(), deps });
        }
        workspace.problems()
    }

    #[test]
    fn a_crate_may_use_only_earlier_layers() {
        assert_eq!(problems(&["bayplan-plugins bayplan-framework"]), [""; 0]);
        assert_eq!(
            problems(&["bayplan-framework bayplan-plugins dev"]),
            ["bayplan-framework uses bayplan-plugins, which is a later layer"]
        );
        assert!(problems(&["bayplan-new serde"])[0].starts_with("bayplan-new has no layer"));
    }

    #[test]
    fn a_banned_package_is_found_however_deep_but_tests_may_use_it() {
        assert_eq!(problems(&["bayplan-sim k8s-openapi", "bayplan-sim tokio dev"]), [""; 0]);
        assert_eq!(
            problems(&["bayplan-sim bayplan-shim", "bayplan-shim hyper", "hyper tokio"]),
            [
                "bayplan-sim must build without what it reaches by bayplan-sim -> bayplan-shim -> hyper -> tokio"
            ]
        );
    }

    #[test]
    fn whatever_can_take_a_lock_is_tested_with_detection() {
        let sound = [
            "bayplan-locking bayplan-locking dev strict",
            "bayplan-objects bayplan-locking",
            "bayplan-objects bayplan-locking dev strict",
        ];
        let with = |line| problems(&[&sound[..], &[line]].concat()).join("\n");
        assert_eq!(problems(&sound), [""; 0]);
        assert!(problems(&sound[1..])[0].starts_with("bayplan-locking is tested without"));
        assert!(with("bayplan-web bayplan-objects").starts_with("bayplan-web is tested without"));
        assert!(with("bayplan-web bayplan-objects dev").starts_with("bayplan-web is tested without"));
        assert!(with("bayplan-web bayplan-locking strict").contains("outside tests"));
    }
}
