//! Files to objects: encodings, documents and lists.

mod folder;
mod json;
pub(crate) mod stream;
mod text;
mod yaml;

use serde_json::{Map, Value};

pub(crate) use self::folder::files;
use crate::error::{ManifestError, Origin, Problem, Refusal};

/// One object that is not a list. It has a `kind`.
pub(crate) struct RawObject {
    pub(crate) origin: Origin,
    pub(crate) value: Value,
}

type Sink<'a> = dyn FnMut(RawObject) -> Result<(), ManifestError> + 'a;

/// Passes each object in `bytes` to `sink`, in order.
pub(crate) fn objects(name: &str, bytes: &[u8], sink: &mut Sink<'_>) -> Result<(), ManifestError> {
    let file = Origin { file: name.into(), line: None };
    let text = text::decode(bytes).map_err(|line| ManifestError::new(file.at(line), Problem::Encoding))?;
    let mut emit = |line, value, list: &Implied| unpack(&file.at(line), value, list, sink);
    let syntax = |error: SyntaxError| ManifestError::new(file.at(error.line), Problem::Syntax(error.cause));

    let json_error = match json::documents(&text) {
        Ok(documents) => return json::split(&text, &documents, &mut emit, syntax),
        Err(error) => error,
    };
    // YAML's flow style starts like JSON. Where both fail, the error is of the one that it looks like.
    let documents = yaml::documents(&text)
        .map_err(|error| syntax(if json::is_likely(&text) { json_error } else { error }))?;
    yaml::split(documents, &mut emit)
}

/// Lists and maps within each other, the outermost included. It is the JSON parser's bound, which is fixed.
const DEEPEST: usize = 127;

struct SyntaxError {
    line: usize,
    cause: String,
}

impl SyntaxError {
    fn too_deep(line: usize) -> Self {
        Self {
            line,
            cause: format!(
                "lists and maps are nested more than {DEEPEST} deep; remove or flatten this object"
            ),
        }
    }
}

type Emit<'a> = dyn FnMut(usize, Value, &Implied) -> Result<(), ManifestError> + 'a;

/// The type of a list's items, which those of a `PodList` do not repeat.
#[derive(Default)]
struct Implied(Map<String, Value>);

impl Implied {
    /// What an object with these fields implies of its `items`; `None` if it is not a list.
    fn by(fields: &Map<String, Value>) -> Option<Self> {
        let kind =
            fields.get("kind").and_then(Value::as_str).map_or(Some(""), |kind| kind.strip_suffix("List"))?;
        let mut implied = Map::new();
        if !kind.is_empty() {
            implied.insert("kind".to_owned(), kind.into());
            implied
                .extend(fields.get("apiVersion").map(|version| ("apiVersion".to_owned(), version.clone())));
        }
        Some(Self(implied))
    }
}

fn unpack(origin: &Origin, value: Value, list: &Implied, sink: &mut Sink<'_>) -> Result<(), ManifestError> {
    let mut fields = match value {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            return items.into_iter().try_for_each(|item| unpack(origin, item, list, sink));
        }
        Value::Object(fields) => fields,
        _ => {
            let cause = "expected a Kubernetes object, but found plain text; a key needs a colon and a plain \
                         space after it, and a comment starts with #";
            return Err(Refusal::invalid("", cause).of(None, origin));
        }
    };
    for (key, implied) in &list.0 {
        fields.entry(key).or_insert_with(|| implied.clone());
    }
    if let Some(list) = Implied::by(&fields)
        && let Some(items) = fields.remove("items")
    {
        return unpack(origin, items, &list, sink);
    }
    match fields.get("kind").and_then(Value::as_str) {
        Some(kind) if !kind.is_empty() => sink(RawObject { origin: origin.clone(), value: fields.into() }),
        _ if fields.is_empty() => Ok(()),
        _ => {
            let name = fields.get("metadata").and_then(|meta| meta["name"].as_str()).map(str::to_owned);
            Err(Refusal::invalid("kind", "is missing; every object needs one, such as Pod").of(name, origin))
        }
    }
}
