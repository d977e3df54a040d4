//! The brakes, in a simulation.

use bayplan_sim::{Report, Simulation};
use serde_json::json;

use crate::{configured, finish, node, places, pod};

#[test]
fn a_dry_run_names_the_victims_and_leaves_them() {
    let input =
        [node("a", ""), pod("low", "4", "nodeName: a"), pod("high", "4", "priority: 9")].join("\n---\n");
    for run in [Simulation::run, Simulation::replay] {
        let under = |mode: &str| -> Report {
            let mut simulation = configured(&format!("brakes.evictions = '{mode}'"));
            simulation.read("in.yaml", input.as_bytes()).unwrap();
            run(simulation).unwrap()
        };
        let (on, dry, off) = (under("on"), under("dry-run"), under("off"));
        assert_eq!([&on, &dry, &off].map(places), ["high@a", "low@a high@-", "low@a high@-"]);
        assert_eq!(
            [&on, &dry, &off].map(|report| (report.evicted.len(), report.withheld.len())),
            [(1, 0), (0, 1), (0, 0)]
        );
        assert_eq!(json!(dry)["withheld"], json!(on)["evicted"]);
        assert!(dry.to_string().contains("but for the dry run\n  default/low  from a  priority"), "{dry}");
    }
}

#[test]
fn the_rate_of_evictions_is_not_limited() {
    let mut documents = Vec::new();
    for index in 0..8 {
        documents.push(node(&format!("n{index}"), ""));
        documents.push(pod(&format!("high-{index}"), "4", "priority: 9"));
        documents.extend(
            (0..100)
                .map(|number| pod(&format!("low-{index}-{number}"), "40m", &format!("nodeName: n{index}"))),
        );
    }
    for (config, warnings) in [("", 0), ("brakes.evictions-per-minute = 1", 1)] {
        let report = finish(configured(config), documents.join("\n---\n")).unwrap();
        assert_eq!((report.evicted.len(), report.warnings.len()), (800, warnings));
    }
}
