//! Typed reading of the tree. A value of the wrong kind is logged where it stands and reads as `None`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::fmt::friendly::SpanParser;
use serde_json::Value as Json;

use crate::Place;
use crate::diagnostic::{Log, Tolerance, suggestion, typo_hint};
use crate::syntax::{Node, Value};

/// Longer durations are mistakes, and would overflow a deadline.
pub(crate) const LONGEST: Duration = Duration::from_hours(24 * 365);

/// A key's path that is longer than this many bytes is shortened in the middle.
const LONGEST_KEY_PATH: usize = 300;
/// A message describes a text of more bytes than this, and does not quote it.
const LONGEST_QUOTE: usize = 60;

/// A value, with its path and its place in the file.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    node: &'a Node,
    place: Place,
    log: &'a Log,
    unknown_keys: Tolerance,
}

impl<'a> Field<'a> {
    pub(crate) fn root(file: &Arc<Path>, node: &'a Node, log: &'a Log) -> Self {
        Self { node, place: Place::new(file, Some(node.line)), log, unknown_keys: Tolerance::Refuse }
    }

    /// This field, with unknown keys in and below it tolerated, as the system that the file was written for does.
    pub(crate) fn passing_over_unknown_keys(&self) -> Self {
        Self { unknown_keys: Tolerance::Warn, ..self.clone() }
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    pub(crate) fn line(&self) -> usize {
        self.node.line
    }

    /// The value of one key, whatever the others are. A key with no value counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<Self> {
        let node = self.node.get(key).filter(|node| !matches!(node.value, Value::Null))?;
        Some(self.child(key, node))
    }

