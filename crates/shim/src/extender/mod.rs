//! HTTP extenders, reached over the network.

mod tls;

use std::sync::Arc;
use std::time::Duration;

use crate::error::root_cause;
use bayplan_config::ExtenderSettings;
use bayplan_framework::extender::Extender;
use bayplan_framework::plugin::BindError;
use bayplan_kubernetes::api::Api;
use bayplan_kubernetes::extender::{HttpExtender, Transport, WholeObjects};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

/// An extender's TLS settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("extender {extender}: {cause}")]
pub struct SetupError {
    extender: String,
    cause: String,
}

/// The extenders of one configuration, in order. They must be called within a Tokio runtime.
#[derive(Debug)]
pub struct Extenders {
    objects: Arc<WholeObjects>,
    connected: Vec<(ExtenderSettings, Arc<dyn Extender>)>,
}

impl Extenders {
    /// Those that `settings` describe, which get whole pods and nodes through `api`. This reads their
    /// certificates and opens no connection.
    pub fn new(settings: &[ExtenderSettings], api: Arc<dyn Api>) -> Result<Self, SetupError> {
        Self { objects: Arc::new(WholeObjects::new(api)), connected: Vec::new() }.reconfigured(settings)
    }

    /// The same for another configuration. An extender whose settings are as before stays the same `Arc`,
    /// so the loop can keep its plugins.
    pub fn reconfigured(&self, settings: &[ExtenderSettings]) -> Result<Self, SetupError> {
        let connect = |extender: &ExtenderSettings| {
            if let Some(unchanged) = self.connected.iter().find(|(old, _)| old == extender) {
                return Ok(unchanged.clone());
            }
            let transport =
                Http::new(extender).map_err(|cause| SetupError { extender: extender.url.clone(), cause })?;
            Ok((
                extender.clone(),
                Arc::new(HttpExtender::new(extender.clone(), transport, Arc::clone(&self.objects))) as _,
            ))
        };
        let connected = settings.iter().map(connect).collect::<Result<_, _>>()?;
        Ok(Self { objects: Arc::clone(&self.objects), connected })
    }

    /// The list that the loop's settings take.
    pub fn to_vec(&self) -> Vec<Arc<dyn Extender>> {
        self.connected.iter().map(|(_, extender)| Arc::clone(extender)).collect()
    }
}

/// Each extender has a pool of its own, so one that hangs takes no connection from another.
#[derive(Debug)]
struct Http {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    timeout: Duration,
}

impl Http {
    fn new(settings: &ExtenderSettings) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Ahead of the whole call's deadline, so that a host that is down is known not to have acted.
        tcp.set_connect_timeout(Some(settings.timeout.mul_f32(0.9)));

        let mut https =
            HttpsConnectorBuilder::new().with_tls_config(tls::client_config(settings)?).https_or_http();
        if let Some(name) = &settings.tls.server_name {
            let name =
                name.clone().try_into().map_err(|_| format!("{name:?} is not a valid TLS server name"))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = https.enable_http1().wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        Ok(Self { client, timeout: settings.timeout })
    }

    async fn exchange(&self, url: String, json: Vec<u8>, longest_reply: usize) -> Result<Vec<u8>, BindError> {
        let request = Request::post(url).header(CONTENT_TYPE, "application/json").body(json.into());
        let request = request.map_err(|error| BindError::Refused(error.to_string()))?;
        let response = self.client.request(request).await.map_err(|error| {
            if error.is_connect() {
                BindError::Refused(format!("cannot connect: {}", root_cause(&error)))
            } else {
                BindError::Uncertain(format!("no answer: {}", root_cause(&error)))
            }
        })?;

        let status = response.status();
        if status != StatusCode::OK {
            let cause = format!("it answered {status}");
            let is_refusal = status.is_client_error() || status.is_redirection();
            return Err(if is_refusal { BindError::Refused(cause) } else { BindError::Uncertain(cause) });
        }
        match Limited::new(response.into_body(), longest_reply).collect().await {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(BindError::Uncertain(format!("its reply is longer than {} MiB", longest_reply >> 20)))
            }
            Err(error) => Err(BindError::Uncertain(format!("its reply broke off: {}", root_cause(&*error)))),
        }
    }
}

impl Transport for Http {
    fn post(
        &self,
        url: String,
        json: Vec<u8>,
        longest_reply: usize,
    ) -> BoxFuture<'_, Result<Vec<u8>, BindError>> {
        async move {
            let result = tokio::time::timeout(self.timeout, self.exchange(url, json, longest_reply)).await;
            result
                .unwrap_or_else(|_| Err(BindError::Uncertain(format!("no answer within {:?}", self.timeout))))
        }
        .boxed()
    }
}
