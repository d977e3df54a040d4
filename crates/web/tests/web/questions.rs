//! The routes that ask a loop, while it runs on a thread of its own.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Action, Attempt, Channel, Event, Host, Inbox, Scheduler, Settings, Stats};
use bayplan_web::{Limits, Monitor, Role, Server};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::client::{Site, eventually, get, soon};
use crate::fixture::Fixture;
use crate::live::ours;

const ROUTES: [&str; 12] = [
    "/debug/fullstatedump",
    "/ws/v1/partition/default/nodes",
    "/ws/v1/partition/default/queues",
    "/ws/v1/partition/default/usage/users",
    "/ws/v1/events/batch",
    "/ws/v1/metrics",
    "/ws/v1/explain/team/giant",
    "/ws/v1/shares",
    "/ws/v1/waiting",
    "/ws/v1/node-map",
    "/ws/v1/decisions",
    "/ws/v1/trends",
];

struct Relay {
    monitor: Arc<Monitor>,
    outcomes: mpsc::UnboundedSender<Event>,
}

impl Host for Relay {
    fn now(&mut self) -> SystemTime {
        SystemTime::now()
    }

    fn act(&mut self, actions: Vec<Action>) {
        for action in actions {
            if let Action::Bind(binding) = action {
                _ = self.outcomes.send(binding.finish(Ok(())));
            }
        }
    }

    fn attempted(&mut self, attempt: &Attempt, elapsed: Duration) {
        self.monitor.attempted(attempt, elapsed);
    }

    fn turned(&mut self, stats: &Stats) {
        self.monitor.turned(stats);
    }
}

/// A loop with one node and a pod that does not fit. It ends with the test's runtime.
async fn start(edit: impl FnOnce(&mut Limits)) -> (Site, Inbox) {
    start_with(|monitor| monitor, edit).await
}

