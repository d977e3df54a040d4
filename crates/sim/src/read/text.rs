//! Bytes to text.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 as Windows shells write it. An error is the line of the first bad byte, or 0.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => Cow::Borrowed(
            str::from_utf8(bytes)
                .map_err(|error| bytes[..error.valid_up_to()].split(|b| *b == b'\n').count())?,
        ),
    };
    if text.contains('\0') {
        return Err(0);
    }
    // Files that were joined with `cat` have a byte order mark at the start of each.
    Ok(if text.contains('\u{feff}') { text.replace('\u{feff}', "").into() } else { text })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, []) = bytes.as_chunks() else { return Err(0) };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().map_err(|_| 0)
}
