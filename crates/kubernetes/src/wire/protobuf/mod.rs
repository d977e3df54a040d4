//! Pods and nodes from protobuf, which costs the API server much less to write than JSON. The result is the same.
//!
//! The slim types are filled directly. Generated ones would allocate all that scheduling skips, and be slow to compile.

mod envelope;
mod numbers;
mod values;

use prost::encoding::{WireType, decode_key, decode_varint};

pub use self::envelope::{Event, Failure, Page, object};

/// The media type of an answer in protobuf. That of a watch has a parameter after it.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// Reads one object of a kind, from the bytes of its message.
pub type Decoder<T> = fn(&[u8]) -> Result<T, Damage>;

/// Why bytes are not the protobuf that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// A key or a number cannot be read.
    #[error(transparent)]
    Number(#[from] prost::DecodeError),
    /// The bytes end too soon.
    #[error("a field is longer than the message that it is in")]
    Truncated,
    /// A field is not encoded as its type is.
    #[error("a field has the wrong wire type")]
    WireType,
    /// The envelope is missing.
    #[error("an object does not begin as Kubernetes' protobuf does")]
    Envelope,
    /// A watch's event is of no known type.
    #[error("a watch has an event of the unknown type {0:?}")]
    EventType(super::Text),
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Varint(u64),
    /// Text, bytes or a message.
    Delimited(&'a [u8]),
    /// A number of fixed width, which no field that is read has.
    Fixed,
}

impl<'a> Value<'a> {
    fn varint(self) -> Result<u64, Damage> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(Damage::WireType) }
    }

    fn bytes(self) -> Result<&'a [u8], Damage> {
        if let Self::Delimited(bytes) = self { Ok(bytes) } else { Err(Damage::WireType) }
    }

    /// Passes on each field of a message, with its number.
    fn fields(self, mut take: impl FnMut(u32, Self) -> Result<(), Damage>) -> Result<(), Damage> {
        let mut rest = self.bytes()?;
        while !rest.is_empty() {
            let (number, value) = Self::split_off(&mut rest)?;
            take(number, value)?;
        }
        Ok(())
    }

    /// The text or message in the field `number` of a message. One that is missing is empty.
    fn field(self, number: u32) -> Result<Self, Damage> {
        let mut found = Self::Delimited(&[]);
        self.fields(|other, value| {
            if other == number {
                found = value;
            }
            Ok(())
        })?;
        Ok(found)
    }

    fn split_off(rest: &mut &'a [u8]) -> Result<(u32, Self), Damage> {
        let (number, wire_type) = decode_key(rest)?;
        let value = match wire_type {
            WireType::Varint => Some(Self::Varint(decode_varint(rest)?)),
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(rest)?).unwrap_or(usize::MAX);
                rest.split_off(..length).map(Self::Delimited)
            }
            WireType::ThirtyTwoBit => rest.split_off(..4).map(|_| Self::Fixed),
            WireType::SixtyFourBit => rest.split_off(..8).map(|_| Self::Fixed),
            WireType::StartGroup | WireType::EndGroup => return Err(Damage::WireType),
        };
        Ok((number, value.ok_or(Damage::Truncated)?))
    }

    fn read<T: Merge + Default>(self) -> Result<T, Damage> {
        let mut read = T::default();
        read.merge(self)?;
        Ok(read)
    }
}

/// What a field can be read into.
pub(super) trait Merge {
    /// Takes in one occurrence of the field. A list or a map grows by it.
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage>;
}

pub(super) fn decode<T: Merge + Default>(message: &[u8]) -> Result<T, Damage> {
    Value::Delimited(message).read()
}
