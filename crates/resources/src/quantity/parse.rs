//! The quantity grammar: a sign, digits with an optional point, and a suffix or an exponent.

use std::num::IntErrorKind;
use std::str::FromStr;

use super::{NANOS_PER_UNIT, Quantity};
use crate::notation::{BINARY_MAX, BINARY_SUFFIXES, DECIMAL_SUFFIXES, Notation};

/// An error quotes at most this many characters, so that huge input does not make a huge message.
const LONGEST_EXCERPT: usize = 40;

/// Text that is not a quantity. Long text is shortened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseQuantityError {
    /// The text does not start with a number.
    #[error("{text:?} is not a quantity: write a number with an optional suffix, such as 2, 500m or 1.5Gi")]
    NoNumber {
        /// What was given.
        text: String,
    },
    /// What follows the number is neither a suffix nor an exponent.
    #[error("{text:?} is not a quantity: {suffix:?} is not a suffix; {}", advice(suffix))]
    UnknownSuffix {
        /// What was given.
        text: String,
        /// What follows the number.
        suffix: String,
    },
}

fn advice(suffix: &str) -> String {
    let stem = suffix.trim().trim_end_matches(['B', 'b']);
    // Only the larger suffixes are offered: `mb` never means thousandths.
    let mut large = DECIMAL_SUFFIXES[4..].iter().chain(&BINARY_SUFFIXES[1..]);
    match large.find(|known| known.eq_ignore_ascii_case(stem)) {
        Some(known) if !suffix.trim().eq_ignore_ascii_case("e") && suffix.trim() != "m" => {
            format!("did you mean {known:?}?")
        }
        _ => "use n, u, m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei or an exponent such as e3".to_owned(),
    }
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(LONGEST_EXCERPT) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(ParseQuantityError::NoNumber { text: excerpt(text) });
        }
        let scale = Scale::parse(suffix).ok_or_else(|| ParseQuantityError::UnknownSuffix {
            text: excerpt(text),
            suffix: excerpt(suffix),
        })?;

        let mut nanos = scale.nanos(whole, fraction);
        if matches!(scale.notation, Notation::Binary) {
            nanos = nanos.min(BINARY_MAX * NANOS_PER_UNIT);
        }
        let mut quantity = Self::clamped(nanos, scale.notation);
        if text.starts_with('-') {
            quantity.nanos = -quantity.nanos;
        }
        Ok(quantity)
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What a suffix multiplies by: `factor * 10^exponent`. One of the two is always 1.
struct Scale {
    factor: u128,
    exponent: isize,
    notation: Notation,
}

impl Scale {
    fn parse(suffix: &str) -> Option<Self> {
        if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self {
                factor: 1,
                exponent: 3 * index.cast_signed() - 9,
                notation: Notation::Decimal,
            });
        }
        if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self { factor: 1 << (10 * index), exponent: 0, notation: Notation::Binary });
        }
        let written = suffix.strip_prefix(['e', 'E'])?;
        // `parse` reports an overflow before it sees what follows the digits.
        if !split_digits(written.strip_prefix(['+', '-']).unwrap_or(written)).1.is_empty() {
            return None;
        }
        let exponent = match written.parse::<isize>() {
            Ok(exponent) => exponent,
            Err(error) if *error.kind() == IntErrorKind::PosOverflow => isize::MAX,
            Err(error) if *error.kind() == IntErrorKind::NegOverflow => isize::MIN,
            Err(_) => return None,
        };
        Some(Self { factor: 1, exponent, notation: Notation::Exponent })
    }

    /// `whole.fraction` at this scale in nano units, rounded up and saturating, in time linear in the digits.
    fn nanos(&self, whole: &str, fraction: &str) -> u128 {
        let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        let count = whole.len() + fraction.len();
        // How many of the digits are worth a nano unit or more.
        let point = (whole.len() + 9).saturating_add_signed(self.exponent);

        let head =
            digits().take(point).fold(0, |sum: u128, digit| sum.saturating_mul(10).saturating_add(digit));
        let padding = u32::try_from(point.saturating_sub(count)).unwrap_or(u32::MAX);
        let head = head.saturating_mul(10_u128.saturating_pow(padding));

        // Long multiplication of the finer digits, since a binary factor can lift them into whole nanos.
        let (mut carry, mut inexact) = (0, false);
        for digit in digits().rev().take(count.saturating_sub(point)) {
            let product = digit * self.factor + carry;
            inexact |= !product.is_multiple_of(10);
            carry = product / 10;
        }
        head.saturating_mul(self.factor).saturating_add(carry + u128::from(inexact))
    }
}
