//! Reservations and gangs.

use std::time::Duration;

use bayplan_config::{Config, Source};
use bayplan_scheduler::ReservationSettings;

use crate::{HEADER, assert_converts, assert_errors, assert_warnings, config, registry};

const YUNIKORN: &str = "partitions: [{queues: [{name: root}]}]";

/// What `imported` and `native` come to together, which their conversion must come to as well.
fn reservations(imported: &str, native: &str) -> ReservationSettings {
    let sources = [Source::new("imported", imported), Source::new("native", native)];
    let both = Config::from_sources(&sources, &registry()).unwrap().config;
    assert_eq!(config(both.to_toml()), both);
    both.settings().reservations
}

#[test]
fn gangs_are_inferred_unless_a_file_is_imported() {
    assert!(config("").settings().gangs.from_owners);
    assert!(!config("gangs.from-owners = false").settings().gangs.from_owners);
    for imported in
        [HEADER, "partitions: [{name: default, queues: [{name: root}]}]", "actions: allocate\ntiers: []"]
    {
        assert!(!config(imported).settings().gangs.from_owners, "{imported}");
    }
}

#[test]
fn every_key_reaches_the_loop_and_is_printed_back() {
    let text = r#"
[preemption]
required-node = true

[reservations]
enabled = false
after = "0s"
backfill = false
lapse-after = "1h"
max-percent = 25
max-holders = 2

[gangs]
bind-timeout = "1m"
below-minimum-timeout = "10m"
replacement-grace = "0s"
topology-levels = ["topology.kubernetes.io/zone", "rack"]
"#;
    assert_converts(text, text);
    let settings = config(text).settings();
    assert_eq!((settings.reservations.after, settings.reservations.max_percent), (Some(Duration::ZERO), 25));
    assert_eq!(settings.gangs.below_minimum_timeout, Some(Duration::from_mins(10)));
    assert!(settings.partitions[0].preemption.required_node);
}

#[test]
fn reservations_are_off_under_a_kube_scheduler_file_unless_another_turns_them_on() {
    assert!(config("").settings().reservations.enabled);
    assert!(!reservations(HEADER, "reservations.after = '1s'").enabled);
    assert!(reservations(HEADER, "reservations.enabled = true").enabled);
}

#[test]
fn a_delay_is_set_and_printed_only_if_a_file_gives_one() {
    for text in ["", "reservations.max-holders = 2", HEADER, "actions: allocate\ntiers: []"] {
        assert_eq!(config(text).settings().reservations.after, None);
        assert!(!config(text).to_toml().contains("after"));
    }
    assert_converts("reservations.after = '30s'", "[reservations]\nafter = \"30s\"\n");
}

#[test]
fn the_order_and_the_default_run_time_are_read_and_printed_back() {
    assert_converts(
        "queues.root.order = 'response-ratio'\nqueues.a.max-runtime = '90m'",
        "[queues.root]\norder = \"response-ratio\"\n\n[queues.a]\nmax-runtime = \"1h30m\"\n",
    );
    assert_errors(
        "queues.a.max-runtime = '0s'",
        &["f:1: queues.a.max-runtime: expected a duration above zero"],
    );
}

#[test]
fn under_a_yunikorn_file_work_holds_room_after_two_seconds_unless_another_says_otherwise() {
    assert_eq!(reservations(YUNIKORN, "").after, Some(Duration::from_secs(2)));
    assert_eq!(reservations(YUNIKORN, "reservations.after = '30s'").after, Some(Duration::from_secs(30)));
}

#[test]
fn volcanos_waiting_time_is_when_work_starts_to_hold_room() {
    let file = |time| {
        format!(
            "actions: allocate\ntiers: [{{plugins: [{{name: sla, arguments: {{sla-waiting-time: {time}}}}}]}}]"
        )
    };
    assert_warnings(&file("1h2m3s"), &[]);
    assert_eq!(reservations(&file("1h2m3s"), "").after, Some(Duration::from_secs(3723)));

    assert_warnings(
        &file("5"),
        &["f:2: tiers[0].plugins[0].arguments.sla-waiting-time: expected a duration"],
    );
    assert_eq!(reservations(&file("5"), ""), ReservationSettings::default());
}

#[test]
fn a_value_that_makes_no_sense_is_refused() {
    assert_errors(
        "[reservations]\nafter = 30\nlapse-after = '0s'\nmax-percent = 101\nmax-holders = 0\n\
         [gangs]\ntopology-levels = ['rack', 'zone, rack', 'rack']\nbind-timout = '1m'",
        &[
            "f:2: reservations.after: expected a duration with its unit",
            "f:3: reservations.lapse-after: expected a duration above zero",
            "f:4: reservations.max-percent: expected a whole number from 1 to 100",
            "f:5: reservations.max-holders: expected a whole number from 1 to",
            "f:7: gangs.topology-levels[1]: expected a node label's key",
            "f:7: gangs.topology-levels[2]: this level is listed already",
            "f:8: gangs.bind-timout: unknown key; did you mean bind-timeout?",
        ],
    );
}
