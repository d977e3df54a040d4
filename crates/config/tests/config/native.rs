use std::time::Duration;

use bayplan_framework::profile::Point;
use serde_json::json;

use crate::{assert_errors, config, plugins_at, warnings};

#[test]
fn an_empty_file_changes_nothing_and_says_so() {
    for text in ["", "---\n"] {
        assert_eq!(warnings(text), ["f: the file is empty, so it changes nothing"]);
    }
    let config = config("# nothing yet\n");
    assert_eq!(config, bayplan_config::Config::default());
    let unpacked = crate::config("pack-gpus = false").settings().profiles;
    assert_eq!(unpacked, bayplan_scheduler::Settings::default().profiles);
}

#[test]
fn settings_reach_the_loop_and_profiles_keep_their_order() {
    let settings = config(
        r#"parallelism = 3
        percentage-of-nodes-to-score = 30
        initial-backoff = "1.5s"
        max-backoff = "1m30s"
        [profiles.zebra]
        [profiles.all]
        percentage-of-nodes-to-score = 100
        [profiles.mid]
        percentage-of-nodes-to-score = "adaptive""#,
    )
    .settings();
    assert_eq!(settings.engine.parallelism.get(), 3);
    assert_eq!(settings.initial_backoff, Duration::from_millis(1500));
    assert_eq!(settings.max_backoff, Duration::from_secs(90));
    let profiles: Vec<_> = settings
        .profiles
        .iter()
        .map(|profile| (profile.name.as_str(), profile.percentage_of_nodes_to_score))
        .collect();
    assert_eq!(profiles, [("zebra", Some(30)), ("all", None), ("mid", Some(0))]);
}

#[test]
fn plugins_are_chosen_for_all_points_and_for_one() {
    let config = config(
        r#"[profiles.p]
        disable = ["NodePorts"]
        score.disable = ["*"]
        score.enable = [{ name = "NodeResourcesFit", weight = 7 }, "ImageLocality"]"#,
    );
    assert_eq!(plugins_at(&config, Point::Score), [("NodeResourcesFit", 7), ("ImageLocality", 1)]);
    let filters = plugins_at(&config, Point::Filter);
    assert!(
        filters.iter().any(|plugin| plugin.0 == "NodeName")
            && filters.iter().all(|plugin| plugin.0 != "NodePorts")
    );
}

#[test]
fn resources_that_an_extender_accounts_for_are_ignored_by_every_profile() {
    let config = config(
        r#"[profiles.p.arguments.NodeResourcesFit]
        ignoredResources = ["example.com/old"]
        scoringStrategy.type = "MostAllocated"
        [[extenders]]
        url = "http://127.0.0.1:1"
        managed-resources = ["example.com/a", { name = "example.com/b", ignored-by-scheduler = true }]"#,
    );
    assert_eq!(
        config.settings().profiles[0].arguments["NodeResourcesFit"],
        json!({"ignoredResources": ["example.com/b"], "scoringStrategy": {"type": "MostAllocated"}})
    );
    assert_eq!(
        config.profile("other").arguments["NodeResourcesFit"]["ignoredResources"],
        json!(["example.com/b"])
    );
}

#[test]
fn all_mistakes_are_reported_at_once_and_in_place() {
    assert_errors(
        r#"paralelism = 4
        max-backoff = 10
        [profiles.p]
        enable = [
            "NodeAfinity",
            { name = "ImageLocality", wieght = 2 },
            "ImageLocality",
        ]
        filter.enable = ["PrioritySort"]
        preFilter.enable = []
        [profiles.p.arguments.NodeResourcesFit]
        ignoredResource = []
        scoringStrategy.type = "MostAlocated"
        scoringStrategy.resources = [
            { name = "cpu", weight = 1 },
            { name = "memory", weight = 101 },
        ]"#,
        &[
            "f:1: paralelism: unknown key; did you mean parallelism?",
            r#"f:2: max-backoff: expected a duration with its unit, such as "500ms", "10s" or "1m30s", found 10"#,
            "f:5: profiles.p.enable[0]: NodeAfinity: there is no such plugin; did you mean NodeAffinity?",
            "f:6: profiles.p.enable[1].wieght: unknown key; did you mean weight?",
            "f:7: profiles.p.enable[2]: ImageLocality: it is enabled twice",
            "f:9: profiles.p.filter.enable[0]: PrioritySort: it does not implement this extension point",
            "f:10: profiles.p.preFilter: unknown key; did you mean pre-filter?",
            "f:12: profiles.p.arguments.NodeResourcesFit.ignoredResource: unknown key; did you mean ignoredResources?",
            "f:13: profiles.p.arguments.NodeResourcesFit.scoringStrategy.type: unknown value; did you mean MostAllocated?",
            "f:16: profiles.p.arguments.NodeResourcesFit.scoringStrategy.resources[1].weight: ",
        ],
    );
}

