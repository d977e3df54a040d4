//! TOML, YAML and JSON as one tree that knows its lines.

mod spaces;
mod toml;
mod yaml;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::spaces::Content;
use crate::Place;
use crate::diagnostic::{Log, Tolerance};
use crate::limits::Budget;

/// A value, and the line of its key or else its own.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) value: Value,
    /// How a YAML number or flag was written. Where text is wanted, `010` and `no` are just that.
    pub(crate) spelling: Option<Box<str>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String, Lines),
    List(Vec<Node>),
    /// In the order written, and with no key twice.
    Map(Vec<(String, Node)>),
}

/// Where the lines of a text are in its file.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lines {
    /// One under another, from this line on.
    From(usize),
    /// Quoted or folded, so that only the line where it starts is known.
    Within(usize),
}

impl Node {
    fn new(line: usize, value: Value) -> Self {
        Self { line, value, spelling: None }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// The value of `key`. The rest is dropped.
    pub(crate) fn take(self, key: &str) -> Option<Value> {
        let Value::Map(entries) = self.value else { return None };
        entries.into_iter().find(|(name, _)| name == key).map(|(_, node)| node.value)
    }

    pub(crate) fn text_at(&self, key: &str) -> Option<&str> {
        if let Value::Text(text, _) = &self.get(key)?.value { Some(text) } else { None }
    }
}

/// Text to parse: a whole file, or a part of one such as an entry of a ConfigMap.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) file: &'a Arc<Path>,
    pub(crate) text: &'a str,
    pub(crate) lines: Lines,
    pub(crate) log: &'a Log,
    pub(crate) budget: &'a Budget,
}

/// What a text holds, less whatever could not be parsed.
pub(crate) enum Parsed {
    Toml(Option<Node>),
    /// The documents that are not empty. JSON is YAML too.
    Yaml(Vec<Node>),
}

impl Input<'_> {
    /// `repeated_keys` tells, for a YAML document, what becomes of a key that is given twice.
    pub(crate) fn parse(self, repeated_keys: fn(&Node) -> Tolerance) -> Parsed {
        if self.is_toml() {
            Parsed::Toml(toml::parse(self))
        } else {
            Parsed::Yaml(yaml::parse(self, repeated_keys))
        }
    }

    pub(crate) fn parse_yaml(self) -> Vec<Node> {
        yaml::parse(self, |_| Tolerance::Refuse)
    }

    /// The first line that says anything is `[table]` or `key = value` in TOML, and neither in the others.
    fn is_toml(self) -> bool {
        let first = self.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        first.is_none_or(|line| {
            line.starts_with('[') || line.chars().find(|mark| "=:{#".contains(*mark)) == Some('=')
        })
    }

    /// The file's line for a line of the text, both from 1.
    fn line_in_file(self, line: usize) -> usize {
        match self.lines {
            Lines::From(first) => first + line.saturating_sub(1),
            Lines::Within(line) => line,
        }
    }

    fn place(self, line: usize, key: &str) -> Place {
        Place { key: key.escape_debug().to_string(), ..Place::new(self.file, Some(line)) }
    }

    fn error(self, line: usize, key: &str, message: impl std::fmt::Display) {
        self.log.error(self.place(line, key), message);
    }
}
