//! The order of the extension points and their rules of failure, seen by plugins that do as they are told.

use std::time::Duration;

use bayplan_framework::model::{Name, ObjectKey, ObjectUpdate, Pod, PreemptionPolicy, Service};
use bayplan_framework::plugin::{
    Assignment, Bind, BindError, Bound, Candidates, Change, Code, Context, ContextMut, Events, Extensions,
    Filter, Handle, NormalizeScore, Permission, Permit, Plugin, PostBind, PostFilter, PreBind, PreEnqueue,
    PreFilter, PreScore, Reconsider, Reserve, Score, Scoring, Status, Verdict,
};
use bayplan_framework::preemption::{Impasse, Remedy};
use bayplan_framework::profile::NoArguments;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_framework::testing::{PodBuilder, node, pod};
use bayplan_scheduler::Event;
use crossbeam_channel::{Receiver, Sender, unbounded};
use futures::executor::block_on;

use crate::harness::{TestCluster, profile, settings};

/// Logs each call as `A.point`, and does there what the pod's label of that name says.
struct Scripted<const ID: char> {
    log: Sender<String>,
}

impl<const ID: char> Scripted<ID> {
    fn act<'a>(&self, pod: &'a Pod, point: &str) -> Result<&'a str, Status> {
        let call = format!("{ID}.{point}");
        let order = pod.labels.get(&call).map_or("", Name::as_str);
        _ = self.log.send(call);
        match order {
            "reject" => Err(Status::unschedulable(format!("{ID} says no"))),
            "never" => Err(Status::unresolvable(format!("{ID} says never"))),
            "error" => Err(Status::error("broken")),
            "panic" => panic!("out of cheese"),
            other => Ok(other),
        }
    }
}

impl<const ID: char> Plugin for Scripted<ID> {
    const NAME: &'static str = if ID == 'A' { "A" } else { "B" };
    /// Set by PreFilter, to show that it reaches the last point.
    type State = Option<char>;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_enqueue().pre_filter().filter().post_filter().pre_score().normalized_score();
        extensions.reserve().permit().pre_bind().bind().post_bind();
    }

    fn wakes_on(&self) -> Events {
        Events::OBJECT
    }
}

impl<const ID: char> PreEnqueue for Scripted<ID> {
    fn pre_enqueue(&self, cx: &Context<'_>) -> Verdict {
        let is_gated =
            cx.pod.labels.get("gate").is_some() && cx.snapshot.objects::<Service>().next().is_none();
        if is_gated { Err(Status::unresolvable("no Service yet")) } else { Ok(()) }
    }
}

impl<const ID: char> PreFilter for Scripted<ID> {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut Option<char>) -> Result<Candidates, Status> {
        *state = Some(ID);
        Ok(match self.act(cx.pod, "pre_filter")? {
            "" => Candidates::All,
            "skip" => Candidates::Skip,
            names => Candidates::Only(names.split('.').map(Into::into).collect()),
        })
    }
}

impl<const ID: char> Filter for Scripted<ID> {
    fn filter(&self, cx: &Context<'_>, _: &Option<char>, _: NodeView<'_>) -> Verdict {
        self.act(cx.pod, "filter").map(drop)
    }
}

impl<const ID: char> PostFilter for Scripted<ID> {
    fn post_filter(&self, impasse: &mut Impasse<'_>, _: &Option<char>) -> Result<Remedy, Status> {
        self.act(impasse.pod(), "post_filter").map(|_| Remedy::UnderWay)
    }
}

impl<const ID: char> PreScore for Scripted<ID> {
    fn pre_score(
        &self,
        cx: &mut ContextMut<'_>,
        _: &mut Option<char>,
        _: &NodeSet,
    ) -> Result<Scoring, Status> {
        Ok(if self.act(cx.pod, "pre_score")? == "skip" { Scoring::Skip } else { Scoring::PerNode })
    }
}

impl<const ID: char> Score for Scripted<ID> {
    fn score(&self, cx: &Context<'_>, _: &Option<char>, node: NodeView<'_>) -> Result<i32, Status> {
        Ok(if node.name == self.act(cx.pod, "score")? { 1000 } else { 0 })
    }
}

impl<const ID: char> NormalizeScore for Scripted<ID> {
    fn normalize_score(&self, cx: &Context<'_>, _: &Option<char>, scores: &mut [(NodeId, i32)]) -> Verdict {
        let divisor = if self.act(cx.pod, "normalize")? == "skip" { 1 } else { 10 };
        for (_, score) in scores {
            *score /= divisor;
        }
        Ok(())
    }
}

