//! Asks the API server whose a token is, and what its owner may read.

use std::fmt;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::Meta;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use http::header::CONTENT_TYPE;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Resource;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Throttle;
use crate::client::{decode, exchange};
use crate::throttle::Gate;

/// Each namespace takes a review, so on a cluster with more than this a reader has to name theirs.
const MOST_NAMESPACES: usize = 1000;
const REVIEWS_AT_ONCE: usize = 8;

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

/// Where a token's owner may list pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodAccess {
    /// In all namespaces.
    Everywhere,
    /// In these.
    In(Vec<String>),
}

#[derive(Deserialize)]
struct NamespaceList {
    items: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Meta,
}

/// A review could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct ReviewError {
    step: String,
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
        let Some(user) = self.owner_of(token).await? else { return Ok(Access::Unauthenticated) };
        let asked = NonResourceAttributes { path: Some(path.to_owned()), verb: Some("get".to_owned()) };
        let spec = SubjectAccessReviewSpec { non_resource_attributes: Some(asked), ..about(&user) };
        Ok(if self.allows(spec).await? {
            Access::Allowed
        } else {
            Access::Forbidden { user: user.username.unwrap_or_default() }
        })
    }

    /// Where the owner of `token` may list pods. With `only`, no other namespace is looked at.
    pub async fn pod_access(&self, token: &str, only: Option<&str>) -> Result<PodAccess, ReviewError> {
        let Some(user) = &self.owner_of(token).await? else { return Ok(PodAccess::In(Vec::new())) };
        if self.may_list_pods(user, None).await? {
            return Ok(PodAccess::Everywhere);
        }
        let names = match only {
            Some(name) => vec![name.to_owned()],
            None => self.namespaces().await?,
        };
        let reviews = stream::iter(names).map(|name| async move {
            Ok::<_, ReviewError>(self.may_list_pods(user, Some(name.clone())).await?.then_some(name))
        });
        let allowed: Vec<_> = reviews.buffer_unordered(REVIEWS_AT_ONCE).try_collect().await?;
        Ok(PodAccess::In(allowed.into_iter().flatten().collect()))
    }

    async fn owner_of(&self, token: &str) -> Result<Option<UserInfo>, ReviewError> {
        let spec = TokenReviewSpec { token: token.to_owned().into(), ..TokenReviewSpec::default() };
        let identity = self.create(TokenReview { spec, ..TokenReview::default() }).await?.status;
        Ok(identity.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user))
    }

    async fn may_list_pods(&self, user: &UserInfo, namespace: Option<String>) -> Result<bool, ReviewError> {
        let (verb, resource) = (Some("list".to_owned()), Some("pods".to_owned()));
        let asked = ResourceAttributes { namespace, resource, verb, ..ResourceAttributes::default() };
        self.allows(SubjectAccessReviewSpec { resource_attributes: Some(asked), ..about(user) }).await
    }

    async fn allows(&self, spec: SubjectAccessReviewSpec) -> Result<bool, ReviewError> {
        let review = self.create(SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// With too many it gives none, since a part of them would pass for all that the reader may see.
    async fn namespaces(&self) -> Result<Vec<String>, ReviewError> {
        let request = Request::get(format!("/api/v1/namespaces?limit={}", MOST_NAMESPACES + 1));
        let listed = self.send(request.body(Bytes::new())).await;
        let NamespaceList { items } =
            listed.map_err(|cause| ReviewError { step: "list namespaces".to_owned(), cause })?;
        let names = items.iter().map(|item| item.metadata.name.to_string());
        Ok(if items.len() > MOST_NAMESPACES { Vec::new() } else { names.collect() })
    }

    async fn create<T>(&self, review: T) -> Result<T, ReviewError>
    where
        T: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let request = Request::post(T::url_path(&(), None))
            .header(CONTENT_TYPE, "application/json")
            .body(serde_json::json!(review).to_string().into());
        let step = || format!("create {}.{}", T::plural(&()), T::group(&()));
        self.send(request).await.map_err(|cause| ReviewError { step: step(), cause })
    }

    async fn send<T: DeserializeOwned>(&self, request: http::Result<Request<Bytes>>) -> Result<T, ApiError> {
        let exposed = || {
            ApiError::NotSent("others could read the token; give the API server's https:// address".into())
        };
        let client = self.client.as_ref().ok_or_else(exposed)?;
        let request = request.map_err(|error| ApiError::NotSent(error.to_string()))?;
        self.throttle.pass(&self.gate).await;
        decode(&exchange(client, request, self.throttle.request_timeout(), &self.gate).await?)
    }
}

fn about(user: &UserInfo) -> SubjectAccessReviewSpec {
    let UserInfo { username, uid, groups, extra } = user.clone();
    SubjectAccessReviewSpec { user: username, uid, groups, extra, ..SubjectAccessReviewSpec::default() }
}

impl fmt::Debug for Reviews {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reviews").finish_non_exhaustive()
    }
}
