//! The ways to a daemon through the API server's proxy.

use bayplan_config::is_object_name;
use bayplan_kubernetes::wire::Meta;
use serde::Deserialize;

/// The port of the chart's Service for `kubectl bayplan`.
const SERVICE_PORT: &str = "routes";
/// On that Service: the service account whose tokens may read the routes.
const READER_ANNOTATION: &str = "bayplan.io/reader";
const LONGEST_SERVICE_NAME: usize = 63;

/// A pod or a Service, as far as it is read here. k8s-openapi's whole types take long to compile.
#[derive(Deserialize)]
pub(super) struct Object<Spec> {
    #[serde(default)]
    metadata: Meta,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    containers: Option<Vec<Container>>,
    service_account_name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ServiceSpec {
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    ports: Option<Vec<Port>>,
    readiness_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    name: Option<String>,
    #[serde(rename = "containerPort")]
    in_container: Option<i32>,
    app_protocol: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    http_get: Option<HttpGet>,
}

#[derive(Deserialize)]
struct HttpGet {
    scheme: Option<String>,
}

/// One such way.
#[derive(Clone, Debug)]
pub(super) struct Proxy {
    pub(super) path: String,
    /// Whether the API server speaks TLS to the daemon.
    pub(super) is_encrypted: bool,
    pub(super) target: Target,
    /// The service account whose tokens may read the routes.
    pub(super) reader: String,
}

/// Where the API server sends a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Leader,
    /// It picks one at random each time.
    AnyReplica,
}

impl Proxy {
    /// To a pod's port `http`. Its probe says whether that speaks TLS.
    pub(super) fn to_pod(path: &str, pod: &Object<PodSpec>) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let (container, port) = spec.containers.iter().flatten().find_map(|container| {
            let port = container.ports.iter().flatten().find(|port| port.name.as_deref() == Some("http"))?;
            Some((container, port.in_container?))
        })?;
        let probe = container.readiness_probe.as_ref().and_then(|probe| probe.http_get.as_ref());
        let is_encrypted = probe.is_some_and(|probe| probe.scheme.as_deref() == Some("HTTPS"));
        let reader = format!("{}-reader", spec.service_account_name.as_deref().unwrap_or_default());
        Some(Self {
            path: proxy_path(path, is_encrypted, &port.to_string())?,
            is_encrypted,
            target: Target::Leader,
            reader,
        })
    }

    /// To the replicas behind the chart's Service, if this is it.
    pub(super) fn to_service(path: &str, service: &Object<ServiceSpec>) -> Option<Self> {
        let port = service
            .spec
            .as_ref()?
            .ports
            .iter()
            .flatten()
            .find(|port| port.name.as_deref() == Some(SERVICE_PORT))?;
        let is_encrypted = port.app_protocol.as_deref() == Some("https");
        let reader = service.metadata.annotations.get(&READER_ANNOTATION);
        let reader = reader.filter(|account| is_object_name(account))?.to_string();
        Some(Self {
            path: proxy_path(path, is_encrypted, SERVICE_PORT)?,
            is_encrypted,
            target: Target::AnyReplica,
            reader,
        })
    }
}

/// The name that the chart gives the Service of the replicas that share `lease`.
pub(super) fn service_name(lease: &str) -> String {
    let name: String =
        format!("routes-{lease}").replace('.', "-").chars().take(LONGEST_SERVICE_NAME).collect();
    name.trim_end_matches('-').to_owned()
}

/// The path of the proxy to a port of the object at `path`.
fn proxy_path(path: &str, is_encrypted: bool, port: &str) -> Option<String> {
    let (collection, name) = path.rsplit_once('/')?;
    Some(format!("{collection}/{}:{name}:{port}/proxy", if is_encrypted { "https" } else { "http" }))
}
