//! Finds the [odd spaces](OddSpace) that have become part of a key or a value.

use super::{Input, Lines, Node, Value};
use crate::OddSpace;

/// What the texts in a part of a tree are, and so where an odd space changes their meaning.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// Names and numbers: anywhere.
    Settings,
    /// Text for a plugin or another tool: anywhere but between words.
    Prose,
    /// Names with commas between them, each of which is trimmed.
    Names,
    /// Text for people, or a Kubernetes object around the configuration: only in keys.
    Free,
}

impl Content {
    fn under(self, key: &str, value: &Value) -> Self {
        match (self, key, value) {
            (Self::Free, "kind" | "metadata" | "data", Value::Text(..)) => Self::Settings,
            (Self::Free, ..) | (_, "description" | "limit", Value::Text(..)) => Self::Free,
            (_, "actions" | "binpack.resources", Value::Text(..)) => Self::Names,
            (_, "properties" | "arguments" | "args", Value::Map(_)) => Self::Prose,
            _ => self,
        }
    }

    fn in_key(self, key: &str) -> Option<OddSpace> {
        if matches!(self, Self::Settings) { OddSpace::find(key) } else { OddSpace::outside_prose(key) }
    }

    fn in_value(self, text: &str) -> Option<OddSpace> {
        match self {
            Self::Settings => OddSpace::find(text),
            Self::Prose => OddSpace::outside_prose(text),
            Self::Names => text.split(',').map(str::trim).find_map(OddSpace::find),
            Self::Free => None,
        }
    }
}

impl Input<'_> {
    /// Logs each as an error. Such a tree is not what its author sees, so to read on would only mislead.
    pub(crate) fn has_odd_spaces(self, root: &Node, content: Content) -> bool {
        let errors_before = self.log.error_count();
        let is_object = matches!(root.value, Value::Map(_));
        self.check_spaces(root, if is_object { content } else { Content::Settings });
        self.log.error_count() > errors_before
    }

    fn check_spaces(self, node: &Node, content: Content) {
        match &node.value {
            Value::Text(text, _) => self.report_space(content.in_value(text), node.line, text),
            Value::List(items) => items.iter().for_each(|item| self.check_spaces(item, content)),
            Value::Map(entries) => {
                for (key, child) in entries {
                    self.report_space(content.in_key(key), child.line, key);
                    self.check_spaces(child, content.under(key, &child.value));
                }
            }
            _ => {}
        }
    }

    fn report_space(self, space: Option<OddSpace>, line: usize, scalar: &str) {
        if let Some(space) = space.filter(|_| !self.log.is_full()) {
            let line = space.line_in(self.text, self.line_in_text(line), scalar);
            self.error(self.line_in_file(line), "", space);
        }
    }

    /// Logs a syntax error, as the odd space that has caused it if there is one.
    pub(super) fn syntax_error(self, line: usize, cause: &str) {
        if self.log.is_full() {
            return self.error(line, "", cause);
        }
        match OddSpace::behind_error(self.text, self.line_in_text(line)) {
            Some((at, space)) => {
                self.error(self.line_in_file(at), "", format!("{space} (line {line}: {cause})"));
            }
            None => self.error(line, "", cause),
        }
    }

    /// The first line of the text that may be on this line of the file.
    fn line_in_text(self, line: usize) -> usize {
        match self.lines {
            Lines::From(first) => (line + 1).saturating_sub(first),
            Lines::Within(_) => 1,
        }
    }
}
