//! Which nodes a plugin is asked about again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bayplan_framework::engine::Failure;
use bayplan_framework::internal::EngineExt;
use bayplan_framework::internal::RejectionExt;
use bayplan_framework::model::{Extractor, Namespace, ObjectKey, ObjectUpdate};
use bayplan_framework::plugin::{
    Code, Context, Dependency, Extensions, Filter, Plugin, Score, Sieve, Status, Verdict,
};
use bayplan_framework::profile::{NoArguments, ProfileSpec};
use bayplan_framework::snapshot::{Mask, NodeId, NodeView};
use bayplan_framework::testing::{Bench, pod};
use serde_json::Value;

use crate::rig::{Probe, Rig, ZONES, any_pod, numbered, registry};

const NODES: usize = 200;
const NONE: [usize; 0] = [];

fn all() -> Vec<usize> {
    (0..NODES).collect()
}

/// A rig that has answered for [`any_pod`] already.
fn warm(dependency: fn(&Context<'_>) -> Dependency) -> Rig {
    let mut rig = Rig::new(Probe::new().depending(dependency), NODES);
    assert_eq!(rig.asked_for(any_pod()), all());
    assert_eq!(rig.asked_for(any_pod()), NONE);
    rig
}

#[test]
fn node_facts_are_asked_again_only_where_the_node_itself_changed() {
    let mut rig = warm(|_| Dependency::node_facts());
    rig.place("other", 5);
    rig.snapshot.set_node(numbered(6).build());
    assert_eq!(rig.asked_for(any_pod()), NONE);

    rig.snapshot.set_node(numbered(130).label("disk", "ssd").build());
    rig.snapshot.set_node(numbered(NODES).build());
    rig.snapshot.remove_node("n7");
    assert_eq!(rig.asked_for(any_pod()), [130, NODES]);
}

#[test]
fn node_usage_is_asked_again_where_a_pod_came_or_went_too() {
    let mut rig = warm(|_| Dependency::node_usage());
    let placed = rig.place("other", 5);
    rig.snapshot.set_node(numbered(130).label("disk", "ssd").build());
    assert_eq!(rig.asked_for(any_pod()), [5, 130]);

    rig.snapshot.unplace(placed);
    assert_eq!(rig.asked_for(any_pod()), [5]);
}

#[test]
fn a_pod_has_its_domain_asked_again_and_a_changed_node_the_cluster() {
    let mut rig = warm(|_| Dependency::domains(["zone".into()]));
    rig.place("other", 5);
    assert_eq!(rig.asked_for(any_pod()), (5 % ZONES..NODES).step_by(ZONES).collect::<Vec<_>>());

    rig.snapshot.set_node(numbered(130).label("zone", "new").build());
    assert_eq!(rig.asked_for(any_pod()), all());
}

#[test]
fn a_new_given_value_has_every_node_asked_again() {
    let mut rig =
        warm(|cx| Dependency::node_facts().given([cx.snapshot.objects::<Namespace>().count() as u64]));
    rig.snapshot.update_object(ObjectUpdate::set(ObjectKey::global("blue"), Namespace::default()));
    assert_eq!(rig.asked_for(any_pod()), all());
    assert_eq!(rig.asked_for(any_pod()), NONE);
}

#[test]
fn pods_of_one_shape_share_a_ranking_and_another_shape_does_not() {
    let mut rig = warm(|_| Dependency::node_usage());
    assert_eq!(rig.asked_for(pod("replica", "cpu=1").label("index", "1").created(9)), NONE);
    assert_eq!(rig.asked_for(pod("larger", "cpu=2")), all());
    assert_eq!(rig.asked_for(any_pod()), NONE);
}

#[test]
fn an_extracted_value_splits_a_shape() {
    fn favourite() -> Extractor<usize> {
        Extractor::annotation("example.com/favourite")
    }
    let probe = Probe::new()
        .needing(|extensions| _ = extensions.reads_pod(&favourite()))
        .scoring(|cx, node| Ok((favourite().get(&cx.pod.shape.extracted) == Some(&node.id().index())).into()))
        .depending(|_| Dependency::node_facts());
    let mut rig = Rig::new(probe, NODES);
    for (node, calls) in [(7, NODES), (7, 0), (150, NODES), (7, 0), (150, 0)] {
        let best = rig.rank(any_pod().extracted(&favourite(), node)).unwrap()[0].node;
        assert_eq!((best.index(), rig.calls()[1].len()), (node, calls));
    }
}

#[test]
fn a_rejection_holds_for_equivalent_pods_unless_its_dependency_is_personal() {
    let applies_to_equivalent_pods = |dependency: fn(&Context<'_>) -> Dependency| {
        let probe = Probe::new().filtering(|_, _| Err(Status::unschedulable("no"))).depending(dependency);
        let mut rig = Rig::new(probe, 3);
        match rig.engine.choose(&mut rig.cycle(any_pod()), &mut rig.snapshot) {
            Err(Failure::Rejected(rejection)) => rejection.applies_to_equivalent_pods(),
            other => panic!("{other:?}"),
        }
    };
    assert!(applies_to_equivalent_pods(|_| Dependency::node_usage()));
    assert!(!applies_to_equivalent_pods(|_| Dependency::node_usage().personal()));
    assert!(!applies_to_equivalent_pods(|_| Dependency::anything()));
}

/// Has the per-node methods and nothing else.
struct Undeclared(Arc<AtomicUsize>);

impl Plugin for Undeclared {
    const NAME: &'static str = "Undeclared";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().score();
    }
}

