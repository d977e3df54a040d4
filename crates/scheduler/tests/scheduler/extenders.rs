//! Pods that only an extender can serve.

use std::sync::Arc;

use bayplan_framework::extender::{Answer, Extender, Filtered, Verbs};
use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::plugin::{Assignment, BindError};
use bayplan_framework::preemption::Candidate;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::Submission;
use futures::future::{BoxFuture, FutureExt, ready};

use crate::harness::{TestCluster, profile, settings};

/// Binds the pods that ask for `example.com/vgpu`.
#[derive(Debug)]
struct Binder;

impl Extender for Binder {
    fn name(&self) -> &'static str {
        "binder"
    }

    fn verbs(&self, pod: &Pod) -> Verbs {
        if pod.shape.requests.actual().get(&"example.com/vgpu".into()) > 0 {
            Verbs::BIND
        } else {
            Verbs::empty()
        }
    }

    fn is_ignorable(&self) -> bool {
        false
    }

    fn filter<'a>(&'a self, _: &'a Pod, _: &'a [Arc<Node>]) -> Answer<'a, Filtered> {
        unreachable!()
    }

    fn prioritize<'a>(&'a self, _: &'a Pod, _: &'a [Arc<Node>]) -> Answer<'a, Vec<(Name, i64)>> {
        unreachable!()
    }

    fn preempt<'a>(&'a self, _: &'a Pod, _: &'a [Candidate]) -> Answer<'a, Vec<Candidate>> {
        unreachable!()
    }

    fn bind<'a>(&'a self, _: &'a Assignment) -> BoxFuture<'a, Result<(), BindError>> {
        ready(Ok(())).boxed()
    }
}

#[test]
fn an_obstacle_falls_away_only_for_the_pods_that_the_extender_takes() {
    let mut settings = settings(profile());
    settings.engine.extenders.push(Arc::new(Binder));
    let mut cluster = TestCluster::new(settings);
    cluster.node(node("n", "example.com/vgpu=1, example.com/other=1"));
    for name in ["vgpu", "other"] {
        let mut submission = Submission::new(pod(name, &format!("example.com/{name}=1")).build());
        submission.obstacle_without_extender = Some(Box::new("nothing picks its device".into()));
        cluster.pod(submission);
    }
    assert_eq!(cluster.settle().actions(), "vgpu -> n");
    assert_eq!(cluster.why("other"), "Unsupported: nothing picks its device");
}
