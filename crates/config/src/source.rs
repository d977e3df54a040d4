use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::Place;
use crate::diagnostic::Log;

const LARGEST_FILE: usize = 16 << 20;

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
        let decoded = match self.bytes.as_slice() {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes).ok_or(None),
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes).ok_or(None),
            bytes => str::from_utf8(bytes)
                .map(str::to_owned)
                .map_err(|error| Some(bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count())),
        };
        match decoded.and_then(|text| if text.contains('\0') { Err(None) } else { Ok(text) }) {
            Ok(text) => Some(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n")),
            Err(line) => {
                log.error(Place::new(&self.file, line), "this is not UTF-8 text; save the file as UTF-8");
                None
            }
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