    /// The text under `key`, if there is any. Nothing is logged.
    pub(crate) fn text_at(&self, key: &str) -> Option<&'a str> {
        self.node.text_at(key)
    }

    pub(crate) fn value(&self) -> &'a Value {
        &self.node.value
    }

    pub(crate) fn error(&self, message: impl Display) {
        self.log.error(self.place.clone(), message);
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.log.warn(self.place.clone(), message);
    }

    /// Whether it is no use to look for more mistakes.
    pub(crate) fn is_log_full(&self) -> bool {
        self.log.is_full()
    }

    /// Whether this may join `count` others, of which there may be `most`. Logs an error if not.
    pub(crate) fn is_within(&self, count: usize, most: usize, noun: &str) -> bool {
        if count >= most {
            self.error(format!("there may be at most {most} {noun}; remove some"));
        }
        count < most
    }

    pub(crate) fn expected<T>(&self, wanted: impl Display) -> Option<T> {
        let found = match self.value() {
            Value::Null => "nothing".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text, _) if text.len() > LONGEST_QUOTE => "a long text".to_owned(),
            Value::Text(text, _) => format!("{text:?}"),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a table of keys".to_owned(),
        };
        self.error(format!("expected {wanted}, found {found}"));
        None
    }

    pub(crate) fn flag(&self) -> Option<bool> {
        if let Value::Bool(flag) = self.value() { Some(*flag) } else { self.expected("true or false") }
    }

    pub(crate) fn text(&self) -> Option<&'a str> {
        match self.value() {
            Value::Text(text, _) if !text.is_empty() => Some(text),
            Value::Text(..) => self.expected("text that is not empty"),
            _ => self.expected("text in quotes"),
        }
    }

    /// Any YAML scalar as it was written, which is what Go reads into a string.
    pub(crate) fn spelling(&self) -> Option<&'a str> {
        match self.value() {
            Value::Text(text, _) => Some(text),
            Value::Null => Some(""),
            _ => self.node.spelling.as_deref().or_else(|| self.expected("text")),
        }
    }

    pub(crate) fn string<T: From<&'a str>>(&self) -> Option<T> {
        self.text().map(T::from)
    }

    pub(crate) fn strings<T: From<&'a str>, C: FromIterator<T>>(&self) -> C {
        self.items().iter().filter_map(Self::string).collect()
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        self.text()?.parse().map_err(|error| self.error(error)).ok()
    }

    pub(crate) fn one_of<T: Copy>(&self, words: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| *word == text);
        if found.is_none() {
            let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            self.error(format!("unknown value; {}", suggestion(text, &words)));
        }
        found.map(|(_, value)| *value)
    }

    pub(crate) fn integer<T: TryFrom<i64> + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        let number = if let Value::Integer(number) = self.value() { T::try_from(*number).ok() } else { None };
        number
            .filter(|number| range.contains(number))
            .or_else(|| self.expected(format!("a whole number from {} to {}", range.start(), range.end())))
    }

    /// The duration that this is, if any. Nothing is logged.
    pub(crate) fn as_duration(&self) -> Option<Duration> {
        match self.value() {
            Value::Text(text, _) if text == "0" => Some(Duration::ZERO),
            Value::Text(text, _) => SpanParser::new().parse_duration(text).ok()?.try_into().ok(),
            _ => None,
        }
    }

    pub(crate) fn duration(&self) -> Option<Duration> {
        match self.as_duration() {
            Some(duration) if !duration.is_zero() && duration <= LONGEST => Some(duration),
            Some(_) => self.expected("a duration above zero and up to a year"),
            None => self.expected(r#"a duration with its unit, such as "500ms", "10s" or "1m30s""#),
        }
    }

    /// A duration that may be zero.
    pub(crate) fn delay(&self) -> Option<Duration> {
        self.as_duration().filter(Duration::is_zero).or_else(|| self.duration())
    }

    pub(crate) fn items(&self) -> Vec<Self> {
        let Value::List(items) = self.value() else { return self.expected("a list").unwrap_or_default() };
        let item = |(index, node)| self.descend(node, format!("{}[{index}]", self.place.key));
        items.iter().enumerate().map(item).collect()
    }

    /// The entries of a table whose keys are the user's to choose.
    pub(crate) fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let Value::Map(entries) = self.value() else { return self.expected("a table of keys") };
        Some(entries.iter().map(|(key, node)| (key.as_str(), self.child(key, node))).collect())
    }

    /// Has `read` take the keys that it knows, then complains of the others.
    pub(crate) fn table<T>(&self, read: impl FnOnce(&mut Table<'a>) -> T) -> Option<T> {
        let mut table = Table { whole: self.clone(), left: self.entries()?, known: Vec::new() };
        let result = read(&mut table);
        for (key, field) in &table.left {
            match self.unknown_keys {
                Tolerance::Refuse => field.error(format!("unknown key; {}", suggestion(key, &table.known))),
                Tolerance::Warn => {
                    let hint = typo_hint(key, table.known.iter().copied());
                    field.warn(format!("unknown key, which has no effect{hint}"));
                }
            }
        }
        Some(result)
    }

    /// A table, passed through for a plugin to read. A key with no value counts as absent.
    pub(crate) fn opaque(&self) -> Option<serde_json::Map<String, Json>> {
        let entries = self.entries()?.into_iter().filter(|(_, field)| !matches!(field.value(), Value::Null));
        Some(entries.filter_map(|(key, field)| Some((key.to_owned(), field.json()?))).collect())
    }

    fn json(&self) -> Option<Json> {
        match self.value() {
            Value::Null => self.expected("a value"),
            Value::Bool(flag) => Some((*flag).into()),
            Value::Integer(number) => Some((*number).into()),
            Value::Float(number) if number.is_finite() => Some((*number).into()),
            Value::Float(_) => self.expected("a finite number"),
            Value::Text(text, _) => Some(text.as_str().into()),
            Value::List(_) => self.items().iter().map(Self::json).collect(),
            Value::Map(_) => self.opaque().map(Json::Object),
        }
    }

    /// The deepest value that exists along `path`, such as `resources[0].weight`, and the steps to it.
    pub(crate) fn follow(&self, path: &str) -> (Self, Vec<String>) {
        let (mut field, mut steps, mut rest) = (self.clone(), Vec::new(), path);
        while let Some((step, child, after)) = field.step(rest) {
            (field, rest) = (child, after.strip_prefix('.').unwrap_or(after));
            steps.push(step);
        }
        (field, steps)
    }

    fn step<'p>(&self, path: &'p str) -> Option<(String, Self, &'p str)> {
        match self.value() {
            Value::List(_) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                Some((index.to_owned(), self.items().into_iter().nth(index.parse().ok()?)?, rest))
            }
            // A key may have dots of its own, so the path cannot be split beforehand.
            Value::Map(entries) => entries
                .iter()
                .filter_map(|(key, node)| Some((key, node, path.strip_prefix(key.as_str())?)))
                .filter(|(.., rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(.., rest)| rest.len())
                .map(|(key, node, rest)| (key.clone(), self.child(key, node), rest)),
            _ => None,
        }
    }

    fn child(&self, key: &str, node: &'a Node) -> Self {
        let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let key = if is_bare { key.to_owned() } else { format!("{key:?}") };
        let dot = if self.place.key.is_empty() { "" } else { "." };
        self.descend(node, format!("{}{dot}{key}", self.place.key))
    }

    fn descend(&self, node: &'a Node, mut key: String) -> Self {
        // Every field below a key copies the key's path, so its length has to be bounded.
        if key.len() > LONGEST_KEY_PATH {
            let [from, to] = [LONGEST_KEY_PATH / 3, key.len() - LONGEST_KEY_PATH / 2]
                .map(|at| key.floor_char_boundary(at));
            key = [&key[..from], "...", &key[to..]].concat();
        }
        Self { node, place: Place { key, ..Place::new(&self.place.file, Some(node.line)) }, ..*self }
    }
}

