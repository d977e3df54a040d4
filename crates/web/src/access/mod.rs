//! Who may read a route: whoever the API server says may `get` its path. A few routes also answer whoever may list
//! pods, with the work of those namespaces alone.

mod cache;

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::Query;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Uri};
use bayplan_locking::{Mutex, Token, rank};
use serde::Deserialize;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use self::cache::{DecisionCache, Key, Lookup};
use crate::refusal::Refusal;
use crate::rest::NAMESPACE_ROUTES;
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

type Review<T> = Result<T, Box<dyn Error + Send + Sync>>;
type PendingReview<'a, T> = Pin<Box<dyn Future<Output = Review<T>> + Send + 'a>>;

/// Asks the cluster about a token. The server caches the decisions, and bounds the number and the time of the calls.
pub trait Reviewer: Send + Sync + 'static {
    /// Whether the bearer of `token` may `get` the non-resource URL `path`. An error says that this could not be
    /// found out. It is logged, and must not quote the token.
    fn review(
        &self,
        token: &str,
        path: &str,
    ) -> impl Future<Output = Result<AccessDecision, Box<dyn Error + Send + Sync>>> + Send;

    /// The namespaces whose pods the bearer of `token` may list. With `only`, no other needs to be looked at.
    /// By default there are none.
    fn namespaces(
        &self,
        token: &str,
        only: Option<&str>,
    ) -> impl Future<Output = Result<Namespaces, Box<dyn Error + Send + Sync>>> + Send {
        _ = (token, only);
        std::future::ready(Ok(Namespaces::Only(Arc::default())))
    }
}

/// The namespaces whose work a reader may see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespaces {
    /// All of them.
    All,
    /// These.
    Only(Arc<BTreeSet<String>>),
}

impl Namespaces {
    pub(crate) fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(namespace),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Only(names) if names.is_empty())
    }
}

/// What is asked about a token.
enum Question {
    Path(String),
    Namespaces { only: Option<String> },
}

/// What the cluster answers.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Finding {
    Path(AccessDecision),
    Namespaces(Namespaces),
}

impl Finding {
    fn lets_in(&self) -> bool {
        match self {
            Self::Path(decision) => *decision == AccessDecision::Allowed,
            Self::Namespaces(namespaces) => !namespaces.is_empty(),
        }
    }
}

#[derive(Deserialize)]
struct NamespaceQuery {
    namespace: Option<String>,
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
    fn ask<'a>(&'a self, token: &'a str, path: &'a str) -> PendingReview<'a, AccessDecision>;
    fn ask_namespaces<'a>(&'a self, token: &'a str, only: Option<&'a str>) -> PendingReview<'a, Namespaces>;
}

impl<R: Reviewer> AnyReviewer for R {
    fn ask<'a>(&'a self, token: &'a str, path: &'a str) -> PendingReview<'a, AccessDecision> {
        Box::pin(self.review(token, path))
    }

    fn ask_namespaces<'a>(&'a self, token: &'a str, only: Option<&'a str>) -> PendingReview<'a, Namespaces> {
        Box::pin(self.namespaces(token, only))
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

    /// Lets a reader in, or refuses them. One who lacks the right to the route itself is restricted to some namespaces.
    pub(crate) async fn check(
        self: &Arc<Self>,
        headers: &HeaderMap,
        uri: &Uri,
    ) -> Result<Option<Namespaces>, Refusal> {
        let (token, path) = (bearer_token(headers).ok_or(Refusal::NoToken)?, uri.path().to_owned());
        let user = match self.finding(token, Question::Path(path.clone())).await? {
            Finding::Path(AccessDecision::Allowed) => return Ok(None),
            Finding::Path(AccessDecision::Forbidden { user }) => user,
            _ => return Err(Refusal::BadToken),
        };
        if !NAMESPACE_ROUTES.contains(&path.as_str()) {
            return Err(Refusal::Forbidden { user, path });
        }
        let only = Query::try_from_uri(uri).ok().and_then(|Query(NamespaceQuery { namespace })| namespace);
        match self.finding(token, Question::Namespaces { only: only.filter(|name| !name.is_empty()) }).await?
        {
            Finding::Namespaces(namespaces) if !namespaces.is_empty() => Ok(Some(namespaces)),
            _ => Err(Refusal::NoNamespace { user, path }),
        }
    }

    async fn finding(self: &Arc<Self>, token: &str, question: Question) -> Result<Finding, Refusal> {
        let key = Key::new(token, &question);
        let slots = match self.look_up(&key) {
            Lookup::Fresh(finding) => return Ok(finding),
            Lookup::WasAllowed => &self.renewals,
            Lookup::Unknown => &self.newcomers,
        };
        let slot = timeout(self.limits.review_time / 2, Arc::clone(slots).acquire_owned()).await;
        let Ok(Ok(slot)) = slot else { return Err(Refusal::TooManyReviews) };
        if let Lookup::Fresh(finding) = self.look_up(&key) {
            return Ok(finding);
        }

        // In a task of its own, so that a client that hangs up does not free the slot of a review that goes on.
        let (guard, token) = (Arc::clone(self), token.to_owned());
        let (reply, finding) = oneshot::channel();
        tokio::spawn(async move {
            let finding = guard.review(key, &token, &question).await;
            let is_allowed = finding.as_ref().is_some_and(Finding::lets_in);
            _ = reply.send(finding);
            if !is_allowed {
                sleep(REST_AFTER_REFUSAL).await;
            }
            drop(slot);
        });
        finding.await.ok().flatten().ok_or(Refusal::ReviewFailed)
    }

    fn look_up(&self, key: &Key) -> Lookup {
        self.cache.lock(&mut Token::root()).look_up(key, Instant::now())
    }

    async fn review(&self, key: Key, token: &str, question: &Question) -> Option<Finding> {
        let limit = self.limits.review_time;
        let review = timeout(limit, self.ask(token, question)).await;
        let review = review.unwrap_or_else(|_| Err(format!("no answer within {limit:?}").into()));
        let now = Instant::now();
        match review {
            Ok(finding) => {
                self.cache.lock(&mut Token::root()).record(key, finding.clone(), now);
                Some(finding)
            }
            Err(cause) => {
                if self.may_warn(now) {
                    tracing::warn!("cannot check a reader's token: {cause}");
                }
                self.cache.lock(&mut Token::root()).extend(&key, now)
            }
        }
    }

    async fn ask(&self, token: &str, question: &Question) -> Review<Finding> {
        Ok(match question {
            Question::Path(path) => Finding::Path(self.ask_about_path(token, path).await?),
            Question::Namespaces { only } => {
                Finding::Namespaces(self.reviewer.ask_namespaces(token, only.as_deref()).await?)
            }
        })
    }

    /// RBAC knows only paths, so the right to `/metrics` opens the API server's own metrics as well. The right to
    /// `/ws/v1/metrics`, which opens nothing there, therefore serves for both.
    async fn ask_about_path(&self, token: &str, path: &str) -> Review<AccessDecision> {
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
