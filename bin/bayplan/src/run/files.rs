//! Notices that the configuration files have changed, by their content: a mounted ConfigMap is updated by
//! turning a link, and times on some file systems are too coarse to trust.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// More than any file that loads.
const MOST_BYTES: u64 = 32 << 20;

/// What each file holds, if it can be read.
type Contents = Vec<Option<Vec<u8>>>;

#[derive(Debug)]
pub(super) struct Files {
    paths: Vec<PathBuf>,
    /// What was last acted on, be it good or bad.
    settled: Contents,
    /// What the last poll found.
    latest: Contents,
}

impl Files {
    /// `None` if there is nothing to watch, or if one of them is a pipe, which can be read only once.
    pub(super) fn watch(paths: &[PathBuf]) -> Option<Self> {
        if let Some(pipe) = paths.iter().find(|path| path.exists() && !path.is_file()) {
            tracing::info!("the configuration will not be reloaded: {} is no regular file", pipe.display());
            return None;
        }
        let settled = contents(paths);
        (!paths.is_empty()).then(|| Self { paths: paths.to_owned(), latest: settled.clone(), settled })
    }

    /// Calls `load` once for each change, at the second poll in a row that finds it, since the first may
    /// have come upon a file half written. If the files change under `load`, its result is dropped.
    pub(super) fn poll<T>(&mut self, load: impl FnOnce(&[PathBuf]) -> T) -> Option<T> {
        if !self.is_at_rest() || self.latest == self.settled {
            return None;
        }
        let loaded = load(&self.paths);
        self.is_at_rest().then(|| {
            self.settled.clone_from(&self.latest);
            loaded
        })
    }

    fn is_at_rest(&mut self) -> bool {
        std::mem::replace(&mut self.latest, contents(&self.paths)) == self.latest
    }
}

fn contents(paths: &[PathBuf]) -> Contents {
    // Opening a pipe would wait for its writer.
    paths.iter().map(|path| path.is_file().then(|| read(path))?).collect()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn watched(dir: &Path) -> (PathBuf, Files) {
        let path = dir.join("file");
        fs::write(&path, "first").unwrap();
        let files = Files::watch(std::slice::from_ref(&path)).unwrap();
        (path, files)
    }

    fn poll(files: &mut Files) -> Option<String> {
        files.poll(|paths| fs::read_to_string(&paths[0]).unwrap_or_else(|_| "missing".to_owned()))
    }

    #[test]
    fn a_change_is_loaded_once_when_it_has_come_to_rest() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut files) = watched(dir.path());
        for text in ["first", "", "first", "first", "", "sec", "second"] {
            fs::write(&path, text).unwrap();
            assert_eq!(poll(&mut files), None, "{text}");
        }
        assert_eq!([(); 2].map(|()| poll(&mut files)), [Some("second".to_owned()), None]);
        fs::remove_file(&path).unwrap();
        assert_eq!([(); 3].map(|()| poll(&mut files)), [None, Some("missing".to_owned()), None]);
    }

    #[test]
    fn what_was_loaded_from_a_moving_file_is_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut files) = watched(dir.path());
        fs::write(&path, "second").unwrap();
        assert_eq!(poll(&mut files), None);
        assert_eq!(files.poll(|_| fs::write(&path, "third").unwrap()), None);
        assert_eq!(poll(&mut files).unwrap(), "third");
    }
}
