//! Who may read a route: whoever the API server says may `get` its path.

mod verdicts;

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use bayplan_locking::{Mutex, Token, rank};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use self::verdicts::{Key, Recall, Verdicts};
use crate::refusal::Refusal;
use crate::routes::METRICS;
use crate::{Limits, yunikorn};

/// Stands in for `Authorization`, which the API server takes off the requests that it passes on.
const TOKEN_HEADER: &str = "x-bayplan-authorization";
/// The reviews that may run at once of tokens that are not known to be good.
const NEWCOMER_SLOTS: usize = 8;
/// Those that were let in lately have their own, so that a flood of bad tokens does not lock them out.
const RENEWAL_SLOTS: usize = 4;
/// A slot rests this long after a review that let nobody in, which bounds what strangers cost the API server.
const REST_AFTER_REFUSAL: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL: Duration = Duration::from_mins(1);

type Review = Result<Verdict, Box<dyn Error + Send + Sync>>;

/// Asks the cluster about a token. The server caches the verdicts, and bounds the number and the time of the calls.
pub trait Reviewer: Send + Sync + 'static {
    /// Whether the bearer of `token` may `get` the non-resource URL `path`. An error says that this could not be
    /// found out. It is logged, and must not quote the token.
    fn review(
        &self,
        token: &str,
        path: &str,
    ) -> impl Future<Output = Result<Verdict, Box<dyn Error + Send + Sync>>> + Send;
}

/// What the cluster says of a token and a path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Its bearer may read the path.
    Allowed,
    /// It is nobody's.
    Unauthenticated,
    /// Its bearer lacks the right.
    Forbidden {
        /// The bearer's name.
        user: String,
    },
}

/// A [`Reviewer`] that can be boxed.
pub(crate) trait AnyReviewer: Send + Sync {
    fn ask<'a>(&'a self, token: &'a str, path: &'a str) -> Pin<Box<dyn Future<Output = Review> + Send + 'a>>;
}

impl<R: Reviewer> AnyReviewer for R {
    fn ask<'a>(&'a self, token: &'a str, path: &'a str) -> Pin<Box<dyn Future<Output = Review> + Send + 'a>> {
        Box::pin(self.review(token, path))
    }
}

impl fmt::Debug for dyn AnyReviewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reviewer")
    }
}

pub(crate) struct Guard {
    reviewer: Box<dyn AnyReviewer>,
    limits: Limits,
    verdicts: Mutex<rank::Leaf, Verdicts>,
    newcomers: Arc<Semaphore>,
    renewals: Arc<Semaphore>,
    last_complaint: Mutex<rank::Leaf, Option<Instant>>,
}

impl Guard {
    pub(crate) fn new(reviewer: Box<dyn AnyReviewer>, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            reviewer,
            limits,
            verdicts: Mutex::new(Verdicts::new(limits.verdict_time)),
            newcomers: Arc::new(Semaphore::new(NEWCOMER_SLOTS)),
            renewals: Arc::new(Semaphore::new(RENEWAL_SLOTS)),
            last_complaint: Mutex::default(),
        })
    }

    pub(crate) async fn check(self: &Arc<Self>, headers: &HeaderMap, path: &str) -> Result<(), Refusal> {
        match self.verdict(bearer_token(headers).ok_or(Refusal::NoToken)?, path).await? {
            Verdict::Allowed => Ok(()),
            Verdict::Unauthenticated => Err(Refusal::BadToken),
            Verdict::Forbidden { user } => Err(Refusal::Forbidden { user, path: path.to_owned() }),
        }
    }

    async fn verdict(self: &Arc<Self>, token: &str, path: &str) -> Result<Verdict, Refusal> {
        let key = Key::new(token, path);
        let slots = match self.recall(&key) {
            Recall::Fresh(verdict) => return Ok(verdict),
            Recall::WasAllowed => &self.renewals,
            Recall::Unknown => &self.newcomers,
        };
        let slot = timeout(self.limits.review_time / 2, Arc::clone(slots).acquire_owned()).await;
        let Ok(Ok(slot)) = slot else { return Err(Refusal::TooManyReviews) };
        if let Recall::Fresh(verdict) = self.recall(&key) {
            return Ok(verdict);
        }

        // In a task of its own, so that a client that hangs up does not free the slot of a review that goes on.
        let (guard, token, path) = (Arc::clone(self), token.to_owned(), path.to_owned());
        let (reply, verdict) = oneshot::channel();
        tokio::spawn(async move {
            let verdict = guard.review(key, &token, &path).await;
            let is_allowed = verdict == Some(Verdict::Allowed);
            _ = reply.send(verdict);
            if !is_allowed {
                sleep(REST_AFTER_REFUSAL).await;
            }
            drop(slot);
        });
        verdict.await.ok().flatten().ok_or(Refusal::ReviewFailed)
    }

    fn recall(&self, key: &Key) -> Recall {
        self.verdicts.lock(&mut Token::root()).recall(key, Instant::now())
    }

    async fn review(&self, key: Key, token: &str, path: &str) -> Option<Verdict> {
        let patience = self.limits.review_time;
        let review = timeout(patience, self.ask(token, path)).await;
        let review = review.unwrap_or_else(|_| Err(format!("no answer within {patience:?}").into()));
        let now = Instant::now();
        match review {
            Ok(verdict) => {
                self.verdicts.lock(&mut Token::root()).record(key, verdict.clone(), now);
                Some(verdict)
            }
            Err(cause) => {
                if self.may_complain(now) {
                    tracing::warn!("cannot check a reader's token: {cause}");
                }
                self.verdicts.lock(&mut Token::root()).extend(&key, now).then_some(Verdict::Allowed)
            }
        }
    }

    /// RBAC knows only paths, so the right to `/metrics` opens the API server's own metrics as well. The right to
    /// `/ws/v1/metrics`, which opens nothing there, therefore serves for both.
    async fn ask(&self, token: &str, path: &str) -> Review {
        match self.reviewer.ask(token, path).await? {
            Verdict::Forbidden { .. } if path == METRICS => self.reviewer.ask(token, yunikorn::METRICS).await,
            verdict => Ok(verdict),
        }
    }

    fn may_complain(&self, now: Instant) -> bool {
        let mut token = Token::root();
        let mut last = self.last_complaint.lock(&mut token);
        let is_due = last.is_none_or(|last| now.duration_since(last) >= COMPLAINT_INTERVAL);
        if is_due {
            *last = Some(now);
        }
        is_due
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        headers.get(TOKEN_HEADER).or(headers.get(AUTHORIZATION))?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
