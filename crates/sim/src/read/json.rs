//! JSON documents. A list's items are parsed one at a time, so a large dump is never a tree in memory.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Emit, Implied, SyntaxError};
use crate::error::ManifestError;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

/// Whether `text` starts as JSON does and as YAML seldom does.
pub(super) fn is_likely(text: &str) -> bool {
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    (start.starts_with("{\"") || start == "[{\"") && !text.contains("\n---")
}

/// Checks the syntax, and finds the documents.
pub(super) fn documents(text: &str) -> Result<Vec<&RawValue>, SyntaxError> {
    serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| syntax(&error, 1))
}

/// Emits each document, or each of its items if it is a list. They are slices of `text`.
pub(super) fn split(
    text: &str,
    documents: &[&RawValue],
    emit: &mut Emit<'_>,
    refuse: impl Fn(SyntaxError) -> ManifestError,
) -> Result<(), ManifestError> {
    let (mut counted, mut line) = (0, 1);
    for document in documents {
        let (items, implied) = items(document).unwrap_or_else(|| (vec![*document], Implied::default()));
        for item in items {
            let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            let value = serde_json::from_str(item.get()).map_err(|error| refuse(syntax(&error, line)))?;
            emit(line, value, &implied)?;
        }
    }
    Ok(())
}

fn items(document: &RawValue) -> Option<(Vec<&RawValue>, Implied)> {
    if document.get().starts_with('[') {
        return Some((serde_json::from_str(document.get()).ok()?, Implied::default()));
    }
    let List { api_version, kind, items } = serde_json::from_str(document.get()).ok()?;
    let fields: Map<_, _> = [("apiVersion", api_version), ("kind", kind)]
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), Value::from(value?))))
        .collect();
    Some((items, Implied::by(&fields)?))
}

fn syntax(error: &serde_json::Error, first_line: usize) -> SyntaxError {
    let line = first_line + error.line().saturating_sub(1);
    match error.to_string() {
        cause if cause.starts_with("recursion limit") => SyntaxError::too_deep(line),
        cause => SyntaxError { line, cause: format!("not valid JSON: {cause}") },
    }
}
