//! Bytes to text.

use std::borrow::Cow;

/// Decodes as configuration files are decoded. An error is the line of the first bad byte, or 0.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, usize> {
    bayplan_config::decode_text(bytes).map_err(|error| error.line.unwrap_or(0))
}
