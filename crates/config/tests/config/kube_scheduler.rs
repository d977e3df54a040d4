use std::time::Duration;

use bayplan_config::Pem;
use bayplan_framework::profile::Point;

use crate::{assert_errors, assert_warnings, config, imported, plugins_at, read, warnings};

#[test]
fn a_file_with_every_default_written_out_runs_the_default_plugins() {
    let loaded = read(include_str!("written_out.yaml")).unwrap();
    for point in
        [Point::PreEnqueue, Point::QueueSort, Point::Filter, Point::PostFilter, Point::Score, Point::Bind]
    {
        assert_eq!(plugins_at(&loaded.config, point), plugins_at(&config(""), point), "{point}");
    }
    assert_eq!(loaded.config.settings().profiles[0].percentage_of_nodes_to_score, None);

    let warnings: Vec<_> = loaded.warnings.iter().map(ToString::to_string).collect();
    let topics = [
        "enableProfiling",
        "enableContentionProfiling",
        "qps",
        "contentType",
        "VolumeRestrictions",
        "NodeVolumeLimits",
        "VolumeBinding",
        "VolumeZone",
        "DynamicResources",
    ];
    for topic in topics {
        assert_eq!(
            warnings.iter().filter(|warning| warning.contains(topic)).count(),
            1,
            "{topic} in {warnings:#?}"
        );
    }
    assert_eq!(warnings.len(), topics.len(), "{warnings:#?}");
}

#[test]
fn a_lone_unnamed_profile_stands_in_for_kube_scheduler_and_takes_its_lease() {
    for body in ["", "profiles: []", "profiles:\n- plugins: {}"] {
        let config = config(imported(body));
        assert_eq!(config.settings().profiles[0].name, "default-scheduler");
        assert_eq!(config.leader_election.lease_name.as_deref(), Some("kube-scheduler"));
        assert_eq!(config.leader_election.lease_namespace.as_deref(), Some("kube-system"));
    }
    assert_eq!(config(imported("profiles:\n- schedulerName: second")).leader_election.lease_name, None);
}

#[test]
fn multi_point_and_single_points_merge_as_upstream() {
    let config = config(imported(
        "
profiles:
- plugins:
    multiPoint:
      enabled: [{name: TaintToleration}, {name: NodeAffinity, weight: 9}]
      disabled: [{name: NodeAffinity}, {name: PodTopologySpread}, {name: InterPodAffinity}]
    score:
      enabled: [{name: ImageLocality, weight: 4}]
      disabled: [{name: NodeResourcesBalancedAllocation}]",
    ));
    assert_eq!(
        plugins_at(&config, Point::Score),
        [("ImageLocality", 4), ("TaintToleration", 1), ("NodeResourcesFit", 1), ("NodeAffinity", 9)]
    );
}

#[test]
fn a_profiles_percentage_of_zero_overrides_the_global_one_with_all_nodes() {
    let body = "
percentageOfNodesToScore: 40
profiles:
- {schedulerName: a}
- {schedulerName: b, percentageOfNodesToScore: 0}
- {schedulerName: c, percentageOfNodesToScore: 7}";
    let profiles = config(imported(body)).settings().profiles;
    let percentages: Vec<_> = profiles.iter().map(|profile| profile.percentage_of_nodes_to_score).collect();
    assert_eq!(percentages, [Some(40), None, Some(7)]);
}

#[test]
fn a_plugin_that_is_not_available_gets_one_warning_however_often_it_is_named() {
    let body = "
profiles:
- schedulerName: a
  plugins: {filter: {enabled: [{name: EBSLimits}]}}
- schedulerName: b
  plugins: {multiPoint: {enabled: [{name: EBSLimits}]}}";
    let [warning] = &warnings(&imported(body))[..] else { panic!() };
    assert!(
        warning.starts_with("f:5: profiles[0].plugins.filter.enabled[0].name: EBSLimits is not"),
        "{warning}"
    );
    assert!(config(imported(body)).to_toml().contains("EBSLimits"));
}

