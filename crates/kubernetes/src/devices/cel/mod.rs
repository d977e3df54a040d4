//! Kubernetes' dialect of the Common Expression Language, with a limit on cost.
//!
//! The interpreter has neither, so an expression is rewritten once: it reports the size of each value as it goes, and
//! what the dialect adds is spelled out in the base language.

mod errors;
mod functions;
mod macros;
mod rewrite;
mod signs;
mod url;

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::ast::IdedExpr;
use cel::objects::Key;
use cel::parser::Parser;
use cel::{Context, ExecutionError, Value};

use self::rewrite::{Rewriter, call, literal};
use super::model::{Device, Qualified, Scalar};

/// The API server's limit.
const LONGEST_TEXT: usize = 10 << 10;
/// The parser recurses once for each operator in a row. Only the part of the stack that it touches takes memory.
const PARSER_STACK: usize = 512 << 20;
/// In units of cost. It bounds what one call, such as `replace`, can make of its arguments.
const LARGEST_VALUE: u32 = 2048;
const METER: &str = "@meter";
const TOO_COSTLY: &str = "it exceeds the cost limit; simplify it";
/// Text costs one unit for each machine word.
const BYTES_PER_UNIT: usize = 8;

/// What the selectors of one claim or class may still cost, in steps of evaluation.
#[derive(Debug)]
pub(super) struct Budget(u32);

impl Default for Budget {
    fn default() -> Self {
        Self(Self::INITIAL)
    }
}

impl Budget {
    /// Ample for any sensible selector, and soon spent by one that would stall scheduling.
    const INITIAL: u32 = 100_000;
    /// Each device adds enough for a look at the largest value, so that no cluster is too large for a sensible selector.
    const PER_DEVICE: u32 = 2500;

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }
}

thread_local! {
    static LEFT: Cell<u32> = const { Cell::new(0) };
    static FUNCTIONS: Context<'static> = functions::all();
}

#[derive(Debug)]
pub(super) struct Program {
    root: IdedExpr,
    /// The attributes and capacities that it reads, without their domains. `None` if that may be any.
    reads: Option<BTreeSet<String>>,
}

impl Program {
    pub(super) fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_TEXT {
            return Err(format!("it is longer than {LONGEST_TEXT} bytes"));
        }
        let parse = || {
            let parsed = Parser::new()
                .enable_optional_syntax(true)
                .parse(&signs::without_pairs(text))
                .map_err(|failure| failure.errors.first().map(errors::of_parser).unwrap_or_default())?;
            let mut rewriter = Rewriter::new();
            Ok(Self { root: rewriter.rewrite(parsed)?, reads: rewriter.reads })
        };
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
            parser
                .map_err(|error| error.to_string())?
                .join()
                .unwrap_or_else(|_| Err("it cannot be parsed".to_owned()))
        })
    }

    pub(super) fn reads(&self, name: &Qualified) -> bool {
        self.reads.as_ref().is_none_or(|reads| reads.contains(name.id.as_str()))
    }

    pub(super) fn run(&self, driver: &str, device: &Device, budget: &mut Budget) -> Result<bool, String> {
        if budget.is_spent() {
            return Err(TOO_COSTLY.to_owned());
        }
        LEFT.set(budget.0.saturating_add(Budget::PER_DEVICE).min(Budget::default().0));
        let run = |functions: &Context<'_>| {
            let mut scope = functions.new_inner_scope();
            scope.add_variable_from_value("device", self.describe(functions, driver, device));
            scope.resolve(&self.root)
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| FUNCTIONS.with(run)));
        budget.0 = LEFT.get();
        match outcome {
            _ if budget.is_spent() => Err(TOO_COSTLY.to_owned()),
            Ok(Ok(Value::Bool(verdict))) => Ok(verdict),
            Ok(Ok(other)) => {
                Err(format!("it gives a value of type {}, not true or false", functions::type_name(&other)))
            }
            Ok(Err(error)) => Err(errors::of_interpreter(&error)),
            Err(_) => Err("it cannot be evaluated".to_owned()),
        }
    }

    fn describe(&self, functions: &Context<'_>, driver: &str, device: &Device) -> Value {
        let parse = |function, text: &str| {
            functions.resolve(&call(function, None, [literal(text)])).unwrap_or(Value::Null)
        };
        let scalar = |scalar: &Scalar| match scalar {
            Scalar::Int(number) => Value::Int(*number),
            Scalar::Bool(flag) => Value::Bool(*flag),
            Scalar::Text(text) => text.as_str().into(),
            Scalar::Version(text) => parse("semver", functions::without_build(text)),
        };
        let attributes =
            device.attributes.iter().filter(|attribute| self.reads(&attribute.name)).map(|attribute| {
                let mut values: Vec<_> = attribute.values.iter().map(scalar).collect();
                (
                    &attribute.name,
                    if attribute.is_list { values.into() } else { values.pop().unwrap_or(Value::Null) },
                )
            });
        let capacities = device.capacities.iter().filter(|capacity| self.reads(&capacity.name));
        let capacities =
            capacities.map(|capacity| (&capacity.name, parse("quantity", &capacity.value.to_string())));
        let fields: HashMap<_, Value> = HashMap::from([
            ("driver", driver.into()),
            ("allowMultipleAllocations", device.is_shareable.into()),
            ("attributes", by_domain(attributes)),
            ("capacity", by_domain(capacities)),
        ]);
        fields.into()
    }
}

fn by_domain<'a>(values: impl Iterator<Item = (&'a Qualified, Value)>) -> Value {
    let mut domains: HashMap<&str, HashMap<&str, Value>> = HashMap::new();
    for (name, value) in values {
        domains.entry(&name.domain).or_default().insert(&name.id, value);
    }
    domains.into()
}

fn charge(cost: u32) -> Result<(), ExecutionError> {
    LEFT.set(LEFT.get().saturating_sub(cost));
    if LEFT.get() == 0 { Err(ExecutionError::function_error(METER, TOO_COSTLY)) } else { Ok(()) }
}

fn units(bytes: usize) -> u32 {
    u32::try_from(bytes / BYTES_PER_UNIT).unwrap_or(u32::MAX)
}

fn size(value: &Value) -> u32 {
    let inner = match value {
        Value::String(contents) => units(contents.len()),
        Value::Bytes(contents) => units(contents.len()),
        Value::List(items) => items.iter().map(size).fold(0, u32::saturating_add),
        Value::Map(contents) => {
            let entry = |(key, value): (&Key, &Value)| size(&key.into()).saturating_add(size(value));
            contents.map.iter().map(entry).fold(0, u32::saturating_add)
        }
        Value::Opaque(_) => <&cel::objects::OptionalValue>::try_from(value)
            .ok()
            .and_then(|optional| optional.value())
            .map_or(0, size),
        _ => 0,
    };
    inner.saturating_add(1)
}
