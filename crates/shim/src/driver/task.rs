//! The slow work that the coordinator hands out. It needs no particular runtime, and reads no clock.

use std::future::ready;
use std::time::SystemTime;

use bayplan_framework::model::Uid;
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::{self, Request, volcano};
use bayplan_scheduler::{Binding, Consultation, Event, History};
use serde_json::Value;

use super::eviction::{evict, retrack, untrack};
use crate::outbox::{BackgroundWrite, JobRepair, Write};

/// The API server, as tasks use it. Each call ends by itself within a bounded time.
pub trait TaskApi: Sync {
    /// This machine's name, which events quote.
    fn host(&self) -> &str;

    /// Sends `request`, if the lease is held.
    fn write(&self, request: Request) -> impl Future<Output = Result<(), ApiError>> + Send;

    /// Sends `request` likewise, and returns the object as it then is. Only a Job's pod needs this.
    fn change(&self, request: Request) -> impl Future<Output = Result<Value, ApiError>> + Send {
        ready(Err(ApiError::NotSent(format!("{} is not served", request.path))))
    }

    /// The object at `path`. Only a Job's pod needs this.
    fn read(&self, path: String) -> impl Future<Output = Result<Value, ApiError>> + Send {
        ready(Err(ApiError::NotSent(format!("{path} is not served"))))
    }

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
    /// A write that is only for the watch to see. If it fails, a bookmark or a list does its job.
    Marker(Request),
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
    Marker,
}

impl Task {
    /// Does the work. The coordinator waits for what this returns.
    pub async fn run(self, post: &impl TaskApi) -> Finished {
        Finished(match self.0 {
            Job::Bind(binding) if binding.is_pre_bind() => Outcome::PluginCall(binding.run().await),
            Job::Bind(binding) => Outcome::Bind(binding.pod().uid.clone(), binding.run().await),
            Job::Consult(question) => Outcome::PluginCall(question.run().await),
            Job::Write(mut write, now) => {
                let outcome = deliver(post, &mut write, now).await;
                Outcome::Write(write, outcome)
            }
            Job::LoadHistory => Outcome::LoadHistory(post.load().await),
            Job::Marker(request) => {
                if let Err(error) = post.write(request).await {
                    tracing::debug!("cannot annotate a pod to prompt its watch: {error}");
                }
                Outcome::Marker
            }
        })
    }
}

async fn deliver(post: &impl TaskApi, write: &mut Write, now: SystemTime) -> Result<(), ApiError> {
    let request = match write {
        Write::Untracking { eviction, is_with_gang } => {
            if let Some(pod) = eviction.job_pod.clone() {
                eviction.job_pod = untrack(post, eviction, pod, *is_with_gang, now).await?;
            }
            return Ok(());
        }
        Write::Eviction(eviction) => return evict(post, eviction, now).await,
        Write::JobRepair(JobRepair::Retrack(pod)) => return retrack(post, pod).await,
        Write::JobRepair(JobRepair::IndexFailures(pod, failures)) => pod.index_failures_update(*failures),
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
