//! Bytes to text.

use std::borrow::Cow;

/// Bytes that are neither UTF-8 nor UTF-16 text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("this is not UTF-8 text; save the file as UTF-8")]
#[non_exhaustive]
pub struct NotText {
    /// The line of the first bad byte, from 1, where that is known.
    pub line: Option<usize>,
}

/// Decodes UTF-8, or UTF-16 as Windows shells write it. Byte order marks are optional, and are dropped.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => Cow::Borrowed(str::from_utf8(bytes).map_err(|error| NotText {
            line: Some(bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count()),
        })?),
    };
    if text.contains('\0') {
        return Err(NotText::default());
    }
    // Files that were joined with `cat` have a byte order mark at the start of each.
    Ok(if text.contains('\u{feff}') { text.replace('\u{feff}', "").into() } else { text })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let (pairs, []) = bytes.as_chunks() else { return Err(NotText::default()) };
    let characters = char::decode_utf16(pairs.iter().copied().map(unit));
    characters.collect::<Result<_, _>>().map_err(|_| NotText::default())
}