async fn start_with(
    prepare: impl FnOnce(Monitor) -> Monitor,
    edit: impl FnOnce(&mut Limits),
) -> (Site, Inbox) {
    let mut scheduler = Scheduler::new(&bayplan_plugins::registry(), Settings::default()).unwrap();
    let desk = scheduler.open_desk(Duration::from_hours(1));
    let monitor = Arc::new(prepare(Monitor::new(Arc::clone(scheduler.cluster()), []).with_desk(desk)));
    let ((inbox, feed), (outcomes, mut finished)) = (Inbox::bounded(4096), mpsc::unbounded_channel());
    let first = [node("a", "cpu=20").build().into(), Event::Pod(ours(pod("giant", "cpu=30")))];
    first.into_iter().chain(Channel::ALL.map(Event::Synced)).for_each(|event| inbox.send(event).unwrap());
    let (mut relay, answers) = (Relay { monitor: Arc::clone(&monitor), outcomes }, inbox.clone());
    thread::spawn(move || scheduler.run(&feed, &mut relay));
    tokio::spawn(async move {
        while let Some(event) = finished.recv().await {
            answers.send(event).unwrap();
        }
    });
    let site = Site::serve(Server::open(monitor), |limits| {
        limits.view_time = Duration::ZERO;
        edit(limits);
    });
    let site = site.await;
    eventually(async || site.get("/ws/v1/explain/team/giant").await.body.contains(r#""cause":"nodes""#))
        .await;
    (site, inbox)
}

#[tokio::test]
async fn every_route_answers_while_pods_come_and_go() {
    let (site, inbox) = start(|_| {}).await;
    let reader = async |first: usize| {
        for (round, route) in ROUTES.iter().cycle().skip(first).take(3 * ROUTES.len()).enumerate() {
            let name = |round: usize| format!("p{first}-{round}");
            inbox.send(Event::Pod(ours(pod(&name(round), "cpu=1")))).unwrap();
            inbox.send(Event::PodGone(name(round.wrapping_sub(2)).as_str().into())).unwrap();
            site.get(route).await.expect(200, "");
        }
    };
    futures::future::join_all([0, 3, 6, 9].map(reader)).await;
    eventually(async || site.get("/ws/v1/overview").await.body.contains(r#""running":8,"waiting":1"#)).await;
}

#[tokio::test]
async fn the_overview_says_whether_answers_are_current() {
    let link = Fixture::new().link;
    let prepare = |monitor: Monitor| {
        monitor.mark_ready();
        monitor.with_link(link.clone())
    };
    let (site, inbox) = start_with(prepare, |_| {}).await;
    let says =
        async |words: &str| eventually(async || site.get("/ws/v1/overview").await.body.contains(words)).await;
    says(r#"{"state":"current","leader":null,"lastHeard":null}"#).await;
    inbox.send(Event::Unsynced(Channel::Pods)).unwrap();
    says(r#"{"state":"reading","leader":null,"lastHeard":null}"#).await;
    link.set(Role::Leader, &["services"]);
    says(r#"{"state":"disconnected","leader":null,"lastHeard":"1970-01-01T00:00:00Z"}"#).await;
    link.set(Role::Standby, &["services"]);
    says(r#"{"state":"standby","leader":null,"lastHeard":null}"#).await;
}

#[tokio::test]
async fn the_stream_brings_events_as_they_happen_to_so_many_clients() {
    let (site, inbox) = start(|limits| limits.streams = 1).await;
    let mut stream = site.connect().await;
    stream.write_all(get("/ws/v1/events/stream", "").as_bytes()).await.unwrap();
    let mut lines = BufReader::new(stream).lines();
    let mut until =
        async |words: &str| while !soon(lines.next_line()).await.unwrap().unwrap().contains(words) {};
    until("InstanceUUID").await;
    site.get("/ws/v1/events/stream").await.expect(503, "Too many streaming connections");
    inbox.send(node("newcomer", "cpu=1").build().into()).unwrap();
    until(r#""objectID":"newcomer""#).await;
}

#[tokio::test]
async fn a_stuck_loop_holds_up_only_the_routes_that_ask_it() {
    let mut stuck = Scheduler::new(&bayplan_plugins::registry(), Settings::default()).unwrap();
    let monitor = Monitor::new(Arc::clone(stuck.cluster()), []).with_desk(stuck.open_desk(Duration::MAX));
    let site = Site::serve(Server::open(Arc::new(monitor)), |_| {}).await;
    let mut waiting = site.connect().await;
    waiting.write_all(get("/ws/v1/shares", "").as_bytes()).await.unwrap();
    for route in ["clusters", "decisions", "events/batch"] {
        site.get(&format!("/ws/v1/{route}")).await.expect(200, "");
    }
}

#[tokio::test]
async fn an_unhealthy_check_answers_503() {
    let (site, _inbox) = start(|limits| limits.turn_time = Duration::ZERO).await;
    site.get("/ws/v1/scheduler/healthcheck").await.expect(503, r#""Healthy":false"#);
}

#[tokio::test]
async fn nothing_but_a_check_of_a_configuration_may_be_posted() {
    let (site, _inbox) = start(|limits| limits.body_bytes = 4).await;
    let post =
        |path: &str| format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\nhello");
    site.send(&post("/ws/v1/config")).await.expect(405, "");
    site.send(&post("/ws/v1/validate-conf")).await.expect(413, "");
}

#[tokio::test]
async fn a_list_takes_a_queue_with_or_without_root() {
    let (site, _inbox) = start(|_| {}).await;
    let all: serde_json::Value = serde_json::from_str(&site.get("/ws/v1/pods").await.body).unwrap();
    let path = all["items"][0]["queue"].as_str().unwrap();
    for queue in [path, path.strip_prefix("root.").unwrap()] {
        site.get(&format!("/ws/v1/pods?queue={queue}")).await.expect(200, path);
    }
}
