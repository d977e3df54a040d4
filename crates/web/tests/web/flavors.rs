//! The life and the bounds of the series that have a flavor.

use std::sync::Arc;
use std::time::Duration;

use bayplan_objects::{FlavorReport, QueueKind, QueueOrigin};
use bayplan_resources::Limit;

use crate::fixture::{Fixture, NOW, value};

/// Has `queue` use so much of each flavor.
fn report(fixture: &Fixture, queue: &str, used: &[(&str, &str)]) {
    let path = queue.parse().unwrap();
    let queue =
        fixture.partition.define_queue(&path, QueueKind::Leaf, QueueOrigin::Configured, Arc::default());
    let reports =
        used.iter().map(|(name, used)| FlavorReport::new((*name).into(), used.parse().unwrap(), Limit::NONE));
    queue.set_flavors(reports.collect());
}

fn used(fixture: &Fixture, flavor: &str, resource: &str) -> Option<f64> {
    let labels = format!(r#"queue="root.team",flavor="{flavor}",resource="{resource}""#);
    fixture.in_partition("queue_flavor_used", &labels)
}

#[test]
fn use_returns_to_zero_and_goes_once_it_is_idle_or_its_flavor_is_gone() {
    let fixture = Fixture::new();
    let read = || ["h100", "a100", "gone"].map(|flavor| used(&fixture, flavor, "cpu"));
    report(&fixture, "team", &[("h100", "cpu=1500m"), ("a100", "cpu=0"), ("gone", "cpu=1")]);
    assert_eq!(read(), [Some(1.5), None, Some(1.0)]);
    report(&fixture, "team", &[("h100", "cpu=0"), ("a100", "cpu=0")]);
    assert_eq!(read(), [Some(0.0), None, None]);
    fixture.cluster.meter().advance(NOW + Duration::from_hours(1));
    assert_eq!(read(), [None; 3]);
}

#[test]
fn queues_past_the_limit_are_added_up() {
    let fixture = Fixture::new();
    (0..2009).for_each(|serial| report(&fixture, &format!("q{serial}"), &[("h100", "cpu=1")]));
    let series =
        r#"bayplan_queue_flavor_used{partition="@other@",queue="@other@",flavor="h100",resource="cpu"}"#;
    assert_eq!(value(&fixture.scrape(), series), Some(10.0), "root is one of the 2,000 that are shown");
}

#[test]
fn resources_past_the_limit_are_added_up() {
    let fixture = Fixture::new();
    let names: Vec<_> = (0..100).map(|serial| format!("a.example/r{serial}=1")).collect();
    report(&fixture, "team", &[("h100", &names.join(", "))]);
    assert_eq!(used(&fixture, "h100", "@other@"), Some(71.0));
}
