//! Characters that look like a space and that no parser takes for one. They come with text copied from a page.

use std::fmt;

/// How far from a syntax error its cause is looked for, in lines. A parser may notice it much later.
const REACH: usize = 50;

/// A no-break space, or another of its kind. It displays as the complaint about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OddSpace(char);

impl OddSpace {
    fn of(character: char) -> Option<Self> {
        let is_odd =
            matches!(character, '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}' | '\u{205f}' | '\u{3000}');
        is_odd.then_some(Self(character))
    }

    /// The first in `text`.
    pub fn find(text: &str) -> Option<Self> {
        if text.is_ascii() { None } else { text.chars().find_map(Self::of) }
    }

    /// The first that is not between two letters or digits, where prose has them.
    pub fn outside_prose(text: &str) -> Option<Self> {
        text.char_indices().find_map(|(at, character)| {
            Self::of(character).filter(|_| {
                !(text[..at].ends_with(char::is_alphanumeric)
                    && text[at + character.len_utf8()..].starts_with(char::is_alphanumeric))
            })
        })
    }

    /// The likely cause of a syntax error on `line` of `text`, with its own line. Lines count from 1.
    pub fn behind_error(text: &str, line: usize) -> Option<(usize, Self)> {
        let near = (1..).zip(text.lines()).take(line + REACH).skip(line.saturating_sub(REACH));
        let found = near.filter_map(|(number, content)| {
            let find = if number == line { Self::find } else { Self::outside_prose };
            Some((number, unquoted(content).find_map(find)?))
        });
        found.min_by_key(|(number, _)| (*number > line, number.abs_diff(line)))
    }

    /// The line of `text`, from `first` on, on which it is in the key or value `scalar`; else `first`.
    pub fn line_in(self, text: &str, first: usize, scalar: &str) -> usize {
        let word = scalar.split_ascii_whitespace().find(|word| word.contains(self.0)).unwrap_or(scalar);
        let mut lines = (1..).zip(text.lines()).skip(first.saturating_sub(1));
        lines.find(|(_, content)| content.contains(word)).map_or(first, |(number, _)| number)
    }
}

/// The parts of a line that are neither in double quotes nor in a comment.
fn unquoted(line: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    let parts = line.split(move |character| {
        let is_quote = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_quote
    });
    parts.step_by(2).scan(false, |is_comment, part| {
        let before = part.split_once('#').map(|(before, _)| before);
        (!std::mem::replace(is_comment, before.is_some())).then_some(before.unwrap_or(part))
    })
}

impl fmt::Display for OddSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.0 {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
            '\u{200b}' => "a zero-width space",
            _ => "a typographic space",
        };
        write!(
            f,
            "this line has {name} (U+{:04X}); type a plain space in its place, or remove it",
            u32::from(self.0)
        )
    }
}
