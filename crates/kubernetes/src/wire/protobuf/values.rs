//! Numbers, text, lists, maps, quantities and times.

use std::borrow::Cow;
use std::iter;

use bayplan_resources::Quantity;
use serde::de::IgnoredAny;

use super::{Damage, Merge, Value};
use crate::wire::{Map, Parsed, Text, Time};

impl<'a> Value<'a> {
    /// The server may store text that is not UTF-8. In JSON it then writes a replacement character for each bad byte.
    pub(super) fn text(self) -> Result<Cow<'a, str>, Damage> {
        let bytes = self.bytes()?;
        let repair = |_| {
            let chunks = bytes.utf8_chunks().flat_map(|chunk| {
                chunk
                    .valid()
                    .chars()
                    .chain(iter::repeat_n(char::REPLACEMENT_CHARACTER, chunk.invalid().len()))
            });
            Cow::Owned(chunks.collect())
        };
        Ok(str::from_utf8(bytes).map_or_else(repair, Cow::Borrowed))
    }
}

impl Merge for Text {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        value.text().map(|text| *self = text.into())
    }
}

impl Merge for bool {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        value.varint().map(|number| *self = number != 0)
    }
}

impl Merge for i64 {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        value.varint().map(|number| *self = number.cast_signed())
    }
}

impl Merge for i32 {
    #[expect(clippy::cast_possible_truncation, reason = "protobuf extends the sign to 64 bits")]
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        value.varint().map(|number| *self = number as Self)
    }
}

impl Merge for IgnoredAny {
    fn merge(&mut self, _: Value<'_>) -> Result<(), Damage> {
        Ok(())
    }
}

impl<T: Merge + Default> Merge for Option<T> {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        self.get_or_insert_default().merge(value)
    }
}

impl<T: Merge> Merge for Box<T> {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        T::merge(self, value)
    }
}

impl<T: Merge + Default> Merge for Vec<T> {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        value.read().map(|item| self.push(item))
    }
}

impl<K: Ord + for<'a> From<&'a str>, V: Merge + Default> Merge for Map<K, V> {
    fn merge(&mut self, entry: Value<'_>) -> Result<(), Damage> {
        self.insert(K::from(&entry.field(1)?.text()?), entry.field(2)?.read()?);
        Ok(())
    }
}

impl Merge for Parsed<Quantity> {
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        // An empty message is zero.
        let text = value.field(1)?.text()?;
        *self = if text.is_empty() { Self::default() } else { Self::parse(&text) };
        Ok(())
    }
}

impl Merge for Option<Time> {
    /// An empty message is null. The nanoseconds are passed over, as in JSON.
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        let mut seconds = 0_i64;
        value.fields(|number, value| if number == 1 { seconds.merge(value) } else { Ok(()) })?;
        *self = (!value.bytes()?.is_empty()).then(|| match jiff::Timestamp::from_second(seconds) {
            Ok(time) => Parsed::Valid(time.into()),
            Err(_) => Parsed::Invalid(format!("{seconds} seconds from 1970 is not a time").into()),
        });
        Ok(())
    }
}