/// A table whose keys are fixed. Asking for a key is what makes it valid.
pub(crate) struct Table<'a> {
    whole: Field<'a>,
    left: Vec<(&'a str, Field<'a>)>,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    /// A key with no value counts as absent.
    pub(crate) fn take(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        let (_, field) = self.left.remove(self.left.iter().position(|(name, _)| *name == key)?);
        (!matches!(field.value(), Value::Null)).then_some(field)
    }

    /// Takes the remaining keys that `is_wanted` accepts, without making them valid names.
    pub(crate) fn take_if(&mut self, is_wanted: impl Fn(&str, &Value) -> bool) -> Vec<(&'a str, Field<'a>)> {
        self.left.extract_if(.., |(key, field)| is_wanted(key, field.value())).collect()
    }

    /// Takes the remaining keys whose values look like tables of this same kind.
    pub(crate) fn take_lookalikes(&mut self) -> Vec<(&'a str, Field<'a>)> {
        let known = self.known.clone();
        self.take_if(|_, value| {
            matches!(value, Value::Map(keys) if keys.iter().all(|(key, _)| known.contains(&key.as_str())))
        })
    }

    /// Whether `key` is there and has not been taken.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.left.iter().any(|(name, _)| *name == key)
    }

    pub(crate) fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        let field = self.take(key);
        if field.is_none() {
            self.whole.error(format!("{key} is missing"));
        }
        field
    }

    pub(crate) fn flag(&mut self, key: &'static str) -> bool {
        self.take(key).and_then(|field| field.flag()).unwrap_or_default()
    }

    pub(crate) fn items(&mut self, key: &'static str) -> Vec<Field<'a>> {
        self.take(key).map(|field| field.items()).unwrap_or_default()
    }

    pub(crate) fn strings<T: From<&'a str>, C: FromIterator<T> + Default>(&mut self, key: &'static str) -> C {
        self.take(key).map(|field| field.strings()).unwrap_or_default()
    }

    pub(crate) fn entries(&mut self, key: &'static str) -> Vec<(&'a str, Field<'a>)> {
        self.take(key).and_then(|field| field.entries()).unwrap_or_default()
    }

    pub(crate) fn table<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.take(key)?.table(read)
    }
}
