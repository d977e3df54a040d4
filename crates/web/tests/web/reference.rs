//! docs/metrics.md says what is served.

use std::collections::BTreeSet;

use bayplan_framework::testing::pod;
use bayplan_objects::{FlavorReport, FlavorSettings, QueueKind, QueueOrigin, QueueSettings};
use bayplan_scheduler::Event;

use crate::live::{Live, ours};

/// A scrape in which every metric that has labels has a series.
fn full_scrape() -> String {
    let mut live = Live::new(|_| {});
    live.step(0, [Event::Pod(ours(pod("p", "cpu=1")))]);
    let (fixture, mut settings) = (live.step(1, []), QueueSettings::default());
    (settings.guaranteed, settings.max) = ("cpu=1".parse().unwrap(), "cpu=2".parse().unwrap());
    let mut flavor = FlavorSettings::default();
    (flavor.guaranteed, flavor.max) = (settings.guaranteed.clone(), settings.max.clone());
    let report = FlavorReport::new("fast".into(), flavor.guaranteed.clone(), flavor.max.clone());
    (settings.reserved, settings.flavors) =
        (settings.guaranteed.clone(), [("fast".to_owned(), flavor)].into());
    let queue = fixture.partition.define_queue(
        &"set".parse().unwrap(),
        QueueKind::Leaf,
        QueueOrigin::Configured,
        settings.into(),
    );
    queue.set_flavors(vec![report]);
    fixture.scrape()
}

/// The table's row for the lines that follow one `# HELP`.
fn row(family: &str) -> String {
    let mut lines = family.lines();
    let (name, help) = lines.next().unwrap().split_once(' ').unwrap();
    let kind = lines.next().unwrap().rsplit(' ').next().unwrap();
    let pairs = lines.flat_map(|line| line.split(['{', ',']));
    let labels: BTreeSet<_> = pairs.filter_map(|pair| Some(pair.split_once("=\"")?.0)).collect();
    let labels: Vec<_> =
        labels.iter().filter(|label| **label != "le").map(|label| format!("`{label}`")).collect();
    format!("| `{name}` | {kind} | {} | {} |\n", labels.join(", "), help.trim_end_matches('.'))
}

#[test]
fn the_manual_has_every_metric() {
    let mut rows: Vec<_> = full_scrape().split("# HELP ").skip(1).map(row).collect();
    rows.sort();
    let table = format!("| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n{}", rows.concat());
    xtask::manual::assert_generated("docs/metrics.md", &table);
}
