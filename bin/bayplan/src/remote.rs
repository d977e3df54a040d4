//! The way to a running daemon: the leader through the API server, or any by its address.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::Settings;
use bayplan_shim::{Daemon, Verification};
use bayplan_sim::layout::escape_controls;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;

use crate::Failure;
use crate::cluster::ClusterArgs;

const TOKEN_VARIABLE: &str = "BAYPLAN_TOKEN";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, clap::Args)]
pub(crate) struct DaemonArgs {
    #[arg(long, value_name = "URL", help = "A daemon's address, such as http://127.0.0.1:9080")]
    pub(crate) server: Option<String>,

    /// The leader's Lease
    #[arg(long, value_name = "NAME", default_value = Settings::DEFAULT_NAME)]
    lease_name: String,

    /// That Lease's namespace [default: wherever it is found]
    #[arg(long, value_name = "NAME")]
    lease_namespace: Option<String>,

    #[arg(
        long,
        value_name = "FILE",
        help = "A Kubernetes token that may read the daemon's routes [default: $BAYPLAN_TOKEN]"
    )]
    token_file: Option<PathBuf>,

    /// The certificates to check that of --server against [default: the system's]
    #[arg(long, value_name = "FILE", requires = "server")]
    certificate_authority: Option<PathBuf>,

    /// Take any certificate from --server, such as the one that a daemon signs itself
    #[arg(long, requires = "server", conflicts_with = "certificate_authority")]
    insecure_skip_tls_verify: bool,
}

/// A daemon, and the namespace that a bare name is in.
pub(crate) struct Remote {
    daemon: Daemon,
    pub(crate) namespace: String,
}

impl DaemonArgs {
    pub(crate) async fn connect(&self, cluster: &ClusterArgs) -> Result<Remote, Failure> {
        let token = self.token().map_err(Failure::input)?;
        if let Some(url) = &self.server {
            let daemon = Daemon::at(url, self.verification()).map_err(Failure::input)?;
            return Ok(Remote { daemon: daemon.with_token(token), namespace: "default".to_owned() });
        }
        let user_client = cluster.user_client().await.map_err(|failure| {
            Failure::input(anyhow!(
                "{failure}\nWith no cluster, ask a daemon with --server or a simulation with --from."
            ))
        })?;
        let daemon = user_client.leader(&self.lease_name, self.lease_namespace.as_deref(), token).await?;
        Ok(Remote { daemon, namespace: user_client.namespace().to_owned() })
    }

    fn verification(&self) -> Verification<'_> {
        match &self.certificate_authority {
            Some(file) => Verification::Authority(file),
            None if self.insecure_skip_tls_verify => Verification::Skip,
            None => Verification::System,
        }
    }

    fn token(&self) -> anyhow::Result<Option<String>> {
        let bytes = match &self.token_file {
            Some(path) => {
                std::fs::read(path).with_context(|| format!("cannot read the token in {}", path.display()))?
            }
            None => std::env::var(TOKEN_VARIABLE).unwrap_or_default().into_bytes(),
        };
        let mut text = String::new();
        bayplan_config::TextReader::new(bytes.as_slice())
            .read(u64::MAX, &mut text)
            .context("cannot read the token")?;
        let token = text.trim();
        anyhow::ensure!(
            token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token has spaces or odd characters in it; give the token alone"
        );
        Ok(Some(token.to_owned()).filter(|token| !token.is_empty()))
    }
}

impl Remote {
    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Failure> {
        let body = self.daemon.get(&format!("/ws/v1/{route}")).await.map_err(|error| match error {
            ApiError::Status { code: 400 | 404, message } => Failure::input(anyhow!(escape_controls(&message))),
            ApiError::Status { code: 401, message } => {
                anyhow!("{}\nGive a token with --token-file or {TOKEN_VARIABLE}.", escape_controls(&message)).into()
            }
            ApiError::Status { code, message } => {
                anyhow!("the answer was {code}: {}", escape_controls(&message)).into()
            }
            ApiError::Unanswered(cause) if cause.contains("invalid peer certificate") => anyhow!(
                "cannot trust the scheduler: {cause}\nName its CA with --certificate-authority. If it signs its own \
                 certificate, leave out --server, or give --insecure-skip-tls-verify."
            ).into(),
            ApiError::Unanswered(cause) | ApiError::NotSent(cause) => {
                anyhow!("cannot reach the scheduler: {cause}").into()
            }
            other => other.into(),
        })?;
        Ok(serde_json::from_slice(&body).context("the answer is not Bayplan's; check the address")?)
    }
}

/// For a path or a query.
pub(crate) fn escaped(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}
