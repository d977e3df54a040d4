use std::sync::Arc;

use bayplan_kubernetes::writes::Serving;
use bayplan_scheduler::{
    Action, Channel, DeclaredGang, Event, GangKind, GangPhase, GangSpec, Scheduler, Settings,
};
use serde_json::{Value, json};

use super::*;

/// One group, on a clock that moves only when it is told to.
struct Fixture {
    groups: Groups,
    now: Instant,
    status: GangStatus,
    read: fn(Value) -> Group,
}

fn volcano(group: Value) -> Group {
    Group::volcano(&serde_json::from_value(group).unwrap(), Serving { version: "v1beta1", has_status: false })
}

fn native(group: Value) -> Group {
    Group::native(&serde_json::from_value(group).unwrap(), Serving { version: "v1beta1", has_status: true })
}

/// What a loop says of a group that has just been declared.
fn first_status() -> GangStatus {
    let mut gang = DeclaredGang::new(GangSpec::default());
    gang.scheduler_name = Some(Settings::DEFAULT_NAME.into());
    let declared = Event::Gang(GangKey::new("n", GangKind::Volcano, "g"), Some(Arc::new(gang)));
    let mut scheduler = Scheduler::new(&bayplan_plugins::registry(), Settings::default()).unwrap();
    let mut actions = Vec::new();
    scheduler.step(
        SystemTime::UNIX_EPOCH,
        Channel::ALL.map(Event::Synced).into_iter().chain([declared]),
        &mut actions,
    );
    let status = |action| if let Action::GangStatus(status) = action { Some(status) } else { None };
    actions.into_iter().find_map(status).unwrap()
}

impl Fixture {
    fn new(read: fn(Value) -> Group, status: &Value) -> Self {
        let mut fixture =
            Self { groups: Groups::default(), now: Instant::now(), status: first_status(), read };
        fixture.see("1", status);
        fixture
    }

    fn see(&mut self, version: &str, status: &Value) {
        let metadata = json!({"namespace": "n", "name": "g", "uid": "u", "resourceVersion": version});
        let group = (self.read)(json!({"metadata": metadata, "status": status}));
        self.groups.saw(self.now, self.status.gang.clone(), group);
    }

    fn tell(&mut self, phase: GangPhase, message: Option<&str>) {
        (self.status.phase, self.status.message) = (phase, message.map(Into::into));
        self.groups.tell(self.now, self.status.clone());
    }

    /// Ends the next write with `outcome`, and returns how long it waited and its body.
    fn answer(&mut self, outcome: &Result<(), ApiError>) -> Option<(Duration, Value)> {
        let before = self.now;
        self.now = self.groups.due()?.max(before);
        let update = self.groups.poll(Now { instant: self.now, ..Now::read() })?;
        let body = serde_json::from_str(&update.request.body).unwrap();
        self.groups.finish(self.now, update, outcome);
        Some((self.now - before, body))
    }

    fn written(&mut self) -> Option<Value> {
        self.answer(&Ok(())).map(|(_, mut body)| body["status"].take())
    }
}

#[test]
fn only_the_last_status_is_written_at_once_and_only_if_it_is_news() {
    let mut fixture = Fixture::new(volcano, &json!({"phase": "Pending"}));
    fixture.tell(GangPhase::Pending, None);
    assert_eq!(fixture.written(), None);
    fixture.tell(GangPhase::Pending, Some("over quota"));
    fixture.tell(GangPhase::Admitted, Some("no room"));
    let (wait, body) = fixture.answer(&Ok(())).unwrap();
    assert_eq!((wait, &body["status"]["phase"]), (Duration::ZERO, &"Inqueue".into()));
    assert_eq!(body["status"]["conditions"][0]["message"], "no room");
    fixture.see("2", &body["status"]);
    assert_eq!(fixture.written(), None);
}

#[test]
fn a_condition_replaces_the_last_and_leaves_other_writers_conditions() {
    let foreign =
        json!({"type": "Other", "status": "True", "reason": "r", "message": "m", "transitionID": "7"});
    let mut fixture =
        Fixture::new(volcano, &json!({"conditions": [{"type": "Unschedulable", "status": "True"}, foreign]}));
    fixture.tell(GangPhase::Running, None);
    let status = fixture.written().unwrap();
    let [kept, scheduled] = &status["conditions"].as_array().unwrap()[..] else { panic!("{status}") };
    assert_eq!((kept, &scheduled["type"]), (&foreign, &"Scheduled".into()));
}

#[test]
fn a_write_is_retried_at_the_version_that_the_watch_brings_until_the_group_is_gone() {
    let mut fixture = Fixture::new(volcano, &json!({}));
    fixture.tell(GangPhase::Admitted, None);
    for (code, version) in [(409, "2"), (403, "3"), (503, "4")] {
        fixture.see(version, &json!({}));
        let (_, body) = fixture.answer(&Err(ApiError::Status { code, message: String::new() })).unwrap();
        assert_eq!(body["metadata"], json!({"uid": "u", "resourceVersion": version}));
        assert_eq!(fixture.groups.len(), 1);
    }
    fixture.groups.gone(&fixture.status.gang);
    fixture.tell(GangPhase::Running, None);
    assert_eq!(fixture.groups.len(), 0);
}

#[test]
fn a_rival_is_corrected_ever_later_but_news_does_not_wait() {
    let mut fixture = Fixture::new(volcano, &json!({}));
    fixture.tell(GangPhase::Admitted, None);
    let waits = ["2", "3", "4", "5"].map(|version| {
        let (wait, _) = fixture.answer(&Ok(())).unwrap();
        fixture.see(version, &json!({"phase": "Pending"}));
        wait.as_secs()
    });
    assert_eq!(waits, [0, 1, 2, 4]);
    fixture.tell(GangPhase::Running, None);
    assert_eq!(fixture.answer(&Ok(())).unwrap().0, Duration::ZERO);
}

#[test]
fn a_native_group_that_has_started_says_so_for_good() {
    let mut fixture = Fixture::new(native, &json!({}));
    fixture.tell(GangPhase::Admitted, None);
    assert_eq!(fixture.written(), None);
    for (phase, expected) in [(GangPhase::Admitted, "False"), (GangPhase::Running, "True")] {
        fixture.tell(phase, Some("no room"));
        let status = fixture.written().unwrap();
        let condition = &status["conditions"][0];
        assert_eq!([&condition["type"], &condition["status"]], ["PodGroupInitiallyScheduled", expected]);
        fixture.see(expected, &status);
    }
    fixture.tell(GangPhase::Admitted, Some("no room"));
    assert_eq!(fixture.written(), None);
}
