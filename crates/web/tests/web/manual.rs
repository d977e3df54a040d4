//! docs/metrics.md says what is served.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use bayplan_framework::testing::pod;
use bayplan_objects::{QueueKind, QueueOrigin, QueueSettings};
use bayplan_scheduler::Event;

use crate::live::{Live, ours};

/// Each metric's type and labels.
type Catalogue<'a> = BTreeMap<&'a str, (&'a str, BTreeSet<&'a str>)>;

/// A scrape in which every metric that has labels has a series.
fn full_scrape() -> String {
    let mut live = Live::new(|_| {});
    live.step(0, [Event::Pod(ours(pod("p", "cpu=1")))]);
    let (stage, mut settings) = (live.step(1, []), QueueSettings::default());
    (settings.guaranteed, settings.max) = ("cpu=1".parse().unwrap(), "cpu=2".parse().unwrap());
    stage.partition.define_queue(
        &"set".parse().unwrap(),
        QueueKind::Leaf,
        QueueOrigin::Configured,
        settings.into(),
    );
    stage.scrape()
}

fn served(scrape: &str) -> Catalogue<'_> {
    let (mut catalogue, mut current) = (Catalogue::new(), "");
    for line in scrape.lines().filter(|line| !line.starts_with("# HELP ")) {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            assert!(catalogue.insert(name, (kind, BTreeSet::new())).is_none(), "{name} comes twice");
            current = name;
        }
        let labels = line.split(['{', ',']).filter_map(|pair| Some(pair.split_once("=\"")?.0));
        catalogue.get_mut(current).unwrap().1.extend(labels.filter(|label| *label != "le"));
    }
    catalogue
}

fn documented(page: &str) -> Catalogue<'_> {
    let rows = page.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let metrics = rows.filter_map(|cells| match cells[..] {
        ["", name, kind @ ("counter" | "gauge" | "histogram"), labels, ..] => {
            Some((name.trim_matches('`'), (kind, labels.split('`').skip(1).step_by(2).collect())))
        }
        _ => None,
    });
    metrics.collect()
}

#[test]
fn the_manual_has_every_metric_with_its_type_and_labels_and_no_other() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/metrics.md")).unwrap();
    let scrape = full_scrape();
    let (served, documented) = (served(&scrape), documented(&page));
    for name in served.keys().chain(documented.keys()) {
        assert_eq!(documented.get(name), served.get(name), "docs/metrics.md and the server differ on {name}");
    }
}
