//! Bookings, in the routes, the commands and the page.

use serde_json::json;
use xtask::Browser;

use super::rest::assert_conforms;
use super::{Site, assert_has};
use crate::workspace::{Workspace, node, pod};

const BOOKINGS: &str = "
queues.research = {}
queues.shop = {}

[bookings.repair]
node-selector = ['topology.kubernetes.io/zone=zone-a']
from = 1970-01-01T00:00:00Z
until = 2200-01-01T00:00:00Z

[bookings.launch]
nodes = 1
queue = 'shop'
from = 2199-01-01T00:00:00Z
until = 2199-01-02T00:00:00Z
";

/// Node `a` is under repair, with a pod left on it. Only it would have room for the pod that waits.
fn booked() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("queues.toml", BOOKINGS);
    let objects =
        [node("a", 8), node("b", 2), pod("shop", "left", 1, Some("a")), pod("research", "big", 4, None)];
    workspace.save("cluster.json", &objects);
    workspace
}

#[test]
fn the_routes_give_them_as_the_openapi_document_says() {
    let workspace = booked();
    let site = Site::start(&workspace, "");
    let bookings = site.get("bookings");
    let expected = json!([
        {"terms": {"name": "repair", "phase": "active", "queue": null}, "nodes": ["a"], "inTheWay": ["shop/left"]},
        {"terms": {"name": "launch", "phase": "upcoming", "queue": "root.shop"}, "nodes": ["b"]},
    ]);
    assert_has(&bookings["items"], &expected);
    assert_eq!(site.get("bookings?node=b")["total"], 1);
    assert_has(
        &site.get("nodes")["items"],
        &json!([{"name": "a", "state": "booked"}, {"name": "b", "state": "ready", "bookings": [{"name": "launch"}]}]),
    );
    let document = site.get("openapi.json");
    assert_conforms(&bookings["items"][0], &document["components"]["schemas"]["Booking"], &document);
}

#[test]
fn nodes_and_explain_show_them() {
    let workspace = booked();
    let text = |line: &str| {
        let output =
            workspace.command(&format!("{line} --from cluster.json --config queues.toml")).output().unwrap();
        String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let nodes = text("nodes");
    assert!(nodes.contains("2 nodes, 1 booked"), "{nodes}");
    assert!(nodes.contains("launch root.shop 2199-01-01T00:00:00Z 2199-01-02T00:00:00Z b"), "{nodes}");
    let explanation = text("explain research/big");
    assert!(explanation.contains("Booking repair keeps 1 node(s) empty from"), "{explanation}");
}

#[test]
fn the_page_shows_them() {
    let (Some(browser), workspace) = (Browser::start_or_skip(), booked()) else { return };
    let site = Site::start(&workspace, "");
    browser.open(&site.url);
    browser.click("nav a", "Nodes");
    browser.sees("#view tr.booking small", "For root.shop from 2199-01-01T00:00:00Z");
    browser.sees("#view tr.booking a", "shop/left");
    browser.click("#view tr.booking td:nth-child(3) a", "a");
    browser.sees("#detail p", "Empty from 1970-01-01T00:00:00Z");
    assert_eq!(browser.console_errors(), json!([]));
}