#[test]
fn a_profile_that_could_not_sort_or_bind_is_blamed_on_what_it_disables() {
    assert_errors(
        "[profiles.p]\ndisable = ['PrioritySort']\nbind.disable = ['*']",
        &[
            "f:2: profiles.p.disable[0]: every profile needs exactly one",
            "f:3: profiles.p.bind.disable[0]: no Bind plugin",
        ],
    );
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    assert_errors(
        r#"initial-backoff = "11s"
        leader-election.lease-duration = "5s"
        [[extenders]]
        url = "https://127.0.0.1:1"
        bind = "bind"
        managed-resources = ["cpu", "example.com/a"]
        tls = { insecure = true, ca-file = "ca.pem" }
        [[extenders]]
        url = "https://127.0.0.1:2"
        bind = "bind"
        managed-resources = ["example.com/a"]"#,
        &[
            "f:1: initial-backoff: the initial back-off (11s) must not exceed the longest (10s)",
            "f:2: leader-election.lease-duration: the renew deadline (10s) must be shorter than the lease duration (5s)",
            "f:3: extenders[0]: a CA is given, but insecure",
            "f:6: extenders[0].managed-resources[0]: expected an extended resource",
            "f:8: extenders[1]: only one extender may bind, and the one at f:3 does",
            "f:11: extenders[1].managed-resources[0]: example.com/a is already managed at f:6",
        ],
    );
}

#[test]
fn an_extenders_url_must_be_one_and_hold_no_password() {
    for url in ["127.0.0.1:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1/a b", "http://127.0.0.1?x"] {
        assert_errors(
            format!("[[extenders]]\nurl = '{url}'"),
            &["f:2: extenders[0].url: expected an http://"],
        );
    }
    assert_errors(
        "[[extenders]]\nurl = 'http://a:b@127.0.0.1'",
        &["f:2: extenders[0].url: a user name or password"],
    );
    assert_errors(
        "[[extenders]]\nfilter = 'a b'",
        &["f:1: extenders[0]: url is missing", "f:2: extenders[0].filter: "],
    );
}

#[test]
fn a_key_given_twice_does_not_hide_other_mistakes() {
    assert_errors(
        "parallelism = 1\nparallelism = 2\nmax-backoff = '-1s'",
        &["f:2: parallelism: this key is given twice", "f:3: max-backoff: expected a duration"],
    );
}

#[test]
fn a_misspelt_plugin_that_is_disabled_gets_a_warning() {
    assert_eq!(
        warnings("profiles.p.disable = ['ImageLocalty', 'VolumeZone']"),
        [
            "f:1: profiles.p.disable[0]: there is no plugin ImageLocalty, so disabling it has no effect; did you mean ImageLocality?"
        ]
    );
}

#[test]
fn scoring_holds_for_every_profile_and_yields_to_a_profiles_own_choices() {
    let scoring = r#"[scoring]
        plugins = [{ name = "NodeUsage", weight = 4 }, "NodeResourcesFit", "ImageLocality"]
        arguments.NodeUsage = { prefer = "MostUsed", withPod = true }
        "#;
    let plain = config(scoring);
    assert_eq!(
        plugins_at(&plain, Point::Score),
        [("NodeUsage", 4), ("NodeResourcesFit", 1), ("ImageLocality", 1)]
    );
    assert!(plugins_at(&plain, Point::PreScore).iter().all(|plugin| plugin.0 != "PodTopologySpread"));
    assert_eq!(plain.profile("other").points, plain.settings().profiles[0].points);

    let overridden = config(format!(
        r#"{scoring}[profiles.p]
        score = {{ disable = ["ImageLocality"], enable = [{{ name = "NodeResourcesFit", weight = 9 }}] }}
        arguments.NodeUsage.withPod = false"#
    ));
    assert_eq!(plugins_at(&overridden, Point::Score), [("NodeUsage", 4), ("NodeResourcesFit", 9)]);
    assert_eq!(
        overridden.profile("p").arguments["NodeUsage"],
        json!({"prefer": "MostUsed", "withPod": false})
    );

    assert_errors(
        "[scoring]\nplugins = ['NodeName']\narguments.NodeUsage.resources = [{ name = 'cpu', weight = -1 }]",
        &[
            "f:2: scoring.plugins[0]: NodeName: it does not implement",
            "f:3: scoring.arguments.NodeUsage.resources[0].weight: must not be negative",
        ],
    );
}
