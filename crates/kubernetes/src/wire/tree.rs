//! The one deserializer through which these types are read from a tree of JSON.
//!
//! Every deserializer, and every adaptor around one, has the code of all the types compiled once more, which takes a
//! minute. So this one does all that is asked: it checks keys, says where an error is and notes what it skips.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::{ptr, slice};

use foldhash::HashSet;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, MapAccess, SeqAccess, Unexpected,
    Visitor,
};
use serde_json::{Error, Map, Value, map};

/// A type whose code for a [`Tree`] is compiled in its own crate, and not in each that reads it.
pub trait FromTree: Sized {
    /// Deserializes it.
    fn from_tree(tree: Tree<'_, '_>) -> Result<Self, Error>;
}

/// A key of a map that is being read as a struct.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    /// The key.
    pub text: &'a str,
    /// The struct's name.
    pub owner: &'static str,
    /// The struct's fields.
    pub known: &'static [&'static str],
}

/// What is wrong with a key that a struct skips, if anything is.
pub type KeyCheck = fn(Key<'_>) -> Option<String>;

/// Why a tree cannot be read as some type.
#[derive(Debug)]
pub struct Mismatch {
    /// The way to the field.
    pub path: Vec<Step>,
    /// What is wrong with it.
    pub error: Error,
}

/// One level of a tree.
#[derive(Debug)]
pub enum Step {
    /// Into a map.
    Key(String),
    /// Into a list.
    Index(usize),
}

impl Mismatch {
    /// Such as `spec.containers[0].name`.
    pub fn field(&self) -> String {
        let mut field = String::new();
        for step in &self.path {
            _ = match step {
                Step::Key(key) => write!(field, "{}{key}", if field.is_empty() { "" } else { "." }),
                Step::Index(index) => write!(field, "[{index}]"),
            };
        }
        field
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.field(), if self.path.is_empty() { "" } else { ": " }, self.error)
    }
}

/// Reads `value` by way of `deserialize`. A key that `check` objects to is an error.
pub fn read<T>(
    value: &Value,
    check: Option<KeyCheck>,
    deserialize: impl FnOnce(Tree<'_, '_>) -> Result<T, Error>,
) -> Result<T, Mismatch> {
    let notes = Notes::default();
    deserialize(Tree { value, key: None, check, notes: &notes })
        .map_err(|error| Mismatch { path: notes.failed_at.take().into_iter().rev().collect(), error })
}

/// In place of [`serde_json::from_value`].
pub fn from_value<T: FromTree>(value: &Value) -> Result<T, Error> {
    read(value, None, T::from_tree).map_err(|mismatch| mismatch.error)
}

/// The fields of `value` that a `T` has. One of which only the presence matters is left as an empty map.
pub fn fields_read<T: DeserializeOwned>(value: &Value) -> Result<Value, Error> {
    let notes = Notes { skipped: Some(RefCell::default()), ..Notes::default() };
    T::deserialize(Tree { value, key: None, check: None, notes: &notes })?;
    Ok(notes.skipped.unwrap_or_default().into_inner().copy_rest(value))
}

#[derive(Debug, Default)]
struct Notes {
    /// The way to an error, from the inside out.
    failed_at: RefCell<Vec<Step>>,
    skipped: Option<RefCell<Skipped>>,
}

/// The values that were not read, by their addresses.
#[derive(Debug, Default)]
struct Skipped {
    unknown: HashSet<*const Value>,
    opaque: HashSet<*const Value>,
}

impl Notes {
    #[cold]
    fn fail(&self, step: Step) {
        self.failed_at.borrow_mut().push(step);
    }
}

impl Skipped {
    fn copy_rest(&self, value: &Value) -> Value {
        match value {
            _ if self.opaque.contains(&ptr::from_ref(value)) => Map::new().into(),
            Value::Array(items) => items.iter().map(|item| self.copy_rest(item)).collect(),
            Value::Object(fields) => {
                let known = fields.iter().filter(|(_, field)| !self.unknown.contains(&ptr::from_ref(*field)));
                known.map(|(key, field)| (key.as_str(), self.copy_rest(field))).collect()
            }
            scalar => scalar.clone(),
        }
    }
}

