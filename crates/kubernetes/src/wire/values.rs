//! Text, maps, quantities and times.

use std::fmt;
use std::marker::PhantomData;
use std::time::SystemTime;

use bayplan_resources::{Quantity, ResourceName};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

/// A string that needs no allocation up to 24 bytes.
pub type Text = compact_str::CompactString;
/// Labels, annotations or a plain selector.
pub type TextMap = Map<Text, Text>;
/// Requests, limits or a node's size.
pub type Quantities = Map<ResourceName, Parsed<Quantity>>;
/// A time in RFC 3339 form.
pub type Time = Parsed<SystemTime>;

/// Reads null as the type's default, as the API server does. For `#[serde(deserialize_with)]`.
#[doc(hidden)]
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Refuses a list in place of a struct. serde would give its items to the fields in order, so that a stray
/// dash in a manifest would drop what follows it without a word.
pub(super) struct MapOnly<D> {
    /// The struct's public name. It is passed on with the fields, for a deserializer that checks keys.
    pub(super) name: &'static str,
    pub(super) deserializer: D,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for MapOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserializer.deserialize_map(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserializer.deserialize_struct(self.name, fields, MapOnlyVisitor(visitor))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct MapOnlyVisitor<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for MapOnlyVisitor<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(fields)
    }
}

/// A small map in one allocation, sorted by key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map<K, V>(Vec<(K, V)>);

impl<K: Ord, V> Map<K, V> {
    /// The value under `key`.
    pub fn get<Q: ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: PartialEq<Q>,
    {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// Sets the value under `key`.
    pub fn insert(&mut self, key: K, value: V) {
        match self.0.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key, value)),
        }
    }

    /// Sets the value under `key`, unless there is one.
    #[doc(hidden)]
    pub fn insert_default(&mut self, key: K, value: V) {
        if self.get(&key).is_none() {
            self.insert(key, value);
        }
    }

    /// The entries, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Quantities {
    /// The entries that are valid, each in its resource's units.
    pub fn units(&self) -> impl Iterator<Item = (ResourceName, u128)> {
        self.iter().filter_map(|(name, quantity)| Some((name.clone(), quantity.valid()?.units(name).ok()?)))
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de> + Default> Deserialize<'de> for Map<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

struct MapVisitor<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de> + Default> Visitor<'de> for MapVisitor<K, V> {
    type Value = Map<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut map = Map::default();
        while let Some((key, value)) = entries.next_entry::<K, Option<V>>()? {
            map.insert(key, value.unwrap_or_default());
        }
        Ok(map)
    }
}

/// A value, or why its text could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parsed<T> {
    /// The value.
    Valid(T),
    /// What is wrong with the text, which it quotes.
    Invalid(Box<str>),
}

impl<T: Copy> Parsed<T> {
    /// The value, if it could be read.
    pub fn valid(&self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(*value),
            Self::Invalid(_) => None,
        }
    }
}

impl Parsed<Quantity> {
    pub(super) fn parse(text: &str) -> Self {
        text.trim()
            .parse::<Quantity>()
            .map_or_else(|error| Self::Invalid(error.to_string().into()), Self::Valid)
    }
}

impl Default for Parsed<Quantity> {
    fn default() -> Self {
        Self::Valid(Quantity::ZERO)
    }
}

impl<'de> Deserialize<'de> for Parsed<Quantity> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor {
            expected: "a quantity such as 2, 500m or 1.5Gi",
            parse: Self::parse,
        })
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor {
            expected: "a time such as 2026-01-31T12:00:00Z",
            parse: |text| match text.parse::<jiff::Timestamp>() {
                Ok(time) => Self::Valid(time.into()),
                Err(_) => Self::Invalid(
                    format!("{text:?} is not a time: write it like 2026-01-31T12:00:00Z").into(),
                ),
            },
        })
    }
}

/// Parses a string, or the shortest text of a number, so that 0.1 is 100m and not a nano more.
struct ScalarVisitor<T> {
    expected: &'static str,
    parse: fn(&str) -> Parsed<T>,
}

impl<T> Visitor<'_> for ScalarVisitor<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok((self.parse)(text))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }
}
