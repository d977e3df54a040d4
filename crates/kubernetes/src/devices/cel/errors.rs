//! What is wrong with a selector, in a sentence. The interpreter's own messages show its data structures.

use cel::{ExecutionError, ParseError};

use super::functions::type_name;

pub(super) fn of_parser(ParseError { pos: (line, column), msg, .. }: &ParseError) -> String {
    // A list of all the tokens that could come next would follow.
    let cause = msg.split(" expecting").next().unwrap_or_default().trim_start_matches("Syntax error: ");
    let cause = if cause.contains("<EOF>") { "it ends too early" } else { cause };
    format!("{line}:{column}: {cause}")
}

pub(super) fn of_interpreter(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("no such key: {key}; guard it with has()"),
        ExecutionError::UndeclaredReference(name) => unknown(name),
        ExecutionError::InvalidArgumentCount { .. } | ExecutionError::MissingArgumentOrTarget => {
            "it calls a function with the wrong number of arguments".to_owned()
        }
        ExecutionError::ValuesNotComparable(left, right)
        | ExecutionError::UnsupportedBinaryOperator(_, left, right) => {
            format!(
                "an operator cannot take values of the types {} and {}",
                type_name(left),
                type_name(right)
            )
        }
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            "it divides by zero".to_owned()
        }
        ExecutionError::Overflow(..) => "a number overflows".to_owned(),
        ExecutionError::IndexOutOfBounds(_) => {
            "an index is outside its list; guard it with size()".to_owned()
        }
        ExecutionError::FunctionError { function, message } if message.starts_with("cannot convert") => {
            format!("{function}() cannot convert a value of that type")
        }
        ExecutionError::FunctionError { function, message } if !shows_data_structures(message) => {
            format!("{}() fails: {message}", function.trim_start_matches('@'))
        }
        _ => "a function or an operator is given a value of the wrong type; check it with type()".to_owned(),
    }
}

pub(super) fn unknown(name: &str) -> String {
    format!("it uses {name}, which Kubernetes' CEL does not have; check the spelling")
}

/// Some functions quote a value as Rust would for debugging.
fn shows_data_structures(message: &str) -> bool {
    ["Bool(", "Bytes(", "Float(", "Int(", "List(", "Map(", "Opaque", "String("]
        .iter()
        .any(|mark| message.contains(mark))
}
