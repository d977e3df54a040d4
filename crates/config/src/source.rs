use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::Log;
use crate::{Place, decode_text};

pub(crate) const LARGEST_FILE: usize = 16 << 20;

/// The contents of one configuration file.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) file: Arc<Path>,
    bytes: Vec<u8>,
}

impl Source {
    /// `bytes` in UTF-8 or UTF-16. Messages say that they are from `file`.
    pub fn new(file: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { file: file.as_ref().into(), bytes: bytes.into() }
    }

    pub(crate) fn read(path: &Path, log: &Log) -> Option<Self> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
        let cause = match read {
            Ok(size) if size <= LARGEST_FILE => return Some(Self::new(path, bytes)),
            Ok(_) => format!("it is larger than {} MiB", LARGEST_FILE >> 20),
            Err(error) => error.to_string(),
        };
        log.error(Place::new(&path.into(), None), format!("cannot read the file: {cause}"));
        None
    }

    /// The text, with no byte order mark and with `\n` ending each line.
    pub(crate) fn text(&self, log: &Log) -> Option<String> {
        let text =
            decode_text(&self.bytes).map_err(|error| log.error(Place::new(&self.file, error.line), error));
        Some(text.ok()?.replace("\r\n", "\n").replace('\r', "\n"))
    }
}
