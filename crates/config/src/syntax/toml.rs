use std::collections::BTreeSet;

use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::{Input, Lines, Node, Value};
use crate::limits::{DEEPEST, Excess};

pub(super) fn parse(input: Input<'_>) -> Option<Node> {
    let reader = Reader { input, line_ends: input.text.match_indices('\n').map(|(at, _)| at).collect() };
    if let Some(offset) = too_deep(input.text) {
        input.error(reader.line(offset), "", Excess::Depth);
        return None;
    }
    let (table, errors) = DeTable::parse_recoverable(input.text);
    let mut broken_lines = BTreeSet::new();
    for error in &errors {
        let span = error.span().unwrap_or_default();
        let line = reader.line(span.start);
        if error.message() == "duplicate key" {
            let key = input.text.get(span).unwrap_or_default().trim_matches(['"', '\'']);
            input.error(line, key, "this key is given twice; remove one");
        } else if broken_lines.insert(line) {
            input.syntax_error(line, &format!("not valid TOML: {}", error.message()));
        }
    }
    // What the parser guessed past a syntax error would only lead to false complaints.
    let root = DeValue::Table(broken_lines.is_empty().then_some(table)?.into_inner());
    reader.node(reader.line(0), &root, 0).map_err(|(line, excess)| input.error(line, "", excess)).ok()
}

/// Where a header or a value plainly goes too deep. The parser bounds brackets and dotted keys each by
/// themselves, but together they make a tree that overflows the stack.
fn too_deep(text: &str) -> Option<usize> {
    // What would close each open bracket, and the depth within it.
    let (mut open, mut depth) = (Vec::new(), 0);
    let found = toml_parser::Source::new(text).lex().find(|token| {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            kind @ (TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket) => {
                depth += 1;
                let is_list = kind == TokenKind::LeftSquareBracket;
                open.push((
                    if is_list { TokenKind::RightSquareBracket } else { TokenKind::RightCurlyBracket },
                    depth,
                ));
            }
            TokenKind::Comma => depth = open.last().map_or(depth, |(_, within)| *within),
            TokenKind::Newline if open.is_empty() => depth = 0,
            kind => {
                depth = open.pop_if(|(closer, _)| *closer == kind).map_or(depth, |(_, within)| within - 1);
            }
        }
        depth > DEEPEST
    });
    found.map(|token| token.span().start())
}

struct Reader<'a> {
    input: Input<'a>,
    line_ends: Vec<usize>,
}

impl Reader<'_> {
    fn line(&self, offset: usize) -> usize {
        self.input.line_in_file(self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn table(&self, table: &DeTable<'_>, depth: usize) -> Result<Value, (usize, Excess)> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entries = entries.into_iter().map(|(key, value)| {
            Ok((key.get_ref().to_string(), self.node(self.line(key.span().start), value.get_ref(), depth)?))
        });
        entries.collect::<Result<_, _>>().map(Value::Map)
    }

    /// `value`, which is within `depth` lists and tables. An error has its line.
    fn node(&self, line: usize, value: &DeValue<'_>, depth: usize) -> Result<Node, (usize, Excess)> {
        self.input.budget.spend(1, 0).map_err(|excess| (line, excess))?;
        let value = match value {
            DeValue::String(text) => Some(Value::Text(text.to_string(), Lines::Within(line))),
            DeValue::Datetime(time) => Some(Value::Text(time.to_string(), Lines::Within(line))),
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).ok().map(Value::Integer)
            }
            DeValue::Float(number) => number.as_str().parse().ok().map(Value::Float),
            DeValue::Boolean(flag) => Some(Value::Bool(*flag)),
            DeValue::Array(_) | DeValue::Table(_) if depth == DEEPEST => return Err((line, Excess::Depth)),
            DeValue::Array(items) => {
                let items = items
                    .iter()
                    .map(|item| self.node(self.line(item.span().start), item.get_ref(), depth + 1));
                Some(Value::List(items.collect::<Result<_, _>>()?))
            }
            DeValue::Table(table) => Some(self.table(table, depth + 1)?),
        };
        if value.is_none() {
            self.input.error(line, "", "not valid TOML: the number does not fit in 64 bits");
        }
        Ok(Node::new(line, value.unwrap_or(Value::Null)))
    }
}
