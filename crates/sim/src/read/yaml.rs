//! YAML documents.

use std::fmt;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::localizer::ExternalMessageSource;
use serde_saphyr::{Error as YamlError, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::{DEEPEST, Emit, Implied, SyntaxError};
use crate::error::ManifestError;

/// What aliases may add to a text, beyond an event and four bytes for each of its own bytes.
const SPARE_EVENTS: usize = 500_000;
const SPARE_BYTES: usize = 64 << 20;

/// A document, with the line of each of its items if it has any.
#[derive(Default)]
pub(super) struct Document {
    fields: Map<String, Value>,
    items: Option<Vec<Spanned<Value>>>,
    /// What it is in place of an object.
    plain_text: Option<String>,
}

pub(super) type Documents = Vec<Spanned<Document>>;

/// Whether `text` names a node, to which what follows may refer.
pub(super) fn has_anchor(text: &str) -> bool {
    let may_be_one = |(at, _): (usize, _)| {
        !text[..at].ends_with(|before: char| before.is_alphanumeric() || matches!(before, '&' | '>'))
            && !text[at + 1..].starts_with([' ', '&'])
    };
    text.match_indices('&').any(may_be_one)
        && Parser::new_from_str(text).map_while(Result::ok).any(|(event, _)| event.anchor_id().is_some())
}

pub(super) fn documents(text: &str) -> Result<Documents, SyntaxError> {
    parse(text, NonFiniteFloatPolicy::Reject)
        .or_else(|_| parse(&quote_overflows(text), NonFiniteFloatPolicy::AsString))
}

/// kubectl leaves a commit hash such as 1234e5678 unquoted, since no float is that large. The parser would
/// take it for infinity, and so for equal to every other such hash.
fn quote_overflows(text: &str) -> String {
    let overflows = |scalar: &str| scalar.replace('_', "").parse().is_ok_and(f64::is_infinite);
    let (mut quoted, mut copied) = (String::with_capacity(text.len()), 0);
    let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    for (event, span) in parser.map_while(Result::ok) {
        if let Event::Scalar(scalar, ScalarStyle::Plain, _, None) = event
            && overflows(&scalar)
            && let Some(range) = span.byte_range()
            && let Some(before) = text.get(copied..range.start)
        {
            quoted.extend([before, "'", &scalar, "'"]);
            copied = range.end;
        }
    }
    quoted + text.get(copied..).unwrap_or_default()
}

fn parse(text: &str, infinities: NonFiniteFloatPolicy) -> Result<Documents, SyntaxError> {
    // The default budgets refuse a real cluster's dump. These grow with the text, so they stop only
    // aliases that multiply it.
    let nodes = text.len().saturating_add(SPARE_EVENTS);
    let bytes = text.len().saturating_mul(4).saturating_add(SPARE_BYTES);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: nodes,
            max_nodes: nodes,
            max_documents: nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_recorded_anchor_events: nodes,
            max_total_scalar_bytes: bytes,
            max_total_comment_bytes: bytes,
            max_depth: DEEPEST,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: nodes },
        non_finite_float_policy: infinities,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| explain(&error))
}

fn explain(error: &YamlError) -> SyntaxError {
    let line = error.location().map_or(0, line);
    let mut cause = error;
    while let YamlError::AliasError { error, .. } = cause {
        cause = error;
    }
    let cause = match cause {
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => return SyntaxError::too_deep(line),
        YamlError::ExternalMessage { source, .. } if is_too_deep(source) => {
            return SyntaxError::too_deep(line);
        }
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => {
            "its aliases stand for far more than the file holds; write them out, or use fewer".to_owned()
        }
        _ => format!("not valid YAML: {}", error.render_with_formatter(&UserMessageFormatter)),
    };
    SyntaxError { line, cause }
}

fn is_too_deep(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if *error.kind() == ErrorKind::RecursionLimitExceeded)
}

/// Emits each document, or each of its items if it is a list.
pub(super) fn split(documents: Documents, emit: &mut Emit<'_>) -> Result<(), ManifestError> {
    for Spanned { value: Document { mut fields, items, plain_text }, referenced, .. } in documents {
        match (items, Implied::by(&fields)) {
            _ if plain_text.is_some() => emit(line(referenced), plain_text.into(), &Implied::default())?,
            (Some(items), Some(implied)) => {
                items.into_iter().try_for_each(|item| emit(line(item.referenced), item.value, &implied))?;
            }
            (items, _) => {
                fields.extend(
                    items.map(|items| ("items".to_owned(), items.into_iter().map(|i| i.value).collect())),
                );
                emit(line(referenced), fields.into(), &Implied::default())?;
            }
        }
    }
    Ok(())
}

fn line(location: serde_saphyr::Location) -> usize {
    location.line().try_into().unwrap_or_default()
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DocumentVisitor)
    }
}

struct DocumentVisitor;

impl<'de> Visitor<'de> for DocumentVisitor {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object, with a kind and metadata")
    }

    fn visit_unit<E: Error>(self) -> Result<Document, E> {
        Ok(Document::default())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Document, E> {
        Ok(Document { plain_text: Some(text.to_owned()), ..Document::default() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Document, A::Error> {
        let items = std::iter::from_fn(|| entries.next_element().transpose()).collect::<Result<_, _>>()?;
        Ok(Document { items: Some(items), ..Document::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Document, A::Error> {
        let mut document = Document::default();
        while let Some(key) = entries.next_key::<String>()? {
            if key == "items" {
                document.items = Some(entries.next_value::<Option<_>>()?.unwrap_or_default());
            } else {
                document.fields.insert(key, entries.next_value()?);
            }
        }
        Ok(document)
    }
}
