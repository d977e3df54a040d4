use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::profile::{Point, ProfileSpec};
use serde_json::json;

#[test]
fn the_default_profile_has_kube_schedulers_order_and_weights() {
    let (engine, _) =
        Engine::new(&bayplan_plugins::registry(), &[ProfileSpec::new("p")], Options::default()).unwrap();
    let listed = |point| {
        engine.profiles()[0]
            .plugins_at(point)
            .map(|(name, weight)| format!("{name}:{weight}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        listed(Point::Score),
        "TaintToleration:3 NodeAffinity:2 NodeResourcesFit:1 PodTopologySpread:2 InterPodAffinity:2 \
         NodeResourcesBalancedAllocation:1 ImageLocality:1"
    );
    assert_eq!(
        listed(Point::Filter),
        "NodeUnschedulable:1 NodeName:1 TaintToleration:3 NodeAffinity:2 NodePorts:1 NodeResourcesFit:1 \
         PodTopologySpread:2 InterPodAffinity:2"
    );
}

#[test]
fn bad_arguments_are_refused_with_their_path_and_the_way_out() {
    let curve = |shape| json!({"scoringStrategy": {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}});
    let spread = |skew| json!({"maxSkew": skew, "topologyKey": "k", "whenUnsatisfiable": "DoNotSchedule"});
    let added = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "k", "operator": "Gt", "values": ["x"]}]}]}});
    for (plugin, arguments, expected) in [
        (
            "NodeResourcesFit",
            json!({"scoringStrategy": {"type": "Most"}}),
            "scoringStrategy.type: unknown variant `Most`",
        ),
        (
            "NodeResourcesFit",
            json!({"scoringStrategy": {"resources": [{"name": "cpu", "weight": 101}]}}),
            "resources[0].weight: 101 is out of range",
        ),
        (
            "NodeResourcesFit",
            json!({"ignoredResourceGroups": ["a/b"]}),
            "ignoredResourceGroups[0]: a group is",
        ),
        ("NodeResourcesFit", curve(json!([])), "shape: RequestedToCapacityRatio needs at least one point"),
        ("NodeResourcesFit", curve(json!([{"utilization": 5}, {"utilization": 5}])), "strictly ascending"),
        (
            "NodeResourcesBalancedAllocation",
            json!({"resources": [{"name": "cpu", "weight": 2}]}),
            "resources[0].weight: must be 1",
        ),
        ("InterPodAffinity", json!({"hardPodAffinityWeight": -1}), "it must be from 0 to 100"),
        (
            "DefaultPreemption",
            json!({"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0}),
            "cannot both be zero",
        ),
        ("PodTopologySpread", json!({"defaultConstraints": [spread(1)]}), "these need defaultingType: List"),
        (
            "PodTopologySpread",
            json!({"defaultingType": "List", "defaultConstraints": [spread(0)]}),
            "defaultConstraints[0].maxSkew",
        ),
        (
            "NodeAffinity",
            json!({"addedAffinity": added}),
            "matchExpressions[0]: Gt and Lt need exactly one value",
        ),
        ("NodePorts", json!({"anything": 1}), "unknown field `anything`"),
    ] {
        let profile = ProfileSpec::new("p").with_arguments(plugin, arguments);
        let error = Engine::new(&bayplan_plugins::registry(), &[profile], Options::default())
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("profile p, plugin {plugin}: ")) && error.contains(expected),
            "{error}"
        );
    }
}
