//! Credentials from an exec plugin, which here prints a file.

use std::fs;

use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use xtask::ControlPlane;

use super::fixture::{Daemon, Fixture, eventually};

type Authority = CertifiedIssuer<'static, KeyPair>;

#[test]
fn an_exec_plugins_credentials_are_renewed_on_a_real_cluster() {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = Authority::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, authority.pem()).unwrap();
    let flags = [format!("--client-ca-file={}", file.path().display())];
    let Some(plane) = ControlPlane::start_with_or_skip(&flags) else { return };
    a_certificate_is_replaced_when_it_expires(&Fixture::new(&plane, "expiring"), &authority);
    a_token_is_replaced_when_it_is_refused(&Fixture::new(&plane, "refused"));
}

fn a_certificate_is_replaced_when_it_expires(fixture: &Fixture, authority: &Authority) {
    let issue = |user: &str| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, user);
        let certificate = params.signed_by(&key, authority).unwrap();
        give(
            fixture,
            &json!({
                "clientCertificateData": certificate.pem(), "clientKeyData": key.serialize_pem(),
                "expirationTimestamp": Timestamp::now().to_string(),
            }),
        );
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": user},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": user}],
        });
        fixture.api.path_of(&fixture.api.create(&binding).unwrap()).unwrap()
    };
    let first_rights = issue("first");
    let _daemon = start(fixture).ready();
    fixture.submit("before", "0", json!({}));
    fixture.binds("before");

    // The server still knows the first user, so no 401 prompts the renewal.
    issue("second");
    fixture.api.delete(&first_rights).unwrap();
    let first = fixture.api.impersonating("first", &[]);
    eventually("the loss of the rights", || first.get(&fixture.path("before")).err());
    fixture.submit("after", "0", json!({}));
    fixture.binds("after");
}

fn a_token_is_replaced_when_it_is_refused(fixture: &Fixture) {
    give(fixture, &json!({"token": "revoked"}));
    let daemon = start(fixture);
    daemon.logs("answered 401");
    give(fixture, &json!({}));
    daemon.logs(
        "cannot renew the credentials, and will try again: the exec plugin /bin/cat gave no credentials",
    );
    give(fixture, &kubeconfig(fixture)["users"][0]["user"]);
    fixture.submit("pod", "0", json!({}));
    fixture.binds("pod");
}

fn kubeconfig(fixture: &Fixture) -> Value {
    serde_json::from_slice(&fs::read(&fixture.kubeconfig).unwrap()).unwrap()
}

/// Has the plugin print `status` from now on.
fn give(fixture: &Fixture, status: &Value) {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    fs::write(fixture.dir.join("credential"), credential.to_string()).unwrap();
}

fn start(fixture: &Fixture) -> Daemon {
    let (mut config, path) = (kubeconfig(fixture), fixture.dir.join("exec.conf"));
    config["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "/bin/cat", "args": [fixture.dir.join("credential")],
    }});
    fs::write(&path, config.to_string()).unwrap();
    let mut command = fixture.command();
    command.args(["--leader-elect=false", "--kubeconfig"]).arg(path);
    Daemon::spawn(command, &fixture.dir)
}