impl<const ID: char> Reserve for Scripted<ID> {
    fn reserve(&self, cx: &mut ContextMut<'_>, _: &mut Option<char>, _: &Name) -> Verdict {
        self.act(cx.pod, "reserve").map(drop)
    }

    fn unreserve(&self, cx: &mut ContextMut<'_>, _: &mut Option<char>, _: &Name) {
        _ = self.act(cx.pod, "unreserve");
    }
}

impl<const ID: char> Permit for Scripted<ID> {
    fn permit(&self, cx: &mut ContextMut<'_>, _: &mut Option<char>, _: &Name) -> Result<Permission, Status> {
        let seconds = self.act(cx.pod, "permit")?.parse().map(Duration::from_secs);
        Ok(seconds.map_or(Permission::Allow, Permission::Wait))
    }
}

impl<const ID: char> PreBind for Scripted<ID> {
    async fn pre_bind(&self, assignment: &Assignment, _: &Option<char>) -> Verdict {
        self.act(&assignment.pod, "pre_bind").map(drop)
    }
}

impl<const ID: char> Bind for Scripted<ID> {
    async fn bind(&self, assignment: &Assignment, _: &Option<char>) -> Result<Bound, BindError> {
        let order =
            self.act(&assignment.pod, "bind").map_err(|status| BindError::Refused(status.to_string()))?;
        Ok(if order == "skip" { Bound::Skipped } else { Bound::Yes })
    }
}

impl<const ID: char> PostBind for Scripted<ID> {
    async fn post_bind(&self, assignment: &Assignment, state: &Option<char>) {
        if *state == Some(ID) {
            _ = self.act(&assignment.pod, "post_bind");
        }
    }
}

struct ScriptedCluster {
    cluster: TestCluster,
    log: Receiver<String>,
    /// The handles of the plugins A and B.
    handles: Vec<Handle>,
}

impl ScriptedCluster {
    fn new(nodes: &[&str]) -> Self {
        let ((log, calls), (send_handle, handles)) = (unbounded(), unbounded());
        let (log_b, send_handle_b) = (log.clone(), send_handle.clone());
        let mut registry = bayplan_plugins::registry();
        registry.register_with(move |_: NoArguments, handle| {
            Ok(send_handle.send(handle).map(|()| Scripted::<'A'> { log: log.clone() }).unwrap())
        });
        registry.register_with(move |_: NoArguments, handle| {
            Ok(send_handle_b.send(handle).map(|()| Scripted::<'B'> { log: log_b.clone() }).unwrap())
        });
        let mut cluster =
            TestCluster::with_registry(registry, settings(profile().enable("A", 1).enable("B", 2)))
                .holding_evictions();
        for name in nodes {
            cluster.node(node(name, "cpu=2"));
        }
        Self { cluster, log: calls, handles: handles.try_iter().collect() }
    }

    /// The calls since the last look, with repeats for further nodes left out.
    fn calls(&self) -> String {
        let mut calls: Vec<_> = self.log.try_iter().collect();
        calls.dedup();
        calls.join(" ")
    }
}

fn scripted_pod(orders: &[(&str, &str)]) -> PodBuilder {
    orders.iter().fold(pod("p", "cpu=2"), |pod, (call, order)| pod.label(call, order))
}

fn any_object() -> Event {
    Event::Object(ObjectUpdate::set(ObjectKey::new("default", "web"), Service::default()))
}

#[test]
fn every_point_runs_in_order_and_weights_decide() {
    let mut scripted = ScriptedCluster::new(&["n", "m", "k"]);
    assert_eq!(
        scripted
            .cluster
            .pod(scripted_pod(&[("A.score", "k"), ("B.score", "m"), ("A.bind", "skip")]))
            .settle()
            .actions(),
        "p -> m"
    );
    assert_eq!(
        scripted.calls(),
        "A.pre_filter B.pre_filter A.filter B.filter A.pre_score B.pre_score A.score B.score A.normalize B.normalize \
         A.reserve B.reserve A.permit B.permit A.pre_bind B.pre_bind A.bind B.bind A.post_bind B.post_bind"
    );
}

#[test]
fn skipping_turns_off_a_filter_or_a_score_and_one_node_is_not_scored() {
    let mut scripted = ScriptedCluster::new(&["n", "m"]);
    let orders =
        [("A.pre_filter", "skip"), ("A.filter", "reject"), ("B.pre_score", "skip"), ("B.score", "error")];
    assert_eq!(scripted.cluster.pod(scripted_pod(&orders)).settle().actions(), "p -> n");
    scripted.calls();
    assert_eq!(scripted.cluster.pod(pod("q", "cpu=1")).settle().actions(), "q -> m");
    assert!(!scripted.calls().contains("score"));
}

