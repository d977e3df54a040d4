//! The search box, the scroll position, pages of a list, and the focus.

use serde_json::json;
use xtask::Browser;

use super::cluster::BACKLOG;
use super::{element, is_in_sight, open};
use crate::run::fixture::{Daemon, Fixture};

const ROWS: &str = "document.querySelectorAll('#view tbody tr').length";

pub(super) fn the_search_box_has_the_filter(browser: &Browser, daemon: &Daemon) {
    let filters = |text: &str, rows: usize| {
        let filter = "(new URLSearchParams(location.hash).get('q') ?? '')";
        let search = element("#search");
        browser.waits_until(&format!(
            "{search}.value === {text:?} && {filter} === {text:?} && {ROWS} === {rows}"
        ));
    };
    open(browser, daemon, "waiting?queue=root.backlog");
    filters("", BACKLOG);
    browser.press("/giant-07");
    filters("giant-07", 1);
    browser.press(Browser::ESCAPE);
    filters("", BACKLOG);

    browser.press("/giant-1");
    filters("giant-1", 10);
    browser.click("nav a", "Decisions");
    browser.sees("#view h2", "Recent decisions");
    browser.press("/first");
    browser.waits_until("location.hash.endsWith('q=first')");
    browser.evaluate("history.back()");
    filters("giant-1", 10);
}

pub(super) fn the_scroll_position_is_kept(browser: &Browser, daemon: &Daemon) {
    open(browser, daemon, "waiting");
    browser.sees("#view a", "giant-40");
    browser.evaluate("scrollTo(0, 1200)");
    browser.press("3");
    browser.sees("#view .group", "spare-23");
    assert_eq!(browser.evaluate("scrollY"), 0);
    browser.evaluate("history.back()");
    browser.waits_until("location.hash === '#/waiting' && scrollY === 1200");

    // The panel makes the map narrower, and so longer.
    browser.evaluate("history.forward()");
    browser.sees("#view .group", "spare-23");
    let cell = "#view a.cell[data-key='node spare-40']";
    let top = format!("{}.getBoundingClientRect().top", element(cell));
    browser.evaluate(&format!("{}.scrollIntoView({{block: 'center'}})", element(cell)));
    let has_stayed = format!("Math.abs({top} - {}) < 2", browser.evaluate(&top));
    browser.click(cell, "");
    browser.sees("#panel h3", "Labels");
    browser.screenshot("node-opened");
    assert_eq!(browser.evaluate(&has_stayed), true);
    browser.press(Browser::ESCAPE);
    let has_focus = format!("document.activeElement === {}", element(cell));
    browser.waits_until(&format!("{has_stayed} && {has_focus} && {}", is_in_sight(cell)));
}

pub(super) fn a_list_that_has_shrunk_shows_its_last_page(
    browser: &Browser,
    daemon: &Daemon,
    fixture: &Fixture,
) {
    let names = || (0..7).map(|number| format!("late-{number}"));
    names().for_each(|name| fixture.enqueue(&name, "100", "backlog"));
    open(browser, daemon, "waiting?queue=root.backlog");
    browser.click("#view .pager a", "Next");
    browser.sees("#view .pager", "51–52 of 52");
    names().for_each(|name| _ = fixture.api.delete_now(&fixture.path(&name)).unwrap());
    browser.waits_until(&format!("{ROWS} === {BACKLOG}"));
}

pub(super) fn the_focus_stays_in_a_panel_that_covers_the_page(browser: &Browser, daemon: &Daemon) {
    let is_within = "document.activeElement.closest('#detail') !== null";
    open(browser, daemon, "nodes");
    browser.click("#view a.cell[data-key='node small-1']", "");
    browser.sees("#panel a", "on-small-1");
    for key in [Browser::TAB; 5].into_iter().chain(["/", Browser::DOWN]) {
        browser.press(key);
        assert_eq!(browser.evaluate(is_within), true);
    }
    // The link that had the focus goes, as the panel turns to its pod.
    browser.press(Browser::ENTER);
    browser.sees("#panel .verdict", "It runs");
    browser.screenshot("running-pod");
    assert_eq!(browser.evaluate(is_within), true);
    browser.click("#close", "");
    browser.waits_until("document.activeElement.dataset.key === 'node small-1'");
    assert_eq!(browser.evaluate("document.querySelectorAll('[inert]').length"), json!(0));
}
