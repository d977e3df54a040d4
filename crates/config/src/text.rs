//! Bytes to text, for configuration files and manifests alike.

use std::io::{self, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// Why there is no more text.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    /// The stream failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The next byte is no text. All before it has been appended.
    #[error("this is not UTF-8 text; save the file as UTF-8")]
    NotText,
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark, a piece at a time.
#[derive(Debug)]
pub struct TextReader<R> {
    utf8: DecodeReaderBytes<R, Vec<u8>>,
    /// The start of a character that the last piece ended in.
    bytes: Vec<u8>,
}

impl<R: Read> TextReader<R> {
    /// Nothing is read yet.
    pub fn new(stream: R) -> Self {
        let utf8 = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
        Self { utf8, bytes: Vec::new() }
    }

    /// Appends about `size` bytes to `text`. Returns whether there may be more.
    pub fn read(&mut self, size: u64, text: &mut String) -> Result<bool, TextError> {
        let has_more = self.utf8.by_ref().take(size).read_to_end(&mut self.bytes)? as u64 == size;
        let (valid, is_sound) = match str::from_utf8(&self.bytes) {
            Ok(valid) => (valid, true),
            Err(error) => (
                self.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
                has_more && error.error_len().is_none(),
            ),
        };
        let null = valid.find('\0');
        // Files that were joined with `cat` have a byte order mark at the start of each.
        text.extend(valid[..null.unwrap_or(valid.len())].split('\u{feff}'));
        self.bytes.drain(..valid.len());
        if is_sound && null.is_none() { Ok(has_more) } else { Err(TextError::NotText) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_straddle_two_pieces() {
        let text = "a\u{e9}\u{20ac}\u{1f6a2}b\u{1f6a2}\u{1f6a2}";
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
        for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            for size in 1..9 {
                let (mut reader, mut read) = (TextReader::new(&bytes[..]), String::new());
                while reader.read(size, &mut read).unwrap() {}
                assert_eq!(read, text);
            }
        }
    }
}
