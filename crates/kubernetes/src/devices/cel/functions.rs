//! The functions that the dialect has beyond the interpreter's and `kube_cel`'s, and those that need a bound on cost.
//!
//! A name that starts with `@` cannot be written in a selector; the rewriter calls it.

use std::sync::Arc;

use cel::extractors::This;
use cel::objects::{Opaque, OptionalValue};
use cel::{Context, ExecutionError, FunctionContext, ResolveResult, Value};
use chrono::FixedOffset;
use kube_cel::KubeCelExt;
use regex_lite::{Regex, RegexBuilder};

use super::{LARGEST_VALUE, METER, charge, macros, size, units, url};

/// A pattern costs by the first of these sizes, in bytes, that its compiled form fits in.
const PATTERN_SIZES: [u32; 3] = [4 << 10, 32 << 10, 512 << 10];
/// What compiling a pattern of the smallest size costs. A larger one costs in proportion, and so does its search.
const COMPILE_COST: u32 = 20;
/// The most digits that a format may ask for after the point.
const HIGHEST_PRECISION: u32 = 100;

/// The names that stand for a type.
pub(super) const TYPES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "kubernetes.Quantity",
    "kubernetes.Semver",
    "kubernetes.URL",
    "net.CIDR",
    "net.IP",
];

/// What `type()` gives.
#[derive(Debug, PartialEq, Eq)]
struct Type(String);

impl Opaque for Type {
    fn runtime_type_name(&self) -> &'static str {
        "type"
    }
}

/// What a variable of `cel.bind` holds if its expression fails. That is an error only where the variable is read.
#[derive(Debug, PartialEq)]
struct Failure(ExecutionError);

impl Eq for Failure {}

impl Opaque for Failure {
    fn runtime_type_name(&self) -> &'static str {
        "error"
    }
}

pub(super) fn type_name(value: &Value) -> &str {
    match value {
        Value::Bool(_) => "bool",
        Value::Bytes(_) => "bytes",
        Value::Float(_) => "double",
        Value::Int(_) => "int",
        Value::UInt(_) => "uint",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::Null => "null_type",
        Value::String(_) => "string",
        Value::Duration(_) => "google.protobuf.Duration",
        Value::Timestamp(_) => "google.protobuf.Timestamp",
        Value::Opaque(opaque) => opaque.runtime_type_name(),
        Value::Function(..) => "function",
    }
}

pub(super) fn all() -> Context<'static> {
    let mut context = Context::default().with_all();
    context.add_function(METER, |value: Value| {
        if let Value::Opaque(opaque) = &value
            && let Some(Failure(error)) = opaque.downcast_ref()
        {
            return Err(error.clone());
        }
        let size = size(&value);
        charge(if size > LARGEST_VALUE { u32::MAX } else { size }).map(|()| value)
    });
    context.add_function("@bound", |call: &FunctionContext<'_, '_>| -> ResolveResult {
        let outcome = call.ptx.resolve(call.args.first().ok_or(ExecutionError::NoSuchOverload)?);
        Ok(outcome.unwrap_or_else(|error| Value::Opaque(Arc::new(Failure(error)))))
    });
    context.add_function("@matches", |text: Arc<String>, source: Arc<String>| {
        pattern(&source, &text).map(|regex| regex.is_match(&text))
    });
    context.add_function("@find", |text: Arc<String>, source: Arc<String>| {
        pattern(&source, &text).map(|regex| Value::from(regex.find(&text).map_or("", |found| found.as_str())))
    });
    context.add_function("@findAll", |text: Arc<String>, source: Arc<String>, most: i64| {
        let (regex, most) = (pattern(&source, &text)?, most.try_into().unwrap_or(usize::MAX));
        let each = regex
            .find_iter(&text)
            .take(most)
            .map(|found| charge(units(text.len())).map(|()| found.as_str().into()));
        each.collect::<Result<Vec<Value>, _>>().map(Value::from)
    });
    context.add_function("includes", |This(receiver): This<Value>, wanted: Value| match receiver {
        Value::List(items) => items.contains(&wanted),
        scalar => scalar == wanted,
    });
    context.add_function("lists.range", |count: i64| {
        let count = count.max(0);
        charge(u32::try_from(count).ok().filter(|count| *count < LARGEST_VALUE).unwrap_or(u32::MAX))
            .map(|()| Value::from((0..count).collect::<Vec<_>>()))
    });
    context.add_function("optional.unwrap", present_values);
    context.add_function("unwrapOpt", present_values);
    context.add_function("@format", check_format);
    context.add_function("@inZone", in_zone);
    add_operators(&mut context);
    add_conversions(&mut context);
    macros::add_to(&mut context);
    url::add_to(&mut context);
    context
}

