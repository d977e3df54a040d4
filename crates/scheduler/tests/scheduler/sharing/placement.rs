//! Which queue a pod goes to, and who is kept out.

use bayplan_scheduler::{BareLabels, NameList, Settings, UserFilter};

use super::*;

fn p() -> TestPod {
    job("p", "cpu=1").namespace("blue").user("ada.l:staff")
}

fn with_rules(tree: &[&str], rules: &[&str]) -> Settings {
    let mut settings = queues(tree);
    settings.partitions[0].placement = rules.iter().copied().map(rule).collect();
    settings
}

/// Checks the start of a refusal, or the whole of a path.
#[track_caller]
fn expect(settings: &Settings, job: TestPod, expected: &str) {
    let mut cluster = TestCluster::new(settings.clone()).with_node("cpu=1");
    cluster.tenant("blue", |tenant| {
        tenant.tags = [("namespace.parentqueue", "root.teams")].into_iter().collect();
    });
    let (started, queue) = (cluster.submit(job).settle().binds(), cluster.queue_of("p"));
    match queue.strip_prefix("QueueUnavailable: ") {
        Some(cause) => assert!(started.is_empty() && cause.starts_with(expected), "{cause}"),
        None => assert_eq!((started.as_str(), queue.as_str()), ("p", expected)),
    }
}

#[test]
fn with_no_rules_a_pod_goes_where_it_says_or_to_its_namespace() {
    let mut settings = queues(&["teams.ml", "shut: closed", "shut.q"]);
    expect(&settings, p(), "root.blue");
    expect(&settings, p().queue("Teams.ML"), "root.teams.ml");
    expect(&settings, p().queue("root.teams.ml"), "root.teams.ml");
    expect(&settings, p().queue("teams.new"), "queue root.teams.new does not exist");
    expect(&settings, p().queue("teams"), "queue root.teams is a parent");
    expect(&settings, p().queue("root"), "queue root is a parent");
    expect(&settings, p().queue("teams.ml.x"), "no queue can be made below root.teams.ml");
    expect(&settings, p().queue("shut.q"), "queue root.shut.q is closed");
    expect(&queues(&[]), p().queue("teams.new"), "root.teams.new");
    settings.partitions[0].default_queue = Some("teams.rest".into());
    expect(&settings, p(), "root.teams.rest");
}

#[test]
fn each_rule_finds_its_name_and_its_parent() {
    for (rules, job, expected) in [
        (&["provided"][..], p().queue("teams.ml"), "root.teams.ml"),
        (&["provided"], p().queue("new"), "queue root.new does not exist"),
        (&["provided"], p(), "no placement rule gives the pod a queue"),
        (&["provided+"], p().queue("x.y"), "root.x_dot_y"),
        (&["provided+ under fixed=teams"], p().queue("root.x.y"), "root.x.y"),
        (&["provided under fixed=teams"], p().queue("ml"), "root.teams.ml"),
        (&["provided+", "fixed=teams.ml"], p().queue("a b"), "queue \"root.a b\" has ' '"),
        (&["user+"], p(), "root.ada_dot_l"),
        (&["user+"], p().user("root.teams.ml"), "root.root_dot_teams_dot_ml"),
        (&["user+ under tag=namespace+ under fixed=teams"], p(), "root.teams.blue.ada_dot_l"),
        (&["user+ under tag=namespace", "fixed=teams.ml"], p(), "root.teams.ml"),
        (&["user+ under fixed=teams.ml", "user+"], p(), "no queue can be made below root.teams.ml"),
        (&["tag=Namespace+ under tag=namespace.parentQueue"], p(), "root.teams.blue"),
        (&["tag=absent+", "tag=namespace+"], p(), "root.blue"),
        (&["provided", "user", "fixed=teams", "fixed=x.y+"], p().queue("new"), "root.x.y"),
    ] {
        expect(&with_rules(&["teams.ml"], rules), job, expected);
    }
}