/// A value that is being read.
#[derive(Clone, Copy, Debug)]
pub struct Tree<'a, 'n> {
    value: &'a Value,
    /// Its key, until a type has asked for it as a field that it knows.
    key: Option<Key<'a>>,
    check: Option<KeyCheck>,
    notes: &'n Notes,
}

impl<'a, 'n> Tree<'a, 'n> {
    fn items(self, items: &'a [Value]) -> Items<'a, 'n> {
        Items { rest: items.iter(), index: 0, parent: self }
    }

    fn fields(
        self,
        fields: &'a Map<String, Value>,
        owner: &'static str,
        known: &'static [&'static str],
    ) -> Fields<'a, 'n> {
        Fields { rest: fields.iter(), current: Self { key: Some(Key { text: "", owner, known }), ..self } }
    }

    /// The keys of a map are the user's own, and what is under them is not checked either.
    fn entries(self, fields: &'a Map<String, Value>) -> Fields<'a, 'n> {
        Self { check: None, ..self }.fields(fields, "", &[])
    }

    #[cold]
    fn is_not(self, expected: &dyn Expected) -> Error {
        let found = match self.value {
            Value::Null => Unexpected::Unit,
            Value::Bool(value) => Unexpected::Bool(*value),
            Value::Number(number) => (number.as_u64().map(Unexpected::Unsigned))
                .or(number.as_i64().map(Unexpected::Signed))
                .unwrap_or(Unexpected::Float(number.as_f64().unwrap_or(f64::NAN))),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        Error::invalid_type(found, expected)
    }

    fn skip(self) -> Result<(), Error> {
        if let Some(skipped) = &self.notes.skipped {
            let Skipped { unknown, opaque } = &mut *skipped.borrow_mut();
            if self.key.is_some() { unknown } else { opaque }.insert(self.value);
        }
        let advice = self.key.zip(self.check).and_then(|(key, check)| check(key));
        advice.map_or(Ok(()), |advice| Err(Error::custom(advice)))
    }
}

impl<'a> Deserializer<'a> for Tree<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => number.deserialize_any(visitor),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => visitor.visit_seq(self.items(items)),
            Value::Object(fields) => visitor.visit_map(self.entries(fields)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(Self { key: None, ..self })
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Array(items) = self.value else { return Err(self.is_not(&visitor)) };
        visitor.visit_seq(self.items(items))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Object(fields) = self.value else { return Err(self.is_not(&visitor)) };
        visitor.visit_map(self.entries(fields))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        owner: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Object(fields) = self.value else { return Err(self.is_not(&visitor)) };
        visitor.visit_map(self.fields(fields, owner, known))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.value.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.skip()?;
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct identifier
    }
}

struct Items<'a, 'n> {
    rest: slice::Iter<'a, Value>,
    index: usize,
    parent: Tree<'a, 'n>,
}

impl<'a> SeqAccess<'a> for Items<'a, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(value) = self.rest.next() else { return Ok(None) };
        let item = seed.deserialize(Tree { value, key: None, ..self.parent });
        if item.is_err() {
            self.parent.notes.fail(Step::Index(self.index));
        }
        self.index += 1;
        item.map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Fields<'a, 'n> {
    rest: map::Iter<'a>,
    /// The field whose key was read last.
    current: Tree<'a, 'n>,
}

impl<'a> Fields<'a, '_> {
    fn advance(&mut self) -> Option<&'a str> {
        let (text, value) = self.rest.next()?;
        self.current.value = value;
        self.current.key.as_mut()?.text = text;
        Some(text)
    }

    #[cold]
    fn fail(&self) {
        self.current.notes.fail(Step::Key(self.current.key.map_or("", |key| key.text).to_owned()));
    }
}

impl<'a> MapAccess<'a> for Fields<'a, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(key) = self.advance() else { return Ok(None) };
        seed.deserialize(BorrowedStrDeserializer::new(key)).inspect_err(|_| self.fail()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value = seed.deserialize(self.current);
        if value.is_err() {
            self.fail();
        }
        value
    }
}
