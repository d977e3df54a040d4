//! Finding the cluster, and the HTTP stack that reaches it.

mod counter;
mod credentials;
mod exchange;
mod exec;
mod privacy;
mod token;
mod warm_up;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ClientBuilder, ConfigExt};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::layer::layer_fn;
use tower::{BoxError, ServiceBuilder};

use self::counter::Counter;
use self::credentials::Credentials;
pub(crate) use self::exchange::{Accept, decode, exchange, failure_message};
use self::exec::{Certificate, ExecPlugin};
use self::warm_up::WarmUp;
use crate::ConnectError;
use crate::health::HealthRecorder;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that has been silent this long is probed.
const PROBE_AFTER: Duration = Duration::from_secs(15);
/// It is given up if the probe is not answered in this time.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes the clients of one cluster.
#[derive(Clone)]
pub(crate) struct Connector {
    config: Config,
    credentials: Option<Credentials>,
    recorder: HealthRecorder,
}

impl Connector {
    /// A `url` replaces the kubeconfig's, and makes one unnecessary.
    pub(crate) async fn new(
        kubeconfig: Option<&Path>,
        url: Option<&str>,
        recorder: HealthRecorder,
    ) -> Result<Self, ConnectError> {
        let parse = |url: &str| {
            url.parse::<http::Uri>().map_err(|cause| ConnectError::Client(url.to_owned(), cause.into()))
        };
        let config = match (locate(kubeconfig, None).await, url) {
            (Ok(mut config), Some(url)) => {
                config.cluster_url = parse(url)?;
                config
            }
            (Err(ConnectError::NotFound(_)), Some(url)) => tuned(Config::new(parse(url)?)),
            (located, _) => located?,
        };
        Self::with(config, recorder)
    }

    pub(crate) fn with(mut config: Config, recorder: HealthRecorder) -> Result<Self, ConnectError> {
        if !privacy::is_private(&config) {
            // As kubectl does. Such a server is most often a proxy that adds credentials of its own.
            config.auth_info = AuthInfo::default();
        }
        let credentials = Credentials::take_from(&mut config.auth_info)
            .map_err(|cause| ConnectError::Client(config.cluster_url.to_string(), cause.into()))?;
        Ok(Self { config, credentials, recorder })
    }

    pub(crate) fn url(&self) -> String {
        self.config.cluster_url.to_string()
    }

    /// Whether nobody on the network can read what its clients send.
    pub(crate) fn is_private(&self) -> bool {
        privacy::is_private(&self.config)
    }

    /// A client with connections of its own. It connects when it is first used.
    pub(crate) fn client(&self) -> Result<Client, ConnectError> {
        let client = match &self.credentials {
            Some(Credentials::Plugin(plugin)) => self.clone().following(plugin.clone()),
            _ => self.connect(None),
        };
        client.map_err(|cause| ConnectError::Client(self.url(), cause))
    }

    /// A connection keeps the certificate that it was opened with, so each new one from `plugin` gets new connections.
    fn following(self, plugin: ExecPlugin) -> Result<Client, BoxError> {
        let (mut certificate, namespace) = (plugin.certificate(), self.config.default_namespace.clone());
        let mut client = self.connect(certificate.as_deref())?;
        let service = tower::service_fn(move |request| {
            let latest = plugin.certificate();
            if latest != certificate {
                certificate = latest;
                match self.connect(certificate.as_deref()) {
                    Ok(renewed) => client = renewed,
                    Err(cause) => tracing::warn!("cannot use the exec plugin's new certificate: {cause}"),
                }
            }
            let client = client.clone();
            async move { client.send(request).await }
        });
        Ok(Client::new(service, namespace))
    }

    /// A `certificate` replaces the kubeconfig's.
    fn connect(&self, certificate: Option<&Certificate>) -> Result<Client, BoxError> {
        let mut config = self.config.clone();
        if let Some(Certificate { chain, key }) = certificate {
            // kube joins the two, so the first must end its line.
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(format!("{key}\n")).into());
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
        }
        if config.proxy_url.is_none() {
            return self.multiplexed(&config);
        }
        Ok(ClientBuilder::try_from(config)?.with_layer(&layer_fn(|inner| self.counter(inner))).build())
    }

    fn counter<S>(&self, inner: S) -> Counter<S> {
        Counter { inner, credentials: self.credentials.clone(), recorder: self.recorder.clone() }
    }

    /// kube's own stack speaks HTTP/1.1 alone, which costs a connection for each concurrent bind.
    fn multiplexed(&self, config: &Config) -> Result<Client, BoxError> {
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
            // Probes find a dead connection, so a quiet one is kept for the next burst.
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PROBE_AFTER)
            .http2_keep_alive_timeout(PROBE_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .build::<_, Body>(tls.enable_http1().enable_http2().wrap_connector(tcp));

        let warm_up = WarmUp::default();
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service_fn(move |request| warm_up.clone().send(http.request(request)));
        Ok(Client::new(self.counter(service), &config.default_namespace))
    }
}

/// Reads `kubeconfig`, or else looks where `kubectl` does and then at the pod's service account.
///
/// A kubeconfig that is there but wrong is an error. kube's own look-up would pass over it, and so schedule
/// the cluster that the pod runs in.
pub(crate) async fn locate(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config, ConnectError> {
    let listed = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let at_home = || Some(env::home_dir()?.join(".kube/config")).filter(|path| path.exists());
    let config = match kubeconfig {
        Some(path) => open(path.to_owned(), Kubeconfig::read_from(path), context).await?,
        None => match listed.map(PathBuf::from).or_else(at_home) {
            Some(paths) => open(paths, Kubeconfig::read(), context).await?,
            None => Config::incluster().map_err(|cause| ConnectError::NotFound(cause.into()))?,
        },
    };
    Ok(tuned(config))
}

fn tuned(mut config: Config) -> Config {
    // Whether a write may be repeated is for its caller to say.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    let agent = http::HeaderValue::from_static(concat!("bayplan/", env!("CARGO_PKG_VERSION")));
    config.headers.push((http::header::USER_AGENT, agent));
    config
}

async fn open(
    name: PathBuf,
    read: Result<Kubeconfig, KubeconfigError>,
    context: Option<&str>,
) -> Result<Config, ConnectError> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = async { Config::from_custom_kubeconfig(read?, &options).await };
    config.await.map_err(|cause| ConnectError::Kubeconfig(name, cause.into()))
}
