//! What all REST routes share: a recent view, one renderer, and errors as JSON.

mod native;
mod problem;
mod reply;
mod reply_cache;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::header::{ACCEPT, ACCEPT_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use bayplan_locking::{Mutex, Token, rank};
use bayplan_scheduler::{AskError, Desk, Journal};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) use self::native::NAMESPACE_ROUTES;
pub(crate) use self::problem::Problem;
pub(crate) use self::reply::Reply;
use self::reply_cache::{MOST_LIVES, ReplyCache};
use crate::{Limits, Monitor, Namespaces, View, yunikorn};

pub(crate) struct Rest {
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) limits: Limits,
    latest: Mutex<rank::Leaf, Option<Arc<CachedView>>>,
    from_journal: Mutex<rank::Leaf, Option<Arc<ReplyCache>>>,
    failure: Mutex<rank::Leaf, Option<(Instant, Problem)>>,
    surveys: Arc<Semaphore>,
    /// One answer is made at a time, which leaves the other cores to the loop and the binds.
    turns: Arc<Semaphore>,
    pub(crate) streams: Arc<Semaphore>,
}

struct CachedView {
    view: View,
    reply_cache: ReplyCache,
}

/// All of a request that its answer depends on.
#[derive(Clone, PartialEq, Eq)]
struct Form {
    target: String,
    wants_json: bool,
    wants_gzip: bool,
    restriction: Option<Namespaces>,
}

/// A request that is about to be answered.
pub(crate) struct Asked {
    pub(crate) rest: Arc<Rest>,
    form: Form,
}

/// The parameters in a request's path.
pub(crate) struct InPath<T>(pub(crate) T);

/// Those in its query.
pub(crate) struct InQuery<T>(pub(crate) T);

pub(crate) type Answer = Result<Reply, Problem>;

pub(crate) fn routes(monitor: Arc<Monitor>, limits: Limits) -> Router {
    let streams = Arc::new(Semaphore::new(limits.streams.min(Semaphore::MAX_PERMITS)));
    let [surveys, turns] = [1, 1].map(|permits| Arc::new(Semaphore::new(permits)));
    let rest = Rest {
        monitor,
        limits,
        latest: Mutex::default(),
        from_journal: Mutex::default(),
        failure: Mutex::default(),
        surveys,
        turns,
        streams,
    };
    native::routes().merge(yunikorn::routes()).with_state(Arc::new(rest))
}

impl Rest {
    pub(crate) fn desk(&self) -> Result<&Desk, Problem> {
        self.monitor.desk.as_ref().ok_or_else(|| Problem::not_found("this scheduler takes no questions"))
    }

    /// Puts a question to the loop, and waits for the answer.
    pub(crate) async fn ask<T>(
        &self,
        put: impl FnOnce(&Desk, oneshot::Sender<T>) -> Result<(), AskError>,
    ) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        put(self.desk()?, reply).map_err(Problem::unavailable)?;
        match timeout(self.limits.answer_time / 2, answer).await {
            Ok(answer) => answer.map_err(|_| Problem::unavailable(AskError::Stopped)),
            Err(_) => Err(Problem::unavailable("the scheduling loop has not answered in time; see /healthz")),
        }
    }

    /// One request asks the loop. Those that wait meanwhile share its view, or its failure.
    async fn cached_view(self: &Arc<Self>) -> Result<Arc<CachedView>, Problem> {
        let asked = Instant::now();
        let turn = Arc::clone(&self.surveys).acquire_owned().await;
        if let Some(cached_view) = self.fresh(asked) {
            return Ok(cached_view);
        }
        if let Some((_, problem)) =
            self.failure.lock(&mut Token::root()).clone().filter(|failure| failure.0 > asked)
        {
            return Err(problem);
        }
        let survey = self.ask(|desk, reply| desk.survey(|survey| _ = reply.send(survey))).await;
        *self.failure.lock(&mut Token::root()) =
            survey.as_ref().err().map(|problem| (Instant::now(), problem.clone()));
        let (rest, survey) = (Arc::clone(self), survey?);
        off_the_runtime(move || {
            let (_turn, view) = (turn, View::new(Arc::clone(&rest.monitor.cluster), survey));
            let cached_view = Arc::new(CachedView { view, reply_cache: ReplyCache::new() });
            rest.keep(&cached_view);
            Ok(cached_view)
        })
        .await
    }

    fn fresh(&self, asked: Instant) -> Option<Arc<CachedView>> {
        let latest = self.latest.lock(&mut Token::root()).clone();
        latest.filter(|cached_view| cached_view.reply_cache.is_fresh(asked, self.limits.view_time))
    }

    /// Lets go of the view once it is stale, since it keeps alive every pod that it has.
    fn keep(self: &Arc<Self>, cached_view: &Arc<CachedView>) {
        *self.latest.lock(&mut Token::root()) = Some(Arc::clone(cached_view));
        let (rest, cached_view) = (Arc::clone(self), Arc::downgrade(cached_view));
        tokio::spawn(async move {
            tokio::time::sleep(rest.limits.view_time.saturating_mul(MOST_LIVES + 1)).await;
            let stale = rest
                .latest
                .lock(&mut Token::root())
                .take_if(|latest| Arc::as_ptr(latest) == cached_view.as_ptr());
            _ = spawn_blocking(|| drop(stale));
        });
    }
}