#[test]
fn rejections_give_kube_schedulers_messages() {
    let no_help = "preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling.";
    for (orders, expected) in [
        (
            &[("A.filter", "reject"), ("B.filter", "never")][..],
            "0/2 nodes are available: 2 A says no.".to_owned(),
        ),
        (
            &[("A.pre_filter", "reject"), ("B.pre_filter", "reject")],
            "0/2 nodes are available: B says no.".into(),
        ),
        (
            &[("A.pre_filter", "never"), ("B.pre_filter", "panic")],
            "0/2 nodes are available: A says never.".into(),
        ),
        (
            &[("A.pre_filter", "n"), ("B.pre_filter", "m")],
            "0/2 nodes are available: node(s) didn't satisfy plugin(s) [A B] simultaneously.".into(),
        ),
        (
            &[("A.pre_filter", "n.m"), ("B.pre_filter", "m"), ("B.filter", "never")],
            "0/2 nodes are available: 1 B says never, 1 node(s) didn't satisfy plugin(s) [A B].".into(),
        ),
        (
            &[("A.filter", "never"), ("A.post_filter", "reject"), ("B.post_filter", "reject")],
            format!("0/2 nodes are available: 2 A says never. {no_help}, A says no, B says no"),
        ),
        (
            &[("A.filter", "never"), ("A.post_filter", "never"), ("B.post_filter", "panic")],
            "0/2 nodes are available: 2 A says never. A says never".into(),
        ),
        (&[("B.reserve", "reject")], "0/1 nodes are available: 1 B says no.".into()),
        (&[("A.permit", "reject")], "0/1 nodes are available: 1 A says no.".into()),
        (&[("B.pre_bind", "never")], "0/1 nodes are available: 1 B says never.".into()),
    ] {
        let ScriptedCluster { mut cluster, .. } = ScriptedCluster::new(&["n", "m"]);
        assert_eq!(cluster.pod(scripted_pod(orders)).settle().actions(), "");
        assert_eq!(cluster.why("p"), format!("Unschedulable: {expected}"));
    }
}

#[test]
fn an_error_or_a_panic_fails_one_attempt_and_nothing_else() {
    let points = ["pre_filter", "filter", "pre_score", "score", "normalize", "reserve", "permit", "pre_bind"];
    for (point, order) in points.into_iter().flat_map(|point| [(point, "error"), (point, "panic")]) {
        let ScriptedCluster { mut cluster, .. } = ScriptedCluster::new(&["n", "m"]);
        cluster.pod(scripted_pod(&[(&format!("B.{point}"), order)])).settle();
        let (why, cause) =
            (cluster.why("p"), if order == "error" { "broken" } else { "panicked: out of cheese" });
        assert!(
            why.starts_with("SchedulerError: running ") && why.ends_with(&format!("plugin \"B\": {cause}")),
            "{why}"
        );
        assert_eq!(
            cluster.pod(pod("q", "cpu=2")).pod(pod("r", "cpu=2")).settle().actions(),
            "q -> n, r -> m"
        );
        assert_eq!(cluster.scheduler.stats().backoff, 1);
    }
    let ScriptedCluster { mut cluster, .. } = ScriptedCluster::new(&["n", "m"]);
    cluster.pod(scripted_pod(&[("A.score", "n"), ("A.normalize", "skip")])).settle();
    assert_eq!(
        cluster.why("p"),
        "SchedulerError: running Score plugin \"A\": it gave 1000 points, outside the range 0 to 100"
    );
}

#[test]
fn every_plugin_unreserves_in_reverse_after_any_later_failure() {
    for failing in ["A.reserve", "B.permit", "A.pre_bind", "A.bind"] {
        let mut scripted = ScriptedCluster::new(&["n"]);
        scripted.cluster.pod(scripted_pod(&[(failing, "reject"), ("B.unreserve", "panic")])).settle();
        let calls = scripted.calls();
        assert!(calls.ends_with(&format!("{failing} B.unreserve A.unreserve")), "{calls}");
        assert_eq!(scripted.cluster.pod(pod("q", "cpu=2")).settle().actions(), "q -> n");
    }
}

