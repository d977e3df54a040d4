//! The routes of a running Bayplan, reached directly or through the API server.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderName, Request, Uri};
use kube::Config;

use super::UserClient;
use super::proxy::{Proxy, Target};
use crate::ConnectError;

/// The API server keeps `Authorization` for itself, so the daemon takes a token here too.
const PASSED_ON: HeaderName = HeaderName::from_static("x-bayplan-authorization");
/// A standby answers a request that has this header with 421.
const LEADER_ONLY: HeaderName = HeaderName::from_static("x-bayplan-leader-only");
/// So many random picks among five replicas all miss the leader once in five billion times.
const PICKS: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A running Bayplan.
#[derive(Clone)]
pub struct Daemon {
    user_client: UserClient,
    proxy: Option<Proxy>,
    token: Option<String>,
}

/// What a daemon's certificate is checked against.
#[derive(Clone, Copy, Debug)]
pub enum Verification<'a> {
    /// The system's authorities.
    System,
    /// The certificates in this file.
    Authority(&'a Path),
    /// Nothing. The connection is encrypted, but the server could be anybody.
    Skip,
}

impl Daemon {
    /// The one at `url`.
    pub fn at(url: &str, verification: Verification<'_>) -> Result<Self, ConnectError> {
        let is_whole = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        let address = url.parse().ok().filter(is_whole);
        let address = address.ok_or_else(|| {
            ConnectError::Client(url.to_owned(), "write it like http://127.0.0.1:9080".into())
        })?;
        let mut config = Config::new(address);
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        match verification {
            Verification::System => {}
            Verification::Authority(file) => config.root_cert_file = Some(file.to_owned()),
            Verification::Skip => config.accept_invalid_certs = true,
        }
        // Neither needs roots, and a machine may have none.
        if config.accept_invalid_certs || config.cluster_url.scheme_str() == Some("http") {
            config.root_cert = Some(Vec::new());
        }
        Ok(Self { user_client: UserClient::with(config)?, proxy: None, token: None })
    }

    pub(super) fn behind(user_client: UserClient, proxy: Proxy) -> Self {
        Self { user_client, proxy: Some(proxy), token: None }
    }

    /// Shows it this token, unless that would cross the network in the clear.
    pub fn with_token(self, token: Option<String>) -> Self {
        Self { token: token.filter(|_| self.is_private()), ..self }
    }

    /// The body of its answer. `path` starts with a slash, and is escaped already.
    pub async fn get(&self, path: &str) -> Result<Bytes, ApiError> {
        for _ in 0..PICKS {
            match self.user_client.send(self.request(path)).await {
                Err(error) if error.code() == Some(421) && self.is_picked_at_random() => {}
                Err(error) if error.code() == Some(401) && !self.is_private() => {
                    let cause =
                        "it wants a token, and none is sent over plain HTTP off loopback; reach it by HTTPS";
                    return Err(ApiError::NotSent(cause.to_owned()));
                }
                answer => return answer,
            }
        }
        Err(ApiError::NotSent(
            "none of its ready replicas leads; see whether Bayplan's pods are ready".to_owned(),
        ))
    }

    fn request(&self, path: &str) -> http::Result<Request<Bytes>> {
        let (prefix, token_header) =
            self.proxy.as_ref().map_or(("", AUTHORIZATION), |proxy| (&proxy.path, PASSED_ON));
        let mut request = Request::get(format!("{prefix}{path}"));
        if let Some(token) = &self.token {
            request = request.header(token_header, format!("Bearer {token}"));
        }
        if self.is_picked_at_random() {
            request = request.header(LEADER_ONLY, "true");
        }
        request.body(Bytes::new())
    }

    fn is_private(&self) -> bool {
        self.user_client.is_private && self.proxy.as_ref().is_none_or(|proxy| proxy.is_encrypted)
    }

    fn is_picked_at_random(&self) -> bool {
        self.proxy.as_ref().is_some_and(|proxy| proxy.target == Target::AnyReplica)
    }
}

impl fmt::Debug for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Daemon").field("proxy", &self.proxy).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The requests are only built: a test may reach nothing off loopback.
    #[tokio::test]
    async fn a_request_has_the_token_only_over_tls_or_on_loopback() {
        for (url, has_token) in [
            ("https://example.invalid", true),
            ("http://localhost:9080", true),
            ("http://example.invalid", false),
        ] {
            let daemon = Daemon::at(url, Verification::Skip).unwrap().with_token(Some("secret".into()));
            assert_eq!(
                daemon.request("/").unwrap().headers().contains_key(AUTHORIZATION),
                has_token,
                "{url}"
            );
        }
    }
}
