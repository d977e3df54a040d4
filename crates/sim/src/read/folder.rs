//! The manifests under a path.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{ManifestError, Problem};

/// `path` itself, or if it is a folder, the manifests under it in order of name.
pub(crate) fn files(path: &Path) -> Result<Vec<PathBuf>, ManifestError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    walk(path, &mut BTreeSet::new(), &mut files)?;
    if files.is_empty() { Err(ManifestError::in_file(path, Problem::EmptyFolder)) } else { Ok(files) }
}

/// `visited` keeps links from leading into a folder twice.
fn walk(
    folder: &Path,
    visited: &mut BTreeSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<(), ManifestError> {
    let unreadable = |error| ManifestError::io(folder, error);
    if !visited.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    let entries = fs::read_dir(folder).map_err(unreadable)?.map(|entry| Ok(entry?.path()));
    for path in entries.collect::<Result<BTreeSet<_>, _>>().map_err(unreadable)? {
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            continue;
        }
        if path.is_dir() {
            walk(&path, visited, files)?;
        } else if path.extension().is_some_and(|extension| {
            ["yaml", "yml", "json"].iter().any(|e| extension.eq_ignore_ascii_case(e))
        }) {
            files.push(path);
        }
    }
    Ok(())
}
