//! Quantities, amounts and limits through the public interface.

#![allow(clippy::unwrap_used)]

mod amount;
mod laws;
mod limit;
mod name;
mod quantity;

use bayplan_resources::{Amount, Limit, Quantity};

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

fn amount(text: &str) -> Amount {
    text.parse().unwrap()
}

fn limit(text: &str) -> Limit {
    text.parse().unwrap()
}
