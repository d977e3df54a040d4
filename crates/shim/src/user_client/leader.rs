//! Finds the replica that leads, from its Lease.

use bayplan_config::is_object_name;
use bayplan_kubernetes::api::ApiError;
use http::Request;
use http::header::CONTENT_TYPE;
use k8s_openapi::api::coordination::v1::Lease;
use serde::Deserialize;
use serde_json::json;

use super::proxy::{Proxy, service_name};
use super::{Daemon, UserClient};
use crate::LeaseName;
use crate::client::decode;

const LEASES: &str = "/apis/coordination.k8s.io/v1";
/// Where the manual installs the chart.
const USUAL_NAMESPACE: &str = "bayplan-system";
/// The shortest life that the API server gives a token.
const TOKEN_SECONDS: u32 = 600;

/// Why the leader cannot be reached.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LeaderError {
    /// There is no such Lease, or the user may not read it.
    #[error("found no Lease called {0:?} that you may read; name it with --lease-name and --lease-namespace")]
    NoLease(String),
    /// Several namespaces have one.
    #[error("the namespaces {} each have a Lease called {name:?}; choose one with --lease-namespace", namespaces.join(", "))]
    Ambiguous {
        /// Its name.
        name: String,
        /// Where they are.
        namespaces: Vec<String>,
    },
    /// Nobody leads.
    #[error("nobody holds the Lease {0}; see whether Bayplan's pods run")]
    Vacant(String),
    /// The leader is not a pod beside its Lease, or has no port called `http`.
    #[error(
        "the leader, {0:?}, is not a pod with a port called http beside its Lease; give its address with --server"
    )]
    Outside(String),
    /// The API server has refused a step.
    #[error("cannot {0}")]
    Refused(String, #[source] ApiError),
}

#[derive(Deserialize)]
struct Leases {
    items: Vec<Lease>,
}

#[derive(Deserialize)]
struct Issued {
    status: IssuedToken,
}

#[derive(Deserialize)]
struct IssuedToken {
    token: String,
}

impl UserClient {
    /// The holder of a Lease, through the API server's proxy. If it wants a token and `token` is none, one is asked for
    /// of the service account that the chart makes for readers. The user's own credentials never reach it.
    pub async fn leader(
        &self,
        lease: &str,
        namespace: Option<&str>,
        token: Option<String>,
    ) -> Result<Daemon, LeaderError> {
        let found = self.lease(lease, namespace).await?;
        let namespace = found.metadata.namespace.unwrap_or_default();
        let holder = found.spec.and_then(|spec| spec.holder_identity).filter(|identity| !identity.is_empty());
        let holder = holder.ok_or_else(|| LeaderError::Vacant(format!("{namespace}/{lease}")))?;
        let proxy = match self.through_service(&namespace, lease).await? {
            Some(proxy) => proxy,
            None => self.to_holder(&namespace, &holder).await?,
        };
        let account = proxy.reader.clone();
        let daemon = Daemon::behind(self.clone(), proxy);
        if token.is_some()
            || !daemon.get("/ws/v1/clusters").await.is_err_and(|error| error.code() == Some(401))
        {
            return Ok(daemon.with_token(token));
        }
        let step = format!(
            "get a token of the service account {namespace}/{account}; join the chart's http.pluginUsers, or give --token-file"
        );
        let token = self.token_of(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}")).await;
        Ok(daemon.with_token(Some(token.map_err(|error| LeaderError::Refused(step, error))?)))
    }

    /// RBAC can grant the proxy to one Service. The names of pods change, so it could grant only that to all of them.
    async fn through_service(&self, namespace: &str, lease: &str) -> Result<Option<Proxy>, LeaderError> {
        let name = service_name(lease);
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
        match self.get(&path).await {
            Ok(service) => Ok(Proxy::to_service(&path, &service)),
            Err(error) if is_denial(&error) => Ok(None),
            Err(error) => Err(LeaderError::Refused(format!("read the Service {namespace}/{name}"), error)),
        }
    }

    async fn to_holder(&self, namespace: &str, holder: &str) -> Result<Proxy, LeaderError> {
        let name = holder.rsplit_once('_').map_or(holder, |(host, _)| host);
        let outside = || LeaderError::Outside(name.to_owned());
        let path = is_object_name(name)
            .then(|| format!("/api/v1/namespaces/{namespace}/pods/{name}"))
            .ok_or_else(outside)?;
        let pod = self.get(&path).await.map_err(|error| match error.code() {
            Some(404) => outside(),
            _ => LeaderError::Refused(format!("read the leader, pod {namespace}/{name}"), error),
        })?;
        Proxy::to_pod(&path, &pod).ok_or_else(outside)
    }

    /// With no namespace it looks in all or, if the user may not, in the likeliest.
    async fn lease(&self, name: &str, namespace: Option<&str>) -> Result<Lease, LeaderError> {
        let refused = |error| LeaderError::Refused(format!("read the Lease {name:?}"), error);
        let mut places = Vec::from_iter(namespace);
        if places.is_empty() && is_object_name(name) {
            match self.get::<Leases>(&format!("{LEASES}/leases?fieldSelector=metadata.name%3D{name}")).await {
                Ok(Leases { items }) => return only_lease(name, items),
                Err(error) if is_denial(&error) => places = vec![USUAL_NAMESPACE, self.namespace()],
                Err(error) => return Err(refused(error)),
            }
        }
        for place in places.into_iter().filter(|place| is_object_name(place) && is_object_name(name)) {
            match self.get(&format!("{LEASES}/namespaces/{place}/leases/{name}")).await {
                Err(error) if is_denial(&error) => {}
                found => return found.map_err(refused),
            }
        }
        Err(LeaderError::NoLease(name.to_owned()))
    }

    async fn token_of(&self, account: &str) -> Result<String, ApiError> {
        let body = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}).to_string();
        let request = Request::post(format!("{account}/token"))
            .header(CONTENT_TYPE, "application/json")
            .body(body.into());
        Ok(decode::<Issued>(&self.send(request).await?)?.status.token)
    }
}

/// A leader that replaces Volcano holds two Leases of that name, and its pods are beside its own.
fn only_lease(name: &str, mut leases: Vec<Lease>) -> Result<Lease, LeaderError> {
    if let Some(replaced) = LeaseName::of_scheduler(name).filter(|_| leases.len() > 1) {
        leases.retain(|lease| lease.metadata.namespace.as_ref() != Some(&replaced.namespace));
    }
    if leases.len() > 1 {
        let namespaces = leases.into_iter().filter_map(|lease| lease.metadata.namespace).collect();
        return Err(LeaderError::Ambiguous { name: name.to_owned(), namespaces });
    }
    leases.pop().ok_or_else(|| LeaderError::NoLease(name.to_owned()))
}

fn is_denial(error: &ApiError) -> bool {
    matches!(error.code(), Some(403 | 404))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn volcanos_lease_counts_only_where_it_is_the_only_one() {
        let chosen = |namespaces: &[&str]| {
            let lease =
                |namespace| serde_json::from_value(json!({"metadata": {"namespace": namespace}})).unwrap();
            only_lease("volcano", namespaces.iter().map(lease).collect()).ok()?.metadata.namespace
        };
        assert_eq!(chosen(&["batch", "volcano-system"]).unwrap(), "batch");
        assert_eq!(chosen(&["volcano-system"]).unwrap(), "volcano-system");
        assert_eq!(chosen(&["a", "b", "volcano-system"]), None);
    }
}
