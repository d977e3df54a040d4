//! Takes the pairs of `!` and of `-` that cancel out of a selector's text.
//!
//! The parser reads `!!x` as `!x`, and parses `x` twice for it, so that each level of such pairs doubles its time.

/// Spaces take their place, so that an error still names the right column.
pub(super) fn without_pairs(text: &str) -> String {
    let mut cleaned = text.to_owned();
    let (mut position, mut previous, mut unpaired) = (0, "", None);
    while let Some(token) = first_token(&text[position..], previous) {
        if !token.trim().is_empty() && !token.starts_with("//") {
            let is_sign = token == "!" || (token == "-" && !ends_a_value(previous));
            match unpaired.take() {
                Some(first) if token == previous => {
                    for sign in [first, position] {
                        cleaned.replace_range(sign..=sign, " ");
                    }
                }
                _ => unpaired = is_sign.then_some(position),
            }
            previous = token;
        }
        position += token.len();
    }
    cleaned
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// After such a token, `-` subtracts.
fn ends_a_value(token: &str) -> bool {
    token != "in" && token.ends_with(|c| is_in_word(c) || ")]}'\"`".contains(c))
}

/// A word, a comment, something in quotes, or else one character.
fn first_token<'a>(text: &'a str, previous: &str) -> Option<&'a str> {
    let first = text.chars().next()?;
    let length = if is_in_word(first) {
        text.find(|c| !is_in_word(c)).unwrap_or(text.len())
    } else if text.starts_with("//") {
        text.find('\n').unwrap_or(text.len())
    } else {
        let is_raw = ["r", "br", "rb"].iter().any(|prefix| previous.eq_ignore_ascii_case(prefix));
        quoted_length(text, is_raw).unwrap_or(first.len_utf8())
    };
    Some(&text[..length])
}

/// `None` unless `text` begins with a quote that is closed.
fn quoted_length(text: &str, is_raw: bool) -> Option<usize> {
    let quote = ["'''", "\"\"\"", "'", "\"", "`"].into_iter().find(|quote| text.starts_with(quote))?;
    let mut characters = text.char_indices().skip(quote.len());
    while let Some((position, character)) = characters.next() {
        if text[position..].starts_with(quote) {
            return Some(position + quote.len());
        }
        if character == '\\' && !is_raw {
            characters.next();
        }
    }
    None
}
