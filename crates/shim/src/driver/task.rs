//! The slow work that the coordinator hands out. It needs no particular runtime, and reads no clock.

use std::time::SystemTime;

use bayplan_framework::model::Uid;
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::{self, Request, volcano};
use bayplan_scheduler::{Binding, Consultation, Event, History};

use crate::outbox::{BackgroundWrite, Eviction, Write};

/// The API server, as tasks use it. Each call ends by itself within a bounded time.
pub trait TaskApi: Sync {
    /// This machine's name, which events quote.
    fn host(&self) -> &str;

    /// Sends `request`, if the lease is held.
    fn write(&self, request: Request) -> impl Future<Output = Result<(), ApiError>> + Send;

    /// Keeps the fairness history.
    fn store(&self, history: &History) -> impl Future<Output = Result<(), ApiError>> + Send;

    /// The fairness history that was last kept.
    fn load(&self) -> impl Future<Output = Option<History>> + Send;
}

/// Work to [run](Self::run).
#[derive(Debug)]
#[must_use]
pub struct Task(pub(super) Job);

#[derive(Debug)]
pub(super) enum Job {
    Bind(Binding),
    Consult(Consultation),
    Write(Write, SystemTime),
    LoadHistory,
}

/// What came of a [`Task`].
#[derive(Debug)]
#[must_use]
pub struct Finished(pub(super) Outcome);

#[derive(Debug)]
pub(super) enum Outcome {
    Bind(Uid, Event),
    /// A PreBind step or a question for the extenders. It may be slow, and nothing waits behind it.
    PluginCall(Event),
    Write(Write, Result<(), ApiError>),
    LoadHistory(Option<History>),
}

impl Task {
    /// Does the work. The coordinator waits for what this returns.
    pub async fn run(self, post: &impl TaskApi) -> Finished {
        Finished(match self.0 {
            Job::Bind(binding) if binding.is_pre_bind() => Outcome::PluginCall(binding.run().await),
            Job::Bind(binding) => Outcome::Bind(binding.pod().uid.clone(), binding.run().await),
            Job::Consult(question) => Outcome::PluginCall(question.run().await),
            Job::Write(write, now) => {
                let outcome = deliver(post, &write, now).await;
                Outcome::Write(write, outcome)
            }
            Job::LoadHistory => Outcome::LoadHistory(post.load().await),
        })
    }
}

async fn deliver(post: &impl TaskApi, write: &Write, now: SystemTime) -> Result<(), ApiError> {
    let request = match write {
        Write::Eviction(eviction) => return evict(post, eviction, now).await,
        Write::Status(status, published) => {
            let since = published.status.is_none().then_some(now);
            writes::waiting(&status.pod, &published.version, &status.waiting, since)
        }
        Write::Failure { failure, version } => writes::failure(&failure.pod, version, &failure.message),
        Write::Group(update) => update.request.clone(),
        Write::Event(event) => writes::event(&event.pod, &event.news, event.time, post.host()),
        Write::BackgroundWrite(BackgroundWrite::Usage { queue, allocated, published }) => {
            volcano::queue_usage(queue, allocated, published)
        }
        Write::BackgroundWrite(BackgroundWrite::GateRemoval(pod)) => volcano::gate_removal(pod),
        Write::BackgroundWrite(BackgroundWrite::History(history)) => return post.store(history).await,
    };
    post.write(request).await
}

async fn evict(post: &impl TaskApi, eviction: &Eviction, now: SystemTime) -> Result<(), ApiError> {
    let Eviction { victim, node, preemption } = eviction;
    match post.write(writes::disruption_target(victim, preemption, now)).await {
        // This is how a patch with another pod's UID is refused. The deletion's answer is unambiguous.
        Err(error) if matches!(error.code(), Some(409 | 422)) => {}
        outcome => outcome?,
    }
    post.write(writes::deletion(victim)).await?;
    tracing::info!("evicted {victim} from {node}: {}", preemption.message);
    Ok(())
}
