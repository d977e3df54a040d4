//! Runs the coordinator's tasks, and the binder within them, up to their next call to the API server.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Assignment;
use bayplan_kubernetes::api::{self, Api, ApiError, Offline, OutsideBind};
use bayplan_kubernetes::writes::{self, Request};
use bayplan_scheduler::History;
use bayplan_shim::steps::{Finished, Task, TaskApi};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::network::{Answer, Call, Reply};

type Question = (Call, oneshot::Sender<Reply>);

/// Stands where the shim has its client.
#[derive(Debug)]
pub(super) struct Link(mpsc::Sender<Question>);

impl Link {
    async fn call(&self, call: Call) -> Reply {
        let (sender, reply) = oneshot::channel();
        _ = self.0.send((call, sender));
        reply.await.expect("a task is dropped together with the way to answer it")
    }
}

impl TaskApi for Link {
    fn host(&self) -> &'static str {
        "soak"
    }

    async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.call(Call::Write(request)).await.map(drop)
    }

    async fn store(&self, history: &History) -> Result<(), ApiError> {
        self.call(Call::Store(history.clone())).await.map(drop)
    }

    async fn load(&self) -> Option<History> {
        let Ok(Answer::History(history)) = self.call(Call::LoadHistory).await else { return None };
        history
    }
}

/// All but the bind is for extenders, of which there are none.
impl Api for Link {
    fn bind<'a>(&'a self, Assignment { pod, node, annotations, .. }: &'a Assignment) -> api::Call<'a, ()> {
        Box::pin(self.write(writes::binding(pod, node, annotations)))
    }

    fn bind_by<'a>(&'a self, _: &'a Assignment, bind: OutsideBind<'a>) -> OutsideBind<'a> {
        bind
    }

    fn pod<'a>(&'a self, pod: &'a Pod) -> api::Call<'a, Value> {
        Offline.pod(pod)
    }

    fn node<'a>(&'a self, name: &'a Name) -> api::Call<'a, Value> {
        Offline.node(name)
    }

    fn nodes(&self) -> api::Call<'_, Vec<Box<RawValue>>> {
        Offline.nodes()
    }

    fn store(&self) -> Option<&dyn api::Store> {
        None
    }
}

/// How far a task has come.
pub(super) enum Progress {
    Calls(u64, Call),
    Finished(Finished),
}

pub(super) struct Tasks {
    pub(super) link: Arc<Link>,
    questions: mpsc::Receiver<Question>,
    waiting: BTreeMap<u64, (LocalBoxFuture<'static, Finished>, oneshot::Sender<Reply>)>,
    serial: u64,
}

impl Tasks {
    pub(super) fn new() -> Self {
        let (sender, questions) = mpsc::channel();
        Self { link: Arc::new(Link(sender)), questions, waiting: BTreeMap::new(), serial: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn start(&mut self, task: Task) -> Progress {
        let link = Arc::clone(&self.link);
        self.run(Box::pin(async move { task.run(&*link).await }))
    }

    pub(super) fn resume(&mut self, requester: u64, reply: Reply) -> Progress {
        let (task, sender) = self.waiting.remove(&requester).expect("each call has one reply");
        _ = sender.send(reply);
        self.run(task)
    }

    fn run(&mut self, mut task: LocalBoxFuture<'static, Finished>) -> Progress {
        if let Poll::Ready(finished) = task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Progress::Finished(finished);
        }
        let (call, sender) = self.questions.try_recv().expect("a task waits only for the API server");
        self.serial += 1;
        self.waiting.insert(self.serial, (task, sender));
        Progress::Calls(self.serial, call)
    }
}