#[test]
fn a_filter_passes_by_name_group_or_pattern_or_denies_the_same() {
    let (exactly, nobody) = (|name: &str| NameList::Exactly(vec![name.into()]), NameList::default);
    let matching = |pattern: &str| NameList::Matching(pattern.parse().unwrap());
    for (users, groups, is_listed) in [
        (nobody(), nobody(), true),
        (exactly("ada.l"), nobody(), true),
        (exactly("ada"), exactly("ada.l"), false),
        (exactly("bob"), exactly("staff"), true),
        (matching("da"), nobody(), true),
        (nobody(), matching("^taff"), false),
    ] {
        for (denies, is_on_parent) in [(false, false), (true, false), (false, true), (true, true)] {
            let mut filter = UserFilter::default();
            (filter.denies, filter.users, filter.groups) = (denies, users.clone(), groups.clone());
            let mut settings = with_rules(&["a.in", "out"], &["fixed=in under fixed=a", "fixed=out"]);
            let first = &mut settings.partitions[0].placement[0];
            if is_on_parent { first.parent.as_mut().unwrap() } else { first }.filter = Some(filter);
            expect(&settings, p(), if is_listed == denies { "root.out" } else { "root.a.in" });
        }
    }
}

#[test]
fn access_lists_on_a_path_add_up() {
    let tree = ["root: submit boss", "a: submit @staff", "a.x: submit bob", "b", "open: submit *"];
    let settings = queues(&tree);
    expect(&settings, p().queue("a.x"), "root.a.x");
    expect(&settings, p().queue("a.x").user("bob"), "root.a.x");
    expect(&settings, p().queue("b").user("boss"), "root.b");
    expect(&settings, p().queue("a.x").user("eve"), "user eve may not submit to queue root.a.x");
    expect(&settings, p(), "user ada.l may not submit to queue root.blue");
    expect(&with_rules(&tree, &["provided", "fixed=open"]), p().queue("b"), "root.open");
}

#[test]
fn allowed_namespaces_are_enforced_however_the_queue_is_named() {
    const SHUT: &str = "queue root.red is not open to the namespace blue";
    let tree = ["red: namespaces red", "red.q: namespaces red blue"];
    expect(&queues(&tree), p().queue("red.q"), SHUT);
    expect(&queues(&tree), p().queue("red.q").namespace("red"), "root.red.q");
    expect(&with_rules(&tree, &["fixed=red.q"]), p(), SHUT);
    expect(&with_rules(&tree, &["user+ under fixed=red"]), p(), SHUT);

    let mut cluster = TestCluster::new(queues(&tree)).with_node("cpu=9");
    cluster.declare_queue("alias", Some("red"), "").declare_queue("red", None, "");
    cluster
        .tenant("blue", |tenant| tenant.queue = Some("red.q".into()))
        .submit(job("by-default", "cpu=1").namespace("blue"));
    cluster.submit(job("by-alias", "cpu=1").namespace("blue").queue("alias"));
    cluster.submit(job("owner", "cpu=1").namespace("red").queue("red.q").application("x"));
    assert_eq!(
        cluster.submit(job("by-id", "cpu=1").namespace("blue").application("x")).settle().binds(),
        "owner"
    );
    for pod in ["by-default", "by-alias", "by-id"] {
        assert!(cluster.why(pod).contains(SHUT), "{}", cluster.why(pod));
    }
    cluster.submit(job("bound", "cpu=1").namespace("blue").application("x").on("n")).settle();
    assert_eq!(cluster.queue_of("bound"), "root.@recovery@");
}

#[test]
fn the_first_pod_of_an_application_fixes_the_queue_and_the_user() {
    let mut cluster = TestCluster::new(queues(&["a: submit ada; user ada cpu=2", "b"])).with_node("cpu=9");
    cluster.submit(job("driver", "cpu=1").application("x").queue("a").user("ada"));
    assert_eq!(
        cluster.submit_many(2, &job("e", "cpu=1").application("x").queue("b").user("robot")).settle().binds(),
        "driver e0"
    );
    assert_eq!(cluster.queue_of("e1"), "root.a");
    cluster.submit(job("outsider", "cpu=0").application("x").namespace("other").user("eve")).settle();
    assert!(cluster.why("outsider").contains("user eve may not submit"), "{}", cluster.why("outsider"));
}

