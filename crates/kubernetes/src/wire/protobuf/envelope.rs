//! What an answer has around its objects: an envelope, a list, a watch's event, or an error in their place.

use super::{Damage, Merge, Value};
use crate::wire::{Meta, Text};

const MAGIC: &[u8] = b"k8s\0";

/// The message within an envelope, such as the answer to a get.
pub fn object(envelope: &[u8]) -> Result<&[u8], Damage> {
    Value::Delimited(envelope.strip_prefix(MAGIC).ok_or(Damage::Envelope)?).field(2)?.bytes()
}

/// One answer to a list.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page<'a> {
    /// The list's `resourceVersion`.
    pub version: Text,
    /// What asks for the next page; empty on the last.
    pub continue_token: Text,
    /// The message of each object.
    pub items: Vec<&'a [u8]>,
}

impl<'a> Page<'a> {
    /// Reads the body of the answer.
    pub fn decode(body: &'a [u8]) -> Result<Self, Damage> {
        let (list, mut items) = (Value::Delimited(object(body)?), Vec::new());
        list.fields(
            |number, item| if number == 2 { item.bytes().map(|item| items.push(item)) } else { Ok(()) },
        )?;
        let metadata = list.field(1)?;
        Ok(Self { version: metadata.field(2)?.read()?, continue_token: metadata.field(3)?.read()?, items })
    }
}

/// One event of a watch. An object is left as its message.
#[derive(Debug)]
pub enum Event<'a> {
    /// An object was created.
    Added(&'a [u8]),
    /// It has changed.
    Modified(&'a [u8]),
    /// It is gone.
    Deleted(&'a [u8]),
    /// The watch has reached this version.
    Bookmark(Text),
    /// The watch has failed.
    Error(Failure),
}

impl<'a> Event<'a> {
    /// Reads a frame, without the length before it. The event has no envelope, but its object has.
    pub fn decode(frame: &'a [u8]) -> Result<Self, Damage> {
        let event = Value::Delimited(frame);
        let envelope = event.field(2)?.field(1)?.bytes()?;
        match &*event.field(1)?.text()? {
            "ADDED" => object(envelope).map(Self::Added),
            "MODIFIED" => object(envelope).map(Self::Modified),
            "DELETED" => object(envelope).map(Self::Deleted),
            "BOOKMARK" => {
                let metadata: Meta = Value::Delimited(object(envelope)?).field(1)?.read()?;
                Ok(Self::Bookmark(metadata.resource_version))
            }
            "ERROR" => Failure::decode(envelope).map(Self::Error),
            other => Err(Damage::EventType(other.into())),
        }
    }
}

/// The `Status` of a request that has failed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Failure {
    /// The HTTP status code.
    pub code: i32,
    /// The server's own words.
    pub message: Text,
}

impl Failure {
    /// Reads the body of an answer.
    pub fn decode(envelope: &[u8]) -> Result<Self, Damage> {
        let mut failure = Self::default();
        Value::Delimited(object(envelope)?).fields(|number, value| match number {
            3 => failure.message.merge(value),
            6 => failure.code.merge(value),
            _ => Ok(()),
        })?;
        Ok(failure)
    }
}
