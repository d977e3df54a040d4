//! A change is put only to the hints of the parked pods that have one of its topics.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bayplan_framework::model::{ObjectKey, ObjectUpdate, Service};
use bayplan_framework::plugin::{
    Change, Context, Events, Extensions, Filter, Plugin, Status, Topics, Verdict,
};
use bayplan_framework::profile::NoArguments;
use bayplan_framework::snapshot::{NodeView, Snapshot};
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::Event;

use crate::harness::{TestCluster, profile, settings};

const PODS: usize = 50;

/// Keeps a pod waiting for the Service of its own name, and counts how often its hint is asked.
struct AwaitsService(Arc<AtomicUsize>);

impl Plugin for AwaitsService {
    const NAME: &'static str = "AwaitsService";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter();
    }

    fn wakes_on(&self) -> Events {
        Events::OBJECT | Events::NODE_ADDED
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        self.0.fetch_add(1, Relaxed);
        matches!(change, Change::Object(object) if object.key().name == cx.pod.name)
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        assert!(cx.pod.name != "unlisted", "out of cheese");
        topics.add(&cx.pod.name);
        Events::OBJECT
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        if let Change::Object(object) = change {
            assert!(object.key().name != "p0", "out of cheese");
            topics.add(&object.key().name);
        }
    }
}

impl Filter for AwaitsService {
    fn filter(&self, cx: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        let service = cx.snapshot.object::<Service>(&ObjectKey::new("default", cx.pod.name.clone()));
        service.map(drop).ok_or_else(|| Status::unresolvable("no Service yet"))
    }
}

/// A cluster in which the pods `p0` and up wait, and the count of hints.
fn waiting() -> (TestCluster, Arc<AtomicUsize>) {
    let (mut registry, hints) = (bayplan_plugins::registry(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&hints);
    registry.register_with(move |_: NoArguments, _| Ok(AwaitsService(Arc::clone(&counter))));
    let mut cluster =
        TestCluster::with_registry(registry, settings(profile().enable(AwaitsService::NAME, 1)));
    cluster.node(node("n", "cpu=100"));
    (0..PODS).for_each(|number| _ = cluster.pod(pod(&format!("p{number}"), "cpu=1")));
    assert_eq!(cluster.settle().actions(), "");
    hints.store(0, Relaxed);
    (cluster, hints)
}

fn add_service(cluster: &mut TestCluster, name: &str) -> String {
    cluster
        .send(Event::Object(ObjectUpdate::set(ObjectKey::new("default", name), Service::default())))
        .settle()
        .actions()
}

#[test]
fn a_change_is_put_to_its_subscribers_and_one_of_another_kind_to_all() {
    let (mut cluster, hints) = waiting();
    assert_eq!((&*add_service(&mut cluster, "other"), hints.swap(0, Relaxed)), ("", 0));
    assert_eq!((&*add_service(&mut cluster, "p7"), hints.swap(0, Relaxed)), ("p7 -> n", 1));
    cluster.delete("p8").settle();
    assert_eq!((&*add_service(&mut cluster, "p8"), hints.swap(0, Relaxed)), ("", 0));
    cluster.node(node("second", "cpu=1")).settle();
    assert_eq!(hints.load(Relaxed), PODS - 2);
}

#[test]
fn a_panic_over_topics_strands_no_pod() {
    let (mut cluster, _) = waiting();
    assert_eq!(cluster.pod(pod("unlisted", "cpu=1")).settle().actions(), "");
    assert_eq!(add_service(&mut cluster, "unlisted"), "unlisted -> n");
    assert_eq!(add_service(&mut cluster, "p0"), "p0 -> n");
}
