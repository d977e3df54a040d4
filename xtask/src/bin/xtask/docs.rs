//! `cargo xtask docs`: writes the references, and each crate's README from its first page.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use xtask::manual::UPDATE;

use crate::cargo;
use crate::layout::Workspace;

pub(crate) fn run() -> Result<()> {
    for (path, text) in readmes(&Workspace::load()?)? {
        fs::write(path, text)?;
    }
    // The tests that notice when a reference falls behind are what writes it.
    cargo::finish(cargo::command("test --locked --quiet --workspace --tests reference::").env(UPDATE, "1"))
}

pub(crate) fn check_readmes(workspace: &Workspace) -> Result<()> {
    for (path, text) in readmes(workspace)? {
        let is_fresh = fs::read_to_string(&path).is_ok_and(|stored| stored == text);
        ensure!(is_fresh, "{} has fallen behind src/lib.rs; run `cargo xtask docs`", path.display());
    }
    Ok(())
}

fn readmes(workspace: &Workspace) -> Result<Vec<(PathBuf, String)>> {
    let readmes = workspace.published().map(|package| {
        let source = fs::read_to_string(package.manifest_path.with_file_name("src/lib.rs"))?;
        let head =
            format!("<!-- Generated from src/lib.rs by `cargo xtask docs`. -->\n# {}\n\n", package.name);
        Ok((package.manifest_path.with_file_name("README.md"), head + &markdown(&source)))
    });
    readmes.collect()
}

/// A crate's first page, without what only rustdoc understands: hidden lines, and links to items.
fn markdown(source: &str) -> String {
    let (mut text, mut is_code) = (String::new(), false);
    for line in source.lines().map_while(|line| line.strip_prefix("//!")) {
        let line = line.strip_prefix(' ').unwrap_or(line);
        if line.starts_with("```") {
            is_code = !is_code;
            text += if is_code { "```rust" } else { "```" };
        } else if !is_code {
            text += if line.starts_with('#') { "#" } else { "" };
            text += &unlinked(line);
        } else if line == "#" || line.starts_with("# ") {
            continue;
        } else {
            text += line;
        }
        text.push('\n');
    }
    text
}

fn unlinked(mut line: &str) -> String {
    let mut text = String::new();
    while let Some((before, (label, after))) =
        line.split_once('[').and_then(|(before, rest)| Some((before, rest.split_once(']')?)))
    {
        let is_in_code = (text.matches('`').count() + before.matches('`').count()) % 2 == 1;
        text.extend(if is_in_code { [before, "[", label, "]"] } else { [before, "", label, ""] });
        line = after.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(after, |(_, rest)| rest);
    }
    text + line
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_readme_has_no_hidden_line_and_no_link_to_an_item() {
        let source = "//! A [`B`], a [c](B::c) and `[d]`.\n//! # E\n//! ```no_run\n//! # f\n//! g[0]\n//! ```\n\nmod h;";
        assert_eq!(super::markdown(source), "A `B`, a c and `[d]`.\n## E\n```rust\ng[0]\n```\n");
    }
}
