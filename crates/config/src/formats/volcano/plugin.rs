//! One entry of a tier. Its switches and arguments are taken as they are mapped, and the rest are warned of.

use std::time::Duration;

use crate::field::{Field, LONGEST};
use crate::syntax::Value;

pub(super) const NO_EQUIVALENT: &str = "this has no equivalent here, and no effect";
const LARGEST_WEIGHT: u32 = 1_000_000;

pub(super) struct Plugin<'a> {
    pub(super) name: &'a str,
    pub(super) field: Field<'a>,
    switches: Vec<(&'a str, Field<'a>)>,
    arguments: Vec<(&'a str, Field<'a>)>,
}

impl<'a> Plugin<'a> {
    pub(super) fn read(field: &Field<'a>) -> Option<Self> {
        field.table(|table| {
            let (name, arguments) = (table.take("name"), table.entries("arguments"));
            // Each release adds some, and they start with `enable`, `enabled` or `Enabled`.
            let switches = table.take_if(|key, _| key.starts_with("enable") || key.starts_with("Enable"));
            let switches =
                switches.into_iter().filter(|(_, field)| !matches!(field.value(), Value::Null)).collect();
            let Some(name) = name else {
                field.warn("this has no effect: it has no name");
                return None;
            };
            Some(Self { name: name.spelling()?, field: field.clone(), switches, arguments })
        })?
    }

    /// Whether a switch that is on by default is on.
    pub(super) fn switch(&mut self, key: &str) -> bool {
        take(&mut self.switches, key)
            .and_then(|field| position(&field).or_else(|| field.flag()))
            .unwrap_or(true)
    }

    /// What the file says of a switch, which is left to be taken.
    pub(super) fn written_switch(&self, key: &str) -> Option<bool> {
        self.switches.iter().find(|(name, _)| *name == key).and_then(|(_, field)| position(field))
    }

    pub(super) fn has_argument(&self, key: &str) -> bool {
        self.arguments.iter().any(|(name, _)| *name == key)
    }

    /// Takes a switch that asks for what Bayplan does anyway.
    pub(super) fn accept_switch(&mut self, key: &str, always: bool) {
        if let Some(field) = take(&mut self.switches, key).filter(|field| position(field) != Some(always)) {
            field.warn(format!("this has no effect: it is always {always} here"));
        }
    }

    pub(super) fn text(&mut self, key: &str) -> &'a str {
        let Some(field) = take(&mut self.arguments, key) else { return "" };
        if let Value::Text(text, _) = field.value() {
            return text;
        }
        field.warn("expected text; it has no effect");
        ""
    }

    /// As in Volcano, a bad value stands for the default.
    pub(super) fn weight(&mut self, key: &str, default: u32) -> u32 {
        let Some(field) = take(&mut self.arguments, key) else { return default };
        let weight = match field.value() {
            Value::Integer(number) => u32::try_from(*number).ok(),
            Value::Text(text, _) => text.parse().ok(),
            _ => None,
        };
        weight.filter(|weight| *weight <= LARGEST_WEIGHT).unwrap_or_else(|| {
            field.warn(format!("expected a whole number from 0 to {LARGEST_WEIGHT}; it counts as {default}"));
            default
        })
    }

    /// As in Volcano, a bad value counts as absent.
    pub(super) fn duration(&mut self, key: &str) -> Option<(Field<'a>, Duration)> {
        let field = take(&mut self.arguments, key)?;
        let duration = field.as_duration().filter(|duration| !duration.is_zero() && *duration <= LONGEST);
        if duration.is_none() {
            field.warn("expected a duration above zero and up to a year, such as 1h30m; it has no effect");
        }
        Some((field, duration?))
    }

    pub(super) fn warn_of_the_rest(self) {
        let is_changed =
            |(key, field): &(&str, Field<'_>)| position(field) != Some(*key != "enableHierarchy");
        for (_, field) in self.switches.into_iter().filter(is_changed).chain(self.arguments) {
            field.warn(NO_EQUIVALENT);
        }
    }
}

/// Whether a switch is on. Volcano's parser takes a bare `y` or `n` too. Nothing is logged.
fn position(switch: &Field<'_>) -> Option<bool> {
    match switch.value() {
        Value::Bool(flag) => Some(*flag),
        Value::Text(text, _) if ["y", "Y", "n", "N"].contains(&text.as_str()) => {
            Some(text.eq_ignore_ascii_case("y"))
        }
        _ => None,
    }
}

fn take<'a>(entries: &mut Vec<(&str, Field<'a>)>, key: &str) -> Option<Field<'a>> {
    Some(entries.remove(entries.iter().position(|(name, _)| *name == key)?).1)
}