#[test]
fn a_waiting_pod_holds_its_node_until_every_plugin_allows_it() {
    let ScriptedCluster { mut cluster, handles, .. } = ScriptedCluster::new(&["n"]);
    assert_eq!(
        cluster
            .pod(scripted_pod(&[("A.permit", "60"), ("B.permit", "60")]))
            .pod(pod("q", "cpu=2"))
            .settle()
            .actions(),
        ""
    );
    assert_eq!(cluster.why("p"), "WaitingOnPermit: holds node n until it is allowed by A and B");
    assert_eq!(cluster.scheduler.snapshot().waiting_pods().count(), 1);
    handles[1].allow(&"p".into());
    assert_eq!(cluster.settle().actions(), "");
    std::thread::scope(|scope| _ = scope.spawn(|| handles[0].allow(&"p".into())));
    assert_eq!(
        (cluster.settle().actions().as_str(), cluster.scheduler.snapshot().waiting_pods().count()),
        ("p -> n", 0)
    );
}

#[test]
fn a_pod_is_nominated_while_it_waits_at_permit_and_not_if_it_binds_at_once() {
    let ScriptedCluster { mut cluster, handles, .. } = ScriptedCluster::new(&["n"]);
    assert_eq!(cluster.pod(pod("quick", "cpu=0")).settle().actions(), "quick -> n");
    cluster.pod(scripted_pod(&[("A.permit", "60")])).settle();
    handles[0].reject(&"p".into(), "no");
    cluster.settle();
    let reports = cluster.output.reports.iter();
    let nominations: Vec<_> =
        reports.map(|report| (report.pod.name.as_str(), report.pod.nominated_node.as_deref())).collect();
    assert_eq!(nominations, [("p", Some("n")), ("p", None)]);
}

#[test]
fn a_wait_ends_in_a_rejection_a_timeout_a_deletion_or_a_preemption() {
    let waiting = || {
        let mut scripted = ScriptedCluster::new(&["n"]);
        assert_eq!(
            scripted
                .cluster
                .pod(scripted_pod(&[("A.permit", "9999")]))
                .pod(pod("q", "cpu=2"))
                .settle()
                .actions(),
            ""
        );
        scripted.calls();
        scripted
    };
    let mut scripted = waiting();
    scripted.handles[0].reject(&"p".into(), "the gang fell apart");
    assert_eq!(scripted.cluster.settle().actions(), "q -> n");
    assert_eq!(scripted.cluster.why("p"), "Unschedulable: 0/1 nodes are available: 1 the gang fell apart.");

    let mut scripted = waiting();
    assert_eq!(scripted.cluster.skip(899).settle().actions(), "");
    assert_eq!(scripted.cluster.skip(1).settle().actions(), "q -> n");
    assert!(
        scripted.cluster.why("p").ends_with("1 rejected due to timeout after waiting 15m0s at plugin A.")
    );

    let mut scripted = waiting();
    assert_eq!(scripted.cluster.delete("p").settle().actions(), "q -> n");
    assert!(scripted.calls().starts_with("B.unreserve A.unreserve"));

    let mut cluster = waiting().cluster;
    assert_eq!(cluster.pod(pod("high", "cpu=2").priority(1)).settle().actions(), "high -> n");
    assert!(
        cluster
            .why("p")
            .starts_with("Unschedulable: 0/1 nodes are available: 1 node(s) were needed for default/high")
    );
}

#[test]
fn a_change_during_an_attempt_is_replayed_when_it_fails() {
    for (has_changed, backing_off) in [(false, 0), (true, 1)] {
        let ScriptedCluster { mut cluster, .. } = ScriptedCluster::new(&["n"]);
        cluster.server.holds_binds = true;
        cluster.pod(scripted_pod(&[("A.pre_bind", "reject")])).settle();
        cluster.node(node("irrelevant", "cpu=1")).inbox.extend(has_changed.then(any_object));
        let rejection = block_on(cluster.bindings.remove(0).run());
        cluster.send(rejection).settle();
        assert_eq!(cluster.scheduler.stats().backoff, backing_off);
        cluster.skip(1).settle();
        assert_eq!(cluster.bindings.len(), backing_off);
    }
}

#[test]
fn a_gate_opens_on_its_plugins_event_and_a_handle_can_activate_a_parked_pod() {
    let ScriptedCluster { mut cluster, handles, .. } = ScriptedCluster::new(&["n"]);
    assert_eq!(
        (
            cluster.pod(pod("gated", "cpu=1").label("gate", "")).settle().actions().as_str(),
            cluster.attempts()
        ),
        ("", 0)
    );
    assert_eq!(cluster.why("gated"), "SchedulingGated: no Service yet");
    assert_eq!(cluster.send(any_object()).settle().actions(), "gated -> n");

    cluster.pod(pod("huge", "cpu=9")).settle();
    handles[0].activate(&"huge".into());
    cluster.settle();
    assert_eq!(cluster.attempts(), 3);
}

