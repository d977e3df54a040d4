//! An outside plugin, in a program that embeds the loop and the shim.

use std::thread;
use std::time::{Duration, SystemTime};

use bayplan::framework::model::{Object, ObjectKey, Watch};
use bayplan::framework::plugin::{Assignment, Context, Extensions, Filter, Plugin, PreBind, Status, Verdict};
use bayplan::framework::profile::ProfileSpec;
use bayplan::framework::snapshot::NodeView;
use bayplan_scheduler::{Action, Attempt, Host, Inbox, Scheduler, Settings, Stats};
use bayplan_shim::{Mode, Outlet, Shim};
use serde_json::json;

use super::stage::{Stage, eventually};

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

async fn schedule(stage: &Stage, stop: impl Future<Output = ()>) {
    let (shim, outlet) = Shim::new(Some(&stage.kubeconfig), Mode::Sole).await.unwrap();
    let mut registry = bayplan::registry();
    bayplan_kubernetes::register(registry.register::<Usher>(), shim.api());
    let mut settings = Settings::default();
    settings.profiles = vec![ProfileSpec::new(stage.name).enable(Usher::NAME, 0)];
    settings.node_selector = vec![format!("kubernetes.io/hostname:{}", stage.name).parse().unwrap()];
    let mut scheduler = Scheduler::new(&registry, settings).unwrap();
    let needs = scheduler.needs().clone();
    // Channels this short are full all the time.
    let (inbox, feed) = Inbox::bounded(1);
    thread::spawn(move || scheduler.run(&feed, &mut Embedder(outlet)));
    shim.run(&needs, inbox, || (), stop).await.unwrap();
}

pub(super) fn get_a_resource_that_appears_later_and_may_be_slow(stage: &Stage) {
    thread::scope(|scope| {
        let (_stop_on_drop, stopped) = tokio::sync::oneshot::channel::<()>();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        scope.spawn(move || runtime.block_on(schedule(stage, async { _ = stopped.await })));

        for pod in ["slow", "swift"] {
            stage.submit(pod, "1", json!({}));
            stage.waits(pod, "wanted a ticket");
        }
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "tickets.example.com"},
            "spec": {
                "group": "example.com", "scope": "Namespaced", "names": {"kind": "Ticket", "plural": "tickets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        stage.api.create(&definition).unwrap();
        for (name, seats) in [("undecodable", -1), ("valid", 1)] {
            let metadata = json!({"name": name, "namespace": stage.name});
            let ticket = json!({"apiVersion": "example.com/v1", "kind": "Ticket", "metadata": metadata, "seats": seats});
            eventually("tickets to be served", || stage.api.create(&ticket).ok());
        }
        stage.event("swift", "Scheduled");
        assert!(stage.pod("slow")["spec"]["nodeName"].is_null());
    });
}
