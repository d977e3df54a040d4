//! Bookings.

use std::time::{Duration, SystemTime};

use bayplan_config::{Config, Source};
use bayplan_scheduler::{Booking, Scheduler, Settings};

use crate::{assert_converts, assert_errors, assert_warnings, config, read, registry, warnings};

/// 2026-01-06 at so many hours, UTC.
fn at(hour: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(20_459 * 24 + hour)
}

/// One line that books rack 7 between two hours of that day, with `more` keys.
fn booking(name: &str, from: u8, until: u8, more: &str) -> String {
    format!(
        "bookings.{name} = {{ node-selector = ['rack=r7'], from = 2026-01-06T{from:02}:00:00Z, \
         until = 2026-01-06T{until:02}:00:00Z, {more} }}\n"
    )
}

#[test]
fn every_key_reaches_the_loop_and_is_printed_in_utc() {
    let text = "[bookings.rack-7]\nnode-selector = ['rack=r7']\nnodes = 16\nqueue = 'root.Research'\n\
                from = 2026-01-06 09:00:00+01:00\nuntil = '2026-01-06T07:00:00-05:00'";
    let mut expected = Booking::new("rack-7", at(8), at(12));
    (expected.node_selector, expected.nodes) = (vec!["rack=r7".parse().unwrap()], 16.try_into().ok());
    expected.queue = "research".parse().ok();
    assert_eq!(config(text).settings().bookings, [expected]);
    assert_warnings(text, &[]);
    assert_converts(
        text,
        r#"
[bookings.rack-7]
node-selector = ["rack:r7"]
nodes = 16
from = 2026-01-06T08:00:00Z
until = 2026-01-06T12:00:00Z
queue = "research"
"#,
    );
}

#[test]
fn a_time_must_be_one_instant() {
    for (written, complaint) in [
        (
            "2026-01-06T08:00:00",
            "this has no offset from UTC; add the offset, as in 2026-01-06T08:00:00Z for UTC",
        ),
        (
            "'2026-03-04 08:00'",
            "this has no offset from UTC; add the offset, as in 2026-03-04T08:00:00Z for UTC",
        ),
        ("2026-03-04", "this has no time of day; add the time and the offset, as in 2026-03-04T00:00:00Z"),
        ("09:30:00", "this has no date; add the date and the offset, as in 2026-01-06T09:30:00Z"),
        ("'tomorrow'", "expected a date and time with its offset"),
        ("'2026-02-30T08:00:00Z'", "expected a date and time with its offset"),
        ("1767686400", "expected a date and time with its offset"),
        ("1969-12-31T23:59:59Z", "expected a date from 1970 on"),
        ("9999-12-31T23:59:59Z", "expected a date"),
    ] {
        assert_errors(
            format!("[bookings.a]\nnodes = 1\nfrom = {written}\nuntil = 2030-01-01T00:00:00Z"),
            &[&format!("f:3: bookings.a.from: {complaint}")],
        );
    }
}

#[test]
fn a_booking_that_makes_no_sense_is_refused() {
    let text = [
        booking("a", 8, 8, ""),
        booking("'rack 7'", 1, 2, ""),
        booking("c", 2, 3, "nodes = 0"),
        booking("d", 3, 4, "").replace("'rack=r7'", ""),
        booking("e", 4, 5, "queue = 'root'"),
        booking("f", 5, 6, "queue = 'a..b'"),
        "bookings.g = { nodes = 1, from = 2026-01-06T08:00:00Z }".to_owned(),
    ];
    assert_errors(
        text.concat(),
        &[
            "f:1: bookings.a.until: 2026-01-06T08:00:00Z is not after from, which is 2026-01-06T08:00:00Z",
            r#"f:2: bookings."rack 7": a booking's name has up to 63 letters"#,
            "f:3: bookings.c.nodes: expected a whole number from 1",
            "f:4: bookings.d: this would empty every node",
            "f:5: bookings.e.queue: all work is in root",
            "f:6: bookings.f.queue: ",
            "f:7: bookings.g: until is missing",
        ],
    );
    let many: Vec<_> = (0..=Booking::MOST).map(|at| booking(&format!("b{at}"), 1, 2, "nodes = 1")).collect();
    assert_errors(many.concat(), &["f:65: bookings.b64: there may be at most 64 bookings"]);
}

