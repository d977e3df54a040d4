//! `cargo xtask dist`: an archive with the binary, the chart, the examples and the manual.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use xtask::manual::repository;

use crate::cargo;

/// Each keeps its path, so that the manual's commands hold in the archive too.
const CONTENTS: [&str; 6] =
    ["LICENSE", "README.md", "CHANGELOG.md", "docs", "examples", "bin/bayplan/deploy"];

/// Returns the archive's path. It holds one folder, of its own name.
pub(crate) fn run() -> Result<PathBuf> {
    cargo::run("build --locked --release --package bayplan")?;
    let (name, staging) =
        (format!("bayplan-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION")), tempfile::tempdir()?);
    let (folder, target) = (staging.path().join(&name), cargo::target()?);
    fs::create_dir_all(folder.join("completions"))?;
    fs::copy(target.join("release/bayplan"), folder.join("bayplan"))?;
    symlink("bayplan", folder.join("kubectl-bayplan"))?;
    for shell in ["bash", "fish", "zsh"] {
        let file = File::create(folder.join(format!("completions/bayplan.{shell}")))?;
        cargo::finish(Command::new(folder.join("bayplan")).args(["completions", shell]).stdout(file))?;
    }
    for path in CONTENTS {
        let copy = folder.join(path);
        fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
        cargo::finish(Command::new("cp").arg("-R").arg(repository().join(path)).arg(copy))?;
    }

    fs::create_dir_all(target.join("dist"))?;
    let archive = target.join(format!("dist/{name}.tar.gz"));
    cargo::finish(Command::new("tar").arg("-czf").arg(&archive).arg(&name).current_dir(&staging))?;
    println!("{}", archive.display());
    Ok(archive)
}
