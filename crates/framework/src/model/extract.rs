//! How a plugin sees the parts of a pod or node that the scheduler does not keep by itself.

use std::any::{Any, TypeId};
use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::panic::catch_unwind;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Name;

/// Where in a pod or node an extractor reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The label with this key.
    Label(Name),
    /// The annotation with this key.
    Annotation(Name),
    /// The field at this JSON pointer, such as `/spec/runtimeClassName`.
    Field(Name),
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "label {key}"),
            Self::Annotation(key) => write!(f, "annotation {key}"),
            Self::Field(pointer) => write!(f, "field {pointer}"),
        }
    }
}

/// A label, annotation or field holds what its extractor cannot read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place} is not valid: {cause}")]
pub struct ExtractError {
    place: Source,
    cause: String,
}

/// Reads one label, annotation or field as a `T`, once, when the object arrives.
///
/// A plugin declares it with [`Extensions::reads_pod`](crate::plugin::Extensions::reads_pod) or
/// [`reads_node`](crate::plugin::Extensions::reads_node). A pod's value joins its shape, so pods that
/// differ in it never share a cached answer.
pub struct Extractor<T> {
    erased: AnyExtractor,
    value: PhantomData<fn() -> T>,
}

impl<T: Debug + Eq + Hash + Send + Sync + 'static> Extractor<T> {
    /// Parses the label `key`.
    pub fn label(key: impl Into<Name>) -> Self
    where
        T: FromStr<Err: Display>,
    {
        Self::new(Source::Label(key.into()), parse::<T>)
    }

    /// Parses the annotation `key`.
    pub fn annotation(key: impl Into<Name>) -> Self
    where
        T: FromStr<Err: Display>,
    {
        Self::new(Source::Annotation(key.into()), parse::<T>)
    }

    /// Deserializes the field at a JSON pointer, such as `/spec/runtimeClassName`.
    pub fn field(pointer: impl Into<Name>) -> Self
    where
        T: DeserializeOwned,
    {
        Self::new(Source::Field(pointer.into()), |value| {
            T::deserialize(value).map(|value| Arc::new(value) as _).map_err(|error| error.to_string())
        })
    }

    fn new(source: Source, read: Read) -> Self {
        Self { erased: AnyExtractor { source, kind: TypeId::of::<T>(), read }, value: PhantomData }
    }

    /// The value read from a pod (`&pod.shape.extracted`) or a node (`&node.extracted`), if it has one.
    pub fn get<'a>(&self, extracted: &'a Extracted) -> Option<&'a T> {
        extracted.find(Some(&self.erased.source))
    }

    /// Stores `value` as if it had been read, for a program that builds its pods and nodes itself.
    pub fn set(&self, extracted: &mut Extracted, value: T) {
        extracted.insert(self.erased.key(), Arc::new(value));
    }

    pub(crate) fn erased(&self) -> &AnyExtractor {
        &self.erased
    }
}

impl<T> Clone for Extractor<T> {
    fn clone(&self) -> Self {
        Self { erased: self.erased.clone(), value: PhantomData }
    }
}

impl<T> Debug for Extractor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Extractor").field(&self.erased.source).finish()
    }
}

fn parse<T: FromStr<Err: Display> + AnyValue>(value: &Value) -> Result<Arc<dyn AnyValue>, String> {
    let text = value.as_str().ok_or("expected text")?;
    text.parse::<T>().map(|value| Arc::new(value) as _).map_err(|error| format!("{text:?}: {error}"))
}

/// An attached value has no source.
type Key = (Option<Source>, TypeId);
type Read = fn(&Value) -> Result<Arc<dyn AnyValue>, String>;

/// An [`Extractor`] of any type, as the code that converts pods and nodes sees it.
#[derive(Clone, Debug)]
pub struct AnyExtractor {
    pub(crate) source: Source,
    kind: TypeId,
    read: Read,
}

impl AnyExtractor {
    fn key(&self) -> Key {
        (Some(self.source.clone()), self.kind)
    }

    /// Reads what was found at its source, a label or annotation being a JSON string, into `extracted`.
    pub fn read(&self, found: &Value, extracted: &mut Extracted) -> Result<(), ExtractError> {
        let value = catch_unwind(|| (self.read)(found))
            .unwrap_or_else(|_| Err("the plugin that reads it panicked".to_owned()))
            .map_err(|cause| ExtractError { place: self.source.clone(), cause })?;
        extracted.insert(self.key(), value);
        Ok(())
    }
}

impl PartialEq for AnyExtractor {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, self.kind) == (&other.source, other.kind)
    }
}

/// The values that extractors have read from one pod or node, and those that are attached to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extracted(Vec<(Key, Arc<dyn AnyValue>)>);

impl Extracted {
    /// Stores a value that no extractor reads, in place of any other of its type.
    pub fn attach<T: Debug + Eq + Hash + Send + Sync + 'static>(&mut self, value: T) {
        self.insert((None, TypeId::of::<T>()), Arc::new(value));
    }

    /// Removes the [attached](Self::attach) value of type `T`, if there is one.
    pub fn detach<T: 'static>(&mut self) {
        self.0.retain(|(key, _)| *key != (None, TypeId::of::<T>()));
    }

    /// The [attached](Self::attach) value of type `T`.
    pub fn attached<T: 'static>(&self) -> Option<&T> {
        self.find(None)
    }

    pub(crate) fn has_attached(&self, kind: TypeId) -> bool {
        self.0.iter().any(|(key, _)| *key == (None, kind))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn find<T: 'static>(&self, source: Option<&Source>) -> Option<&T> {
        let is_it =
            |(stored_source, kind): &Key| *kind == TypeId::of::<T>() && stored_source.as_ref() == source;
        let (_, value) = self.0.iter().find(|(key, _)| is_it(key))?;
        (&**value as &dyn Any).downcast_ref()
    }

    fn insert(&mut self, key: Key, value: Arc<dyn AnyValue>) {
        match self.0.iter_mut().find(|(stored_key, _)| *stored_key == key) {
            Some((_, stored)) => *stored = value,
            None => self.0.push((key, value)),
        }
    }
}

trait AnyValue: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Any + Debug + Eq + Hash + Send + Sync> AnyValue for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

impl PartialEq for dyn AnyValue {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn AnyValue {}

impl Hash for dyn AnyValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash_into(state);
    }
}
