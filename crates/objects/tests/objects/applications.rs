//! An application's states, and what is remembered of it.

use bayplan_objects::ApplicationState::{
    self, Accepted, Completed, Completing, Expired, Failed, Failing, New, Rejected, Resuming, Running,
};

use super::*;

const RETENTION: u64 = 72 * 3600;

/// The state of a new application after the calls in `script`, a minute apart.
fn state_after(script: &str) -> ApplicationState {
    let partition = partition();
    let (app, mut pods) = (application(&partition, "q"), Vec::new());
    for (call, now) in script.split_whitespace().zip((1..).map(|minute| at(60 * minute))) {
        match call {
            "add" => pods.push(partition.add_pending(&app, pod("p", "cpu=1"), now).unwrap()),
            "place" => partition.assume(&pods[0], &NodeName::from("n"), now).unwrap(),
            "end" => partition.release(&pods.remove(0), now),
            "resume" => app.resume(now),
            "fail" => app.fail("it timed out".into(), now),
            "idle" => drop(partition.clean_up(now)),
            "forget" => drop(partition.clean_up(now + Duration::from_secs(RETENTION))),
            other => panic!("{other}"),
        }
    }
    app.state()
}

#[test]
fn each_call_leads_to_its_state() {
    for (script, state) in [
        ("", New),
        ("idle", Completed),
        ("add", Accepted),
        ("add idle", Accepted),
        ("add end", Completing),
        ("add place", Running),
        ("add add place end", Running),
        ("add place end", Completing),
        ("add place end add", Running),
        ("add place end idle", Completed),
        ("add place end idle fail", Completed),
        ("add place end idle forget", Expired),
        ("resume", Resuming),
        ("resume idle", Completed),
        ("add resume add", Accepted),
        ("add resume place", Running),
        ("add resume end", Completing),
        ("add place resume", Running),
        ("fail idle", Failed),
        ("add fail add place idle", Failing),
        ("add place fail end", Failing),
        ("add place fail end idle", Failed),
        ("add place fail end idle forget", Expired),
        ("add end fail", Completing),
    ] {
        assert_eq!(state_after(script), state, "after {script:?}");
    }
}

#[test]
fn the_log_keeps_the_last_sixteen_states_with_their_times() {
    let partition = partition();
    let app = application(&partition, "q");
    let come_and_go = |second| {
        let pod = partition.add_bound(&app, pod("p", "cpu=1"), &NodeName::from("n"), at(second)).unwrap();
        partition.release(&pod, at(second + 1));
    };
    come_and_go(1);
    assert_eq!(app.state_log(), [(at(1), Accepted), (at(1), Running), (at(2), Completing)]);
    (2..20).for_each(|round| come_and_go(2 * round));
    let log = app.state_log();
    assert_eq!((log.len(), log[0], log[15]), (16, (at(24), Running), (at(39), Completing)));
}

#[test]
fn an_empty_application_leaves_its_id_to_another_user_or_after_failing() {
    let partition = partition();
    let of = |owner| partition.application(&path("q"), &"app".into(), &user(owner), at(0));
    let first = of("ada");
    let pod = run(&partition, &first, "cpu=1");
    assert!(Arc::ptr_eq(&first, &of("bob")));

    partition.release(&pod, at(0));
    let second = of("bob");
    assert_eq!((first.state(), second.user().name.as_str()), (Completed, "bob"));
    second.fail("it timed out".into(), at(0));
    let third = of("bob");
    assert_eq!((second.state(), second.cause().unwrap().as_str()), (Failed, "it timed out"));

    let _pod = run(&partition, &third, "cpu=1");
    assert!(partition.clean_up(at(30)).is_empty());
    assert_eq!((partition.applications().len(), partition.finished_applications().len()), (1, 2));
    let counters = partition.queue_tree()[0].counters;
    assert_eq!((counters.completed, counters.failed), (1, 1));
    assert_eq!(partition.recount(), []);
}

#[test]
fn a_rejection_is_recorded_once_until_it_expires() {
    let partition = partition();
    let reject = |cause, second| partition.reject_application(&"x".into(), &user("ada"), cause, at(second));
    reject("no queue", 0);
    reject("still none", 1);
    let [first] = &partition.finished_applications()[..] else { panic!() };
    assert_eq!((first.state(), first.cause().unwrap().as_str()), (Rejected, "no queue"));
    assert!(partition.applications().is_empty());

    partition.clean_up(at(RETENTION - 1));
    assert_eq!((first.state(), partition.next_clean_up()), (Rejected, Some(at(RETENTION))));
    partition.clean_up(at(RETENTION));
    reject("none again", RETENTION);
    assert_eq!(first.state(), Expired);
    assert_eq!(partition.finished_applications()[0].cause().unwrap(), "none again");
}

#[test]
fn beyond_ten_thousand_the_oldest_are_forgotten_early() {
    let (partition, ada) = (partition(), user("ada"));
    for number in 0..10_002 {
        partition.reject_application(&number.to_string().as_str().into(), &ada, "no queue", at(0));
    }
    let kept = partition.finished_applications();
    assert_eq!((kept.len(), kept[0].id().as_str()), (10_000, "2"));
}