/// The interpreter's own find no two optional values equal, nor 1 and 1.0, and count a text's bytes.
fn add_operators(context: &mut Context<'_>) {
    context.add_function("@equals", |left: Value, right: Value| left == right);
    context.add_function("@differs", |left: Value, right: Value| left != right);
    context.add_function("@isIn", |wanted: Value, all: Value| match all {
        Value::List(items) => Ok(items.contains(&wanted)),
        Value::Map(entries) => Ok(entries.map.keys().any(|key| Value::from(key) == wanted)),
        _ => Err(ExecutionError::NoSuchOverload),
    });
    context.add_function("@size", |value: Value| {
        let size = match value {
            Value::String(text) => text.chars().count(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.len(),
            Value::Map(entries) => entries.map.len(),
            _ => return Err(ExecutionError::NoSuchOverload),
        };
        Ok(i64::try_from(size).unwrap_or(i64::MAX))
    });
}

fn add_conversions(context: &mut Context<'_>) {
    let named = |name: &str| ResolveResult::Ok(Value::Opaque(Arc::new(Type(name.to_owned()))));
    context.add_function("type", move |value: Value| named(type_name(&value)));
    context.add_function("@type", move |name: Arc<String>| named(&name));
    context.add_function("dyn", |value: Value| ResolveResult::Ok(value));
    context.add_function("bool", |value: Value| match &value {
        Value::Bool(flag) => Ok(*flag),
        Value::String(text) if ["1", "t", "T", "true", "True", "TRUE"].contains(&text.as_str()) => Ok(true),
        Value::String(text) if ["0", "f", "F", "false", "False", "FALSE"].contains(&text.as_str()) => {
            Ok(false)
        }
        _ => Err(ExecutionError::function_error("bool", "the value is neither true nor false")),
    });
    // These go before the functions of their names, and convert what those cannot, or would convert wrongly.
    context.add_function("@string", |value: Value| {
        ResolveResult::Ok(match value {
            Value::Bool(flag) => flag.to_string().into(),
            Value::Duration(duration) => format!("{}s", duration.as_seconds_f64()).into(),
            other => other,
        })
    });
    context.add_function("@semver", |text: Arc<String>| ResolveResult::Ok(without_build(&text).into()));
    context.add_function("@int", |value: Value| {
        ResolveResult::Ok(if let Value::Timestamp(time) = value { time.timestamp().into() } else { value })
    });
}

/// What follows a `+` counts for nothing when Kubernetes compares versions, but does for `kube_cel`.
pub(super) fn without_build(version: &str) -> &str {
    version.split_once('+').map_or(version, |(release, _)| release)
}

fn present_values(This(optionals): This<Arc<Vec<Value>>>) -> ResolveResult {
    let mut values = Vec::new();
    for optional in optionals.iter() {
        values.extend(<&OptionalValue>::try_from(optional)?.value().cloned());
    }
    Ok(values.into())
}

/// Passes a format on, unless a precision in it would make a huge text.
fn check_format(format: Arc<String>) -> ResolveResult {
    let is_too_precise = |clause: &str| {
        let digits = clause.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        !digits.is_empty() && !digits.parse().is_ok_and(|precision: u32| precision <= HIGHEST_PRECISION)
    };
    if format.replace("%%", "").split("%.").skip(1).any(is_too_precise) {
        return Err(ExecutionError::function_error(
            "format",
            format!("a precision is above {HIGHEST_PRECISION}"),
        ));
    }
    Ok(Value::String(format))
}

/// The same instant in `zone`. A duration has no zone, and stays as it is.
#[expect(clippy::needless_pass_by_value, reason = "the interpreter passes values")]
fn in_zone(value: Value, zone: Arc<String>) -> ResolveResult {
    let Value::Timestamp(time) = value else { return Ok(value) };
    let offset = match zone.as_str() {
        "UTC" => "+00:00".to_owned(),
        unsigned if unsigned.starts_with(|c: char| c.is_ascii_digit()) => format!("+{unsigned}"),
        other => other.to_owned(),
    };
    let offset: FixedOffset = offset.parse().map_err(|_| {
        let cause = format!("Bayplan does not know the zone {zone}; write UTC or an offset, such as +01:00");
        ExecutionError::function_error("timestamp", cause)
    })?;
    Ok(Value::Timestamp(time.with_timezone(&offset)))
}

/// Compiles a regular expression, having charged for that and for a search of `text`.
fn pattern(pattern: &str, text: &str) -> Result<Regex, ExecutionError> {
    let mut problem = String::new();
    for size in PATTERN_SIZES {
        charge(
            (size / PATTERN_SIZES[0])
                .saturating_mul(units(text.len()) + COMPILE_COST)
                .saturating_add(units(pattern.len())),
        )?;
        match RegexBuilder::new(pattern).size_limit(size as usize).build() {
            Ok(compiled) => return Ok(compiled),
            Err(error) => problem = error.to_string(),
        }
    }
    Err(ExecutionError::function_error("matches", problem))
}
