//! The page, in headless Chromium.

use serde_json::json;
use xtask::Browser;

use super::Site;
use crate::workspace::{Workspace, node, pod};

const MARKUP: &str = "<img src=x onerror=alert(1)><u>'\"&amp;";

#[test]
fn leads_from_a_full_queue_to_a_waiting_pods_explanation() {
    let (Some(browser), workspace) = (Browser::start_or_skip(), Workspace::new()) else { return };
    let site = Site::start(&workspace, "");
    browser.open(&site.url);
    browser.click("#view th:has(.badge.bad) a", "research");
    browser.click("#view a", "research/second-job");
    browser.sees("#detail .verdict", "root.research is limited to cpu=4");
    browser.sees("#detail .remedies", "Raise the limit of queue root.research from cpu=4 to 6");

    let link = browser.evaluate("location.href");
    browser.open(link.as_str().unwrap());
    browser.sees("#detail h2", "research/second");

    browser.press(Browser::ESCAPE);
    browser.press("1");
    browser.sees("#view h2", "Queues");
    browser.press("/shop");
    browser.sees("#view tbody:not(:has(tr:nth-child(3)))", "shop");
    browser.press(&[Browser::DOWN, Browser::DOWN, Browser::ENTER].concat());
    browser.sees("#view .chip", "root.shop");

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.click("#theme", "auto");
    browser.click("#theme", "light");
    assert_ne!(background(), before);
    let foreign =
        "performance.getEntriesByType('resource').filter((entry) => !entry.name.startsWith(location.origin))";
    assert_eq!((browser.evaluate(foreign), browser.console_errors()), (json!([]), json!([])));
}

#[test]
fn markup_in_a_name_a_label_or_a_message_stays_text() {
    let (Some(browser), workspace) = (Browser::start_or_skip(), Workspace::new()) else { return };
    let (mut odd_node, mut gated) =
        (node(&format!("node{MARKUP}"), 1), pod("shop", &format!("gated{MARKUP}"), 1, None));
    odd_node["metadata"]["labels"]["owner"] = format!("label{MARKUP}").into();
    gated["spec"]["schedulingGates"] = json!([{"name": format!("gate{MARKUP}")}]);
    workspace.save("more.json", &[odd_node, gated, pod("shop", &format!("placed{MARKUP}"), 1, None)]);
    let site = Site::start(&workspace, "more.json");
    let shows = |selector: &str, prefix: &str| {
        browser.sees(selector, &format!("{prefix}{MARKUP}"));
        assert_eq!(browser.evaluate("document.querySelectorAll('.frame img, u').length"), 0);
    };
    browser.open(&format!("{}/#/waiting", site.url));
    shows("#view .why", "gate");
    browser.click("#view a", &format!("gated{MARKUP}"));
    shows("#detail h2", "gated");
    shows("#detail .verdict", "gate");
    browser.press("5");
    shows("#view a", "placed");
    browser.open(&format!("{}/#/nodes?by=owner", site.url));
    shows("#view .group", "label");
    browser.click("#view a.cell[href*='img']", "");
    shows("#detail h2", "node");
    browser.evaluate("document.querySelectorAll('details').forEach((details) => { details.open = true })");
    shows("#detail", "label");
    assert_eq!(browser.console_errors(), json!([]));
}

#[test]
#[expect(clippy::float_cmp, reason = "whole seconds")]
fn a_replay_has_plots() {
    let (Some(browser), workspace) = (Browser::start_or_skip(), Workspace::new()) else { return };
    let job = |number: u32| {
        let mut job_pod = pod("shop", &format!("p{number}"), 2, None);
        job_pod["metadata"]["creationTimestamp"] = format!("2026-01-01T00:{number:02}:00Z").into();
        job_pod["metadata"]["annotations"] = json!({"bayplan.io/max-runtime": "10m"});
        job_pod
    };
    workspace.save(
        "cluster.json",
        &(0..9).map(job).chain([node("a", 4), pod("shop", "giant", 9, None)]).collect::<Vec<_>>(),
    );
    let site = Site::start(&workspace, "--replay");
    browser.open(&format!("{}/#/history", site.url));
    for title in ["Utilisation", "shop", "Waits"] {
        browser.sees("#view section:has(svg path[d])", title);
    }
    let trends = site.get("trends");
    let (waits, times) = (&trends["longestWait"], trends["times"].as_array().unwrap());
    assert_eq!(times.last().unwrap().as_f64().unwrap() - times[0].as_f64().unwrap(), 3000.0);
    assert_eq!(
        waits.as_array().unwrap().iter().filter_map(serde_json::Value::as_f64).reduce(f64::max),
        Some(1920.0)
    );
    let of_shop = &trends["partitions"][0]["queueWaits"][0];
    assert_eq!((&of_shop["path"], &of_shop["waits"]["longest"]), (&json!("root.shop"), waits));
    // The giant never starts.
    assert!(of_shop["waits"]["unfinished"].as_array().unwrap().last().unwrap().as_f64() >= Some(3000.0));
    browser.waits_until(r"/^\d\d:\d\d$/.test(document.querySelector('.tick:last-of-type').textContent)");
    browser.screenshot("replay");
    assert_eq!(browser.console_errors(), json!([]));
}
