//! The API's amounts and times, for a terminal.

use std::time::Duration;

use bayplan_resources::ResourceName;
use bayplan_sim::layout::{self, escape_controls, short_duration};
use bayplan_web::api::Resources;
use jiff::Timestamp;

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
pub(super) fn quantity(resource: &str, value: f64) -> String {
    let name = ResourceName::new(resource);
    layout::quantity(&name, (value / name.to_base_units(1)).round() as u128)
}

pub(super) fn quantity_or_dash(resource: &str, value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| quantity(resource, value))
}

/// Whether a queue's figures in a flavor are worth a row for this resource.
pub(super) fn has_figure(resource: &str, used: &Resources, entitled: &Resources, max: &Resources) -> bool {
    amount_of(used, resource) > 0.0 || amount_of(entitled, resource) > 0.0 || max.contains_key(resource)
}

/// The label of that row, which stands below the resource's own.
pub(super) fn on_flavor(name: &str) -> String {
    format!("  on {}", escape_controls(name))
}

/// Such as `cpu=2, memory=4Gi`.
pub(super) fn size(resources: &Resources) -> String {
    let parts: Vec<_> = resources
        .iter()
        .map(|(name, value)| format!("{}={}", escape_controls(name), quantity(name, *value)))
        .collect();
    parts.join(", ")
}

pub(super) fn amount_of(resources: &Resources, name: &str) -> f64 {
    resources.get(name).copied().unwrap_or(0.0)
}

/// Rounded down, so that 100% means full.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
pub(super) fn percent(part: f64, whole: f64) -> u128 {
    if whole > 0.0 { (part * 100.0 / whole + 1e-9) as u128 } else { 0 }
}

pub(super) fn between(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|time| time.parse::<Timestamp>().unwrap_or_default());
    short_duration(Duration::try_from(to.duration_since(from)).unwrap_or_default())
}

/// Whether a resource is seldom the one that is short.
pub(super) fn is_minor(resource: &str) -> bool {
    let name = ResourceName::new(resource);
    name == ResourceName::PODS || name == ResourceName::EPHEMERAL_STORAGE || name.is_huge_pages()
}