#[test]
fn bookings_that_surely_need_the_same_nodes_are_reported() {
    let overlap = "f:2: bookings.b: the booking a at f:1 also takes the nodes with rack:r7 from \
                   2026-01-06T10:00:00Z until 2026-01-06T12:00:00Z";
    let first = booking("a", 8, 12, "queue = 'x'");
    let with = |second: String| format!("{first}{second}");
    assert_errors(
        with(booking("b", 10, 14, "queue = 'y'")),
        &[&format!("{overlap}, and they cannot be for both")],
    );
    assert_warnings(&with(booking("b", 10, 14, "")), &[overlap]);

    assert_warnings(&with(booking("b", 12, 14, "queue = 'y'")), &[]);
    assert_warnings(&with(booking("b", 10, 14, "queue = 'y', nodes = 2")), &[]);
    assert_warnings(&with(booking("b", 10, 14, "queue = 'y'").replace("r7", "r8")), &[]);
}

#[test]
fn a_queue_that_cannot_exist_or_looks_like_a_typo_is_reported() {
    let warnings = |queue| {
        let booking = booking("a", 8, 12, &format!("queue = '{queue}'"));
        warnings(&format!("{booking}[queues.'research.vision']\n[queues.web]")).concat()
    };
    for fine in ["research", "research.vision", "research.speech", "some-namespace"] {
        assert_eq!(warnings(fine), "");
    }
    assert!(warnings("web.shop").starts_with("f:1: bookings.a.queue: no queue can be made below root.web"));
    assert!(warnings("research.vison").ends_with("did you mean research.vision?"));
}

#[test]
fn the_bookings_of_several_files_add_up() {
    let load = |name| {
        let sources =
            [Source::new("one", booking("a", 8, 9, "")), Source::new("two", booking(name, 9, 10, ""))];
        Config::from_sources(&sources, &registry())
    };
    assert_eq!(load("b").unwrap().config.bookings.len(), 2);
    assert_eq!(
        load("a").unwrap_err().to_string(),
        r#"two:1: bookings.a: the booking "a" is already given at one:1; rename one"#
    );
}

#[test]
fn a_booking_that_has_ended_is_reported_only_on_request() {
    let mut loaded = read([booking("a", 8, 9, ""), booking("b", 9, 10, "")].concat()).unwrap();
    assert_eq!(loaded.warnings, []);
    loaded.warn_of_ended_bookings(at(9));
    let [warning] = &loaded.warnings[..] else { panic!("{:?}", loaded.warnings) };
    assert!(warning.to_string().starts_with("f:1: bookings.a: this booking ended at 2026-01-06T09:00:00Z"));
}

#[test]
fn the_loop_checks_bookings_that_come_from_no_file() {
    let refusal = |bookings: Vec<Booking>| {
        let mut settings = Settings::default();
        settings.bookings = bookings;
        Scheduler::new(&registry(), settings).err().map(|error| error.to_string()).unwrap_or_default()
    };
    let named = |number: usize| Booking::new(format!("b{number}"), at(8), at(9));
    assert_eq!(refusal((0..Booking::MOST).map(named).collect()), "");
    assert!(refusal((0..=Booking::MOST).map(named).collect()).starts_with("there are 65 bookings"));
    assert!(refusal(vec![named(1), named(1)]).starts_with("there are two bookings called b1"));
    assert!(refusal(vec![Booking::new("a", at(8), at(8))]).starts_with("the booking a does not end after"));
}
