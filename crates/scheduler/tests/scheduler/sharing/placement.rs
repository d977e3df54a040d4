//! Which queue a pod goes to, and who is kept out.

use bayplan_scheduler::{BareLabels, NameList, Settings, UserFilter};

use super::*;

fn p() -> Job {
    job("p", "cpu=1").namespace("blue").user("ada.l:staff")
}

fn ruled(tree: &[&str], rules: &[&str]) -> Settings {
    let mut settings = queues(tree);
    settings.partitions[0].placement = rules.iter().copied().map(rule).collect();
    settings
}

/// Checks the start of a refusal, or the whole of a path.
#[track_caller]
fn expect(settings: &Settings, job: Job, expected: &str) {
    let mut site = Site::of("cpu=1", settings.clone());
    site.tenant("blue", |own| own.tags = [("namespace.parentqueue", "root.teams")].into_iter().collect());
    let (started, home) = (site.submit(job).settle(), site.home("p"));
    match home.strip_prefix("QueueUnavailable: ") {
        Some(cause) => assert!(started.is_empty() && cause.starts_with(expected), "{cause}"),
        None => assert_eq!((started.as_str(), home.as_str()), ("p", expected)),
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
        expect(&ruled(&["teams.ml"], rules), job, expected);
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
            let mut settings = ruled(&["a.in", "out"], &["fixed=in under fixed=a", "fixed=out"]);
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
    expect(&ruled(&tree, &["provided", "fixed=open"]), p().queue("b"), "root.open");
}

#[test]
fn allowed_namespaces_are_enforced_however_the_queue_is_named() {
    const SHUT: &str = "queue root.red is not open to the namespace blue";
    let tree = ["red: namespaces red", "red.q: namespaces red blue"];
    expect(&queues(&tree), p().queue("red.q"), SHUT);
    expect(&queues(&tree), p().queue("red.q").namespace("red"), "root.red.q");
    expect(&ruled(&tree, &["fixed=red.q"]), p(), SHUT);
    expect(&ruled(&tree, &["user+ under fixed=red"]), p(), SHUT);

    let mut site = Site::of("cpu=9", queues(&tree));
    site.declare("alias", Some("red"), "").declare("red", None, "");
    site.tenant("blue", |own| own.queue = Some("red.q".into()))
        .submit(job("by-default", "cpu=1").namespace("blue"));
    site.submit(job("by-alias", "cpu=1").namespace("blue").queue("alias"));
    site.submit(job("owner", "cpu=1").namespace("red").queue("red.q").app("x"));
    assert_eq!(site.submit(job("by-id", "cpu=1").namespace("blue").app("x")).settle(), "owner");
    for pod in ["by-default", "by-alias", "by-id"] {
        assert!(site.why(pod).contains(SHUT), "{}", site.why(pod));
    }
    site.submit(job("bound", "cpu=1").namespace("blue").app("x").on("n")).settle();
    assert_eq!(site.home("bound"), "root.@recovery@");
}

#[test]
fn the_first_pod_of_an_application_fixes_the_queue_and_the_user() {
    let mut site = Site::of("cpu=9", queues(&["a: submit ada; user ada cpu=2", "b"]));
    site.submit(job("driver", "cpu=1").app("x").queue("a").user("ada"));
    assert_eq!(site.many(2, &job("e", "cpu=1").app("x").queue("b").user("robot")).settle(), "driver e0");
    assert_eq!(site.home("e1"), "root.a");
    site.submit(job("outsider", "cpu=0").app("x").namespace("other").user("eve")).settle();
    assert!(site.why("outsider").contains("user eve may not submit"), "{}", site.why("outsider"));
}

#[test]
fn a_pod_that_another_application_of_its_id_kept_out_runs_once_that_is_gone() {
    let mut site = Site::of("cpu=9", queues(&["red: namespaces red", "blue"]));
    site.submit(job("first", "cpu=1").namespace("red").app("x"));
    assert_eq!(site.submit(job("second", "cpu=1").namespace("blue").app("x")).settle(), "first");
    assert_eq!(site.end("first").settle(), "second");
}

#[test]
fn the_nearest_template_shapes_leaves_made_on_demand_and_no_others() {
    let tree = [
        "root: template max cpu=1",
        "own",
        "teams: parent; template max cpu=2; template weight 1",
        "plain: parent",
    ];
    let mut site = Site::of("cpu=99", ruled(&tree, &["provided+"]));
    for queue in ["own", "new", "plain.new", "teams.deep.new"] {
        site.many(3, &job(queue, "cpu=1").queue(&format!("root.{queue}")));
    }
    site.settle();
    assert_eq!(site.running(), "new=1 own=3 plain=1 plain.new=1 teams=2 teams.deep=2 teams.deep.new=2");
    assert_eq!(site.entitled("cpu"), "teams.deep.new=2");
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
    let mut site = Site::of("cpu=9", settings);
    assert_eq!(
        site.submit(job("leaf", "cpu=1").queue("a")).submit(job("below", "cpu=1").queue("root.a.b")).settle(),
        "leaf"
    );
    assert_eq!(site.end("leaf").settle(), "below");
    site.end("below").wait(29).settle();
    assert_eq!(site.states(), "a=Active a.b=Active");
    site.wait(1).settle();
    assert_eq!(site.states(), "");
}

#[test]
fn a_waiting_pod_follows_its_label_and_its_namespaces_default() {
    let mut site = Site::of("cpu=9", queues(&["full: max cpu=0", "free"]));
    site.tenant("default", |own| own.queue = Some("full".into()));
    assert_eq!(site.submit(job("named", "cpu=1").queue("full")).submit(job("plain", "cpu=1")).settle(), "");
    assert_eq!(site.tenant("default", |own| own.queue = Some("free".into())).settle(), "plain");
    assert_eq!(site.change("named", |job| job.queue("free")).settle(), "named");
}

#[test]
fn bare_labels_count_only_while_the_settings_say_so() {
    let (mut labelled, mut labels) = (p(), BareLabels::default());
    (labels.queue, labels.application) = (Some("ml".into()), Some("train".into()));
    labelled.0.bare_labels = Some(labels.into());
    let mut site = Site::of("cpu=0", queues(&["ml"]));
    site.submit(labelled).settle();
    for (counts, home) in [(false, "root.blue"), (true, "root.ml"), (false, "root.blue")] {
        let mut settings = site.settings.clone();
        settings.bare_labels = counts;
        site.reload(settings).settle();
        assert_eq!(site.home("p"), home);
        assert_eq!(site.homes()["p"].1.id().as_str() == "train", counts);
    }
}