#[test]
fn coscheduling_is_accepted_in_each_way_that_it_is_set_up() {
    for plugins in [
        "{multiPoint: {enabled: [{name: Coscheduling}]}}",
        "{multiPoint: {enabled: [{name: Coscheduling}], disabled: [{name: PrioritySort}]}}",
        "{multiPoint: {enabled: [{name: Coscheduling}]}, queueSort: {disabled: [{name: '*'}]}}",
        "{queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: '*'}]}, permit: {enabled: [{name: Coscheduling}]}}",
    ] {
        let text = imported(&format!(
            "profiles:\n- schedulerName: other\n- schedulerName: batch\n  plugins: {plugins}\n  \
             pluginConfig: [{{name: Coscheduling, args: {{permitWaitingTimeSeconds: 10}}}}]"
        ));
        assert_warnings(
            &text,
            &["f:7: profiles[1].pluginConfig[0].name: the arguments of Coscheduling have no"],
        );
        let mut imported = config(text);
        assert_eq!(config(imported.to_toml()), imported);
        imported.profiles.remove(0);
        for point in [Point::QueueSort, Point::Filter, Point::Permit] {
            assert_eq!(plugins_at(&imported, point), plugins_at(&config(""), point), "{plugins}");
        }
    }
}

#[test]
fn another_projects_plugin_is_named_as_unsupported_and_only_a_slip_gets_a_guess() {
    let error = |plugin: &str| {
        let text =
            imported(&format!("profiles: [{{plugins: {{score: {{enabled: [{{name: {plugin}}}]}}}}}}]"));
        read(text).unwrap_err().diagnostics()[0].message.clone()
    };
    for (plugin, project) in [
        ("NodeResourcesAllocatable", "kubernetes-sigs/scheduler-plugins"),
        ("NodeResourcesFitPlus", "Koordinator"),
    ] {
        assert!(error(plugin).starts_with(&format!("{plugin}: this plugin of {project} is not supported")));
    }
    assert_eq!(error("NodeTemperature"), "NodeTemperature: there is no such plugin");
    assert_eq!(error("CoScheduling"), "CoScheduling: there is no such plugin; did you mean Coscheduling?");
}

#[test]
fn newer_plugins_and_points_and_unused_arguments_are_accepted() {
    let text = imported(
        "
profiles:
- plugins:
    multiPoint: {enabled: [{name: NodeDeclaredFeatures}, {name: GangScheduling}]}
    placementGenerate: {}
    placementScore: {enabled: [{name: NodeResourcesFit, weight: 1}]}
    podGroupPostFilter: {disabled: [{name: '*'}]}
  pluginConfig:
  - {name: NodeResourceFit, args: {a: 1}}
  - {name: TargetLoadPacking, args: {targetUtilization: 70}}
  schedulerName: a
- {schedulerName: b, plugins: {preEnqueue: {enabled: [{name: DefaultPreemption}]}}}",
    );
    assert_warnings(
        &text,
        &[
            "f:5: profiles[0].plugins.multiPoint.enabled[0].name: NodeDeclaredFeatures is not available here",
            "f:7: profiles[0].plugins.placementScore: this has no effect",
            "f:8: profiles[0].plugins.podGroupPostFilter: this has no effect",
            "f:10: profiles[0].pluginConfig[0].name: there is no plugin NodeResourceFit, so its arguments have no \
             effect; did you mean NodeResourcesFit?",
            "f:11: profiles[0].pluginConfig[1].name: there is no plugin TargetLoadPacking, so its arguments",
            "f:13: profiles[1].plugins.preEnqueue.enabled[0].name: this has no effect",
        ],
    );
    assert_eq!(config(config(text.as_str()).to_toml()), config(text));
    assert_errors(
        "[profiles.p.arguments.Missing]",
        &["f:1: profiles.p.arguments.Missing: Missing: there is no such"],
    );
}

