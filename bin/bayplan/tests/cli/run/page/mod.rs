//! The page of a running daemon, in headless Chromium, at a desktop's width and a phone's.
//!
//! With `BAYPLAN_SCREENSHOTS=FOLDER`, each step leaves a picture there.

mod cluster;
mod figures;
mod freshness;
mod navigation;

use serde_json::Value;
use xtask::{Browser, ControlPlane};

use super::fixture::{Daemon, Fixture};

const DESKTOP: (u32, u32) = (1400, 900);
const PHONE: (u32, u32) = (360, 740);

#[test]
fn never_shows_old_data_as_current() {
    let Some(browser) = Browser::start_or_skip() else { return };
    let Some(mut plane) = ControlPlane::start_or_skip() else { return };
    let fixture = Fixture::new(&plane, "watched");
    let daemon = freshness::while_the_cluster_is_being_read(&browser, &fixture, &plane);
    freshness::while_text_is_selected(&browser, &fixture);
    freshness::while_the_daemon_is_silent(&browser, &daemon);
    freshness::on_a_standby_and_without_a_token(&browser, &Fixture::new(&plane, "guarded"));
    freshness::while_the_api_server_is_away(&browser, &daemon, &mut plane);
    freshness::once_the_daemon_has_stopped(&browser, daemon);
    assert_no_script_failed(&browser);
}

#[test]
fn has_the_right_figures_and_keeps_the_users_place() {
    let Some(browser) = Browser::start_or_skip() else { return };
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let fixture = Fixture::new(&plane, "page");
    let daemon = cluster::start(&fixture);
    at_each_width(&browser, || {
        figures::of_tiles_and_queues(&browser, &daemon);
        figures::of_groups_of_nodes(&browser, &daemon);
        figures::of_decisions(&browser, &daemon);
        figures::of_history(&browser, &daemon);
        navigation::the_search_box_has_the_filter(&browser, &daemon);
        navigation::the_scroll_position_is_kept(&browser, &daemon);
        navigation::a_list_that_has_shrunk_shows_its_last_page(&browser, &daemon, &fixture);
    });
    for width in [360, 420] {
        browser.resize(width, PHONE.1);
        navigation::the_focus_stays_in_a_panel_that_covers_the_page(&browser, &daemon);
    }
    assert_no_script_failed(&browser);
}

/// It ends at the desktop's.
fn at_each_width(browser: &Browser, mut check: impl FnMut()) {
    for (width, height) in [PHONE, DESKTOP] {
        browser.resize(width, height);
        check();
    }
}

fn open(browser: &Browser, daemon: &Daemon, address: &str) {
    browser.open(&format!("{}/#/{address}", daemon.url()));
}

/// JavaScript for the first element that matches `selector`.
fn element(selector: &str) -> String {
    format!("document.querySelector({selector:?})")
}

/// JavaScript for whether an element's middle is in the window, with nothing over it.
fn is_in_sight(selector: &str) -> String {
    format!(
        "((element, box = element.getBoundingClientRect()) => \
         element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)))({})",
        element(selector)
    )
}

/// Waits until the elements that match `selector` begin with those that have just these `texts`.
#[track_caller]
fn begins_with(browser: &Browser, selector: &str, texts: &[&str]) {
    browser.waits_until(&format!(
        "{texts:?}.every((text, at) => document.querySelectorAll({selector:?})[at].textContent === text)"
    ));
}

/// Loads that fail are logged too, and are expected here.
#[track_caller]
fn assert_no_script_failed(browser: &Browser) {
    let errors = browser.console_errors();
    let others: Vec<&Value> =
        errors.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").collect();
    assert!(others.is_empty(), "{others:?}");
}
