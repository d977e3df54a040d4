//! Files to objects: encodings, documents and lists.

mod cut;
mod folder;
mod json;
mod spaces;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bayplan_config::{OddSpace, TextError, TextReader};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use self::cut::Cut;
pub(crate) use self::folder::files;
use crate::error::{ManifestError, Origin, Problem, Refusal};

/// One object that is not a list. It has a `kind`.
pub(crate) struct RawObject {
    pub(crate) origin: Origin,
    pub(crate) value: Value,
}

pub(crate) type Sink<'a> = dyn FnMut(RawObject) -> Result<(), ManifestError> + 'a;

/// Over 25 KiB for each of the 150,000 pods that Kubernetes supports.
const LARGEST_INPUT: u64 = 4 << 30;
/// How much is read before what is complete of it is parsed.
const PORTION: usize = 1 << 20;

/// Passes each object in a file to `sink`, in order.
pub(crate) fn file(path: &Path, sink: &mut Sink<'_>) -> Result<(), ManifestError> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    match opened.map_err(|error| ManifestError::io(path, error))? {
        (size, _) if size > LARGEST_INPUT => {
            Err(ManifestError::in_file(path, Problem::TooLarge { limit: LARGEST_INPUT }))
        }
        (_, file) => objects(&path.to_string_lossy(), file, sink),
    }
}

/// The same for any stream. It holds about a portion of it at a time, where that can be cut.
pub(crate) fn objects(name: &str, stream: impl Read, sink: &mut Sink<'_>) -> Result<(), ManifestError> {
    let mut place =
        Place { file: Origin { file: name.into(), line: None }, skipped_lines: 0, skipped_bytes: 0 };
    let (mut reader, mut text, mut wanted) = (TextReader::new(stream), String::new(), PORTION);
    loop {
        let has_more = reader.read(PORTION as u64, &mut text).map_err(|error| match error {
            TextError::Io(error) => ManifestError::new(place.at(0), Problem::Io(error)),
            TextError::NotText => ManifestError::new(place.at(lines(&text) + 1), Problem::Encoding),
        })?;
        if place.skipped_bytes as u64 + text.len() as u64 > LARGEST_INPUT {
            return Err(ManifestError::new(place.at(0), Problem::TooLarge { limit: LARGEST_INPUT }));
        }
        if !has_more {
            return Parsed::of(&text).map_err(|error| place.syntax(&text, error))?.emit(&text, &place, sink);
        }
        if text.len() >= wanted {
            // Doubling keeps the time linear where no cut can be made.
            wanted = if take_portion(&mut text, &mut place, sink)? { PORTION } else { 2 * text.len() };
        }
    }
}

/// Emits what is complete of `text` and drops it. Returns whether there was any.
fn take_portion(text: &mut String, place: &mut Place, sink: &mut Sink<'_>) -> Result<bool, ManifestError> {
    let is_json = json::is_likely(text);
    let Some(Cut { end, rest, list }) = (if is_json { cut::json(text) } else { cut::yaml(text) }) else {
        return Ok(false);
    };
    let portion = [&text[..end], list.map_or("", |list| list.closer)].concat();
    if list.is_some_and(|list| {
        !is_surely_a_list(&text[..list.first]) || (!is_json && yaml::has_anchor(&portion))
    }) {
        return Ok(false);
    }
    let Some(parsed) =
        Parsed::of(&portion).ok().filter(|parsed| !is_json || matches!(parsed, Parsed::Json(_)))
    else {
        return Ok(false);
    };
    let mut objects = Vec::new();
    let unpacked = parsed.emit(&portion, place, &mut |object| {
        objects.push(object);
        Ok(())
    });
    // The items may have their kind from what comes after them, and what has `items` left is no list.
    if list.is_some()
        && (unpacked.is_err() || objects.iter().any(|object| object.value.get("items").is_some()))
    {
        return Ok(false);
    }
    objects.into_iter().try_for_each(sink).and(unpacked)?;
    let done = list.map_or(0, |list| list.first)..rest;
    place.skipped_lines += lines(&text[done.clone()]);
    place.skipped_bytes += done.len();
    text.drain(done);
    Ok(true)
}

/// kubectl writes `kind: List` after the items. An `apiVersion` with a group may go with any other kind.
fn is_surely_a_list(header: &str) -> bool {
    header.contains("kind") || !header.contains('/')
}

fn lines(text: &str) -> usize {
    text.bytes().map(|byte| usize::from(byte == b'\n')).sum()
}

/// Where in a file the text at hand is.
struct Place {
    file: Origin,
    skipped_lines: usize,
    skipped_bytes: usize,
}

impl Place {
    fn at(&self, line: usize) -> Origin {
        self.file.at(if line > 0 { line + self.skipped_lines } else { 0 })
    }

    fn odd_space(&self, line: usize, space: OddSpace) -> ManifestError {
        ManifestError::new(self.at(line), Problem::Syntax(space.to_string()))
    }

    fn syntax(&self, text: &str, SyntaxError { line, cause }: SyntaxError) -> ManifestError {
        let space = OddSpace::behind_error(text, line);
        let cause =
            cause.replacen(&format!("line {line}"), &format!("line {}", line + self.skipped_lines), 1);
        // In JSON of one line, the column is all that there is to go by.
        let start = cause
            .split_once("line 1 column ")
            .and_then(|(start, rest)| Some((start, rest.parse::<usize>().ok()?)));
        let shifted =
            start.map(|(start, column)| format!("{start}line 1 column {}", column + self.skipped_bytes));
        let cause = shifted.unwrap_or(cause);
        match space {
            Some((line, space)) => {
                ManifestError::new(self.at(line), Problem::Syntax(format!("{space} ({cause})")))
            }
            None => ManifestError::new(self.at(line), Problem::Syntax(cause)),
        }
    }
}

/// Whole documents whose syntax is sound.
enum Parsed<'a> {
    Json(Vec<&'a RawValue>),
    Yaml(yaml::Documents),
}

impl<'a> Parsed<'a> {
    fn of(text: &'a str) -> Result<Self, SyntaxError> {
        // YAML's flow style starts like JSON. Where both fail, the error is of the one that it looks like.
        json::documents(text).map(Self::Json).or_else(|json_error| {
            yaml::documents(text)
                .map(Self::Yaml)
                .map_err(|error| if json::is_likely(text) { json_error } else { error })
        })
    }

    fn emit(self, text: &str, place: &Place, sink: &mut Sink<'_>) -> Result<(), ManifestError> {
        let has_odd_space = OddSpace::find(text).is_some();
        let mut emit =
            |line, value, list: &Implied| match has_odd_space.then(|| spaces::find(&value)).flatten() {
                Some((space, scalar)) => Err(place.odd_space(space.line_in(text, line, scalar), space)),
                None => unpack(&place.at(line), value, list, sink),
            };
        match self {
            Self::Json(documents) => {
                json::split(text, &documents, &mut emit, |error| place.syntax(text, error))
            }
            Self::Yaml(documents) => yaml::split(documents, &mut emit),
        }
    }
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
