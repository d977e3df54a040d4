//! The metrics that a running loop feeds.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::{
    Action, Attempt, Binding, Channel, Event, EvictionMode, GangKey, GangKind, GangSpec, Host, Inbox,
    Membership, Scheduler, Settings, Start, Stats, Submission,
};
use bayplan_web::{Role, Server};
use serde_json::{Value, json};

use crate::client::Site;
use crate::fixture::{Fixture, NOW};

/// A loop on a clock that the test moves. Its binds are answered at the next step.
pub(crate) struct Live {
    scheduler: Scheduler,
    host: ManualHost,
}

struct ManualHost {
    fixture: Fixture,
    now: SystemTime,
    bindings: Vec<Binding>,
    inbox: Option<Inbox>,
}

impl Host for ManualHost {
    fn now(&mut self) -> SystemTime {
        self.now
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.fixture.monitor.acted(&actions);
        let binding = |action| if let Action::Bind(binding) = action { Some(binding) } else { None };
        self.bindings.extend(actions.into_iter().filter_map(binding));
    }

    fn attempted(&mut self, attempt: &Attempt, elapsed: Duration) {
        self.fixture.monitor.attempted(attempt, elapsed);
    }

    fn started(&mut self, start: &Start) {
        self.fixture.monitor.started(start);
    }

    fn turned(&mut self, stats: &Stats) {
        self.fixture.monitor.turned(stats);
        self.inbox = None;
    }
}

impl Live {
    pub(crate) fn new(edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        settings.chargeback_label = Some("model".into());
        edit(&mut settings);
        let scheduler = Scheduler::new(&bayplan_plugins::registry(), settings).unwrap();
        let fixture = Fixture::around(Arc::clone(scheduler.cluster()));
        let mut live =
            Self { scheduler, host: ManualHost { fixture, now: NOW, bindings: Vec::new(), inbox: None } };
        let node = node("a", "cpu=2").label("model", "h100").build().into();
        live.step(0, Channel::ALL.map(Event::Synced).into_iter().chain([node]));
        live
    }

    /// Makes one turn, `seconds` after the last.
    pub(crate) fn step(&mut self, seconds: u64, events: impl IntoIterator<Item = Event>) -> &Fixture {
        let (inbox, feed) = Inbox::bounded(4096);
        let answers = self.host.bindings.drain(..).map(|binding| binding.finish(Ok(())));
        answers.chain(events).for_each(|event| inbox.send(event).unwrap());
        (self.host.now, self.host.inbox) = (self.host.now + Duration::from_secs(seconds), Some(inbox));
        self.scheduler.run(&feed, &mut self.host);
        &self.host.fixture
    }
}

pub(crate) fn ours(pod: PodBuilder) -> Submission {
    Submission::new(pod.namespace("team").spec(|spec| spec.scheduler_name = "bayplan".into()).build())
}

fn pods<const N: usize>(pods: [PodBuilder; N]) -> [Event; N] {
    pods.map(|pod| Event::Pod(ours(pod)))
}

#[test]
fn evictions_are_counted_by_cause_and_those_of_a_dry_run_apart() {
    for (mode, ordered, withheld) in [(EvictionMode::On, 1.0, 0.0), (EvictionMode::DryRun, 0.0, 1.0)] {
        let mut live = Live::new(|settings| settings.brakes.evictions = mode);
        let attempts = r#"scheduler_schedule_attempts_total{profile="bayplan",result="unschedulable"}"#;
        assert_eq!(live.step(0, []).value(attempts), None, "the monitor was not told of this profile");
        let fixture = live.step(0, pods([pod("low", "cpu=2").on("a"), pod("high", "cpu=2").priority(9)]));
        let series = [
            r#"bayplan_evictions_total{cause="priority"}"#,
            r#"bayplan_evictions_total{cause="reclaim"}"#,
            "scheduler_preemption_victims_sum",
            r#"bayplan_evictions_withheld_total{cause="priority"}"#,
            r#"bayplan_brake_engaged{brake="evictions_dry_run"}"#,
        ];
        assert_eq!(
            series.map(|name| fixture.value(name)),
            [ordered, 0.0, ordered, withheld, withheld].map(Some)
        );
        assert!(fixture.value(attempts) >= Some(1.0));
    }
}

