//! How the API server is reached.

use std::num::NonZeroU32;

use crate::{assert_converts, assert_errors, assert_warnings, config, imported};

#[test]
fn every_key_is_read_and_printed_back() {
    let text = "[client]\nqps = 500\nburst = 1000\nrequest-timeout = \"1m\"\nmax-binds-in-flight = 16\n";
    assert_converts(text, text);
    let config = config(text);
    assert_eq!((config.client.qps, config.client.burst), (Some(500), NonZeroU32::new(1000)));
    assert_eq!(config.client.request_timeout.unwrap().as_secs(), 60);
    assert_eq!(config.settings().max_binds_in_flight.get(), 16);
}

#[test]
fn kube_schedulers_rate_keeps_its_meaning() {
    let file = |connection| imported(&format!("clientConnection: {{{connection}}}"));
    for (connection, qps, burst) in [
        ("qps: 300, burst: 600", Some(300), 600),
        ("qps: 0, burst: 0", None, 0),
        ("qps: 0.2", Some(1), 0),
        ("qps: -1", Some(0), 0),
        ("qps: -0.5", Some(0), 0),
        ("qps: 1e12", Some(u32::MAX), 0),
    ] {
        let loaded = config(file(connection));
        assert_eq!((loaded.client.qps, loaded.client.burst), (qps, NonZeroU32::new(burst)), "{connection}");
        assert_eq!(config(loaded.to_toml()), loaded);
        assert_warnings(&file(connection), &[]);
    }
    assert_warnings(
        &file("qps: 50"),
        &["f:3: clientConnection.qps: kube-scheduler's default lets at most 50"],
    );
}

#[test]
fn a_value_that_makes_no_sense_is_refused() {
    assert_errors(
        "[client]\nqps = -1\nburst = 0\nrequest-timeout = '3m'\nmax-binds-in-flight = 0",
        &[
            "f:2: client.qps: expected a whole number from 0",
            "f:3: client.burst: expected a whole number from 1",
            "f:4: client.request-timeout: expected a duration from 1s to 2m",
            "f:5: client.max-binds-in-flight: expected a whole number from 1 to 10000",
        ],
    );
}

#[test]
fn a_lease_may_have_dots_in_its_name_but_not_in_its_namespace() {
    assert!(crate::read("leader-election.lease-name = 'a.b'").is_ok());
    let error = crate::read("leader-election.lease-namespace = 'a.b'").unwrap_err().to_string();
    assert!(error.contains("expected the name of a namespace"), "{error}");
}
