//! Writes protobuf by hand, for what no real API server at hand can be made to send.

use prost::encoding::{bytes, uint64};

/// A field that holds text or a message.
pub(crate) fn field(number: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(number, &value.as_ref().to_vec(), &mut field);
    field
}

pub(crate) fn message<const N: usize>(number: u32, fields: [Vec<u8>; N]) -> Vec<u8> {
    field(number, fields.into_iter().flatten().collect::<Vec<_>>())
}

pub(crate) fn envelope<const N: usize>(kind: &str, fields: [Vec<u8>; N]) -> Vec<u8> {
    [b"k8s\0".to_vec(), message(1, [field(1, "v1"), field(2, kind)]), message(2, fields)].concat()
}

pub(crate) fn status(code: u64, message: &str) -> Vec<u8> {
    let mut number = Vec::new();
    uint64::encode(6, &code, &mut number);
    envelope("Status", [field(3, message), number])
}

/// One event of a watch, after its length.
pub(crate) fn frame(r#type: &str, object: &[u8]) -> Vec<u8> {
    let event = [field(1, r#type), message(2, [field(1, object)])].concat();
    [u32::try_from(event.len()).unwrap().to_be_bytes().to_vec(), event].concat()
}
