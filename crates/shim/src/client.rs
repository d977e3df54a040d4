//! Finding the cluster, and the HTTP stack that reaches it.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::ConnectError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that has been silent this long is probed.
const PROBE_AFTER: Duration = Duration::from_secs(15);
/// It is given up if the probe is not answered in this time.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads `kubeconfig`, or else looks where `kubectl` does and then at the pod's service account.
///
/// A kubeconfig that is there but wrong is an error. kube's own look-up would pass over it, and so schedule
/// the cluster that the pod runs in.
pub(crate) async fn locate(kubeconfig: Option<&Path>) -> Result<Config, ConnectError> {
    let listed = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let at_home = || Some(env::home_dir()?.join(".kube/config")).filter(|path| path.exists());
    let mut config = match kubeconfig {
        Some(path) => open(path.to_owned(), Kubeconfig::read_from(path)).await?,
        None => match listed.map(PathBuf::from).or_else(at_home) {
            Some(paths) => open(paths, Kubeconfig::read()).await?,
            None => Config::incluster().map_err(|cause| ConnectError::NotFound(cause.into()))?,
        },
    };
    // Whether a write may be repeated is for its caller to say.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    let agent = http::HeaderValue::from_static(concat!("bayplan/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    Ok(config)
}

async fn open(name: PathBuf, read: Result<Kubeconfig, KubeconfigError>) -> Result<Config, ConnectError> {
    let config = async { Config::from_custom_kubeconfig(read?, &KubeConfigOptions::default()).await };
    config.await.map_err(|cause| ConnectError::Kubeconfig(name, cause.into()))
}

/// A client with connections of its own. It connects when it is first used.
pub(crate) fn build(config: &Config) -> Result<Client, ConnectError> {
    let client = match config.proxy_url {
        Some(_) => Client::try_from(config.clone()).map_err(BoxError::from),
        None => multiplexed(config),
    };
    client.map_err(|cause| ConnectError::Client(config.cluster_url.to_string(), cause))
}

/// kube's own stack speaks HTTP/1.1 alone, which costs a connection for each concurrent bind.
fn multiplexed(config: &Config) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(PROBE_AFTER));
    tcp.set_keepalive_interval(Some(PROBE_TIMEOUT / 2));
    tcp.set_keepalive_retries(Some(2));

    let mut tls =
        HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = rustls::pki_types::ServerName::try_from(name.clone())?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PROBE_AFTER)
        .http2_keep_alive_timeout(PROBE_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .build::<_, Body>(tls.enable_http1().enable_http2().wrap_connector(tcp));

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
