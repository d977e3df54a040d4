use std::collections::BTreeMap;
use std::fmt::Display;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput};

use super::{Input, Lines, Node, Value};
use crate::diagnostic::Tolerance;
use crate::limits::{DEEPEST, Excess};

pub(super) fn parse(input: Input<'_>, repeated_keys: fn(&Node) -> Tolerance) -> Vec<Node> {
    // The parser refuses a long run of comments that it would have to hold back.
    let parser =
        Parser::new_from_str_with_options(input.text, granit_parser::options! { emit_comments: false });
    let mut reader = Reader { input, parser, anchors: BTreeMap::new(), repeats: Vec::new() };
    let mut documents = Vec::new();
    loop {
        let document = reader.node(0, Role::Value);
        let tolerance = if let Ok(Some(root)) = &document { repeated_keys(root) } else { Tolerance::Refuse };
        reader.repeats.drain(..).for_each(|repeat| repeat.report(input, tolerance));
        match document {
            Ok(Some(Node { value: Value::Null, .. })) => {}
            Ok(Some(document)) => documents.push(document),
            Ok(None) => return documents,
            Err(Broken { line, cause }) => {
                input.syntax_error(line, &cause);
                return documents;
            }
        }
    }
}

/// A key that its map has already. The later value stands.
struct Repeat {
    key: String,
    first_line: usize,
    line: usize,
}

impl Repeat {
    fn report(self, input: Input<'_>, tolerance: Tolerance) {
        let place = input.place(self.line, &self.key);
        let twice = format!("this key is given twice, first on line {}", self.first_line);
        match tolerance {
            Tolerance::Refuse => input.log.error(place, format!("{twice}; remove one")),
            Tolerance::Warn => input.log.warn(place, format!("{twice}, where it has no effect")),
        }
    }
}

struct Broken {
    line: usize,
    cause: String,
}

impl Broken {
    fn new(line: usize, cause: impl Display) -> Self {
        Self { line, cause: format!("not valid YAML or JSON: {cause}") }
    }

    fn past(line: usize, excess: Excess) -> Self {
        Self { line, cause: excess.to_string() }
    }
}

/// Keys do not count as values, so that a file and its conversion are of one size.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Value,
}

struct Reader<'a> {
    input: Input<'a>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Node>,
    /// The repeated keys of the current document.
    repeats: Vec<Repeat>,
}

