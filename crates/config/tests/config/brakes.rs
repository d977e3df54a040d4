//! The brakes, chargeback and forecasts.

use bayplan_config::{Config, Source};
use bayplan_scheduler::EvictionMode;

use crate::{assert_converts, assert_errors, config, registry};

const BRAKES: &str = r#"[brakes]
evictions = "dry-run"
evictions-per-minute = 0
holds = false
paused-queues = ["root.research", "root.a.b"]
"#;

#[test]
fn every_key_reaches_the_loop_and_is_printed_back() {
    let text =
        format!("forecast-interval = \"0s\"\n\n{BRAKES}\n[chargeback]\nnode-label = \"example.com/model\"\n");
    assert_converts(&text, &text);
    let settings = config(text.replace("root.research", "Research")).settings();
    let brakes = &settings.brakes;
    assert_eq!(
        (brakes.evictions, brakes.evictions_per_minute, brakes.holds),
        (EvictionMode::DryRun, None, false)
    );
    assert_eq!(brakes.paused_queues[0].as_str(), "root.research");
    assert_eq!(settings.chargeback_label.as_deref(), Some("example.com/model"));
    assert_eq!(settings.forecast_interval, None);
    assert_eq!(config("").settings().forecast_interval.unwrap().as_secs(), 60);
}

#[test]
fn a_file_of_brakes_changes_nothing_else_about_an_imported_one() {
    for imported in [include_str!("written_out.yaml"), include_str!("queues.yaml"), crate::volcano::TUNED] {
        let mut expected = config(imported);
        expected.brakes = config(BRAKES).brakes;
        for texts in [[imported, BRAKES], [BRAKES, imported]] {
            let both = Config::from_sources(&texts.map(|text| Source::new("f", text)), &registry());
            assert_eq!(both.unwrap().config, expected);
        }
    }
}

#[test]
fn a_value_that_makes_no_sense_is_refused() {
    assert_errors(
        "[brakes]\nevictions = false\nevictions-per-minute = -1\nholds = 'off'\npaused-queues = ['a..b']\n\
         [chargeback]\nnode-label = 'model=a100'",
        &[
            r#"f:2: brakes.evictions: expected "on", "dry-run" or "off", found false"#,
            "f:3: brakes.evictions-per-minute: expected a whole number from 0",
            "f:4: brakes.holds: expected true or false",
            r#"f:5: brakes.paused-queues[0]: queue "a..b" has an empty name"#,
            "f:7: chargeback.node-label: expected a node label's key",
        ],
    );
    assert_errors(
        "brakes.evictions = 'dryrun'",
        &["f:1: brakes.evictions: unknown value; did you mean dry-run?"],
    );
}