#[test]
fn a_wait_runs_from_the_end_of_the_gate_to_the_answer_to_the_bind() {
    let mut live = Live::new(|_| {});
    let mut gated = ours(pod("p", "cpu=2"));
    gated.obstacle = Some("not yet".into());
    live.step(0, [Event::Pod(gated), Event::Pod(ours(pod("adopted", "cpu=2").on("a")))]);
    live.step(1000, pods([pod("p", "cpu=2")]));
    let fixture = live.step(40, [Event::PodGone("adopted".into())]);
    let wait = |fixture: &Fixture, part| {
        fixture.in_partition(&format!("queue_wait_seconds_{part}"), r#"queue="root.team""#)
    };
    assert_eq!(wait(fixture, "count"), Some(0.0));

    let fixture = live.step(2, []);
    assert_eq!([wait(fixture, "count"), wait(fixture, "sum")], [1.0, 42.0].map(Some));
    let series = [
        r#"scheduler_pod_scheduling_sli_duration_seconds_sum{attempts="2"}"#,
        r#"scheduler_scheduling_attempt_duration_seconds_sum{profile="bayplan",result="scheduled"}"#,
        "scheduler_pod_scheduling_attempts_sum",
    ];
    assert_eq!(series.map(|series| fixture.value(series)), [42.0, 2.0, 2.0].map(Some));
}

#[test]
fn each_member_of_a_gang_has_its_wait() {
    let (mut live, mut spec) = (Live::new(|_| {}), GangSpec::default());
    let mut membership = Membership::new(GangKey::new("team", GangKind::Labels, "gang"));
    spec.root.min_members = 2;
    membership.spec = Some(Arc::new(spec));
    for name in ["first", "second"] {
        let mut member = ours(pod(name, "cpu=1"));
        member.gang = Some(Arc::new(membership.clone()));
        live.step(30, [Event::Pod(member)]);
    }
    let fixture = live.step(0, []);
    let wait = |part| fixture.in_partition(&format!("queue_wait_seconds_{part}"), r#"queue="root.team""#);
    assert_eq!(["count", "sum"].map(wait), [2.0, 30.0].map(Some));
}

#[test]
fn only_a_leader_serves_the_bill() {
    let mut live = Live::new(|_| {});
    live.step(0, pods([pod("p", "cpu=1500m").on("a")]));
    let fixture = live.step(60, []);
    let labels = r#"queue="root.team",namespace="team",node_label="h100",resource="cpu""#;
    for (role, expected) in [(Role::Leader, Some(90.0)), (Role::Standby, None), (Role::Shadow, None)] {
        fixture.link.set(role, &[]);
        assert_eq!(fixture.in_partition("resource_seconds_total", labels), expected);
    }
}

#[tokio::test]
async fn a_shadow_serves_its_totals_and_the_latest_differences() {
    let mut live = Live::new(|settings| settings.is_shadow = true);
    let mut bind = |name: &str, size| {
        live.step(0, pods([pod(name, size)]));
        live.step(0, pods([pod(name, size).on("a")]));
        live.step(0, [Event::PodGone(name.into())]);
    };
    bind("agreed", "cpu=1");
    (0..510).for_each(|serial| bind(&format!("\"<{serial}>"), "cpu=3"));
    let fixture = live.step(0, []);
    let site = Site::serve(Server::open(Arc::clone(&fixture.monitor)), |_| {}).await;
    site.get("/ws/v1/shadow").await.expect(404, "--shadow");

    fixture.link.set(Role::Shadow, &[]);
    let answer = site.get("/ws/v1/shadow").await;
    answer.expect(200, "content-type: application/json");
    let report: Value = serde_json::from_str(&answer.body).unwrap();
    let totals =
        json!({"same_node": 1, "equal_node": 0, "other_node": 0, "would_wait": 510, "would_start": 0});
    assert_eq!((&report["totals"], report["differences"].as_array().unwrap().len()), (&totals, 500));
    assert_eq!(fixture.value(r#"bayplan_shadow_comparisons_total{outcome="would_wait"}"#), Some(510.0));
    let latest = &report["differences"][0];
    let fields = ["namespace", "name", "outcome", "actualNode", "preferredNode"].map(|field| &latest[field]);
    assert_eq!(json!(fields), json!(["team", "\"<509>", "would_wait", "a", null]));
    assert!(latest["message"].as_str().unwrap().contains("Insufficient cpu"), "{latest}");
    assert!(latest["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok(), "{latest}");
}

#[test]
fn a_standby_shows_no_backlog_or_capacity_that_the_leader_shows_too() {
    let mut live = Live::new(|_| {});
    let fixture = live.step(0, [Event::Pod(ours(pod("huge", "cpu=1000")))]);
    let series = [
        r#"scheduler_pending_pods{queue="unschedulable"}"#,
        r#"bayplan_queue_pending{partition="default",queue="root",resource="cpu"}"#,
    ];
    for (role, expected) in [(Role::Leader, [Some(1.0), Some(1000.0)]), (Role::Standby, [Some(0.0), None])] {
        fixture.link.set(role, &[]);
        assert_eq!(series.map(|series| fixture.value(series)), expected);
    }
}
