//! `helm`, kept from its user's own clusters, caches and plugins.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::Tool;

use crate::{file, run};

pub(crate) const CHART: &str = "bin/bayplan/deploy/chart";
pub(crate) const NAMESPACE: &str = "bayplan-system";

pub(crate) struct Helm {
    program: PathBuf,
    home: TempDir,
}

/// The objects of a release.
#[derive(Debug)]
pub(crate) struct Manifest(pub(crate) Vec<Value>);

impl Helm {
    pub(crate) fn find_or_skip() -> Option<Self> {
        Some(Self { program: Tool::Helm.find_or_skip()?, home: tempfile::tempdir().unwrap() })
    }

    /// A command that has an image and then these `values`.
    pub(crate) fn command(&self, arguments: &[&str], values: &Value) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", self.home.path().join("none"));
        command.args(arguments).arg(file(CHART)).args(["--namespace", NAMESPACE]);
        for (name, values) in
            [("image", &json!({"image": {"repository": "example.invalid/bayplan"}})), ("own", values)]
        {
            let path = self.home.path().join(name);
            fs::write(&path, values.to_string()).unwrap();
            command.arg("--values").arg(path);
        }
        command
    }

    /// Renders a release with no cluster.
    pub(crate) fn template(&self, release: &str, values: &Value) -> Result<Manifest, String> {
        let yaml = run(&mut self.command(&["template", "--kube-version=1.30.0", release], values))?;
        Ok(Manifest(serde_saphyr::from_multiple(&yaml).unwrap()))
    }

    /// Installs or upgrades a release, and returns its notes.
    #[track_caller]
    pub(crate) fn install(&self, kubeconfig: &Path, release: &str, values: &Value) -> String {
        let mut command = self.command(&["upgrade", "--install", "--create-namespace", release], values);
        run(command.env("KUBECONFIG", kubeconfig)).unwrap_or_else(|said| panic!("{said}"))
    }
}

impl Manifest {
    pub(crate) fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    #[track_caller]
    pub(crate) fn first<'a>(&'a self, kind: &'a str) -> &'a Value {
        self.all(kind).next().unwrap_or_else(|| panic!("there is no {kind}"))
    }
}
