//! A control plane that keeps an audit log, and those who use it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder};
use xtask::{Client, ControlPlane, Programs};

use crate::audit::Audit;
use crate::helm::{Helm, NAMESPACE};
use crate::{eventually, run, text};

pub(crate) const USER_INFO: &str = "yunikorn.apache.org/user.info";
/// The namespace of the tests' workloads.
pub(crate) const TEAM: &str = "team";
pub(crate) const PODS: &str = "/api/v1/namespaces/team/pods";

pub(crate) struct Cluster {
    pub(crate) plane: ControlPlane,
    pub(crate) audit: Audit,
    pub(crate) helm: Helm,
}

impl Cluster {
    /// Everyone may do anything in [`TEAM`], so that only a policy can stand in their way there.
    pub(crate) fn start_or_skip(flags: &[&str]) -> Option<Self> {
        let (helm, audit) = (Helm::find_or_skip()?, Audit::new());
        let flags: Vec<_> = flags.iter().map(ToString::to_string).chain(audit.flags()).collect();
        let cluster = Self { plane: ControlPlane::start_with_or_skip(&flags)?, audit, helm };
        cluster.namespace(TEAM, &json!({}));
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
            "metadata": {"name": "members", "namespace": TEAM},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": "members"}],
        });
        cluster.admin().create(&binding).unwrap();
        eventually("the members' rights", || cluster.member("ada", &[]).get(PODS).ok());
        Some(cluster)
    }

    /// One that serves `MutatingAdmissionPolicy`, which Kubernetes has had behind a gate since 1.32.
    #[expect(clippy::print_stdout, reason = "a test that is skipped says so")]
    pub(crate) fn start_with_mutation_or_skip() -> Option<Self> {
        let version = Programs::find_or_install()
            .map(|programs| run(Command::new(programs.api_server).arg("--version")).unwrap());
        if version.is_ok_and(|version| version.split('.').nth(1).unwrap().parse::<u32>().unwrap() < 32) {
            println!("SKIPPED: this Kubernetes has no MutatingAdmissionPolicy");
            return None;
        }
        Self::start_or_skip(&[
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1alpha1=true,admissionregistration.k8s.io/v1beta1=true",
        ])
    }

    pub(crate) fn admin(&self) -> &Client {
        self.plane.client()
    }

    /// A user who may do anything in [`TEAM`], and nothing elsewhere.
    pub(crate) fn member(&self, name: &str, groups: &[&str]) -> Client {
        self.admin().impersonating(name, &[groups, &["members"]].concat())
    }

    #[track_caller]
    pub(crate) fn install(&self, release: &str, values: &Value) -> String {
        self.helm.install(self.plane.kubeconfig(), release, values)
    }

    pub(crate) fn namespace(&self, name: &str, labels: &Value) {
        let metadata = json!({"name": name, "labels": labels});
        self.admin().create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).unwrap();
    }

    /// A token of a service account in the releases' namespace.
    pub(crate) fn token(&self, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
        text(&self.admin().post(&path, &json!({"spec": {}})).unwrap()["status"]["token"]).to_owned()
    }

    /// A kubeconfig with the rights of such an account.
    pub(crate) fn kubeconfig(&self, account: &str) -> PathBuf {
        let mut kubeconfig: Value =
            serde_json::from_slice(&fs::read(self.plane.kubeconfig()).unwrap()).unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": self.token(account)});
        let (_, path) = tempfile::NamedTempFile::new_in(self.plane.dir()).unwrap().keep().unwrap();
        fs::write(&path, kubeconfig.to_string()).unwrap();
        path
    }

    /// An HTTP client that trusts the control plane's certificate, which a release can be given too.
    pub(crate) fn agent(&self) -> ureq::Agent {
        agent(self.trust())
    }

    pub(crate) fn trust(&self) -> TlsConfigBuilder {
        let certificate =
            Certificate::from_pem(&fs::read(self.plane.dir().join("serving.crt")).unwrap()).unwrap();
        TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[certificate]))
    }
}

pub(crate) fn agent(tls: TlsConfigBuilder) -> ureq::Agent {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which loopback traffic does not need"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .new_agent()
}

/// An HTTP client that takes any certificate, as a kubelet's probes and the API server's proxy do.
pub(crate) fn trusting_agent() -> ureq::Agent {
    agent(TlsConfig::builder().disable_verification(true))
}

/// The user name of a service account in the releases' namespace.
pub(crate) fn user_of(account: &str) -> String {
    format!("system:serviceaccount:{NAMESPACE}:{account}")
}

/// A pod in [`TEAM`] that asks for one core.
pub(crate) fn pod(name: &str, annotations: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": TEAM, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}]},
    })
}

/// The annotations of a pod that says whose it is.
pub(crate) fn claim(user: &str, groups: &[&str]) -> Value {
    json!({USER_INFO: json!({"user": user, "groups": groups}).to_string()})
}

/// Fails unless a policy of the chart refused the request, saying `why`.
#[track_caller]
pub(crate) fn assert_refused(answer: Result<Value, xtask::Error>, why: &str) {
    let refusal = answer.unwrap_err().to_string();
    assert!(refusal.contains("ValidatingAdmissionPolicy 'bayplan") && refusal.contains(why), "{refusal}");
}
