//! What the page says of the [cluster](super::cluster).

use serde_json::json;
use xtask::Browser;

use super::cluster::{IDLE_QUEUE, LONG_RACK, PREEMPTOR};
use super::{begins_with, element, open};
use crate::run::fixture::Daemon;

/// Nothing is cut off, and nothing has to be scrolled to sideways.
#[track_caller]
fn assert_fits(browser: &Browser, step: &str) {
    browser.screenshot(step);
    let overflowing =
        "[...document.querySelectorAll('html, aside, .scroller, .tile, .group, .figures, .why div')]
        .filter((box) => box.scrollWidth > box.clientWidth + 1
            || (box.matches('.why div') && box.scrollHeight > box.clientHeight + 1))
        .map((box) => box.textContent)";
    assert_eq!(browser.evaluate(overflowing), json!([]), "{step}");
}

pub(super) fn of_tiles_and_queues(browser: &Browser, daemon: &Daemon) {
    open(browser, daemon, "queues");
    for figure in ["17% 7 of 39", "32 free · 4 unavailable"] {
        browser.sees(".tile[href*=gpu]", figure);
    }
    begins_with(browser, ".tile .name", &["Waiting", "Running", "GPU", "CPU", "Memory"]);
    begins_with(browser, "#view thead th", &["Queue", "GPU", "CPU", "Memory", "Running"]);
    browser.sees("#view tr:has(a[href$=vision]) .badge", "Borrowing 5 GPU");
    browser.sees(&format!("#view tr:has(a[href$={IDLE_QUEUE}]) .share"), "4 guaranteed");
    assert_fits(browser, "queues");
    browser.evaluate(&format!("{}.scrollIntoView({{block: 'center'}})", element("#view a[href$=vision]")));
    browser.screenshot("queues-below");
}

pub(super) fn of_groups_of_nodes(browser: &Browser, daemon: &Daemon) {
    let names = "#view .group > .figures strong";
    open(browser, daemon, "nodes");
    browser.sees(".group:has([href$=large-1]) .room", "GPU 3 of 11 8 free 27%");
    browser.sees(".group:has([href$=cordoned]) .room", "GPU 4 of 12 8 free 33%4 unavailable");
    begins_with(browser, names, &["r1", "r2", LONG_RACK, "spare-0", "spare-1", "spare-2"]);
    assert_fits(browser, "nodes");
    browser.click("#tools a", "Most free");
    begins_with(browser, names, &[LONG_RACK, "r1", "r2"]);
    browser.evaluate(&format!("{}.scrollIntoView({{block: 'center'}})", element("#view .group")));
    browser.screenshot("nodes-sorted");
    browser.click("#tools a", "Fullest");
    begins_with(browser, names, &["r2", "r1"]);

    begins_with(browser, "#tools [data-key=by] option", &["Partition", "example.com/rack", "Flavor"]);
    browser.evaluate(&format!("{}.focus()", element("#tools [data-key=by]")));
    browser.press(Browser::DOWN);
    begins_with(browser, names, &["small", "large", "No flavor"]);
    browser.sees(".group:has([href$=huge]) .room", "GPU 4 of 36 32 free");
    // The last is the host name, which puts no two nodes together.
    browser.press(Browser::END);
    begins_with(browser, names, &["cordoned", "small-1"]);

    open(browser, daemon, "nodes?node=small-1");
    begins_with(browser, "#panel .figures strong", &["GPU", "CPU", "Memory"]);
    assert_fits(browser, "node");
}

pub(super) fn of_decisions(browser: &Browser, daemon: &Daemon) {
    open(browser, daemon, "decisions?q=training-run");
    browser.waits_until("document.querySelectorAll('#view tbody tr').length === 4");
    browser.sees("#view tr:has(.good)", "gang training-run");
    browser.sees("#view .why", PREEMPTOR);
    browser.evaluate(&format!("{}.scrollIntoView({{block: 'end'}})", element("#view")));
    assert_fits(browser, "decisions");

    open(browser, daemon, "waiting?q=urgent");
    browser.sees("#view small", "1 pod ·");
    browser.evaluate(&format!("{}.scrollIntoView({{block: 'end'}})", element("#view")));
    assert_fits(browser, "waiting");
    browser.click("#view a", PREEMPTOR);
    browser.sees("#panel dd", "root.cameras");
    assert_fits(browser, "explanation");
}

pub(super) fn of_history(browser: &Browser, daemon: &Daemon) {
    let chart = |title: &str| format!(".chart:has(svg[aria-label^='{title}'])");
    let (unfinished, ended) = (chart("Oldest waiting"), chart("Waits of pods that started"));
    open(browser, daemon, "history");
    browser.sees(&unfinished, "backlog");
    browser.sees("#view .empty", "No pod has started.");
    browser.waits_until(&format!(r"/^\d\d:\d\d/.test({}.textContent)", element(".tick:last-of-type")));
    assert_fits(browser, "history");

    browser.click("#tools a", "edge");
    browser.sees(&unfinished, "cameras");
    browser.sees(&ended, "cameras");
    assert_eq!(browser.evaluate(&format!("{}.textContent.includes('backlog')", element("#view"))), false);

    // The gang started long before the time under the pointer, and is the nearest point all the same.
    let plot = element(&format!("{ended} svg"));
    browser.evaluate(&format!("{plot}.scrollIntoView({{block: 'center'}})"));
    let spot = browser.evaluate(&format!(
        "((box) => [box.right - 30, box.y + 40].map(Math.round))({plot}.getBoundingClientRect())"
    ));
    browser.point_at(spot[0].as_i64().unwrap(), spot[1].as_i64().unwrap());
    let reads_out = format!(r"/cameras \d.*at .*\d\d:\d\d:\d\d/.test({}.textContent)", element(&ended));
    browser.waits_until(&reads_out);
    // The pointer keeps no new sample away, and a new sample does not end the reading.
    browser.evaluate(&format!("void (window.former = {plot})"));
    browser.waits_until(&format!("!former.isConnected && {reads_out}"));
    assert_fits(browser, "history-edge");
}
