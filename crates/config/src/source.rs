use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::Log;
use crate::limits::LARGEST_FILE;
use crate::{Place, TextReader};

/// The contents of one configuration file.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) file: Arc<Path>,
    bytes: Vec<u8>,
}

impl Source {
    /// `bytes` in UTF-8, or in UTF-16 with a byte order mark. Messages say that they are from `file`.
    pub fn new(file: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { file: file.as_ref().into(), bytes: bytes.into() }
    }

    pub(crate) fn read(path: &Path, log: &Log) -> Option<Self> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
        let place = Place::new(&path.into(), None);
        read.map_err(|error| log.error(place, format!("cannot read the file: {error}"))).ok()?;
        Some(Self::new(path, bytes))
    }

    /// The text, with no byte order mark and with `\n` ending each line.
    pub(crate) fn text(&self, log: &Log) -> Option<String> {
        if self.bytes.len() > LARGEST_FILE {
            let message = format!("the file is larger than {} MiB; shorten or split it", LARGEST_FILE >> 20);
            log.error(Place::new(&self.file, None), message);
            return None;
        }
        let mut text = String::new();
        let read = TextReader::new(&self.bytes[..]).read(u64::MAX, &mut text);
        read.map_err(|error| log.error(Place::new(&self.file, Some(text.split('\n').count())), error))
            .ok()?;
        Some(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}