#[test]
fn an_extender_keeps_upstreams_defaults() {
    let body = "
extenders:
- {urlPrefix: 'https://127.0.0.1:1/a/', filterVerb: f, bindVerb: '', httpTimeout: 0s, enableHTTPS: true}
- urlPrefix: https://127.0.0.1:2
  prioritizeVerb: p
  weight: 3
  httpTimeout: 1m0s
  enableHTTPS: true
  tlsConfig: {caData: UEVN, certFile: c.pem, keyFile: k.pem}";
    let [first, second] = &config(imported(body)).extenders[..] else { panic!() };
    assert_eq!((first.url_of("f").as_str(), &first.bind), ("https://127.0.0.1:1/a/f", &None));
    assert_eq!((first.timeout, first.tls.insecure), (Duration::from_secs(5), true));
    assert_eq!((second.timeout, second.weight, second.tls.insecure), (Duration::from_mins(1), 3, false));
    assert_eq!(second.tls.ca, Some(Pem::Text("PEM".to_owned())));
    let [warning] = &warnings(&imported(body))[..] else { panic!() };
    assert!(warning.contains("enableHTTPS: with no CA the server's certificate goes unchecked"), "{warning}");
}

#[test]
fn what_kube_scheduler_refuses_is_refused() {
    let body = "
parallelism: 0
percentageOfNodesToScore: 101
podInitialBackoffSeconds: 20
leaderElection: {resourceLock: endpoints}
clientConnection: {burst: -1}
Profiles: []
profiles:
- plugins: {}
- schedulerName: a
  pluginConfig:
  - name: NodeAffinity
    args: {kind: NodeResourcesFitArgs}
  - name: NodeAffinity
  - name: InterPodAffinity
    args:
      hardPodAfinityWeight: 1
- schedulerName: a
extenders:
- {urlPrefix: 'http://127.0.0.1:1', prioritizeVerb: p}
parallelism: 0";
    assert_errors(
        imported(body),
        &[
            "f:4: percentageOfNodesToScore: expected a whole number from 0 to 100, found 101",
            "f:5: podInitialBackoffSeconds: the initial back-off (20s) must not exceed",
            r#"f:6: leaderElection.resourceLock: expected leases, found "endpoints""#,
            "f:7: clientConnection.burst: expected a whole number from 0",
            "f:8: Profiles: unknown key; did you mean profiles?",
            "f:10: profiles[0]: schedulerName is missing",
            "f:14: profiles[1].pluginConfig[0].args.kind: expected NodeAffinityArgs",
            "f:15: profiles[1].pluginConfig[1].name: this plugin already has arguments at f:13",
            "f:18: profiles[1].pluginConfig[2].args.hardPodAfinityWeight: unknown key; did you mean hardPodAffinityWeight?",
            r#"f:19: profiles[2].schedulerName: the profile "a" is already given at f:11"#,
            "f:21: extenders[0]: weight is missing",
            "f:22: parallelism: expected a whole number from 1 to",
            "f:22: parallelism: this key is given twice, first on line 3",
        ],
    );
}

#[test]
fn an_older_version_is_told_which_one_to_use() {
    assert_errors(
        imported("").replace("/v1", "/v1beta3"),
        &["f:1: apiVersion: expected kubescheduler.config.k8s.io/v1, found"],
    );
}

#[test]
fn anchors_merges_and_older_yaml_spellings_are_understood() {
    let config = config(imported(
        "
leaderElection: {leaderElect: no}
profiles:
- &base {schedulerName: a, percentageOfNodesToScore: 50.0}
- {<<: *base, schedulerName: b}",
    ));
    assert_eq!(config.leader_election.enabled, Some(false));
    assert_eq!(
        (config.profiles[1].name.as_str(), config.profiles[1].percentage_of_nodes_to_score),
        ("b", Some(50))
    );
}
