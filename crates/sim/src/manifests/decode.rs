//! From a tree of JSON to a type, with a refusal that names the field.

use bayplan_kubernetes::wire::tree::{self, KeyCheck, Mismatch};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spelling::advice;
use crate::error::Refusal;

/// Refuses misspelt and misplaced fields too, unless an API server wrote the object: its release may have
/// fields that look like mistakes, as `podIPs` once did beside `podIP`.
pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Refusal> {
    let check = (!is_stored(value)).then_some(advice as KeyCheck);
    tree::read(value, check, |tree| T::deserialize(tree)).map_err(|mismatch| explain(&mismatch))
}

fn is_stored(value: &Value) -> bool {
    value["metadata"]["resourceVersion"].as_str().is_some_and(|version| !version.is_empty())
}

fn explain(mismatch: &Mismatch) -> Refusal {
    let mut cause = mismatch.error.to_string();
    for (rust, plain) in [("i32", "a 32-bit integer"), ("i64", "an integer"), ("u32", "a count of 0 or more")]
    {
        cause = cause.replace(&format!("expected {rust}"), &format!("expected {plain}"));
    }
    if cause.ends_with("expected a string") && (cause.contains('`')) {
        cause.push_str("; put it in quotes");
    }
    Refusal::invalid(mismatch.field(), cause)
}