#[test]
fn a_plugin_that_declares_nothing_is_asked_about_every_pod() {
    let ScriptedCluster { mut cluster, .. } = ScriptedCluster::new(&["n"]);
    assert_eq!(
        cluster.pod(scripted_pod(&[("A.filter", "reject")])).pod(pod("same", "cpu=2")).settle().actions(),
        "same -> n"
    );
}

#[test]
fn a_nominee_that_is_denied_frees_the_room_that_was_kept_for_it() {
    let mut cluster = ScriptedCluster::new(&["n"]).cluster;
    cluster.pod(pod("low", "cpu=2").on("n")).pod(scripted_pod(&[("A.permit", "reject")]).priority(1));
    assert_eq!(
        cluster
            .pod(
                pod("small", "cpu=1")
                    .priority(1)
                    .created(1)
                    .spec(|spec| spec.preemption_policy = PreemptionPolicy::Never)
            )
            .settle()
            .actions(),
        "evict low"
    );
    assert_eq!(cluster.delete("low").settle().actions(), "small -> n");
}

#[test]
fn an_activation_during_an_attempt_is_not_lost() {
    let ScriptedCluster { mut cluster, handles, .. } = ScriptedCluster::new(&["n"]);
    cluster.server.holds_binds = true;
    cluster.pod(scripted_pod(&[("A.pre_bind", "reject")])).settle();
    handles[0].activate(&"p".into());
    cluster.settle();
    let rejection = block_on(cluster.bindings.remove(0).run());
    cluster.send(rejection).settle();
    cluster.skip(1).settle();
    assert_eq!(cluster.bindings.len(), 1);
}

/// Has each pod wait for the other, and wakes the other whenever it is asked.
struct WaitsForOther(Handle);

impl Plugin for WaitsForOther {
    const NAME: &'static str = "WaitsForOther";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.permit();
    }
}

impl Permit for WaitsForOther {
    fn permit(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &Name) -> Result<Permission, Status> {
        self.0.activate(&if cx.pod.name == "a" { "b" } else { "a" }.into());
        Err(Status::new(Code::Pending, "after you"))
    }
}

#[test]
fn pending_pods_skip_their_back_off_for_news_but_not_for_each_other() {
    let mut registry = bayplan_plugins::registry();
    registry.register_with(|_: NoArguments, handle| Ok(WaitsForOther(handle)));
    let mut cluster = TestCluster::with_registry(registry, settings(profile().enable("WaitsForOther", 1)));
    cluster.node(node("n", "cpu=2")).pod(pod("a", "cpu=1")).pod(pod("b", "cpu=1")).settle();
    assert_eq!(cluster.attempts(), 2);
    cluster.send(any_object()).settle();
    assert_eq!(cluster.attempts(), 3);
}

/// Has every pod wait until a node joins. That allows the pod of the node's name, and denies any that is called `doomed`.
#[derive(Default)]
struct WaitsForNode;

impl Plugin for WaitsForNode {
    const NAME: &'static str = "WaitsForNode";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.reconsidered_permit();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED
    }
}

impl Permit for WaitsForNode {
    fn permit(&self, _: &mut ContextMut<'_>, (): &mut (), _: &Name) -> Result<Permission, Status> {
        Ok(Permission::Wait(Duration::from_mins(1)))
    }
}

impl Reconsider for WaitsForNode {
    fn reconsider(&self, cx: &Context<'_>, (): &(), change: &Change) -> Result<bool, Status> {
        if cx.pod.name == "doomed" {
            return Err(Status::unschedulable("not today"));
        }
        Ok(change.node_name() == Some(&cx.pod.name))
    }
}

#[test]
fn a_change_that_a_plugin_wakes_on_may_end_its_waits() {
    let mut registry = bayplan_plugins::registry();
    registry.register::<WaitsForNode>();
    let mut cluster = TestCluster::with_registry(registry, settings(profile().enable("WaitsForNode", 1)));
    cluster.node(node("n", "cpu=3"));
    for name in ["a", "b", "doomed"] {
        cluster.pod(pod(name, "cpu=1"));
    }
    assert_eq!(cluster.settle().actions() + &cluster.send(any_object()).settle().actions(), "");
    assert!(cluster.why("doomed").starts_with("WaitingOnPermit"));

    assert_eq!(cluster.node(node("a", "cpu=0")).settle().actions(), "a -> n");
    assert!(cluster.why("b").starts_with("WaitingOnPermit"));
    assert!(cluster.why("doomed").contains("not today"), "{}", cluster.why("doomed"));
}
