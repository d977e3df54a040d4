//! Finds an [odd space](OddSpace) that has become part of a key or a value, where that changes what an object means.

use bayplan_config::OddSpace;
use serde_json::Value;

use crate::manifests::{is_for_a_scheduler, is_read_kind};

/// The fields that may hold any text.
const FREE_TEXT: [&str; 12] = [
    "args",
    "arguments",
    "command",
    "description",
    "entrypoint",
    "env",
    "httpHeaders",
    "message",
    "parameters",
    "runtimeEnvYAML",
    "string",
    "volumeAttributes",
];

/// The space, and the key or value that it is in.
type Found<'a> = Option<(OddSpace, &'a str)>;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Keys,
    KeysAndValues,
}

/// The first in an object, or in what stands in the place of one.
pub(super) fn find(object: &Value) -> Found<'_> {
    let at_the_top = || {
        let in_keys = || object.as_object()?.keys().find_map(|key| in_key(key));
        within(&object["kind"], Scope::KeysAndValues).or_else(in_keys)
    };
    if let Some(items) = object.as_array().or(object["items"].as_array()) {
        return at_the_top().or_else(|| items.iter().find_map(find));
    }
    match object["kind"].as_str() {
        // Its fields may hold anything, and play no part.
        Some(kind) if !is_read_kind(kind) => at_the_top(),
        // An API server has taken its values, but it may have been edited since.
        _ if object["metadata"]["resourceVersion"].is_string() => within(object, Scope::Keys),
        _ => within(object, Scope::KeysAndValues),
    }
}

fn in_key(key: &str) -> Found<'_> {
    Some((OddSpace::outside_prose(key)?, key))
}

fn within(value: &Value, scope: Scope) -> Found<'_> {
    match value {
        Value::String(text) if scope == Scope::KeysAndValues => Some((OddSpace::find(text)?, text)),
        Value::Array(items) => items.iter().find_map(|item| within(item, scope)),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            in_key(key).or_else(|| match (key.as_str(), value) {
                ("managedFields", _) => None,
                ("annotations", Value::Object(annotations)) => annotations.iter().find_map(|(key, value)| {
                    in_key(key)
                        .or_else(|| within(value, if is_for_a_scheduler(key) { scope } else { Scope::Keys }))
                }),
                (key, _) if FREE_TEXT.contains(&key) => within(value, Scope::Keys),
                _ => within(value, scope),
            })
        }),
        _ => None,
    }
}
