//! Asks the API server whose a token is, and what its owner may read.

use std::fmt;

use bayplan_kubernetes::api::ApiError;
use http::header::CONTENT_TYPE;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Throttle;
use crate::client::{decode, exchange};
use crate::throttle::Gate;

/// What a token's owner may do with a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read it.
    Allowed,
    /// Nothing: the token is nobody's.
    Unauthenticated,
    /// Nothing: the owner lacks the right.
    Forbidden {
        /// The owner's name.
        user: String,
    },
}

/// A review could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot create {resource}: {cause}")]
pub struct ReviewError {
    resource: String,
    cause: ApiError,
}

/// A review stores nothing, so a standby and a shadow make them too. They do not count toward the rate
/// limit, or any client could slow the binds; the caller bounds how many there are.
pub struct Reviews {
    /// None if the API server is reached by plain HTTP over the network.
    client: Option<kube::Client>,
    throttle: Throttle,
    gate: Gate,
}

impl Reviews {
    pub(crate) fn new(client: Option<kube::Client>, throttle: Throttle) -> Self {
        Self { client, throttle, gate: Gate::default() }
    }

    /// Whether the owner of `token` may `get` the non-resource URL `path`.
    pub async fn access(&self, token: &str, path: &str) -> Result<Access, ReviewError> {
        let spec = TokenReviewSpec { token: token.to_owned().into(), ..TokenReviewSpec::default() };
        let identity = self.create(TokenReview { spec, ..TokenReview::default() }).await?.status;
        let Some(user) =
            identity.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user)
        else {
            return Ok(Access::Unauthenticated);
        };
        let asked = NonResourceAttributes { path: Some(path.to_owned()), verb: Some("get".to_owned()) };
        let spec = SubjectAccessReviewSpec {
            user: user.username.clone(),
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(asked),
            ..SubjectAccessReviewSpec::default()
        };
        let status =
            self.create(SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?.status;
        Ok(if status.is_some_and(|status| status.allowed) {
            Access::Allowed
        } else {
            Access::Forbidden { user: user.username.unwrap_or_default() }
        })
    }

    async fn create<T>(&self, review: T) -> Result<T, ReviewError>
    where
        T: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let answer = async move {
            let exposed = || {
                ApiError::NotSent(
                    "others could read the token; give the API server's https:// address".into(),
                )
            };
            let client = self.client.as_ref().ok_or_else(exposed)?;
            let request = http::Request::post(T::url_path(&(), None))
                .header(CONTENT_TYPE, "application/json")
                .body(serde_json::json!(review).to_string().into())
                .map_err(|error| ApiError::NotSent(error.to_string()))?;
            self.throttle.pass(&self.gate).await;
            decode(&exchange(client, request, self.throttle.request_timeout(), &self.gate).await?)
        };
        answer
            .await
            .map_err(|cause| ReviewError { resource: format!("{}.{}", T::plural(&()), T::group(&())), cause })
    }
}

impl fmt::Debug for Reviews {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reviews").finish_non_exhaustive()
    }
}
