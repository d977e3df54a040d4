//! Flavors and reserved room, in the routes, the metrics and the page.

use serde_json::json;
use xtask::Browser;

use super::rest::assert_conforms;
use super::{Site, assert_has};
use crate::workspace::Workspace;

#[test]
fn the_routes_give_them_as_the_openapi_document_says() {
    let workspace = Workspace::with_flavors();
    let site = Site::start(&workspace, "");
    let (shares, explanation) = (site.get("shares"), site.get("explain/research/second"));
    let fast = json!({"name": "fast", "used": {"cpu": 3}, "entitled": {"cpu": 4}, "guaranteed": {"cpu": 4}, "max": {"cpu": 6}});
    let queues = json!([
        {"path": "root", "flavors": [{"name": "slow", "used": {"cpu": 5}, "entitled": {"cpu": 8}}]},
        {"path": "root.research", "flavors": [fast]},
        {"path": "root.shop", "reserved": {"cpu": 2}, "guaranteed": {"cpu": 2}},
    ]);
    assert_has(&shares["partitions"][0]["queues"], &queues);
    assert_has(
        &explanation["shares"],
        &json!([{"flavor": null, "used": {"cpu": 7}}, {"flavor": "fast", "used": {"cpu": 3}, "max": {"cpu": 6}}]),
    );
    let document = site.get("openapi.json");
    for (answer, schema) in [(&shares, "Shares"), (&explanation, "Explanation")] {
        assert_conforms(answer, &document["components"]["schemas"][schema], &document);
    }
}

#[test]
fn the_metrics_give_them() {
    let workspace = Workspace::with_flavors();
    let scrape = Site::start(&workspace, "").fetch("/metrics").1;
    let cpu = |metric: &str, labels: &str| {
        let series = format!(r#"bayplan_queue_{metric}{{partition="default",{labels},resource="cpu"}} "#);
        scrape.lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok())
    };
    let figures = |queue: &str, flavor: &str| {
        ["used", "entitled", "guaranteed", "max"]
            .map(|metric| cpu(&format!("flavor_{metric}"), &format!(r#"queue="{queue}",flavor="{flavor}""#)))
    };
    assert_eq!(figures("root.research", "fast"), [3.0, 4.0, 4.0, 6.0].map(Some));
    assert_eq!(figures("root.shop", "fast"), [Some(0.0), None, None, Some(0.0)]);
    assert_eq!(figures("root", "slow"), [Some(5.0), Some(8.0), None, None]);
    assert_eq!(
        [r#"queue="root.shop""#, r#"queue="root.research""#].map(|queue| cpu("reserved", queue)),
        [Some(2.0), None]
    );
}

#[test]
fn the_page_shows_them() {
    let (Some(browser), workspace) = (Browser::start_or_skip(), Workspace::with_flavors()) else { return };
    let site = Site::start(&workspace, "");
    browser.open(&site.url);
    browser.sees("#view tr.flavor th", "on slow");
    browser.sees("#view tr.flavor .figures", "of 4 · max 6");
    browser.sees("#view tr.flavor small", "4 guaranteed");
    browser.sees("#view .share small", "2 reserved");
    browser.click("#view th a", "research");
    browser.click("#view a", "research/second-job");
    browser.sees("#detail td", "on fast");
    let row = "[...document.querySelector('#detail tr:has(.branch)').cells].map((cell) => cell.textContent)";
    assert_eq!(
        (browser.evaluate(row), browser.console_errors()),
        (json!(["on fast", "3", "4", "4", "–", "6"]), json!([]))
    );
}
