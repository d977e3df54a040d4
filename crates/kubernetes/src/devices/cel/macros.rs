//! The macros that bind variables and that the interpreter lacks, or stops too early in.
//!
//! Each is a function that is given its arguments unevaluated: the range, two variables, a filter and a body.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::common::ast::{Expr, IdedExpr};
use cel::objects::{Key, OptionalValue};
use cel::{Context, ExecutionError, FunctionContext, ResolveResult, Value};

use super::charge;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Macro {
    All,
    Exists,
    ExistsOne,
    TransformList,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
}

const MACROS: [(&str, Macro); 10] = [
    ("all", Macro::All),
    ("exists", Macro::Exists),
    ("existsOne", Macro::ExistsOne),
    ("exists_one", Macro::ExistsOne),
    ("transformList", Macro::TransformList),
    ("transformMap", Macro::TransformMap),
    ("transformMapEntry", Macro::TransformMapEntry),
    ("sortBy", Macro::SortBy),
    ("optMap", Macro::OptMap),
    ("optFlatMap", Macro::OptFlatMap),
];

/// An index or a key, and the value there. With one variable, only the second is bound.
type Item = (Value, Value);

pub(super) fn add_to(context: &mut Context<'_>) {
    for (name, kind) in MACROS {
        context.add_function(&format!("@{name}"), move |call: &FunctionContext<'_, '_>| kind.run(call));
    }
    // The interpreter's own loops would go through a map in the order of its hashes.
    context.add_function("@ordered", |range: Value| {
        items(&range, false)
            .map(|items| Value::from(items.into_iter().map(|(_, item)| item).collect::<Vec<_>>()))
    });
}

impl Macro {
    pub(super) fn named(name: &str) -> Option<Self> {
        MACROS.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    /// How many of its `arguments` are variables; `None` if it does not take so many.
    pub(super) fn variables(self, arguments: usize) -> Option<usize> {
        match (self, arguments) {
            (Self::All | Self::Exists | Self::SortBy | Self::OptMap | Self::OptFlatMap, 2) => Some(1),
            (Self::All | Self::Exists | Self::ExistsOne, 3)
            | (Self::TransformList | Self::TransformMap | Self::TransformMapEntry, 3 | 4) => Some(2),
            _ => None,
        }
    }

    fn run(self, call: &FunctionContext<'_, '_>) -> ResolveResult {
        let [range, first, second, filter, body] = call.args else {
            return Err(ExecutionError::NoSuchOverload);
        };
        let range = call.ptx.resolve(range)?;
        let evaluate = |expression: &IdedExpr, (key, value): &Item| {
            let mut scope = call.ptx.new_inner_scope();
            for (variable, value) in [(first, key), (second, value)] {
                if let Expr::Ident(name) = &variable.expr {
                    scope.add_variable_from_value(name, value.clone());
                }
            }
            scope.resolve(expression)
        };
        if let Self::OptMap | Self::OptFlatMap = self {
            let Some(value) = <&OptionalValue>::try_from(&range)?.value() else { return Ok(range) };
            let mapped = evaluate(body, &(Value::Null, value.clone()))?;
            return Ok(if self == Self::OptMap {
                Value::Opaque(Arc::new(OptionalValue::of(mapped)))
            } else {
                mapped
            });
        }
        let items = items(&range, matches!(first.expr, Expr::Ident(_)))?;
        if let Self::All | Self::Exists = self {
            // An item that settles the answer outweighs an error on another.
            let (decisive, mut outcome) = (self == Self::Exists, Ok(()));
            for item in &items {
                charge(1)?;
                match evaluate(body, item).and_then(|verdict| truth(&verdict)) {
                    Ok(verdict) if verdict == decisive => return Ok(decisive.into()),
                    other => outcome = outcome.and(other.map(drop)),
                }
            }
            return outcome.map(|()| (!decisive).into());
        }
        let mut results = Vec::new();
        for item in items {
            if truth(&evaluate(filter, &item)?)? {
                results.push((evaluate(body, &item)?, item));
            }
        }
        self.gather(results)
    }

    /// Makes the result from what the body has given for each item.
    fn gather(self, mut results: Vec<(Value, Item)>) -> ResolveResult {
        match self {
            Self::ExistsOne => {
                let verdicts = results.iter().map(|(verdict, _)| truth(verdict).map(usize::from));
                Ok((verdicts.sum::<Result<usize, _>>()? == 1).into())
            }
            Self::SortBy => {
                if results.iter().any(|(key, _)| key.partial_cmp(&results[0].0).is_none()) {
                    return Err(ExecutionError::function_error("sortBy", "its keys cannot be compared"));
                }
                results.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
                Ok(results.into_iter().map(|(_, (_, item))| item).collect::<Vec<_>>().into())
            }
            Self::TransformMap => map_of(results.into_iter().map(|(value, (key, _))| (key, value))),
            Self::TransformMapEntry => {
                let mut entries = Vec::new();
                for (map, _) in &results {
                    entries.extend(items(map, true)?);
                }
                map_of(entries)
            }
            _ => Ok(results.into_iter().map(|(value, _)| value).collect::<Vec<_>>().into()),
        }
    }
}

/// A single variable stands for a list's elements, but for a map's keys.
fn items(range: &Value, has_two_variables: bool) -> Result<Vec<Item>, ExecutionError> {
    match range {
        Value::List(elements) => Ok((0..).map(Value::Int).zip(elements.iter().cloned()).collect()),
        Value::Map(map) => {
            let mut entries: Vec<_> = map.map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let item = |(key, value): (&Key, &Value)| {
                (key.into(), if has_two_variables { value.clone() } else { key.into() })
            };
            Ok(entries.into_iter().map(item).collect())
        }
        _ => Err(ExecutionError::NoSuchOverload),
    }
}

fn map_of(entries: impl IntoIterator<Item = Item>) -> ResolveResult {
    let mut map = HashMap::<Key, Value>::new();
    for (key, value) in entries {
        if map.insert(key.try_into().map_err(ExecutionError::UnsupportedKeyType)?, value).is_some() {
            return Err(ExecutionError::function_error("transformMapEntry", "it gives a key twice"));
        }
    }
    Ok(map.into())
}

fn truth(value: &Value) -> Result<bool, ExecutionError> {
    if let Value::Bool(flag) = value { Ok(*flag) } else { Err(ExecutionError::NoSuchOverload) }
}
