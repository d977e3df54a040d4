//! From a tree of JSON to a type, with a refusal that names the field.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

use super::spelling::Key;
use crate::error::Refusal;

/// Refuses misspelt and misplaced fields too, unless an API server wrote the object: its release may have
/// fields that look like mistakes, as `podIPs` once did beside `podIP`.
pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Refusal> {
    if value["metadata"]["resourceVersion"].as_str().is_some_and(|version| !version.is_empty()) {
        explained(value)
    } else {
        explained(KeyChecker::new(value))
    }
}

fn explained<'a, T: DeserializeOwned>(input: impl Deserializer<'a> + Copy) -> Result<T, Refusal> {
    // Tracking the path is slow, so it is done only to explain a failure.
    T::deserialize(input).or_else(|_| serde_path_to_error::deserialize(input)).map_err(|error| {
        let field = error.path().to_string();
        let mut cause = error.into_inner().to_string();
        for (rust, plain) in
            [("i32", "a 32-bit integer"), ("i64", "an integer"), ("u32", "a count of 0 or more")]
        {
            cause = cause.replace(&format!("expected {rust}"), &format!("expected {plain}"));
        }
        if cause.ends_with("expected a string") && (cause.contains('`')) {
            cause.push_str("; put it in quotes");
        }
        Refusal::invalid(field.trim_start_matches('.'), cause)
    })
}

/// Reads as its value does, but looks at the key of each field that a struct skips.
#[derive(Clone, Copy)]
struct KeyChecker<'a> {
    value: &'a Value,
    key: Option<Key<'a>>,
}

impl<'a> KeyChecker<'a> {
    fn new(value: &'a Value) -> Self {
        Self { value, key: None }
    }
}

impl<'a> Deserializer<'a> for KeyChecker<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Array(items) => SeqDeserializer::new(items.iter().map(Self::new)).deserialize_any(visitor),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        owner: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Object(fields) = self.value else { return self.value.deserialize_map(visitor) };
        visitor.visit_map(MapDeserializer::new(
            fields
                .iter()
                .map(|(text, value)| (text.as_str(), Self { value, key: Some(Key { text, owner, known }) })),
        ))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.key.and_then(Key::advice) {
            Some(advice) => Err(Error::custom(advice)),
            None => visitor.visit_unit(),
        }
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier
    }
}

impl<'a> IntoDeserializer<'a, Error> for KeyChecker<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
