//! One entry of a node selector.

use std::str::FromStr;

use bayplan_framework::model::{LabelSelector, Labels, Name, Requirement};
use bayplan_framework::snapshot::{LabelIndex, NodeSet};

/// One entry of a node selector, written `key:value` or `key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLabel {
    key: Name,
    value: Name,
}

impl NodeLabel {
    /// Whether a node with these labels has it.
    pub fn is_among(&self, labels: &Labels) -> bool {
        labels.get(&self.key) == Some(&self.value)
    }

    /// The nodes that have it.
    pub(crate) fn nodes<'a>(&self, index: &'a LabelIndex) -> &'a NodeSet {
        index.with_value(&self.key, &self.value)
    }

    /// Whether `selector` asks for just this label, among others.
    pub(crate) fn is_required_by(&self, selector: &LabelSelector) -> bool {
        selector.requirements().contains(&Requirement::equals(self.key.clone(), self.value.clone()))
    }
}

/// Text that is not a [`NodeLabel`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a node label; write key:value or key=value, such as nodeRole:training")]
pub struct NodeLabelError(String);

impl FromStr for NodeLabel {
    type Err = NodeLabelError;

    fn from_str(text: &str) -> Result<Self, NodeLabelError> {
        let is_made_of =
            |part: &str, marks: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        match text.split_once([':', '=']).map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() && is_made_of(key, "-_./") && is_made_of(value, "-_.") => {
                Ok(Self { key: key.into(), value: value.into() })
            }
            _ => Err(NodeLabelError(text.to_owned())),
        }
    }
}

impl std::fmt::Display for NodeLabel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.key, self.value)
    }
}
