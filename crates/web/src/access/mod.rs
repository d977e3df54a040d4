//! Who may read a route: whoever the API server says may `get` its path.

mod cache;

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

use self::cache::{DecisionCache, Key, Lookup};
use crate::refusal::Refusal;
use crate::routes::METRICS;
use crate::{Limits, yunikorn};

/// Stands in for `Authorization`, which the API server takes off the requests that it passes on.
const TOKEN_HEADER: &str = "x-bayplan-authorization";
/// The reviews that may run at once of tokens that are not known to be good.
const NEWCOMER_SLOTS: usize = 8;
/// Tokens that were allowed lately have slots of their own, so that a flood of bad tokens does not lock them out.
const RENEWAL_SLOTS: usize = 4;
/// A slot rests this long after a review that let nobody in, which bounds what bad tokens cost the API server.
const REST_AFTER_REFUSAL: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

type Review = Result<AccessDecision, Box<dyn Error + Send + Sync>>;

/// Asks the cluster about a token. The server caches the decisions, and bounds the number and the time of the calls.
pub trait Reviewer: Send + Sync + 'static {
    /// Whether the bearer of `token` may `get` the non-resource URL `path`. An error says that this could not be
    /// found out. It is logged, and must not quote the token.
    fn review(
        &self,
        token: &str,
        path: &str,
    ) -> impl Future<Output = Result<AccessDecision, Box<dyn Error + Send + Sync>>> + Send;
}

/// What the cluster says of a token and a path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessDecision {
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
    cache: Mutex<rank::Leaf, DecisionCache>,
    newcomers: Arc<Semaphore>,
    renewals: Arc<Semaphore>,
    last_warning: Mutex<rank::Leaf, Option<Instant>>,
}

impl Guard {
    pub(crate) fn new(reviewer: Box<dyn AnyReviewer>, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            reviewer,
            limits,
            cache: Mutex::new(DecisionCache::new(limits.access_cache_time)),
            newcomers: Arc::new(Semaphore::new(NEWCOMER_SLOTS)),
            renewals: Arc::new(Semaphore::new(RENEWAL_SLOTS)),
            last_warning: Mutex::default(),
        })
    }

    pub(crate) async fn check(self: &Arc<Self>, headers: &HeaderMap, path: &str) -> Result<(), Refusal> {
        match self.decision(bearer_token(headers).ok_or(Refusal::NoToken)?, path).await? {
            AccessDecision::Allowed => Ok(()),
            AccessDecision::Unauthenticated => Err(Refusal::BadToken),
            AccessDecision::Forbidden { user } => Err(Refusal::Forbidden { user, path: path.to_owned() }),
        }
    }

    async fn decision(self: &Arc<Self>, token: &str, path: &str) -> Result<AccessDecision, Refusal> {
        let key = Key::new(token, path);
        let slots = match self.look_up(&key) {
            Lookup::Fresh(decision) => return Ok(decision),
            Lookup::WasAllowed => &self.renewals,
            Lookup::Unknown => &self.newcomers,
        };
        let slot = timeout(self.limits.review_time / 2, Arc::clone(slots).acquire_owned()).await;
        let Ok(Ok(slot)) = slot else { return Err(Refusal::TooManyReviews) };
        if let Lookup::Fresh(decision) = self.look_up(&key) {
            return Ok(decision);
        }

        // In a task of its own, so that a client that hangs up does not free the slot of a review that goes on.
        let (guard, token, path) = (Arc::clone(self), token.to_owned(), path.to_owned());
        let (reply, decision) = oneshot::channel();
        tokio::spawn(async move {
            let decision = guard.review(key, &token, &path).await;
            let is_allowed = decision == Some(AccessDecision::Allowed);
            _ = reply.send(decision);
            if !is_allowed {
                sleep(REST_AFTER_REFUSAL).await;
            }
            drop(slot);
        });
        decision.await.ok().flatten().ok_or(Refusal::ReviewFailed)
    }

    fn look_up(&self, key: &Key) -> Lookup {
        self.cache.lock(&mut Token::root()).look_up(key, Instant::now())
    }

    async fn review(&self, key: Key, token: &str, path: &str) -> Option<AccessDecision> {
        let limit = self.limits.review_time;
        let review = timeout(limit, self.ask(token, path)).await;
        let review = review.unwrap_or_else(|_| Err(format!("no answer within {limit:?}").into()));
        let now = Instant::now();
        match review {
            Ok(decision) => {
                self.cache.lock(&mut Token::root()).record(key, decision.clone(), now);
                Some(decision)
            }
            Err(cause) => {
                if self.may_warn(now) {
                    tracing::warn!("cannot check a reader's token: {cause}");
                }
                self.cache.lock(&mut Token::root()).extend(&key, now).then_some(AccessDecision::Allowed)
            }
        }
    }

    /// RBAC knows only paths, so the right to `/metrics` opens the API server's own metrics as well. The right to
    /// `/ws/v1/metrics`, which opens nothing there, therefore serves for both.
    async fn ask(&self, token: &str, path: &str) -> Review {
        match self.reviewer.ask(token, path).await? {
            AccessDecision::Forbidden { .. } if path == METRICS => {
                self.reviewer.ask(token, yunikorn::METRICS).await
            }
            decision => Ok(decision),
        }
    }

    fn may_warn(&self, now: Instant) -> bool {
        let mut token = Token::root();
        let mut last = self.last_warning.lock(&mut token);
        let is_due = last.is_none_or(|last| now.duration_since(last) >= WARNING_INTERVAL);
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
