//! The layer that every request passes: it adds the token and counts the answer.

use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use tower::Service;

use super::credentials::Credentials;
use crate::health::HealthRecorder;

pub(super) struct Counter<S> {
    pub(super) inner: S,
    pub(super) credentials: Option<Credentials>,
    pub(super) recorder: HealthRecorder,
}

impl<S, B> Service<Request<Body>> for Counter<S>
where
    S: Service<Request<Body>, Response = Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let credentials = self.credentials.clone();
        if let Some(header) = credentials.as_ref().and_then(Credentials::header) {
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        let mut entry =
            Entry { recorder: self.recorder.clone(), method: request.method().clone(), code: None };
        let answer = self.inner.call(request);
        Box::pin(async move {
            let response = answer.await?;
            entry.close(response.status());
            if let Some(credentials) = credentials.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
                credentials.refused();
            }
            Ok(response)
        })
    }
}

/// Counts a request when dropped, so that one which is given up at its deadline counts too.
struct Entry {
    recorder: HealthRecorder,
    method: Method,
    code: Option<u16>,
}

impl Entry {
    fn close(&mut self, status: StatusCode) {
        self.code = Some(status.as_u16());
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.recorder.count(self.method.clone(), self.code);
    }
}
