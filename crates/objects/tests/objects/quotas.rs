//! Trackers, and the limits that read them.

use std::num::NonZeroU32;

use bayplan_objects::{Acl, Quota};

use super::*;

fn submit(partition: &Partition, queue: &str, id: &str, owner: &str) -> Arc<Application> {
    partition.application(&path(queue), &id.into(), &user(owner), at(0))
}

fn trackers(partition: &Partition) -> Vec<String> {
    let trackers = partition.trackers().into_iter();
    trackers
        .map(|tracker| {
            format!(
                "{} {} {} in {}",
                tracker.principal,
                tracker.queue,
                show(&tracker.allocated),
                tracker.running_applications
            )
        })
        .collect()
}

#[test]
fn users_and_groups_are_tracked_at_every_level_while_they_have_an_application() {
    let partition = partition();
    configure(&partition, "a", vec![limit("@staff", "cpu=9")]);
    let (one, two) = (submit(&partition, "a", "1", "ada:staff"), submit(&partition, "b", "2", "ada:staff"));
    let pods =
        [(&one, "cpu=1"), (&one, "cpu=2"), (&two, "cpu=4")].map(|(app, size)| run(&partition, app, size));
    let waiting = partition.add_pending(&one, pod("w", "cpu=8"), at(0)).unwrap();
    assert_eq!(
        trackers(&partition),
        [
            "user ada root 3: cpu=7 in 2",
            "user ada root.a 2: cpu=3 in 1",
            "user ada root.b 1: cpu=4 in 1",
            "group staff root 2: cpu=3 in 1",
            "group staff root.a 2: cpu=3 in 1",
        ]
    );
    pods.iter().chain([&waiting]).for_each(|pod| partition.release(pod, at(0)));
    assert_eq!(trackers(&partition)[0], "user ada root 0: nothing in 0");
    partition.clean_up(at(30));
    assert_eq!(trackers(&partition), [""; 0]);
}

#[test]
fn the_group_is_the_first_with_a_limit_from_the_leaf_upwards() {
    let partition = partition();
    configure(&partition, "root", vec![limit("@ops", "cpu=1")]);
    configure(&partition, "a", vec![limit("@staff", "cpu=1"), limit("@ops", "cpu=1")]);
    configure(&partition, "b", vec![limit("@staff", "cpu=1"), limit("@*", "cpu=1")]);
    for (queue, owner, group) in [
        ("a.x", "ada:ops,staff", Some("staff")),
        ("a.x", "bob:ops", Some("ops")),
        ("a.x", "eve", None),
        ("b", "ada:ops,staff", Some("staff")),
        ("b", "bob:ops", Some("*")),
        ("c", "ada:ops,staff", Some("ops")),
        ("c", "ops", Some("ops")),
    ] {
        assert_eq!(
            submit(&partition, queue, owner, owner).group(),
            group.map(Into::into),
            "{owner} in {queue}"
        );
    }
}

#[test]
fn regrouping_moves_what_runs_to_the_new_group() {
    let partition = partition();
    let app = submit(&partition, "q", "1", "ada:staff,ops");
    let _pod = run(&partition, &app, "cpu=2");
    for (group, expected) in [("@staff", Some("staff")), ("@ops", Some("ops")), ("@other", None)] {
        configure(&partition, "root", vec![limit(group, "cpu=1")]);
        partition.update_groups();
        let lines = expected
            .iter()
            .flat_map(|group| ["root", "root.q"].map(|queue| format!("group {group} {queue} 1: cpu=2 in 1")));
        assert_eq!(trackers(&partition)[2..], lines.collect::<Vec<_>>());
        assert_eq!(partition.recount(), []);
    }
}

#[test]
fn quotas_run_from_the_leaf_upwards_and_read_the_usage_afresh() {
    let partition = partition();
    configure(&partition, "root", vec![limit("*", "cpu=7"), limit("ada", "cpu=8")]);
    define(&partition, "a", QueueOrigin::Configured, |settings| {
        settings.max_applications = NonZeroU32::new(3);
    });
    define(&partition, "a.b", QueueOrigin::Configured, |settings| {
        (settings.max, settings.limits) = ("cpu=6".parse().unwrap(), vec![limit("@staff", "cpu=5")]);
    });
    let [ada, bob] = ["ada:staff", "bob:staff"].map(|owner| submit(&partition, "a.b", owner, owner));
    let (hers, his) = (ada.quotas(), bob.quotas());
    let _pods = [run(&partition, &ada, "cpu=1"), run(&partition, &bob, "cpu=2")];

    let line = |quota: &Quota| format!("{quota}: {} in {}", quota.used().0, quota.used().1);
    assert_eq!(
        hers.iter().map(line).collect::<Vec<_>>(),
        [
            "queue root.a.b: cpu=3 in 2",
            "group staff in queue root.a.b: cpu=3 in 2",
            "queue root.a: cpu=3 in 2",
            "user ada in queue root: cpu=1 in 1",
        ]
    );
    assert_eq!(hers[2].max_applications(), NonZeroU32::new(3));
    assert_eq!([&hers[3], &his[3]].map(|quota| quota.max().to_string()), ["cpu=8", "cpu=7"]);
    let is_shared: Vec<_> = hers.iter().zip(&his).map(|(hers, his)| hers.id() == his.id()).collect();
    assert_eq!(is_shared, [true, true, true, false]);
}

#[test]
fn an_application_runs_while_any_of_its_pods_is_on_a_node() {
    let partition = partition();
    let app = application(&partition, "a.b");
    let running =
        || partition.queue_tree().iter().map(|queue| queue.running_applications).collect::<Vec<_>>();
    let first = partition.add_pending(&app, pod("p", ""), at(0)).unwrap();
    assert_eq!(running(), [0; 3]);
    partition.assume(&first, &NodeName::from("n"), at(0)).unwrap();
    let second = run(&partition, &app, "cpu=1");
    assert_eq!(running(), [1; 3]);
    partition.release(&second, at(0));
    assert_eq!(running(), [1; 3]);
    partition.unassume(&first, at(0)).unwrap();
    assert_eq!(running(), [0; 3]);
}

#[test]
fn an_access_list_admits_by_name_by_group_or_by_star() {
    let admitted = |users: &[&str], groups: &[&str]| {
        let mut acl = Acl::default();
        acl.users = users.iter().copied().map(Into::into).collect();
        acl.groups = groups.iter().copied().map(Into::into).collect();
        ["ada:staff", "bob"].map(|owner| acl.admits(&user(owner)))
    };
    assert_eq!(admitted(&[], &[]), [false, false]);
    assert_eq!(admitted(&["bob", "staff"], &["ada"]), [false, true]);
    assert_eq!(admitted(&[], &["staff"]), [true, false]);
    assert_eq!([admitted(&["*"], &[]), admitted(&[], &["*"])], [[true, true]; 2]);
}
