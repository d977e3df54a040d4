//! Why a request does not reach its route.

use axum::http::header::{ALLOW, CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::rest::Problem;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("every route is read-only; use GET or HEAD")]
    Method,
    #[error("this route takes no request body; send none")]
    Body,
    #[error("this route needs a Kubernetes token; send the header \"Authorization: Bearer TOKEN\"")]
    NoToken,
    #[error(
        "ask for localhost or an IP address; behind a proxy, run the daemon with --auth=token or --auth=none"
    )]
    ForeignHost,
    #[error("this replica does not lead; ask the holder of the Lease")]
    NotLeader,
    #[error("the API server does not accept this token; it may have expired, or be for another audience")]
    BadToken,
    #[error("user {user:?} may not get {path:?}; bind a ClusterRole that has it among its nonResourceURLs")]
    Forbidden { user: String, path: String },
    #[error(
        "user {user:?} may not get {path:?}; bind a ClusterRole that has it among its nonResourceURLs, or name a \
         namespace whose pods that user may list"
    )]
    NoNamespace { user: String, path: String },
    /// The cause may name the daemon's account and addresses, which are not for a stranger.
    #[error("the token could not be checked with the API server; the scheduler's log says why")]
    ReviewFailed,
    #[error("too many tokens are being checked; try again shortly")]
    TooManyReviews,
    #[error("too many requests are being answered; try again shortly")]
    TooManyAnswers,
}

/// The kinds of [`Refusal`] that are counted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RefusalKind {
    Invalid,
    TooLarge,
    Unauthenticated,
    Forbidden,
    ReviewFailed,
    Busy,
}

impl RefusalKind {
    pub(crate) const ALL: [(Self, &str); 6] = [
        (Self::Invalid, "invalid"),
        (Self::TooLarge, "too_large"),
        (Self::Unauthenticated, "unauthenticated"),
        (Self::Forbidden, "forbidden"),
        (Self::ReviewFailed, "review_failed"),
        (Self::Busy, "busy"),
    ];
}

impl Refusal {
    pub(crate) fn kind(&self) -> RefusalKind {
        match self {
            Self::Method | Self::ForeignHost | Self::NotLeader => RefusalKind::Invalid,
            Self::Body => RefusalKind::TooLarge,
            Self::NoToken | Self::BadToken => RefusalKind::Unauthenticated,
            Self::Forbidden { .. } | Self::NoNamespace { .. } => RefusalKind::Forbidden,
            Self::ReviewFailed => RefusalKind::ReviewFailed,
            Self::TooManyReviews | Self::TooManyAnswers => RefusalKind::Busy,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, advice) = match self.kind() {
            _ if matches!(self, Self::ForeignHost | Self::NotLeader) => {
                (StatusCode::MISDIRECTED_REQUEST, None)
            }
            RefusalKind::Invalid => (StatusCode::METHOD_NOT_ALLOWED, Some((ALLOW, "GET, HEAD"))),
            RefusalKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, Some((CONNECTION, "close"))),
            RefusalKind::Unauthenticated => (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, "Bearer"))),
            RefusalKind::Forbidden => (StatusCode::FORBIDDEN, None),
            RefusalKind::ReviewFailed | RefusalKind::Busy => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, "1")))
            }
        };
        let mut response = Problem::new(status, self).into_response();
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
