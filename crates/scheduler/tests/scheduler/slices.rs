//! Explanations and forecasts are made in slices, between which the loop goes on and the cluster changes.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use bayplan_scheduler::{Action, Event, Explanation, Host, Inbox, Stats, Subject};

use crate::harness::{TestCluster, queues};

/// Enough for any of the work here to end.
const TURNS: usize = 120;
const MEMBERS: usize = 300;

/// Sends the loop some events after one of its turns, and stops it after the last.
struct Script<'a> {
    inbox: Option<Inbox>,
    now: SystemTime,
    turn: usize,
    events: (usize, Vec<Event>),
    actions: Vec<(usize, Action)>,
    after_turn: &'a mut dyn FnMut(usize),
}

impl Host for Script<'_> {
    fn now(&mut self) -> SystemTime {
        self.now
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.actions.extend(actions.into_iter().map(|action| (self.turn, action)));
    }

    fn turned(&mut self, _: &Stats) {
        (self.after_turn)(self.turn);
        let events = if self.events.0 == self.turn { std::mem::take(&mut self.events.1) } else { Vec::new() };
        self.turn += 1;
        self.inbox.take_if(|_| self.turn == TURNS);
        if let Some(inbox) = &self.inbox {
            // There is always one, so that the loop never sleeps.
            events
                .into_iter()
                .chain([Event::NodeGone("none".into())])
                .for_each(|event| inbox.send(event).unwrap());
        }
    }
}

/// Runs the loop as a daemon does. What has been done to the cluster reaches it after the turn `when`.
fn run(cluster: &mut TestCluster, when: usize, after_turn: &mut dyn FnMut(usize)) -> Vec<(usize, Action)> {
    let ((inbox, feed), events) = (Inbox::bounded(10_000), (when, std::mem::take(&mut cluster.inbox)));
    let mut script =
        Script { inbox: Some(inbox), now: cluster.now, turn: 0, events, actions: Vec::new(), after_turn };
    cluster.scheduler.run(&feed, &mut script);
    assert_eq!(cluster.scheduler.audit(), [""; 0]);
    script.actions
}

/// Half of the gang `g` has room, and one CPU is free beside each pod.
fn with_waiting_gang() -> TestCluster {
    let mut settings = queues(&["a: weight 1", "b: weight 1"]);
    (settings.reservations.enabled, settings.forecast_interval) = (false, Some(Duration::from_mins(1)));
    let mut cluster = TestCluster::new(settings).with_nodes(MEMBERS, "cpu=3");
    cluster.create_many(MEMBERS / 2, "old", "cpu=2; queue a; declares 9000; on n#").run(0);
    cluster.create_many(MEMBERS, "g", &format!("cpu=2; queue a; declares 500; gang g {MEMBERS}")).run(0);
    cluster
}

/// Deletes pods, and has unlike ones take their places in the loop's tables.
fn replace(cluster: &mut TestCluster, name: &str, count: usize) {
    cluster.delete(&(0..count).map(|number| format!("{name}{number}")).collect::<Vec<_>>().join(" "));
    cluster.create_many(count / 2, &format!("not-{name}"), "cpu=9; queue nowhere");
}

/// The explanation, the turn in which it came, and the loop's actions.
fn ask(cluster: &mut TestCluster, when: usize) -> (Explanation, usize, Vec<(usize, Action)>) {
    let (desk, (reply, replies)) = (cluster.scheduler.open_desk(Duration::from_hours(1)), mpsc::channel());
    desk.explain(Subject::new("default", "g"), move |answer| reply.send(answer.unwrap()).unwrap()).unwrap();
    let mut answer = None;
    let actions = run(cluster, when, &mut |turn| {
        answer = replies.try_recv().ok().map(|new| (new, turn)).or(answer.take());
    });
    let (explanation, turn) = answer.unwrap();
    (explanation, turn, actions)
}

#[test]
fn a_pod_that_arrives_during_an_explanation_does_not_wait_for_it() {
    let mut cluster = with_waiting_gang();
    let at_once = cluster.scheduler.explain(&Subject::new("default", "g")).unwrap();
    let (explanation, answered, actions) = ask(cluster.create("small", "cpu=1; queue b; only n0"), 1);
    let bound = actions.iter().find(|(_, action)| matches!(action, Action::Bind(_))).unwrap().0;
    assert!(bound == 2 && answered > 5, "bound in turn {bound}, and answered in {answered}");
    // With other work about, a remedy may be contested.
    let kinds = |explanation: &Explanation| {
        let changes = explanation.remedies.iter().flat_map(|remedy| &remedy.changes);
        changes.map(std::mem::discriminant).collect::<std::collections::HashSet<_>>()
    };
    assert!(at_once.remedies.len() > 1);
    assert_eq!((&explanation.message, kinds(&explanation)), (&at_once.message, kinds(&at_once)));
}

#[test]
fn an_explanation_is_given_though_its_pods_and_queues_go_meanwhile() {
    for when in [0, 1, 4] {
        let mut cluster = with_waiting_gang();
        replace(&mut cluster, "g", MEMBERS);
        cluster.reload(queues(&["c"]));
        assert!(ask(&mut cluster, when).0.is_partial, "{when}");
    }
}

/// Its forecast is due, and has several slices.
fn with_backlog() -> TestCluster {
    let mut cluster = with_waiting_gang();
    cluster.create_many(MEMBERS / 2, "more", "cpu=3; queue b; declares 9000").run(0);
    cluster.create_many(MEMBERS, "w", "cpu=2; queue b; declares 1#; never-preempts").step();
    cluster.now += Duration::from_mins(2);
    cluster
}

fn estimates<'a>(actions: impl Iterator<Item = &'a Action>) -> Vec<(String, SystemTime)> {
    let reports =
        actions.filter_map(|action| if let Action::Report(report) = action { Some(report) } else { None });
    reports.filter_map(|report| Some((report.pod.name.to_string(), report.estimated_start?))).collect()
}

#[test]
fn a_forecast_in_slices_is_the_one_that_is_made_at_once() {
    let (mut at_once, mut cluster) = (Vec::new(), with_backlog());
    cluster.scheduler.step(cluster.now, [], &mut at_once);
    let actions = run(&mut with_backlog(), 0, &mut |_| {});
    let in_slices = estimates(actions.iter().filter(|(turn, _)| *turn > 3).map(|(_, action)| action));
    assert!(in_slices.len() > 100, "{in_slices:?}");
    assert_eq!(in_slices, estimates(at_once.iter()));
}

#[test]
fn a_forecast_outlasts_the_pods_and_queues_that_it_began_with() {
    for when in 0..5 {
        let mut cluster = with_backlog();
        replace(&mut cluster, "w", MEMBERS);
        cluster.reload(queues(&["a: weight 1"]));
        let actions = run(&mut cluster, when, &mut |_| {});
        let told = estimates(actions.iter().filter(|(turn, _)| *turn > when).map(|(_, action)| action));
        assert!(told.iter().all(|(name, _)| name.starts_with('g')), "{when}: {told:?}");
    }
}
