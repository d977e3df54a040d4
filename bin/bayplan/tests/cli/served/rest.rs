//! Bayplan's own routes.

use serde_json::{Value, json};

use super::{Site, assert_has};
use crate::workspace::{Workspace, node, pod};

#[test]
fn lists_are_searched_and_paged() {
    let workspace = Workspace::new();
    workspace.save(
        "more.json",
        &(0..12).map(|number| pod("shop", &format!("p{number:02}"), 9, None)).collect::<Vec<_>>(),
    );
    let site = Site::start(&workspace, "more.json");
    let names = |route: &str| {
        let page = site.get(route);
        let names = page["items"].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap());
        format!("{}: {}", page["total"], names.collect::<Vec<_>>().join(" "))
    };
    assert_eq!(names("pods?namespace=shop&offset=10&limit=2"), "13: p10 p11");
    assert_eq!(names(&format!("pods?offset={0}&limit={0}", usize::MAX)), "15: ");
    assert_eq!(names("pods?node=a"), "1: first");
    assert_eq!(names("waiting?queue=root.research"), "1: second-job");
    assert_eq!(names("waiting?queue=root.res"), "0: ");
    assert_eq!(names("waiting?search=INSUFFICIENT+p07"), "1: p07-job");
    assert_eq!(names("nodes?search=zone-b"), "1: b");
    let map = site.get("node-map?by=topology.kubernetes.io/zone&resource=cpu");
    assert_has(
        &map,
        &json!({"groups": [{"value": "zone-a", "used": [100]}, {"value": "zone-b", "used": [25]}]}),
    );
    site.refuses("pods?limit=many", 400, "limit");
    site.refuses("pods?serch=a", 400, "serch");
    site.refuses("explain/shop/nobody", 404, "shop/nobody");
}

#[test]
fn room_is_weighted_by_size_and_leaves_out_what_is_idle_on_a_cordoned_node() {
    let (workspace, mut cordoned) = (Workspace::new(), node("c", 16));
    cordoned["spec"] = json!({"unschedulable": true});
    workspace.save("more.json", &[cordoned, node("d", 1), pod("shop", "left", 6, Some("c"))]);
    workspace.write("queues.toml", "queues.research = {}\nqueues.shop.guaranteed.cpu = 4");
    let site = Site::start(&workspace, "more.json");
    let room =
        json!({"used": {"cpu": 13}, "free": {"cpu": 2}, "total": {"cpu": 15}, "unavailable": {"cpu": 10}});
    assert_has(
        &site.get("overview"),
        &json!({"freshness": {"state": "current"}, "partitions": [{"room": room}]}),
    );
    let map = site.get("node-map");
    assert_has(&map, &json!({"groups": [{"room": room}]}));
    assert_eq!(map["groupings"][0]["by"], "topology.kubernetes.io/zone");
    assert_eq!(
        map["groupings"][1],
        json!({"by": "kubernetes.io/hostname", "kind": "label", "divides": false})
    );
    let queues = &site.get("shares")["partitions"][0]["queues"];
    assert_eq!([&queues[0]["borrowed"], &queues[2]["borrowed"]], [&json!({}), &json!({"cpu": 3.0})]);
}

/// Expects `value` to have exactly the fields of its schema, at every depth.
pub(super) fn assert_conforms(value: &Value, schema: &Value, document: &Value) {
    if let Some(target) = schema["$ref"].as_str() {
        return assert_conforms(value, document.pointer(&target[1..]).unwrap(), document);
    }
    let is = |kind: &str| {
        schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
    };
    match (value, schema["oneOf"].as_array()) {
        (_, Some(choices)) => {
            let choice = choices.iter().find(|choice| (choice["type"] == "null") == value.is_null());
            assert_conforms(value, choice.unwrap(), document);
        }
        (Value::Object(fields), _) => {
            let mut required = schema["required"].as_array().into_iter().flatten();
            assert!(required.all(|key| fields.contains_key(key.as_str().unwrap())), "{value} {schema}");
            for (key, child) in fields {
                let field = schema["properties"].get(key).or(schema.get("additionalProperties"));
                assert_conforms(child, field.unwrap_or_else(|| panic!("{key} is not in {schema}")), document);
            }
        }
        (Value::Array(items), _) => {
            for item in items {
                assert_conforms(item, &schema["items"], document);
            }
        }
        (Value::String(_), _) => {
            assert!(
                is("string") && schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)),
                "{value} {schema}"
            );
        }
        (Value::Number(number), _) => {
            assert!(is("number") || (is("integer") && !number.is_f64()), "{value} {schema}");
        }
        (Value::Bool(_), _) => assert!(is("boolean"), "{schema}"),
        (Value::Null, _) => assert!(is("null"), "{schema}"),
    }
}

#[test]
fn every_answer_is_as_the_openapi_document_says() {
    let workspace = Workspace::new();
    workspace.save("more.json", &[pod("shop", "large", 4, None), pod("shop", "small", 1, None)]);
    let site = Site::start(&workspace, "more.json");
    let document = site.get("openapi.json");
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 13);
    // Only a daemon has settings to give.
    for (path, item) in paths.iter().filter(|(path, _)| *path != "/ws/v1/settings") {
        for subject in ["research/second", "shop/large", "shop/small"] {
            let route = path.strip_prefix("/ws/v1/").unwrap().replace("{namespace}/{name}", subject);
            let schema = &item["get"]["responses"]["200"]["content"]["application/json"]["schema"];
            assert_conforms(&site.get(&route), schema, &document);
        }
    }
}
