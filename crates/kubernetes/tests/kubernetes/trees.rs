//! The objects that declare a gang with parts, or the domains of the network.

use bayplan_framework::model::{LabelSelector, Requirement};
use bayplan_kubernetes::wire::{CompositePodGroup, HyperNode, KaiPodGroup, NativePodGroup, VolcanoPodGroup};
use bayplan_scheduler::{Event, GangKey, GangKind, Level, NodeMatch, Part, Parts, Topology};
use serde_json::{Value, json};

use crate::convert::{convert, pod};
use crate::gangs::{marked, part};
use crate::groups::{declared, group};

/// Such as `4/-(a:1/- b:0/2(…))`: the minimum of members and of parts, and the named parts.
fn outline(part: &Part) -> String {
    let within: Vec<_> = part.named_parts().map(|(name, part)| format!("{name}:{}", outline(part))).collect();
    let min_parts = part.min_parts.map_or("-".to_owned(), |count| count.to_string());
    let within = if within.is_empty() { String::new() } else { format!("({})", within.join(" ")) };
    format!("{}/{min_parts}{within}", part.min_members)
}

#[test]
fn a_volcano_policy_divides_the_pods_that_it_selects() {
    let gang = declared::<VolcanoPodGroup>(&group(json!({
        "minMember": 4, "networkTopology": {"highestTierName": "spine"},
        "subGroupPolicy": [{
            "name": "p", "subGroupSize": 2, "minSubGroups": 2, "labelSelector": {"matchLabels": {"app": "w"}},
            "matchLabelKeys": ["shard"], "networkTopology": {"mode": "soft", "highestTierAllowed": 1},
        }],
    })));
    assert_eq!((outline(&gang.spec.root).as_str(), &gang.obstacle), ("4/-(p:0/2)", &None));
    assert_eq!(gang.spec.root.topology, Topology::required(Level::NamedTier("spine".into())));
    let mut each = Part::new(2);
    each.topology = Topology::preferred(Level::Tier(1));
    let policy = part(&gang.spec, "p");
    assert_eq!(policy.parts, Parts::ByLabels { keys: vec!["shard".into()], each: Box::new(each) });
    assert_eq!(policy.selector, Some(LabelSelector::from_iter([Requirement::equals("app", "w")])));
}

