//! Where the routes are served, and to whom.

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use bayplan_shim::{Access, PodAccess, Reviews};
use bayplan_web::{AccessDecision, Monitor, Namespaces, Reviewer, Server, Tls};
use tokio::net::TcpListener;

use crate::Failure;

#[derive(Debug, clap::Args)]
pub(crate) struct HttpArgs {
    /// Where the page, the REST API, health and metrics are served; in a pod, use 0.0.0.0:9080
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9080")]
    pub(super) listen: SocketAddr,

    /// Who may read every route but the probes
    #[arg(long, value_name = "MODE", default_value = "auto")]
    auth: Auth,

    /// Serve /metrics and /ws/v1/metrics with no token
    #[arg(long)]
    open_metrics: bool,

    /// Serve HTTPS, to probes too, with this certificate chain, which is reloaded when it changes [default: a
    /// self-signed one where tokens are needed off loopback, else plain HTTP]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,

    /// Whether a loopback address is served like any other, as on kube-scheduler's port.
    #[arg(skip)]
    pub(super) is_secure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Auth {
    /// none on a loopback address, else token
    Auto,
    /// Those whose Kubernetes token may get the path
    Token,
    /// Anybody who can connect
    None,
}

impl HttpArgs {
    pub(super) fn reviews_tokens(&self) -> bool {
        self.auth.needs_token(self.is_loopback() && !self.is_secure)
    }

    fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    /// Starts to serve `monitor`, and returns its URL.
    pub(super) async fn serve(&self, monitor: Arc<Monitor>, reviews: Reviews) -> Result<String, Failure> {
        let pair = self.tls_cert_file.as_ref().zip(self.tls_private_key_file.as_ref());
        let (is_local, needs_token) = (self.is_loopback(), self.reviews_tokens());
        let tls = match pair {
            Some((certificate, key)) => Some(Tls::load(certificate, key).map_err(Failure::input)?),
            None if self.is_secure || (needs_token && !is_local) => {
                tracing::info!(
                    "serving a self-signed certificate; for one that clients can verify, set --tls-cert-file"
                );
                Some(Tls::self_signed(self.listen.ip())?)
            }
            None => None,
        };
        let listener = TcpListener::bind(self.listen).await.with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", self.listen)
        })?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);

        if !is_local && !needs_token {
            tracing::warn!("--auth=none lets anybody who can reach {url} see every team's queues and pods");
        }
        let server = match self.auth {
            _ if needs_token => Server::guarded(monitor, Cluster(reviews)),
            Auth::None => Server::open(monitor),
            _ => Server::local(monitor),
        };
        tokio::spawn(server.metrics_without_token(self.open_metrics).tls(tls).serve(listener));
        Ok(url)
    }
}

impl Auth {
    fn needs_token(self, is_local: bool) -> bool {
        self == Self::Token || (self == Self::Auto && !is_local)
    }
}

/// The API server, as the judge of tokens.
struct Cluster(Reviews);

impl Reviewer for Cluster {
    async fn review(&self, token: &str, path: &str) -> Result<AccessDecision, Box<dyn Error + Send + Sync>> {
        Ok(match self.0.access(token, path).await? {
            Access::Allowed => AccessDecision::Allowed,
            Access::Unauthenticated => AccessDecision::Unauthenticated,
            Access::Forbidden { user } => AccessDecision::Forbidden { user },
        })
    }

    async fn namespaces(
        &self,
        token: &str,
        only: Option<&str>,
    ) -> Result<Namespaces, Box<dyn Error + Send + Sync>> {
        Ok(match self.0.pod_access(token, only).await? {
            PodAccess::Everywhere => Namespaces::All,
            PodAccess::In(names) => Namespaces::Only(Arc::new(names.into_iter().collect())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_others_can_reach_needs_a_token_unless_it_is_opened() {
        let needs = |is_local| [Auth::Auto, Auth::Token, Auth::None].map(|auth| auth.needs_token(is_local));
        assert_eq!((needs(false), needs(true)), ([true, true, false], [false, true, false]));
    }
}