impl Asked {
    pub(crate) fn wants_json(&self) -> bool {
        self.form.wants_json
    }

    /// The reader's own namespaces, if they lack the right to the route itself.
    fn restriction(&self) -> Option<&Namespaces> {
        self.form.restriction.as_ref()
    }

    /// Answers from a recent view.
    pub(crate) async fn view(self, render: impl FnOnce(&View) -> Answer + Send + 'static) -> Answer {
        let cached_view = self.rest.cached_view().await?;
        self.in_turn(move |_, form| cached_view.reply_cache.answer(form, || render(&cached_view.view))).await
    }

    /// Answers from the journal, or from the cache of recent replies.
    pub(crate) async fn journal(
        self,
        render: impl FnOnce(&Rest, &Journal) -> Answer + Send + 'static,
    ) -> Answer {
        let asked = Instant::now();
        self.in_turn(move |rest, form| {
            let latest = rest.from_journal.lock(&mut Token::root()).clone();
            let fresh = latest.filter(|cache| cache.is_fresh(asked, rest.limits.view_time));
            let current = fresh.unwrap_or_else(|| Arc::new(ReplyCache::new()));
            *rest.from_journal.lock(&mut Token::root()) = Some(Arc::clone(&current));
            current.answer(form, || render(rest, rest.desk()?.journal()))
        })
        .await
    }

    /// Answers with no help from the loop.
    pub(crate) async fn plain(self, render: impl FnOnce(&Rest) -> Answer + Send + 'static) -> Answer {
        self.in_turn(|rest, form| Ok(render(rest)?.compressed_if(form.wants_gzip))).await
    }

    async fn in_turn(self, work: impl FnOnce(&Rest, Form) -> Answer + Send + 'static) -> Answer {
        let turn = Arc::clone(&self.rest.turns).acquire_owned().await;
        off_the_runtime(move || {
            let _turn = turn;
            work(&self.rest, self.form)
        })
        .await
    }
}

/// Runs `work` on a blocking thread, because the runtime's thread also sends the binds.
async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let failed = |_| {
        Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the answer could not be made; the log says why"))
    };
    spawn_blocking(work).await.unwrap_or_else(failed)
}

fn wants_gzip(headers: &HeaderMap) -> bool {
    let codings = headers
        .get_all(ACCEPT_ENCODING)
        .iter()
        .filter_map(|header| header.to_str().ok())
        .flat_map(|list| list.split(','));
    codings.map(|coding| coding.split_once(';').unwrap_or((coding, ""))).any(|(name, weight)| {
        let weight = weight.trim().strip_prefix("q=").and_then(|number| number.parse::<f64>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight.is_none_or(|weight| weight > 0.0)
    })
}

impl FromRequestParts<Arc<Rest>> for Asked {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, rest: &Arc<Rest>) -> Result<Self, Self::Rejection> {
        let wants_json = parts.headers.get(ACCEPT).is_some_and(|accept| accept == "application/json");
        let form = Form {
            target: parts.uri.to_string(),
            wants_json,
            wants_gzip: wants_gzip(&parts.headers),
            restriction: parts.extensions.get().cloned(),
        };
        Ok(Self { rest: Arc::clone(rest), form })
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path(parameters) = Path::from_request_parts(parts, state)
            .await
            .map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        Ok(Self(parameters))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Query(parameters) =
            Query::try_from_uri(&parts.uri).map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        Ok(Self(parameters))
    }
}
