use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::request::Builder;
use ureq::http::{Method, Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::Error;
use crate::credentials::crypto_provider;

/// The API server itself gives up on a request after this long.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);

/// A blocking JSON client of one control plane. It starts with an administrator's rights.
#[derive(Clone, Debug)]
pub struct Client {
    agent: Agent,
    url: String,
    token: String,
    impersonation: Vec<(&'static str, String)>,
}

impl Client {
    pub(crate) fn new(port: u16, certificate_der: &[u8], token: String) -> Self {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(crypto_provider()))
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_der(certificate_der).to_owned()]))
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(REQUEST_TIMEOUT))
            .build();
        let url = format!("https://127.0.0.1:{port}");
        Self { agent: config.new_agent(), url, token, impersonation: Vec::new() }
    }

    /// A client that the server takes for `user`, in `groups` and in `system:authenticated`.
    pub fn impersonating(&self, user: &str, groups: &[&str]) -> Self {
        let mut impersonation = vec![("Impersonate-User", user.to_owned())];
        impersonation.extend(groups.iter().map(|&group| ("Impersonate-Group", group.to_owned())));
        Self { impersonation, ..self.clone() }
    }

    /// A client with connections of its own, of the server at `url`.
    pub fn connecting_to(&self, url: &str) -> Self {
        Self { agent: self.agent.config().clone().new_agent(), url: url.to_owned(), ..self.clone() }
    }

    /// The lines of a watch at `path`, with only the metadata of each object, until it ends or `timeout` has passed.
    pub fn watch(
        &self,
        path: &str,
        timeout: Duration,
    ) -> Result<impl Iterator<Item = String> + use<>, Error> {
        let request =
            self.agent.get(format!("{}{path}", self.url)).config().timeout_global(Some(timeout)).build();
        let response = request
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
            .call()
            .map_err(|cause| Error::Transport { request: format!("GET {path}"), cause: Box::new(cause) })?;
        Ok(BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok))
    }

    /// Gets `path`, or posts to it a `body` that comes after its own media type. Asks for an answer in `media_type`, such
    /// as protobuf's, and returns that undecoded.
    pub fn in_encoding(
        &self,
        media_type: &str,
        path: &str,
        body: Option<(&str, &[u8])>,
    ) -> Result<impl Read + use<>, Error> {
        let (content_type, body) = body.unzip();
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let head = self.head(&method, path, content_type.unwrap_or(media_type)).header("Accept", media_type);
        let request = format!("{method} {path}");
        match self.send(head, body) {
            Ok(response) if response.status().is_success() => Ok(response.into_body().into_reader()),
            Ok(mut response) => {
                let answer = response.body_mut().read_to_vec().unwrap_or_default();
                let message = String::from_utf8_lossy(&answer).into_owned();
                Err(Error::Refused { request, status: response.status().as_u16(), message })
            }
            Err(cause) => Err(Error::Transport { request, cause: Box::new(cause) }),
        }
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Reads a path such as `/api/v1/nodes`. An answer that is not JSON comes back as a string.
    pub fn get(&self, path: &str) -> Result<Value, Error> {
        self.call(&Method::GET, path, None)
    }

    /// The items of the collection at `path`.
    pub fn list(&self, path: &str) -> Result<Vec<Value>, Error> {
        Ok(items(&self.get(path)?, "items").to_vec())
    }

    /// Creates an object of any kind that is served, in the namespace `default` if it names none.
    pub fn create(&self, object: &Value) -> Result<Value, Error> {
        self.post(&self.collection_of(object)?, object)
    }

    /// Posts to a collection or a subresource.
    pub fn post(&self, path: &str, body: &Value) -> Result<Value, Error> {
        self.call(&Method::POST, path, Some(body))
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, changes: &Value) -> Result<Value, Error> {
        self.call(&Method::PATCH, path, Some(changes))
    }

    /// Deletes with the object's own grace period, so a bound pod stays until [`Client::reap`].
    pub fn delete(&self, path: &str) -> Result<Value, Error> {
        self.call(&Method::DELETE, path, None)
    }

    /// Deletes with no grace period.
    pub fn delete_now(&self, path: &str) -> Result<Value, Error> {
        self.call(&Method::DELETE, path, Some(&json!({"gracePeriodSeconds": 0})))
    }

    /// The path of an object, to get, patch or delete it by.
    pub fn path_of(&self, object: &Value) -> Result<String, Error> {
        Ok(format!("{}/{}", self.collection_of(object)?, segment(text(object, "/metadata/name")?)))
    }

    /// Has the server serve a custom resource that has no schema, and whose status is a subresource.
    pub fn define(&self, api_version: &str, kind: &str, scope: &str) -> Result<(), Error> {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({
            "name": version, "served": true, "storage": true,
            "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
        });
        self.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
        }))?;
        let served = || {
            self.collection_of(&json!({"apiVersion": api_version, "kind": kind}))?;
            self.get(&format!("/apis/{api_version}/{plural}")).map(drop)
        };
        crate::wait_until(crate::WAIT_TIMEOUT, || served().ok()).map_or_else(served, Ok)
    }

    /// Finishes the deletion of terminating pods, as kubelets would. Returns them as `namespace/name`.
    pub fn reap(&self) -> Result<Vec<String>, Error> {
        let mut reaped = Vec::new();
        for pod in self.list("/api/v1/pods")? {
            let metadata = &pod["metadata"];
            // With no grace left, only a finalizer keeps the pod, and that is not a kubelet's business.
            if metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0) == 0 {
                continue;
            }
            let (namespace, name) = (text(metadata, "/namespace")?, text(metadata, "/name")?);
            let path = format!("/api/v1/namespaces/{}/pods/{}", segment(namespace), segment(name));
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
            match self.call(&Method::DELETE, &path, Some(&options)) {
                Ok(_) => reaped.push(format!("{namespace}/{name}")),
                Err(gone_or_replaced) if matches!(gone_or_replaced.status(), Some(404 | 409)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(reaped)
    }

    /// Asks the server for the kind's plural and scope, so that custom resources work too.
    fn collection_of(&self, object: &Value) -> Result<String, Error> {
        let (version, kind) = (text(object, "/apiVersion")?, text(object, "/kind")?);
        let root = match version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
            None => format!("/api/{}", segment(version)),
        };
        let served = self.get(&root)?;
        let is_subresource =
            |resource: &Value| resource["name"].as_str().is_some_and(|name| name.contains('/'));
        let resource = items(&served, "resources")
            .iter()
            .find(|resource| resource["kind"] == kind && !is_subresource(resource))
            .ok_or_else(|| Error::Unaddressable(format!("{version} serves no kind {kind}")))?;
        let plural = text(resource, "/name")?;
        if resource["namespaced"] == true {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            Ok(format!("{root}/namespaces/{}/{plural}", segment(namespace)))
        } else {
            Ok(format!("{root}/{plural}"))
        }
    }

    fn call(&self, method: &Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let request = format!("{method} {path}");
        let (status, answer) = match self.exchange(method, path, body) {
            Ok(response) => response,
            Err(cause) => return Err(Error::Transport { request, cause: Box::new(cause) }),
        };
        let answer = serde_json::from_str(&answer).unwrap_or(Value::String(answer));
        if status >= 300 {
            let message = answer["message"].as_str().map_or_else(|| answer.to_string(), str::to_owned);
            return Err(Error::Refused { request, status, message });
        }
        Ok(answer)
    }

    fn exchange(
        &self,
        method: &Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(u16, String), ureq::Error> {
        let content_type =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = body.map(Value::to_string);
        let mut response =
            self.send(self.head(method, path, content_type), body.as_deref().map(str::as_bytes))?;
        Ok((response.status().as_u16(), response.body_mut().with_config().limit(u64::MAX).read_to_string()?))
    }

    fn head(&self, method: &Method, path: &str, content_type: &str) -> Builder {
        let head = Request::builder()
            .method(method)
            .uri(format!("{}/{}", self.url, path.trim_start_matches('/')))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type);
        self.impersonation.iter().fold(head, |head, (name, value)| head.header(*name, value.as_bytes()))
    }

    fn send(&self, head: Builder, body: Option<&[u8]>) -> Result<Response<Body>, ureq::Error> {
        match body {
            Some(body) => self.agent.run(head.body(body)?),
            None => self.agent.run(head.body(())?),
        }
    }
}

/// A `Node` that is ready and offers `allocatable`, such as `{"cpu": "8", "pods": "110"}`.
pub fn ready_node(name: &str, allocatable: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str, Error> {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .ok_or_else(|| Error::Unaddressable(format!("it has no {pointer}")))
}

fn items<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}

fn segment(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