impl Reader<'_> {
    /// The next value; `None` at the end of the list, map or stream that it would be in.
    fn node(&mut self, depth: usize, role: Role) -> Result<Option<Node>, Broken> {
        while let Some(event) = self.parser.next() {
            let (event, span) = event.map_err(|error| self.broken(&error))?;
            let line = self.input.line_in_file(span.start.line());
            let (node, anchor) = match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let is_text = style != ScalarStyle::Plain
                        || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                    let lines = match (style, self.input.lines) {
                        // The span starts at the first line that is not blank.
                        (ScalarStyle::Literal, Lines::From(_)) => Lines::From(line.saturating_sub(
                            text.lines().take_while(|text_line| text_line.is_empty()).count(),
                        )),
                        _ => Lines::Within(line),
                    };
                    let node = match if is_text { None } else { plain(&text) } {
                        Some(value) => Node { line, value, spelling: Some(text.into()) },
                        None => Node::new(line, Value::Text(text.into_owned(), lines)),
                    };
                    (node, anchor)
                }
                Event::SequenceStart(..) | Event::MappingStart(..) if depth == DEEPEST => {
                    return Err(Broken::past(line, Excess::Depth));
                }
                Event::SequenceStart(_, anchor, _) => {
                    let items = std::iter::from_fn(|| self.node(depth + 1, Role::Value).transpose());
                    (Node::new(line, Value::List(items.collect::<Result<_, _>>()?)), anchor)
                }
                Event::MappingStart(_, anchor, _) => (Node::new(line, self.map(depth + 1)?), anchor),
                Event::Alias(anchor) => return self.alias(anchor, line, depth).map(Some),
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                _ => continue,
            };
            let values = usize::from(role == Role::Value);
            self.input.budget.spend(values, 0).map_err(|excess| Broken::past(line, excess))?;
            if anchor != 0 {
                self.anchors.insert(anchor, self.copy(&node, line, depth)?);
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn broken(&self, error: &ScanError) -> Broken {
        let line = self.input.line_in_file(error.marker().line());
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => Broken::past(line, Excess::Depth),
            _ => Broken::new(line, error.info()),
        }
    }

    fn alias(&self, anchor: usize, line: usize, depth: usize) -> Result<Node, Broken> {
        let node = self.anchors.get(&anchor).ok_or_else(|| Broken::new(line, "an alias contains itself"))?;
        self.copy(node, line, depth)
    }

    fn copy(&self, node: &Node, line: usize, depth: usize) -> Result<Node, Broken> {
        let Size { values, bytes, height } = measure(node);
        if depth + height > DEEPEST {
            return Err(Broken::past(line, Excess::Depth));
        }
        self.input.budget.spend(values, bytes).map_err(|excess| Broken::past(line, excess))?;
        Ok(Node { line, ..node.clone() })
    }

    fn map(&mut self, depth: usize) -> Result<Value, Broken> {
        let (mut entries, mut merged) = (Vec::<(String, Node)>::new(), Vec::new());
        let mut positions = BTreeMap::<String, usize>::new();
        while let Some(Node { line, value: key, .. }) = self.node(depth, Role::Key)? {
            let node =
                Node { line, ..self.node(depth, Role::Value)?.unwrap_or(Node::new(line, Value::Null)) };
            let key = match key {
                Value::Text(text, _) => text,
                Value::Bool(flag) => flag.to_string(),
                Value::Integer(number) => number.to_string(),
                Value::Float(number) => number.to_string(),
                _ => return Err(Broken::new(line, "a key must be text")),
            };
            if key == "<<" {
                merge(node.value, line, &mut merged)?;
            } else if let Some(position) = positions.get(&key) {
                let first = std::mem::replace(&mut entries[*position].1, node);
                self.repeats.push(Repeat { key, first_line: first.line, line });
            } else {
                positions.insert(key.clone(), entries.len());
                entries.push((key, node));
            }
        }
        entries.extend(merged.into_iter().filter(|(key, _)| positions.insert(key.clone(), 0).is_none()));
        Ok(Value::Map(entries))
    }
}

fn merge(value: Value, line: usize, into: &mut Vec<(String, Node)>) -> Result<(), Broken> {
    match value {
        Value::Map(entries) => into.extend(entries),
        Value::List(maps) => maps.into_iter().try_for_each(|map| merge(map.value, line, into))?,
        _ => return Err(Broken::new(line, "<< takes a map or a list of maps")),
    }
    Ok(())
}

struct Size {
    values: usize,
    /// The size of its keys and scalars.
    bytes: usize,
    /// How many lists and maps are within each other.
    height: usize,
}

fn measure(node: &Node) -> Size {
    let add = |sum: Size, key: &str, child| {
        let Size { values, bytes, height } = measure(child);
        Size {
            values: sum.values + values,
            bytes: sum.bytes + key.len() + bytes,
            height: sum.height.max(height + 1),
        }
    };
    let (scalar, empty) =
        (|bytes| Size { values: 1, bytes, height: 0 }, Size { values: 1, bytes: 0, height: 1 });
    match &node.value {
        Value::Text(text, _) => scalar(text.len()),
        Value::List(items) => items.iter().fold(empty, |sum, item| add(sum, "", item)),
        Value::Map(entries) => entries.iter().fold(empty, |sum, (key, child)| add(sum, key, child)),
        _ => scalar(node.spelling.as_deref().map_or(0, str::len)),
    }
}

/// What an unquoted scalar is, if not text. Kubernetes follows YAML 1.1: `yes` is true and `010` is 8.
fn plain(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(Value::Bool(false)),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => number(text),
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    let text = text.replace('_', "");
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, text.strip_prefix(prefix)?)))
        .unwrap_or((10, &text));
    if let Ok(integer) = i64::from_str_radix(digits, radix) {
        return Some(Value::Integer(integer));
    }
    // Kubernetes reads YAML by way of JSON, where 50.0 and 5e1 become the integer 50.
    let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
    Some(float.to_string().parse().map_or(Value::Float(float), Value::Integer))
}