#[test]
fn a_pod_that_another_application_of_its_id_kept_out_runs_once_that_is_gone() {
    let mut cluster = TestCluster::new(queues(&["red: namespaces red", "blue"])).with_node("cpu=9");
    cluster.submit(job("first", "cpu=1").namespace("red").application("x"));
    assert_eq!(
        cluster.submit(job("second", "cpu=1").namespace("blue").application("x")).settle().binds(),
        "first"
    );
    assert_eq!(cluster.delete("first").settle().binds(), "second");
}

#[test]
fn the_nearest_template_shapes_leaves_made_on_demand_and_no_others() {
    let tree = [
        "root: template max cpu=1",
        "own",
        "teams: parent; template max cpu=2; template weight 1",
        "plain: parent",
    ];
    let mut cluster = TestCluster::new(with_rules(&tree, &["provided+"])).with_node("cpu=99");
    for queue in ["own", "new", "plain.new", "teams.deep.new"] {
        cluster.submit_many(3, &job(queue, "cpu=1").queue(&format!("root.{queue}")));
    }
    cluster.settle();
    assert_eq!(cluster.allocated(), "new=1 own=3 plain=1 plain.new=1 teams=2 teams.deep=2 teams.deep.new=2");
    assert_eq!(cluster.entitled("cpu"), "teams.deep.new=2");
}

#[test]
fn a_template_keeps_out_the_pod_that_would_make_the_queue_too() {
    expect(
        &queues(&["root: template namespaces red"]),
        p(),
        "queue root.blue is not open to the namespace blue",
    );
    expect(&queues(&["root: template submit bob"]), p(), "user ada.l may not submit");
    expect(&queues(&["root: submit; template submit @staff"]), p(), "root.blue");
    expect(&queues(&["root: template closed"]), p(), "queue root.blue is closed");
}

#[test]
fn a_queue_made_on_demand_goes_with_its_last_application_and_frees_its_path() {
    let mut settings = queues(&[]);
    settings.partitions[0].placement = vec![rule("provided+")];
    let mut cluster = TestCluster::new(settings).with_node("cpu=9");
    assert_eq!(
        cluster
            .submit(job("leaf", "cpu=1").queue("a"))
            .submit(job("below", "cpu=1").queue("root.a.b"))
            .settle()
            .binds(),
        "leaf"
    );
    assert_eq!(cluster.delete("leaf").settle().binds(), "below");
    cluster.delete("below").skip(29).settle();
    assert_eq!(cluster.queue_states(), "a=Active a.b=Active");
    cluster.skip(1).settle();
    assert_eq!(cluster.queue_states(), "");
}

#[test]
fn a_waiting_pod_follows_its_label_and_its_namespaces_default() {
    let mut cluster = TestCluster::new(queues(&["full: max cpu=0", "free"])).with_node("cpu=9");
    cluster.tenant("default", |tenant| tenant.queue = Some("full".into()));
    assert_eq!(
        cluster.submit(job("named", "cpu=1").queue("full")).submit(job("plain", "cpu=1")).settle().binds(),
        ""
    );
    assert_eq!(
        cluster.tenant("default", |tenant| tenant.queue = Some("free".into())).settle().binds(),
        "plain"
    );
    assert_eq!(cluster.edit_pod("named", |job| job.queue("free")).settle().binds(), "named");
}

#[test]
fn bare_labels_count_only_while_the_settings_say_so() {
    let (mut labelled, mut labels) = (p(), BareLabels::default());
    (labels.queue, labels.application) = (Some("ml".into()), Some("train".into()));
    labelled.submission.bare_labels = Some(labels.into());
    let mut cluster = TestCluster::new(queues(&["ml"])).with_node("cpu=0");
    cluster.submit(labelled).settle();
    for (counts, queue) in [(false, "root.blue"), (true, "root.ml"), (false, "root.blue")] {
        let mut settings = cluster.settings().clone();
        settings.bare_labels = counts;
        cluster.reload(settings).settle();
        assert_eq!(cluster.queue_of("p"), queue);
        assert_eq!(cluster.applications()["p"].1.id().as_str() == "train", counts);
    }
}