#[test]
fn policies_keep_their_order_and_the_minimums_of_the_tasks_that_they_select() {
    let with = |policies: Value| {
        let spec =
            json!({"minMember": 5, "minTaskMember": {"ps": 1, "worker": 4}, "subGroupPolicy": policies});
        outline(&declared::<VolcanoPodGroup>(&group(spec)).spec.root)
    };
    let of_workers =
        |name| json!([{"name": name, "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "worker"}}}]);
    assert_eq!(with(of_workers("worker")), "5/-(ps:1/- worker:4/0)");
    assert_eq!(with(of_workers("ps")), "5/-(0:ps:4/0 ps:1/-)");
    assert_eq!(with(json!([{"name": "z"}, {"name": "a"}])), "5/-(0:z:0/0 1:a:0/0)");
}

#[test]
fn kais_subgroups_form_a_tree_by_their_parents() {
    let gang = declared::<KaiPodGroup>(&group(json!({
        "minSubGroup": 1, "queue": "research", "priorityClassName": "train",
        "topologyConstraint": {"topology": "t", "requiredTopologyLevel": "block"},
        "subGroups": [
            {"name": "leader", "parent": "Decode", "minMember": 1},
            {"name": "decode", "topologyConstraint": {"preferredTopologyLevel": "rack"}},
            {"name": "workers", "parent": "decode", "minMember": 4},
            {"name": "prefill", "minMember": 0},
        ],
    })));
    assert_eq!(outline(&gang.spec.root), "0/1(decode:0/-(leader:1/- workers:4/-) prefill:0/-)");
    assert_eq!(gang.spec.root.topology, Topology::required("block"));
    assert_eq!(part(&gang.spec, "decode").topology, Topology::preferred("rack"));
    assert_eq!((gang.queue.as_deref(), gang.priority_class.as_deref()), (Some("research"), Some("train")));
    assert_eq!(gang.obstacle, None);

    let plain = declared::<KaiPodGroup>(&group(json!({"queue": "default-queue"})));
    assert_eq!((outline(&plain.spec.root).as_str(), &plain.queue, &plain.obstacle), ("1/-", &None, &None));
    assert_eq!(pod(&marked(json!({"kai.scheduler/queue": "q"}), json!({}))).queue, Some("q".into()));
}

#[test]
fn a_group_names_the_composite_one_that_it_is_in() {
    let parent = Some(GangKey::new("team", GangKind::Composite, "top"));
    let child = declared::<NativePodGroup>(&group(
        json!({"schedulingPolicy": {"gang": {"minCount": 2}}, "parentCompositePodGroupName": "top"}),
    ));
    assert_eq!((&child.parent, &child.obstacle), (&parent, &None));
    let middle = declared::<CompositePodGroup>(&group(json!({
        "schedulingPolicy": {"gang": {"minGroupCount": 3}}, "parentCompositePodGroupName": "top",
        "schedulingConstraints": {"topology": [{"key": "block"}]},
    })));
    assert_eq!((outline(&middle.spec.root).as_str(), &middle.parent), ("0/3", &parent));
    assert_eq!(middle.spec.root.topology, Topology::required("block"));
    let basic = declared::<CompositePodGroup>(&group(json!({"schedulingPolicy": {"basic": {}}})));
    assert_eq!((outline(&basic.spec.root).as_str(), &basic.parent), ("0/0", &None));
    let neither = declared::<CompositePodGroup>(&group(json!({})));
    assert!(
        neither.obstacle.as_ref().unwrap().starts_with("in the CompositePodGroup g, spec.schedulingPolicy")
    );
}

#[test]
fn a_tree_that_is_malformed_cyclic_or_too_large_is_an_obstacle() {
    let volcano = |spec| declared::<VolcanoPodGroup>(&group(spec));
    let policies = |policies: Value| volcano(json!({"subGroupPolicy": policies}));
    let kai = |subgroups: Value| declared::<KaiPodGroup>(&group(json!({"subGroups": subgroups})));
    let below = |name: &str, parent: &str| json!({"name": name, "parent": parent, "minMember": 1});
    let chain =
        |depth: usize| (0..depth).map(|level| below(&"a".repeat(level + 1), &"a".repeat(level))).collect();
    assert_eq!(kai(chain(8)).obstacle, None);
    for (gang, expected) in [
        (volcano(json!({"networkTopology": {"highestTierAllowed": 1, "highestTierName": "a"}})), "has both"),
        (volcano(json!({"networkTopology": {"highestTierAllowed": -1}})), "highestTierAllowed is -1"),
        (volcano(json!({"networkTopology": {"mode": "firm"}})), "write hard or soft"),
        (policies(json!([{"name": "a"}, {"name": "a"}])), "spec.subGroupPolicy[1].name"),
        (policies(json!([{"name": "a", "subGroupSize": -2}])), "[0].subGroupSize is -2"),
        (policies(json!([{"name": "a", "subGroupSize": 1000, "minSubGroups": 1000}])), "needs 1000000 pods"),
        (kai(json!([below("a", "b"), below("b", "a")])), "leads into a cycle"),
        (kai(json!([below("top", ""), below("a", "a")])), "spec.subGroups[1].parent leads into a cycle"),
        (kai(json!([below("a", "b")])), r#"is "b", which is no subgroup"#),
        (kai(json!([below("a", ""), below("a", "")])), "spec.subGroups[1].name"),
        (kai(json!([{"name": "a"}])), "spec.subGroups[0].minMember is missing"),
        (kai(json!([{"name": "a", "minSubGroup": 2}, below("b", "a")])), "is 2, but 1 subgroup(s)"),
        (kai(json!([{"name": "a", "minSubGroup": 1, "minMember": 1}, below("b", "a")])), "has both"),
        (kai(chain(9)), "spec.subGroups[8] is more than 8 levels deep"),
        (kai((0..10_001).map(|name| below(&name.to_string(), "")).collect()), "write at most 10000"),
    ] {
        let obstacle = gang.obstacle.as_deref().unwrap_or_default();
        assert!(
            obstacle.starts_with("in the PodGroup g, ") && obstacle.contains(expected),
            "{expected}: {obstacle}"
        );
    }
}

#[test]
fn a_hyper_node_has_the_members_that_can_be_read() {
    let member = |kind: &str, selector: Value| json!({"type": kind, "selector": selector});
    let converted = convert::<HyperNode>(&group(json!({"tier": 2, "tierName": "spine", "members": [
        member("Node", json!({"exactMatch": {"name": "n"}})),
        member("Node", json!({"regexMatch": {"pattern": "^gpu-[0-9]+$"}})),
        member("Node", json!({"labelMatch": {"matchLabels": {"rack": "1"}}})),
        member("HyperNode", json!({"exactMatch": {"name": "leaf"}})),
        member("Node", json!({"regexMatch": {"pattern": "("}})),
        member("Node", json!({})),
        member("HyperNode", json!({"regexMatch": {"pattern": "a"}})),
        member("Switch", json!({"exactMatch": {"name": "s"}})),
    ]})));
    let Event::Domain(name, Some(domain)) = converted.event else { panic!() };
    assert_eq!((name.as_str(), domain.tier, domain.tier_name.as_deref()), ("g", 2, Some("spine")));
    assert!(matches!(domain.nodes[..], [NodeMatch::Name(_), NodeMatch::Pattern(_), NodeMatch::Labels(_)]));
    assert_eq!(domain.children, ["leaf"]);
    let faults: Vec<_> =
        converted.invalid.iter().map(|fault| fault.field.trim_start_matches("spec.members")).collect();
    assert_eq!(faults, ["[4].selector.regexMatch.pattern", "[5].selector", "[6].selector", "[7].type"]);
    assert!(matches!(convert::<HyperNode>(&group(json!({"tier": -1}))).event, Event::Domain(_, None)));
}
