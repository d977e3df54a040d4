//! An outside plugin, in a program that embeds the loop and the shim.

use std::thread;
use std::time::{Duration, SystemTime};

use bayplan::framework::model::{Extractor, Object, ObjectKey, Watch};
use bayplan::framework::plugin::{Assignment, Context, Extensions, Filter, Plugin, PreBind, Status, Verdict};
use bayplan::framework::profile::ProfileSpec;
use bayplan::framework::snapshot::NodeView;
use bayplan_scheduler::{Action, Attempt, Host, Inbox, Scheduler, Settings, Stats};
use bayplan_shim::{Duties, Mode, Outlet, Shim};
use serde_json::json;

use super::fixture::{Fixture, eventually};

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Ticket {
    seats: u32,
}

impl Object for Ticket {}

/// Lets a pod through once the Ticket `valid` exists, and never finishes preparing the pod `slow`.
#[derive(Default)]
struct Usher;

impl Plugin for Usher {
    const NAME: &'static str = "Usher";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().pre_bind().watches(Watch::new::<Ticket>("example.com/v1", "Ticket"));
    }
}

impl Filter for Usher {
    fn filter(&self, cx: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        let ticket = cx.snapshot.object::<Ticket>(&ObjectKey::new(cx.pod.namespace.clone(), "valid"));
        ticket.map(drop).ok_or_else(|| Status::unresolvable("node(s) wanted a ticket"))
    }
}

impl PreBind for Usher {
    async fn pre_bind(&self, assignment: &Assignment, (): &()) -> Verdict {
        if assignment.pod.name == "slow" { std::future::pending().await } else { Ok(()) }
    }
}

/// Turns away the pods whose annotation `age` is below 18.
struct Doorman(Extractor<u8>);

impl Default for Doorman {
    fn default() -> Self {
        Self(Extractor::annotation("age"))
    }
}

impl Plugin for Doorman {
    const NAME: &'static str = "Doorman";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().reads_pod(&self.0);
    }
}

impl Filter for Doorman {
    fn filter(&self, cx: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        match self.0.get(&cx.pod.shape.extracted) {
            Some(..18) => Err(Status::unresolvable("node(s) were for adults")),
            _ => Ok(()),
        }
    }
}

/// Turns away every pod that has a `hostname`, which no built-in plugin reads.
struct Incognito(Extractor<String>);

impl Default for Incognito {
    fn default() -> Self {
        Self(Extractor::field("/spec/hostname"))
    }
}

impl Plugin for Incognito {
    const NAME: &'static str = "Incognito";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().reads_pod(&self.0);
    }
}

impl Filter for Incognito {
    fn filter(&self, cx: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        self.0
            .get(&cx.pod.shape.extracted)
            .map_or(Ok(()), |_| Err(Status::unresolvable("node(s) wanted no names")))
    }
}

struct Embedder(Outlet);

impl Host for Embedder {
    fn now(&mut self) -> SystemTime {
        SystemTime::now()
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.0.send(actions);
    }

    fn attempted(&mut self, _: &Attempt, _: Duration) {}

    fn turned(&mut self, _: &Stats) {}
}

fn settings(fixture: &Fixture, plugins: &[&'static str]) -> Settings {
    let mut settings = Settings::default();
    settings.profiles =
        vec![plugins.iter().fold(ProfileSpec::new(fixture.name), |profile, name| profile.enable(*name, 0))];
    settings.node_selector = vec![format!("kubernetes.io/hostname:{}", fixture.name).parse().unwrap()];
    settings
}

/// Schedules with `plugins` while `case` runs. It is given the means to enable others instead.
fn embed(fixture: &Fixture, plugins: &[&'static str], case: impl FnOnce(&dyn Fn(&[&'static str]))) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (shim, outlet) = runtime.block_on(Shim::new(Some(&fixture.kubeconfig), Mode::Sole)).unwrap();
    let mut registry = bayplan::registry();
    bayplan_kubernetes::register(
        registry.register::<Usher>().register::<Doorman>().register::<Incognito>(),
        shim.api(),
    );
    let mut scheduler = Scheduler::new(&registry, settings(fixture, plugins)).unwrap();
    let (duties, reloader) = (Duties::new(&settings(fixture, plugins), scheduler.needs()), shim.reloader());
    // Channels this short are full all the time.
    let (inbox, feed) = Inbox::bounded(1);
    thread::spawn(move || scheduler.run(&feed, &mut Embedder(outlet)));
    thread::scope(|scope| {
        let (_stop_on_drop, stopped) = tokio::sync::oneshot::channel::<()>();
        scope.spawn(move || {
            runtime.block_on(shim.run(duties, inbox, || (), async { _ = stopped.await })).unwrap();
        });
        case(&|plugins| reloader.reload(&registry, settings(fixture, plugins)).unwrap());
    });
}

fn issue_ticket(fixture: &Fixture, name: &str, seats: i32) {
    let metadata = json!({"name": name, "namespace": fixture.name});
    let ticket =
        json!({"apiVersion": "example.com/v1", "kind": "Ticket", "metadata": metadata, "seats": seats});
    eventually("tickets to be served", || fixture.api.create(&ticket).ok());
}

pub(super) fn get_a_resource_that_appears_later_and_may_be_slow(fixture: &Fixture) {
    embed(fixture, &[Usher::NAME], |_| {
        for pod in ["slow", "swift"] {
            fixture.submit(pod, "1", json!({}));
            fixture.waits(pod, "wanted a ticket");
        }
        fixture.define("example.com/v1", "Ticket", "Namespaced");
        issue_ticket(fixture, "undecodable", -1);
        issue_ticket(fixture, "valid", 1);
        fixture.event("swift", "Scheduled");
        assert!(fixture.pod("slow")["spec"]["nodeName"].is_null());
    });
}

/// Tickets are served by now.
pub(super) fn get_what_they_need_after_a_reload(fixture: &Fixture) {
    embed(fixture, &[Usher::NAME], |enable| {
        fixture.submit_with("minor", "1", json!({"annotations": {"age": "12"}}), json!({"hostname": "kim"}));
        fixture.waits("minor", "wanted a ticket");

        // A decision on the pod as it was first read, with no age, would bind it.
        enable(&[Doorman::NAME]);
        fixture.waits("minor", "were for adults");

        // Only the pod's JSON has this field, and it has come as protobuf so far.
        enable(&[Incognito::NAME]);
        fixture.waits("minor", "wanted no names");

        issue_ticket(fixture, "valid", 1);
        enable(&[Usher::NAME]);
        fixture.binds("minor");
    });
}