impl Filter for Undeclared {
    fn filter(&self, _: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        self.0.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl Score for Undeclared {
    fn score(&self, _: &Context<'_>, (): &(), _: NodeView<'_>) -> Result<i32, Status> {
        self.0.fetch_add(1, Relaxed);
        Ok(0)
    }
}

#[test]
fn a_plugin_that_declares_nothing_is_always_asked() {
    let calls = Arc::new(AtomicUsize::new(0));
    let (mut registry, counter) = (registry(), Arc::clone(&calls));
    registry.register_with(move |_: NoArguments, _| Ok(Undeclared(Arc::clone(&counter))));
    let mut bench = Bench::for_plugin(&registry, Undeclared::NAME, Value::Null);
    (0..NODES).for_each(|number| _ = bench.node(numbered(number)));
    for _ in 0..3 {
        bench.choose(&any_pod().build()).unwrap();
        assert_eq!(calls.swap(0, Relaxed), 4 * NODES, "a filter and a score, on each of two paths");
    }
}

fn outcome_after_a_placement(dependency: fn(&Context<'_>) -> Dependency) -> String {
    let probe = Probe::new().scoring(|_, node| Ok(node.pods().len().try_into()?)).depending(dependency);
    let mut bench = Bench::for_profile(&probe.registry(), &ProfileSpec::new("bench"));
    assert_eq!(bench.node(numbered(0)).node(numbered(1)).outcome(any_pod()), "n0=0 n1=0");
    bench.place(pod("other", "cpu=1"), "n1").outcome(any_pod())
}

#[test]
fn the_bench_accepts_a_true_dependency() {
    assert_eq!(outcome_after_a_placement(|_| Dependency::node_usage()), "n0=0 n1=1");
}

#[test]
#[should_panic(expected = "the fast path (left) and the plain path (right) disagree")]
fn the_bench_catches_a_wrong_dependency() {
    outcome_after_a_placement(|_| Dependency::node_facts());
}

#[derive(Default)]
struct Inconsistent;

impl Plugin for Inconsistent {
    const NAME: &'static str = "Inconsistent";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter();
    }
}

impl Filter for Inconsistent {
    fn filter(&self, _: &Context<'_>, (): &(), _: NodeView<'_>) -> Verdict {
        Ok(())
    }

    fn filter_column(&self, _: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        sieve.reject(Code::Unschedulable, "no", |_, _| Mask::lane(1));
        Ok(())
    }
}

#[test]
#[should_panic(expected = "the fast path (left) and the plain path (right) disagree")]
fn the_bench_catches_a_column_method_that_differs_from_the_per_node_one() {
    let mut bench = Bench::for_plugin(registry().register::<Inconsistent>(), Inconsistent::NAME, Value::Null);
    bench.node(numbered(0)).node(numbered(1)).outcome(any_pod());
}

#[test]
fn what_is_given_of_the_pod_keeps_answers_apart() {
    let probe = Probe::new()
        .filtering(|cx, _| if cx.pod.namespace == "blue" { Ok(()) } else { Err(Status::unschedulable("no")) })
        .depending(|cx| Dependency::node_facts().given_hash(&cx.pod.namespace));
    let mut rig = Rig::new(probe, 2);
    assert!(rig.rank(any_pod().namespace("blue")).is_ok());
    assert!(rig.rank(any_pod().namespace("green")).is_err());
}

#[test]
fn a_rejection_is_explained_again_only_where_nodes_have_changed() {
    let why = |node: NodeView<'_>| {
        if node.pods().len() == 0 { Status::unresolvable("idle") } else { Status::unschedulable("busy") }
    };
    let probe = Probe::new().filtering(move |_, node| Err(why(node))).depending(|_| Dependency::node_usage());
    let mut rig = Rig::new(probe, NODES);
    let reject = |rig: &mut Rig| match rig.engine.choose(&mut rig.cycle(any_pod()), &mut rig.snapshot) {
        Err(Failure::Rejected(rejection)) => {
            let mut asked = rig.calls()[0].clone();
            asked.dedup();
            let resolvable: Vec<_> = rejection.resolvable().iter().map(NodeId::index).collect();
            (rejection.message().to_owned(), resolvable, asked)
        }
        other => panic!("{other:?}"),
    };
    (0..2).for_each(|_| assert_eq!(reject(&mut rig).2, all()));

    let (placed, block) = (rig.place("other", 70), (64..128).collect::<Vec<_>>());
    assert_eq!(
        reject(&mut rig),
        ("0/200 nodes are available: 1 busy, 199 idle.".to_owned(), vec![70], block.clone())
    );
    rig.snapshot.unplace(placed);
    rig.snapshot.remove_node("n71");
    let (message, resolvable, asked) = reject(&mut rig);
    assert_eq!((&*message, resolvable.len(), asked.len()), ("0/199 nodes are available: 199 idle.", 0, 63));
    assert_eq!(reject(&mut rig).2, NONE);

    rig.engine.forget_findings();
    assert_eq!(reject(&mut rig).2.len(), 199);
}
