use toml::de::{DeTable, DeValue};

use super::{Input, Lines, Node, Value};

pub(super) fn parse(input: Input<'_>) -> Option<Node> {
    let reader = Reader { input, line_ends: input.text.match_indices('\n').map(|(at, _)| at).collect() };
    let (table, errors) = DeTable::parse_recoverable(input.text);
    let mut broken_lines = Vec::new();
    for error in &errors {
        let span = error.span().unwrap_or_default();
        let line = reader.line(span.start);
        if error.message() == "duplicate key" {
            let key = input.text.get(span).unwrap_or_default().trim_matches(['"', '\'']);
            input.error(line, key, "this key is given twice; remove one");
        } else if !broken_lines.contains(&line) {
            broken_lines.push(line);
            input.error(line, "", format!("not valid TOML: {}", error.message()));
        }
    }
    // What the parser guessed past a syntax error would only lead to false complaints.
    broken_lines.is_empty().then(|| Node::new(reader.line(0), reader.table(table.get_ref())))
}

struct Reader<'a> {
    input: Input<'a>,
    line_ends: Vec<usize>,
}

impl Reader<'_> {
    fn line(&self, offset: usize) -> usize {
        self.input.line_in_file(self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn table(&self, table: &DeTable<'_>) -> Value {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entries = entries.into_iter().map(|(key, value)| {
            (key.get_ref().to_string(), self.node(self.line(key.span().start), value.get_ref()))
        });
        Value::Map(entries.collect())
    }

    fn node(&self, line: usize, value: &DeValue<'_>) -> Node {
        let value = match value {
            DeValue::String(text) => Some(Value::Text(text.to_string(), Lines::Within(line))),
            DeValue::Datetime(time) => Some(Value::Text(time.to_string(), Lines::Within(line))),
            DeValue::Integer(own) => i64::from_str_radix(own.as_str(), own.radix()).ok().map(Value::Integer),
            DeValue::Float(own) => own.as_str().parse().ok().map(Value::Float),
            DeValue::Boolean(flag) => Some(Value::Bool(*flag)),
            DeValue::Array(items) => Some(Value::List(
                items.iter().map(|item| self.node(self.line(item.span().start), item.get_ref())).collect(),
            )),
            DeValue::Table(table) => Some(self.table(table)),
        };
        if value.is_none() {
            self.input.error(line, "", "not valid TOML: the number does not fit in 64 bits");
        }
        Node::new(line, value.unwrap_or(Value::Null))
    }
}
